"""Python's functions that make or consume iterables: `range`, `zip`, `sum`, `max` and the like."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from optimumai.kernels import ir
from optimumai.kernels.frontends.python.core import arrays, control, sequences
from optimumai.kernels.frontends.python.core.arithmetic import apply, number, truth, whole
from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.inputs import known_integer
from optimumai.kernels.frontends.python.core.values import (
    Array,
    Items,
    ListLiteral,
    Range,
    Scalar,
    Value,
    describe,
)

Handler = Callable[..., Value]


def _range(b: Builder, first: Value, stop: Value = None, step: Value = None, /) -> Range:
    given = (b.integer(0), first) if stop is None else (first, stop)
    bounds = [whole(b, x, "an argument of range()") for x in (*given, b.integer(1) if step is None else step)]
    if bounds[2].constant == 0:
        raise b.mistake("the step of range() must not be zero")
    return Range(*bounds)


def _len(b: Builder, x: Value, /) -> Scalar:
    if isinstance(x, Array):
        return arrays.length(b, x)
    if isinstance(x, Range):
        return control.items_of(b, x).length
    if isinstance(x, tuple | dict | str):
        return b.integer(len(x))
    raise b.mistake(f"{describe(x)} has no len()")


def _enumerate(b: Builder, iterable: Value, start: Value = None) -> Items:
    items = control.items_of(b, iterable)
    first = b.integer(0) if start is None else b.freeze(whole(b, start, "the start of enumerate()"))
    return Items(
        items.length, lambda k: (apply(b, "add", k, first), items.item(k)), items.unrolled, items.sources
    )


def _zip(b: Builder, first: Value, /, *others: Value, strict: Value = None) -> Items:
    every = [control.items_of(b, iterable) for iterable in (first, *others)]
    lengths = b.once(tuple(items.length for items in every))
    if strict is not None and known_integer(b, strict, "`strict`"):
        for length in lengths[1:]:
            b.emit(
                ir.Assert(
                    apply(b, "eq", length, lengths[0]).expr, ("zip()'s arguments differ in length",), b.span
                )
            )
    shortest = reduce(lambda x, y: apply(b, "min", x, y), lengths)
    return Items(
        shortest,
        lambda k: tuple(items.item(k) for items in every),
        any(x.unrolled for x in every),
        sum((x.sources for x in every), ()),
    )


def _reversed(b: Builder, iterable: Value, /) -> Items:
    items = control.items_of(b, iterable)
    length = b.integer(control.unrolled_length(b, items)) if items.unrolled else b.freeze(items.length)
    last = b.once(apply(b, "sub", length, b.integer(1)))
    return Items(length, lambda k: items.item(apply(b, "sub", last, k)), items.unrolled, items.sources)


def _list(b: Builder, iterable: Value = (), /) -> Value:
    def copied(item: Value) -> Value:
        return item if isinstance(item, Array) else b.freeze(item)

    return ListLiteral(map(copied, sequences.as_tuple(b, iterable)))


def _is_written_out(iterable: Value) -> bool:
    return isinstance(iterable, tuple) and not isinstance(iterable, Range) and len(iterable) <= 32


def _total(name: str, identity: int) -> Handler:
    def handler(b: Builder, iterable: Value, /, start: Value = None) -> Value:
        start = b.integer(identity) if start is None else start
        if _is_written_out(iterable):
            return reduce(lambda x, y: apply(b, name, x, y), iterable, start)
        total = b.variables.hidden("total")
        b.variables.define(total, start)

        def add(item: control.Body) -> None:
            value = item()
            b.variables.define(total, apply(b, name, b.variables.read(total), value))

        sequences.each(b, iterable, [total], add)
        return control.take(b, total)

    return handler


def _extreme(name: str) -> Handler:
    def handler(
        b: Builder, first: Value, /, *others: Value, default: Value = None, key: Value = None
    ) -> Value:
        iterable = (first, *others) if others else first
        if key is not None:
            raise b.unsupported(f"{name}() takes no `key` in a kernel", "Keep the best so far in a loop.")
        if isinstance(iterable, Scalar):
            raise b.mistake(f"{name}() of one number", f"Give two numbers or more, as in {name}(x, 0.0).")
        if _is_written_out(iterable) and iterable:
            return reduce(lambda x, y: apply(b, name, x, y), iterable)
        best, found = b.variables.hidden("best"), b.variables.hidden("found")
        position, first_read = len(b.statements), len(b.variables.read_joins)
        b.variables.define(found, b.constant(False))
        if default is not None:
            b.variables.define(best, default)

        def compare(item: control.Body) -> None:
            value = b.once(number(b, item(), f"{name}()"))
            kept = control.choose(
                b,
                b.variables.read(found),
                lambda: apply(b, name, b.variables.read(best), value),
                lambda: value,
            )
            b.variables.define(best, kept)
            b.variables.define(found, b.constant(True))

        sequences.each(b, iterable, [best, found], compare)
        if best not in b.variables.bindings:
            raise b.mistake(f"{name}() of nothing", "Give it a `default=`.")
        result = control.take(b, best)
        b.variables.unset_again(position, first_read, lambda each: each == best)
        return result

    return handler


def _quantifier(is_all: bool) -> Handler:
    def handler(b: Builder, iterable: Value, /) -> Value:
        verdict = b.variables.hidden("verdict")
        b.variables.define(verdict, b.constant(is_all))

        def test(item: control.Body) -> None:
            so_far = b.variables.read(verdict)
            b.variables.define(verdict, control.short_circuit(b, so_far, lambda: truth(b, item()), is_all))

        sequences.each(b, iterable, [verdict], test)
        return control.take(b, verdict)

    return handler


FUNCTIONS: dict[Any, Handler] = {
    all: _quantifier(True),
    any: _quantifier(False),
    enumerate: _enumerate,
    len: _len,
    list: _list,
    max: _extreme("max"),
    min: _extreme("min"),
    range: _range,
    reversed: _reversed,
    sum: _total("add", 0),
    tuple: lambda b, iterable=(), /: sequences.as_tuple(b, iterable),
    zip: _zip,
    math.prod: _total("mul", 1),
}
