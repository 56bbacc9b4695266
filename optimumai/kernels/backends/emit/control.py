"""Control flow that C and Numba lack, rewritten as what they have; and the removal of needless variables."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.backends.emit.names import Names
from optimumai.kernels.backends.emit.program import NOWHERE, Comment, apply, mentions, rebuild
from optimumai.kernels.ir.analysis import statements_in

Statements = tuple[Any, ...]


def inline_calls(body: Statements, names: Names) -> Statements:
    """Splice each helper's body in. Its `return` becomes an `else` where that will do, and otherwise a flag."""

    def visit(node: Any) -> Any:
        if isinstance(node, ir.If | ir.While | ir.For):
            return rebuild(node, visit)
        if isinstance(node, ir.Forget):  # only the sanitizer cares that a variable starts afresh
            return []
        if not isinstance(node, ir.Call):
            return node
        inner = _without_last_returns(inline_calls(node.body, names))
        if _returns(*inner):
            done = ir.Var(names.fresh(f"{node.name}_done"), ir.BOOL)
            inner = (ir.Assign(done, ir.Const(np.False_, ir.BOOL), NOWHERE), *_flagged(inner, done, False))
        return [Comment(re.sub(r"[^\w<>]", "_", node.name)), *inner]

    return rebuild(ir.Call("", body, NOWHERE), visit).body


def _returns(*statements: Any) -> bool:
    return any(isinstance(node, ir.Return) for node in statements_in(statements))


def _always_returns(body: Statements) -> bool:
    return any(
        isinstance(node, ir.Return)
        or (isinstance(node, ir.If) and _always_returns(node.then) and _always_returns(node.otherwise))
        for node in body
    )


def _without_last_returns(body: Statements) -> Statements:
    """`body` ends its helper, so a `return` with nothing after it can go."""
    for position, node in enumerate(body):
        before, after = body[:position], body[position + 1 :]
        if isinstance(node, ir.Return):
            return before
        if isinstance(node, ir.If) and (
            not after or _always_returns(node.then) or _always_returns(node.otherwise)
        ):
            then, otherwise = (_without_last_returns(side + after) for side in (node.then, node.otherwise))
            return (*before, replace(node, then=then, otherwise=otherwise))
    return body


def _flagged(body: Statements, done: ir.Var, in_loop: bool) -> Statements:
    position = next((position for position, node in enumerate(body) if _returns(node)), None)
    if position is None:
        return body
    before, node, after = body[:position], body[position], body[position + 1 :]
    leave = (ir.Break(NOWHERE),) if in_loop else ()
    if isinstance(node, ir.Return):
        return (*before, ir.Assign(done, ir.Const(np.True_, ir.BOOL), NOWHERE), *leave)
    if isinstance(node, ir.If):
        node = replace(
            node, then=_flagged(node.then, done, in_loop), otherwise=_flagged(node.otherwise, done, in_loop)
        )
    else:
        node = replace(node, body=_flagged(node.body, done, True))
    after = _flagged(after, done, in_loop)
    if in_loop:
        return (*before, node, ir.If(done, leave, (), NOWHERE), *after)
    return (*before, node, ir.If(apply("not", done), after, (), NOWHERE)) if after else (*before, node)


def outliving_counters(body: Statements) -> set[str]:
    """Loop variables that are also used outside their loops, as Python allows and C's `for` does not."""
    loops = [node for node in statements_in(body) if isinstance(node, ir.For)]
    outside = Counter(mentions(*body))
    for loop in loops:
        outside[loop.target.name] -= 1 + mentions(*loop.body).count(loop.target.name)
    return {loop.target.name for loop in loops if outside[loop.target.name]}


def without_unread(body: Statements) -> Statements:
    """Drop assignments that nothing reads, such as the shape of a view that is only indexed."""
    while True:
        statements = list(statements_in(body))
        reads = Counter(mentions(*body))
        reads.subtract(target.name for node in statements for target in node.effects.assigns)
        unread = {
            node
            for node in statements
            if isinstance(node, ir.Assign | ir.Bind) and not reads[node.target.name]
        }
        if not unread:
            return body
        body = _without(ir.Call("", body, NOWHERE), unread).body


def _without(node: Any, unwanted: set[Any]) -> Any:
    if isinstance(node, ir.If | ir.While | ir.For | ir.Call):
        return rebuild(node, lambda child: _without(child, unwanted))
    return [] if node in unwanted else node


def without_copies(body: Statements) -> Statements:
    """`t = f(); x = t` as `x = f()`. Unpacking a tuple, or returning from a helper, leaves many of these."""
    uses = Counter(mentions(*body))

    def merged(block: Statements) -> Statements:
        kept: list[Any] = []
        for node in block:
            if isinstance(node, ir.If):
                kept.append(replace(node, then=merged(node.then), otherwise=merged(node.otherwise)))
            elif isinstance(node, ir.While | ir.For):
                kept.append(replace(node, body=merged(node.body)))
            elif not (_is_copy(node) and uses[node.value.name] == 2 and _retargeted(kept, node)):
                kept.append(node)
        return tuple(kept)

    return merged(body)


def _is_copy(node: Any) -> bool:
    return isinstance(node, ir.Assign) and isinstance(node.value, ir.Var)


def _retargeted(earlier: list[Any], copy: Any) -> bool:
    for position in reversed(range(len(earlier))):
        node = earlier[position]
        if not isinstance(node, ir.Assign | ir.VectorLoad):
            return False
        names = [target.name for target in node.effects.assigns]
        if copy.value.name in names and copy.target.name not in names:
            targets = tuple(
                copy.target if old.name == copy.value.name else old for old in node.effects.assigns
            )
            changes: Any = {"target": targets[0]} if isinstance(node, ir.Assign) else {"targets": targets}
            earlier[position] = replace(node, **changes)
            return True
        if copy.target.name in mentions(node):
            return False
    return False
