"""Spend what `ranges` proved: 32-bit integers, and C's own operators where they mean the same as Python's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.backends.emit.program import (
    FLOAT32,
    FLOAT64,
    INT32,
    Printf,
    Program,
    helper,
    integer,
    rebuild,
)
from optimumai.kernels.backends.emit.ranges import RULES, Range, Ranges, range_of
from optimumai.kernels.ir.ops import Op, convert

# C rounds a quotient toward zero where Python rounds down; they agree when nothing is negative.
_TRUNCATING = {
    "floordiv": replace(helper("quotient", 2, "({0} / {1})"), numba="({0} // {1})"),
    "mod": helper("rest", 2, "({0} % {1})"),
}
_SHIFTS = {"lshift": helper("up", 2, "({0} << {1})"), "rshift": helper("down", 2, "({0} >> {1})")}
# Signed overflow wraps in the IR, but compilers assume that it never happens.
_WRAPPING = {name: helper(f"wrapping_{name}", 2) for name in ("add", "sub", "mul")}
_WRAPPING |= {name: helper(f"wrapping_{name}", 1) for name in ("neg", "abs")}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_EXACT_IN_FLOAT32 = Range(-(2**24), 2**24)


def narrow(program: Program, given: Mapping[str, Range], to_32_bits: bool) -> Program:
    narrowing = _Narrowing(Ranges(program.body, given), to_32_bits)
    return replace(rebuild(program, narrowing.visit), rising=narrowing.rising)


class _Narrowing:
    """`visit` gives an int64 expression back as int32 where its value fits; `exact` gives it its own type."""

    def __init__(self, ranges: Ranges, to_32_bits: bool) -> None:
        self.ranges, self.to_32_bits = ranges, to_32_bits
        self.rising: dict[ir.For, bool] = {}

    def _fitted(self, dtype: np.dtype, *ranges: Range) -> np.dtype:
        fits = self.to_32_bits and dtype == ir.INT64 and all(each.within(range_of(INT32)) for each in ranges)
        return INT32 if fits else dtype

    def exact(self, node: Any) -> Any:
        return _as(self.visit(node), node.type) if isinstance(node, ir.Expr) else self.visit(node)

    def visit(self, node: Any) -> Any:
        match node:
            case ir.Var() if node.type == ir.INT64:
                return ir.Var(
                    node.name, self._fitted(node.type, self.ranges.held.get(node.name, Range(0, 0)))
                )
            case ir.Const() if node.type == ir.INT64:
                return integer(node.value, self._fitted(node.type, Range(node.value, node.value)))
            case ir.Id():
                return ir.Id(node.name, INT32 if self.to_32_bits else node.type)
            case ir.Cast():
                return self._cast(node)
            case ir.Apply():
                return self._apply(node)
            case ir.Select():
                then, otherwise = self.visit(node.then), self.visit(node.otherwise)
                dtype = then.type if then.type == otherwise.type else node.type
                return ir.Select(
                    self.visit(node.condition), _as(then, dtype), _as(otherwise, dtype), dtype, node.span
                )
            case ir.Assign():
                target = self.visit(node.target)
                return ir.Assign(target, _as(self.visit(node.value), target.type), node.span)
            case ir.Warp() if node.value is not None:
                return replace(rebuild(node, self.visit), value=self.exact(node.value))
            case ir.For():
                loop, step = rebuild(node, self.visit), self.ranges[node.step]
                if step.low > 0 or step.high < 0:
                    self.rising[loop] = step.low > 0
                return loop
            case Printf() | ir.Store() | ir.VectorStore() | ir.Atomic():
                return rebuild(node, self.exact)
        return rebuild(node, self.visit)

    def _cast(self, node: ir.Cast) -> ir.Expr:
        if node.type == FLOAT32 and (single := self._in_float32(node.value)):
            return single
        value = self.visit(node.value)
        if node.type == ir.INT64 and value.type.kind in "biu":
            return _as(value, self._fitted(node.type, self.ranges[node]))
        return _as(value, node.type)

    def _in_float32(self, value: ir.Expr) -> ir.Expr | None:
        """`math.sqrt(d)` or `1 / n`, when only its float32 is wanted. One correctly rounded operation on numbers
        that float32 holds exactly gives the same result in float32, and most GPUs are very slow at float64."""
        if not (isinstance(value, ir.Apply) and value.type == FLOAT64 and value.op.name in ("sqrt", "div")):
            return None
        operands = []
        for operand in value.args:
            source = operand.value if isinstance(operand, ir.Cast) else operand
            if isinstance(source, ir.Const):
                exact = (
                    abs(source.value) <= _EXACT_IN_FLOAT32.high
                    and float(np.float32(source.value)) == source.value
                )
            else:
                exact = source.type.kind in "iu" and self.ranges[source].within(_EXACT_IN_FLOAT32)
            if not exact:
                return None
            operands.append(_as(self.visit(source), FLOAT32))
        return replace(value, args=tuple(operands), type=FLOAT32)

    def _apply(self, node: ir.Apply) -> ir.Expr:
        name = node.op.name
        known = name in RULES or name in _COMPARISONS
        if not known or any(arg.type.kind not in "iu" for arg in node.args):
            return rebuild(node, self.exact)
        operands = [self.ranges[arg] for arg in node.args]
        if name in ("from_end", "abs") and operands[0].low >= 0:
            return self.visit(node.args[0])
        if name in ("min", "max") and self._fitted(node.type, self.ranges[node]) != node.type:
            if clamped := self._saturated(node):
                return clamped
        overflows = node in self.ranges.overflows
        dtype = self._fitted(node.args[0].type, self.ranges[node], *operands)
        if name in _SHIFTS and not operands[1].within(Range(0, 31)):
            dtype = node.type
        args = tuple(_as(self.visit(arg), self._type_of(arg, node, dtype)) for arg in node.args)
        result = node.type if name in _COMPARISONS else dtype
        return ir.Apply(_cheapest(node.op, dtype, operands, overflows), args, result, node.span)

    def _saturated(self, node: ir.Expr) -> ir.Expr | None:
        """The value held to int32's range, where that is cheap. `min(max(int(x), 0), 255)` then needs no int64."""
        if isinstance(node, ir.Apply) and node.op.name in ("min", "max"):
            left, right = map(self._saturated, node.args)
            return replace(node, args=(left, right), type=INT32) if left and right else None
        if isinstance(node, ir.Cast) and node.value.type.kind == "f":
            return ir.Cast(self.visit(node.value), INT32)
        return _as(self.visit(node), INT32) if self.ranges[node].within(range_of(INT32)) else None

    @staticmethod
    def _type_of(arg: ir.Expr, node: ir.Apply, dtype: np.dtype) -> np.dtype:
        return dtype if arg.type == node.args[0].type else arg.type


def _cheapest(op: Op, dtype: np.dtype, operands: list[Range], overflows: bool) -> Op:
    if op.name in _TRUNCATING and operands[0].low >= 0 and operands[1].low > 0:
        return _TRUNCATING[op.name]
    if op.name in _SHIFTS and operands[1].within(Range(0, 8 * dtype.itemsize - 1)):
        # C++ leaves a left shift undefined if it is of a negative number, or reaches the sign.
        safe = op.name == "rshift" or dtype.kind == "u" or (operands[0].low >= 0 and not overflows)
        return _SHIFTS[op.name] if safe else op
    # C computes with types narrower than `int` as signed ints.
    if op.name in _WRAPPING and overflows and (dtype.kind == "i" or dtype.itemsize < 4):
        return _WRAPPING[op.name]
    return op


def _as(value: ir.Expr, dtype: np.dtype) -> ir.Expr:
    if value.type == dtype:
        return value
    if isinstance(value, ir.Const):
        with np.errstate(all="ignore"):
            return ir.Const(convert(value.value, value.type, dtype), dtype)
    return ir.Cast(value, dtype)
