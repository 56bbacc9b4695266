"""`numba` and `numba.cuda`, made able to compile under the newest NumPy. Import them from here."""

from importlib import import_module

import numba
import numpy as np
from numba import cuda

__all__ = ["cuda", "numba"]

# numba-cuda 0.30 registers `np.row_stack`, which NumPy 2.5 removed, as it compiles its first kernel.
# A stand-in for the length of that one import is all that it needs.
if not hasattr(np, "row_stack") and getattr(cuda, "implementation", "") == "NVIDIA":
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        import_module("numba.cuda.np.arrayobj")
    finally:
        del vars(np)["row_stack"]
