"""Control flow that C and Numba lack, rewritten as what they have; and the removal of needless variables."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.backends.emit.build import NOWHERE, apply
from optimumai.kernels.backends.emit.names import Names
from optimumai.kernels.backends.emit.program import Comment
from optimumai.kernels.ir.analysis import assigned_in, escaping_jumps, statements_in
from optimumai.kernels.ir.trees import mentions, rebuild, with_blocks


def inline_calls(body: ir.Block, names: Names) -> ir.Block:
    """Splice each helper's body in. Its `return` becomes an `else` where that will do, and otherwise a flag."""
    flat: list[ir.Stmt] = []
    for node in body:
        if isinstance(node, ir.Call):
            flat.append(Comment(re.sub(r"[^\w<>]", "_", node.name)))
            inner = _without_last_returns(inline_calls(node.body, names))
            if "return" in escaping_jumps(inner):
                done = ir.Var(names.fresh(f"{node.name}_done"), ir.BOOL)
                inner = ir.Assign(done, ir.Const(np.False_, ir.BOOL), NOWHERE), *_flagged(inner, done, False)
            flat += inner
        elif not isinstance(node, ir.Forget):  # only the sanitizer cares that a variable starts afresh
            flat.append(with_blocks(node, partial(inline_calls, names=names)))
    return tuple(flat)


def _always_returns(body: ir.Block) -> bool:
    branches = (all(map(_always_returns, node.effects.blocks)) for node in body if isinstance(node, ir.If))
    return any(node.effects.jump == "return" for node in body) or any(branches)


def _without_last_returns(body: ir.Block) -> ir.Block:
    """`body` ends its helper, so a `return` with nothing after it can go."""
    for position, node in enumerate(body):
        before, after = body[:position], body[position + 1 :]
        if isinstance(node, ir.Return):
            return before
        if isinstance(node, ir.If) and (not after or any(map(_always_returns, node.effects.blocks))):
            then, otherwise = (_without_last_returns(side + after) for side in node.effects.blocks)
            return (*before, replace(node, then=then, otherwise=otherwise))
    return body


def _flagged(body: ir.Block, done: ir.Var, in_loop: bool) -> ir.Block:
    position = next((k for k, node in enumerate(body) if "return" in escaping_jumps((node,))), None)
    if position is None:
        return body
    before, node, after = body[:position], body[position], body[position + 1 :]
    leave = (ir.Break(NOWHERE),) if in_loop else ()
    if isinstance(node, ir.Return):
        return (*before, ir.Assign(done, ir.Const(np.True_, ir.BOOL), NOWHERE), *leave)
    node = with_blocks(node, partial(_flagged, done=done, in_loop=in_loop or "break" in node.effects.ends))
    after = _flagged(after, done, in_loop)
    if in_loop:
        return (*before, node, ir.If(done, leave, (), NOWHERE), *after)
    return (*before, node, ir.If(apply("not", done), after, (), NOWHERE)) if after else (*before, node)


def outliving_counters(body: ir.Block) -> set[str]:
    """Loop variables that are also used outside their loops, as Python allows and C's `for` does not."""
    loops = [node for node in statements_in(body) if isinstance(node, ir.For)]
    outside = Counter(mentions(*body))
    for loop in loops:
        outside[loop.target.name] -= 1 + mentions(*loop.body).count(loop.target.name)
    return {loop.target.name for loop in loops if outside[loop.target.name]}


def without_unread(body: ir.Block) -> ir.Block:
    """Drop assignments that nothing reads, such as the shape of a view that is only indexed."""
    while True:
        statements = list(statements_in(body))
        reads = Counter(mentions(*body))
        reads.subtract(target.name for node in statements for target in node.effects.assigns)
        plain = (node for node in statements if node.effects == ir.Effects(assigns=node.effects.assigns))
        unread = {node for node in plain if (names := assigned_in(node)) and not any(map(reads.get, names))}
        if not unread:
            return body
        body = _without(body, unread)


def _without(body: ir.Block, unwanted: set[ir.Stmt]) -> ir.Block:
    return tuple(with_blocks(it, partial(_without, unwanted=unwanted)) for it in body if it not in unwanted)


def without_copies(body: ir.Block) -> ir.Block:
    """`t = f(); x = t` as `x = f()`. Unpacking a tuple, or returning from a helper, leaves many of these."""
    uses = Counter(mentions(*body))

    def merged(block: ir.Block) -> ir.Block:
        kept: list[ir.Stmt] = []
        for node in block:
            match node:
                case ir.Assign(value=ir.Var(name=old)) if uses[old] == 2 and _renamed(kept, old, node.target):
                    continue
            kept.append(with_blocks(node, merged))
        return tuple(kept)

    return merged(body)


def _renamed(earlier: list[ir.Stmt], old: str, new: ir.Var) -> bool:
    """Make the statement that sets `old` set `new`, if only loads and assignments of other numbers follow it."""
    for position in reversed(range(len(earlier))):
        node, effects = earlier[position], earlier[position].effects
        targets = {target.name for target in effects.assigns if isinstance(target, ir.Var)}
        if not targets or effects.write or effects.meets or effects.blocks:
            return False
        if old in targets and new.name not in targets:
            earlier[position] = rebuild(node, lambda child: new if mentions(child) == [old] else child)
            return True
        if new.name in mentions(node):
            return False
    return False
