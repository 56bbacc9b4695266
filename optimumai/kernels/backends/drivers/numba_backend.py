"""The `numba` backend: the kernel as generated Numba CUDA, compiled and launched by Numba."""

from __future__ import annotations

import re
import warnings
from importlib.metadata import version
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.backends.drivers import driver
from optimumai.kernels.backends.drivers.numba_support import cuda, numba
from optimumai.kernels.backends.emit.numba_python import stored_as
from optimumai.kernels.backends.emit.program import Program
from optimumai.kernels.backends.errors import BackendError
from optimumai.kernels.geometry import Geometry

LANGUAGE = "numba"


def to_device(array: np.ndarray) -> Any:
    return cuda.to_device(np.ascontiguousarray(array))


def to_host(array: Any) -> np.ndarray:
    return array.copy_to_host()


def allocate(size: int) -> tuple[int, object]:
    try:
        memory = cuda.device_array(size, np.uint8)
    except cuda.cudadrv.driver.CudaAPIError as error:
        raise driver.failure(str(error)) from None
    return memory.__cuda_array_interface__["data"][0], memory


def define(source: str, program: Program) -> tuple[Any, tuple[Any, ...]]:
    """The generated kernel as Numba's dispatcher, and the types to compile it for."""
    names: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, f"<generated {program.name}>", "exec"), names)
    signature = tuple(
        numba.from_dtype(stored_as(variable.type))
        if isinstance(variable, ir.Var)
        else numba.from_dtype(stored_as(variable.type.dtype))[::1]
        for variable in (slot.variable for slot in program.slots)
    )
    return names[program.name], signature


class Kernel:
    def __init__(self, source: str, program: Program) -> None:
        self._dispatcher, signature = define(source, program)
        compiled = self._dispatcher.compile(signature)
        self._configured: tuple[Geometry | None, Any] = None, None
        # Numba has no public way to the loaded function, which occupancy and large shared memory both need.
        self.handle = int(driver.call("cuKernelGetFunction", int(compiled.library.get_cufunc().handle)))
        arrays = sum(map(int, re.findall(r"__local_depot\d+\[(\d+)\]", compiled.inspect_asm(None))))
        self.spill_bytes = max(0, driver.function_attribute(self.handle, "LOCAL_SIZE_BYTES") - arrays)

    @staticmethod
    def pointer(address: int, size: int, dtype: np.dtype) -> Any:
        dtype = stored_as(dtype)
        shape = (max(1, size // dtype.itemsize),)
        return cuda.from_cuda_array_interface(
            {"version": 3, "data": (address, False), "shape": shape, "typestr": dtype.str}
        )

    def launch(self, geometry: Geometry, arguments: tuple[Any, ...]) -> None:
        last, configured = self._configured
        if last is not geometry:
            with warnings.catch_warnings(action="ignore"):  # that a small grid leaves most of the GPU idle
                configured = self._dispatcher[
                    tuple(geometry.grid), tuple(geometry.block), 0, geometry.shared_bytes
                ]
            self._configured = geometry, configured
        try:
            configured(*arguments)
        except Exception as error:
            raise driver.failure(str(error)) from error


def try_launch() -> tuple[str, str]:
    from optimumai.kernels.backends.launching import trial

    if numba.config.ENABLE_CUDASIM:
        raise BackendError("Numba is set to use its simulator", "Unset NUMBA_ENABLE_CUDASIM.")
    if getattr(cuda, "implementation", "") != "NVIDIA":
        raise BackendError("numba-cuda is not installed, and Numba's built-in CUDA target is too old")
    return f"{numba.__version__} with numba-cuda {version('numba-cuda')}", trial("numba")
