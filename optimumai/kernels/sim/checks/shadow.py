"""What each cell remembers of past accesses, in constant space.

An access that is ordered before a later one of its kind can be forgotten: whatever would race with it races with
the later one too. Of the rest, the lowest and the highest thread are enough. If they are in different blocks,
any newcomer is in another block than one of them. If not, all the others are in that block too, and the same
argument holds for warps. Only a `syncwarp` of part of a warp breaks this nesting, so kernels that have one
keep a *layer* for each of the 32 lanes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from optimumai.kernels.sim.checks.clock import Clock
from optimumai.kernels.sim.lanes import Lanes, spread

MAX_BATCH = 1 << 16  # accesses judged at once


class Batch(NamedTuple):
    """Several rounds of one access: `slots` is (rounds, threads), and `stamps` has an entry per thread."""

    lanes: Lanes
    slots: np.ndarray
    stamps: np.ndarray


class Shadow:
    def __init__(self, size: int, layers: int) -> None:
        self._size = size
        self._layers = layers
        self._low = np.zeros(size * layers, np.int64)
        self._high: np.ndarray | None = None  # not needed until two threads meet in a cell

    def _places(self, batch: Batch) -> np.ndarray:
        if self._layers == 1:
            return batch.slots
        return batch.slots + batch.lanes.threads % self._layers * self._size

    def stamps_at(self, slots: np.ndarray) -> Iterator[np.ndarray]:
        """The stamps of these slots, a few layers at a time, along a new first axis."""
        together = max(1, MAX_BATCH // slots.size)
        for stamps in (self._low, self._high):
            if stamps is not None:
                for first in range(0, self._layers, together):
                    yield stamps.reshape(self._layers, -1)[first : first + together].take(slots, axis=1)

    def rivals(self, batch: Batch, clock: Clock) -> np.ndarray | None:
        """For each access, the stamp of a remembered one that is not ordered before it, or 0."""
        found = None
        for earlier in self.stamps_at(batch.slots):
            if (loose := clock.unordered(earlier, batch.stamps, batch.lanes)) is not None:
                rivals = (earlier * loose).max(axis=0)
                found = rivals if found is None else np.where(found, found, rivals)
        return found

    def record(self, batch: Batch, clock: Clock) -> bool:
        """Remember the accesses. Says whether each thread surely has its cell to itself."""
        places, stamps = self._places(batch), batch.stamps
        low = self._low.take(places)
        if self._high is None and clock.unordered(low, stamps, batch.lanes) is None:
            self._low[places] = stamps
            if (self._low.take(places) == stamps).all():
                return self._layers == 1
        if self._high is None:
            self._high = np.zeros(len(self._low), np.int64)
        kept = []
        for earlier in (low, np.maximum(low, self._high.take(places))):
            loose = clock.unordered(earlier, stamps, batch.lanes)
            kept.append(stamps if loose is None else np.where(loose, earlier, stamps))
        self._low[places], self._high[places] = np.minimum(*kept), np.maximum(*kept)
        every = spread(stamps, places.shape).ravel()
        np.minimum.at(self._low, places.ravel(), every)
        np.maximum.at(self._high, places.ravel(), every)
        return False

    def copy_from(self, other: Shadow, slots: np.ndarray) -> None:
        if other._high is not None and self._high is None:
            self._high = np.zeros(len(self._low), np.int64)
        places = slots + np.arange(self._layers)[:, None] * self._size
        self._low[places] = other._low[places]
        if self._high is not None and other._high is not None:
            self._high[places] = other._high[places]

    def mark(self, batch: Batch, which: np.ndarray) -> None:
        self._low[self._places(batch)[which]] = spread(batch.stamps, which.shape)[which]


class History:
    """The shadows of one memory. Each is made on first use, and pages that are never touched cost nothing."""

    def __init__(self, size: int, bits: np.dtype, layers: int) -> None:
        self._size = size
        self._bits = bits
        self.layers = layers
        self._shadows: dict[str, Shadow] = {}
        self._values: np.ndarray | None = None  # what the last store wrote

    def _shadow(self, kind: str) -> Shadow:
        if kind not in self._shadows:
            self._shadows[kind] = Shadow(self._size, self.layers)
        return self._shadows[kind]

    def _rivals(self, kinds: tuple[str, ...], batch: Batch, clock: Clock) -> list[np.ndarray]:
        found = (self._shadows[kind].rivals(batch, clock) for kind in kinds if kind in self._shadows)
        return [rivals for rivals in found if rivals is not None]

    def touch(self, kind: str, batch: Batch, clock: Clock) -> list[np.ndarray]:
        """Add loads or atomics, and return the stamps that they race with."""
        self._shadow(kind).record(batch, clock)
        return self._rivals(("store", "atomic" if kind == "load" else "load"), batch, clock)

    def store(
        self, batch: Batch, clock: Clock, values: np.ndarray, wavered: np.ndarray | None
    ) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Add stores. Returns the stamps that they race with, and those of unordered stores of the same value.

        A store whose value no longer stands moves to the shadow `replaced`, where it is a rival to every later
        store. `wavered` flags threads that stored another value before this one.
        """
        stores = self._shadow("store")
        if self._values is None:
            self._values = np.zeros(self._size, self._bits)
        elif before := [stamps.any(axis=0) for stamps in stores.stamps_at(batch.slots) if stamps.any()]:
            differs = np.logical_or.reduce(before) & (self._values.take(batch.slots) != values)
            if differs.any():
                self._shadow("replaced").copy_from(stores, batch.slots[differs])
        self._values[batch.slots] = values
        alone = stores.record(batch, clock)
        if not alone:
            lost = self._values.take(batch.slots) != values
            wavered = lost if wavered is None else wavered | lost
        rivals = self._rivals(("load", "atomic", "replaced"), batch, clock)
        same_value = None if alone else stores.rivals(batch, clock)
        if wavered is not None and wavered.any():
            if same_value is not None and (clash := same_value * wavered).any():
                rivals.append(clash)
            self._shadow("replaced").mark(batch, wavered)
        if same_value is not None:
            for found in rivals:
                same_value[found != 0] = 0
        return rivals, same_value
