"""A kernel as a GPU compiler wants it: pointers, numbers and loops.

A `Program` reuses the IR's nodes, with less in it. Arrays are bare pointers indexed by one offset (an allocation
may keep its axes); `Return` always ends the thread; ids are CUDA's own; there is no `Call`, `Print` or `Assert`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.ir.analysis import statements_in
from optimumai.kernels.ir.ops import OPS, Op, wrap_int64

INT32, UINT32, UINT64 = np.dtype(np.int32), np.dtype(np.uint32), np.dtype(np.uint64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
VECTOR_BYTES = 16  # the widest access that a thread can make
MAX_UNROLLED = 2560  # statements that one loop may become
NOWHERE = Span("", 0)

AnyNode = TypeVar("AnyNode", bound=ir.Node)


class Layout(NamedTuple):
    """What a program may assume of one array argument."""

    dense: bool = True  # C-contiguous
    unit_step: bool = True  # neighbours along the last axis are neighbours in memory
    backwards: bool = False  # some stride is negative, so the first element is not at the lowest address
    aligned: bool = True  # the first element is on a 16-byte boundary
    read_only: bool = False  # the kernel writes none of its bytes, under this name or any other


SlotKind = Literal["pointer", "number", "size", "shape", "stride", "offset", "dynamic_bytes", "failure"]


class Slot(ir.Node):
    """One parameter of the generated kernel, and where in the launch its value comes from."""

    variable: ir.Var | ir.ArrayVar
    kind: SlotKind
    argument: int = 0
    axis: int = 0


class Comment(ir.Stmt):
    text: str
    span: Span = NOWHERE

    def declare(self) -> ir.Effects:
        return ir.Effects()


class Printf(ir.Stmt):
    format: str
    values: tuple[ir.Expr, ...]
    span: Span = NOWHERE

    def declare(self) -> ir.Effects:
        return ir.Effects(prints=True)


class Program(ir.Node):
    name: str
    slots: tuple[Slot, ...]
    allocations: tuple[ir.Allocation, ...]
    body: tuple[Any, ...]
    block_size: int
    read_only: frozenset[str]  # pointers whose memory does not change during the launch
    unwritten: frozenset[str]  # pointers that the kernel never stores through
    aligned: frozenset[str]  # allocations that vector accesses or other types are laid over
    rising: Mapping[ir.For, bool] = field(default_factory=dict)  # the loops whose direction is known

    @property
    def needs_bounds(self) -> bool:
        """A block has 65,536 registers and a thread may take 255, so the compiler must be told of a large block."""
        return self.block_size > 256

    @property
    def cooperative(self) -> bool:
        return any(isinstance(node, ir.Barrier) and node.scope == "grid" for node in ir.walk(*self.body))


def helper(name: str, arity: int, spelling: str | None = None, rule: Any = "arithmetic") -> Op:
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


def rebuild(node: AnyNode, change: Callable[[Any], Any]) -> AnyNode:
    """A copy of `node` with `change` applied to each child. A child may become a list, which is spliced in."""
    changes: dict[str, Any] = {}
    for name in (each.name for each in fields(node)):  # type: ignore[arg-type]
        value = getattr(node, name)
        if isinstance(value, ir.Node):
            changes[name] = change(value)
        elif isinstance(value, tuple):
            changes[name] = spliced(change(item) if isinstance(item, ir.Node) else item for item in value)
    return replace(node, **changes) if changes else node  # type: ignore[type-var]


def spliced(items: Any) -> tuple[Any, ...]:
    return tuple(part for item in items for part in (item if isinstance(item, list) else [item]))


def assigned(*statements: Any) -> set[str]:
    return {target.name for node in statements_in(statements) for target in node.effects.assigns}


def mentions(*nodes: ir.Node) -> list[str]:
    """The name of every variable under `nodes`, once for each time that it is read or assigned."""
    return [node.name for node in ir.walk(*nodes) if isinstance(node, ir.Var | ir.ArrayVar)]


def unrolled_loops(program: Program) -> set[ir.For]:
    """A local array lives in registers only if every index into it is a constant, so its loops must be unrolled.
    These are the loops of known length that touch one, while the unrolled code stays of a sensible size."""
    local = {allocation.variable.name for allocation in program.allocations if allocation.space == "local"}
    chosen = set()

    def size(statement: Any) -> int:
        inside = sum(size(inner) for block in statement.effects.blocks for inner in block)
        if isinstance(statement, ir.For) and not local.isdisjoint(mentions(statement)):
            bounds = [
                int(b.value)
                for b in (statement.start, statement.stop, statement.step)
                if isinstance(b, ir.Const)
            ]
            if len(bounds) == 3 and bounds[2] and (unrolled := len(range(*bounds)) * inside) <= MAX_UNROLLED:
                chosen.add(statement)
                return unrolled
        return inside or 1

    for statement in program.body if local else ():
        size(statement)
    return chosen
