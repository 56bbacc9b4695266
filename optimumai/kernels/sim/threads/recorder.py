"""Turns what single threads did into the batched events that observers expect.

Threads run one after another, but what they do at one place and moment is gathered into one event, and events
are sent in program order. Observers therefore see what lockstep would have shown them, except where a flush
falls between two threads of a warp: that is why this engine's warp counts are called approximate.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optimumai.kernels.sim.events import Access, Listener, Work
from optimumai.kernels.sim.lanes import Chunk, Lanes
from optimumai.kernels.sim.machine import Machine
from optimumai.kernels.sim.memory.allocations import Array
from optimumai.kernels.sim.threads import prices
from optimumai.kernels.sim.threads.places import Moment, Place

BRANCH, PRINT = "branch", "print"
MAX_RECORDS = 1 << 17
RECORDS_PER_GROUP = 8  # what a group itself weighs
TICKS_BETWEEN_COUNTS = 10_000 * prices.STEP
MAX_KEPT_LANES = 64

Positions = tuple[int, ...]  # a thread's position in its chunk is `column * block size + thread`


@dataclass
class Pattern:
    """The last access at a place. A loop usually repeats it with another shift."""

    array: Array
    positions: Positions
    cells: list[int]
    listeners: list[Listener]


class Recorder:
    def __init__(self, machine: Machine, chunk: Chunk, works: Sequence[Work]) -> None:
        # A record is (position, cell, value) for an array, else (position, taken) or (position, text).
        self.groups: dict[tuple[Moment, Place, Array | str], list[tuple[Any, ...]]] = defaultdict(list)
        self._machine = machine
        self._chunk = chunk
        self._works = works
        self._finished: dict[int, list[int]] = {}
        self._patterns: dict[Place, Pattern] = {}
        self._lanes: dict[Positions, Lanes] = {}
        self._next_count = 0
        self._on_branch = machine.handlers("branch")

    def lanes(self, positions: Positions) -> Lanes:
        if positions not in self._lanes:
            if len(self._lanes) >= MAX_KEPT_LANES:
                self._lanes.clear()
            self._lanes[positions] = self._packed(np.array(positions))
        return self._lanes[positions]

    def _packed(self, positions: np.ndarray) -> Lanes:
        columns, threads = np.divmod(positions, self._chunk.shape[0])
        return self._chunk.packed(threads, columns)

    def send(self, event: str, *arguments: Any) -> None:
        """An event that orders accesses, so all earlier ones go first."""
        self.flush()
        self._machine.ticks += prices.NEW_EVENT
        for handler in self._machine.handlers(event):
            handler(*arguments)

    def is_full(self) -> bool:
        if self._machine.ticks < self._next_count:
            return False
        self._next_count = self._machine.ticks + TICKS_BETWEEN_COUNTS
        return len(self.groups) * RECORDS_PER_GROUP + sum(map(len, self.groups.values())) > MAX_RECORDS

    def flush(self) -> None:
        groups = sorted(self.groups.items(), key=lambda item: (*item[0][0], item[0][1].number))
        self.groups.clear()
        for (_, place, subject), records in groups:
            if isinstance(subject, Array):
                self._send_access(place, subject, records)
            elif subject == BRANCH:
                self._send_branch(place, records)
            else:
                self._machine.printer.add((text for _, text in sorted(records)), len(records))

    def _send_access(self, place: Place, array: Array, records: list[tuple[Any, ...]]) -> None:
        site = place.site
        assert site is not None
        if site.kind != "atomic":  # atomics stay in the order in which they happened
            records.sort()
        positions, cells, values = zip(*records, strict=True)
        shift = min(cells)
        relative = [cell - shift for cell in cells]
        last = self._patterns.get(place)
        if last is None or last.array is not array or last.positions != positions or last.cells != relative:
            access = Access(site, array, self.lanes(positions), np.array(relative)[:, None])
            last = self._patterns[place] = Pattern(
                array, positions, relative, self._machine.listeners(access)
            )
            self._machine.ticks += prices.NEW_EVENT
        self._machine.ticks += prices.REPEATED_EVENT
        if last.listeners:
            columns = np.array(values, site.dtype).reshape(len(records), -1)
            sent = columns if site.elements == 1 else tuple(np.hsplit(columns, site.elements))
            for listener in last.listeners:
                listener(shift, sent)

    def _send_branch(self, place: Place, records: list[tuple[Any, ...]]) -> None:
        self._machine.ticks += prices.QUIET_EVENT
        if self._on_branch and 0 < sum(taken for _, taken in records) < len(records):
            positions, outcomes = zip(*sorted(records), strict=True)
            lanes, bits = self.lanes(positions), np.array(outcomes)[:, None]
            self._machine.ticks += prices.NEW_EVENT
            for handler in self._on_branch:
                handler(place.span, lanes, lanes.where(bits), lanes.where(~bits))

    def add_work(self, position: int, times: list[int]) -> None:
        """A thread has finished, having run each `Work` this many times."""
        self._finished[position] = times

    def flush_work(self) -> None:
        """Send each `Work` in layers: all who ran it at least once, those who ran it more, and so on."""
        finished, self._finished = self._finished, {}
        handlers = self._machine.handlers("arithmetic")
        if not (finished and handlers and self._works):
            return
        positions = np.array(sorted(finished))
        everyone = self._packed(positions)
        table = np.array([finished[position] for position in positions.tolist()])
        for work, times in zip(self._works, table.T, strict=True):
            sent = 0
            for level in sorted(set(times.tolist()) - {0}):
                lanes = everyone.where((times >= level)[:, None])
                self._machine.ticks += prices.REPEATED_EVENT
                for handler in handlers:
                    handler(work, lanes, level - sent)
                sent = level
