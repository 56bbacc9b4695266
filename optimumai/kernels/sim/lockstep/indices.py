"""Integers that come from thread ids, kept as a pattern plus a shift for as long as they can be."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, final

import numpy as np

from optimumai.kernels.ir import INT64
from optimumai.kernels.ir.intrinsics import Ints
from optimumai.kernels.ir.ops import wrap_int64
from optimumai.kernels.ir.views import Arithmetic
from optimumai.kernels.sim.lanes import SMALL_ARRAY, Chunk, T

SAFE = 2**60  # an `Index` stays well inside int64, so its bounds never wrap
ZERO = np.zeros((1, 1), np.int64)


@dataclass(slots=True, eq=False, repr=False)
class Pattern:
    """An integer for each thread, kept as a part for the thread plus a part for the block, with bounds."""

    chunk: Chunk
    thread: np.ndarray  # full-size when the integers do not come apart
    block: np.ndarray | None
    low: int  # no thread is outside these two, though none need reach them
    high: int
    _whole: np.ndarray | None = None

    def whole(self) -> np.ndarray:
        if self._whole is None:
            self._whole = self.thread if self.block is None else self.thread + self.block
        return self._whole

    def plus(self, other: Pattern) -> Pattern:
        def make() -> Pattern:
            a, b = self.block, other.block
            block = b if a is None else a if b is None else a + b
            a, b = self.thread, other.thread
            thread = b if a is ZERO else a if b is ZERO else a + b
            return Pattern(self.chunk, thread, block, self.low + other.low, self.high + other.high)

        return self.chunk.recall((self, other), make)

    def times(self, factor: int) -> Pattern:
        def make() -> Pattern:
            thread = ZERO if self.thread is ZERO else self.thread * factor
            block = None if self.block is None else self.block * factor
            low, high = sorted((self.low * factor, self.high * factor))
            return Pattern(self.chunk, thread, block, low, high)

        return self if factor == 1 else self.chunk.recall((self, factor), make)

    def over(self, divisor: int) -> Pattern | None:
        """None unless this power of two divides it evenly."""

        def make() -> Pattern | Literal[False]:
            if any(part is not None and (part & divisor - 1).any() for part in (self.thread, self.block)):
                return False
            thread = ZERO if self.thread is ZERO else self.thread // divisor
            block = None if self.block is None else self.block // divisor
            return Pattern(self.chunk, thread, block, self.low // divisor, self.high // divisor)

        return self.chunk.recall((self, "/", divisor), make) or None


@final
@dataclass(slots=True, repr=False)
class Index:
    """`pattern + shift`. Adding a loop counter changes only the shift, so an access can see that it repeats."""

    pattern: Pattern
    shift: int


Integer = Ints | Index  # an int64 for each thread


def as_index(array: np.ndarray, chunk: Chunk) -> Integer:
    """The same integers as an `Index`; as a scalar if they are all equal; as they are if they are huge."""
    low, high = int(array.min()), int(array.max())
    if low == high:
        return low if array.dtype == INT64 else array.dtype.type(low)
    if low < -SAFE or high > SAFE:
        return array
    if low or array.dtype != INT64:
        array = np.subtract(array, low, dtype=np.int64, casting="unsafe")

    def make() -> Pattern:
        thread, block = (ZERO, array) if len(array) == 1 else (array, None)
        return Pattern(chunk, thread, block, 0, high - low)

    small = array.size <= SMALL_ARRAY
    return Index(chunk.recall((Pattern, array.shape, array.tobytes()), make) if small else make(), low)


def plain(value: T | Index, dtype: np.dtype = INT64) -> T | np.ndarray:
    """A value that NumPy can compute with."""
    if type(value) is not Index:
        return value
    whole = value.pattern.whole()
    return (whole + value.shift if value.shift else whole).astype(dtype, copy=False)


def bounds(value: Integer) -> tuple[int, int]:
    """No thread is outside these."""
    if type(value) is Index:
        return value.pattern.low + value.shift, value.pattern.high + value.shift
    return (int(value.min()), int(value.max())) if type(value) is np.ndarray else (int(value), int(value))


def _size(index: Index) -> int:
    return abs(index.pattern.low) + abs(index.pattern.high) + abs(index.shift)


def add(a: Integer, b: Integer) -> Integer:
    """int64 addition that keeps an `Index` where it can."""
    if type(a) is int:
        if type(b) is int:
            return wrap_int64(a + b)
        a, b = b, a
    if type(b) is int and b == 0:
        return a
    if type(a) is Index and type(b) is int and _size(a) + abs(b) < SAFE:
        return Index(a.pattern, a.shift + b)
    if type(a) is Index and type(b) is Index and _size(a) + _size(b) < SAFE:
        return Index(a.pattern.plus(b.pattern), a.shift + b.shift)
    return plain(a) + plain(b)


def multiply(a: Integer, b: Integer) -> Integer:
    if type(a) is int:
        if type(b) is int:
            return wrap_int64(a * b)
        a, b = b, a
    if type(b) is int and b == 1:
        return a
    if type(a) is Index and type(b) is int and _size(a) * abs(b) < SAFE:
        return Index(a.pattern.times(b), a.shift * b)
    return plain(a) * plain(b)


def _from_end(index: Integer, extent: Integer) -> Integer:
    return index if bounds(index)[0] >= 0 else add(index, multiply(extent, (plain(index) < 0) * 1))


INTEGERS = Arithmetic[Integer](int, add, multiply, _from_end)
