"""Syntax that Numba treats in its own way: constants that Python folds first, and what it refuses."""

from __future__ import annotations

import ast

from optimumai.kernels.frontends.python.core.arithmetic import apply
from optimumai.kernels.frontends.python.core.builder import Handler, IRBuilder, SyntaxHandlers
from optimumai.kernels.frontends.python.core.scalars import Scalar
from optimumai.kernels.frontends.python.core.values import Array, Value
from optimumai.kernels.frontends.python.numba import functions, refusals
from optimumai.kernels.frontends.python.numba.conversions import refusal, refuse
from optimumai.kernels.frontends.python.operators import OPERATORS, python_function
from optimumai.kernels.frontends.python.syntax import expressions

_MAX_FOLDED_BITS = 128  # Python itself folds no larger integer
_MAX_FOLDED_DEPTH = 32


def _folded(node: ast.expr, depth: int = 0) -> complex | None:
    """The number that Python's compiler puts in place of arithmetic on literals, or None. So `4 * 8` is a
    literal to Numba, and `2 ** -1` is 0.5, though neither would be with a name in it."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, int | float | complex) else None
    if not isinstance(node, ast.BinOp | ast.UnaryOp) or depth > _MAX_FOLDED_DEPTH:
        return None
    if (name := OPERATORS.get(type(node.op))) is None:
        return None
    operands: list[complex] = []
    for part in [node.right, node.left] if isinstance(node, ast.BinOp) else [node.operand]:
        if (operand := _folded(part, depth + 1)) is None:
            return None
        operands.insert(0, operand)
    if name in ("pow", "lshift") and abs(operands[1]) > _MAX_FOLDED_BITS:
        return None
    try:
        value = python_function(name)(*operands)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return None if isinstance(value, int) and value.bit_length() > _MAX_FOLDED_BITS else value


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _arithmetic(b: IRBuilder, node: ast.BinOp | ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.UAdd):
        return functions.positive(b, b.evaluate(node.operand))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and _is_text(node.left):
        raise refusal(b, *refusals.NO_TEXT)
    value = _folded(node)
    return NotImplemented if value is None else b.constant(value)


def _loop(b: IRBuilder, node: ast.For) -> Value:
    b.made["looped over", node.iter] = True
    return NotImplemented


def _comparison(b: IRBuilder, node: ast.Compare) -> Value:
    op, last = node.ops[-1], node.comparators[-1]
    if isinstance(op, ast.In | ast.NotIn):
        b.made["searched", last] = True
    if len(node.ops) > 1 or not isinstance(op, ast.Is | ast.IsNot):
        return NotImplemented
    if not isinstance(last, ast.Attribute | ast.Subscript):
        return NotImplemented
    # In `mode is Mode.ADD` both sides are numbers by now, and Numba's `is` compares their values.
    left, right = b.evaluate_all([node.left, last])
    if isinstance(left, Scalar) and isinstance(right, Scalar) and left.dtype == right.dtype:
        return apply(b, "eq" if isinstance(op, ast.Is) else "ne", left, right)
    if isinstance(left, Array | tuple) and isinstance(right, Array | tuple):
        raise b.unsupported("the simulator cannot compare arrays or tuples with `is`")
    return b.constant((left is right) == isinstance(op, ast.Is))


def _maybe_looped_over(b: IRBuilder, node: ast.Name | ast.Tuple) -> Value:
    if ("looped over", node) not in b.made:
        return NotImplemented
    items = expressions.HANDLERS[type(node)](b, node)
    if is_mixed(items):
        reason = "a loop cannot run over a tuple whose items differ in type"
        refuse(b, reason, "Give them all one type, or wrap the tuple in literal_unroll().")
    return items


def is_mixed(items: Value) -> bool:
    return isinstance(items, tuple) and len({x.dtype for x in items if isinstance(x, Scalar | Array)}) > 1


def _list(b: IRBuilder, node: ast.List) -> Value:
    """Python turns the list in `for x in [...]` and `x in [...]` into a tuple."""
    if ("looped over", node) not in b.made and ("searched", node) not in b.made:
        refuse(b, *refusals.NO_LISTS)
    return NotImplemented


def _global(b: IRBuilder, node: ast.Global) -> None:
    """Declaring a name that is only read changes nothing."""
    for part in ast.walk(b.frame.function.source.node):
        if isinstance(part, ast.Name) and part.id in node.names and not isinstance(part.ctx, ast.Load):
            hint = "Store into an array that you pass in."
            raise refusal(b, f"a kernel cannot assign to the global `{part.id}`", hint)


def _tolerated(reason: str, hint: str) -> Handler:
    def handler(b: IRBuilder, node: ast.AST) -> Value:
        refuse(b, reason, hint)
        return NotImplemented

    return handler


def _impossible(reason: str, hint: str = "") -> Handler:
    def handler(b: IRBuilder, node: ast.AST) -> Value:
        raise refusal(b, reason, hint)

    return handler


HANDLERS: SyntaxHandlers = {
    ast.BinOp: _arithmetic,
    ast.UnaryOp: _arithmetic,
    ast.Compare: _comparison,
    ast.For: _loop,
    ast.Global: _global,
    ast.List: _list,
    ast.Name: _maybe_looped_over,
    ast.Tuple: _maybe_looped_over,
    ast.Delete: _impossible("a kernel cannot use `del`", "Remove it: variables hold no memory."),
    ast.Dict: _tolerated(*refusals.NO_DICTS),
    ast.DictComp: _impossible(*refusals.NO_DICTS),
    ast.GeneratorExp: _tolerated("a kernel cannot hold a generator", "Write a loop."),
    ast.ListComp: _tolerated("a kernel cannot hold a comprehension", "Fill a cuda.local.array in a loop."),
    ast.JoinedStr: _tolerated(*refusals.NO_TEXT),
    ast.Import: _tolerated("a kernel cannot import", "Move the import above the kernel."),
    ast.ImportFrom: _tolerated("a kernel cannot import", "Move the import above the kernel."),
    ast.Set: _impossible("a kernel cannot make a set", "Use a tuple."),
    ast.SetComp: _impossible("a kernel cannot make a set", "Use a tuple."),
    ast.Try: _impossible("a kernel cannot catch exceptions", "Test the condition with `if`."),
    ast.With: _impossible("a kernel cannot hold a `with` statement"),
    ast.Yield: _impossible(
        "a kernel cannot be a generator", "A barrier is a plain call: cuda.syncthreads()."
    ),
}
