"""The ctx dialect: the members of a kernel's first argument."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from optimumai.kernels import ir
from optimumai.kernels.frontends.python.core import arrays
from optimumai.kernels.frontends.python.core.arithmetic import int64, number, truth
from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.dialect import Dialect
from optimumai.kernels.frontends.python.core.values import Array, Intrinsic, Scalar, Symbol, Value, describe
from optimumai.kernels.ir.intrinsics import ATOMICS, AtomicOp, WarpKind

VECTOR_WIDTH = 4
_FLAT_IDS = ("global_id", "thread_id", "block_id", "block_size", "grid_size", "lane_id", "warp_id")
_TRIPLES = {"thread": "threadIdx", "block": "blockIdx", "block_dim": "blockDim", "grid_dim": "gridDim"}
_OTHER_SPELLINGS = {
    **{name: f"ctx.idx.{name}" for name in (*_FLAT_IDS, *_TRIPLES)},
    **{cuda: f"ctx.idx.{name}" for name, cuda in _TRIPLES.items()},
    **dict.fromkeys(("barrier", "sync", "__syncthreads"), "ctx.syncthreads()"),
    **dict.fromkeys(("shared", "shared_array"), "ctx.salloc(size)"),
    "grid": "ctx.idx.global_id",
}


def _array_in(b: Builder, space: str, value: Value) -> Array:
    array = arrays.array_of(b, value, b.quote(b.node.func))
    if array.storage.space != space and array.join is None:
        label = array.storage.label
        pair = {"global": "ctx.gload and ctx.gstore, or ", "shared": "ctx.sload and ctx.sstore, or "}
        raise b.mistake(
            f"{b.quote(b.node.func)} is for {space} memory, but `{label}` is in {array.storage.space} memory",
            f"Use {pair.get(array.storage.space, '')}plain indexing: {label}[i].",
        )
    return array


def _memory_functions(space: str) -> dict[str, Callable[..., Value]]:
    def load(b: Builder, buf: Value, i: Value) -> Value:
        array = _array_in(b, space, buf)
        return arrays.load(b, array, arrays.element(b, array, i))

    def store(b: Builder, buf: Value, i: Value, v: Value) -> None:
        array = _array_in(b, space, buf)
        b.emit(ir.Store(arrays.element(b, array, i), arrays.stored(b, array, v), b.span))

    def load4(b: Builder, buf: Value, i: Value) -> Value:
        array = _array_in(b, space, buf)
        dtype, weak = arrays.element_type(array)
        targets = tuple(b.temporary(dtype, f"{b.label or 'vector'}_{lane}") for lane in "xyzw")
        b.emit(ir.VectorLoad(targets, arrays.element(b, array, i), b.span))
        return tuple(Scalar(target, weak) for target in targets)

    def store4(b: Builder, buf: Value, i: Value, v: Value) -> None:
        array = _array_in(b, space, buf)
        if isinstance(v, Array) and v.shape == (VECTOR_WIDTH,):
            v = tuple(arrays.get(b, v, b.integer(k)) for k in range(VECTOR_WIDTH))
        if not isinstance(v, tuple) or len(v) != VECTOR_WIDTH:
            given = f"{len(v)} values" if isinstance(v, tuple) else describe(v)
            raise b.mistake(
                f"a vector store needs four values, but got {given}", "Pass a tuple: (x, y, z, w)."
            )
        values = tuple(arrays.stored(b, array, value) for value in v)
        b.emit(ir.VectorStore(arrays.element(b, array, i), values, b.span))

    letter = space[0]
    return {
        f"{letter}load": load,
        f"{letter}store": store,
        f"{letter}load4": load4,
        f"{letter}store4": store4,
    }


def _allocator(space: Any) -> Callable[..., Value]:
    def allocate(b: Builder, size: Value, dtype: Value = None) -> Value:
        array = arrays.allocate(
            b, space, arrays.shape_of(b, size), None if dtype is None else arrays.dtype_of(b, dtype)
        )
        if space == "local":
            array.storage.loops = tuple(b.loops)  # like a list, it is a new one in each round
        return array

    return allocate


def atomic(b: Builder, op: AtomicOp, buf: Value, index: Value, *operands: Value) -> Scalar:
    """Update one cell atomically, and give its old value."""
    array = arrays.array_of(b, buf, "an atomic operation")
    if array.storage.space not in ("global", "shared"):
        raise b.mistake(
            f"atomics work on global and shared memory, but `{array.storage.label}` is {array.storage.space}",
            "No other thread can change it, so update it plainly.",
        )
    values = tuple(arrays.stored(b, array, operand) for operand in operands)
    dtype, weak = arrays.element_type(array)
    old = b.temporary(dtype, "old")
    b.emit(ir.Atomic(old, op, arrays.element(b, array, index), values, b.span))
    return Scalar(old, weak)


def _atomic(name: str) -> Callable[..., Value]:
    op = ATOMICS[name]
    if name == "cas":
        return lambda b, buf, i, expected, v: atomic(b, op, buf, i, expected, v)
    return lambda b, buf, i, v: atomic(b, op, buf, i, v)


def _optional(b: Builder, value: Value, role: str) -> ir.Expr | None:
    return None if value is None else int64(b, value, role)


def _shuffle(kind: WarpKind) -> Callable[..., Value]:
    def shuffle(b: Builder, v: Value, lane: Value, *, mask: Value = None, width: Value = None) -> Value:
        v = number(b, v, "a shuffle")
        lanes = _optional(b, width, "the width")
        if isinstance(lanes, ir.Const) and lanes.value not in (1, 2, 4, 8, 16, 32):
            raise b.mistake(f"a shuffle's width cannot be {lanes.value}", "Use a power of two, up to 32.")
        target = b.temporary(v.dtype, "shuffled")
        b.emit(
            ir.Warp(
                kind,
                b.span,
                target,
                v.expr,
                int64(b, lane, "the lane"),
                _optional(b, mask, "the mask"),
                lanes,
            )
        )
        return Scalar(target, v.weak)

    return shuffle


def _ballot(b: Builder, p: Value, *, mask: Value = None) -> Value:
    target = b.temporary(ir.INT64, "ballot")
    b.emit(ir.Warp("ballot", b.span, target, truth(b, p).expr, mask=_optional(b, mask, "the mask")))
    return b.integer(target)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **_memory_functions("global"),
    **_memory_functions("shared"),
    "salloc": _allocator("shared"),
    "lalloc": _allocator("local"),
    "syncthreads": lambda b: b.emit(ir.Barrier("block", b.span)),
    **{f"atomic_{name}": _atomic(name) for name in ("add", "min", "max", "exch", "cas")},
    "shfl": _shuffle("shfl"),
    "shfl_up": _shuffle("shfl_up"),
    "shfl_down": _shuffle("shfl_down"),
    "shfl_xor": _shuffle("shfl_xor"),
    "ballot": _ballot,
    "syncwarp": lambda b, mask=None: b.emit(ir.Warp("sync", b.span, mask=_optional(b, mask, "the mask"))),
    "threadfence": lambda b: b.emit(ir.Fence("device", b.span)),
}


class _Namespace(Symbol):
    def __init__(self, path: str, contents: dict[str, Value]) -> None:
        self.description, self.members, self._contents = f"`{path}`", tuple(contents), contents

    def attribute(self, b: Builder, name: str) -> Value:
        if name in self._contents:
            member = self._contents[name]
            return b.integer(ir.Id(member)) if isinstance(member, str) else member
        if name in _OTHER_SPELLINGS:
            raise b.mistake(
                f"{self.description} has no attribute `{name}`", f"Write {_OTHER_SPELLINGS[name]}."
            )
        return NotImplemented


def _context() -> _Namespace:
    ids: dict[str, Value] = {name: name for name in _FLAT_IDS}
    ids |= {
        name: _Namespace(f"ctx.idx.{name}", {axis: f"{name}.{axis}" for axis in "xyz"}) for name in _TRIPLES
    }
    functions = {name: Intrinsic(f"ctx.{name}", handler) for name, handler in FUNCTIONS.items()}
    return _Namespace("ctx", {"idx": _Namespace("ctx.idx", ids), **functions})


class CtxDialect(Dialect):
    name = "ctx"
    context = _context()


DIALECT = CtxDialect()
