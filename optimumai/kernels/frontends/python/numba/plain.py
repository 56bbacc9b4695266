"""The device-side names when a kernel runs as plain Python: it has no source, or stops at a `breakpoint()`.

Memory, barriers and warps act through the running thread, with every check. Arithmetic between the calls is
Python's and NumPy's, so Numba's typing is not modelled here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NoReturn

import numpy as np

from optimumai.kernels.frontends.python import vocabulary
from optimumai.kernels.frontends.python.numba import builtins, rules, types, vectors
from optimumai.kernels.frontends.python.running import RunningThread, current
from optimumai.kernels.ir.intrinsics import FULL_MASK, WarpKind


def _thread(name: object) -> RunningThread:
    thread = current()
    if thread is None:
        raise NotImplementedError(f"{name} can only be used inside a kernel or a device function")
    return thread


def read_id(owner: object, id_name: str) -> int:
    return _thread(repr(owner)).id(id_name)


def call(path: str, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    thread = _thread(f"cuda.{path}")
    if primitive := vocabulary.CUDA.get(path):
        try:
            operands = primitive.cuda.bind("cuda", args, keywords)
        except TypeError:
            if primitive.family == "atomic":
                _wrong_atomic(thread, path.removeprefix("atomic."))
            raise
        return FAMILIES[primitive.family](thread, *operands)
    if path in vectors.TYPES:
        kind, dtype = vectors.TYPES[path]
        return kind(*map(types.from_dtype(dtype), vectors.components(args)), **keywords)
    given = [np.asarray(arg).dtype for arg in args]
    overload = rules.resolve(builtins.TABLE[path], given)
    if overload is None or keywords:
        thread.mistake(f"cuda.{path} cannot be computed for ({', '.join(map(str, given))})")
    numbers = [np.asarray(arg).astype(dtype)[()] for arg, dtype in zip(args, overload.params, strict=True)]
    results = tuple(_plain(op.numpy(*numbers)) for op, _ in overload.results)
    return results if len(results) > 1 else results[0]


def _plain(number: np.generic) -> object:
    """A NumPy integer would wrap at its own width in later arithmetic, where Numba widens it."""
    return number if number.dtype.kind in "fc" else number.item()


def _signed(lanes: int) -> int:
    """Numba returns a mask of lanes as an int32."""
    return lanes - (lanes >> 31 << 32)


def _position(thread: RunningThread, ndim: int, is_size: bool) -> int | tuple[int, ...]:
    def along(axis: str) -> int:
        threads = thread.id(f"block_dim.{axis}")
        if is_size:
            return thread.id(f"grid_dim.{axis}") * threads
        return thread.id(f"block.{axis}") * threads + thread.id(f"thread.{axis}")

    if ndim not in (1, 2, 3):
        thread.mistake(f"a grid has 1, 2 or 3 dimensions, not {ndim}")
    return along("x") if ndim == 1 else tuple(map(along, "xyz"[:ndim]))


def _allocate(
    thread: RunningThread, space: Literal["shared", "local"], shape: object, dtype: Any, _: object
) -> object:
    is_dynamic = space == "shared" and shape in (0, (0,))
    dtype = types.as_type(dtype) if types.is_numbas(dtype) else dtype
    return thread.allocate(space, None if is_dynamic else shape, np.dtype(getattr(dtype, "numpy", dtype)))


def _wrong_atomic(thread: RunningThread, name: str) -> NoReturn:
    usage = {"cas": "index, expected", "compare_and_swap": "expected"}.get(name, "index")
    thread.mistake(f"wrong arguments for cuda.atomic.{name}", f"It takes (array, {usage}, value).")


def _atomic(thread: RunningThread, rule: vocabulary.NumbaAtomic, array: object, *operands: object) -> object:
    if isinstance(array, type | np.generic) or not hasattr(array, "dtype"):
        _wrong_atomic(thread, rule.name)
    if array.dtype.kind == "f" and not rule.has_meaning(array.dtype):
        thread.mistake(f"cuda.atomic.{rule.name} does not work on {array.dtype} arrays")
    return thread.atomic(rule.on(array.dtype), array, *operands)


def _warp(thread: RunningThread, kind: WarpKind, value: object, lane: int, mask: int) -> int:
    return thread.warp(kind, value, lane, int(mask) & FULL_MASK)


def _vote(thread: RunningThread, kind: WarpKind, value: object, mask: int) -> int:
    result = _warp(thread, kind, value, 0, mask)
    return _signed(result) if kind in ("ballot", "match_any") else bool(result)


def _match_all(thread: RunningThread, value: object, mask: int) -> tuple[int, bool]:
    alike, present = _vote(thread, "match_any", value, mask), _vote(thread, "ballot", True, mask)
    return (present, True) if alike == present else (0, False)


class _GridGroup:
    def sync(self) -> None:
        _thread("a grid group").barrier("grid")


FAMILIES: dict[str, Callable[..., object]] = {
    "position": _position,
    "load": lambda thread, array, i: array[i],
    "store": lambda thread, array, i, value: array.__setitem__(i, value),
    "allocate": _allocate,
    "constant": lambda thread, array: thread.constant(array),
    "barrier": lambda thread: thread.barrier(),
    "block_vote": lambda thread, vote, predicate: thread.barrier("block", vote, predicate),
    "grid_group": lambda thread: _GridGroup(),
    "atomic": _atomic,
    "shuffle": _warp,
    "vote": _vote,
    "match_any": lambda thread, value, mask: _vote(thread, "match_any", value, mask),
    "match_all": _match_all,
    "active_lanes": lambda thread: thread.warp("activemask"),
    "lanes_below": lambda thread: (1 << thread.id("lane_id")) - 1,
    "warp_barrier": lambda thread, mask: _warp(thread, "sync", None, 0, FULL_MASK if mask is None else mask),
    "fence": lambda thread, scope: thread.fence(scope),
    "select": lambda thread, predicate, first, second: first if predicate else second,
    "sleep": lambda thread, nanoseconds: None,
    "unroll": lambda thread, items: items,
}
