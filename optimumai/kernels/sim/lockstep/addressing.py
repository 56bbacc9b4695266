"""From indices to cells: the bounds check, and the plan that a loop reuses while only its counter changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.sim import faults
from optimumai.kernels.sim.events import Access, Site
from optimumai.kernels.sim.lanes import Lanes
from optimumai.kernels.sim.lockstep.builder import Builder, Code
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.transfer import Transfer
from optimumai.kernels.sim.lockstep.values import ZERO, Index, View, add, as_index, bounds, multiply, plain

PLANNING_STEPS = 90  # a new pattern must be studied by every observer
RECALLING_STEPS = 16

# For one index: its pattern (None for a scalar), the least and most shift that stay in bounds, and its stride.
Axis = tuple[Any, int, int, int]
Located = tuple[Transfer | None, int]  # no transfer when every thread is out of bounds


class Plan(NamedTuple):
    """An access that was in bounds. Its shift is `base`, plus each axis's own shift times its stride."""

    transfer: Transfer
    base: int
    view_axes: list[Axis]  # for the view's offset, and the indices that slicing has fixed
    axes: list[Axis]
    aligned_shift: int


def locator(builder: Builder, element: ir.Element, site: Site) -> Callable[[Frame], Located]:
    array, indices = (
        builder.code(element.array),
        _as_tuple([builder.code(index) for index in element.indices]),
    )
    memo, in_loop, vector = builder.memo(), builder.in_loop, site.elements > 1

    def locate(frame: Frame) -> Located:
        view, values, last = array(frame), indices(frame), frame.memo[memo]
        if last is not None and last[0] is frame.lanes and last[1] is view:
            plan = last[2]
            shift = _moved(last[3], plan.axes, values)
            if shift is not None and shift >= 0 and (not vector or _stays_aligned(plan, shift)):
                return plan.transfer, shift
        return relocate(frame, view, values)

    def relocate(frame: Frame, view: View, values: tuple[Any, ...]) -> Located:
        lanes = frame.lanes
        if site.kind != "load" and not view.array.writable:
            raise frame.machine.faults.stop(faults.read_only(site, view.array, lanes.leader(), lanes.count))
        values = tuple(frame.sound(value, "an index", site.span) for value in values)
        outer, inner = (_as_indices(frame, part) for part in ((view.offset, *view.fixed), values))
        form = (*view.shape, *view.strides, *view.fixed_extents)
        frame.machine.charge(RECALLING_STEPS, 0)
        if all(type(number) is int for number in form) and np.ndarray not in map(type, outer + inner):
            patterns = (value.pattern if type(value) is Index else None for value in outer + inner)
            kept: list[Plan] = (
                frame.chunk.recall((site, lanes, view.array, form, *patterns), list) if in_loop else []
            )
            found = _follow(kept[0], outer, inner) if kept else None
            if found is None and (plan := _plan(frame, site, view, outer, inner)):
                kept[:], found = [plan], _follow(plan, outer, inner)
                frame.machine.charge(PLANNING_STEPS * in_loop, lanes.width)
            if found is not None:
                frame.memo[memo] = (lanes, view, kept[0], found[0]) if in_loop else None
                return kept[0].transfer, found[1]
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


def _moved(shift: int, axes: list[Axis], values: Sequence[Any]) -> int | None:
    """The access's shift, if these indices have the plan's patterns and are in bounds."""
    position = 0
    for pattern, least, most, stride in axes:
        value = values[position]
        position += 1
        if pattern is None:
            if type(value) is not int:
                return None
        elif type(value) is Index and value.pattern is pattern:
            value = value.shift
        else:
            return None
        if not least <= value <= most:
            return None
        shift += value * stride
    return shift


def _follow(plan: Plan, outer: list[Any], inner: list[Any]) -> tuple[int, int] | None:
    """The shift that the view accounts for, and the whole shift."""
    base = _moved(plan.base, plan.view_axes, outer)
    if base is None or (shift := _moved(base, plan.axes, inner)) is None:
        return None
    return (base, shift) if shift >= 0 and _stays_aligned(plan, shift) else None


def _stays_aligned(plan: Plan, shift: int) -> bool:
    site, memory = plan.transfer.access.site, plan.transfer.memory
    return site.elements == 1 or (shift - plan.aligned_shift) * memory.cell_size % site.alignment == 0


def _transfer(frame: Frame, site: Site, view: View, lanes: Lanes, cells: Any) -> Transfer:
    memory = view.array.memory
    if memory.mutable and memory.space != "local":
        frame.refuse_skipped(lanes)
    if type(cells) is Index:
        pattern = cells.pattern
        access = Access(site, view.array, lanes, pattern.thread + cells.shift, pattern.block)
        access.identity = lanes, pattern, cells.shift
        if not cells.shift:
            access.all_cells = pattern.whole()  # arrays that share an index share this work
    else:
        access = Access(site, view.array, lanes, cells if np.ndim(cells) else ZERO + cells)
    return Transfer(access, frame.machine, frame.rows, lanes.count == frame.alive.count)


def _active_bounds(value: Any, lanes: Lanes, extent: int) -> tuple[int, int]:
    """Bounds on the running threads' values: loose ones if those are inside the extent, else exact."""
    low, high = bounds(value)
    if (low < 0 or high >= extent) and low != high:
        return bounds(lanes.pick(plain(value)))
    return low, high


def _plan(frame: Frame, site: Site, view: View, outer: list[Any], inner: list[Any]) -> Plan | None:
    """The usual case: one shape for all threads, and all of them in bounds. Else None."""
    lanes, shape, strides, memory = frame.lanes, view.shape, view.strides, view.array.memory
    step = view.dtype.itemsize // memory.cell_size
    if len(inner) != len(shape):
        if any(shape[k] > 1 and strides[k] != step * math.prod(shape[k + 1 :]) for k in range(len(shape))):
            return None
        shape, strides = (math.prod(shape),), (step,)
    if site.elements > 1:
        if not shape or strides[-1] != step:
            return None
        shape = (*shape[:-1], shape[-1] - site.elements + 1)
    cells, lowest, moved, axes = 0, 0, 0, []
    extents, strides = (memory.cells, *view.fixed_extents, *shape), (1, *[0] * len(view.fixed), *strides)
    for value, extent, stride in zip(outer + inner, extents, strides, strict=True):
        low, high = _active_bounds(value, lanes, extent)
        if low < 0 or high >= extent:
            return None
        pattern, shift = (None, value) if type(value) is int else (value.pattern, value.shift)
        axes.append((pattern, shift - low, shift + extent - 1 - high, stride))
        if stride:
            cells = add(cells, multiply(value, stride))
        lowest += min(low * stride, high * stride)
        moved += shift * stride
    if lowest < 0 or (site.elements > 1 and not _aligned(site, view, lanes, cells)):
        return None
    transfer = _transfer(frame, site, view, lanes, add(cells, -lowest))
    return Plan(transfer, lowest - moved, axes[: len(outer)], axes[len(outer) :], lowest)


def _aligned(site: Site, view: View, lanes: Lanes, cells: Any) -> bool:
    memory = view.array.memory
    return not np.any((memory.address + lanes.pick(plain(cells)) * memory.cell_size) % site.alignment)


def _irregular(frame: Frame, site: Site, view: View, values: tuple[Any, ...], wraps: bool) -> Transfer | None:
    """Everything else, thread by thread. Threads that fault are reported and left out."""
    lanes: Lanes | None = frame.lanes
    indices, shape = [plain(value) for value in values], [plain(size) for size in view.shape]
    flat = len(indices) != len(shape)
    extents = [reduce(np.multiply, shape, 1)] if flat else shape
    written = [*map(plain, view.fixed), *indices]
    if wraps:
        indices = [index + extent * (index < 0) for index, extent in zip(indices, extents, strict=True)]
    extents = [*map(plain, view.fixed_extents), *extents]
    checked = [*written[: len(view.fixed)], *indices]

    def report(condition: Any, finding: Callable[..., Any], drop: bool = True) -> None:
        nonlocal lanes
        if lanes and (faulty := lanes.where(np.atleast_2d(condition))):
            position = faulty.first()
            index, limits = (tuple(int(faulty.pick(v)[position]) for v in row) for row in (written, extents))
            details = (index, limits) if finding is faults.out_of_bounds else (index,)
            frame.machine.faults.add(finding(site, view.array, *details, faulty.who(position), faulty.count))
            if drop:
                lanes = lanes.without(faulty)

    outside = [(index < 0) | (index >= extent) for index, extent in zip(checked, extents, strict=True)]
    if site.elements > 1:
        outside.append(checked[-1] + site.elements > extents[-1])
    report(reduce(np.logical_or, outside, False), faults.out_of_bounds)
    if wraps:
        report(
            reduce(np.logical_or, [index < 0 for index in written], False), faults.negative_index, drop=False
        )
    cells = _cells(view, indices, shape)
    if site.elements > 1:
        memory = view.array.memory
        last = _cells(view, [*indices[:-1], indices[-1] + site.elements - 1], shape)
        apart = (last - cells) * memory.cell_size != site.size - site.dtype.itemsize
        report(apart | ((memory.address + cells * memory.cell_size) % site.alignment != 0), faults.misaligned)
    return _transfer(frame, site, view, lanes, cells) if lanes else None


def _cells(view: View, indices: list[Any], shape: list[Any]) -> Any:
    if len(indices) != len(shape):
        (rest,), indices = indices, []
        for size in reversed(shape):
            rest, index = np.divmod(rest, np.maximum(size, 1))
            indices.insert(0, index)
    terms = (np.multiply(index, plain(stride)) for index, stride in zip(indices, view.strides, strict=True))
    return sum(terms, plain(view.offset))
