"""The `out_of_bounds` check: every index within its axis, and the address aligned and within the allocation.

Both engines have a quick way to see that an access is sound, and come here when it fails. The rules are plain
arithmetic, so they serve one thread (ints) and many (arrays) alike.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from optimumai.kernels.diagnostics.findings import Finding
from optimumai.kernels.ir.intrinsics import Ints
from optimumai.kernels.ir.views import Arithmetic, View, subscript
from optimumai.kernels.sim import faults
from optimumai.kernels.sim.events import Site
from optimumai.kernels.sim.memory.allocations import Array

PLAIN = Arithmetic(int, operator.add, operator.mul, lambda index, extent: index + extent * (index < 0))
FAR = 1 << 48  # outside any allocation, and yet too near for an address to overflow

Pick = Callable[[Ints], int]  # one thread's value


class Violation(NamedTuple):
    threads: bool | np.ndarray
    finding: Callable[[Pick, faults.Who, int], Finding]  # for one of them, and their number
    skips_access: bool = True


def examine(
    site: Site, view: View[Array, Ints], indices: Sequence[Ints], wraps: bool
) -> tuple[Ints, list[Violation]]:
    """The first cell of the access, and what may be wrong with it. A thread's first violation is the cause."""
    array, memory = view.root, view.root.memory
    extents = view.shape if view.is_pointer or len(indices) == len(view.shape) else [view.size(PLAIN)]
    own = [subscript(PLAIN, index, extent, wraps) for index, extent in zip(indices, extents, strict=False)]
    axes = [*view.dropped, *own]
    outside = [(it.value < it.least) | (it.value >= it.extent) for it in axes]
    # A wild index is left out of the address, which it could make overflow.
    near = [index * ((-FAR < index) & (index < FAR)) for index in indices]
    position = [PLAIN.from_end(index, it.extent) for index, it in zip(near, own, strict=False)] or near
    address = _address(view, position)
    stray = (address < 0) | (address + site.size > memory.cells * memory.cell_size)
    misplaced = ((memory.address + address) % site.alignment(memory) != 0) | (address % memory.cell_size != 0)
    if view.is_pointer:
        stray = stray | (near[0] != indices[0])
    elif site.elements > 1:
        last = position[-1] + site.elements - 1
        outside.append(last >= extents[-1])
        misplaced = misplaced | (
            _address(view, [*position[:-1], last]) - address != site.size - site.dtype.itemsize
        )

    def from_start(pick: Pick) -> int:
        wild = (pick(indices[0]) - pick(near[0])) * site.dtype.itemsize if view.is_pointer else 0
        return pick(address) + wild - array.offset * memory.cell_size

    def index(pick: Pick) -> tuple[int, ...]:
        return tuple(pick(it.value) for it in axes)

    def named(pick: Pick) -> tuple[int, ...]:
        return (from_start(pick) // site.dtype.itemsize,) if view.is_pointer else index(pick)

    return address // memory.cell_size, [
        Violation(
            reduce(operator.or_, outside, False),
            lambda pick, *by: faults.out_of_bounds(
                site, array, index(pick), tuple(pick(it.extent) for it in axes), *by
            ),
        ),
        Violation(stray, lambda pick, *by: faults.outside_allocation(site, array, from_start(pick), *by)),
        Violation(
            reduce(operator.or_, [it.value < 0 for it in axes], False),
            lambda pick, *by: faults.negative_index(site, array, index(pick), *by),
            skips_access=False,
        ),
        Violation(
            misplaced,
            lambda pick, *by: faults.misaligned(
                site, array, named(pick), memory.address + pick(address), *by
            ),
        ),
    ]


def _address(view: View[Array, Ints], position: Sequence[Ints]) -> Ints:
    if view.is_pointer or len(position) == len(view.shape):
        return view.address(PLAIN, position)
    rest, by_axis = position[0], []  # a flat index counts in row-major order
    for extent in reversed(view.shape):
        by_axis.append(rest % (extent + (extent == 0)))
        rest = rest // (extent + (extent == 0))
    return view.address(PLAIN, by_axis[::-1])
