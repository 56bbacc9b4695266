"""The functions of `numba.cuda` that threads call: ids, memory, barriers, atomics and warp operations."""

from __future__ import annotations

from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.frontends.python.core import arrays
from optimumai.kernels.frontends.python.core.arithmetic import int64, number, select, truth, whole
from optimumai.kernels.frontends.python.core.arrays import ONE, ZERO, index_math
from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.control import TRUE
from optimumai.kernels.frontends.python.core.inputs import known_integer
from optimumai.kernels.frontends.python.core.values import Array, Intrinsic, Scalar, Symbol, Value, describe
from optimumai.kernels.frontends.python.numba import atomics, names, rules, vectors
from optimumai.kernels.frontends.python.numba.common import (
    Handler,
    as_dtype,
    builtin_handler,
    is_literal,
    refuse,
    refuse_shape,
)
from optimumai.kernels.frontends.python.numba.rules import BOOL, F32, F64, I32, I64, U32
from optimumai.kernels.ir.intrinsics import WarpKind

FULL_MASK = ir.Const(0xFFFFFFFF, I64)
_SHUFFLED = (I32, I64, F32, F64)


class Triple(Symbol):
    """`threadIdx` and its kin."""

    members = ("x", "y", "z")

    def __init__(self, name: names.Dim3) -> None:
        self.description, self._id_name = f"`{name!r}`", name.id_name

    def attribute(self, b: Builder, name: str) -> Value:
        return small_id(f"{self._id_name}.{name}") if name in self.members else NotImplemented


class GridGroup(Symbol):
    description, members = "the grid group", ("sync",)

    def attribute(self, b: Builder, name: str) -> Value:
        return Intrinsic(name, self._sync) if name == "sync" else NotImplemented

    @staticmethod
    def _sync(b: Builder) -> None:
        b.emit(ir.Barrier("grid", b.span))


TRIPLES = {
    name.path: Triple(name) for name in (names.threadIdx, names.blockIdx, names.blockDim, names.gridDim)
}
_GRID_GROUP = GridGroup()


def small_id(name: str) -> Scalar:
    return Scalar(ir.Cast(ir.Id(name), I32))


def _per_axis(is_size: bool) -> Handler:
    def along(b: Builder, axis: str) -> Scalar:
        blocks = ir.Id(f"grid_dim.{axis}" if is_size else f"block.{axis}")
        threads = index_math(b, "mul", blocks, ir.Id(f"block_dim.{axis}"))
        return Scalar(threads if is_size else index_math(b, "add", threads, ir.Id(f"thread.{axis}")))

    def handler(b: Builder, ndim: Value) -> Value:
        count = whole(b, ndim, "the number of dimensions").constant
        if count not in (1, 2, 3):
            raise b.mistake(f"{b.quote()} needs a constant number of dimensions", "Write 1, 2 or 3.")
        if not is_literal(ndim):
            refuse(b, "the number of dimensions must be a literal", "Write 1, 2 or 3.")
        return along(b, "x") if count == 1 else tuple(along(b, axis) for axis in "xyz"[:count])

    return handler


# Memory


def element_dtype(b: Builder, dtype: Value) -> np.dtype:
    if dtype is float or dtype is int or dtype is bool:
        refuse(b, f"Python's `{dtype.__name__}` is not a dtype", f"Write np.{np.dtype(dtype)}.")
    if isinstance(dtype, str) and len(dtype) <= 3 and dtype[:1] in "iufc" and dtype[1:].isdigit():
        dtype = getattr(names.find(dtype), "numpy", dtype)  # such as "f4"
    return arrays.dtype_of(b, dtype)


def _allocator(space: Any) -> Handler:
    def allocate(b: Builder, shape: Value, dtype: Value, alignment: Value = None) -> Array:
        given = shape if isinstance(shape, tuple) else (shape,)
        if not all(map(is_literal, given)):
            reason = f"the shape of a {space} array must be made of plain integer constants"
            hint = "Compute each size outside the kernel, as in PADDED = TILE + 1, and name it here."
            if space == "shared":
                hint += " For a size chosen at launch, use shape 0 and kernel[grid, block, 0, bytes]."
            refuse_shape(b, given, reason, hint)
        sizes = arrays.shape_of(b, shape)
        if alignment is not None:
            boundary = known_integer(b, alignment, "the alignment")
            if boundary < 8 or boundary.bit_count() != 1:
                raise b.mistake(f"the alignment cannot be {boundary}", "Use a power of two, 8 or more.")
        is_dynamic = space == "shared" and sizes == (0,)
        if 0 in sizes and not is_dynamic:
            refuse(b, f"a {space} array cannot have the shape {sizes}")
        return arrays.allocate(b, space, None if is_dynamic else sizes, element_dtype(b, dtype))

    return allocate


def _constant_array(b: Builder, ndarray: Value) -> Array:
    """A NumPy array that a kernel names is in constant memory already."""
    return arrays.array_of(b, ndarray, "cuda.const.array_like")


def _hinted_load(b: Builder, array: Value, i: Value) -> Scalar:
    """Caches are not modelled, so an access with a cache hint is an ordinary one."""
    array = arrays.array_of(b, array, b.quote(b.node.func))
    return arrays.load(b, array, arrays.element(b, array, i))


def _hinted_store(b: Builder, array: Value, i: Value, value: Value) -> None:
    array = arrays.array_of(b, array, b.quote(b.node.func))
    b.emit(ir.Store(arrays.element(b, array, i), as_dtype(b, value, array.dtype).expr, b.span))


def _update(b: Builder, name: str, array: Value, index: Value, *operands: Value) -> Scalar:
    array = arrays.array_of(b, array, f"cuda.atomic.{name}")
    label, dtype, accepted = array.storage.label, array.dtype, atomics.OPERATIONS[name][1]
    if array.storage.space == "local":
        raise b.mistake(
            f"atomics work on global and shared memory, but `{label}` is local",
            "No other thread can change it, so update it plainly.",
        )
    if dtype not in accepted:
        reason = f"cuda.atomic.{name} does not work on {dtype} arrays such as `{label}`"
        hint = f"It takes {', '.join(map(str, accepted))}."
        if dtype.kind not in "iuf" or (dtype.kind == "f" and name in ("and_", "or_", "xor")):
            raise b.mistake(reason, hint)
        refuse(b, reason, hint)
    if array.ndim == 1 and isinstance(index, tuple):
        refuse(b, "an atomic's index into a 1-D array must be an integer, not a tuple")
    elif array.ndim == 1:
        index = as_dtype(b, index, I64) if getattr(index, "kind", "") == "f" else index
    values = tuple(as_dtype(b, operand, dtype).expr for operand in operands)
    old = b.temporary(dtype, "old")
    b.emit(ir.Atomic(old, atomics.operation(name, dtype), arrays.element(b, array, index), values, b.span))
    return Scalar(old)


def _atomic(name: str) -> Handler:
    if name == "cas":
        return lambda b, ary, idx, old, val, /: _update(b, name, ary, idx, old, val)
    return lambda b, ary, idx, val, /: _update(b, name, ary, idx, val)


# Barriers and warps


def _voting_barrier(vote: Any) -> Handler:
    def barrier(b: Builder, predicate: Value) -> Scalar:
        if number(b, predicate, "the predicate").kind not in "iu":
            reason = f"syncthreads_{vote} needs an integer, not {describe(predicate)}"
            refuse(b, reason, "Write int(condition), or 1 if condition else 0.")
        else:
            predicate = as_dtype(b, predicate, I32)
        target = b.temporary(I64, "votes")
        b.emit(ir.Barrier("block", b.span, vote, truth(b, predicate).expr, target))
        return as_dtype(b, Scalar(target), I32)

    return barrier


def _mask(b: Builder, mask: Value) -> ir.Expr:
    """The low 32 bits, so that -1 names every lane."""
    if number(b, mask, "the mask").kind not in "iu":
        hint = "The first argument names the lanes that take part: 0xFFFFFFFF for the whole warp."
        raise b.mistake(f"the mask must be an integer, but this is {describe(mask)}", hint)
    return index_math(b, "and", int64(b, mask, "the mask"), FULL_MASK)


def _warp(b: Builder, kind: WarpKind, dtype: np.dtype, mask: ir.Expr | None, *operands: ir.Expr) -> Scalar:
    target = b.temporary(dtype, kind)
    b.emit(ir.Warp(kind, b.span, target, *operands, mask=mask))  # type: ignore[misc]
    return Scalar(target)


def _shuffle(kind: WarpKind) -> Handler:
    def shuffle(b: Builder, mask: Value, value: Value, lane: Value) -> Scalar:
        dtype = number(b, value, "a shuffle").dtype
        if dtype not in _SHUFFLED:
            refuse(b, f"a shuffle cannot move a {dtype}", "Convert it to int32, int64, float32 or float64.")
        return _warp(b, kind, dtype, _mask(b, mask), value.expr, int64(b, lane, "the lane"))

    # Numba takes these by keyword too, and names the last one for its role.
    if kind == "shfl":
        return lambda b, mask, value, src_lane: shuffle(b, mask, value, src_lane)
    if kind == "shfl_xor":
        return lambda b, mask, value, lane_mask: shuffle(b, mask, value, lane_mask)
    return lambda b, mask, value, delta: shuffle(b, mask, value, delta)


def _vote(kind: WarpKind) -> Handler:
    def vote(b: Builder, mask: Value, predicate: Value, /) -> Scalar:
        holds = truth(b, whole(b, predicate, "the predicate")).expr
        if kind == "ballot":
            return as_dtype(b, _warp(b, kind, I64, _mask(b, mask), holds), I32)
        return _warp(b, kind, BOOL, _mask(b, mask), holds)

    return vote


def _lanes_like_mine(b: Builder, mask: ir.Expr, value: Value) -> Scalar:
    case = rules.resolve(rules.same(1, _SHUFFLED), [number(b, value, "a match").dtype])
    if case is None:
        raise b.mistake(f"lanes cannot be matched on {describe(value)}")
    return _warp(b, "match_any", I64, mask, as_dtype(b, value, case.result).expr)


def _match_all(b: Builder, mask: Value, value: Value, /) -> Value:
    lanes = b.once(Scalar(_mask(b, mask)))
    alike, present = _lanes_like_mine(b, lanes.expr, value), _warp(b, "ballot", I64, lanes.expr, TRUE)
    agree = b.once(Scalar(index_math(b, "eq", alike.expr, present.expr)))
    return as_dtype(b, select(b, agree, present, Scalar(ZERO)), I32), agree


def _lanes_below(b: Builder) -> Scalar:
    return as_dtype(b, Scalar(index_math(b, "sub", index_math(b, "lshift", ONE, ir.Id("lane_id")), ONE)), U32)


def _syncwarp(b: Builder, mask: Value = None) -> None:
    b.emit(ir.Warp("sync", b.span, mask=None if mask is None else _mask(b, mask)))


def _selp(b: Builder, predicate: Value, first: Value, second: Value, /) -> Scalar:
    """Unlike a conditional expression, it evaluates both sides."""
    sides = b.once((number(b, first, "selp"), number(b, second, "selp")))
    if first.dtype != second.dtype:
        refuse(b, f"selp chooses between values of one type, not {first.dtype} and {second.dtype}")
    return Scalar(select(b, truth(b, predicate), *sides).expr)


def _nanosleep(b: Builder, nanoseconds: Value, /) -> None:
    """The hardware may sleep for no time at all, and the simulator always does."""
    number(b, nanoseconds, "nanosleep")


HANDLERS: dict[str, Handler] = {
    "grid": _per_axis(is_size=False),
    "gridsize": _per_axis(is_size=True),
    "shared.array": _allocator("shared"),
    "local.array": _allocator("local"),
    "const.array_like": _constant_array,
    **dict.fromkeys(("ldca", "ldcg", "ldcs", "ldlu", "ldcv"), _hinted_load),
    **dict.fromkeys(("stcg", "stcs", "stwb", "stwt"), _hinted_store),
    **{f"atomic.{name}": _atomic(name) for name in atomics.OPERATIONS},
    "atomic.compare_and_swap": lambda b, ary, old, val: _update(b, "cas", ary, b.integer(0), old, val),
    "syncthreads": lambda b: b.emit(ir.Barrier("block", b.span)),
    **{f"syncthreads_{vote}": _voting_barrier(vote) for vote in ("count", "and", "or")},
    "cg.this_grid": lambda b: _GRID_GROUP,
    "threadfence_block": lambda b: b.emit(ir.Fence("block", b.span)),
    **dict.fromkeys(("threadfence", "threadfence_system"), lambda b: b.emit(ir.Fence("device", b.span))),
    "syncwarp": _syncwarp,
    "shfl_sync": _shuffle("shfl"),
    "shfl_up_sync": _shuffle("shfl_up"),
    "shfl_down_sync": _shuffle("shfl_down"),
    "shfl_xor_sync": _shuffle("shfl_xor"),
    "all_sync": _vote("all"),
    "any_sync": _vote("any"),
    "eq_sync": _vote("uniform"),
    "ballot_sync": _vote("ballot"),
    "match_any_sync": lambda b, mask, value, /: as_dtype(b, _lanes_like_mine(b, _mask(b, mask), value), I32),
    "match_all_sync": _match_all,
    "activemask": lambda b: as_dtype(b, _warp(b, "activemask", I64, None), U32),
    "lanemask_lt": _lanes_below,
    "selp": _selp,
    "nanosleep": _nanosleep,
    "literal_unroll": lambda b, items, /: items,
    **{path: vectors.constructor(path) for path in vectors.TYPES},
}


def handler_for(path: str) -> Handler:
    return HANDLERS.get(path) or builtin_handler(path)
