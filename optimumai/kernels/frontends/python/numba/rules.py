"""Numba's typing of numbers.

Numba has no promotion table. Each operation lists the signatures that it accepts, and a call takes the one
that needs the fewest unsafe conversions, then the fewest safe ones, then the fewest widenings. An int64
converts "safely" to float64 but not to float32, which is why `x * 2` turns a float32 into a float64.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

BOOL = np.dtype(np.bool_)
I8, I16, I32, I64 = SIGNED = tuple(np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = UNSIGNED = tuple(np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16 = np.dtype(np.float16)
F32, F64 = REALS = np.dtype(np.float32), np.dtype(np.float64)
C64, C128 = COMPLEXES = np.dtype(np.complex64), np.dtype(np.complex128)
INTEGERS = SIGNED + UNSIGNED
NUMBERS = (BOOL, *INTEGERS, F16, *REALS, *COMPLEXES)
PART: dict[np.dtype, np.dtype] = {C64: F32, C128: F64}  # the type of a complex number's real part


class Conversion(IntEnum):
    EXACT = 0
    WIDENING = 1
    SAFE = 2
    UNSAFE = 3
    IMPOSSIBLE = 4


class TypeCase(NamedTuple):
    result: np.dtype
    params: tuple[np.dtype, ...]


@cache
def _conversions() -> dict[tuple[np.dtype, np.dtype], Conversion]:
    """A chain of conversions is as bad as its worst link."""
    families: list[Sequence[np.dtype]] = [SIGNED, UNSIGNED, (F16, *REALS), COMPLEXES]
    widening = [pair for family in families for pair in pairwise(family)]
    safe = [(BOOL, I8), (BOOL, U8), (U8, I16), (U16, I32), (U32, I64)]
    safe += [(I8, F16), (I16, F32), (I32, F64), (I64, F64), (U64, F64)]
    table = dict.fromkeys(product(NUMBERS, NUMBERS), Conversion.IMPOSSIBLE)
    table |= {(kind, kind): Conversion.EXACT for kind in NUMBERS}
    table |= {(second, first): Conversion.UNSAFE for first, second in widening + safe}
    table |= dict.fromkeys(widening, Conversion.WIDENING)
    table |= dict.fromkeys([*safe, (F32, C64), (F64, C128)], Conversion.SAFE)
    for via, source, target in product(NUMBERS, repeat=3):
        table[source, target] = min(table[source, target], max(table[source, via], table[via, target]))
    return table


def conversion(source: np.dtype, target: np.dtype) -> Conversion:
    if source == target:
        return Conversion.EXACT
    if source not in NUMBERS and source.names is None:  # bfloat16 and the like widen to float32
        return max(Conversion.WIDENING, conversion(F32, target))
    return _conversions().get((source, target), Conversion.IMPOSSIBLE)


def cost(conversions: Sequence[Conversion]) -> tuple[int, ...]:
    """Sorts a better match first."""
    return tuple(conversions.count(kind) for kind in reversed(Conversion) if kind != Conversion.EXACT)


class HasParams(Protocol):
    @property
    def params(self) -> tuple[np.dtype, ...]: ...


Candidate = TypeVar("Candidate", bound=HasParams)


def resolve(cases: Sequence[Candidate], given: Sequence[np.dtype], unsafe: bool = True) -> Candidate | None:
    """The case whose `params` suit these types best, the first if several tie."""
    worst = Conversion.UNSAFE if unsafe else Conversion.SAFE
    fitting = (case for case in cases if len(case.params) == len(given))
    rated = [(list(map(conversion, given, case.params)), case) for case in fitting]
    possible = [(cost(needed), case) for needed, case in rated if max(needed, default=0) <= worst]
    return min(possible, key=lambda pair: pair[0])[1] if possible else None


def unify(first: np.dtype, second: np.dtype) -> np.dtype:
    """The type of a variable that holds either. Here, unlike in arithmetic, Numba follows NumPy."""
    if first == second:
        return first
    return np.promote_types(*(kind if kind in NUMBERS else F32 for kind in (first, second)))


def same(arity: int, kinds: Sequence[np.dtype], result: np.dtype | None = None) -> list[TypeCase]:
    """For each of these types, the case in which all operands have it."""
    return [TypeCase(kind if result is None else result, (kind,) * arity) for kind in kinds]


def machine_word(kind: np.dtype) -> np.dtype:
    return U64 if kind.kind == "u" else I64


_WORD_PAIRS = list(product((I64, U64), repeat=2))
_INTEGER = [TypeCase(I64 if I64 in pair else U64, pair) for pair in _WORD_PAIRS]
_REAL = _INTEGER + same(2, REALS)
_ORDERED = same(2, (BOOL, *INTEGERS, *REALS), BOOL)
_MATH = same(1, (I64, U64), F64) + same(1, REALS)
_WIDENED = [TypeCase(machine_word(kind), (kind,)) for kind in UNSIGNED + SIGNED]


def _each(names: str, cases: list[TypeCase]) -> dict[str, list[TypeCase]]:
    return dict.fromkeys(names.split(), cases)


# By the name of the operation in `ops.OPS`. A function of one real number that is not listed has `_MATH`.
_CASES = {
    **_each("add sub mul", _REAL + same(2, COMPLEXES)),
    **_each("floordiv mod", _REAL),
    "div": [TypeCase(F64, pair) for pair in _WORD_PAIRS] + same(2, REALS + COMPLEXES),
    "pow": _INTEGER
    + [TypeCase(base, (base, exponent)) for base in REALS for exponent in (I32, I64, U64)]
    + same(2, REALS + COMPLEXES),
    **_each("and or xor", same(2, [BOOL]) + _INTEGER),
    **_each(
        "lshift rshift", [TypeCase(machine_word(x), (x, count)) for x in INTEGERS for count in (U64, I64)]
    ),
    "invert": same(1, [BOOL]) + _WIDENED,
    "neg": _WIDENED + same(1, REALS + COMPLEXES) + [TypeCase(I64, (BOOL,))],
    "abs": same(1, INTEGERS + REALS) + [TypeCase(PART[kind], (kind,)) for kind in COMPLEXES],
    **_each("lt le gt ge", _ORDERED),
    **_each("eq ne", _ORDERED + same(2, COMPLEXES, BOOL)),
    "not": same(1, [BOOL]),
    **_each("isnan isinf isfinite", same(1, (I64, U64, *REALS), BOOL)),
    **_each("atan2 hypot", same(2, (I64, U64), F64) + same(2, REALS)),
    **_each("copysign fmod nextafter remainder", same(2, REALS)),
    "fma": same(3, REALS),
    **_each("bit_count bit_length", same(1, [I64])),
}
_ONLY_SAFELY = {"and", "or", "xor", "lshift", "rshift", "invert"}
_COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne"}
_IN_HALF_PRECISION = _COMPARISONS | {"add", "sub", "mul", "div", "neg", "abs", "sqrt", "exp", "exp2", "log"}
_IN_HALF_PRECISION |= {"log2", "log10", "sin", "cos", "tanh", "floor", "ceil", "trunc"}


@cache
def case_of(name: str, given: tuple[np.dtype, ...]) -> TypeCase | None:
    """The signature that Numba picks for an operation of the table, or None if it has none."""
    if name in ("min", "max"):
        kind = unify(*given)
        return None if kind.kind == "c" else TypeCase(kind, (kind, kind))
    half = next((kind for kind in given if kind == F16 or kind not in NUMBERS), None)
    if half is not None and name in _IN_HALF_PRECISION:
        if all(conversion(kind, half) <= Conversion.SAFE for kind in given):
            return TypeCase(BOOL if name in _COMPARISONS else half, (half,) * len(given))
    return resolve(_CASES.get(name, _MATH), given, unsafe=name not in _ONLY_SAFELY)


def ufunc_case(ufunc: np.ufunc, given: Sequence[np.dtype]) -> TypeCase | None:
    """NumPy's first loop that holds the operands, except that beside a float any integer fits any float."""
    is_mixed = any(kind.kind in "iu" for kind in given) and any(kind.kind in "fc" for kind in given)

    def fits(source: np.dtype, target: np.dtype) -> bool:
        return (is_mixed and source.kind in "iu" and target.kind in "fc") or np.can_cast(source, target)

    for loop in ufunc.types:
        *params, result = map(np.dtype, loop.replace("->", ""))
        if all(kind in NUMBERS and kind != F16 for kind in params) and all(map(fits, given, params)):
            return TypeCase(result, tuple(params))
    return None
