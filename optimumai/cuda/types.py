"""`numba.cuda.types`: the types that signatures, casts and array declarations are written with."""

from optimumai.cuda.unsupported import refuse_other_names
from optimumai.kernels.frontends.python.numba.types import *  # noqa: F403
from optimumai.kernels.frontends.python.numba.types import __all__  # noqa: F401

__getattr__ = refuse_other_names(globals())
