"""The `numba` backend: the kernel as generated Numba CUDA, compiled and launched by Numba."""

from __future__ import annotations

import re
import warnings
from importlib import metadata
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.backends.drivers import driver
from optimumai.kernels.backends.emit.numba_python import stored_as
from optimumai.kernels.backends.emit.program import LoweredProgram
from optimumai.kernels.backends.errors import BackendError
from optimumai.kernels.backends.numba_support import cuda, numba
from optimumai.kernels.geometry import Geometry

LANGUAGE = "numba"


def to_device(array: np.ndarray) -> object:
    return cuda.to_device(np.ascontiguousarray(array))


def to_host(array: Any) -> np.ndarray:
    return array.copy_to_host()


def allocate(size: int) -> tuple[int, object]:
    try:
        memory = cuda.device_array(size, np.uint8)
    except cuda.cudadrv.driver.CudaAPIError as error:
        raise driver.failure(str(error)) from None
    return memory.__cuda_array_interface__["data"][0], memory


def define(source: str, program: LoweredProgram) -> tuple[Any, tuple[object, ...]]:
    """The generated kernel as Numba's dispatcher, and the types to compile it for."""
    names: dict[str, object] = {"__name__": __name__}
    exec(compile(source, f"<generated {program.name}>", "exec"), names)
    return names[program.name], tuple(_numba_type(slot.variable.type) for slot in program.slots)


def _numba_type(kind: np.dtype | ir.ArrayType) -> Any:
    return numba.from_dtype(stored_as(kind)) if isinstance(kind, np.dtype) else _numba_type(kind.dtype)[::1]


class NumbaKernel:
    def __init__(self, source: str, program: LoweredProgram) -> None:
        self._dispatcher, signature = define(source, program)
        compiled = self._dispatcher.compile(signature)
        self._geometry: Geometry | None = None  # that `_configured` launches with
        # Numba has no public way to the loaded function, which occupancy and large shared memory both need.
        self.handle = int(driver.call("cuKernelGetFunction", int(compiled.library.get_cufunc().handle)))
        arrays = sum(map(int, re.findall(r"__local_depot\d+\[(\d+)\]", compiled.inspect_asm(None))))
        self.spill_bytes = max(0, driver.function_attribute(self.handle, "LOCAL_SIZE_BYTES") - arrays)

    @staticmethod
    def pointer(address: int, size: int, dtype: np.dtype) -> object:
        dtype = stored_as(dtype)
        shape = (max(1, size // dtype.itemsize),)
        interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": dtype.str}
        return cuda.from_cuda_array_interface(interface)

    def launch(self, geometry: Geometry, arguments: tuple[object, ...]) -> None:
        if self._geometry is not geometry:
            grid, block = tuple(geometry.grid), tuple(geometry.block)
            with warnings.catch_warnings(action="ignore"):  # that a small grid leaves most of the GPU idle
                self._configured = self._dispatcher[grid, block, 0, geometry.shared_bytes]
            self._geometry = geometry
        try:
            self._configured(*arguments)
        except Exception as error:
            raise driver.failure(str(error)) from error


load = NumbaKernel


def version() -> str:
    if numba.config.ENABLE_CUDASIM:
        raise BackendError("Numba is set to use its simulator", "Unset NUMBA_ENABLE_CUDASIM.")
    if getattr(cuda, "implementation", "") != "NVIDIA":
        raise BackendError("numba-cuda is not installed, and Numba's built-in CUDA target is too old")
    return f"{numba.__version__} with numba-cuda {metadata.version('numba-cuda')}"
