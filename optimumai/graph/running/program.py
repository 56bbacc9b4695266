"""A graph's kernels for one set of shapes, and their launch on the simulator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from optimumai.graph.errors import GraphError
from optimumai.graph.generation.kernels import GeneratedKernel, generate
from optimumai.graph.ir.nodes import AnyArray, Graph, Node
from optimumai.kernels import Finding
from optimumai.kernels.backends.arrays import GpuArray
from optimumai.kernels.runtime.device import Device
from optimumai.kernels.runtime.execution import Execution
from optimumai.kernels.runtime.launch import Options
from optimumai.kernels.runtime.plan import PlannedLaunch, run_plan
from optimumai.kernels.sim.memory.host_arrays import as_tensor

if TYPE_CHECKING:
    from optimumai.graph.running.gpu import GpuRunner
    from optimumai.graph.running.stats import Report, Stats
    from optimumai.kernels.timing.estimating import Level

# Generated kernels always end, and the caller chose the size.
OPTIONS: Options = {"strict": True, "max_steps": 1 << 62, "max_bytes": 1 << 62}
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


class FusedGraph(Graph):
    """A graph with its kernels, which is what a notebook draws."""

    @cached_property
    def kernels(self) -> list[GeneratedKernel]:
        return generate(self)

    def _repr_html_(self) -> str:
        from optimumai.graph.running.drawing import draw

        return draw(self, self.kernels)


class Program:
    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], optimize: bool = True) -> None:
        self._traced = inputs, outputs
        self.graph = FusedGraph(inputs, outputs, optimize)
        self.kernels = self.graph.kernels
        self.findings: list[Finding] = []  # the warnings of the last simulation
        self._stats: dict[tuple[str, str], Stats] = {}

    @cached_property
    def plan(self) -> list[PlannedLaunch[Node]]:
        """The launches, for the simulator, the time model and a GPU alike."""
        return [PlannedLaunch(k.function, k.grid, k.block, list(k.parameters.values())) for k in self.kernels]

    def variant(self, optimize: bool) -> Program:
        """The same trace, with or without fusion."""
        return self if optimize == self.graph.optimize else Program(*self._traced, optimize)

    @property
    def stats(self) -> Stats:
        return self.estimate()

    def estimate(self, gpu: str = "h100", fidelity: Level = "analytical") -> Stats:
        """Counts and time for another GPU, or another `fidelity` of the time model."""
        from optimumai.graph.running.stats import Stats

        if fidelity not in ("analytical", "cycle"):
            raise GraphError(f'fidelity is "analytical" or "cycle", not {fidelity!r}')
        if (gpu, fidelity) not in self._stats:
            self._stats[gpu, fidelity] = Stats.of(self.plan, gpu, fidelity)
        return self._stats[gpu, fidelity]

    def report(self, gpu: str = "h100", fidelity: Level = "analytical") -> Report:
        """Without and with fusion, side by side."""
        from optimumai.graph.running.stats import Report

        return Report({"unfused": self.variant(False), "fused": self.variant(True)}, gpu, fidelity, {})

    def run(self, arrays: Sequence[AnyArray], backend: str, example: object = None) -> list[Any]:
        """The outputs, in the library and on the device of `example`."""
        if (programs := _RECORDING.get()) is not None:
            programs.append(self)
        results = self._simulate(arrays) if backend == "sim" else self._on_gpu.run(arrays, backend, example)
        if type(example).__module__.startswith("torch") and isinstance(results[0], np.ndarray):
            return list(map(as_tensor, results))
        return results

    @cached_property
    def _on_gpu(self) -> GpuRunner:
        from optimumai.graph.running.gpu import GpuRunner

        return GpuRunner(self.graph, self.plan)

    def _simulate(self, arrays: Sequence[AnyArray]) -> list[np.ndarray]:
        given = self.graph.constants | dict(zip(self.graph.inputs, arrays, strict=True))
        memory = {node: x.get() if isinstance(x, GpuArray) else x for node, x in given.items()}
        execution = Execution(Device(), keeps_runs=False)
        results = run_plan(self.plan, execution, memory, self.graph.outputs, **OPTIONS)
        self.findings = execution.findings
        return list(map(np.array, results))

    def _repr_html_(self) -> str:
        return self.graph._repr_html_()
