"""Which accesses are ordered: the happens-before relation of barriers.

Time ticks at each synchronisation. An access is remembered as a *stamp*, one integer holding its block, thread,
time and site (0: no access). An earlier access is ordered before a thread's next one if it was the same
thread, or a grid barrier, their block's barrier or a `syncwarp` that joins them lies between. Nothing else
orders threads: not being in one warp, not a shuffle, and not the order in which the simulator ran them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from optimumai.kernels.geometry import WARP_SIZE, Geometry
from optimumai.kernels.ir.intrinsics import FULL_MASK, Ints
from optimumai.kernels.sim.lanes import Chunk, Lanes

SITE_BITS = 14
LANE_BITS = 5


class Stamp(NamedTuple):
    block: int
    thread: int
    time: int
    site: int


class Clock:
    def __init__(self, geometry: Geometry) -> None:
        self._thread_bits = max(LANE_BITS, (geometry.block_size - 1).bit_length())
        self._id_shift = 63 - self._thread_bits - geometry.grid_size.bit_length()
        self.last_time = (1 << max(0, self._id_shift - SITE_BITS)) - 1
        self.now = 1
        self._grid_time = 1

    def begin_chunk(self, chunk: Chunk) -> None:
        self._warps = chunk.shape[1] * chunk.geometry.warps_per_block
        self.block_time = np.zeros(chunk.shape[1], np.int64)  # of each block's last barrier
        self._warp_time: np.ndarray | None = None  # of each warp's last whole `syncwarp`
        self._lane_time: np.ndarray | None = None  # [warp, a, b]: before this time, b's accesses precede a's

    def barrier(self, columns: np.ndarray, grid: bool) -> None:
        self.now += 1
        self.block_time[columns] = self.now
        if grid:
            self._grid_time = self.now

    def warp_barrier(self, lanes: Lanes, masks: Ints) -> int:
        """Returns the number of different masks."""
        self.now += 1
        masks = lanes.pick(masks)
        different = masks[:1] if (masks == masks[0]).all() else np.unique(masks)
        for mask in different:
            warps = np.flatnonzero(np.bincount(lanes.warps[masks == mask]))
            if mask == FULL_MASK:
                if self._warp_time is None:
                    self._warp_time = np.zeros(self._warps, np.int64)
                self._warp_time[warps] = self.now
            else:
                self._join_lanes(warps, np.flatnonzero(mask >> np.arange(WARP_SIZE) & 1))
        return len(different)

    def _join_lanes(self, warps: np.ndarray, members: np.ndarray) -> None:
        """Vector clocks: each member learns all that any member knew."""
        if self._lane_time is None:
            self._lane_time = np.zeros((self._warps, WARP_SIZE, WARP_SIZE), np.int64)
        known = self._lane_time[warps[:, None], members].max(axis=1, keepdims=True)
        known[:, :, members] = self.now
        self._lane_time[warps[:, None], members] = known

    def stamps(self, lanes: Lanes, site: int) -> np.ndarray:
        blocks = lanes.chunk.blocks[lanes.column] << self._thread_bits + self._id_shift
        return lanes.pick(blocks | (lanes.thread << self._id_shift | self.now << SITE_BITS | site))

    def unpack(self, stamp: int) -> Stamp:
        thread, rest = divmod(stamp, 1 << self._id_shift)
        return Stamp(*divmod(thread, 1 << self._thread_bits), *divmod(rest, 1 << SITE_BITS))

    def unordered(self, earlier: np.ndarray, stamps: np.ndarray, lanes: Lanes) -> np.ndarray | None:
        """Which earlier accesses are not ordered before these threads' present ones. None if all are."""
        if not earlier.any():
            return None
        apart = (earlier ^ stamps) >> self._id_shift
        time = earlier >> SITE_BITS & self.last_time
        loose = (apart != 0) & (time >= self._grid_time)
        if not loose.any():
            return None
        ordered = (apart >> self._thread_bits == 0) & (time < self.block_time[lanes.columns])
        if self._warp_time is not None:
            ordered |= (apart < WARP_SIZE) & (time < self._warp_time[lanes.warps])
        if self._lane_time is not None:
            earlier_lane = (earlier >> self._id_shift) % WARP_SIZE
            known = self._lane_time[lanes.warps, lanes.threads % WARP_SIZE, earlier_lane]
            ordered |= (apart < WARP_SIZE) & (time < known)
        loose &= ~ordered
        return loose if loose.any() else None
