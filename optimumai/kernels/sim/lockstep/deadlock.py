"""Proving a deadlock in lockstep, where the per-thread engine would need a greenlet for every waiting thread.

Threads that spin are left behind, with any that then wait for them at a barrier, and all others run to their end.
If the cells that the spinners read still hold the same values when the grid is finished, or when the waiting
blocks fill a GPU, nothing can free them. If a cell has changed, the per-thread engine must judge after all.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

import numpy as np

from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.sim import faults
from optimumai.kernels.sim.events import Access, Listener
from optimumai.kernels.sim.lanes import Lanes, spread
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.machine import Observer
from optimumai.kernels.sim.memory.allocations import Memory


class Probe:
    """What a loop has touched since the memory that steers it held these `contents`."""

    def __init__(self, contents: dict[Memory, np.ndarray]) -> None:
        self.contents = contents
        self.touched = {memory: np.zeros(memory.cells * memory.columns, np.bool_) for memory in contents}
        self.stirred: set[Memory] = set()  # changed, if only for a moment

    def note(self, access: Access, shift: int) -> None:
        memory, writes = access.memory, access.site.kind != "load"
        if memory in self.contents:
            slots = access.slots + (shift + np.arange(access.width))[:, None] * memory.columns
            self.touched[memory][slots] = True
            now, before = (raw.view(memory.bits)[slots] for raw in (memory.raw, self.contents[memory]))
            writes = writes and not np.array_equal(now, before)
        if writes:
            self.stirred.add(memory)


class Standstill(Observer):
    def __init__(self, blocks: int = 0) -> None:
        self.blocks = blocks  # that hold threads which were left behind
        self._probes: WeakSet[Probe] = WeakSet()
        self._watched: list[tuple[Memory, np.ndarray, np.ndarray]] = []  # slots, and what they held
        self._cells_given: set[tuple[Memory, int]] = set()
        self._stirred: set[Memory] = set()
        self._spinners: dict[Span, tuple[faults.Who, int]] = {}

    def access(self, access: Access) -> Listener | None:
        def note(shift: int, values: Any) -> None:
            for probe in self._probes:
                probe.note(access, shift)

        return note if access.memory.mutable and access.memory.space != "local" else None

    def probe(self, contents: dict[Memory, np.ndarray]) -> Probe:
        self._probes.add(probe := Probe({m: raw for m, raw in contents.items() if m.space != "local"}))
        return probe

    def leave_spinning(self, frame: Frame, span: Span, probe: Probe) -> None:
        lanes = frame.lanes
        if not probe.contents:
            raise frame.machine.faults.stop(faults.endless_loop(span, lanes.leader(), lanes.count))
        for memory, flags in probe.touched.items():
            slots = np.flatnonzero(flags)
            self._watched.append((memory, slots, memory.raw.view(memory.bits)[slots]))
        self._stirred |= probe.stirred
        self._count(span, lanes.leader(), lanes.count)
        leave_behind(frame, lanes)

    def add_waiting(
        self, span: Span, who: faults.Who, cells: Iterable[tuple[Memory, int]], stirs: Iterable[Memory]
    ) -> None:
        """A thread that the other engine has found to wait on these slots, while it writes to `stirs`."""
        self._count(span, who, 1)
        self._stirred.update(stirs)
        for memory, slot in set(cells) - self._cells_given:
            self._cells_given.add((memory, slot))
            self._watched.append((memory, np.array([slot]), memory.raw.view(memory.bits)[[slot]]))

    def _count(self, span: Span, who: faults.Who, count: int) -> None:
        first, before = self._spinners.get(span, (who, 0))
        self._spinners[span] = min(first, who), before + count

    def judge(self, frame: Frame, room: int, is_last: bool) -> None:
        """After a chunk. A GPU has `room` for this many blocks."""
        if frame.stuck is not None:
            self.blocks += int(np.count_nonzero(frame.stuck.any(axis=0)))
        if not self._spinners:
            return
        span, (who, count) = min(self._spinners.items(), key=lambda item: item[1])
        for memory, slots, held in self._watched:
            if memory in self._stirred or not np.array_equal(memory.raw.view(memory.bits)[slots], held):
                raise faults.Waiting(span)
        self._watched = [entry for entry in self._watched if entry[0].space == "global"]
        if is_last or self.blocks >= room or not self._watched:
            raise frame.machine.faults.stop(faults.deadlock(span, who, count))


def leave_behind(frame: Frame, lanes: Lanes | None) -> None:
    if lanes is not None:
        stuck = spread(True if lanes.bits is None else lanes.bits, lanes.shape)
        frame.stuck = stuck if frame.stuck is None else frame.stuck | stuck
        frame.lanes = frame.lanes.without(lanes)
