"""Which values can each integer take? Interval analysis, from bounds on the launch's sizes.

Indices are 64-bit in the IR, but a GPU's registers and integer units are 32-bit. This analysis is the proof that lets
an index be narrowed. It follows branches (`if i < n` bounds `i`) and goes round each loop until nothing grows.
It knows nothing of the contents of arrays, nor of relations between two variables.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.backends.emit.program import assigned
from optimumai.kernels.ir.analysis import statements_in


class Range(NamedTuple):
    low: int
    high: int

    def __or__(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high


@cache
def range_of(dtype: np.dtype) -> Range:
    return Range(0, 1) if dtype == ir.BOOL else Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def bucket(value: int) -> Range:
    """The values between the powers of two around `value`, so that one proof serves many launches."""
    if value < 0:
        low, high = bucket(-value)
        return Range(-high, -low)
    high = 1 << (value - 1).bit_length()
    return Range(high // 2 + 1, high) if value else Range(0, 0)


def _corners(function: Callable[[int, int], int], left: Range, right: Range) -> Range:
    values = [function(a, b) for a in left for b in right]
    return Range(min(values), max(values))


def _floordiv(left: Range, right: Range) -> Range:
    if right.low > 0:
        return _corners(operator.floordiv, left, right)
    largest = max(-left.low, left.high)
    return Range(0 if min(left.low, right.low) >= 0 else -largest, largest)


def _mod(left: Range, right: Range) -> Range:
    high = max(right.high - 1, 0)
    return Range(min(right.low + 1, 0), min(high, left.high) if left.low >= 0 else high)


def _and(left: Range, right: Range) -> Range:
    limits = [side.high for side in (left, right) if side.low >= 0]
    return Range(0, min(limits)) if limits else _bits(left, right)


def _bits(left: Range, right: Range) -> Range:
    top = 1 << max(value.bit_length() for value in (*left, *right))
    return Range(0 if min(left.low, right.low) >= 0 else -top, top - 1)


def _shift(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range | None]:
    return lambda value, count: _corners(function, value, count) if count.within(Range(0, 63)) else None


def _from_end(index: Range, length: Range) -> Range:
    return (
        index if index.low >= 0 else Range(min(index.low + length.low, 0), max(index.high, length.high - 1))
    )


# The exact result's range, before it is wrapped to its type. An operation that is missing here can give anything.
RULES: dict[str, Callable[..., Range | None]] = {
    "add": lambda a, b: Range(a.low + b.low, a.high + b.high),
    "sub": lambda a, b: Range(a.low - b.high, a.high - b.low),
    "mul": lambda a, b: _corners(operator.mul, a, b),
    "neg": lambda a: Range(-a.high, -a.low),
    "abs": lambda a: Range(max(a.low, -a.high, 0), max(-a.low, a.high)),
    "min": lambda a, b: _corners(min, a, b),
    "max": lambda a, b: _corners(max, a, b),
    "floordiv": _floordiv,
    "mod": _mod,
    "and": _and,
    "or": _bits,
    "xor": _bits,
    "lshift": _shift(operator.lshift),
    "rshift": _shift(operator.rshift),
    "from_end": _from_end,
}

_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
# A bound that is still growing in a loop jumps to the next of these, so that the analysis ends.
_STOPS = (0, 2**10, 2**20, 2**30, 2**31 - 1, 2**62)

State = dict[str, Range]  # None in its place: no thread gets here
UNSET = Range(0, 0)  # generated code starts every variable at zero


def _join(*states: State | None) -> State | None:
    reached = [state for state in states if state is not None]
    if len(reached) < 2:
        return reached[0] if reached else None
    first, *others = reached
    joined = dict(first)
    for state in others:
        for name in joined.keys() | state.keys():
            old, new = joined.get(name, UNSET), state.get(name, UNSET)
            joined[name] = old if old is new else old | new
    return joined


def _widened(old: Range, new: Range) -> Range:
    low = old.low if new.low >= old.low else next((-stop for stop in _STOPS if -stop <= new.low), -(2**63))
    high = old.high if new.high <= old.high else next((stop for stop in _STOPS if stop >= new.high), 2**64)
    return Range(low, high)


class Ranges:
    """`given` bounds the parameters and ids by name."""

    def __init__(self, body: tuple[Any, ...], given: Mapping[str, Range]) -> None:
        self.held: State = dict(given)  # everything that each variable ever holds
        self.overflows: set[ir.Expr] = set()  # operations whose exact result may not fit their type
        self._given = given
        self._values: dict[ir.Expr, Range] = {}
        self._heads: dict[ir.Node, State] = {}
        self._exits: list[dict[type, State | None]] = []
        self._block(body, dict(given))
        for node in statements_in(body):  # even one that no thread reaches writes its target's whole type
            if not isinstance(node, ir.Assign | ir.For):
                self._overwrite(node, {})

    def __getitem__(self, expr: ir.Expr) -> Range:
        """Every value that an integer expression can have where it stands."""
        values = self._values.get(expr, range_of(expr.type))
        if isinstance(expr, ir.Var):
            held = self.held.get(expr.name, UNSET) | UNSET
            return Range(max(values.low, held.low), min(values.high, held.high))
        return values

    def _value(self, expr: Any, state: State) -> Range | None:
        exact = self._exact(expr, state)
        if not isinstance(expr, ir.Expr) or expr.type.kind not in "biu":
            return None
        if exact is None or not exact.within(range_of(expr.type)):
            exact = range_of(expr.type)
            self.overflows.add(expr)
        self._values[expr] = self._values.get(expr, exact) | exact
        return exact

    def _exact(self, expr: Any, state: State) -> Range | None:
        match expr:
            case ir.Const():
                return Range(int(expr.value), int(expr.value)) if expr.type.kind in "biu" else None
            case ir.Var() if expr.type.kind in "biu":
                held, possible = state.get(expr.name, UNSET), range_of(expr.type)
                return Range(max(held.low, possible.low), min(held.high, possible.high))
            case ir.Id():
                return self._given[expr.name]
            case ir.Select():
                self._value(expr.condition, state)
                then = self._value(expr.then, self._assume(expr.condition, True, state) or state)
                otherwise = self._value(expr.otherwise, self._assume(expr.condition, False, state) or state)
                return then and otherwise and then | otherwise
        operands = [self._value(child, state) for child in ir.children(expr)]
        if isinstance(expr, ir.Cast):
            return operands[0]
        if isinstance(expr, ir.Apply) and expr.op.name in RULES and all(operands):
            return RULES[expr.op.name](*operands)
        return None

    def _assume(self, condition: ir.Expr, truth: bool, state: State | None) -> State | None:
        """`state` where `condition`, which has been evaluated, is `truth`."""
        match condition:
            case _ if state is None:
                return None
            case ir.Const():
                return state if bool(condition.value) == truth else None
            case ir.Apply() if condition.op.name == "not":
                return self._assume(condition.args[0], not truth, state)
            case ir.Select():
                sides = (True, condition.then), (False, condition.otherwise)
                reached = ((taken, self._assume(side, truth, state)) for taken, side in sides)
                return _join(*(self._assume(condition.condition, taken, there) for taken, there in reached))
            case ir.Apply() if condition.op.name in _NEGATED and condition.args[0].type.kind in "iu":
                relation = condition.op.name if truth else _NEGATED[condition.op.name]
                left, right = condition.args
                return self._bounded(
                    right, _MIRRORED[relation], left, self._bounded(left, relation, right, state)
                )
        return state

    def _bounded(self, subject: ir.Expr, relation: str, bound: ir.Expr, state: Any) -> State:
        while isinstance(subject, ir.Cast) and subject not in self.overflows:
            subject = subject.value
        if not isinstance(subject, ir.Var):
            return state
        (low, high), other = state.get(subject.name, UNSET), self._values[bound]
        if relation in ("lt", "le", "eq"):
            high = min(high, other.high - (relation == "lt"))
        if relation in ("gt", "ge", "eq"):
            low = max(low, other.low + (relation == "gt"))
        # A branch that this launch cannot take is analysed all the same, so that it is emitted as readably.
        return {**state, subject.name: Range(low, high)} if low <= high else state

    def _block(self, body: tuple[Any, ...], state: State | None) -> State | None:
        for statement in body:
            if state is not None:
                state = self._statement(statement, state)
        return state

    def _statement(self, node: Any, state: State) -> State | None:
        match node:
            case ir.Assign():
                return self._assign(node.target, self._value(node.value, state), state)
            case ir.If():
                self._value(node.condition, state)
                then = self._block(node.then, self._assume(node.condition, True, state))
                return _join(then, self._block(node.otherwise, self._assume(node.condition, False, state)))
            case ir.While() | ir.For():
                return self._loop(node, state)
            case ir.Break() | ir.Continue():
                self._exits[-1][type(node)] = _join(self._exits[-1][type(node)], state)
                return None
            case ir.Return():
                return None
        for operand in node.operands:
            self._value(operand, state)
        return self._overwrite(node, state)

    def _overwrite(self, node: Any, state: State) -> State:
        for target in node.effects.assigns:
            if isinstance(target, ir.Var) and target.type.kind in "biu":
                state = self._assign(target, range_of(target.type), state)
        return state

    def _assign(self, target: ir.Var, values: Range | None, state: State) -> State:
        if values is None:
            return state
        self.held[target.name] = self.held.get(target.name, values) | values
        return {**state, target.name: values}

    def _loop(self, loop: ir.While | ir.For, entry: State) -> State | None:
        changing = assigned(*loop.body)
        counter = self._counter(loop, entry) if isinstance(loop, ir.For) else None
        # Starting from the last visit's result keeps nested loops from costing exponential time.
        head = dict(entry)
        for name, values in self._heads.get(loop, {}).items():
            head[name] = head.get(name, UNSET) | values
        rounds = 0
        while True:
            if isinstance(loop, ir.For):
                inside, done = self._assign(loop.target, counter, head), head
            else:
                self._value(loop.condition, head)
                inside, done = (self._assume(loop.condition, truth, head) for truth in (True, False))  # type: ignore[assignment]
            self._exits.append({ir.Break: None, ir.Continue: None})
            end = self._block(loop.body, inside)
            exits = self._exits.pop()
            again = _join(end, exits[ir.Continue]) or {}
            grown = [
                name for name in changing & again.keys() if not again[name].within(head.get(name, UNSET))
            ]
            if not grown:
                self._heads[loop] = {name: head[name] for name in changing & head.keys()}
                return _join(done, exits[ir.Break])
            merge = _widened if rounds else operator.or_
            head = head | {name: merge(head.get(name, UNSET), again[name]) for name in grown}
            rounds += 1

    def _counter(self, loop: ir.For, state: State) -> Range:
        start, stop, step = (
            self._value(bound, state) or UNSET for bound in (loop.start, loop.stop, loop.step)
        )
        low = start.low if step.low >= 0 else min(start.low, stop.low + 1)
        high = start.high if step.high <= 0 else max(start.high, stop.high - 1)
        # C's counter takes one step past the last value.
        self._assign(loop.target, Range(low + min(step.low, 0), high + max(step.high, 0)), state)
        return Range(low, high)
