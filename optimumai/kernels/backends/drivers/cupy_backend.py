"""The `cupy` backend: the kernel as generated CUDA C++, loaded and launched by CuPy."""

from __future__ import annotations

import cupy
import numpy as np

from optimumai.kernels.backends.drivers import driver
from optimumai.kernels.backends.drivers.nvrtc import compile_cuda
from optimumai.kernels.backends.emit.program import LoweredProgram
from optimumai.kernels.geometry import Geometry

LANGUAGE = "cuda"
to_device, to_host = cupy.asarray, cupy.asnumpy


def allocate(size: int) -> tuple[int, object]:
    try:
        memory = cupy.cuda.alloc(size)
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise driver.failure(str(error)) from None
    return memory.ptr, memory


class CupyKernel:
    def __init__(self, source: str, program: LoweredProgram) -> None:
        binary = compile_cuda(source, driver.device().arch)
        self._module = cupy.cuda.Module()
        self._module.load(binary.cubin)
        self._function = self._module.get_function(program.name)
        self._cooperative = program.cooperative
        self.handle: int = self._function.ptr
        self.spill_bytes = binary.resources.spill_bytes

    @staticmethod
    def pointer(address: int, size: int, dtype: np.dtype) -> np.uint64:
        return np.uint64(address)

    def launch(self, geometry: Geometry, arguments: tuple[object, ...]) -> None:
        grid, block, shared = tuple(geometry.grid), tuple(geometry.block), geometry.shared_bytes
        try:
            self._function(grid, block, arguments, shared, enable_cooperative_groups=self._cooperative)
        except cupy.cuda.driver.CUDADriverError as error:
            raise driver.failure(str(error)) from None


load = CupyKernel


def version() -> str:
    return cupy.__version__
