"""The graph: every operator is lowered to a few kinds of node.

leaf       an input, a constant, a literal number, or each element's own position
view       another way to index its inputs; it computes nothing
map        one formula for each element, over inputs of the node's own shape
reduce     the sum, maximum or minimum along the last axis
contract   a batch of matrix products
attention  softmax(q kᵀ) v, kept whole so that the scores need never be stored
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from optimumai.graph.errors import GraphError
from optimumai.graph.ir.index import Index, Indices, flatten, unflatten
from optimumai.kernels.backends.arrays import GpuArray

AnyArray = np.ndarray | GpuArray
Kind = Literal["leaf", "view", "map", "reduce", "contract", "attention"]


class Map(NamedTuple):
    formula: str  # in the kernel language
    types_like: np.ufunc | None = np.exp  # whose promotion rule it follows
    free: bool = False  # part of loading a narrow value, so never worth a kernel


_BINARY = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**", "floor_divide": "//"}
_BINARY |= {"remainder": "%", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "equal": "=="}
_BINARY |= {"not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
MATH = "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tanh isnan isinf".split()

MAPS = {
    **{name: Map(f"{{0}} {sign} {{1}}", getattr(np, name)) for name, sign in _BINARY.items()},
    **{name: Map(f"math.{name}({{0}})", getattr(np, name)) for name in MATH},
    "negative": Map("-{0}", np.negative),
    "absolute": Map("abs({0})", np.absolute),
    "square": Map("{0} * {0}", np.square),
    "maximum": Map("np.maximum({0}, {1})", np.maximum),
    "minimum": Map("np.minimum({0}, {1})", np.minimum),
    "logical_not": Map("not {0}", np.logical_not),
    "logical_and": Map("bool({0}) and bool({1})", np.logical_and),
    "logical_or": Map("bool({0}) or bool({1})", np.logical_or),
    "erf": Map("math.erf({0})"),
    "rsqrt": Map("1 / math.sqrt({0})"),
    "sigmoid": Map("1 / (1 + math.exp(-{0}))"),
    "silu": Map("{0} / (1 + math.exp(-{0}))"),
    "gelu": Map("0.5 * {0} * (1 + math.erf({0} * math.sqrt(0.5)))"),
    "gelu_tanh": Map(
        "0.5 * {0} * (1 + math.tanh(math.sqrt(2 / math.pi) * ({0} + 0.044715 * {0} * {0} * {0})))"
    ),
    "where": Map("{1} if {0} else {2}", None),
    "cast": Map("{type}({0})", None),
    "widen": Map("{type}({0})", None, free=True),
    "nibble": Map("({0} >> 4 * {1} & 15) - 8", None, free=True),
    "dequantize": Map("{0} * {1}", None, free=True),
}


@dataclass(frozen=True, eq=False)
class Origin:
    """One call of an operator in the traced function."""

    name: str
    file: str = ""
    line: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    kind: Kind
    op: str
    shape: tuple[int, ...]
    dtype: np.dtype
    inputs: tuple[Node, ...] = ()
    detail: Any = None  # the op's parameters; an input's or constant's name; a literal's value
    origin: Origin = Origin("")
    data: AnyArray | None = None  # a constant's array
    plain: Node | None = None  # attention, spelt out in the other kinds

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_array(self) -> bool:
        """Whether it is in memory before any kernel runs."""
        return self.op in ("input", "constant")

    @property
    def is_free(self) -> bool:
        return self.kind == "view" or (self.kind == "map" and MAPS[self.op].free)

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


def sources(node: Node, place: Indices) -> list[Indices]:
    """Where each input of a view or a map is read, for the element at `place`."""
    shape = node.inputs[0].shape
    match node.op if node.kind == "view" else "map":
        case "reshape":
            return [unflatten(flatten(place, node.shape), shape)]
        case "transpose":
            return [tuple(place[node.detail.index(axis)] for axis in range(len(shape)))]
        case "broadcast":
            kept = place[len(place) - len(shape) :]
            return [tuple(i if length > 1 else Index() for i, length in zip(kept, shape, strict=True))]
        case "slice":
            return [tuple(i * step + start for i, (start, step) in zip(place, node.detail, strict=True))]
        case "pad":
            return [tuple(i + -before for i, before in zip(place, node.detail[0], strict=True))]
        case "window":  # the new last axis runs through a window; they start `stride / per` apart
            axis, stride, per, dilation = node.detail
            return [_with(place[:-1], axis, place[axis] * stride // per + place[-1] * dilation)]
        case "concat":
            axis, starts = node.detail
            return [_with(place, axis, place[axis] + -start) for start in starts]
    return [place] * len(node.inputs)


def _with(place: Indices, axis: int, index: Index) -> Indices:
    return (*place[:axis], index, *place[axis + 1 :])


def wide(dtype: np.dtype) -> np.dtype:
    """The type that a kernel computes in."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32 if is_float(dtype) else np.int32)


def is_float(dtype: np.dtype) -> bool:
    return "float" in dtype.name  # bfloat16 and the 8-bit floats have no kind of their own


def checked_dtype(given: DTypeLike) -> np.dtype:
    dtype = np.dtype(given)
    if dtype.itemsize > 8 or not (dtype.kind in "biu" or is_float(dtype)):
        raise GraphError(f"a compiled function works on real numbers and bools, not on {dtype}")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def neutral(op: str, dtype: np.dtype) -> float:
    """The value that does not change a "sum", a "max" or a "min"."""
    if op == "sum":
        return dtype.type(0).item()
    if is_float(dtype):
        return -math.inf if op == "max" else math.inf
    return op == "min" if dtype.kind == "b" else np.iinfo(dtype).min if op == "max" else np.iinfo(dtype).max


class Graph:
    """What `outputs` need, in an order that can be run, with repeated work merged."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], optimize: bool = True) -> None:
        def needs(node: Node) -> tuple[Node, ...]:
            return (node.plain,) if node.plain and not optimize else node.inputs

        merged: dict[Node, Node] = {}
        known: dict[Hashable, Node] = {}
        for node in _in_order(outputs, needs):
            operands = tuple(merged[source] for source in needs(node))
            if node.plain and not optimize:
                merged[node] = operands[0]
            elif node.is_array:
                merged[node] = known[node] = node
            else:
                key = node.op, node.shape, node.dtype, operands, repr(node.detail)
                merged[node] = known.setdefault(key, replace(node, inputs=operands, plain=None))
        self.inputs, self.optimize = list(inputs), optimize
        self.nodes = list(known.values())
        self.constants = {node: node.data for node in self.nodes if node.data is not None}
        self.outputs: list[Node] = []
        for node in map(merged.__getitem__, outputs):
            if node.is_array or node in self.outputs:  # each result gets memory of its own
                node = Node("view", "reshape", node.shape, node.dtype, (node,), origin=Origin("copy"))
                self.nodes.append(node)
            self.outputs.append(node)
        self.users: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for source in node.inputs:
                self.users[source].append(node)

    def __repr__(self) -> str:
        names = {node: f"%{number}" for number, node in enumerate(self.nodes)}
        lines = []
        for node in self.nodes:
            operands = [names[source] for source in node.inputs]
            operands += [repr(node.detail)] * (node.detail is not None)
            call = f"{names[node]} = {node.op}({', '.join(operands)})"
            lines.append(f"{call:<48} {node!r:<24} {node.origin.name}".rstrip())
        return "\n".join([*lines, f"return {', '.join(names[node] for node in self.outputs)}"])


def _in_order(outputs: Sequence[Node], needs: Callable[[Node], Sequence[Node]]) -> list[Node]:
    """Each node after those that it needs. No recursion, as a graph may be thousands of nodes deep."""
    done: dict[Node, None] = {}
    pending = list(reversed(outputs))
    while pending:
        if missing := [source for source in needs(pending[-1]) if source not in done]:
            pending += reversed(missing)
        else:
            done[pending.pop()] = None
    return list(done)
