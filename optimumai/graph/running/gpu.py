"""A program on a real GPU. Constants and intermediates stay there, and device arrays are never copied."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from optimumai.graph.ir.nodes import AnyArray, Graph, Node
from optimumai.kernels.backends.arrays import GpuArray, on_gpu
from optimumai.kernels.backends.drivers import driver
from optimumai.kernels.backends.emit.program import VECTOR_BYTES
from optimumai.kernels.backends.launching import GpuLaunch, empty, prepare, to_gpu
from optimumai.kernels.runtime.plan import Plan

MAX_BINDINGS = 64
Result = TypeVar("Result")  # an array of the caller's library


class OnDevice:
    """What one device keeps from call to call.

    Pointing a launch at other arrays means checking them, which takes longer than the launch. A loop's arrays
    mostly return to the same few addresses, so addresses that come up twice get launches of their own.
    """

    def __init__(self, graph: Graph, plan: Plan[Node], backend: str) -> None:
        self.plan, self.backend = plan, backend
        self.resident = {node: to_gpu(array, backend) for node, array in graph.constants.items()}
        for node in {planned.buffers[-1] for planned in plan}.difference(graph.outputs):
            self.resident[node] = empty(node.shape, node.dtype, backend)
        self._by_layout: dict[Hashable, list[GpuLaunch]] = {}
        self._by_address: dict[Hashable, list[GpuLaunch]] = {}

    def launch(self, given: dict[Node, GpuArray]) -> None:
        addresses = tuple([(array.address, array.strides) for array in given.values()])
        if addresses in self._by_address:
            self._by_address[addresses] = launches = self._by_address[addresses] or self._prepare(given)
            for launch in launches:
                launch()
            return
        layouts = tuple((address % VECTOR_BYTES, strides) for address, strides in addresses)
        if layouts not in self._by_layout:
            self._by_layout[layouts] = self._prepare(given)
        memory = self.resident | given
        for planned, launch in zip(self.plan, self._by_layout[layouts], strict=True):
            nodes = planned.buffers
            launch(*(() if given.keys().isdisjoint(nodes) else map(memory.__getitem__, nodes)))
        if len(self._by_address) >= MAX_BINDINGS:
            self._by_address.clear()
        self._by_address[addresses] = []

    def _prepare(self, given: dict[Node, GpuArray]) -> list[GpuLaunch]:
        # Without their owners, so that the caller's arrays can be freed.
        memory = self.resident | {node: replace(array, owner=None) for node, array in given.items()}
        return [
            prepare(kernel, grid, block, [memory[node] for node in nodes], self.backend)
            for kernel, grid, block, nodes in self.plan
        ]


class GpuRunner:
    def __init__(self, graph: Graph, plan: Plan[Node]) -> None:
        self.graph, self.plan = graph, plan
        self._devices: dict[tuple[str, int], OnDevice] = {}
        self._lock = threading.Lock()  # two calls must not interleave on the intermediates

    def run(self, arrays: Sequence[AnyArray], backend: str, example: Any) -> list[Any]:
        """For an `example` on the GPU, the work is only queued, and the results are arrays of its library."""
        library = type(example).__module__.partition(".")[0]
        if library == "torch" and example.is_cuda:
            torch = sys.modules["torch"]

            def tensor(node: Node) -> object:
                return example.new_empty(node.shape, dtype=getattr(torch, node.dtype.name))

            device = example.get_device()
            with torch.cuda.device(device):
                return self._queue(arrays, backend, tensor, torch.cuda.current_stream(device).cuda_stream)
        if library == "cupy":
            cupy = sys.modules["cupy"]
            stream = cupy.cuda.get_current_stream().ptr
            return self._queue(arrays, backend, lambda node: cupy.empty(node.shape, node.dtype), stream)
        results = self._queue(arrays, backend, lambda node: empty(node.shape, node.dtype, backend))
        return results if on_gpu(example) else [result.get() for result in results]

    def _queue(
        self, arrays: Sequence[AnyArray], backend: str, allocate: Callable[[Node], Result], stream: int = 0
    ) -> list[Result]:
        """Kernels go on the default stream, so a caller on another `stream` has to wait for them."""
        results = {node: allocate(node) for node in self.graph.outputs}
        pairs = *zip(self.graph.inputs, arrays, strict=True), *results.items()
        given = {node: to_gpu(array, backend) for node, array in pairs}
        if stream:
            driver.synchronize()
        with self._lock:
            if (key := (backend, driver.activate())) not in self._devices:
                self._devices[key] = OnDevice(self.graph, self.plan, backend)
            self._devices[key].launch(given)
        if stream:
            driver.synchronize()
        return [results[node] for node in self.graph.outputs]
