"""From indices to cells: the bounds check, and the plan that a loop reuses while only its counter changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.ir.intrinsics import Ints
from optimumai.kernels.sim import faults
from optimumai.kernels.sim.bounds import FAR, examine
from optimumai.kernels.sim.events import Access, Site
from optimumai.kernels.sim.lanes import Lanes
from optimumai.kernels.sim.lockstep.builder import Builder, Code
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.transfer import Transfer
from optimumai.kernels.sim.lockstep.values import (
    ZERO,
    ArrayView,
    Index,
    Pattern,
    add,
    as_index,
    bounds,
    multiply,
    plain,
)

PLANNING_STEPS = 90  # a new pattern must be studied by every observer
RECALLING_STEPS = 16
ASTRAY = -(FAR**2)  # a shift that no plan allows

Located = tuple[Transfer | None, int]  # no transfer when every thread is out of bounds


class Axis(NamedTuple):
    """One index of a plan."""

    pattern: Pattern | None  # None for a scalar
    least_shift: int  # that stays in bounds
    most_shift: int
    stride: int  # in cells


class Plan(NamedTuple):
    """An access that was sound. Its shift is `base`, plus each axis's own shift times its stride."""

    transfer: Transfer
    base: int
    view_axes: list[Axis]  # for the view's offset, and the indices that slicing has dropped
    axes: list[Axis]
    shifts: range  # those at which it is aligned and within the allocation


class LastAccess(NamedTuple):
    lanes: Lanes
    view: ArrayView
    plan: Plan
    base: int  # the plan's, moved to this view


def locator(builder: Builder, element: ir.Element, site: Site) -> Callable[[Frame], Located]:
    array, indices = builder.code(element.array), _as_tuple([builder.code(i) for i in element.indices])
    memo, in_loop = builder.memo(), builder.in_loop

    def locate(frame: Frame) -> Located:
        view, values = array(frame), indices(frame)
        last: LastAccess | None = frame.memo[memo]
        if last is not None and last.lanes is frame.lanes and last.view is view:
            plan = last.plan
            if (shift := _moved(last.base, plan.axes, values)) in plan.shifts:
                return plan.transfer, shift
        return relocate(frame, view, values)

    def relocate(frame: Frame, view: ArrayView, values: tuple[Any, ...]) -> Located:
        lanes = frame.lanes
        if site.kind != "load" and not view.root.writable:
            raise frame.machine.faults.stop(faults.read_only(site, view.root, lanes.leader(), lanes.count))
        values = tuple(frame.sound(value, "an index", site.span) for value in values)
        outer = _as_indices(frame, (view.offset, *(each.value for each in view.dropped)))
        outer[0], inner = _in_cells(outer[0], view.root.memory.cell_size), _as_indices(frame, values)
        form = (*view.shape, *view.strides, *(each.extent for each in view.dropped))
        frame.machine.charge(RECALLING_STEPS, 0)
        if set(map(type, form)) <= {int} and set(map(type, outer + inner)) <= {int, Index}:
            patterns = (value.pattern if type(value) is Index else None for value in outer + inner)
            kept: list[Plan] = (
                frame.chunk.recall((site, lanes, view.root, form, *patterns), list) if in_loop else []
            )
            found = _follow(kept[0], outer, inner) if kept else None
            if found is None and (plan := _plan(frame, site, view, outer, inner)):
                kept[:], found = [plan], _follow(plan, outer, inner)
                frame.machine.charge(PLANNING_STEPS * in_loop, lanes.width)
            if found is not None:
                base, shift = found
                frame.memo[memo] = LastAccess(lanes, view, kept[0], base) if in_loop else None
                return kept[0].transfer, shift
        frame.charge(PLANNING_STEPS)
        return _irregular(frame, site, view, values, element.wraps), 0

    return locate


def _as_tuple(codes: list[Code]) -> Code:
    if len(codes) == 1:
        (only,) = codes
        return lambda frame: (only(frame),)
    if len(codes) == 2:
        first, second = codes
        return lambda frame: (first(frame), second(frame))
    return lambda frame: tuple([code(frame) for code in codes])


def _as_indices(frame: Frame, values: tuple[Any, ...]) -> list[Any]:
    return [
        as_index(value, frame.chunk) if isinstance(value, np.ndarray | np.integer) else value
        for value in values
    ]


def _in_cells(offset: Any, cell_size: int) -> int | Index | None:
    """An offset in bytes as whole cells, if it plainly is that."""
    if type(offset) is int:
        return None if offset % cell_size else offset // cell_size
    if type(offset) is Index and not offset.shift % cell_size and (pattern := offset.pattern.over(cell_size)):
        return Index(pattern, offset.shift // cell_size)
    return None


def _moved(shift: int, axes: list[Axis], values: Sequence[Any]) -> int:
    """The access's shift, if these indices have the plan's patterns and are in bounds. Else `ASTRAY`."""
    position = 0
    for pattern, least, most, stride in axes:
        value = values[position]
        position += 1
        if pattern is None:
            if type(value) is not int:
                return ASTRAY
        elif type(value) is Index and value.pattern is pattern:
            value = value.shift
        else:
            return ASTRAY
        if not least <= value <= most:
            return ASTRAY
        shift += value * stride
    return shift


def _follow(plan: Plan, outer: list[Any], inner: list[Any]) -> tuple[int, int] | None:
    """The shift that the view accounts for, and the whole shift."""
    base = _moved(plan.base, plan.view_axes, outer)
    shift = _moved(base, plan.axes, inner)
    return (base, shift) if shift in plan.shifts else None


def _transfer(frame: Frame, site: Site, view: ArrayView, lanes: Lanes, cells: Any) -> Transfer:
    memory = view.root.memory
    if memory.mutable and memory.space != "local":
        frame.refuse_skipped(lanes)
    if type(cells) is Index:
        pattern = cells.pattern
        access = Access(site, view.root, lanes, pattern.thread + cells.shift, pattern.block)
        access.identity = lanes, pattern, cells.shift
        if not cells.shift:
            access.all_cells = pattern.whole()  # arrays that share an index share this work
    else:
        access = Access(site, view.root, lanes, cells if np.ndim(cells) else ZERO + cells)
    return Transfer(access, frame.machine, frame.rows, lanes.count == frame.alive.count)


def _active_bounds(value: Any, lanes: Lanes, least: int, extent: int) -> tuple[int, int] | None:
    """Bounds on the running threads' values, if they are within these limits. Loose ones, if those will do."""
    low, high = bounds(value)
    if (low < least or high >= extent) and low != high:
        low, high = bounds(lanes.pick(plain(value)))
    return (low, high) if least <= low and high < extent else None


def _limits(site: Site, view: ArrayView, indices: int) -> list[tuple[int, int, int]] | None:
    """For each index, its least value, its extent and its stride in bytes. None if elements are unevenly spaced."""
    shape, strides, size = view.shape, view.strides, view.dtype.itemsize
    if view.is_pointer:
        return [(-FAR, FAR, size)]
    if indices != len(shape):
        if any(shape[k] > 1 and strides[k] != size * math.prod(shape[k + 1 :]) for k in range(len(shape))):
            return None
        shape, strides = (math.prod(shape),), (size,)
    if site.elements > 1:
        if not shape or strides[-1] != size:
            return None
        shape = (*shape[:-1], shape[-1] - site.elements + 1)
    return [(0, extent, stride) for extent, stride in zip(shape, strides, strict=True)]


def _plan(frame: Frame, site: Site, view: ArrayView, outer: list[Any], inner: list[Any]) -> Plan | None:
    """The usual case: one shape for all threads, and none of them at fault. Else None."""
    lanes, memory, size = frame.lanes, view.root.memory, view.root.memory.cell_size
    if (own := _limits(site, view, len(inner))) is None:
        return None
    limits = [(-FAR, FAR, size), *((0, each.extent, 0) for each in view.dropped), *own]
    cells, lowest, highest, moved, axes = 0, 0, 0, 0, []
    for value, (least, extent, distance) in zip(outer + inner, limits, strict=True):
        if distance % size or (reach := _active_bounds(value, lanes, least, extent)) is None:
            return None
        (low, high), stride = reach, distance // size
        pattern, shift = (None, value) if type(value) is int else (value.pattern, value.shift)
        axes.append(Axis(pattern, shift + least - low, shift + extent - 1 - high, stride))
        if stride:
            cells = add(cells, multiply(value, stride))
        lowest += min(low * stride, high * stride)
        highest += max(low * stride, high * stride)
        moved += shift * stride
    room, alignment = memory.cells - site.size // size + 1, site.alignment(memory)
    if lowest < 0 or highest >= room:  # no one thread need be at both ends of every index
        if (reach := _active_bounds(cells, lanes, 0, room)) is None:
            return None
        lowest, highest = reach
    if alignment > size or memory.address % alignment:
        if np.any((memory.address + lanes.pick(plain(cells)) * size) % alignment):
            return None
    period = max(1, alignment // size)
    shifts = range(lowest % period, room - (highest - lowest), period)
    transfer = _transfer(frame, site, view, lanes, add(cells, -lowest))
    return Plan(transfer, lowest - moved, axes[: len(outer)], axes[len(outer) :], shifts)


def _irregular(
    frame: Frame, site: Site, view: ArrayView, values: Sequence[Any], wraps: bool
) -> Transfer | None:
    """Everything else, thread by thread. Threads that fault are reported and left out."""
    lanes = frame.lanes
    cells, violations = examine(site, view.mapped(plain), [plain(value) for value in values], wraps)
    for violation in violations:
        if faulty := lanes.where(np.atleast_2d(violation.threads)):
            first = faulty.first()
            pick = partial(_value_of, faulty, first)
            frame.machine.faults.add(violation.finding(pick, faulty.who(first), faulty.count))
            if violation.skips_access and (lanes := lanes.without(faulty)) is None:
                return None
    return _transfer(frame, site, view, lanes, cells)


def _value_of(lanes: Lanes, position: int, value: Ints) -> int:
    return int(lanes.pick(value)[position])
