"""Running a kernel's closures over the grid, a chunk of blocks at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.geometry import WARP_SIZE, Geometry
from optimumai.kernels.ir.analysis import Facts, facts_of
from optimumai.kernels.sim import budget, limits
from optimumai.kernels.sim.faults import Stop
from optimumai.kernels.sim.lanes import Chunk
from optimumai.kernels.sim.lockstep import (  # noqa: F401 (importing them registers their handlers)
    accesses,
    arithmetic,
    branches,
    choices,
    collectives,
    expressions,
    loops,
    messages,
)
from optimumai.kernels.sim.lockstep.builder import Builder, Code
from optimumai.kernels.sim.lockstep.deadlock import Standstill
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.rows import Rows
from optimumai.kernels.sim.lockstep.values import add, as_index, multiply
from optimumai.kernels.sim.machine import Machine, static_bytes
from optimumai.kernels.sim.memory.allocations import Array, Memory

CHUNK_THREADS = 1 << 17  # enough to hide Python's overhead, few enough to stay in the cache
CHUNK_BYTES = 96 << 20
MAX_CHUNKS_TOGETHER = 8
SHADOW_BYTES_PER_BYTE = 8  # shared memory brings flags and race shadows with it

# Having once freed a block this large, glibc's allocator keeps up to twice as much for reuse. Otherwise it hands
# each chunk's temporaries back to the system, and the page faults can cost as much as the kernel.
np.empty(24 << 20, np.uint8)


@dataclass(frozen=True)
class Compiled:
    builder: Builder
    body: Code
    array_variables: dict[str, ir.ArrayType]


_COMPILED: WeakKeyDictionary[ir.Kernel, Compiled] = WeakKeyDictionary()


def run(machine: Machine, standstill: Standstill | None = None) -> None:
    kernel = machine.kernel
    assert kernel is not None
    if kernel not in _COMPILED:
        builder = Builder(kernel, facts_of(kernel))
        bound = {s.target.name: s.target.type for s in builder.facts.statements if isinstance(s, ir.Bind)}
        _COMPILED[kernel] = Compiled(builder, builder.block(kernel.body), bound)
    compiled = _COMPILED[kernel]
    rng = cache(lambda: np.random.default_rng(machine.settings.seed))
    if standstill is not None:
        _fill_a_gpu(machine, compiled, rng, standstill)
        return
    size = _blocks_per_chunk(kernel, machine, compiled.builder)
    starts = range(0, len(machine.blocks), size)

    def run_chunk(start: int) -> int:
        before = machine.ticks
        _run_chunk(machine, compiled, machine.blocks[start : start + size], rng)
        machine.check_budget(kernel.span)
        return machine.ticks - before

    done = _probe(machine, starts, run_chunk) if starts else set()
    for start in starts:
        if start not in done:
            run_chunk(start)


def _fill_a_gpu(machine: Machine, compiled: Compiled, rng: Callable[[], Any], standstill: Standstill) -> None:
    """Run as many blocks together as a GPU would, since they may wait for one another."""
    kernel, geometry, start = machine.kernel, machine.geometry, 0
    assert kernel is not None
    usual = _blocks_per_chunk(kernel, machine, compiled.builder)
    shared = static_bytes(kernel, "shared") + geometry.shared_bytes
    room = limits.max_cooperative_blocks(geometry.block_size, shared)
    while start < len(machine.blocks):
        end = start + min(max(room - standstill.blocks, usual), MAX_CHUNKS_TOGETHER * usual)
        frame = _run_chunk(machine, compiled, machine.blocks[start:end], rng, standstill)
        standstill.judge(frame, room, is_last=end >= len(machine.blocks))
        machine.check_budget(kernel.span)
        start = end


def _probe(machine: Machine, starts: range, run_chunk: Callable[[int], int]) -> set[int]:
    """Run the first chunk. If it says that the budget will not last, ask two more, and refuse if they agree."""
    done: set[int] = set()
    cheapest = machine.max_ticks
    for start in dict.fromkeys((starts[0], starts[len(starts) // 2], starts[max(0, len(starts) - 2)])):
        cheapest = min(cheapest, run_chunk(start))
        done.add(start)
        needed = machine.ticks + cheapest * (len(starts) - len(done) - 1)
        if needed <= machine.max_ticks or machine.faults.has_error:
            return done
    assert machine.kernel is not None
    steps = needed // budget.TICKS_PER_STEP
    raise machine.faults.stop(budget.too_large(machine.kernel.span, steps, machine.settings.max_steps))


def _blocks_per_chunk(kernel: ir.Kernel, machine: Machine, builder: Builder) -> int:
    geometry, blocks = machine.geometry, max(1, len(machine.blocks))
    per_thread = 2 * static_bytes(kernel, "local") + 8 * len(builder.slots) + 2 * builder.memos
    shared = static_bytes(kernel, "shared") + geometry.shared_bytes
    per_block = geometry.block_size * per_thread + shared * SHADOW_BYTES_PER_BYTE + 1
    if builder.facts.syncs_grid:
        most = blocks
    else:
        most = max(
            1, min(CHUNK_THREADS // max(geometry.block_size, WARP_SIZE // 4), CHUNK_BYTES // per_block)
        )
    if (needed := min(most, blocks) * per_block) > max(machine.settings.max_bytes, CHUNK_BYTES):
        raise machine.faults.stop(budget.too_much_memory(needed, machine.settings.max_bytes))
    return -(-blocks // -(-blocks // most))  # equal chunks, so that no small one is left over


def _run_chunk(
    machine: Machine,
    compiled: Compiled,
    blocks: Sequence[int],
    rng: Callable[[], Any],
    standstill: Standstill | None = None,
) -> Frame:
    builder = compiled.builder
    with machine.resident(blocks) as chunk:
        given = machine.arguments | machine.allocate(chunk)
        values: list[Any] = [None] * len(builder.slots)
        for name, slot in builder.slots.items():
            if name in given:
                values[slot] = given[name].view() if isinstance(given[name], Array) else given[name]
            elif name.startswith(expressions.ID_PREFIX):
                values[slot] = _id(name[1:], chunk, machine.geometry)
            elif name in builder.unset:
                kind = compiled.array_variables.get(name) or builder.types[name]
                values[slot] = accesses.unset_value(kind, machine.settings.checks)
        frame = Frame(
            machine, chunk, given, values, builder.memos, rng, Rows(_only_written(builder.facts, given))
        )
        frame.standstill = standstill
        try:
            compiled.body(frame)
            frame.rows.flush()
        except Stop:
            if frame.skipped is None:
                raise
            # The fault may only come from having gone on without those threads.
            raise frame.handover(np.flatnonzero(frame.skipped.any(axis=0))) from None
    return frame


def _only_written(facts: Facts, arrays: dict[str, Any]) -> set[Memory]:
    """The global memories that the kernel touches in one place alone: a store, in a loop."""
    touches = Counter(arrays[root].memory for root in facts.accessed)
    stored = (arrays[root].memory for root in facts.stored_in_loops)
    return {memory for memory in stored if memory.space == "global" and touches[memory] == 1}


def _id(name: str, chunk: Chunk, geometry: Geometry) -> Any:
    if name in geometry.uniform_ids:
        return geometry.uniform_ids[name]
    if name == "global_id":
        block, thread = (_id(part, chunk, geometry) for part in ("block_id", "thread_id"))
        return add(multiply(block, geometry.block_size), thread)
    per_block = name.startswith("block")
    ids = chunk.blocks[None, :] if per_block else np.arange(geometry.block_size)[:, None]
    if "." in name:
        ids = (geometry.grid if per_block else geometry.block).unflatten(ids)["xyz".index(name[-1])]
    elif name in ("lane_id", "warp_id"):
        ids = ids % WARP_SIZE if name == "lane_id" else ids // WARP_SIZE
    return as_index(ids, chunk)
