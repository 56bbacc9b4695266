"""Loops that cannot end, told from loops that wait.

A loop's *state* is the variables that steer it (`analysis.steering_of`) and the cells that it touches in the
arrays that steer it. When a thread's state repeats, it would go round for ever by itself: it is *parked*
until another thread changes one of those cells. A loop with a barrier or a warp operation is judged for all
of its threads together. Cycles are found as Brent does, by comparing with a state saved at each power of two.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from optimumai.kernels.sim.memory.allocations import Memory
from optimumai.kernels.sim.threads import prices
from optimumai.kernels.sim.threads.places import Place

if TYPE_CHECKING:
    from optimumai.kernels.sim.threads.scheduler import Scheduler
    from optimumai.kernels.sim.threads.thread import Thread

Cell = tuple[Memory, int]  # a slot of a memory

MAX_PROBED_CELLS = 4096
MEMORY_COMPARISONS = 8  # for each saved state of a collective loop, since they read whole arrays


@dataclass(frozen=True, eq=False)
class Loop:
    """A `while` loop over one chunk's memory."""

    place: Place
    steered_by: frozenset[Memory]  # only those that something may write
    stirs: frozenset[Memory]  # the others that it may write, and that another thread may be watching


def bits_at(cell: Cell) -> int:
    memory, slot = cell
    return memory.raw.view(memory.bits).item(slot)


class Probe:
    """The steering cells that a thread has touched since its variables last repeated."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.first: dict[Cell, int] = {}
        self.last: dict[Cell, int] = {}
        self.changed: set[Memory] = set()
        self.spoiled = False  # another thread changed a cell meanwhile, or there are too many
        self.contends = False  # it tries to take a lock, so only one such thread need wake at a time

    def before(self, memory: Memory, slots: range) -> None:
        if memory in self.loop.steered_by and not self.spoiled:
            for slot in slots:
                cell = memory, slot
                self.first.setdefault(cell, now := bits_at(cell))
                self.spoiled |= self.last.setdefault(cell, now) != now or len(self.first) > MAX_PROBED_CELLS

    def after_write(self, memory: Memory, slots: range) -> None:
        if memory in self.loop.steered_by and not self.spoiled:
            for slot in slots:
                cell = memory, slot
                if self.last[cell] != (now := bits_at(cell)):
                    self.last[cell] = now
                    self.changed.add(memory)

    def came_full_circle(self) -> bool:
        return (
            not self.spoiled
            and self.first == self.last
            and all(bits_at(c) == v for c, v in self.last.items())
        )


class Watch:
    """One thread's one run of a loop that has no barrier or warp operation."""

    __slots__ = ("loop", "next_save", "saved", "thread")

    def __init__(self, thread: Thread, loop: Loop) -> None:
        self.thread = thread
        self.loop = loop
        self.saved: Hashable = None
        self.next_save = 0
        thread.probes.pop(loop, None)

    def see(self, laps: int, variables: Hashable) -> None:
        thread, loop = self.thread, self.loop
        if variables == self.saved:
            probe = thread.probes.get(loop)
            if probe is not None and probe.came_full_circle():
                thread.park(probe)
                thread.probes[loop] = Probe(loop)
                return
            if probe is None or probe.spoiled or laps >= self.next_save:
                thread.probes[loop] = Probe(loop)
                self.next_save = max(self.next_save, 2 * laps)
        elif laps >= self.next_save:
            self.saved, self.next_save = variables, 2 * laps
            thread.probes.pop(loop, None)


@dataclass(eq=False)
class Sleep:
    thread: Thread
    place: Place
    cells: dict[Cell, int]  # it wakes when one of them holds something else
    contends: bool
    stirs: frozenset[Memory] = frozenset()  # what its loop would go on writing


class Sleepers:
    """The parked threads, filed under the cells that they watch."""

    def __init__(self) -> None:
        self.all: dict[Thread, Sleep] = {}
        self.by_cell: dict[Cell, dict[int, deque[Sleep]]] = {}
        self._written: dict[Cell, None] = {}

    def add(self, sleep: Sleep) -> None:
        self.all[sleep.thread] = sleep
        for cell, bits in sleep.cells.items():
            self.by_cell.setdefault(cell, defaultdict(deque))[bits].append(sleep)

    def note_write(self, memory: Memory, slots: range) -> None:
        for slot in slots:
            if (memory, slot) in self.by_cell:
                self._written[memory, slot] = None

    def wake(self, sleeps: Iterable[Sleep]) -> list[Thread]:
        return [self.all.pop(sleep.thread).thread for sleep in list(sleeps)]

    def wake_for_writes(self) -> list[Thread]:
        woken: list[Thread] = []
        written, self._written = self._written, {}
        for cell in written:
            queues, now = self.by_cell[cell], bits_at(cell)
            for bits in [bits for bits in queues if bits != now]:
                woken += self._wake_from(queues[bits])
                if queues[bits]:
                    self._written[cell] = None  # the next one's turn, unless the lock is taken by then
                else:
                    del queues[bits]
            if not queues:
                del self.by_cell[cell]
        return woken

    def _wake_from(self, queue: deque[Sleep]) -> list[Thread]:
        woken = []
        while queue:
            sleep = queue.popleft()
            if self.all.get(sleep.thread) is sleep:
                woken += self.wake([sleep])
                if sleep.contends:
                    break
        return woken


@dataclass
class Saved:
    states: dict[Thread, Hashable]
    round: int
    population: tuple[int, int]
    visits_left: int
    window: int
    contents: dict[Memory, np.ndarray] | None = None
    comparisons_left: int = MEMORY_COMPARISONS


class Checkpoint:
    """Threads of collective loops wait at the loop's head until nothing else can run, and are then
    compared."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.waiting: dict[Thread, tuple[Loop, Hashable]] = {}
        self._scheduler = scheduler
        self._saved: dict[frozenset[Loop], Saved] = {}

    def loops(self) -> frozenset[Loop]:
        return frozenset(loop for loop, _ in self.waiting.values())

    def release(self) -> list[Thread]:
        threads, self.waiting = list(self.waiting), {}
        return threads

    def repeats(self) -> bool:
        """Whether these threads have been exactly here before, and nobody else has run since."""
        loops, population = self.loops(), self._scheduler.population()
        saved = self._saved.get(loops)
        if saved is None or saved.population != population:
            window = 1
        else:
            if saved.states == self.waiting and self._same_memory(saved, loops) and self._ran_alone(saved):
                return True
            saved.visits_left -= 1
            if saved.visits_left >= 0:
                return False
            window = 2 * saved.window
        self._saved[loops] = Saved(dict(self.waiting), self._scheduler.round, population, window, window)
        return False

    def _ran_alone(self, saved: Saved) -> bool:
        return all(t in self.waiting or t.last_round <= saved.round for t in self._scheduler.live_threads())

    def _same_memory(self, saved: Saved, loops: frozenset[Loop]) -> bool:
        memories = {memory for loop in loops for memory in loop.steered_by}
        if saved.comparisons_left == 0:
            return False
        saved.comparisons_left -= 1
        self._scheduler.machine.ticks += sum(memory.raw.size for memory in memories) // prices.BYTES_PER_TICK
        if saved.contents is None:
            saved.contents = {memory: memory.raw.copy() for memory in memories}
            saved.round = self._scheduler.round
            return False
        return all(np.array_equal(memory.raw, raw) for memory, raw in saved.contents.items())
