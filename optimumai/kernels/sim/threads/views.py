"""An array as one thread sees it: where each index leads, and whether it is inside."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.sim.memory.allocations import Array

Cut = tuple[int, int, int]  # a start, a length and a step
Dropped = tuple[
    tuple[int, int, bool], ...
]  # each index that took an axis away, its extent, and whether it wraps
Index = tuple[int, ...]

SPACES = {"global": 0, "constant": 0, "shared": 1, "local": 2}  # positions in `Thread.columns`


class View:
    def __init__(
        self, array: Array, dtype: np.dtype, shape: Index, strides: Index, offset: int, dropped: Dropped = ()
    ) -> None:
        memory = array.memory
        self.array = array
        self.memory = memory
        self.dtype = dtype
        self.shape = shape
        self.strides = strides  # in cells, like `offset`
        self.offset = offset
        self.dropped = dropped
        self.columns = memory.columns
        self.space = SPACES[memory.space]
        self.visible = memory.mutable and memory.space != "local"  # another thread may change it
        self.width = dtype.itemsize // memory.cell_size
        self.data: Any = memory.raw.view(dtype) if self.width == 1 else None
        self.is_int = dtype == ir.INT64
        # A single index below `flat` is at `offset + index * step`, and needs no other check.
        self.step = strides[-1] if strides else 0
        even = all(strides[axis - 1] == strides[axis] * shape[axis] for axis in range(1, len(shape)))
        self.flat = math.prod(shape) if even and all(0 <= i < extent for i, extent, _ in dropped) else 0

    @classmethod
    def of(cls, array: Array) -> View:
        return cls(array, array.dtype, array.shape, array.strides, array.offset)

    def alike(self, *layout: Any) -> View:
        return View(self.array, *layout)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def stride_in_bytes(self, axis: int) -> int:
        return self.strides[axis] * self.memory.cell_size

    def identity(self) -> Hashable:
        return self.array, self.dtype, self.shape, self.strides, self.offset

    def sliced(self, axes: Sequence[int | Cut], wraps: bool) -> View:
        shape, strides, offset, dropped = [], [], self.offset, self.dropped
        for axis, extent, stride in zip(axes, self.shape, self.strides, strict=True):
            if isinstance(axis, tuple):
                start, length, step = axis
                shape.append(length)
                strides.append(stride * step)
                offset += start * stride
            else:
                dropped += ((axis, extent, wraps),)
                offset += (axis + extent if wraps and axis < 0 else axis) * stride
        return self.alike(self.dtype, tuple(shape), tuple(strides), offset, dropped)

    def restrided(self, dtype: np.dtype, offset: int, shape: Index, strides: Index) -> View:
        """`offset` and `strides` are in bytes."""
        size = self.memory.cell_size
        cells = tuple(stride // size for stride in strides)
        return self.alike(dtype, shape, cells, self.offset + offset // size, self.dropped)

    def locate(self, index: Index) -> int | None:
        """The cell of an element, or None if an index is negative or too large."""
        if len(index) != len(self.shape):
            if not 0 <= index[0] < self.size:
                return None
            index = self._unflatten(index[0])
        cell = self.offset
        for i, extent, stride in zip(index, self.shape, self.strides, strict=True):
            if not 0 <= i < extent:
                return None
            cell += i * stride
        return cell

    def _unflatten(self, flat: int) -> Index:
        index = []
        for extent in reversed(self.shape):
            flat, i = divmod(flat, extent)
            index.append(i)
        return tuple(reversed(index))

    def extents_for(self, index: Index) -> Index:
        return self.shape if len(index) == len(self.shape) else (self.size,)

    def slots(self, slot: int, elements: int = 1) -> range:
        """Every slot of the elements that begin at this one."""
        return range(slot, slot + self.width * elements * self.columns, self.columns)

    def scalar(self, value: Any) -> Any:
        """An element's value as an operand of NumPy."""
        return self.dtype.type(value)

    def read(self, slot: int) -> Any:
        if self.data is None:
            value = self.memory.gather(self.dtype, 0, np.array([slot]))[0]
        else:
            value = self.data[slot]
        return int(value) if self.is_int else value

    def write(self, slot: int, value: Any) -> None:
        if self.data is None:
            self.memory.scatter(0, np.array([slot]), np.array([value], self.dtype))
        else:
            self.data[slot] = value
