"""One handler for each kind of expression that a kernel may contain."""

from __future__ import annotations

import ast
import builtins
import math
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.core import arrays, control, sequences
from optimumai.kernels.frontends.python.core.arithmetic import apply, negation, number, truth
from optimumai.kernels.frontends.python.core.builder import Builder, Handler
from optimumai.kernels.frontends.python.core.values import (
    UNKNOWN,
    Array,
    Frame,
    Function,
    Generator,
    Intrinsic,
    Items,
    ListLiteral,
    Range,
    Scalar,
    Symbol,
    Text,
    Value,
    describe,
    leaves,
)
from optimumai.kernels.frontends.python.library import functions, math_functions, printing
from optimumai.kernels.frontends.python.syntax import calls
from optimumai.kernels.frontends.python.unexecuted import allow_list

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.Invert: "invert",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
_MISSING_IMPORTS = {"math": "import math", "np": "import numpy as np", "cuda": "from optimumai import cuda"}
_CUDA_NAMES = {"threadIdx": "thread", "blockIdx": "block", "blockDim": "block_dim", "gridDim": "grid_dim"}


def _name(b: Builder, node: ast.Name) -> Value:
    name = node.id
    frame: Frame | None = b.frame
    while frame:
        if name in frame.names:
            if (frame.key, name) in b.variables.bindings:
                return b.variables.read((frame.key, name))
            raise errors.unset(b.span, name)
        frame = frame.parent
    try:
        thing = b.frame.function.lookup(name)
    except KeyError:
        raise errors.undefined(b.span, name, _name_hint(b, name)) from None
    return b.inputs.adopt(b, thing, name)


def _name_hint(b: Builder, name: str) -> str:
    if name in _MISSING_IMPORTS:
        return f"Add `{_MISSING_IMPORTS[name]}` above the kernel."
    context = b.dialect.context
    if name in _CUDA_NAMES:
        return f"Here it is ctx.idx.{_CUDA_NAMES[name]}." if context else f"Here it is cuda.{name}."
    if context and name in context.members:
        return f"Write ctx.{name}."
    if name == "ctx":
        return "Pass ctx to this function as an argument."
    near = errors.suggestion(name, [*b.frame.names, *b.frame.function.outer_names(), *vars(builtins)])
    return f"Write math.{name}." if hasattr(math, name) and len(name) > 2 else near


def attribute(b: Builder, owner: Value, name: str) -> Value:
    value = b.dialect.attribute(b, owner, name)
    if value is not NotImplemented:
        return value
    members: Any = ()
    if isinstance(owner, Array):
        return arrays.attribute(b, owner, name)
    if isinstance(owner, Symbol):
        value, members = owner.attribute(b, name), owner.members
    elif isinstance(owner, Scalar):
        value = math_functions.scalar_attribute(b, owner, name)
    elif isinstance(owner, dict):
        if name in owner:
            raise b.mistake(
                f"a dict has no attribute `{name}`", f'Its entries are read with brackets: ["{name}"].'
            )
        value = functions.dict_attribute(b, owner, name)
    elif isinstance(owner, tuple):
        members = getattr(owner, "_fields", ())
        value = owner[members.index(name)] if name in members else NotImplemented
    elif not isinstance(owner, Function | Intrinsic | Generator | Items | Text | str):
        return _live_attribute(b, owner, name)
    if value is not NotImplemented:
        return value
    like = list if isinstance(owner, ListLiteral) else float if isinstance(owner, Scalar) else type(owner)
    if isinstance(owner, Scalar | tuple | dict | str) and hasattr(like, name):
        hint = (
            "A list's size is fixed: make it as [0.0] * n, and assign to its elements."
            if like is list
            else ""
        )
        raise b.unsupported(f"a kernel cannot use `.{name}` of {describe(owner)}", hint)
    if isinstance(owner, Scalar) and isinstance(owner.expr, ir.Id) and name in ("x", "y", "z"):
        hint = "Flat ids have no axes. For one axis, write ctx.idx.thread.x, ctx.idx.block.x and so on."
        raise b.mistake(f"{b.quote()} asks a single number for `.{name}`", hint if b.dialect.context else "")
    listed = f"It has {', '.join(members)}." if members else ""
    raise b.mistake(f"{describe(owner)} has no attribute `{name}`", errors.suggestion(name, members, listed))


def _live_attribute(b: Builder, owner: Any, name: str) -> Value:
    try:
        if b.inputs.sealed:
            thing = allow_list.safe_attribute(owner, name, b.span)
        else:
            thing = b.inputs.attribute(b, owner, name)
    except AttributeError:
        hint = errors.suggestion(name, dir(owner))
        if isinstance(owner, ModuleType) and name in ("max", "min", "abs"):
            hint = f"Write plain {name}(...)."
        raise b.mistake(f"{describe(owner)} has no attribute `{name}`", hint) from None
    return b.inputs.adopt(b, thing, name)


def subscripted(b: Builder, node: ast.Subscript) -> list[Value]:
    """The owner and the index of a subscript. In `a[i][j]`, `a[i]` is a row even where one index is flat."""

    def owner() -> Value:
        if not isinstance(node.value, ast.Subscript) or not b.dialect.flat_indexing:
            return b.evaluate(node.value)
        return b.evaluate(node.value, row)

    def row(b: Builder, inner: ast.Subscript) -> Value:
        outer, index = subscripted(b, inner)
        return arrays.view(b, outer, index) if isinstance(outer, Array) else subscript(b, outer, index)

    return b.evaluate_all([owner, node.slice])


def subscript(b: Builder, owner: Value, index: Value) -> Value:
    value = b.dialect.subscript(b, owner, index)
    if value is not NotImplemented:
        return value
    if isinstance(owner, Array):
        return arrays.get(b, owner, index)
    if isinstance(owner, dict):
        return sequences.entry(b, owner, index)
    if isinstance(owner, Range):
        owner = sequences.as_tuple(b, owner)
    if isinstance(owner, tuple):
        return sequences.item(b, owner, index)
    raise not_indexable(b, owner)


def not_indexable(b: Builder, owner: Value) -> Exception:
    message = f"{describe(owner)} cannot be indexed"
    if isinstance(owner, Scalar) and owner.type == UNKNOWN and isinstance(owner.expr, ir.Var):
        return b.unsupported(
            f"`{owner.expr.name}` is indexed before any line has made it an array or a tuple",
            "Give it a value of that kind before the loop.",
        )
    if isinstance(owner, Scalar):
        hint = "It is a single number: use it as it is."
        if b.dialect.flat_indexing:
            hint += " One index into a 2-D array gives an element: write a[i, j], or a[i, :] for a row."
        return b.mistake(message, hint)
    if isinstance(owner, Function | Intrinsic):
        return b.mistake(message, "Call it, with parentheses.")
    if isinstance(owner, Symbol):
        return b.mistake(message, f"It has {', '.join(owner.members)}.")
    return b.unsupported(message) if hasattr(type(owner), "__getitem__") else b.mistake(message)


def binary(b: Builder, op: ast.operator, left: Value, right: Value) -> Value:
    if isinstance(op, ast.MatMult):
        raise b.unsupported(
            "a kernel cannot multiply whole matrices with `@`", "Add up the products in a loop."
        )
    name = OPERATORS[type(op)]
    if not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        if name == "add" and sequences.is_sequence(left) and sequences.is_sequence(right):
            return sequences.concatenated(b, left, right)
        for items, times in ((left, right), (right, left)):
            if name == "mul" and sequences.is_sequence(items) and isinstance(times, Scalar):
                return sequences.repeated(b, items, times)
        if isinstance(left, str | Text):
            raise b.unsupported("a kernel builds text only with f-strings", 'Write print(f"x = {x}").')
    return apply(b, name, left, right)


def _unary(b: Builder, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return negation(b, control.condition_of(b, node.operand))
    operand = b.evaluate(node.operand)
    if isinstance(node.op, ast.UAdd):
        return number(b, operand, b.quote())
    if (
        isinstance(node.op, ast.USub)
        and isinstance(node.operand, ast.Constant)
        and node.operand.value == 2**63
    ):
        return b.constant(-node.operand.value)
    return apply(b, OPERATORS[type(node.op)], operand)


def _boolean(b: Builder, node: ast.BoolOp) -> Value:
    """`and` and `or` give one of their operands, as in Python."""
    is_and = isinstance(node.op, ast.And)

    def combine(first: Value, operand: ast.expr) -> Value:
        if isinstance(first, Scalar) and first.kind == "b":
            return control.short_circuit(b, first, lambda: b.evaluate(operand), is_and)
        first = b.once(first)
        sides = (lambda: b.evaluate(operand)), (lambda: first)
        return control.choose(b, truth(b, first), *(sides if is_and else sides[::-1]))

    return reduce(combine, node.values[1:], b.evaluate(node.values[0]))


def _comparison(b: Builder, node: ast.Compare) -> Value:
    def chain(left: Value, position: int) -> Value:
        other = node.comparators[position]
        if isinstance(other, ast.Set) and isinstance(node.ops[position], ast.In | ast.NotIn):
            other = ast.copy_location(ast.Tuple(other.elts, ast.Load()), other)
        left, right = b.evaluate_all([lambda: left, other])
        if position == len(node.ops) - 1:
            return _compare(b, node.ops[position], left, right)
        right = b.once(right)
        holds = _compare(b, node.ops[position], left, right)
        return control.short_circuit(b, holds, lambda: chain(right, position + 1), is_and=True)

    return chain(b.evaluate(node.left), 0)


def _compare(b: Builder, op: ast.cmpop, left: Value, right: Value) -> Scalar:
    if isinstance(op, ast.In | ast.NotIn):
        found = _contains(b, right, left)
        return found if isinstance(op, ast.In) else negation(b, found)
    if isinstance(op, ast.Is | ast.IsNot):
        if isinstance(left, Scalar) and isinstance(right, Scalar) and left.kind == right.kind == "b":
            return apply(b, "eq" if isinstance(op, ast.Is) else "ne", left, right)
        if isinstance(left, Scalar | Array | tuple) and isinstance(right, Scalar | Array | tuple):
            raise b.unsupported("in a kernel, `is` only compares with None", "Compare numbers with `==`.")
        return b.constant(_is(b, left, right) == isinstance(op, ast.Is))
    if isinstance(op, ast.Eq | ast.NotEq) and not all(isinstance(x, Scalar) for x in (left, right)):
        equal = _equal(b, left, right)
        return equal if isinstance(op, ast.Eq) else negation(b, equal)
    if isinstance(left, tuple) and isinstance(right, tuple):
        raise b.unsupported("a kernel cannot order tuples", "Compare their items, joined with `and`.")
    return apply(b, OPERATORS[type(op)], left, right)


def _is(b: Builder, left: Value, right: Value) -> bool:
    computed = (
        leaf.join if isinstance(leaf, Array) else isinstance(leaf, Scalar) and leaf.constant is None
        for leaf in leaves((left, right))
    )
    if b.facts.mixes_none and (left is None or right is None) and any(computed):
        raise b.unsupported(
            "a kernel cannot tell at run time whether a helper gave None",
            "Return a number on every path, such as -1 for `not found`.",
        )
    return left is right


def _equal(b: Builder, left: Value, right: Value) -> Scalar:
    if isinstance(left, tuple) and isinstance(right, tuple):
        result = b.constant(len(left) == len(right))
        for x, y in zip(left, right, strict=False):
            result = control.short_circuit(b, result, lambda: _equal(b, x, y), is_and=True)  # noqa: B023
        return result
    if left is None or right is None:
        return b.constant(_is(b, left, right))
    if any(isinstance(x, Scalar | Array | Symbol) for x in (left, right)):
        if isinstance(left, str) or isinstance(right, str):
            return b.constant(False)
        return apply(b, "eq", left, right)
    if any(isinstance(x, dict | Text) for x in (left, right)):
        raise b.unsupported(f"a kernel cannot compare {describe(left)} with {describe(right)}")
    if any(isinstance(x, np.dtype) for x in (left, right)):
        left, right = (arrays.dtype_of(b, x) for x in (left, right))
    return b.constant(bool(left == right))


def _contains(b: Builder, container: Value, item: Value) -> Scalar:
    if isinstance(container, dict):
        return b.constant(sequences.static_key(b, item) in container)
    item, found = b.freeze(item), b.variables.hidden("found")
    b.variables.define(found, b.constant(False))

    def test(candidate: control.Body) -> None:
        so_far = b.variables.read(found)
        b.variables.define(
            found, control.short_circuit(b, so_far, lambda: _equal(b, item, candidate()), False)
        )

    sequences.each(b, container, [found], test)
    return control.take(b, found)


def _spread(b: Builder, nodes: list[Any]) -> list[Value]:
    """The values of a tuple's items or a call's arguments, with each `*items` written out."""
    values: list[Value] = []
    for node, value in zip(nodes, b.evaluate_all(nodes), strict=True):
        values += value if isinstance(node, ast.Starred) else [value]
    sequences.check_length(b, len(values), ())
    return values


def _call(b: Builder, node: ast.Call) -> Value:
    callee = b.evaluate(node.func)
    nodes: list[Any] = [*node.args, *(keyword.value for keyword in node.keywords)]
    if functions.takes_generator(callee) and node.args and isinstance(node.args[0], ast.ListComp):
        nodes[0] = lambda: Generator(node.args[0], b.frame)
    values = _spread(b, nodes)
    count = len(values) - len(node.keywords)
    keywords: dict[str, Value] = {}
    for keyword, value in zip(node.keywords, values[count:], strict=True):
        if keyword.arg is None and not isinstance(value, dict):
            raise b.mistake(f"`**` needs a dict, but got {describe(value)}")
        keywords |= {keyword.arg: value} if keyword.arg else value
    return calls.call(b, callee, values[:count], keywords)


def _dict(b: Builder, node: ast.Dict) -> Value:
    keys = [key for key in node.keys if key]
    if len(keys) < len(node.keys):
        raise b.unsupported("a kernel cannot merge dicts with `**`")
    values = b.evaluate_all(node.values)
    return {sequences.static_key(b, b.evaluate(key)): value for key, value in zip(keys, values, strict=True)}


def _slice(b: Builder, node: ast.Slice) -> Value:
    return slice(*b.evaluate_all(part or (lambda: None) for part in (node.lower, node.upper, node.step)))


def _conditional(b: Builder, node: ast.IfExp) -> Value:
    condition = control.condition_of(b, node.test)
    return control.choose(b, condition, lambda: b.evaluate(node.body), lambda: b.evaluate(node.orelse))


def _walrus(b: Builder, node: ast.NamedExpr) -> Value:
    if b.frame is not b.calls[-1][0]:
        raise b.unsupported("a kernel cannot use `:=` inside a comprehension")
    sequences.bind(b, (b.frame.key, node.target.id), b.evaluate(node.value))
    return b.variables.read((b.frame.key, node.target.id))


HANDLERS: dict[type, Handler] = {
    ast.Attribute: lambda b, node: attribute(b, b.evaluate(node.value), node.attr),
    ast.BinOp: lambda b, node: binary(b, node.op, *b.evaluate_all([node.left, node.right])),
    ast.BoolOp: _boolean,
    ast.Call: _call,
    ast.Compare: _comparison,
    ast.Constant: lambda b, node: b.constant(x) if isinstance(x := node.value, int | float | complex) else x,
    ast.Dict: _dict,
    ast.FormattedValue: printing.f_string_field,
    ast.GeneratorExp: lambda b, node: Generator(node, b.frame),
    ast.IfExp: _conditional,
    ast.JoinedStr: printing.f_string,
    ast.Lambda: calls.closure,
    ast.List: lambda b, node: ListLiteral(_spread(b, node.elts)),
    ast.ListComp: sequences.comprehension,
    ast.Name: _name,
    ast.NamedExpr: _walrus,
    ast.Slice: _slice,
    ast.Starred: lambda b, node: sequences.as_tuple(b, b.evaluate(node.value)),
    ast.Subscript: lambda b, node: subscript(b, *subscripted(b, node)),
    ast.Tuple: lambda b, node: tuple(_spread(b, node.elts)),
    ast.UnaryOp: _unary,
}
