"""A plan: launches in order, whose arrays are known only by shape and type. It can be run, or estimated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, Self, TypeVar, Unpack

import numpy as np

from optimumai.kernels.frontends.compiling import front_end_of
from optimumai.kernels.runtime.execution import Execution
from optimumai.kernels.runtime.launch import Options

if TYPE_CHECKING:
    from optimumai.kernels.timing.estimating import Estimate, Gpu, Level


class Buffer(Protocol):
    """Stands for a C-contiguous array. Launches that name equal buffers share the array."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...


B = TypeVar("B", bound=Buffer)


class PlannedLaunch(NamedTuple, Generic[B]):
    kernel: object
    grid: int | Sequence[int]
    block: int | Sequence[int]
    buffers: Sequence[B]  # its arguments


Plan = Sequence[PlannedLaunch[B]]
Arrays = Mapping[B, np.ndarray]


def run_plan(
    plan: Plan[B], execution: Execution, given: Arrays[B], results: Sequence[B], **options: Unpack[Options]
) -> list[np.ndarray]:
    """The arrays of `results`. Any other that is not `given` lasts only from its first launch to its last."""
    memory = dict(given)
    last_use = {buffer: k for k, it in enumerate(plan) for buffer in it.buffers if buffer not in results}

    def array(buffer: B) -> np.ndarray:
        if buffer not in memory:
            memory[buffer] = execution.device.allocate(buffer.shape, buffer.dtype)
        return memory[buffer]

    for position, (kernel, grid, block, buffers) in enumerate(plan):
        execution.launch(kernel, grid, block, list(map(array, buffers)), **options)
        for buffer in set(buffers):
            if last_use.get(buffer) == position:
                del memory[buffer]
    return list(map(array, results))


@dataclass(frozen=True, repr=False)
class PlanEstimate:
    """The time model's figures for each launch, and their sums. Nothing stays in a cache between launches."""

    kernels: list[tuple[str, Estimate]]  # by name, in the order of launch
    launches: int
    bytes: int  # to and from DRAM
    l2_bytes: int  # asked of the L2 cache, which also serves what other blocks have loaded
    flops: int
    seconds: float
    cycles: int

    @classmethod
    def of(cls, plan: Plan[B], gpu: str | Gpu, level: Level) -> Self:
        from optimumai.kernels.timing import Shape, estimate_launch

        kernels = []
        for kernel, grid, block, buffers in plan:
            shapes = [Shape(buffer.shape, buffer.dtype) for buffer in buffers]
            estimate = estimate_launch(kernel, grid, block, shapes, gpu, level=level)
            kernels.append((front_end_of(kernel).definition.name, estimate))
        summed = "dram_bytes", "l2_bytes", "flops", "seconds", "cycles"
        return cls(kernels, len(plan), *(sum(getattr(it, name) for _, it in kernels) for name in summed))
