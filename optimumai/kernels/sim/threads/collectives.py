"""Where threads wait for one another: barriers, and operations among the lanes of a warp.

A thread that has finished counts as having arrived. No verdict here depends on who ran first: a meeting is
judged only when everybody whom it names has arrived or finished, or can no longer come.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from optimumai.kernels.geometry import WARP_SIZE
from optimumai.kernels.ir.intrinsics import SHUFFLES, VOTES, BlockVote, WarpKind
from optimumai.kernels.sim import faults
from optimumai.kernels.sim.threads.places import Moment, Place, order_of
from optimumai.kernels.sim.threads.scalars import fingerprint, plain

if TYPE_CHECKING:
    from optimumai.kernels.sim.threads.scheduler import Block, Scheduler
    from optimumai.kernels.sim.threads.thread import Thread


@dataclass(eq=False)
class Gathering:
    """The threads of one block at one barrier, each with its predicate."""

    place: Place
    grid: bool
    vote: BlockVote | None
    arrived: dict[Thread, Any] = field(default_factory=dict)

    @property
    def first(self) -> Thread:
        return min(self.arrived, key=lambda thread: thread.id)


class Barriers:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._gatherings: dict[Block, dict[Place, Gathering]] = {}
        self._to_judge: dict[Block, None] = {}
        self.at_grid: dict[Block, Gathering] = {}  # whole blocks that wait for the rest of the grid

    def arrive(
        self, thread: Thread, place: Place, grid: bool, vote: BlockVote | None, predicate: Any
    ) -> None:
        block = thread.block
        gatherings = self._gatherings.setdefault(block, {})
        if place not in gatherings:
            gatherings[place] = Gathering(place, grid, vote)
        gatherings[place].arrived[thread] = predicate
        self._to_judge[block] = None

    def note_exit(self, block: Block) -> None:
        if block in self._gatherings:
            self._to_judge[block] = None

    def release(self) -> list[Thread]:
        passing: dict[Place, dict[Block, Gathering]] = defaultdict(dict)
        blocks, self._to_judge = self._to_judge, {}
        for block in blocks:
            gathering, *others = self._gatherings[block].values()
            if others:
                raise self._mismatch(gathering, others[0])
            if len(gathering.arrived) == block.live:
                del self._gatherings[block]
                (self.at_grid if gathering.grid else passing[gathering.place])[block] = gathering
        if (
            self.at_grid
            and len(self.at_grid) == len(self._scheduler.blocks)
            and not self._scheduler.unstarted
        ):
            first, *others = self.at_grid.values()
            if other := next((other for other in others if other.place is not first.place), None):
                raise self._mismatch(first, other)
            passing[first.place], self.at_grid = self.at_grid, {}
        return [thread for place, group in passing.items() for thread in self._pass(place, group)]

    def _mismatch(self, one: Gathering, other: Gathering) -> faults.Stop:
        finding = faults.different_barriers(one.place.span, one.first.who, other.place.span, other.first.who)
        return one.first.stop(finding)

    def _pass(self, place: Place, group: dict[Block, Gathering]) -> list[Thread]:
        threads: list[Thread] = []
        for block, gathering in sorted(group.items(), key=lambda item: item[0].column):
            if gone := len(block.threads) - block.live:
                first = next(thread for thread in block.threads if thread.finished)
                first.report(faults.returned_before_barrier(place.span, first.who, gone))
            if gathering.vote:
                result = int(
                    VOTES[gathering.vote](sum(map(bool, gathering.arrived.values())), len(gathering.arrived))
                )
                for thread in gathering.arrived:
                    thread.result = result
            threads += (thread for thread in block.threads if not thread.finished)
        recorder = self._scheduler.recorder
        lanes = recorder.lanes(tuple(thread.position for thread in threads))
        recorder.send("barrier", place.span, lanes, np.array(sorted(b.column for b in group)), gathering.grid)
        return threads


class Arrival(NamedTuple):
    thread: Thread
    place: Place
    moment: Moment
    value: Any
    source: int  # the lane that a shuffle reads


class Operation(NamedTuple):
    place: Place | None  # None for `syncwarp`: since Volta, it may meet one at another place
    kind: WarpKind
    mask: int


Warp = tuple["Block", int]  # a block, and the id of the warp's first thread
Arrivals = dict[int, Arrival]  # by lane


class Warps:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._waiting: dict[Warp, dict[Operation, Arrivals]] = {}
        self._to_judge: dict[Warp, None] = {}
        self._syncing: dict[Place, dict[Thread, int]] = defaultdict(dict)  # all there; each with its mask
        self._asking_who_is_active: dict[Warp, dict[Moment, list[Thread]]] = {}

    def arrive(
        self, thread: Thread, place: Place, moment: Moment, kind: WarpKind, mask: int, value: Any, source: int
    ) -> None:
        warp = thread.block, thread.id - thread.lane
        if kind == "activemask":
            self._asking_who_is_active.setdefault(warp, {}).setdefault(order_of(moment, place), []).append(
                thread
            )
            return
        operation = Operation(None if kind == "sync" else place, kind, mask)
        arrivals = self._waiting.setdefault(warp, {}).setdefault(operation, {})
        arrivals[thread.lane] = Arrival(thread, place, moment, value, source)
        self._to_judge[warp] = None

    def note_exit(self, thread: Thread) -> None:
        if self._waiting and (warp := (thread.block, thread.id - thread.lane)) in self._waiting:
            self._to_judge[warp] = None

    def exchange(self) -> list[Thread]:
        """Complete the shuffles and votes at which all named lanes have arrived."""
        released: list[Thread] = []
        warps, self._to_judge = self._to_judge, {}
        for warp in warps:
            operations = self._waiting[warp]
            for operation, arrivals in list(operations.items()):
                missing = _missing(warp, operation, arrivals)
                if all(thread.finished for thread in missing):
                    del operations[operation]
                    _check_that_they_left_in_time(missing, arrivals)
                    released += self._complete(operation, arrivals)
            if not operations:
                del self._waiting[warp]
        return released

    def _complete(self, operation: Operation, arrivals: Arrivals) -> list[Thread]:
        threads = [arrival.thread for arrival in arrivals.values()]
        if operation.kind == "sync":
            self._syncing[arrivals[min(arrivals)].place].update(dict.fromkeys(threads, operation.mask))
            return []
        if operation.kind in SHUFFLES:
            for thread, place, _, value, source in arrivals.values():
                if source in arrivals:
                    thread.result = arrivals[source].value
                else:
                    thread.result = thread.garbage(plain(value), place.span, None, source)
        else:
            _vote(operation.kind, arrivals)
        return threads

    def release_syncs(self) -> list[Thread]:
        released: list[Thread] = []
        recorder = self._scheduler.recorder
        for place, masks in self._syncing.items():
            threads = sorted(masks, key=lambda thread: thread.position)
            lanes = recorder.lanes(tuple(thread.position for thread in threads))
            recorder.send(
                "warp_barrier", place.span, lanes, np.array([masks[thread] for thread in threads])[:, None]
            )
            released += threads
        self._syncing.clear()
        return released

    def answer_who_is_active(self) -> list[Thread]:
        """`activemask` names the lanes that ask at one moment. The earliest go first, so the others can join
        up."""
        released: list[Thread] = []
        for warp, askers in list(self._asking_who_is_active.items()):
            threads = askers.pop(min(askers))
            for thread in threads:
                thread.result = sum(1 << other.lane for other in threads)
            released += threads
            if not askers:
                del self._asking_who_is_active[warp]
        return released

    def check_for_absent_lanes(self, spinning: Collection[Block]) -> None:
        """Nothing can run. Unless a thread of the block waits on memory, the missing lanes will never
        come."""
        for warp, operations in self._waiting.items():
            if warp[0] not in spinning:
                operation, arrivals = min(operations.items(), key=lambda item: min(item[1]))
                absent = next(thread for thread in _missing(warp, operation, arrivals) if not thread.finished)
                raise _absent(absent, arrivals)


def _missing(warp: Warp, operation: Operation, arrivals: Arrivals) -> list[Thread]:
    if len(arrivals) == WARP_SIZE:
        return []
    block, first = warp
    return [
        t
        for t in block.threads[first : first + WARP_SIZE]
        if operation.mask >> t.lane & 1 and t.lane not in arrivals
    ]


def _check_that_they_left_in_time(finished: list[Thread], arrivals: Arrivals) -> None:
    """A lane that skipped the operation and still had work after it would have been running on a GPU."""
    if finished:
        now = min(order_of(arrival.moment, arrival.place) for arrival in arrivals.values())
        for thread in finished:
            if not thread.returned and thread.touched and order_of(*thread.touched) > now:
                raise _absent(thread, arrivals)


def _absent(absent: Thread, arrivals: Arrivals) -> faults.Stop:
    waiter, place, *_ = arrivals[min(arrivals)]
    return waiter.stop(faults.absent_lane(place.span, waiter.who, absent.lane, len(arrivals)))


def _vote(kind: WarpKind, arrivals: Arrivals) -> None:
    key = fingerprint if kind == "match_any" else bool
    lanes_with: dict[Any, int] = defaultdict(int)
    for lane, arrival in arrivals.items():
        lanes_with[key(arrival.value)] |= 1 << lane
    present = sum(lanes_with.values())
    for arrival in arrivals.values():
        ayes = lanes_with.get(key(arrival.value) if kind == "match_any" else True, 0)
        arrival.thread.result = int(VOTES[kind](ayes, present))
