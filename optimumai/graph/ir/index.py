"""Index arithmetic, kept symbolic so that a view costs no kernel.

An index is a sum of variables, quotients and remainders. Each variable knows its range, which is what lets
`(row * 8 + col) // 8` become `row`. A missed simplification costs speed or a fusion, never correctness.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, order=True)
class Term:
    """A variable, `inner // by` or `inner % by`. Its text identifies it."""

    text: str
    low: int
    high: int
    op: str = field(default="", compare=False)
    inner: Index | None = field(default=None, compare=False)
    by: int = field(default=1, compare=False)


@dataclass(frozen=True)
class Index:
    terms: tuple[tuple[Term, int], ...] = ()  # each with its factor
    offset: int = 0

    @property
    def low(self) -> int:
        return self.offset + sum(min(k * term.low, k * term.high) for term, k in self.terms)

    @property
    def high(self) -> int:
        return self.offset + sum(max(k * term.low, k * term.high) for term, k in self.terms)

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.offset + other)
        return _rejoined(_sum(self.terms + other.terms, self.offset + other.offset))

    def __mul__(self, factor: int) -> Index:
        return _sum([(term, k * factor) for term, k in self.terms], self.offset * factor)

    def __floordiv__(self, by: int) -> Index:
        whole, rest = self._split(by)
        if rest.low // by == rest.high // by:
            return whole + rest.low // by
        if (term := rest._only("//")) and term.inner:
            return whole + term.inner // (term.by * by)
        if (term := rest._only("%")) and term.inner and term.by % by == 0:
            return whole + term.inner // by % (term.by // by)
        if digit := rest._low_digit(by):
            return whole + rest // digit // (by // digit)
        return whole + rest._apply("//", by, rest.low // by, rest.high // by)

    def __mod__(self, by: int) -> Index:
        rest = self._split(by)[1]
        if rest.low // by == rest.high // by:
            return rest + -(rest.low // by * by)
        if (term := rest._only("%")) and term.inner and term.by % by == 0:
            return term.inner % by
        if digit := rest._low_digit(by):
            return rest // digit % (by // digit) * digit + rest % digit
        return rest._apply("%", by, 0, by - 1)

    def __str__(self) -> str:
        parts = [(k, term.text if abs(k) == 1 else f"{term.text} * {abs(k)}") for term, k in self.terms]
        if self.offset or not parts:
            parts.append((self.offset, str(abs(self.offset))))
        if parts[0][0] < 0:  # -a // b would mean (-a) // b, so begin with something to subtract from
            parts.insert(0, parts.pop() if self.offset > 0 else (0, "0"))
        return " ".join(f"{'-' if k < 0 else '+'} {text}" for k, text in parts).removeprefix("+ ")

    def uses(self, name: str) -> bool:
        return any(term.inner.uses(name) if term.inner else term.text == name for term, _ in self.terms)

    def _split(self, by: int) -> tuple[Index, Index]:
        """`whole` and `rest`, such that this is `whole * by + rest`."""
        whole = tuple((term, k // by) for term, k in self.terms if k % by == 0)
        rest = tuple((term, k) for term, k in self.terms if k % by)
        return Index(whole, self.offset // by), Index(rest, self.offset % by)

    def _low_digit(self, by: int) -> int | None:
        """A factor of `by` below which nothing carries: 8, for `row * 8 + col` with `col` under 8."""
        for _, k in self.terms:
            rest = self._split(digit := math.gcd(k, by))[1]
            if digit > 1 and rest.low // digit == rest.high // digit:
                return digit
        return None

    def _only(self, op: str) -> Term | None:
        alone = len(self.terms) == 1 and self.terms[0][1] == 1 and not self.offset
        return self.terms[0][0] if alone and self.terms[0][0].op == op else None

    def _apply(self, op: str, by: int, low: int, high: int) -> Index:
        bare = len(self.terms) == 1 and self.terms[0][1] > 0 and not self.offset
        text = f"{self} {op} {by}" if bare else f"({self}) {op} {by}"
        return Index(((Term(text, low, high, op, self, by), 1),))


Indices = tuple[Index, ...]  # one index for each axis


def variable(name: str, count: int) -> Index:
    """A variable that runs from 0 to `count - 1`."""
    return Index(((Term(name, 0, count - 1), 1),)) if count > 1 else Index()


def flatten(place: Indices, shape: Sequence[int]) -> Index:
    flat = Index()
    for index, length in zip(place, shape, strict=True):
        flat = flat * length + index
    return flat


def unflatten(flat: Index, shape: Sequence[int]) -> Indices:
    place = []
    for axis, length in enumerate(shape):
        index = flat // math.prod(shape[axis + 1 :])
        place.append(index % length if length == 1 or math.prod(shape[:axis]) > 1 else index)
    return tuple(place)


def text_of(place: Indices) -> str:
    return ", ".join(map(str, place))


def _sum(terms: Iterable[tuple[Term, int]], offset: int) -> Index:
    factors: dict[Term, int] = {}
    for term, k in terms:
        factors[term] = factors.get(term, 0) + k
    kept = [(term, k) for term, k in factors.items() if k]
    return Index(tuple(sorted(kept, key=lambda pair: (-pair[1], pair[0]))), offset)


def _rejoined(index: Index) -> Index:
    """Undo a split: `i // 8 * 8 + i % 8` is `i`, and `i // 8 % 4 * 8 + i % 8` is `i % 32`."""
    for low, k in index.terms:
        if low.op != "%" or low.inner is None:
            continue
        for high, factor in index.terms:
            if factor != k * low.by or high.inner is None:
                continue
            quotient = low.inner // low.by
            if quotient == Index(((high, 1),)):
                joined = low.inner
            elif high.op == "%" and quotient == high.inner:
                joined = low.inner % (low.by * high.by)
            else:
                continue
            others = tuple(pair for pair in index.terms if pair[0] not in (low, high))
            return Index(others, index.offset) + joined * k
    return index
