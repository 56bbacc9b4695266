"""Address arithmetic, written once: a view is an allocation, an offset into it, and a stride for each axis.

Each reader has its own numbers (a thread's ints, all threads' arrays, expressions of C), and says how to add and
multiply them. Distances are in bytes, except in generated code, which counts elements where it can, as C does.
Nothing is checked here: only an access can be at fault.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Generic, NamedTuple, TypeVar

import numpy as np

Root = TypeVar("Root")
Number = TypeVar("Number")
Other = TypeVar("Other")


class Arithmetic(NamedTuple, Generic[Number]):
    constant: Callable[[int], Number]
    add: Callable[[Number, Number], Number]
    multiply: Callable[[Number, Number], Number]
    from_end: Callable[[Number, Number], Number]  # of an index and an extent: -1 is the last


class Range(NamedTuple, Generic[Number]):
    """What `ir.Cut` comes to."""

    start: Number
    length: Number
    step: Number


class Subscript(NamedTuple, Generic[Number]):
    """An index, and the bounds that it must keep: `least <= value < extent`."""

    value: Number
    least: Number
    extent: Number


class View(NamedTuple, Generic[Root, Number]):
    root: Root
    dtype: np.dtype
    offset: Number
    shape: tuple[Number, ...]  # a pointer has a stride, and no shape
    strides: tuple[Number, ...]
    dropped: tuple[Subscript[Number], ...] = ()  # indices that took an axis away, for an access to check

    @property
    def is_pointer(self) -> bool:
        return len(self.shape) < len(self.strides)

    def mapped(self, change: Callable[[Number], Other]) -> View[Root, Other]:
        shape, strides = tuple(map(change, self.shape)), tuple(map(change, self.strides))
        dropped = tuple(Subscript(*map(change, each)) for each in self.dropped)
        return View(self.root, self.dtype, change(self.offset), shape, strides, dropped)

    def size(self, on: Arithmetic[Number]) -> Number:
        return reduce(on.multiply, self.shape, on.constant(1))

    def address(self, on: Arithmetic[Number], indices: Iterable[Number]) -> Number:
        """The offset of an element, from an index for each axis."""
        return reduce(on.add, map(on.multiply, indices, self.strides), self.offset)

    def sliced(
        self, on: Arithmetic[Number], axes: Iterable[Number | Range[Number]], wraps: bool
    ) -> View[Root, Number]:
        """As `ir.Slice`."""
        offset, shape, strides, dropped = self.offset, [], [], self.dropped
        for axis, extent, stride in zip(axes, self.shape, self.strides, strict=False):
            if isinstance(axis, Range):
                offset = on.add(offset, on.multiply(axis.start, stride))
                shape.append(axis.length)
                strides.append(on.multiply(axis.step, stride))
            else:
                offset = on.add(offset, on.multiply(on.from_end(axis, extent) if wraps else axis, stride))
                dropped += (subscript(on, axis, extent, wraps),)
        return View(self.root, self.dtype, offset, tuple(shape), tuple(strides), dropped)

    def restrided(
        self,
        on: Arithmetic[Number],
        dtype: np.dtype,
        offset: Number,
        shape: Sequence[Number],
        strides: Sequence[Number],
    ) -> View[Root, Number]:
        """As `ir.Restride`."""
        return View(self.root, dtype, on.add(self.offset, offset), tuple(shape), tuple(strides), self.dropped)

    def pointer(self, on: Arithmetic[Number], dtype: np.dtype, offset: Number) -> View[Root, Number]:
        """As `ir.Pointer`."""
        return self.restrided(on, dtype, offset, (), (on.constant(dtype.itemsize),))


def subscript(on: Arithmetic[Number], index: Number, extent: Number, wraps: bool) -> Subscript[Number]:
    return Subscript(index, on.multiply(extent, on.constant(-1)) if wraps else on.constant(0), extent)


def dense_strides(shape: Sequence[int], step: int) -> tuple[int, ...]:
    """Of a C-contiguous array whose neighbours lie `step` apart."""
    return tuple(step * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
