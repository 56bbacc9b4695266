"""The functions of `numba.cuda` that threads call: a handler for each family of the vocabulary."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.containers import one_or_many
from optimumai.kernels.frontends.python import vocabulary
from optimumai.kernels.frontends.python.core import arithmetic, arrays
from optimumai.kernels.frontends.python.core.arithmetic import index_math, int64, number, select, truth, whole
from optimumai.kernels.frontends.python.core.builder import Handler, IRBuilder
from optimumai.kernels.frontends.python.core.scalars import ONE, TRUE, ZERO, Scalar, literal
from optimumai.kernels.frontends.python.core.values import Array, Intrinsic, Symbol, Value, describe
from optimumai.kernels.frontends.python.numba import names, rules, vectors
from optimumai.kernels.frontends.python.numba.conversions import (
    as_dtype,
    builtin_handler,
    is_literal,
    refuse,
    refuse_shape,
)
from optimumai.kernels.frontends.python.numba.rules import BOOL, F32, F64, I32, I64, U32
from optimumai.kernels.ir.intrinsics import FULL_MASK, BlockVote, WarpKind

_SHUFFLED = (I32, I64, F32, F64)
TRIPLES = {
    cuda: Symbol(f"`cuda.{cuda}`", {axis: f"{name}.{axis}" for axis in "xyz"})
    for name, cuda in vocabulary.TRIPLES.items()
}
_GRID_GROUP = Symbol(
    "the grid group", {"sync": Intrinsic("sync", lambda b: b.emit(ir.Barrier("grid", b.span)))}
)


def _position(b: IRBuilder, ndim: Value, is_size: bool) -> Value:
    def along(axis: str) -> Scalar:
        blocks = ir.Id(f"grid_dim.{axis}" if is_size else f"block.{axis}")
        threads = index_math(b, "mul", blocks, ir.Id(f"block_dim.{axis}"))
        return Scalar(threads if is_size else index_math(b, "add", threads, ir.Id(f"thread.{axis}")))

    count = whole(b, ndim, "the number of dimensions").constant
    if count not in (1, 2, 3):
        raise b.mistake(f"{b.quote()} needs a constant number of dimensions", "Write 1, 2 or 3.")
    if not is_literal(ndim):
        refuse(b, "the number of dimensions must be a literal", "Write 1, 2 or 3.")
    return along("x") if count == 1 else tuple(map(along, "xyz"[:count]))


# Memory


def element_dtype(b: IRBuilder, dtype: Value) -> np.dtype:
    if dtype is float or dtype is int or dtype is bool:
        refuse(b, f"Python's `{dtype.__name__}` is not a dtype", f"Write np.{np.dtype(dtype)}.")
    if isinstance(dtype, str) and len(dtype) <= 3 and dtype[:1] in "iufc" and dtype[1:].isdigit():
        dtype = getattr(names.find(dtype), "numpy", dtype)  # such as "f4"
    return arrays.dtype_of(b, dtype)


def _allocate(b: IRBuilder, space: arrays.OwnSpace, shape: Value, dtype: Value, alignment: Value) -> Array:
    if not all(map(is_literal, one_or_many(shape))):
        reason = f"the shape of a {space} array must be made of plain integer constants"
        hint = "Compute each size outside the kernel, as in PADDED = TILE + 1, and name it here."
        if space == "shared":
            hint += " For a size chosen at launch, use shape 0 and kernel[grid, block, 0, bytes]."
        refuse_shape(b, shape, reason, hint)
    sizes = arrays.shape_of(b, shape)
    if alignment is not None:
        boundary = arithmetic.known_integer(b, alignment, "the alignment")
        if boundary < 8 or boundary.bit_count() != 1:
            raise b.mistake(f"the alignment cannot be {boundary}", "Use a power of two, 8 or more.")
    is_dynamic = space == "shared" and sizes == (0,)
    if 0 in sizes and not is_dynamic:
        refuse(b, f"a {space} array cannot have the shape {sizes}")
    return arrays.allocate(b, space, None if is_dynamic else sizes, element_dtype(b, dtype))


def _load(b: IRBuilder, array: Value, i: Value) -> Scalar:
    array = arrays.array_of(b, array, b.quote_callee())
    return arrays.load(b, array, arrays.element(b, array, i))


def _store(b: IRBuilder, array: Value, i: Value, value: Value) -> None:
    array = arrays.array_of(b, array, b.quote_callee())
    b.emit(ir.Store(arrays.element(b, array, i), as_dtype(b, value, array.dtype).expr, b.span))


def _atomic(
    b: IRBuilder, rule: vocabulary.NumbaAtomic, array: Value, index: Value, *operands: Value
) -> Scalar:
    array = arrays.atomic_target(b, array, f"cuda.atomic.{rule.name}", refused=("local",))
    dtype = array.dtype
    if dtype.name not in rule.dtypes:
        reason = f"cuda.atomic.{rule.name} does not work on {dtype} arrays such as `{array.storage.label}`"
        hint = f"It takes {', '.join(rule.dtypes)}."
        if not rule.has_meaning(dtype):
            raise b.mistake(reason, hint)
        refuse(b, reason, hint)
    if isinstance(index, int):  # the vocabulary's own, for an atomic that takes none
        index = b.integer(index)
    elif array.ndim == 1 and isinstance(index, tuple):
        refuse(b, "an atomic's index into a 1-D array must be an integer, not a tuple")
    elif array.ndim == 1 and isinstance(index, Scalar) and index.kind == "f":
        index = as_dtype(b, index, I64)
    return arrays.atomic(b, rule.on(dtype), array, index, tuple(as_dtype(b, x, dtype).expr for x in operands))


# Barriers and warps


def _block_vote(b: IRBuilder, vote: BlockVote, predicate: Value) -> Scalar:
    if number(b, predicate, "the predicate").kind not in "iu":
        reason = f"syncthreads_{vote} needs an integer, not {describe(predicate)}"
        refuse(b, reason, "Write int(condition), or 1 if condition else 0.")
    else:
        predicate = as_dtype(b, predicate, I32)
    target = b.temporary(I64, "votes")
    b.emit(ir.Barrier("block", b.span, vote, truth(b, predicate).expr, target))
    return as_dtype(b, Scalar(target), I32)


def _mask(b: IRBuilder, mask: Value) -> ir.Expr:
    """The low 32 bits, so that -1 names every lane."""
    if number(b, mask, "the mask").kind not in "iu":
        hint = "The first argument names the lanes that take part: 0xFFFFFFFF for the whole warp."
        raise b.mistake(f"the mask must be an integer, but this is {describe(mask)}", hint)
    return index_math(b, "and", int64(b, mask, "the mask"), literal(FULL_MASK))


def _warp(b: IRBuilder, kind: WarpKind, dtype: np.dtype, **operands: ir.Expr) -> Scalar:
    target = b.temporary(dtype, kind)
    b.emit(ir.Warp(kind, b.span, target, **operands))
    return Scalar(target)


def _shuffle(b: IRBuilder, kind: WarpKind, value: Value, lane: Value, mask: Value) -> Scalar:
    value = number(b, value, "a shuffle")
    if (dtype := value.dtype) not in _SHUFFLED:
        refuse(b, f"a shuffle cannot move a {dtype}", "Convert it to int32, int64, float32 or float64.")
    return _warp(b, kind, dtype, mask=_mask(b, mask), value=value.expr, lane=int64(b, lane, "the lane"))


def _vote(b: IRBuilder, kind: WarpKind, predicate: Value, mask: Value) -> Scalar:
    holds = truth(b, whole(b, predicate, "the predicate")).expr
    result = _warp(b, kind, I64 if kind == "ballot" else BOOL, mask=_mask(b, mask), value=holds)
    return as_dtype(b, result, I32) if kind == "ballot" else result


def _lanes_like_mine(b: IRBuilder, mask: ir.Expr, value: Value) -> Scalar:
    case = rules.resolve(rules.same(1, _SHUFFLED), [number(b, value, "a match").dtype])
    if case is None:
        raise b.mistake(f"lanes cannot be matched on {describe(value)}")
    return _warp(b, "match_any", I64, mask=mask, value=as_dtype(b, value, case.result).expr)


def _match_all(b: IRBuilder, value: Value, mask: Value) -> Value:
    lanes = b.once(Scalar(_mask(b, mask)))
    alike = _lanes_like_mine(b, lanes.expr, value)
    present = _warp(b, "ballot", I64, mask=lanes.expr, value=TRUE)
    agree = b.once(Scalar(index_math(b, "eq", alike.expr, present.expr)))
    return as_dtype(b, select(b, agree, present, Scalar(ZERO)), I32), agree


def _lanes_below(b: IRBuilder) -> Scalar:
    return as_dtype(b, Scalar(index_math(b, "sub", index_math(b, "lshift", ONE, ir.Id("lane_id")), ONE)), U32)


def _warp_barrier(b: IRBuilder, mask: Value) -> None:
    b.emit(ir.Warp("sync", b.span, mask=None if mask is None else _mask(b, mask)))


def _select(b: IRBuilder, predicate: Value, first: Value, second: Value) -> Scalar:
    """Unlike a conditional expression, it evaluates both sides."""
    first, second = b.once((number(b, first, "selp"), number(b, second, "selp")))
    if first.dtype != second.dtype:
        refuse(b, f"selp chooses between values of one type, not {first.dtype} and {second.dtype}")
    return Scalar(select(b, truth(b, predicate), first, second).expr)


def _sleep(b: IRBuilder, nanoseconds: Value) -> None:
    """The hardware may sleep for no time at all, and the simulator always does."""
    number(b, nanoseconds, "nanosleep")


def _vector(path: str, b: IRBuilder, *args: Value) -> Value:
    (kind, dtype), parts = vectors.TYPES[path], vectors.components(args)
    if len(parts) != len(kind._fields):
        raise b.mistake(f"a {path} has {len(kind._fields)} components, but is given {len(parts)}")
    return kind(*(as_dtype(b, part, dtype) for part in parts))


FAMILIES: dict[str, Handler] = {
    "position": _position,
    "load": _load,
    "store": _store,
    "allocate": _allocate,
    "constant": lambda b, array: arrays.array_of(b, array, "cuda.const.array_like"),  # it is there already
    "barrier": lambda b: b.emit(ir.Barrier("block", b.span)),
    "block_vote": _block_vote,
    "grid_group": lambda b: _GRID_GROUP,
    "atomic": _atomic,
    "shuffle": _shuffle,
    "vote": _vote,
    "match_any": lambda b, value, mask: as_dtype(b, _lanes_like_mine(b, _mask(b, mask), value), I32),
    "match_all": _match_all,
    "active_lanes": lambda b: as_dtype(b, _warp(b, "activemask", I64), U32),
    "lanes_below": _lanes_below,
    "warp_barrier": _warp_barrier,
    "fence": lambda b, scope: b.emit(ir.Fence(scope, b.span)),
    "select": _select,
    "sleep": _sleep,
    "unroll": lambda b, items: items,
}


@cache
def intrinsic(path: str) -> Intrinsic:
    if primitive := vocabulary.CUDA.get(path):
        return Intrinsic(f"cuda.{path}", FAMILIES[primitive.family], primitive.cuda.operands)
    handler = partial(_vector, path) if path in vectors.TYPES else builtin_handler(path)
    return Intrinsic(f"cuda.{path}", handler)
