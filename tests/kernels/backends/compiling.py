"""What can be checked of generated code with NVIDIA's compilers and no GPU."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest

from optimumai.kernels.backends.prepared import generated
from optimumai.kernels.geometry import Geometry


def compile_with_nvrtc(kernel, grid, block, args, shared_bytes=0):
    pytest.importorskip("cuda.bindings")
    from optimumai.kernels.backends.drivers.nvrtc import compile_cuda

    return compile_cuda(generated(kernel, Geometry.of(grid, block, shared_bytes), args, "cuda").source)


def compile_with_numba(kernel, grid, block, args, shared_bytes=0):
    pytest.importorskip("numba_cuda")
    from optimumai.kernels.backends.drivers.numba_backend import cuda, define

    source, program, _ = generated(kernel, Geometry.of(grid, block, shared_bytes), args, "numba")
    dispatcher, signature = define(source, program)
    # Numba asks the device what to compile a device function for, even under compile_ptx.
    with patch(
        "numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0))
    ):
        return cuda.compile_ptx(dispatcher.py_func, signature, cc=(9, 0), abi="numba")[0]
