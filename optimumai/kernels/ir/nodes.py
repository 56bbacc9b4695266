"""The typed IR: what the front end writes, and all that the engines and emitters read.

A scalar's type is a NumPy dtype, and every conversion is a `Cast`, so no reader knows a promotion rule.
Tuples, dicts, lists, closures and helper functions are gone: helpers are inlined as `Call` blocks, and
containers have become separate variables or local arrays. Expressions may read memory but change nothing.
Nodes compare by identity, so each access is a place of its own that counters and findings can key on.

Each node declares its effects. An analysis asks those, and so needs no change for a new node; a reader that gives
nodes a meaning has a handler for each, and raises `UnknownNode` for any other.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal, dataclass_transform

import numpy as np

from optimumai.kernels.diagnostics.languages import DialectName
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.ir.effects import LOOP_JUMPS, NO_EFFECTS, Effects, Flops, MemoryAccess, UnknownNode
from optimumai.kernels.ir.intrinsics import AtomicOp, BlockVote, WarpKind
from optimumai.kernels.ir.ops import Op

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)

Space = Literal["global", "shared", "local", "constant"]


@dataclass(frozen=True)
class ArrayType:
    dtype: np.dtype
    ndim: int
    is_pointer: bool = False  # it has one axis, and no length


@dataclass_transform(frozen_default=True, eq_default=False)
class Node:
    """Every subclass is a frozen dataclass that compares by identity."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def declare(self) -> Effects:
        """What the node itself does, apart from its operands and the blocks inside it."""
        return NO_EFFECTS

    @cached_property
    def effects(self) -> Effects:
        return self.declare()


# Expressions


class Const(Node):
    value: Any  # a Python int for int64, else a NumPy scalar of `type`
    type: np.dtype


class Var(Node):
    """A scalar variable. One name has one type; `span` is this mention, for a read before any write."""

    name: str  # an identifier, unique in the kernel, as close to the learner's as can be
    type: np.dtype
    span: Span | None = None


class Id(Node):
    """`thread_id`, `block_id`, `global_id`, `lane_id`, `warp_id`, `block_size`, `grid_size`,
    or `thread`, `block`, `block_dim`, `grid_dim` followed by `.x`, `.y` or `.z`."""

    name: str
    type: np.dtype = INT64


class Apply(Node):
    op: Op
    args: tuple[Expr, ...]
    type: np.dtype
    span: Span

    def declare(self) -> Effects:
        dtype = self.args[0].type
        counts = self.op.flops and dtype.kind not in "biu"
        return Effects(flops=Flops(self.op.flops, dtype, self.span)) if counts else NO_EFFECTS


class Cast(Node):
    value: Expr
    type: np.dtype


class Select(Node):
    """`then if condition else otherwise`, evaluating only the chosen side. Also `and` and `or`."""

    condition: Expr
    then: Expr
    otherwise: Expr
    type: np.dtype
    span: Span


class Element(Node):
    """One cell of an array, by an int64 index per axis. A single index into a higher rank is flat, row-major."""

    array: ArrayExpr
    indices: tuple[Expr, ...]
    span: Span
    wraps: bool = False  # a negative index counts from the end, with a warning; else it is out of bounds


class Load(Node):
    element: Element
    type: np.dtype

    def declare(self) -> Effects:
        return Effects(access=MemoryAccess("load", self.element))


class Extent(Node):
    """An array's length along an axis, or its number of elements when `axis` is None."""

    array: ArrayExpr
    axis: int | None
    type: np.dtype = INT64


class Stride(Node):
    """The distance in bytes between neighbours along an axis."""

    array: ArrayExpr
    axis: int
    type: np.dtype = INT64


Expr = Const | Var | Id | Apply | Cast | Select | Load | Extent | Stride


# Arrays


class ArrayVar(Node):
    """A parameter, an allocation, or a variable that `Bind` points at one. Only the last is ever rebound."""

    name: str
    type: ArrayType


class Cut(Node):
    """A range along one axis, already clamped to it."""

    start: Expr
    length: Expr
    step: Expr


class Slice(Node):
    """A view with one entry per axis: an index drops the axis, and is checked when the view is accessed."""

    array: ArrayExpr
    axes: tuple[Expr | Cut, ...]
    type: ArrayType
    wraps: bool = False


class Restride(Node):
    """The same bytes seen anew: a transpose, a reshape, another dtype, a record's field. All in bytes."""

    array: ArrayExpr
    offset: Expr
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    type: ArrayType


class Pointer(Node):
    """C's `(T*)((char*)array + offset)`. Any index is right that stays inside the allocation, a negative one too.

    It is fastest if it stays put: write `p++` as an integer variable that is added to each index.
    """

    array: ArrayExpr
    offset: Expr
    type: ArrayType


ArrayExpr = ArrayVar | Slice | Restride | Pointer


# Statements


class Stmt(Node):
    if TYPE_CHECKING:

        @property
        def span(self) -> Span: ...

    def declare(self) -> Effects:
        raise UnknownNode("the table of effects", type(self))

    @cached_property
    def operands(self) -> tuple[Node, ...]:
        """What the statement itself evaluates: not what it assigns, nor the blocks inside it."""
        operands = [child for child in children(self) if not isinstance(child, Stmt)]
        for target in self.effects.assigns:
            operands.remove(target)
        return tuple(operands)


Block = tuple[Stmt, ...]


def _if_any(target: Var | None) -> tuple[Var, ...]:
    return () if target is None else (target,)


class Assign(Stmt):
    target: Var
    value: Expr
    span: Span

    def declare(self) -> Effects:
        return Effects(assigns=(self.target,))


class Bind(Stmt):
    target: ArrayVar
    value: ArrayExpr
    span: Span

    def declare(self) -> Effects:
        return Effects(assigns=(self.target,))


class Forget(Stmt):
    """Code that runs again begins afresh: this variable is unset, or this local array's `contents` are garbage.
    Only the checks care, so it needs no code on a GPU."""

    variable: Var | ArrayVar
    span: Span
    contents: bool = False

    def declare(self) -> Effects:
        return Effects(assigns=() if self.contents else (self.variable,))


class Store(Stmt):
    element: Element
    value: Expr
    span: Span

    def declare(self) -> Effects:
        return Effects(access=MemoryAccess("store", self.element))


class VectorLoad(Stmt):
    """Neighbouring, aligned elements from `element` on, in one access."""

    targets: tuple[Var, ...]
    element: Element
    span: Span

    def declare(self) -> Effects:
        return Effects(assigns=self.targets, access=MemoryAccess("load", self.element, len(self.targets)))


class VectorStore(Stmt):
    element: Element
    values: tuple[Expr, ...]
    span: Span

    def declare(self) -> Effects:
        return Effects(access=MemoryAccess("store", self.element, len(self.values)))


class Atomic(Stmt):
    target: Var | None  # receives the old value
    op: AtomicOp
    element: Element
    arguments: tuple[Expr, ...]  # of the element's dtype; for `cas`, the expected value and then the new one
    span: Span

    def declare(self) -> Effects:
        return Effects(assigns=_if_any(self.target), access=MemoryAccess("atomic", self.element))


class If(Stmt):
    condition: Expr
    then: Block
    otherwise: Block
    span: Span

    def declare(self) -> Effects:
        return Effects(blocks=(self.then, self.otherwise))


class While(Stmt):
    condition: Expr
    body: Block
    span: Span

    def declare(self) -> Effects:
        return Effects(blocks=(self.body,), ends=LOOP_JUMPS)


class For(Stmt):
    """A loop over `range`. All int64; the bounds are evaluated once, and the body never assigns `target`."""

    target: Var
    start: Expr
    stop: Expr
    step: Expr
    body: Block
    span: Span

    def declare(self) -> Effects:
        return Effects(assigns=(self.target,), blocks=(self.body,), ends=LOOP_JUMPS)


class Break(Stmt):
    span: Span

    def declare(self) -> Effects:
        return Effects(jump="break")


class Continue(Stmt):
    span: Span

    def declare(self) -> Effects:
        return Effects(jump="continue")


class Call(Stmt):
    """An inlined helper. Its arguments and result are ordinary assignments."""

    name: str
    body: Block
    span: Span

    def declare(self) -> Effects:
        return Effects(blocks=(self.body,), ends=("return",))


class Return(Stmt):
    """Leaves the innermost `Call`, or else ends the thread."""

    span: Span

    def declare(self) -> Effects:
        return Effects(jump="return")


class Barrier(Stmt):
    scope: Literal["block", "grid"]
    span: Span
    vote: BlockVote | None = None  # over `predicate` (bool), into `target` (an integer)
    predicate: Expr | None = None
    target: Var | None = None

    def declare(self) -> Effects:
        return Effects(assigns=_if_any(self.target), meets=self.scope, orders_memory=True)


class Warp(Stmt):
    """An operation among the lanes that `mask` names (None: the whole warp). `mask`, `lane`, `width` are int64."""

    kind: WarpKind
    span: Span
    target: Var | None = None
    value: Expr | None = None  # the value shuffled or matched, or the predicate (bool) voted on
    lane: Expr | None = None  # the source lane, the distance, or the bits to flip
    mask: Expr | None = None
    width: Expr | None = None

    def declare(self) -> Effects:
        return Effects(assigns=_if_any(self.target), meets="warp", orders_memory=self.kind == "sync")


class Fence(Stmt):
    scope: Literal["block", "device"]
    span: Span

    def declare(self) -> Effects:
        return Effects(orders_memory=True)


class Formatted(Node):
    value: Expr
    spec: str = ""  # as after the colon in an f-string


class Print(Stmt):
    parts: tuple[str | Formatted, ...]  # separators and the line's end are among the strings
    span: Span

    def declare(self) -> Effects:
        return Effects(prints=True)


class Assert(Stmt):
    condition: Expr
    message: tuple[str | Formatted, ...]
    span: Span

    def declare(self) -> Effects:
        return Effects(may_fail=True)


# The kernel


class Param(Node):
    """One array or number among the launch's arguments, or an array that the kernel captured."""

    variable: Var | ArrayVar
    label: str  # what findings and reports call it: `a` for `inp["a"]`
    space: Literal["global", "constant"] = "global"


class Allocation(Node):
    """A C-contiguous shared or local array. All with no shape begin at the block's dynamic shared memory."""

    variable: ArrayVar
    label: str
    space: Literal["shared", "local"]
    shape: tuple[int, ...] | None
    span: Span
    filled: bool = False  # a list: the kernel writes every cell before it can read one


class Source(Node):
    """The text of the kernel or of one of its helpers, for listings."""

    name: str
    file: str
    first_line: int
    text: str


class Kernel(Node):
    name: str
    dialect: DialectName
    params: tuple[Param, ...]
    allocations: tuple[Allocation, ...]
    body: Block
    span: Span
    sources: tuple[Source, ...] = ()

    @property
    def declarations(self) -> tuple[Param | Allocation, ...]:
        return *self.params, *self.allocations


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind) if field.name not in ("span", "type"))


def children(node: Node) -> Iterator[Node]:
    kind: type = type(node)
    for name in _field_names(kind):
        value = getattr(node, name)
        if isinstance(value, Node):
            yield value
        elif isinstance(value, tuple):
            yield from (item for item in value if isinstance(item, Node))


def walk(*roots: Node) -> Iterator[Node]:
    """Every node under `roots`, parents first, in source order."""
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(list(children(node))))
