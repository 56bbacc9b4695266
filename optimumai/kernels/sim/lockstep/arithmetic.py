"""Operations and conversions. Integers that come from thread ids stay an `Index` for as long as they can."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.ir.ops import convert, evaluator
from optimumai.kernels.sim.garbage import Garbage
from optimumai.kernels.sim.lockstep.builder import Builder, Code, handles
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.values import SAFE, Index, as_index, bounds, plain, split_garbage

ORDERINGS = ("lt", "le", "gt", "ge")
LINEAR = ("add", "sub", "mul")
SMALL = 2**31


@handles(ir.Apply)
def apply(builder: Builder, node: ir.Apply) -> Code:
    operands = [builder.code(arg) for arg in node.args]
    types = tuple(arg.type for arg in node.args)
    general = _general(node, types)
    if not any(kind.kind in "iu" for kind in (*types, node.type)):
        return _direct(node.op.numpy, operands, general)
    operate = _on_indices(builder, node, types, general)
    if len(operands) != 2 or types != (ir.INT64, ir.INT64):
        return lambda frame: operate(frame, *[operand(frame) for operand in operands])
    left, right = operands
    on_scalars, is_sum = evaluator(node.op, types, node.type), node.op.name == "add"

    on_arrays, may_be_index = node.op.numpy, builder.in_loop and node.op.name in LINEAR
    memo = builder.memo()

    def comes_again(frame: Frame, array: np.ndarray) -> bool:
        last, frame.memo[memo] = frame.memo[memo], array
        return last is array

    def on_int64(frame: Frame) -> Any:
        a, b = left(frame), right(frame)
        if type(b) is int:
            if type(a) is int:
                return on_scalars(a, b)
            if is_sum and type(a) is Index and -SMALL < b < SMALL:
                return Index(a.pattern, a.shift + b)
            if type(a) is np.ndarray and not (may_be_index and comes_again(frame, a)):
                return on_arrays(a, b)
        elif type(a) is int and type(b) is np.ndarray and not (may_be_index and comes_again(frame, b)):
            return on_arrays(a, b)
        return operate(frame, a, b)

    return on_int64


def _direct(function: Callable[..., Any], operands: list[Code], general: Callable[..., Any]) -> Code:
    """With no integers about, NumPy takes the values as they are."""
    if len(operands) == 1:
        (only,) = operands
        return lambda frame: general(a) if type(a := only(frame)) is Garbage else function(a)
    if len(operands) != 2:
        return lambda frame: general(*[operand(frame) for operand in operands])
    left, right = operands

    def binary(frame: Frame) -> Any:
        a, b = left(frame), right(frame)
        return general(a, b) if type(a) is Garbage or type(b) is Garbage else function(a, b)

    return binary


def _general(node: ir.Apply, types: tuple[np.dtype, ...]) -> Callable[..., Any]:
    on_scalars, on_arrays = evaluator(node.op, types, node.type), node.op.numpy

    def general(*values: Any) -> Any:
        kinds = set(map(type, values))
        if Garbage in kinds:
            bare, origins = zip(*map(split_garbage, values), strict=True)
            return Garbage(general(*bare), reduce(np.maximum, origins))
        if Index in kinds:
            return on_arrays(*map(plain, values, types))
        return on_arrays(*values) if np.ndarray in kinds else on_scalars(*values)

    return general


def _on_indices(
    builder: Builder, node: ir.Apply, types: tuple[np.dtype, ...], general: Callable[..., Any]
) -> Callable[..., Any]:
    """An operation with integers. A loop that repeats it on the same patterns gets the very same result back."""
    name, integral, in_loop = node.op.name, node.type.kind in "iu", builder.in_loop
    both_integers = len(types) == 2 and all(kind.kind in "iu" for kind in types)
    linear = _linear(builder, name, node.type) if both_integers and name in LINEAR else None
    compare = node.op.on_ints if both_integers and name in ORDERINGS else None
    memo = builder.memo()

    def operate(frame: Frame, *values: Any) -> Any:
        if linear and (result := linear(frame, *values)) is not None:
            return result
        kinds = set(map(type, values))
        if Index not in kinds or np.ndarray in kinds or Garbage in kinds:
            return general(*values)
        if compare:
            (a_low, a_high), (b_low, b_high) = map(bounds, values)
            if (verdict := compare(a_low, b_high)) == compare(a_high, b_low):
                return verdict
        key = [
            (value.pattern, value.shift) if type(value) is Index else np.asarray(value).tobytes()
            for value in values
        ]
        if (last := frame.memo[memo]) is not None and last[0] == key:
            return last[1]
        result = as_index(general(*values), frame.chunk) if integral else general(*values)
        if in_loop:
            frame.memo[memo] = key, result
        return result

    return operate


def _linear(builder: Builder, name: str, dtype: np.dtype) -> Callable[[Frame, Any, Any], Index | None]:
    """Sums, differences and multiples of an `Index`, where they cannot overflow. None in all other cases."""
    limits, sign, in_loop = np.iinfo(dtype), -1 if name == "sub" else 1, builder.in_loop
    least, most = max(int(limits.min), -SAFE), min(int(limits.max), SAFE)
    memo, left_memo, right_memo = builder.memo(), builder.memo(), builder.memo()

    def operand(frame: Frame, value: Any, slot: int) -> Any:
        if type(value) is np.ndarray and in_loop and value.ndim:
            # An array that a loop uses twice, such as a row number that was loaded, is worth studying.
            last = frame.memo[slot]
            if last is None or last[0] is not value:
                frame.memo[slot] = [value, None]
                return value
            if last[1] is None:
                last[1] = as_index(value, frame.chunk)
            value = last[1]
        return int(value) if isinstance(value, np.integer) else value

    def linear(frame: Frame, a: Any, b: Any) -> Index | None:
        if type(a) is not Index and type(a) is not int:
            a = operand(frame, a, left_memo)
        if type(b) is not Index and type(b) is not int:
            b = operand(frame, b, right_memo)
        if type(a) is Index and type(b) is int:
            first, second, factor = a.pattern, None, b if name == "mul" else 1
            shift = a.shift * b if name == "mul" else a.shift + sign * b
        elif type(a) is int and type(b) is Index:
            first, second, factor = b.pattern, None, a if name == "mul" else sign
            shift = a * b.shift if name == "mul" else a + sign * b.shift
        elif type(a) is Index and type(b) is Index and name != "mul":
            first, second, factor, shift = b.pattern, a.pattern, sign, a.shift + sign * b.shift
        else:
            return None
        last = frame.memo[memo]
        if last is not None and last[0] is first and last[1] is second and last[2] == factor:
            pattern = last[3]
        elif abs(factor) < SAFE:
            pattern = first.times(factor) if second is None else second.plus(first.times(factor))
            if in_loop:
                frame.memo[memo] = first, second, factor, pattern
        else:
            return None
        fits = -SAFE < shift < SAFE and least <= pattern.low + shift and pattern.high + shift <= most
        return Index(pattern, shift) if fits else None

    return linear


@handles(ir.Cast)
def cast(builder: Builder, node: ir.Cast) -> Code:
    operand, source, target = builder.code(node.value), node.value.type, node.type
    limits = np.iinfo(target) if target.kind in "iu" else None
    least, most = (int(limits.min), int(limits.max)) if limits else (1, 0)
    widens_integer = source.kind in "iu" and target == ir.INT64 and np.can_cast(source, target)
    memo, in_loop = builder.memo(), builder.in_loop

    def converted(value: Any) -> Any:
        if type(value) is Garbage:
            return Garbage(converted(value.value), value.origin)
        return convert(plain(value, source), source, target)

    def run(frame: Frame) -> Any:
        value = operand(frame)
        if type(value) is Index:
            if least <= value.pattern.low + value.shift and value.pattern.high + value.shift <= most:
                return value
        elif widens_integer and isinstance(value, np.integer):
            return int(value)
        if (last := frame.memo[memo]) is not None and last[0] is value:
            return last[1]
        result = converted(value)
        if in_loop and source.kind in "iu":
            frame.memo[memo] = value, result
        return result

    return run
