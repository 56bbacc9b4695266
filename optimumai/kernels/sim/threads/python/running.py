"""A thread that runs the learner's own Python: each primitive finds its place from the calling frame."""

from __future__ import annotations

import dis
import math
import operator
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from types import FrameType
from typing import Any, Literal, NoReturn

import numpy as np

from optimumai.kernels.diagnostics.findings import AccessKind, Finding, KernelError
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.geometry import WARP_SIZE
from optimumai.kernels.ir.intrinsics import FULL_MASK, SHUFFLES, AtomicOp, BlockVote, WarpKind
from optimumai.kernels.sim import budget, faults, limits
from optimumai.kernels.sim.events import Site
from optimumai.kernels.sim.garbage import Garbage
from optimumai.kernels.sim.lanes import Chunk
from optimumai.kernels.sim.machine import Machine
from optimumai.kernels.sim.memory.allocations import Array, Memory, cell_bytes, is_packed
from optimumai.kernels.sim.threads.hangs import Sleep, bits_at
from optimumai.kernels.sim.threads.places import Moment, Place
from optimumai.kernels.sim.threads.python.arrays import TrackedArray, UntypedView, element_index, view_of
from optimumai.kernels.sim.threads.python.bytecode import (
    Spot,
    Spots,
    learners_frames,
    outermost_loop,
    program_order,
)
from optimumai.kernels.sim.threads.python.numbers import for_memory, for_python
from optimumai.kernels.sim.threads.python.tracing import Tracer, untraced
from optimumai.kernels.sim.threads.scalars import plain
from optimumai.kernels.sim.threads.thread import Thread
from optimumai.kernels.sim.threads.views import Indices, ThreadView

# A thread that keeps finding the same value in one cell is probably waiting, and is set aside for a while.
REPEATS_BEFORE_A_NAP = {"load": 16, "atomic": 2}
NOWHERE = Place(-1, Span("", 0))
AFTER_ANY_LINE = 1 << 30


class Session:
    """What the threads of one launch share."""

    def __init__(self, machine: Machine, may_debug: bool, strict: bool) -> None:
        self.strict = strict
        self.machine = machine
        self.spots = Spots()
        self.tracer = Tracer(machine, self.spots)
        self.may_debug = may_debug
        self.debugged: dict[Spot, faults.Who] = {}  # each `breakpoint()`, and the thread that it stops
        self.constants: dict[Array, TrackedArray] = {}
        self._places: dict[Hashable, Place] = {}
        arrays = [value for value in machine.arguments.values() if isinstance(value, Array)]
        widths = [a.dtype.itemsize for a in arrays if a.dtype.kind == "f"] or [
            a.dtype.itemsize for a in arrays
        ]
        self._untyped_cells = np.dtype(np.float64 if max(widths, default=4) > 4 else np.float32)

    def begin_chunk(self, chunk: Chunk) -> None:
        self._chunk = chunk
        self._allocations: dict[Hashable, TrackedArray] = {}
        self._bytes = {"shared": 0, "local": 0}
        self._dynamic: Memory | None = None

    def place(self, key: Hashable, span: Span, site: tuple[AccessKind, np.dtype, int] | None = None) -> Place:
        place = self._places.get((key, site))
        if place is None:
            number = AFTER_ANY_LINE + len(self._places)
            place = self._places[key, site] = Place(number, span, Site(span, *site) if site else None)
        return place

    def allocation(
        self,
        key: Hashable,
        frame: FrameType,
        space: Literal["shared", "local"],
        shape: Indices | None,
        dtype: Any,
    ) -> TrackedArray:
        if (key, shape, str(dtype)) not in self._allocations:
            cells = self._untyped_cells if dtype is None else np.dtype(dtype)
            if shape is None:
                size = self.machine.geometry.shared_bytes
                memory = self._dynamic = self._dynamic or self._blank(space, size, 1)
            else:
                size = math.prod(shape) * cells.itemsize
                self._reserve(space, size, self.spots.at(frame.f_code, frame.f_lasti).span)
                memory = self._blank(space, size, cell_bytes(cells))
            memory.packed |= is_packed(cells)
            extents = (size // cells.itemsize,) if shape is None else shape
            array = Array.contiguous(_name_given(frame) or space, memory, cells, extents)
            view = (UntypedView if dtype is None else ThreadView)(array.view())
            self._allocations[key, shape, str(dtype)] = TrackedArray(view)
        return self._allocations[key, shape, str(dtype)]

    def _columns(self, space: str) -> int:
        return self._chunk.shape[1] if space == "shared" else math.prod(self._chunk.shape)

    def _blank(self, space: Literal["shared", "local"], size: int, cell_size: int) -> Memory:
        return Memory.blank(space, size, cell_size, self._columns(space), self.machine.settings.checks)

    def _reserve(self, space: Literal["shared", "local"], size: int, span: Span) -> None:
        self._bytes[space] += size
        try:
            limits.check_memory(space, self._bytes[space], self.machine.geometry.shared_bytes, span)
        except KernelError as error:
            raise self.machine.faults.stop(error.findings[0]) from None
        needed, most = 2 * self._bytes[space] * self._columns(space), self.machine.settings.max_bytes
        if needed > most:
            raise self.machine.faults.stop(budget.too_much_memory(needed, most))


def _name_given(frame: FrameType) -> str | None:
    """The variable that the call in progress is assigned to."""
    later = (step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
    step = next(step for step in later if step.opname not in ("CALL", "EXTENDED_ARG"))
    if not step.opname.startswith(("STORE_FAST", "STORE_DEREF")):
        return None
    return step.argval if isinstance(step.argval, str) else step.argval[0]


class PythonThread:
    """A `RunningThread`."""

    def __init__(self, session: Session, thread: Thread) -> None:
        self.session = session
        self.wraps = session.machine.dialect == "cuda"
        # Any array may be written here, so only a write shows that a lane is still needed.
        self.last_write: tuple[Moment, Place] | None = None
        self._thread = thread
        self._visits: Counter[Place] = Counter()  # since the last barrier; it stands in for loops' rounds
        self._last_read: Any = None
        self._repeats = 0

    @property
    def who(self) -> faults.Who:
        return self._thread.who

    def id(self, name: str) -> int:
        return self._thread.id_named(name)

    def mistake(self, message: str, hint: str = "") -> NoReturn:
        block, thread = self.who
        raise self._thread.stop(
            Finding.at(self.spot().span, "type_error", message, hint, block=block, thread=thread)
        )

    # Where it is

    def spot(self) -> Spot:
        frame = next(learners_frames(sys._getframe(1)))
        return self.session.spots.at(frame.f_code, frame.f_lasti)

    def indexes_flat(self) -> bool:
        """Whether `a[i]` on several axes means one element here, as it does in the ctx dialect."""
        return not self.wraps and not self.spot().subscripted

    def is_inspected(self) -> bool:
        """Whether the call comes from a debugger's prompt. Looking must not count, race or wait."""
        if not self.session.debugged:
            return False
        return any(
            frame.f_globals.get("__name__") in ("bdb", "pdb") for frame in learners_frames(sys._getframe())
        )

    def _meeting_place(self) -> tuple[Place, Moment]:
        """A helper's barrier is a different barrier for each call of the helper."""
        stack = self.session.spots.stack(sys._getframe())
        self._thread.scheduler.paused_at = (), _to_blame(stack)
        return self.session.place(stack, stack[-1].span), program_order(stack)

    def _visit(self, place: Place) -> Moment:
        self._visits[place] += 1
        return (self._visits[place],)

    def _take_turns(self) -> None:
        self._thread.laps_left -= 1
        if self._thread.laps_left < 0:
            self._thread.pause(_to_blame(self.session.spots.stack(sys._getframe())), ())

    def _begin_access(self, kind: AccessKind, view: ThreadView, elements: int = 1) -> tuple[Place, Moment]:
        spot = self.spot()
        place = self.session.place(spot, spot.span, (kind, view.dtype, elements))
        self._take_turns()
        if kind == "store":
            self._last_read = None
        if kind != "load" and view.visible:
            self.last_write = program_order(self.session.spots.stack(sys._getframe())), NOWHERE
        return place, self._visit(place)

    def _nap_if_waiting(
        self, place: Place, view: ThreadView, index: Indices, value: Any, contends: bool = False
    ) -> None:
        read = place, view.array, view.first, index, plain(value)
        self._repeats = self._repeats + 1 if read == self._last_read else 0
        self._last_read = read
        assert place.site is not None
        if (
            self._repeats >= REPEATS_BEFORE_A_NAP[place.site.kind]
            and (cell := view.locate(index)) is not None
        ):
            slot = cell * view.columns + self._thread.columns[view.space]
            if view.read(slot) == plain(value):
                cells = {(view.memory, each): bits_at((view.memory, each)) for each in view.slots(slot)}
                self._thread.scheduler.sleepers.add(Sleep(self._thread, place, cells, contends))
                self._thread.wait()
            self._repeats = 0

    # Memory

    def use(self, garbage: Garbage, use: Any) -> Any:
        return garbage.value if self.is_inspected() else self._thread.sound(garbage, use, self.spot().span)

    def allow_whole(self, view: ThreadView, copying: bool = False) -> None:
        """Numba compiles a store to a slice, and a record may hold arrays; other whole-array use is not a
        kernel."""
        if (copying and self.wraps) or view.array.dtype.names:
            return
        if self.session.strict and view.memory.space == "global" and not self.is_inspected():
            self.mistake(
                f"a kernel cannot use the whole of `{view.array.label}` at once",
                "A thread works on one element at a time: index the array, or loop over what this thread needs.",
            )

    def peek(self, view: ThreadView, index: Indices) -> Any:
        cell = view.locate(index)
        if cell is None:
            raise IndexError(f"{faults.element(view.array.label, index)} is outside the shape {view.shape}")
        return view.read(cell * view.columns + self._thread.columns[view.space])

    @untraced
    def load(self, view: ThreadView, index: Indices) -> Any:
        if self.is_inspected():
            return self.peek(view, index)
        place, moment = self._begin_access("load", view)
        value = self._thread.load(place, moment, view, index, self.wraps)
        if view.visible:
            self._nap_if_waiting(place, view, index, value)
        return for_python(value)

    @untraced
    def store(self, view: ThreadView, index: Indices, value: Any) -> None:
        value = _stored(view, value)
        self._thread.store(*self._begin_access("store", view), view, value, index, self.wraps)

    @untraced
    def load_vector(self, array: Any, index: Any, elements: int) -> tuple[Any, ...]:
        view = view_of(array)
        index = element_index(self, view, index)
        values = self._thread.load_vector(
            *self._begin_access("load", view, elements), view, index, self.wraps
        )
        return tuple(map(for_python, values))

    @untraced
    def store_vector(self, array: Any, index: Any, values: Sequence[Any]) -> None:
        view = view_of(array)
        index, values = element_index(self, view, index), [_stored(view, value) for value in values]
        self._thread.store_vector(
            *self._begin_access("store", view, len(values)), view, values, index, self.wraps
        )

    @untraced
    def atomic(self, op: AtomicOp, array: Any, index: Any, *operands: Any) -> Any:
        view = view_of(array)
        if view.memory.space == "local":
            raise TypeError(f"atomics work on global and shared memory, but `{view.array.label}` is local")
        index, values = element_index(self, view, index), [_stored(view, value) for value in operands]
        place, moment = self._begin_access("atomic", view)
        old = self._thread.atomic(place, moment, view, op, values, index, self.wraps)
        self._nap_if_waiting(place, view, index, old, op.name in ("cas", "exch"))
        return for_python(old)

    @untraced
    def allocate(self, space: Literal["shared", "local"], shape: Any, dtype: Any = None) -> TrackedArray:
        if shape is not None:
            shape = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
            if min(shape, default=0) < 0:
                raise ValueError(f"an array cannot have the shape {shape}")
        stack = self.session.spots.stack(sys._getframe())
        frame = next(learners_frames(sys._getframe()))
        return self.session.allocation(stack[-1] if space == "shared" else stack, frame, space, shape, dtype)

    def constant(self, array: Any) -> TrackedArray:
        known, constants = view_of(array).array, self.session.constants
        if known not in constants:
            memory = Memory("constant", known.memory.raw, known.memory.cell_size)
            memory.mutable, memory.packed = False, known.memory.packed
            constants[known] = TrackedArray(ThreadView(replace(known, memory=memory, writable=False).view()))
        return constants[known]

    # Other threads

    @untraced
    def barrier(self, scope: str = "block", vote: BlockVote | None = None, predicate: Any = None) -> Any:
        place, _ = self._meeting_place()
        result = self._thread.barrier(place, scope == "grid", vote, vote and bool(predicate))
        self._visits.clear()
        return result if vote else None

    @untraced
    def warp(
        self, kind: WarpKind, value: Any = None, lane: Any = 0, mask: Any = None, width: Any = None
    ) -> Any:
        if kind in SHUFFLES or kind == "match_any":
            value = for_memory(value, None)
        else:
            value = bool(value)
        mask = FULL_MASK if mask is None else operator.index(mask)
        width = WARP_SIZE if width is None else operator.index(width)
        result = self._thread.warp(*self._meeting_place(), kind, value, operator.index(lane), mask, width)
        return None if kind == "sync" else for_python(result)

    @untraced
    def fence(self, scope: str = "device") -> None:
        self._thread.fence(self._meeting_place()[0], scope == "block")

    @untraced
    def print(self, text: str) -> None:
        place = self.session.place("print", NOWHERE.span)  # one for all, so a thread's prints stay in order
        self._thread.print(place, self._visit(place), text)
        self._take_turns()


def _to_blame(stack: tuple[Spot, ...]) -> Place:
    return Place(0, outermost_loop(stack))


def _stored(view: ThreadView, value: Any) -> Any:
    return for_memory(value, None if isinstance(view, UntypedView) else view.dtype)
