"""Making expressions of the IR, with constants folded so that generated code stays readable."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.ir.ops import OPS, Op, Rule, wrap_int64

INT32, UINT32, UINT64 = np.dtype(np.int32), np.dtype(np.uint32), np.dtype(np.uint64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
ZERO: ir.Expr = ir.Const(0, ir.INT64)
ONE: ir.Expr = ir.Const(1, ir.INT64)
NOWHERE = Span("", 0)


def helper(name: str, arity: int, spelling: str | None = None, rule: Rule = "arithmetic") -> Op:
    """An operation of the emitters' own; by default a call of the function `name` in both languages."""
    spelling = spelling or f"{name}({', '.join(f'{{{i}}}' for i in range(arity))})"
    return replace(OPS["add"], name=name, arity=arity, rule=rule, cuda=spelling, numba=spelling)


FROM_END = helper("from_end", 2)  # (index, length): a negative index counts from the end
BIT_CAST = helper("bit_cast", 1)  # to the type of the result
SAME_BITS = helper("same_bits", 2, rule="compare")


def is_narrow_float(dtype: np.dtype) -> bool:
    """float16, bfloat16 and the 8-bit floats: types that are stored, but computed with as float32."""
    return "float" in dtype.name and dtype.itemsize < 4


def integer(value: int, dtype: np.dtype = ir.INT64) -> ir.Const:
    return ir.Const(value if dtype == ir.INT64 else dtype.type(value), dtype)


def is_const(expr: ir.Expr, value: int) -> bool:
    return isinstance(expr, ir.Const) and expr.value == value


def cast(value: ir.Expr, dtype: np.dtype) -> ir.Expr:
    """A conversion. Those to and from a narrow float pass through float32, the only ones that GPUs all have."""
    if value.type == dtype:
        return value
    if dtype.kind == "c" and value.type.kind != "c":
        return ir.Cast(cast(value, np.finfo(dtype).dtype), dtype)
    if FLOAT32 not in (value.type, dtype) and (is_narrow_float(value.type) or is_narrow_float(dtype)):
        value = ir.Cast(value, FLOAT32)
    return ir.Cast(value, dtype)


def apply(op: str | Op, *args: ir.Expr, type: np.dtype | None = None) -> ir.Expr:
    record = OPS[op] if isinstance(op, str) else op
    return ir.Apply(record, args, args[0].type if type is None else type, NOWHERE)


def add(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if isinstance(left, ir.Const) and isinstance(right, ir.Const):
        return integer(wrap_int64(left.value + right.value))
    return right if is_const(left, 0) else left if is_const(right, 0) else apply("add", left, right)


def multiply(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if isinstance(left, ir.Const) and isinstance(right, ir.Const):
        return integer(wrap_int64(left.value * right.value))
    if is_const(left, 0) or is_const(right, 1):
        return left
    return right if is_const(right, 0) or is_const(left, 1) else apply("mul", left, right)
