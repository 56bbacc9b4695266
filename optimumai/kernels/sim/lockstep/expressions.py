"""Constants, variables, ids, conditional expressions and views of arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import chain, islice
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.ir.views import Range
from optimumai.kernels.sim.garbage import UNSET, Garbage
from optimumai.kernels.sim.lanes import Lanes
from optimumai.kernels.sim.lockstep.builder import Builder, Code, handles
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.values import (
    INTEGERS,
    ArrayView,
    Choice,
    choose,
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
    loads = any(each.effects.access for each in inner)
    # A side that loads nothing and counts no flops can run for all threads, which saves dividing them.
    masked = loads or any(each.effects.flops for each in inner)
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
        return lambda frame: array(frame).size(INTEGERS)
    return lambda frame: array(frame).shape[axis]


@handles(ir.Stride)
def stride(builder: Builder, node: ir.Stride) -> Code:
    array = builder.code(node.array)
    return lambda frame: array(frame).strides[node.axis]


def _integer(builder: Builder, node: ir.Expr) -> Code:
    """Code for a number that shapes a view. Like an index, it must be sound."""
    code = builder.code(node)
    spans = (getattr(each, "span", None) for each in ir.walk(node))
    span = next(filter(None, spans), Span("", 0))
    return lambda frame: frame.sound(code(frame), "an index", span)


def _view_maker(
    builder: Builder, array: ir.ArrayExpr, parts: Iterable[ir.Expr], make: Callable[..., ArrayView]
) -> Code:
    """Code for `make(view, *parts)`. A loop that asks for the same view gets the very same one, so that the
    accesses through it keep their plans."""
    codes, memo = [builder.code(array), *(_integer(builder, part) for part in parts)], builder.memo()

    def run(frame: Frame) -> ArrayView:
        operands, last = [code(frame) for code in codes], frame.memo[memo]
        if last is None or not all(map(is_, operands, last.operands)):
            last = frame.memo[memo] = LastView(operands, make(*operands))
        return last.view

    return run


class LastView(NamedTuple):
    operands: list[Any]
    view: ArrayView


@handles(ir.Slice)
def sliced(builder: Builder, node: ir.Slice) -> Code:
    def make(view: ArrayView, *numbers: Any) -> ArrayView:
        rest = iter(numbers)
        axes = [Range(*islice(rest, 3)) if isinstance(axis, ir.Cut) else next(rest) for axis in node.axes]
        return view.sliced(INTEGERS, axes, node.wraps)

    parts = ((a.start, a.length, a.step) if isinstance(a, ir.Cut) else (a,) for a in node.axes)
    return _view_maker(builder, node.array, chain(*parts), make)


@handles(ir.Restride)
def restrided(builder: Builder, node: ir.Restride) -> Code:
    def make(view: ArrayView, offset: Any, *layout: Any) -> ArrayView:
        shape, strides = layout[: node.type.ndim], layout[node.type.ndim :]
        return view.restrided(INTEGERS, node.type.dtype, offset, shape, strides)

    return _view_maker(builder, node.array, (node.offset, *node.shape, *node.strides), make)


@handles(ir.Pointer)
def pointer(builder: Builder, node: ir.Pointer) -> Code:
    return _view_maker(
        builder,
        node.array,
        [node.offset],
        lambda view, offset: view.pointer(INTEGERS, node.type.dtype, offset),
    )
