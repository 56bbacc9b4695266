"""The device-side names when a kernel runs as plain Python: it has no source, or stops at a `breakpoint()`.

Memory, barriers and warps act through the running thread, with every check. Arithmetic between the calls is
Python's and NumPy's, so Numba's typing is not modelled here.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from optimumai.kernels.frontends.python.numba import atomics, builtins, names, rules, types, vectors
from optimumai.kernels.frontends.python.running import RunningThread, current

_FULL_MASK = 0xFFFFFFFF


def _thread(name: object) -> RunningThread:
    thread = current()
    if thread is None:
        raise NotImplementedError(f"{name} can only be used inside a kernel or a device function")
    return thread


def read_id(owner: names.Name, id_name: str) -> int:
    return _thread(repr(owner)).id(id_name)


def call(path: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    thread = _thread(f"cuda.{path}")
    args = tuple(int(arg) if arg is names.laneid else arg for arg in args)
    if path in FUNCTIONS:
        return FUNCTIONS[path](thread, *args, **keywords)
    given = [np.asarray(arg).dtype for arg in args]
    overload = rules.resolve(builtins.TABLE[path], given)
    if overload is None or keywords:
        thread.mistake(f"cuda.{path} cannot be computed for ({', '.join(map(str, given))})")
    operands = [np.asarray(arg).astype(dtype)[()] for arg, dtype in zip(args, overload.params, strict=True)]
    results = tuple(_plain(op.numpy(*operands)) for op, _ in overload.results)
    return results if len(results) > 1 else results[0]


def _plain(number: Any) -> Any:
    """A NumPy integer would wrap at its own width in later arithmetic, where Numba widens it."""
    return number if number.dtype.kind in "fc" else number.item()


def _signed(lanes: int) -> int:
    """Numba returns a mask of lanes as an int32."""
    return lanes - (lanes >> 31 << 32)


def _per_axis(thread: RunningThread, ndim: int, is_size: bool) -> Any:
    def along(axis: str) -> int:
        threads = thread.id(f"block_dim.{axis}")
        if is_size:
            return thread.id(f"grid_dim.{axis}") * threads
        return thread.id(f"block.{axis}") * threads + thread.id(f"thread.{axis}")

    if ndim not in (1, 2, 3):
        thread.mistake(f"a grid has 1, 2 or 3 dimensions, not {ndim}")
    return along("x") if ndim == 1 else tuple(map(along, "xyz"[:ndim]))


def _allocator(space: Any) -> Callable[..., Any]:
    def allocate(thread: RunningThread, shape: Any, dtype: Any, alignment: Any = None) -> Any:
        is_dynamic = space == "shared" and shape in (0, (0,))
        dtype = types.as_type(dtype) if types.is_numbas(dtype) else dtype
        return thread.allocate(space, None if is_dynamic else shape, np.dtype(getattr(dtype, "numpy", dtype)))

    return allocate


def _atomic(name: str) -> Callable[..., Any]:
    def update(thread: RunningThread, ary: Any, idx: Any, *operands: Any) -> Any:
        if len(operands) != 1 + (name == "cas") or not hasattr(ary, "dtype"):
            usage = "array, index, expected, value" if name == "cas" else "array, index, value"
            thread.mistake(f"wrong arguments for cuda.atomic.{name}", f"It takes ({usage}).")
        return thread.atomic(atomics.operation(name, ary.dtype), ary, idx, *operands)

    return update


def _warp(kind: Any, finish: Callable[[Any], Any] = lambda result: result) -> Callable[..., Any]:
    def operation(thread: RunningThread, mask: Any, value: Any, lane: Any = 0, **named: Any) -> Any:
        lane = next(iter(named.values()), lane)  # `src_lane`, `delta` or `lane_mask`
        return finish(thread.warp(kind, value, lane, int(mask) & _FULL_MASK))

    return operation


def _match_all(thread: RunningThread, mask: Any, value: Any) -> tuple[int, bool]:
    alike, present = _warp("match_any")(thread, mask, value), _warp("ballot")(thread, mask, True)
    return (_signed(present), True) if alike == present else (0, False)


def _vector(path: str, thread: RunningThread, *args: Any) -> Any:
    kind, dtype = vectors.TYPES[path]
    return kind(*map(types.from_dtype(dtype), vectors.components(args)))


class _GridGroup:
    def sync(self) -> None:
        _thread("a grid group").barrier("grid")


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "grid": partial(_per_axis, is_size=False),
    "gridsize": partial(_per_axis, is_size=True),
    "shared.array": _allocator("shared"),
    "local.array": _allocator("local"),
    "const.array_like": lambda thread, ndarray: thread.constant(ndarray),
    **dict.fromkeys(("ldca", "ldcg", "ldcs", "ldlu", "ldcv"), lambda thread, array, i: array[i]),
    **dict.fromkeys(("stcg", "stcs", "stwb", "stwt"), lambda _, array, i, value: array.__setitem__(i, value)),
    **{f"atomic.{name}": _atomic(name) for name in atomics.OPERATIONS},
    "atomic.compare_and_swap": lambda thread, ary, old, val: _atomic("cas")(thread, ary, 0, old, val),
    "syncthreads": lambda thread: thread.barrier(),
    "syncthreads_count": lambda thread, predicate: thread.barrier("block", "count", predicate),
    "syncthreads_and": lambda thread, predicate: thread.barrier("block", "and", predicate),
    "syncthreads_or": lambda thread, predicate: thread.barrier("block", "or", predicate),
    "cg.this_grid": lambda thread: _GridGroup(),
    "threadfence_block": lambda thread: thread.fence("block"),
    **dict.fromkeys(("threadfence", "threadfence_system"), lambda thread: thread.fence("device")),
    "syncwarp": lambda thread, mask=_FULL_MASK: thread.warp("sync", mask=int(mask) & _FULL_MASK),
    **{f"{kind}_sync": _warp(kind) for kind in ("shfl", "shfl_up", "shfl_down", "shfl_xor")},
    "all_sync": _warp("all", bool),
    "any_sync": _warp("any", bool),
    "eq_sync": _warp("uniform", bool),
    "ballot_sync": _warp("ballot", _signed),
    "match_any_sync": _warp("match_any", _signed),
    "match_all_sync": _match_all,
    "activemask": lambda thread: thread.warp("activemask"),
    "lanemask_lt": lambda thread: (1 << thread.id("lane_id")) - 1,
    "selp": lambda thread, predicate, first, second: first if predicate else second,
    "nanosleep": lambda thread, nanoseconds: None,
    "literal_unroll": lambda thread, items: items,
    **{path: partial(_vector, path) for path in vectors.TYPES},
}
