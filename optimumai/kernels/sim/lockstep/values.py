"""The values of all threads at once.

A value is a scalar when all threads agree (a Python int for int64), an array that broadcasts to the lanes' shape,
an `Index`, a `View` of an array or a `Choice` of them, or `Garbage` around one of the first two. Values are never
changed in place, and what idle threads hold is arbitrary.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

import numpy as np

from optimumai.kernels.ir import BOOL, INT64
from optimumai.kernels.ir.ops import wrap_int64
from optimumai.kernels.ir.views import Arithmetic, Subscript, View
from optimumai.kernels.sim.garbage import Garbage
from optimumai.kernels.sim.lanes import SMALL_ARRAY, Chunk, spread
from optimumai.kernels.sim.memory.allocations import Array

SAFE = 2**60  # an `Index` stays well inside int64, so its bounds never wrap
ERRATIC_FROM = 2048  # threads: with fewer, asking whether a condition is erratic costs more than it saves
ZERO = np.zeros((1, 1), np.int64)


class Pattern:
    """An integer for each thread, kept as a part for the thread plus a part for the block, with bounds."""

    __slots__ = ("_whole", "block", "chunk", "high", "low", "thread")

    def __init__(
        self, chunk: Chunk, thread: np.ndarray, block: np.ndarray | None, low: int, high: int
    ) -> None:
        self.chunk = chunk
        self.thread = thread  # full-size when the integers do not come apart
        self.block = block
        self.low = low
        self.high = high
        self._whole = thread if block is None else None

    def whole(self) -> np.ndarray:
        if self._whole is None:
            self._whole = self.thread + self.block
        return self._whole

    def plus(self, other: Pattern) -> Pattern:
        def make() -> Pattern:
            thread, block = _sum(self.thread, other.thread, ZERO), _sum(self.block, other.block, None)
            return Pattern(self.chunk, thread, block, self.low + other.low, self.high + other.high)

        return self.chunk.recall((self, other), make)

    def times(self, factor: int) -> Pattern:
        def make() -> Pattern:
            thread = ZERO if self.thread is ZERO else self.thread * factor
            block = None if self.block is None else self.block * factor
            return Pattern(self.chunk, thread, block, *sorted((self.low * factor, self.high * factor)))

        return self if factor == 1 else self.chunk.recall((self, factor), make)

    def over(self, divisor: int) -> Pattern | None:
        """None unless it divides evenly."""

        def make() -> Pattern | Literal[False]:
            if np.any(self.thread % divisor) or (self.block is not None and np.any(self.block % divisor)):
                return False
            thread = ZERO if self.thread is ZERO else self.thread // divisor
            block = None if self.block is None else self.block // divisor
            return Pattern(self.chunk, thread, block, self.low // divisor, self.high // divisor)

        return self.chunk.recall((self, "/", divisor), make) or None


def _sum(a: Any, b: Any, nothing: Any) -> Any:
    return b if a is nothing else a if b is nothing else a + b


class Index:
    """`pattern + shift`. Adding a loop counter changes only the shift, so an access can see that it repeats."""

    __slots__ = ("pattern", "shift")

    def __init__(self, pattern: Pattern, shift: int) -> None:
        self.pattern = pattern
        self.shift = shift

    def bounds(self) -> tuple[int, int]:
        """No thread is outside these, though none need reach them."""
        return self.pattern.low + self.shift, self.pattern.high + self.shift


def as_index(array: Any, chunk: Chunk) -> Any:
    """The same integers as an `Index`; as a scalar if they are all equal; as they are if they are huge."""
    low, high = int(array.min()), int(array.max())
    if low == high:
        return low if array.dtype == INT64 else array.dtype.type(low)
    if low < -SAFE or high > SAFE:
        return array
    above = (
        np.subtract(array, low, dtype=np.int64, casting="unsafe") if low or array.dtype != INT64 else array
    )

    def make() -> Pattern:
        thread, block = (ZERO, above) if len(above) == 1 else (above, None)
        return Pattern(chunk, thread, block, 0, high - low)

    small = above.size <= SMALL_ARRAY
    return Index(chunk.recall((Pattern, above.shape, above.tobytes()), make) if small else make(), low)


def plain(value: Any, dtype: np.dtype = INT64) -> Any:
    """A value that NumPy can compute with."""
    if type(value) is not Index:
        return value
    whole = value.pattern.whole()
    return (whole + value.shift if value.shift else whole).astype(dtype, copy=False)


def bounds(value: Any) -> tuple[int, int]:
    if type(value) is Index:
        return value.bounds()
    return (int(value.min()), int(value.max())) if type(value) is np.ndarray else (int(value), int(value))


def _small(value: Any) -> bool:
    """Sums and products of two of these are safe."""
    if type(value) is Index:
        low, high = value.bounds()
        return -(2**30) < low and high < 2**30 and abs(value.shift) < 2**30
    return type(value) is int and abs(value) < 2**30


def add(a: Any, b: Any) -> Any:
    """int64 addition that keeps an `Index` where it can."""
    if type(a) is int:
        if type(b) is int:
            return wrap_int64(a + b)
        a, b = b, a
    if type(b) is int and b == 0:
        return a
    if type(a) is Index and _small(a) and _small(b):
        return (
            Index(a.pattern, a.shift + b)
            if type(b) is int
            else Index(a.pattern.plus(b.pattern), a.shift + b.shift)
        )
    return plain(a) + plain(b)


def multiply(a: Any, b: Any) -> Any:
    if type(a) is int:
        if type(b) is int:
            return wrap_int64(a * b)
        a, b = b, a
    if type(b) is int and b == 1:
        return a
    if type(a) is Index and type(b) is int and _small(a) and _small(b):
        return Index(a.pattern.times(b), a.shift * b)
    return plain(a) * plain(b)


def _from_end(index: Any, extent: Any) -> Any:
    return index if bounds(index)[0] >= 0 else add(index, multiply(extent, (plain(index) < 0) * 1))


INTEGERS = Arithmetic[Any](int, add, multiply, _from_end)
ArrayView = View[Array, Any]  # all its numbers may differ between threads


class Choice(NamedTuple):
    """Views of several arrays: for each array, a flag for the threads that mean it, and their view."""

    options: dict[Array, tuple[Any, ArrayView]]


def split_garbage(value: Any) -> tuple[Any, Any]:
    return (value.value, value.origin) if type(value) is Garbage else (value, 0)


def with_origin(value: Any, origin: Any, dtype: np.dtype) -> Any:
    return Garbage(plain(value, dtype), origin) if np.any(origin) else value


def choose(condition: np.ndarray, then: Any, otherwise: Any, dtype: np.dtype) -> Any:
    """`then` for the threads where the condition holds, else `otherwise`. None stands for "never assigned"."""
    if then is otherwise or otherwise is None:
        return then
    if then is None:
        return otherwise
    if type(then) is View or type(then) is Choice:
        return _choose_array(condition, then, otherwise)
    if type(then) is Garbage or type(otherwise) is Garbage:
        (a, a_origin), (b, b_origin) = split_garbage(then), split_garbage(otherwise)
        return with_origin(choose(condition, a, b, dtype), np.where(condition, a_origin, b_origin), dtype)
    if type(then) is int and type(otherwise) is int and then == otherwise:
        return then
    if dtype == BOOL:
        return _choose_flag(condition, then, otherwise)
    then, otherwise = plain(then, dtype), plain(otherwise, dtype)
    if condition.size > ERRATIC_FROM and dtype.itemsize <= 8 and _erratic(condition):
        # `np.where` branches on each element, which a CPU cannot predict here; masking the bits does not.
        bits = np.dtype(f"i{dtype.itemsize}")
        a, b = np.asarray(then, dtype).view(bits), np.asarray(otherwise, dtype).view(bits)
        difference = a ^ b
        if difference.shape != condition.shape:
            difference = spread(difference, np.broadcast(difference, condition).shape)
        difference *= condition
        difference ^= b
        return difference.view(dtype)
    return np.where(condition, then, otherwise)


def _erratic(condition: np.ndarray) -> bool:
    sample = condition.ravel()[:512]
    return bool(np.count_nonzero(sample[1:] != sample[:-1]) > 64)


def _choose_flag(condition: np.ndarray, then: Any, otherwise: Any) -> Any:
    """`and` and `or` come here. Bit operations are many times faster than `np.where`."""
    if type(then) is not np.ndarray and type(otherwise) is not np.ndarray:
        return then if then == otherwise else condition if then else ~condition
    if type(otherwise) is not np.ndarray:
        return then | ~condition if otherwise else then & condition
    if type(then) is not np.ndarray:
        return otherwise | condition if then else otherwise & ~condition
    return then & condition | otherwise & ~condition


def _choose_array(
    condition: np.ndarray, then: ArrayView | Choice, otherwise: ArrayView | Choice
) -> ArrayView | Choice:
    if isinstance(then, View) and isinstance(otherwise, View) and then.root is otherwise.root:
        return _choose_view(condition, then, otherwise)
    first, second = (
        x.options if isinstance(x, Choice) else {x.root: (np.True_, x)} for x in (then, otherwise)
    )
    options = {}
    for array in first | second:
        (a_users, a), (b_users, b) = (side.get(array, (np.False_, None)) for side in (first, second))
        options[array] = _choose_flag(condition, a_users, b_users), choose(condition, a, b, INT64)
    return Choice(options)


def _choose_view(condition: np.ndarray, then: ArrayView, otherwise: ArrayView) -> ArrayView:
    def each(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(choose(condition, x, y, INT64) for x, y in zip(a, b, strict=True))

    dropped = zip_longest(then.dropped, otherwise.dropped, fillvalue=Subscript(0, 0, 1))
    return then._replace(
        offset=choose(condition, then.offset, otherwise.offset, INT64),
        shape=each(then.shape, otherwise.shape),
        strides=each(then.strides, otherwise.strides),
        dropped=tuple(Subscript(*each(a, b)) for a, b in dropped),
    )


def rearranged(value: Any, dtype: np.dtype, move: Callable[[np.ndarray], np.ndarray]) -> Any:
    """The value with `move` applied to every per-thread array in it."""
    if type(value) is Garbage:
        return Garbage(rearranged(value.value, dtype, move), rearranged(value.origin, INT64, move))
    if type(value) is Choice:
        options = value.options.items()
        return Choice(
            {a: (rearranged(users, BOOL, move), rearranged(v, dtype, move)) for a, (users, v) in options}
        )
    if type(value) is View:
        return value.mapped(lambda number: rearranged(number, INT64, move))
    value = plain(value, dtype)
    return move(value) if type(value) is np.ndarray and value.ndim else value
