"""One GPU thread: its ids, its loads and stores, and the ways in which it waits for others.

Both kinds of kernel function, the generated one and the learner's own, do everything through these methods.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from optimumai.kernels.diagnostics.findings import Finding
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.geometry import WARP_SIZE
from optimumai.kernels.ir import intrinsics
from optimumai.kernels.ir.intrinsics import SHUFFLES, AtomicOp, BlockVote, WarpKind
from optimumai.kernels.sim import bounds, faults
from optimumai.kernels.sim.garbage import Garbage, Source, Use
from optimumai.kernels.sim.threads import prices
from optimumai.kernels.sim.threads.hangs import Loop, Probe, Sleep
from optimumai.kernels.sim.threads.places import Moment, Place
from optimumai.kernels.sim.threads.recorder import BRANCH, PRINT
from optimumai.kernels.sim.threads.scalars import plain, tainted, zero_of
from optimumai.kernels.sim.threads.views import Indices, ThreadView

if TYPE_CHECKING:
    from optimumai.kernels.sim.threads.scheduler import Block, Scheduler

LAPS_BEFORE_CHECKPOINTS = 8


class Thread:
    def __init__(self, scheduler: Scheduler, block: Block, thread_id: int) -> None:
        threads, blocks = scheduler.chunk.shape
        self.scheduler = scheduler
        self.block = block
        self.id = thread_id
        self.lane = thread_id % WARP_SIZE
        self.position = block.column * threads + thread_id
        self.columns = (
            0,
            block.column,
            thread_id * blocks + block.column,
        )  # in global, shared and local memory
        self.groups = scheduler.recorder.groups
        self.times = [0] * len(scheduler.work_prices)  # how often it has run each `Work`
        self.charged = 0
        self.laps_left = scheduler.laps_per_turn
        self.last_round = 0
        self.probes: dict[Loop, Probe] = {}
        self.touched: tuple[Moment, Place] | None = None  # its last access that another thread could notice
        self.finished = False
        self.returned = False  # it left by a `return`, not by the kernel's end
        self.result: Any = None  # what it was waiting for
        self.worker: Any = None

    @property
    def who(self) -> faults.Who:
        return self.block.id, self.id

    def id_named(self, name: str) -> int:
        """The value of an `ir.Id`."""
        geometry, block = self.scheduler.machine.geometry, self.block.id
        match name:
            case "global_id":
                return block * geometry.block_size + self.id
            case "thread_id":
                return self.id
            case "block_id":
                return block
            case "lane_id":
                return self.lane
            case "warp_id":
                return self.id // WARP_SIZE
            case "thread.x" | "thread.y" | "thread.z":
                return geometry.block.unflatten(self.id)["xyz".index(name[-1])]
            case "block.x" | "block.y" | "block.z":
                return geometry.grid.unflatten(block)["xyz".index(name[-1])]
        return geometry.uniform_ids[name]

    def report(self, finding: Finding) -> None:
        self.scheduler.machine.faults.add(finding)

    def stop(self, finding: Finding) -> faults.Stop:
        return self.scheduler.machine.faults.stop(finding)

    # Garbage

    def garbage(self, value: Any, span: Span | None, source: Source, detail: int = 0) -> Any:
        machine = self.scheduler.machine
        if not machine.settings.checks:
            return value
        return Garbage(value, machine.origins.of(span, source, self.block.column, self.id, detail))

    def sound(self, value: Any, use: Use, span: Span) -> Any:
        """The value itself. If it is garbage, this use is reported."""
        if type(value) is not Garbage:
            return value
        self.report(self.scheduler.machine.origins.finding(value.origin, use, span))
        return value.value

    def forget(self, view: ThreadView) -> None:
        """A local array is allocated again."""
        if self.scheduler.machine.settings.checks:
            view.memory.forget(self.columns[view.space])

    def unbound(self, span: Span, name: str) -> NoReturn:
        """An array variable that was never set names no memory at all, so the thread cannot go on."""
        origins = self.scheduler.machine.origins
        raise self.stop(origins.finding(origins.of(span, name, self.block.column, self.id), "an index", span))

    # Memory

    def load(
        self, place: Place, moment: Moment, view: ThreadView, index: tuple[Any, ...], wraps: bool = False
    ) -> Any:
        cell = self._locate(place, view, index, wraps)
        if cell is None:
            return zero_of(view.dtype)
        slot = cell * view.columns + self.columns[view.space]
        value = view.read(slot)
        self.groups[moment, place, view.array].append((self.position, cell, value))
        if view.visible:
            self.touched = moment, place
        if self.probes:
            self._probe(view, view.slots(slot))
        if view.memory.unwritten is None and view.memory.origins is None:
            return value
        return self._as_found(value, place, view, cell, slot)

    def store(
        self,
        place: Place,
        moment: Moment,
        view: ThreadView,
        value: Any,
        index: tuple[Any, ...],
        wraps: bool = False,
    ) -> None:
        cell = self._locate_for_writing(place, moment, view, index, wraps)
        if cell is not None:
            self.groups[moment, place, view.array].append(
                (self.position, cell, self._write(place, view, cell, value))
            )

    def load_vector(
        self, place: Place, moment: Moment, view: ThreadView, index: tuple[Any, ...], wraps: bool
    ) -> list[Any]:
        assert place.site is not None
        cells = self._vector_cells(place, view, index, wraps)
        if cells is None:
            return [zero_of(view.dtype)] * place.site.elements
        slots = [cell * view.columns + self.columns[view.space] for cell in cells]
        values = [view.read(slot) for slot in slots]
        self.groups[moment, place, view.array].append((self.position, cells[0], values))
        if view.visible:
            self.touched = moment, place
        self._probe(view, view.slots(slots[0], len(slots)))
        return [self._as_found(v, place, view, c, s) for v, c, s in zip(values, cells, slots, strict=True)]

    def store_vector(
        self,
        place: Place,
        moment: Moment,
        view: ThreadView,
        values: Sequence[Any],
        index: tuple[Any, ...],
        wraps: bool,
    ) -> None:
        self._may_write(place, moment, view)
        cells = self._vector_cells(place, view, index, wraps)
        if cells is not None:
            written = [
                self._write(place, view, cell, value) for cell, value in zip(cells, values, strict=True)
            ]
            self.groups[moment, place, view.array].append((self.position, cells[0], written))

    def atomic(
        self,
        place: Place,
        moment: Moment,
        view: ThreadView,
        op: AtomicOp,
        operands: Sequence[Any],
        index: tuple[Any, ...],
        wraps: bool = False,
    ) -> Any:
        cell = self._locate_for_writing(place, moment, view, index, wraps)
        if cell is None:
            return zero_of(view.dtype)
        slot = cell * view.columns + self.columns[view.space]
        replaces = op.name == "exch"  # the old value does not reach the new one

        def update() -> Any:
            old = self._as_found(view.read(slot), place, view, cell, slot)
            new = op.combine(*(view.scalar(plain(value)) for value in (old, *operands)))
            self._write(place, view, cell, tainted(new, *operands, None if replaces else old))
            self.groups[moment, place, view.array].append((self.position, cell, plain(old)))
            return old if view.space or replaces else plain(old)

        if replaces or op.name == "cas":
            for probe in self.probes.values():
                probe.contends = True
        self.scheduler.atomics[moment, place].append((self, update))
        return self.wait()

    def _locate(self, place: Place, view: ThreadView, index: tuple[Any, ...], wraps: bool) -> int | None:
        if len(index) == 1:
            i = index[0]
            if type(i) is int and 0 <= i < view.flat:
                return view.first + i * view.step
        if Garbage in map(type, index):
            index = tuple(self.sound(i, "an index", place.span) for i in index)
        cell = view.locate(index)
        return self._examine(place, view, index, wraps) if cell is None else cell

    def _examine(self, place: Place, view: ThreadView, index: Indices, wraps: bool) -> int | None:
        assert place.site is not None
        cell, violations = bounds.examine(place.site, view.layout.mapped(int), index, wraps)
        for violation in violations:
            if violation.threads:
                self.report(violation.finding(int, self.who, 1))
                if violation.skips_access:
                    return None
        return int(cell)

    def _locate_for_writing(
        self, place: Place, moment: Moment, view: ThreadView, index: tuple[Any, ...], wraps: bool
    ) -> int | None:
        self._may_write(place, moment, view)
        return self._locate(place, view, index, wraps)

    def _may_write(self, place: Place, moment: Moment, view: ThreadView) -> None:
        if not view.array.writable:
            assert place.site is not None
            raise self.stop(faults.read_only(place.site, view.array, self.who))
        if view.visible:
            self.touched = moment, place

    def _vector_cells(
        self, place: Place, view: ThreadView, index: tuple[Any, ...], wraps: bool
    ) -> range | None:
        assert place.site is not None
        first = self._examine(place, view, tuple(self.sound(i, "an index", place.span) for i in index), wraps)
        return None if first is None else range(first, first + place.site.elements * view.width, view.width)

    def _as_found(self, value: Any, place: Place, view: ThreadView, cell: int, slot: int) -> Any:
        """The value just read, as garbage if nothing, or only garbage, was written there."""
        unwritten, origins = view.memory.unwritten, view.memory.origins
        for each in (slot,) if view.width == 1 else view.slots(slot):
            if unwritten is not None and unwritten[each]:
                return self.garbage(value, place.span, view.array, cell)
            if origins is not None and origins[each]:
                return Garbage(value, origins.item(each))
        return value

    def _write(self, place: Place, view: ThreadView, cell: int, value: Any) -> Any:
        memory, origin = view.memory, 0
        slot = cell * view.columns + self.columns[view.space]
        if type(value) is Garbage:
            if view.space:
                value, origin = value.value, value.origin
                if memory.origins is None:
                    memory.origins = np.zeros(memory.cells * memory.columns, np.int64)
            else:
                value = self.sound(value, "a global store", place.span)
        if self.probes:
            self._probe(view, view.slots(slot))
        view.write(slot, value)
        for probe in self.probes.values():
            probe.after_write(memory, view.slots(slot))
        if self.scheduler.sleepers.all:
            self.scheduler.sleepers.note_write(memory, view.slots(slot))
        where = slot if view.width == 1 else view.slots(slot)
        if memory.unwritten is not None:
            memory.unwritten[where] = False
        if memory.origins is not None:
            memory.origins[where] = origin
        return value

    def _probe(self, view: ThreadView, slots: range) -> None:
        for probe in self.probes.values():
            probe.before(view.memory, slots)

    # Control flow

    def test(self, place: Place, moment: Moment, condition: Any) -> bool:
        taken = bool(
            self.sound(condition, "a branch", place.span) if type(condition) is Garbage else condition
        )
        self.groups[moment, place, BRANCH].append((self.position, taken))
        return taken

    def lap(self, place: Place, moment: Moment, condition: Any) -> bool:
        """A loop's test. After some laps the others get a turn, so all stay at about the same moment."""
        self.laps_left -= 1
        if self.laps_left < 0:
            self.pause(place, moment)
        return self.test(place, moment, condition)

    def pause(self, place: Place, moment: Moment) -> None:
        scheduler = self.scheduler
        self.pay()
        scheduler.machine.ticks += prices.LAP * scheduler.laps_per_turn
        scheduler.paused_at = moment, place
        scheduler.runnable.append(self)
        self.wait()
        self.laps_left = scheduler.laps_per_turn

    def pay(self) -> None:
        """Charge the budget for the work done since the last time."""
        total = sum(map(operator.mul, self.times, self.scheduler.work_prices))
        self.scheduler.machine.ticks += total - self.charged
        self.charged = total

    def counting(self, span: Span, *bounds: Any) -> range:
        start, stop, step = (self.sound(bound, "a branch", span) for bound in bounds)
        if step == 0:
            raise self.stop(faults.zero_step(span, self.who))
        return range(start, stop, step)

    def print(self, place: Place, moment: Moment, text: str) -> None:
        self.groups[moment, place, PRINT].append((self.position, text))

    # Waiting

    def wait(self) -> Any:
        """Hand control to the scheduler, once this thread is on one of its lists."""
        self.worker.parent.switch()
        return self.result

    def park(self, probe: Probe) -> None:
        loop = probe.loop
        cells = {cell: bits for cell, bits in probe.last.items() if cell[0].space != "local"}
        if not cells:
            raise self.stop(faults.endless_loop(loop.place.span, self.who))
        self.scheduler.sleepers.add(
            Sleep(self, loop.place, cells, probe.contends, loop.stirs | probe.changed)
        )
        self.wait()

    def checkpoint(self, loop: Loop, moment: Moment, variables: Hashable) -> None:
        if moment[-1] >= LAPS_BEFORE_CHECKPOINTS:
            self.scheduler.machine.ticks += prices.WATCH
            self.scheduler.checkpoint.waiting[self] = loop, (moment[:-1], variables)
            self.wait()

    def barrier(
        self, place: Place, grid: bool = False, vote: BlockVote | None = None, predicate: Any = None
    ) -> Any:
        self.scheduler.barriers.arrive(self, place, grid, vote, self.sound(predicate, "a branch", place.span))
        return self.wait()

    def fence(self, place: Place, block_only: bool) -> None:
        self.scheduler.fences[place, block_only].append(self)
        self.wait()

    def warp(
        self,
        place: Place,
        moment: Moment,
        kind: WarpKind,
        value: Any = None,
        operand: Any = 0,
        mask: Any = intrinsics.FULL_MASK,
        width: Any = WARP_SIZE,
    ) -> Any:
        operand, mask, width = (self.sound(each, "an index", place.span) for each in (operand, mask, width))
        mask &= intrinsics.FULL_MASK
        if not mask >> self.lane & 1:
            raise self.stop(faults.outside_own_mask(place.span, self.who, mask))
        if width not in intrinsics.WIDTHS:
            raise self.stop(faults.bad_width(place.span, width, self.who))
        if kind in SHUFFLES:
            source = int(intrinsics.source_lane(kind, self.lane, operand, width))
        else:
            source, value = self.lane, self.sound(value, "a branch", place.span)
        self.scheduler.warps.arrive(self, place, moment, kind, mask, value, source)
        return self.wait()
