"""One launch's facts, and the source code that they allow. No GPU is needed here.

Sizes stay arguments of the generated kernel. The source depends only on layouts, the block's shape, and the powers
of two between which sizes lie, so most launches of a kernel find it in the cache.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from optimumai.kernels import ir
from optimumai.kernels.backends.arrays import GpuArray
from optimumai.kernels.backends.emit.cuda_c import cuda_source
from optimumai.kernels.backends.emit.lowering import lower, rank
from optimumai.kernels.backends.emit.narrowing import narrow
from optimumai.kernels.backends.emit.numba_python import numba_source
from optimumai.kernels.backends.emit.program import VECTOR_BYTES, Layout, Program, Slot
from optimumai.kernels.backends.emit.ranges import Range, bucket
from optimumai.kernels.geometry import Geometry
from optimumai.kernels.ir.analysis import facts_of

LANGUAGES: dict[str, Callable[[Program], str]] = {
    "cuda": cuda_source,
    "numba": numba_source,
    "verbatim": partial(cuda_source, verbatim=True),
}


class Generated(NamedTuple):
    source: str
    program: Program
    numbers: dict[int, Any]  # for this launch, by the position of their slot


_CACHE: WeakKeyDictionary[ir.Kernel, dict[Any, tuple[Program, dict[Any, tuple[str, Program]]]]] = (
    WeakKeyDictionary()
)


def specialise(kernel: ir.Kernel, geometry: Geometry, arguments: Sequence[Any], language: str) -> Generated:
    """`arguments` match the kernel's parameters, with every array a `GpuArray`."""
    programs = _CACHE.setdefault(kernel, {})
    key = layouts_of(kernel, arguments), geometry.block, rank(geometry.grid)
    if key not in programs:
        programs[key] = lower(kernel, *key), {}
    program, sources = programs[key]

    numbers = {
        position: _number(slot, arguments, geometry)
        for position, slot in enumerate(program.slots)
        if isinstance(slot.variable, ir.Var)
    }
    variables: list[Any] = [slot.variable for slot in program.slots]
    bounds = {
        variables[k].name: bucket(int(v)) for k, v in numbers.items() if variables[k].type.kind in "biu"
    }
    sizes = language, *bounds.values(), *map(bucket, geometry.grid)
    if sizes not in sources:
        # Numba computes with 64-bit integers whatever it is given, so narrowing them would only add casts.
        narrowed = narrow(program, bounds | _id_bounds(geometry), to_32_bits=language != "numba")
        sources[sizes] = LANGUAGES[language](narrowed), narrowed
    return Generated(*sources[sizes], numbers)


def layouts_of(kernel: ir.Kernel, arguments: Sequence[Any]) -> tuple[Layout | None, ...]:
    written = facts_of(kernel).written
    pairs = list(zip(kernel.params, arguments, strict=True))
    changing = [array.bounds for param, array in pairs if param.variable.name in written]

    def layout(name: str, array: GpuArray) -> Layout:
        low, high = array.bounds
        return Layout(
            array.dense,
            array.dense or array.strides[-1] == array.dtype.itemsize,
            low < array.address,
            low % VECTOR_BYTES == 0,
            name not in written and not any(start < high and low < end for start, end in changing),
        )

    return tuple(
        layout(param.variable.name, value) if isinstance(value, GpuArray) else None for param, value in pairs
    )


def _number(slot: Slot, arguments: Sequence[Any], geometry: Geometry) -> Any:
    if slot.kind == "dynamic_bytes":
        return geometry.shared_bytes
    given = arguments[slot.argument]
    match slot.kind:
        case "size":
            return math.prod(given.shape)
        case "shape":
            return given.shape[slot.axis]
        case "stride":
            return given.strides[slot.axis] // given.dtype.itemsize
        case "offset":
            return (given.address - given.bounds[0]) // given.dtype.itemsize
    return given


def _id_bounds(geometry: Geometry) -> dict[str, Range]:
    bounds: dict[str, Range] = {}
    for axis, threads, blocks in zip("xyz", geometry.block, geometry.grid, strict=True):
        grid = bucket(max(blocks, 1))
        grid = Range(grid.low, min(grid.high, 2**31 - 1))
        bounds |= {f"thread.{axis}": Range(0, threads - 1), f"block_dim.{axis}": Range(threads, threads)}
        bounds |= {f"block.{axis}": Range(0, grid.high - 1), f"grid_dim.{axis}": grid}
    return bounds
