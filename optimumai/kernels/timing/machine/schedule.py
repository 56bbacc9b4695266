"""The order of a block's instructions, and how long one warp takes to get through them alone."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.sim.counters.hardware import WORD_BYTES
from optimumai.kernels.timing.compiler.instructions import Block, Instruction, Loop, blocks_in
from optimumai.kernels.timing.gpus import SCHEDULERS, Gpu
from optimumai.kernels.timing.machine.prices import SCHEDULER_PIPES, SM_PIPES, Price
from optimumai.kernels.timing.records import State
from optimumai.kernels.timing.sampling.blocks import Sample

LOAD_REGISTERS = (
    18  # the compiler spends about this many on loads that are under way, for each kind of memory
)
EXPECTED_LATENCY = {"global": 300, "shared": 25, "local": 35, "constant": 25}  # what it schedules for
ENDS_A_RUN = ("branch", "barrier", "fence")  # the warp goes no further until these are done


def reorder(block: Block) -> None:
    """Start each instruction as early as its operands allow, which brings loads to the front."""
    start: dict[Instruction, float] = {}
    done: dict[Instruction, float] = {}
    under_way: dict[str, deque[float]] = defaultdict(deque)
    # When each region was last read, and last written, by base.
    reads: dict[str, dict[object, float]] = defaultdict(dict)
    writes: dict[str, dict[object, float]] = defaultdict(dict)
    floor = latest = barrier = 0.0
    for each in block.instructions:
        at, latency = max([floor, *(done.get(operand, 0) for operand in each.operands)]), each.cost.latency
        if each.kind in ENDS_A_RUN or each.cost.branches:
            at = barrier = max(at, latest)
            floor = at + latency if each.cost.branches else floor
        elif access := each.access:
            if access.ordered:
                earlier = [
                    *writes[access.region].items(),
                    *(reads[access.region].items() if each.kind != "load" else ()),
                ]
                at = max([at, barrier, *(time for base, time in earlier if base != access.base)])
            latency = EXPECTED_LATENCY[access.space]
            if each.kind == "load":
                queue, words = under_way[access.space], max(1, access.size // WORD_BYTES)
                while len(queue) + words > LOAD_REGISTERS and queue:
                    at = max(at, queue.popleft())
                queue += [at + latency] * words
            if access.ordered:
                times = (reads if each.kind == "load" else writes)[access.region]
                times[access.base] = max(at, times.get(access.base, 0))
        elif each.kind == "shuffle":
            latency = EXPECTED_LATENCY["shared"]
        start[each], done[each], latest = at, at + latency, max(latest, at)
    block.instructions.sort(key=start.__getitem__)


class Walk:
    """The slowest warp of a block, on an SM that it has to itself. Each wait counts as often as its code runs.

    Warps that meet at barriers reach each pipe together, so there an instruction is charged for all of them.
    """

    def __init__(
        self,
        body: Sequence[Block | Loop],
        prices: dict[Instruction, Price],
        sample: Sample,
        runs: Callable[[Block], tuple[float, float]],
        gpu: Gpu,
    ) -> None:
        self._prices, self._sample, self._runs = prices, sample, runs
        self._spread = gpu.dram_spread
        self._now = self._fetches = 0.0
        self._ready: dict[
            Instruction, tuple[float, Instruction]
        ] = {}  # and the instruction that it waits for
        self._free: dict[str, float] = defaultdict(float)
        self.cycles: dict[tuple[Span, State], float] = defaultdict(float)
        self.in_step = _has_barrier(body)
        self._walk(body, 1, self.in_step, True)

    def _walk(
        self, body: Sequence[Block | Loop], weight: float, in_step: bool, outermost: bool = False
    ) -> None:
        for item in body:
            if isinstance(item, Block):
                self._block(item, weight, in_step, outermost)
                continue
            # The first round waits for what came before the loop, and the others for the round before.
            first = min(1, item.unrolled / max(1, self._sample.rounds(item.node)))
            for share in (first, 1 - first):
                if share * weight > 1e-4:
                    self._walk(item.body, weight * share, _has_barrier(item.body))

    def _block(self, block: Block, weight: float, in_step: bool, outermost: bool) -> None:
        by_all, by_slowest = self._runs(block)
        if not by_all:
            return
        warps, weight = by_all / by_slowest, weight * by_slowest
        for each in block.instructions:
            ready, cause = arrival(each, self._ready)
            if not each.cost.slots:
                self._ready[each] = ready, cause
                continue
            self._wait(ready, cause.span, self._prices[cause].waits_as, weight)
            # A thread block ends with its slowest warp, so outside loops it waits for every warp's fetches.
            self._fetches += self._prices[each].dram_lines * (warps if in_step or outermost else 1)
            self._issue(each, warps if in_step else 1, weight)

    def _issue(self, each: Instruction, warps: float, weight: float) -> None:
        price, free = self._prices[each], self._free
        own = {
            name: load * max(warps, SCHEDULERS)
            for name, load in price.loads.items()
            if name in SCHEDULER_PIPES
        }
        drained = ("l1", "shared atomics") if each.kind == "barrier" else ()
        self._wait(max(free[name] for name in (*own, *drained)), each.span, "pipe", weight)
        free.update({name: self._now + busy for name, busy in own.items()})
        # The pipes that all warps share have queues, so the warp goes on while its request waits.
        served = self._now
        for name in price.loads.keys() & SM_PIPES:
            start = max(self._now, free[name])
            free[name] = start + price.loads[name] * warps
            served = max(served, free[name] if name == "barrier" else start + price.loads[name] - 1)
        # No two fetches from DRAM take equally long, and the slowest counts.
        slowest = price.to_dram * self._spread * math.log2(max(1, self._fetches))
        self._ready[each] = served + price.latency + slowest, each
        self._wait(self._now + own["issue"], each.span, "issuing", weight)
        if each.kind in ENDS_A_RUN or each.cost.branches:
            state = "barrier" if each.kind == "barrier" else price.waits_as
            self._wait(self._ready[each][0], each.span, state, weight)

    def _wait(self, until: float, span: Span, state: State, weight: float) -> None:
        if until > self._now:
            self.cycles[span, state] += (until - self._now) * weight
            self._now = until
            if state == "global":
                self._fetches = 0


def arrival(
    each: Instruction, ready: dict[Instruction, tuple[float, Instruction]]
) -> tuple[float, Instruction]:
    """When the last operand is there, and the instruction that it comes from."""
    times = (ready[operand] for operand in each.operands if operand in ready)
    return max(times, key=lambda time: time[0], default=(0, each))


def _has_barrier(body: Sequence[Block | Loop]) -> bool:
    return any(each.kind == "barrier" for block in blocks_in(body) for each in block.instructions)
