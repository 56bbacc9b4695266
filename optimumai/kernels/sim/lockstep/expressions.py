"""Constants, variables, ids, conditional expressions and views of arrays."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.findings import Span
from optimumai.kernels.sim.garbage import UNSET, Garbage
from optimumai.kernels.sim.lanes import Lanes
from optimumai.kernels.sim.lockstep.builder import Builder, Code, handles
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.values import (
    Choice,
    View,
    add,
    bounds,
    choose,
    multiply,
    plain,
    split_garbage,
    with_origin,
)

ID_PREFIX = "@"  # ids live among the variables, under names that no variable can have


@handles(ir.Const)
def constant(builder: Builder, node: ir.Const) -> Code:
    value = node.value
    return lambda frame: value


@handles(ir.Id)
def identity(builder: Builder, node: ir.Id) -> Code:
    slot = builder.slot(ID_PREFIX + node.name, ir.INT64)
    return lambda frame: frame.values[slot]


@handles(ir.Var)
def variable(builder: Builder, node: ir.Var) -> Code:
    slot = builder.slot_of(node)
    if node.name not in builder.unset:
        return lambda frame: frame.values[slot]

    def perhaps_unset(frame: Frame) -> Any:
        value, lanes = frame.values[slot], frame.lanes
        if type(value) is not Garbage:
            return value
        if frame.where(value.origin != 0) is None:
            return value.value
        here = frame.machine.origins.of(node.span, node.name, lanes.column, lanes.thread)
        return Garbage(value.value, np.where(value.origin == UNSET, here, value.origin))

    return perhaps_unset


@handles(ir.ArrayVar)
def array_variable(builder: Builder, node: ir.ArrayVar) -> Code:
    slot = builder.slot_of(node)
    if node.name not in builder.unset:
        return lambda frame: frame.values[slot]

    span, memo = builder.span, builder.memo()

    def perhaps_unset(frame: Frame) -> Any:
        value, lanes = frame.values[slot], frame.lanes
        if type(value) is not Choice:
            return value
        if (last := frame.memo[memo]) is None or last[0] is not value or last[1] is not lanes:
            is_set = reduce(np.logical_or, [users for users, _ in value.options.values()], np.False_)
            if unset := frame.where(~is_set):
                # It names no memory at all, so these threads cannot go on.
                origins, first = frame.machine.origins, unset.first()
                origin = origins.of(span, node.name, int(unset.columns[first]), int(unset.threads[first]))
                raise frame.machine.faults.stop(origins.finding(origin, "an index", span, unset.count))
            frame.memo[memo] = value, lanes
        return next(iter(value.options.values()))[1] if len(value.options) == 1 else value

    return perhaps_unset


@handles(ir.Assign, ir.Bind)
def assign(builder: Builder, node: ir.Assign | ir.Bind) -> Code:
    slot, value = builder.slot_of(node.target), builder.code(node.value)

    def run(frame: Frame) -> None:
        frame.values[slot] = value(frame)

    return run


def splitter(builder: Builder) -> Any:
    """Code that divides the running threads by a condition. Asked the same again, it gives the same sets."""
    memo, in_loop = builder.memo(), builder.in_loop

    def split(frame: Frame, condition: Any) -> tuple[Lanes | None, Lanes | None]:
        lanes = frame.lanes
        if type(condition) is not np.ndarray or condition.size == 1:
            return (lanes, None) if condition else (None, lanes)
        if (last := frame.memo[memo]) is not None and last[0] is condition and last[1] is lanes:
            return last[2]
        sides = lanes.split(condition)
        frame.charge(2 if None in sides else 15)
        if in_loop:
            frame.memo[memo] = condition, lanes, sides
        return sides

    return split


@handles(ir.Select)
def select(builder: Builder, node: ir.Select) -> Code:
    test, dtype = builder.code(node.condition), node.type
    inner = list(ir.walk(node.then, node.otherwise))
    loads = any(isinstance(each, ir.Load) for each in inner)
    # A side that loads nothing and counts no flops can run for all threads, which saves dividing them.
    masked = loads or any(
        isinstance(e, ir.Apply) and e.op.flops and e.args[0].type.kind not in "biu" for e in inner
    )
    then, otherwise = (_announced(builder, side) for side in (node.then, node.otherwise))
    split, memo, in_loop = splitter(builder), builder.memo(), builder.in_loop and dtype == ir.BOOL

    def both_sides(frame: Frame, condition: Any) -> Any:
        if type(condition) is not np.ndarray or condition.size == 1:
            return then(frame) if condition else otherwise(frame)
        if masked:
            lanes = frame.lanes
            taken, rest = split(frame, condition)
            if taken is None or rest is None:
                return otherwise(frame) if taken is None else then(frame)
            frame.lanes = taken
            a = then(frame)
            frame.lanes = rest
            b = otherwise(frame)
            frame.lanes = lanes
        else:
            a, b = then(frame), otherwise(frame)
        if (last := frame.memo[memo]) is not None and last[0] is condition and last[1] is a and last[2] is b:
            return last[3]
        result = choose(condition, a, b, dtype)
        if in_loop:
            frame.memo[memo] = condition, a, b, result
        return result

    def run(frame: Frame) -> Any:
        condition = test(frame)
        if type(condition) is not Garbage:
            return both_sides(frame, condition)
        if loads:
            return both_sides(frame, frame.sound(condition, "a branch", node.span))
        value, origin = split_garbage(both_sides(frame, condition.value))
        return with_origin(value, np.maximum(origin, condition.origin), dtype)

    return run


def _announced(builder: Builder, side: ir.Expr) -> Code:
    code = builder.code(side)
    if isinstance(side, ir.Const | ir.Var):
        return code
    announce = builder.announce([side])
    return lambda frame: announce(frame) or code(frame)


@handles(ir.Extent)
def extent(builder: Builder, node: ir.Extent) -> Code:
    array, axis = builder.code(node.array), node.axis
    if axis is None:
        return lambda frame: reduce(multiply, array(frame).shape, 1)
    return lambda frame: array(frame).shape[axis]


@handles(ir.Stride)
def stride(builder: Builder, node: ir.Stride) -> Code:
    array = builder.code(node.array)
    return lambda frame: multiply((view := array(frame)).strides[node.axis], view.array.memory.cell_size)


def _integer(builder: Builder, node: ir.Expr) -> Code:
    """Code for a number that shapes a view. Like an index, it must be sound."""
    code = builder.code(node)
    spans = (getattr(each, "span", None) for each in ir.walk(node))
    span = next(filter(None, spans), Span("", 0))
    return lambda frame: frame.sound(code(frame), "an index", span)


@handles(ir.Slice)
def sliced(builder: Builder, node: ir.Slice) -> Code:
    array = builder.code(node.array)
    axes = [
        [_integer(builder, part) for part in ((a.start, a.length, a.step) if isinstance(a, ir.Cut) else (a,))]
        for a in node.axes
    ]

    def run(frame: Frame) -> View:
        view = array(frame)
        offset, shape, strides, fixed, extents = view.offset, [], [], [*view.fixed], [*view.fixed_extents]
        for parts, size, stride in zip(axes, view.shape, view.strides, strict=True):
            start, *cut = (part(frame) for part in parts)
            if cut:
                shape.append(cut[0])
                strides.append(multiply(stride, cut[1]))
            else:
                if node.wraps and bounds(start)[0] < 0:
                    start = add(start, multiply(size, (plain(start) < 0) * 1))
                fixed.append(start)
                extents.append(size)
            offset = add(offset, multiply(start, stride))
        return View(
            view.array, view.dtype, offset, tuple(shape), tuple(strides), tuple(fixed), tuple(extents)
        )

    return run


@handles(ir.Restride)
def restrided(builder: Builder, node: ir.Restride) -> Code:
    array, offset = builder.code(node.array), _integer(builder, node.offset)
    shape, strides = ([_integer(builder, part) for part in parts] for parts in (node.shape, node.strides))

    def run(frame: Frame) -> View:
        view = array(frame)
        cell_size = view.array.memory.cell_size
        return view._replace(
            dtype=node.type.dtype,
            offset=add(view.offset, plain(offset(frame)) // cell_size),
            shape=tuple(size(frame) for size in shape),
            strides=tuple(plain(stride(frame)) // cell_size for stride in strides),
        )

    return run
