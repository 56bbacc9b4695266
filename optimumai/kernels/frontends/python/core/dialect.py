"""What a dialect supplies: a vocabulary and typing rules over the one front end.

`Dialect` itself holds the rules for the ctx dialect's numbers (weak typing), and hooks that do
nothing. A dialect overrides what differs. Hooks get the `Builder`, and return NotImplemented to decline.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.languages import DialectName
from optimumai.kernels.frontends.python.core.values import (
    FLOAT32,
    FLOAT64,
    INT32,
    UINT64,
    UNKNOWN,
    Function,
    Scalar,
    ScalarType,
    Value,
    kind_of,
)
from optimumai.kernels.ir.ops import INT64_MAX, Op

if TYPE_CHECKING:
    from optimumai.kernels.frontends.python.core.builder import Builder

WEAK_INT, WEAK_FLOAT = ScalarType(ir.INT64, True), ScalarType(FLOAT64, True)
Signature = tuple[tuple[np.dtype, ...], ScalarType]  # what to convert the operands to, and the result


class Dialect:
    name: DialectName
    context: Value = None  # the kernel's first argument, if it takes one
    flat_indexing = True  # one index into a higher rank is flat; otherwise it gives a subarray
    wraps = False  # a negative index counts from the end
    freezes_globals = False  # keep the first translation when a global changes, and warn
    captured_space: ir.Space = "global"  # where an array lives that the kernel names but is not passed
    scalar_kinds = "biuf"  # the kinds of dtype that an array's element or a number may have
    integer = WEAK_INT  # the type of shapes and lengths
    handlers: Mapping[type[ast.AST], Callable[[Builder, Any], Value]] = {}  # tried before the usual ones

    # Typing

    def number_type(self, number: Any) -> ScalarType:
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

    # Vocabulary

    def adopt(self, b: Builder, thing: Any) -> Value:
        """The value for a live object (a global, an attribute, an argument), before the usual rules."""
        return NotImplemented

    def intrinsic(self, thing: Any) -> Callable[..., Value] | None:
        """The handler for calling a live object, before `library`'s. See `values.Intrinsic`."""
        return None

    def dtype(self, thing: Any) -> np.dtype | None:
        """The dtype that an object names, beyond NumPy's own spellings. Calling the object converts."""
        return None

    def attribute(self, b: Builder, owner: Value, name: str) -> Value:
        return NotImplemented

    def set_attribute(self, b: Builder, owner: Value, name: str, value: Value) -> Any:
        return NotImplemented

    def subscript(self, b: Builder, owner: Value, index: Value) -> Value:
        return NotImplemented

    def set_subscript(self, b: Builder, owner: Value, index: Value, value: Value) -> Any:
        return NotImplemented

    def operate(self, b: Builder, name: str, operands: Sequence[Value]) -> Value:
        """An operation of the table, by name, before the usual rules."""
        return NotImplemented

    def parameters(self, b: Builder, function: Function, values: dict[str, Value]) -> dict[str, Value]:
        """A kernel's or helper's arguments as it receives them; `function.origin` may declare their types."""
        return values

    def result(self, b: Builder, function: Function, value: Value) -> Value:
        """What a helper's `return value` gives its caller."""
        return value


def unified(dialect: Dialect, first: ScalarType | None, second: ScalarType | None) -> ScalarType | None:
    if first is None or second is None:
        return first or second
    if first == UNKNOWN or second == UNKNOWN:
        return second if first == UNKNOWN else first
    return dialect.unify(first, second)


@cache
def dialect_named(name: str) -> Dialect:
    """Each dialect is the `DIALECT` of its module, which is imported on use."""
    return import_module(
        f"optimumai.kernels.frontends.python.{'numba' if name == 'cuda' else name}.dialect"
    ).DIALECT


def _fits(value: Scalar, dtype: np.dtype) -> bool:
    if value.dtype != ir.INT64 or value.constant is None:
        return True
    limits = np.iinfo(dtype)
    return limits.min <= value.constant <= limits.max


def _computed(kind: ScalarType) -> ScalarType:
    """Registers are 32 bits wide, so narrower types exist only in memory."""
    if kind.dtype.itemsize >= 4:
        return kind
    if kind_of(kind.dtype) == "f":
        return ScalarType(FLOAT32)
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
