"""A graph's kernels for one set of shapes, and their launch on the simulator."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from optimumai.graph.codegen import Kernel, generate
from optimumai.graph.nodes import Graph, Node
from optimumai.kernels import Finding
from optimumai.kernels.backends.arrays import GpuArray
from optimumai.kernels.runtime.device import Device
from optimumai.kernels.runtime.execution import Execution

if TYPE_CHECKING:
    from optimumai.graph.gpu import GpuRunner
    from optimumai.graph.stats import Report, Stats

UNLIMITED = 1 << 62  # generated kernels always end, and the caller chose the size
_RECORDING: ContextVar[list[Program] | None] = ContextVar("recording", default=None)


@contextmanager
def recording() -> Iterator[list[Program]]:
    """Collects each program that runs inside the `with`, such as those behind `torch.compile`."""
    programs: list[Program] = []
    token = _RECORDING.set(programs)
    try:
        yield programs
    finally:
        _RECORDING.reset(token)


class Program:
    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], optimize: bool = True) -> None:
        self._traced = inputs, outputs
        self.graph = Graph(inputs, outputs, optimize)
        self.kernels: list[Kernel] = generate(self.graph)
        self.findings: list[Finding] = []  # the warnings of the last simulation
        self._stats: dict[tuple[str, str], Stats] = {}

    def variant(self, optimize: bool) -> Program:
        """The same trace, with or without fusion."""
        return self if optimize == self.graph.optimize else Program(*self._traced, optimize)

    @property
    def stats(self) -> Stats:
        return self.estimate()

    def estimate(self, gpu: str = "h100", fidelity: str = "analytical") -> Stats:
        """Counts and time for another GPU, or another `fidelity` of the time model."""
        from optimumai.graph.stats import Stats

        if (gpu, fidelity) not in self._stats:
            self._stats[gpu, fidelity] = Stats.of(self.kernels, gpu, fidelity)
        return self._stats[gpu, fidelity]

    def report(self, gpu: str = "h100", fidelity: str = "analytical") -> Report:
        """Without and with fusion, side by side."""
        from optimumai.graph.stats import Report

        return Report({"unfused": self.variant(False), "fused": self.variant(True)}, gpu, fidelity)

    def run(self, arrays: Sequence[Any], backend: str, example: Any = None) -> list[Any]:
        """The outputs, in the library and on the device of `example`."""
        if (programs := _RECORDING.get()) is not None:
            programs.append(self)
        results = self._simulate(arrays) if backend == "sim" else self._on_gpu.run(arrays, backend, example)
        if type(example).__module__.startswith("torch") and isinstance(results[0], np.ndarray):
            return list(map(_to_torch, results))
        return results

    @cached_property
    def _on_gpu(self) -> GpuRunner:
        from optimumai.graph.gpu import GpuRunner

        return GpuRunner(self.graph, self.kernels)

    def _simulate(self, arrays: Sequence[Any]) -> list[np.ndarray]:
        given = {node: node.data for node in self.graph.nodes if node.op == "constant"}
        given |= dict(zip(self.graph.inputs, arrays, strict=True))
        memory = {
            node: array.get() if isinstance(array, GpuArray) else array for node, array in given.items()
        }
        last_reader = {node: kernel for kernel in self.kernels for node in kernel.parameters.values()}
        execution = Execution(Device(), keeps_runs=False)
        for kernel in self.kernels:
            root = kernel.group.root
            memory[root] = execution.device.allocate(root.shape, root.dtype)
            args = [memory[node] for node in kernel.parameters.values()]
            limits = {"max_steps": UNLIMITED, "max_bytes": UNLIMITED}
            execution.launch(kernel.function, kernel.grid, kernel.block, args, strict=True, **limits)
            for node in kernel.parameters.values():
                if last_reader[node] is kernel and node not in self.graph.outputs:
                    del memory[node]
        self.findings = execution.findings
        return [
            np.array(memory[node]) if node.size else np.empty(node.shape, node.dtype)
            for node in self.graph.outputs
        ]

    def _repr_html_(self) -> str:
        from optimumai.graph.drawing import draw

        return draw(self.graph, self.kernels)


def _to_torch(array: np.ndarray) -> Any:
    torch = sys.modules["torch"]
    # As integers, since PyTorch does not know ml_dtypes.
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
