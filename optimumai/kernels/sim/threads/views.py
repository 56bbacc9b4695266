"""An array as one thread sees it: a view, with what makes its accesses quick."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.ir.views import Range, View
from optimumai.kernels.sim.bounds import PLAIN
from optimumai.kernels.sim.memory.allocations import Array

Indices = tuple[int, ...]
IntView = View[Array, int]

SPACES = {"global": 0, "constant": 0, "shared": 1, "local": 2}  # positions in `Thread.columns`


class ThreadView:
    def __init__(self, layout: IntView) -> None:
        self.layout = layout
        self.array, self.dtype, offset, self.shape, self.strides, dropped = layout
        self.memory = memory = self.array.memory
        self.size = layout.size(PLAIN)
        self.columns = memory.columns
        self.space = SPACES[memory.space]
        self.visible = memory.mutable and memory.space != "local"  # another thread may change it
        self.width = self.dtype.itemsize // memory.cell_size
        self.data = memory.raw.view(self.dtype) if self.width == 1 else None
        self.is_int = self.dtype == ir.INT64
        axes = list(zip(self.shape, self.strides, strict=False))
        reaches = [(extent - 1) * stride for extent, stride in axes]
        alignment = max(memory.cell_size, 1 if memory.packed else self.dtype.alignment)
        self.is_sound = (  # any index within its shape is without fault
            not layout.is_pointer
            and all(0 <= each.value < each.extent for each in dropped)
            and not any(distance % alignment for distance in (offset, *self.strides))
            and (memory.packed or (memory.address + offset) % self.dtype.alignment == 0)
            and offset + sum(min(0, reach) for reach in reaches) >= 0
            and offset + sum(max(0, reach) for reach in reaches)
            < (memory.cells - self.width + 1) * memory.cell_size
        )
        # A single index below `flat` is at cell `first + index * step`.
        self.first, self.step = offset // memory.cell_size, sum(self.strides[-1:]) // memory.cell_size
        even = all(
            outer == stride * extent for outer, (extent, stride) in zip(self.strides, axes[1:], strict=False)
        )
        self.flat = self.size if even and self.is_sound else 0

    def alike(self, layout: IntView) -> ThreadView:
        return ThreadView(layout)

    def sliced(self, axes: Sequence[int | Range[int]], wraps: bool) -> ThreadView:
        return self.alike(self.layout.sliced(PLAIN, axes, wraps))

    def restrided(self, dtype: np.dtype, offset: int, shape: Indices, strides: Indices) -> ThreadView:
        return self.alike(self.layout.restrided(PLAIN, dtype, offset, shape, strides))

    def pointer(self, dtype: np.dtype, offset: int) -> ThreadView:
        return self.alike(self.layout.pointer(PLAIN, dtype, offset))

    def locate(self, index: Indices) -> int | None:
        """The cell of an element that is plainly without fault. Else None."""
        if not self.is_sound:
            return None
        if len(index) != len(self.shape):
            if not 0 <= index[0] < self.size:
                return None
            index = tuple(map(int, np.unravel_index(index[0], self.shape))) if self.shape else ()
        address = self.layout.offset
        for i, extent, stride in zip(index, self.shape, self.strides, strict=True):
            if not 0 <= i < extent:
                return None
            address += i * stride
        return address // self.memory.cell_size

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
