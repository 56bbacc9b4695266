"""Noticing that a `while` loop has come back to an earlier state, by Brent's method on every 16th round."""

from __future__ import annotations

from typing import Any

import numpy as np

from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.ir.views import View
from optimumai.kernels.sim import faults
from optimumai.kernels.sim.lockstep.frame import Frame, Slots
from optimumai.kernels.sim.lockstep.values import Choice, plain, split_garbage
from optimumai.kernels.sim.memory.allocations import Memory

ROUNDS_BETWEEN_LOOKS = 16
EARLY_LOOKS = 8  # a round of atomics is dear, so such a loop is looked at in each of its first rounds too


class Watchdog:
    """`slots` and `memories` are all that steers the loop. A `lone` loop hangs on nothing that others can change."""

    def __init__(self, span: Span, slots: Slots, memories: list[Memory], lone: bool) -> None:
        self._span = span
        self._slots = slots
        self._memories = memories
        self._lone = lone
        self._looks = 0
        self._count = 0
        self._values: list[Any] = []
        self._contents: dict[Memory, np.ndarray] | None = None
        self._probe: Any = None

    def look(self, frame: Frame) -> None:
        """May leave the running threads behind (see standstill.py)."""
        values, count = [frame.values[slot] for slot, _ in self._slots], frame.lanes.count
        if self._looks:
            self._compare(frame, values)
        self._looks += 1
        if self._looks & self._looks - 1 == 0:
            self._values, self._count, self._contents, self._probe = values, count, None, None

    def _compare(self, frame: Frame, values: list[Any]) -> None:
        stuck = frame.lanes
        for now, before, (_, dtype) in zip(values, self._values, self._slots, strict=True):
            if (stuck := stuck.where(np.atleast_2d(_same(now, before, dtype)))) is None:
                return
        if self._lone:
            raise frame.machine.faults.stop(faults.endless_loop(self._span, stuck.leader(), stuck.count))
        if stuck.count < self._count:
            return
        # Copying memory is dear, so it waits until the variables alone have repeated once.
        if self._contents is None:
            self._contents = {memory: memory.raw.copy() for memory in self._memories}
            self._probe = frame.standstill and frame.standstill.probe(self._contents)
        elif all(np.array_equal(memory.raw, before) for memory, before in self._contents.items()):
            if frame.standstill is None:
                raise faults.Waiting(self._span)
            frame.standstill.leave_spinning(frame, self._span, self._probe)


def _same(a: Any, b: Any, dtype: np.dtype) -> Any:
    if a is b or a is None or b is None or not {View, Choice}.isdisjoint((type(a), type(b))):
        return a is b
    a, b = (plain(split_garbage(value)[0], dtype) for value in (a, b))
    return (a == b) | ((a != a) & (b != b))
