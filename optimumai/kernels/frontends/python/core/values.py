"""What an expression can stand for while a kernel is translated.

Numbers are always `Scalar` and arrays always `Array`. Tuples and dicts are Python's own, holding such
values. Anything else (a string, None, a module, a dtype, a live function) is known now and stands for itself.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.spans import Caller

if TYPE_CHECKING:
    from optimumai.kernels.frontends.python.core.builder import Builder
    from optimumai.kernels.frontends.python.source import FunctionSource

Value = Any
INT32, UINT32, UINT64 = np.dtype(np.int32), np.dtype(np.uint32), np.dtype(np.uint64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class ScalarType(NamedTuple):
    dtype: np.dtype
    weak: bool = False  # takes the other operand's type when it meets one


UNKNOWN = ScalarType(ir.BOOL, weak=True)  # a type not yet inferred: every other type absorbs it


def kind_of(dtype: np.dtype) -> str:
    """NumPy's letter for a dtype, with ml_dtypes' floats as `f` and its integers as `i`."""
    if dtype.kind == "V" and dtype.type.__module__ == "ml_dtypes":
        return "f" if "float" in dtype.name else "i"
    return dtype.kind


@dataclass(slots=True, eq=False)
class Scalar:
    expr: ir.Expr
    weak: bool = False

    @property
    def dtype(self) -> np.dtype:
        return self.expr.type

    @property
    def type(self) -> ScalarType:
        return ScalarType(self.expr.type, self.weak)

    @property
    def kind(self) -> str:
        return kind_of(self.expr.type)

    @property
    def constant(self) -> Any:
        """Its value as a Python number if that is fixed in the source, else None."""
        if not isinstance(self.expr, ir.Const):
            return None
        value = self.expr.value
        return value.item() if isinstance(value, np.generic) else value


@dataclass(eq=False)
class Storage:
    """The memory behind an array: a parameter or an allocation."""

    label: str
    space: ir.Space
    element: ScalarType | None  # None until a value is stored, if it is inferred
    key: Any = None  # set if the element type is inferred
    stored: ScalarType | None = None  # what this pass has stored in it
    constants: list[Scalar] = field(default_factory=list)  # among those, the ones that its type must hold
    is_list: bool = False
    is_argument: bool = False  # each thread's copy of a list that the launch was given
    loops: tuple[Any, ...] = ()  # the loops in which a list or local array is made anew


@dataclass(frozen=True, eq=False)
class Array:
    base: ir.ArrayExpr
    storage: Storage
    sizes: tuple[int, ...] | None = None  # the shape of `base`, where it is fixed
    prefix: tuple[ir.Expr, ...] = ()  # leading indices already given, so that a[i][j] is one access
    wraps: bool = False  # whether one of those may be negative
    fixed: bool = False  # `base` is never rebound
    join: Any = None  # set if it may be one of several arrays

    @property
    def dtype(self) -> np.dtype:
        return self.base.type.dtype

    @property
    def ndim(self) -> int:
        return self.base.type.ndim - len(self.prefix)

    @property
    def shape(self) -> tuple[int, ...] | None:
        return None if self.sizes is None else self.sizes[len(self.prefix) :]

    @property
    def expr(self) -> ir.ArrayExpr:
        if not self.prefix:
            return self.base
        zero, one = ir.Const(0, ir.INT64), ir.Const(1, ir.INT64)
        rest = (
            ir.Cut(zero, ir.Extent(self.base, axis), one)
            for axis in range(len(self.prefix), self.base.type.ndim)
        )
        return ir.Slice(self.base, (*self.prefix, *rest), ir.ArrayType(self.dtype, self.ndim), self.wraps)


class ListLiteral(tuple):
    """A list that has no name yet. If it holds numbers, naming it puts it in a local array."""


class ListArgument(ListLiteral):
    """A list among the launch's arguments."""


class Range(NamedTuple):
    start: Scalar
    stop: Scalar
    step: Scalar


class Symbol:
    """A value that a dialect defines, such as `ctx.idx`. Its hooks return NotImplemented to decline."""

    description = "this value"
    members: tuple[str, ...] = ()  # for suggestions after a typo

    def attribute(self, b: Builder, name: str) -> Value:
        return NotImplemented

    def call(self, b: Builder, args: list[Value], keywords: dict[str, Value]) -> Value:
        return NotImplemented


@dataclass(eq=False)
class Intrinsic:
    """A function of the language. `handler(b, *args, **keywords)` writes its IR and returns its value."""

    name: str
    handler: Callable[..., Value]


@dataclass(eq=False)
class Function:
    """A function to inline: live, read from text, or defined inside the kernel (then it has a `parent`)."""

    source: FunctionSource
    lookup: Callable[[str], Any]  # a name from outside the kernel; raises KeyError
    defaults: dict[str, Value] = field(default_factory=dict)
    parent: Frame | None = None
    origin: Any = None  # the object that it was made from, such as a `cuda.jit` dispatcher
    outer_names: Callable[[], list[str]] = list  # for suggestions after a typo


@dataclass(eq=False)
class Frame:
    """One inlined call, or one comprehension."""

    function: Function
    key: Any  # the same in every pass
    names: frozenset[str]
    parent: Frame | None
    callers: tuple[Caller, ...] = ()
    captured: bool = False  # a closure may read its variables after it returns

    def inner(self, key: Hashable, names: frozenset[str]) -> Frame:
        return Frame(self.function, key, names, self, self.callers)


@dataclass(eq=False)
class Generator:
    node: ast.GeneratorExp | ast.ListComp
    frame: Frame


@dataclass(eq=False)
class Items:
    """What `enumerate`, `zip` and `reversed` give: a length, and a way to get the item at a position."""

    length: Scalar
    item: Callable[[Scalar], Value]
    unrolled: bool = False  # positions must be constants
    sources: tuple[Array, ...] = ()  # the arrays that it reads


@dataclass(eq=False)
class Text:
    """An f-string with run-time values in it."""

    parts: tuple[str | ir.Formatted, ...]


def is_container(value: Value) -> bool:
    return isinstance(value, tuple | dict)


def parts_of(container: Any) -> list[tuple[Any, Value]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def rebuilt(container: Any, parts: list[Value]) -> Value:
    """A container of the same kind and keys, with other contents."""
    if isinstance(container, dict):
        return dict(zip(container, parts, strict=True))
    return tuple.__new__(type(container), parts)


def mapped(value: Value, change: Callable[[Value], Value]) -> Value:
    if is_container(value):
        return rebuilt(value, [mapped(part, change) for _, part in parts_of(value)])
    return change(value)


def leaves(value: Value) -> Iterator[Value]:
    if is_container(value):
        for _, part in parts_of(value):
            yield from leaves(part)
    else:
        yield value


def describe(value: Value) -> str:
    """A value as an error message names it."""
    match value:
        case Scalar():
            return {"b": "a bool", "f": "a float", "c": "a complex number"}.get(value.kind, "an integer")
        case Array():
            return f"the {'list' if value.storage.is_list else 'array'} `{value.storage.label}`"
        case Symbol():
            return value.description
        case Intrinsic():
            return f"the function `{value.name}`"
        case Function():
            return f"the function `{value.source.name}`"
        case Generator() | Items():
            return "an iterator"
        case str() | Text():
            return "a string"
        case ListLiteral():
            return "a list"
        case Range():
            return "a range"
        case tuple() | dict():
            return "a tuple" if isinstance(value, tuple) else "a dict"
        case None:
            return "None"
    name = getattr(value, "__name__", None)
    return f"`{name}`" if isinstance(name, str) else f"an object of type {type(value).__name__}"
