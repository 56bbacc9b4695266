"""Handing data over with a fence and an atomic, as locks and "last block" reductions do.

A thread writes, fences, then updates an atomic cell; another block reads that cell, then the data. That is how
it is done on a GPU, but it is right only if the reader tests the value it got, which is not checked here. So
such a race is a warning. A barrier before the atomic lets one thread publish for its whole block.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from optimumai.kernels.sim.checks.clock import Clock
from optimumai.kernels.sim.events import Access
from optimumai.kernels.sim.lanes import Chunk, Lanes
from optimumai.kernels.sim.memory.allocations import Cell

WHOLE_BLOCK = -1
KEPT_RELEASES = 8  # by one thread on one cell; a shadow remembers only its latest accesses


class Release(NamedTuple):
    turn: int
    before: int  # accesses before this time are published


class Fences:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.seen = False
        self._turn = 0
        # By publisher (block, thread) and reach (0: the device, 1: its block), then by the cell used.
        self._released: dict[tuple[int, int, int], dict[Cell, list[Release]]] = defaultdict(dict)
        self._read: dict[tuple[int, Cell], int] = {}  # the turn at which a block last read a cell

    def begin_chunk(self, chunk: Chunk) -> None:
        self._fenced: np.ndarray | None = None  # [reach, column, thread]: the time of the last fence

    def fence(self, lanes: Lanes, block_only: bool) -> None:
        self.seen = True
        self._clock.now += 1
        if self._fenced is None:
            self._fenced = np.zeros((2, *lanes.chunk.shape[::-1]), np.int64)
        self._fenced[int(block_only) :, lanes.columns, lanes.threads] = self._clock.now

    def atomic(self, access: Access, shift: int) -> None:
        self._turn += 1
        lanes, memory = access.lanes, access.memory
        blocks = lanes.chunk.blocks[lanes.columns].tolist()
        cells = [(memory, slot) for slot in (access.slots + shift * memory.columns).tolist()]
        self._read.update(dict.fromkeys(zip(blocks, cells, strict=True), self._turn))
        if self._fenced is None:
            return
        for reach, fenced in enumerate(self._fenced):
            own = fenced[lanes.columns, lanes.threads]
            for_block = np.minimum(fenced.max(axis=1), self._clock.block_time)[lanes.columns]
            for i in np.flatnonzero(own | for_block).tolist():
                for thread, before in ((lanes.threads[i], own[i]), (WHOLE_BLOCK, for_block[i])):
                    releases = self._released[blocks[i], int(thread), reach].setdefault(cells[i], [])
                    if not releases or releases[-1].before < before:
                        releases[:] = *releases[1 - KEPT_RELEASES :], Release(self._turn, int(before))

    def publishes(self, stamp: int, reader: int) -> bool:
        """Whether the access with this stamp was published to the reader's block."""
        block, thread, time, _ = self._clock.unpack(stamp)
        return any(
            time < release.before and release.turn <= self._read.get((reader, cell), 0)
            for publisher in (thread, WHOLE_BLOCK)
            for cell, releases in self._released.get((block, publisher, int(block == reader)), {}).items()
            for release in reversed(releases)
        )
