"""The running state of one chunk, and the places where diverged threads meet again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.sim.faults import Handover
from optimumai.kernels.sim.garbage import Garbage, Use
from optimumai.kernels.sim.lanes import Chunk, Lanes, spread
from optimumai.kernels.sim.lockstep.rows import Rows
from optimumai.kernels.sim.lockstep.values import choose
from optimumai.kernels.sim.machine import Machine

Slots = tuple[tuple[int, np.dtype], ...]


class Frame:
    def __init__(
        self,
        machine: Machine,
        chunk: Chunk,
        arrays: dict[str, Any],
        values: list[Any],
        memos: int,
        rng: Callable[[], Any],
        rows: Rows,
    ) -> None:
        self.rows = rows
        self.machine = machine
        self.arrays = arrays  # by root
        self.chunk = chunk
        self.everyone = chunk.everyone()
        self.alive: Any = self.everyone  # those that have not returned
        self.lanes: Any = self.everyone  # those running now; None while there are none
        self.values = values  # the variables, by slot
        self.memo: list[Any] = [None] * memos  # what each place in the code remembers of its last round
        self.rng = rng
        self.on_arithmetic = machine.handlers("arithmetic")
        self.on_branch = machine.handlers("branch")
        self.on_barrier = machine.handlers("barrier")
        self.broken: Any = None  # the joins that `break`, `continue` and a helper's `return` lead to
        self.continued: Any = None
        self.returned: Any = None
        self.skipped: np.ndarray | None = None  # threads that a barrier or warp operation went on without
        self.skipped_at: Span | None = None
        self.standstill: Any = None  # set when this attempt is to prove a deadlock
        self.stuck: np.ndarray | None = None  # the threads that it has left behind

    def charge(self, steps: int) -> None:
        self.machine.charge(steps, self.lanes.width)

    def where(self, condition: Any) -> Lanes | None:
        """The running threads for which the condition holds."""
        if type(condition) is np.ndarray and condition.size > 1:
            return self.lanes.where(condition)
        return self.lanes if condition else None

    def sound(self, value: Any, use: Use, span: Span) -> Any:
        """The bare value. Any garbage in it now matters, so it is reported, once for each read that gave some."""
        if type(value) is not Garbage:
            return value
        origins, machine = self.lanes.pick(value.origin), self.machine
        places = machine.origins.place_of(origins)
        for place in np.flatnonzero(np.bincount(places)[1:]) + 1:
            affected = places == place
            origin = int(origins[self.lanes.first(affected)])
            machine.faults.add(machine.origins.finding(origin, use, span, int(np.count_nonzero(affected))))
        return value.value

    def skip(self, threads: np.ndarray, span: Span) -> None:
        """Go on without these threads, which is right if they do nothing more that others could notice."""
        threads = spread(
            threads if self.alive.bits is None else threads & self.alive.bits, self.everyone.shape
        )
        if (threads if self.skipped is None else threads & ~self.skipped).any():
            self.skipped = threads if self.skipped is None else self.skipped | threads
            self.skipped_at = span
            self.memo = [None] * len(self.memo)  # so that every access looks at its threads again
            self.chunk.forget()

    def refuse_skipped(self, lanes: Lanes) -> None:
        if self.skipped is not None and (late := self.skipped[lanes.threads, lanes.columns]).any():
            raise self.handover(lanes.columns[late])

    def handover(self, columns: np.ndarray) -> Handover:
        assert self.skipped_at is not None
        return Handover(
            f"some threads miss the synchronisation on line {self.skipped_at.line} and then carry on",
            self.chunk.blocks[np.unique(columns)].tolist(),
        )


class Join:
    """Threads waiting at the end of a branch, loop or helper, with their values of the variables in `slots`."""

    __slots__ = ("lanes", "owned", "slots", "values", "whole")

    def __init__(self, slots: Slots, whole: Lanes) -> None:
        self.slots = slots
        self.whole = whole
        self.lanes: Lanes | None = None
        self.values: list[Any] = []
        self.owned: dict[int, np.ndarray] = {}  # by slot: arrays made here, which nobody else has seen

    def park(self, frame: Frame, lanes: Lanes) -> None:
        values = frame.values
        if self.lanes is None:
            self.lanes, self.values = lanes, [values[slot] for slot, _ in self.slots]
            return
        for k, (slot, dtype) in enumerate(self.slots):
            self.values[k] = self._merged(slot, lanes, values[slot], self.values[k], dtype)
        self.lanes = (
            self.whole if self.lanes.count + lanes.count == self.whole.count else self.lanes.joined(lanes)
        )

    def _merged(self, slot: int, lanes: Lanes, value: Any, kept: Any, dtype: np.dtype) -> Any:
        assert lanes.bits is not None
        ours = slot in self.owned and self.owned[slot] is kept
        if ours and 8 * lanes.count < lanes.width and isinstance(value, np.ndarray | np.generic | int):
            # A few threads leave a loop in each round: that must not cost a pass over all of them.
            kept.put(lanes.positions, lanes.pick(value) if type(value) is np.ndarray else value)
            return kept
        merged = choose(lanes.bits, value, kept, dtype)
        if type(merged) is np.ndarray and merged.shape == lanes.shape and dtype != np.bool_:
            if merged is not value and merged is not kept:
                self.owned[slot] = merged
        return merged

    def resume(self, frame: Frame) -> None:
        if self.lanes is None:
            return
        if frame.lanes is not None:
            self.park(frame, frame.lanes)
        for (slot, _), value in zip(self.slots, self.values, strict=True):
            frame.values[slot] = value
        frame.lanes = self.lanes
