"""How numbers get their types. These are the ctx dialect's rules (weak typing), which another overrides."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.frontends.python.core import scalars
from optimumai.kernels.frontends.python.core.scalars import INT32, UINT64, UNKNOWN, Number, Scalar, ScalarType
from optimumai.kernels.ir.ops import INT64_MAX, Op

WEAK_INT, WEAK_FLOAT = ScalarType(ir.INT64, True), ScalarType(scalars.FLOAT64, True)
Signature = tuple[tuple[np.dtype, ...], ScalarType]  # what to convert the operands to, and the result


class TypeRules:
    scalar_kinds = "biuf"  # the kinds of dtype that an array's element or a number may have
    integer = WEAK_INT  # the type of shapes and lengths
    id_type = WEAK_INT

    def number_type(self, number: Number) -> ScalarType:
        """The type of a literal, a global or an argument. Only for huge integers may the value matter."""
        if isinstance(number, np.generic):
            return ScalarType(number.dtype)
        if isinstance(number, bool):
            return ScalarType(ir.BOOL, True)
        if isinstance(number, int):
            return WEAK_INT if number <= INT64_MAX else ScalarType(UINT64)
        return WEAK_FLOAT if isinstance(number, float) else ScalarType(np.dtype(np.complex128), True)

    def unify(self, first: ScalarType, second: ScalarType) -> ScalarType:
        """The type of a variable that holds either. `UNKNOWN` never comes here."""
        return first if first == second else _promote(first, second)

    def holding(self, kind: ScalarType, value: Scalar) -> ScalarType:
        """`kind`, widened if it could not hold this constant: `best = 10**18` must not wrap to an int32."""
        if kind.dtype.kind in "iu" and kind.dtype.itemsize < 8 and not _fits(value, kind.dtype):
            return ScalarType(ir.INT64)
        return kind

    def signature(self, op: Op, operands: Sequence[Scalar]) -> Signature | None:
        """How `op` applies to these operands, or None if it does not."""
        if op.rule == "logical":
            return (ir.BOOL,) * op.arity, ScalarType(ir.BOOL, all(x.weak for x in operands))
        common = operands[0].type
        for operand in operands:
            common = _promote(common, operand.type)
        is_integer = common.dtype.kind in "iu"
        if op.rule in ("bitwise", "shift") and not is_integer:
            return None
        if op.rule in ("bitwise", "compare") and op.arity == 2 and all(x.kind == "b" for x in operands):
            return (ir.BOOL, ir.BOOL), ScalarType(ir.BOOL, common.weak)
        if op.rule == "shift" and not operands[0].weak:
            common = _computed(operands[0].type)
        if op.rule in ("divide", "float", "predicate") and is_integer:
            common = WEAK_FLOAT
        for operand in operands:
            common = self.holding(common, operand)
        if op.rule == "compare" and is_integer and common.dtype.itemsize < 8:
            # An id or a size may not fit the narrower type, and a comparison has no reason to wrap.
            if any(x.dtype == ir.INT64 and x.constant is None for x in operands):
                common = ScalarType(ir.INT64)
        result = ScalarType(ir.BOOL, common.weak) if op.rule in ("compare", "predicate") else common
        return (common.dtype,) * op.arity, result

    def counter_type(self, bounds: Sequence[Scalar]) -> ScalarType:
        """The type of a loop variable over a `range` with this start, stop and step."""
        return self.integer

    def unified(self, first: ScalarType | None, second: ScalarType) -> ScalarType:
        """`unify`, where either may not be known yet."""
        if first is None or first == UNKNOWN:
            return second
        return first if second == UNKNOWN else self.unify(first, second)


def _fits(value: Scalar, dtype: np.dtype) -> bool:
    if value.dtype != ir.INT64 or value.constant is None:
        return True
    limits = np.iinfo(dtype)
    return limits.min <= value.constant <= limits.max


def _computed(kind: ScalarType) -> ScalarType:
    """Registers are 32 bits wide, so narrower types exist only in memory."""
    if kind.dtype.itemsize >= 4:
        return kind
    if scalars.kind_of(kind.dtype) == "f":
        return ScalarType(scalars.FLOAT32)
    return WEAK_INT if kind.weak else ScalarType(INT32)


@cache
def _promote(first: ScalarType, second: ScalarType) -> ScalarType:
    first, second = _computed(first), _computed(second)
    if (first.dtype.kind in "fc") != (second.dtype.kind in "fc"):
        return first if first.dtype.kind in "fc" else second
    if first.weak != second.weak:
        return second if first.weak else first
    if UINT64 in (first.dtype, second.dtype):
        return ScalarType(UINT64)
    return ScalarType(np.promote_types(first.dtype, second.dtype), first.weak)
