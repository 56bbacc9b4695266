"""Everything that a translation takes from outside the kernel's text, and how to tell when it has changed.

Arguments become parameters, so their values and shapes may change freely, unless a size had to be known.
Globals, closures, defaults and attributes become constants. Each such read leaves a guard to check at the
next launch.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.core import arithmetic
from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.dialect import Dialect
from optimumai.kernels.frontends.python.core.values import (
    Array,
    ListArgument,
    Scalar,
    ScalarType,
    Storage,
    Value,
    kind_of,
    parts_of,
    rebuilt,
)
from optimumai.kernels.geometry import Geometry
from optimumai.kernels.ir import ops

NUMBERS = (int, float, complex, np.number, np.bool_)
_MAX_DEPTH = 16  # of containers inside containers
Probe = Callable[[list[Any], Geometry], Any]  # reads one number from a launch


class Same:
    """Compares and hashes an object by identity, and keeps it alive so that its id is not reused."""

    __slots__ = ("thing",)

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.thing is self.thing

    def __hash__(self) -> int:
        return id(self.thing)


def is_number(thing: Any) -> bool:
    return isinstance(thing, NUMBERS) or (isinstance(thing, np.generic) and kind_of(thing.dtype) in "fi")


def is_array(thing: Any) -> bool:
    if isinstance(thing, np.ndarray):
        return True
    if isinstance(thing, np.generic | type | ModuleType):
        return False
    return hasattr(thing, "strides") and isinstance(getattr(thing, "dtype", None), np.dtype)


def fingerprint(thing: Any, budget: list[int] | None = None, depth: int = 0) -> Any:
    """Equal for two objects only if a kernel would translate the same with either."""
    kind = type(thing)
    if kind is int or kind is str or kind is bool:
        return kind, thing
    if kind is float or kind is complex:
        return kind, repr(thing)  # which tells 0.0 from -0.0, and equates NaN with itself
    if isinstance(thing, tuple | list | dict):
        budget = budget or [16 * errors.MAX_ITEMS]
        budget[0] -= len(thing)
        if budget[0] < 0 or depth > _MAX_DEPTH:
            return object()
        keys = tuple(thing) if isinstance(thing, dict) else ()
        parts = thing.values() if isinstance(thing, dict) else thing
        return kind, keys, tuple([fingerprint(part, budget, depth + 1) for part in parts])
    if isinstance(thing, np.generic):
        return thing.dtype, thing.tobytes()
    if isinstance(thing, np.ndarray):
        return Same(thing), thing.dtype, thing.shape
    if isinstance(thing, MethodType | BuiltinMethodType):
        return Same(thing.__self__), Same(getattr(thing, "__func__", None)), thing.__name__
    return (np.dtype, thing) if isinstance(thing, np.dtype) else Same(thing)


def flatten(thing: Any, dialect: Dialect, found: list[Any], depth: int = 0) -> Any:
    """Append the arguments' arrays and numbers to `found`; return what else a translation depends on."""
    if isinstance(thing, tuple | list | dict):
        if len(thing) + len(found) > errors.MAX_ITEMS or depth > _MAX_DEPTH:
            raise errors.too_large(
                None,
                f"the arguments hold more than {errors.MAX_ITEMS:,} items, or nest too deeply",
                "Pass data as a NumPy array: np.array(values).",
            )
        keys = tuple(thing) if isinstance(thing, dict) else ()
        parts = thing.values() if isinstance(thing, dict) else thing
        return type(thing), keys, tuple([flatten(part, dialect, found, depth + 1) for part in parts])
    if isinstance(thing, enum.Enum):
        thing = thing.value if is_number(thing.value) else thing
    if is_number(thing):
        if isinstance(thing, int) and not ops.INT64_MIN <= thing < 2**64:
            raise errors.mistake(None, "an integer argument does not fit in 64 bits", "Pass it as a float.")
        kind = dialect.number_type(thing)
        found.append(int(thing) if kind.dtype == ir.INT64 else kind.dtype.type(thing))
        return kind
    if is_array(thing):
        found.append(thing)
        return ir.ArrayType(thing.dtype, len(thing.shape))
    return fingerprint(thing)


@dataclass
class Guard:
    name: str
    span: Span | None
    read: Callable[[], Any]
    expected: Any

    def holds(self) -> bool:
        try:
            return bool(fingerprint(self.read()) == self.expected)
        except Exception:  # the name is gone, or a property failed: translating again will say so
            return False


@dataclass
class Inputs:
    """The inputs of one pass."""

    arguments: list[Any]  # as `flatten` found them
    geometry: Geometry
    sealed: bool  # the kernel came from text that is not trusted
    params: list[ir.Param] = field(default_factory=list)
    captured: list[Any] = field(default_factory=list)
    guards: dict[Any, Guard] = field(default_factory=dict)
    sizes: dict[Any, tuple[Probe, Any]] = field(default_factory=dict)  # what the IR is specialised on
    _positions: dict[str, int] = field(default_factory=dict)

    def watch(self, key: Any, name: str, span: Span | None, read: Callable[[], Any]) -> Any:
        """Read something live, and remember to read it again at each launch."""
        thing = read()
        if key not in self.guards:
            self.guards[key] = Guard(name, span, read, fingerprint(thing))
        return thing

    def attribute(self, b: Builder, owner: Any, name: str) -> Any:
        return self.watch((Same(owner), name), name, b.span, partial(getattr, owner, name))

    def argument(self, b: Builder, thing: Any, label: str) -> Value:
        """The value of an argument. Must be called in `flatten`'s order, before any array is captured."""
        if isinstance(thing, tuple | list | dict):
            fields = getattr(thing, "_fields", None)
            parts = []
            for key, part in parts_of(thing):
                name = fields[key] if fields else key
                parts.append(self.argument(b, part, name if isinstance(name, str) else f"{label}[{name}]"))
            return ListArgument(parts) if isinstance(thing, list) else rebuilt(thing, parts)
        if isinstance(thing, enum.Enum) and is_number(thing.value):
            thing = thing.value
        if is_array(thing):
            return self._array(b, thing, label, "global")
        if not is_number(thing):
            return self.adopt(b, thing, label)
        dtype, weak = b.constant(thing).type
        variable = ir.Var(self._name(b, label), dtype)
        self.params.append(ir.Param(variable, label))
        return Scalar(variable, weak)

    def _name(self, b: Builder, label: str) -> str:
        name = b.unique(label.replace("]", ""), own=True)
        self._positions[name] = len(self.params)
        return name

    def _array(self, b: Builder, array: Any, label: str, space: Any, weak: bool = False) -> Array:
        if kind_of(array.dtype) not in b.dialect.scalar_kinds or not array.dtype.isnative:
            raise b.mistake(
                f"`{label}` has dtype {array.dtype}, which a kernel cannot use",
                "Convert it to a plain number type, as in a.astype(np.float32).",
            )
        variable = ir.ArrayVar(self._name(b, label), ir.ArrayType(array.dtype, len(array.shape)))
        self.params.append(ir.Param(variable, label, space))
        return Array(variable, Storage(label, space, ScalarType(array.dtype, weak)), fixed=True)

    def capture(self, b: Builder, array: Any, label: str, space: str, weak: bool = False) -> Array:
        """An array that the kernel names but is not passed. It becomes one more parameter."""
        key = Same(array), space
        if key not in b.made:
            b.made[key] = self._array(b, array, label, space, weak)
            self.captured.append(array)
        return b.made[key]

    def adopt(self, b: Builder, thing: Any, label: str, depth: int = 0) -> Value:
        """The value for a live object."""
        value = b.dialect.adopt(b, thing)
        if value is not NotImplemented:
            return value
        if isinstance(thing, enum.Enum) and is_number(thing.value):
            thing = thing.value
        if is_number(thing):
            return b.constant(thing)
        if isinstance(thing, tuple | list | dict | range):
            b.spend(len(thing[: errors.MAX_STEPS]) if isinstance(thing, range) else len(thing))
            if depth > _MAX_DEPTH:
                raise b.too_large(f"`{label}` nests more than {_MAX_DEPTH} deep")
            parts = [self.adopt(b, part, f"{label}[{key}]", depth + 1) for key, part in parts_of(thing)]
            return rebuilt(thing, parts) if isinstance(thing, tuple | dict) else tuple(parts)
        return self.capture(b, thing, label, b.dialect.captured_space) if is_array(thing) else thing

    def known(self, b: Builder, value: Scalar) -> Any:
        """The number that `value` has in this launch, or None if threads compute it. The IR is then
        valid only for launches that agree."""
        used: dict[Any, tuple[Probe, Any]] = {}
        try:
            result = self._compute(b, value.expr, used, {})
        except LookupError:
            return None
        self.sizes.update(used)
        return result.item() if isinstance(result, np.generic) else result

    def _compute(
        self, b: Builder, expr: Any, used: dict[Any, tuple[Probe, Any]], done: dict[Any, Any]
    ) -> Any:
        def inner(part: Any) -> Any:
            if part not in done:
                done[part] = self._compute(b, part, used, done)
            return done[part]

        def probe(key: Any, read: Probe) -> Any:
            used[key] = read, read(self.arguments + self.captured, self.geometry)
            return used[key][1]

        match expr:
            case ir.Const():
                return expr.value
            case ir.Var() if expr in b.meanings:
                return inner(b.meanings[expr])
            case ir.Var(name=name):
                position = self._positions[name]
                return probe(name, lambda arguments, _: arguments[position])
            case ir.Id(name=name):
                return expr.type.type(
                    probe(("id", name), lambda _, geometry: geometry.uniform_ids[name])
                ).item()
            case ir.Extent(array=array, axis=None):
                return int(np.prod([inner(ir.Extent(array, axis)) for axis in range(array.type.ndim)]))
            case ir.Extent(array=array, axis=int(axis)):
                if array in b.meanings:
                    return inner(ir.Extent(b.meanings[array], axis))
                if isinstance(array, ir.Slice):
                    return inner([cut for cut in array.axes if isinstance(cut, ir.Cut)][axis].length)
                if isinstance(array, ir.Restride):
                    return inner(array.shape[axis])
                assert isinstance(array, ir.ArrayVar)
                position = self._positions[array.name]
                return probe((array.name, axis), lambda arguments, _: arguments[position].shape[axis])
            case ir.Apply():
                return arithmetic.compute(expr.op, expr.args, expr.type, [inner(arg) for arg in expr.args])
            case ir.Cast():
                with np.errstate(all="ignore"):
                    return ops.convert(inner(expr.value), expr.value.type, expr.type)
            case ir.Select():
                return inner(expr.then if inner(expr.condition) else expr.otherwise)
        raise LookupError


def known_integer(b: Builder, value: Value, role: str) -> int:
    """An integer that must be the same for all threads and known at launch, such as an array's size."""
    result = b.inputs.known(b, arithmetic.whole(b, value, role))
    if result is None and not b.facts.specialised:
        b.facts.specialised = True
        raise errors.Restart
    if result is None:
        raise b.unsupported(
            f"{role} must be known when the kernel is launched",
            "Compute it from constants, arguments, shapes and the block's size, or use a fixed upper bound.",
        )
    return int(result)
