"""The real `ctx` object. In a compiled kernel there is none: the front end reads its members as words."""

from __future__ import annotations

from difflib import get_close_matches
from typing import Any, NoReturn

from optimumai.kernels.frontends.python.ctx.dialect import VECTOR_WIDTH
from optimumai.kernels.geometry import Dim3
from optimumai.kernels.ir.intrinsics import ATOMICS
from optimumai.kernels.sim.threads.python.arrays import element_index, view_of
from optimumai.kernels.sim.threads.python.running import PythonThread

FLAT_IDS = ("global_id", "thread_id", "block_id", "block_size", "grid_size", "lane_id", "warp_id")
TRIPLES = ("thread", "block", "block_dim", "grid_dim")


def _no_such(path: str, name: str, known: list[str]) -> NoReturn:
    near = get_close_matches(name, known, 1)
    raise AttributeError(
        f"`{path}` has no attribute `{name}`" + (f". Did you mean `{near[0]}`?" if near else "")
    )


class Ids:
    def __init__(self, thread: PythonThread) -> None:
        self._thread = thread

    def __getattr__(self, name: str) -> Any:
        if name in FLAT_IDS:
            value: Any = self._thread.id(name)
        elif name in TRIPLES:
            value = Dim3(*(self._thread.id(f"{name}.{axis}") for axis in "xyz"))
        else:
            _no_such("ctx.idx", name, [*FLAT_IDS, *TRIPLES])
        setattr(self, name, value)
        return value

    def __repr__(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in (*FLAT_IDS, *TRIPLES))


class Context:
    def __init__(self, thread: PythonThread) -> None:
        self._thread = thread
        self.idx = Ids(thread)

    def __getattr__(self, name: str) -> NoReturn:
        if name in FLAT_IDS + TRIPLES:
            raise AttributeError(f"`ctx` has no attribute `{name}`. Write ctx.idx.{name}")
        _no_such("ctx", name, [member for member in dir(self) if not member.startswith("_")])

    def __repr__(self) -> str:
        return "<ctx of thread {1} of block {0}>".format(*self._thread.who)

    def _load(self, space: str, buf: Any, i: Any) -> Any:
        view = view_of(buf, space)
        return self._thread.load(view, element_index(self._thread, view, i))

    def _store(self, space: str, buf: Any, i: Any, v: Any) -> None:
        view = view_of(buf, space)
        self._thread.store(view, element_index(self._thread, view, i), v)

    def _load4(self, space: str, buf: Any, i: Any) -> tuple[Any, ...]:
        view_of(buf, space)
        return self._thread.load_vector(buf, i, VECTOR_WIDTH)

    def _store4(self, space: str, buf: Any, i: Any, v: Any) -> None:
        view_of(buf, space)
        if len(v) != VECTOR_WIDTH:
            raise TypeError(f"a vector store needs four values, but got {len(v)}")
        self._thread.store_vector(buf, i, v)

    def gload(self, buf: Any, i: Any) -> Any:
        return self._load("global", buf, i)

    def gstore(self, buf: Any, i: Any, v: Any) -> None:
        self._store("global", buf, i, v)

    def sload(self, buf: Any, i: Any) -> Any:
        return self._load("shared", buf, i)

    def sstore(self, buf: Any, i: Any, v: Any) -> None:
        self._store("shared", buf, i, v)

    def gload4(self, buf: Any, i: Any) -> tuple[Any, ...]:
        return self._load4("global", buf, i)

    def gstore4(self, buf: Any, i: Any, v: Any) -> None:
        self._store4("global", buf, i, v)

    def sload4(self, buf: Any, i: Any) -> tuple[Any, ...]:
        return self._load4("shared", buf, i)

    def sstore4(self, buf: Any, i: Any, v: Any) -> None:
        self._store4("shared", buf, i, v)

    def salloc(self, size: Any, dtype: Any = None) -> Any:
        return self._thread.allocate("shared", size, dtype)

    def lalloc(self, size: Any, dtype: Any = None) -> Any:
        return self._thread.allocate("local", size, dtype)

    def syncthreads(self) -> None:
        self._thread.barrier()

    def atomic_add(self, buf: Any, i: Any, v: Any) -> Any:
        return self._thread.atomic(ATOMICS["add"], buf, i, v)

    def atomic_min(self, buf: Any, i: Any, v: Any) -> Any:
        return self._thread.atomic(ATOMICS["min"], buf, i, v)

    def atomic_max(self, buf: Any, i: Any, v: Any) -> Any:
        return self._thread.atomic(ATOMICS["max"], buf, i, v)

    def atomic_exch(self, buf: Any, i: Any, v: Any) -> Any:
        return self._thread.atomic(ATOMICS["exch"], buf, i, v)

    def atomic_cas(self, buf: Any, i: Any, expected: Any, v: Any) -> Any:
        return self._thread.atomic(ATOMICS["cas"], buf, i, expected, v)

    def shfl(self, v: Any, lane: Any, *, mask: Any = None, width: Any = None) -> Any:
        return self._thread.warp("shfl", v, lane, mask, width)

    def shfl_up(self, v: Any, lane: Any, *, mask: Any = None, width: Any = None) -> Any:
        return self._thread.warp("shfl_up", v, lane, mask, width)

    def shfl_down(self, v: Any, lane: Any, *, mask: Any = None, width: Any = None) -> Any:
        return self._thread.warp("shfl_down", v, lane, mask, width)

    def shfl_xor(self, v: Any, lane: Any, *, mask: Any = None, width: Any = None) -> Any:
        return self._thread.warp("shfl_xor", v, lane, mask, width)

    def ballot(self, p: Any, *, mask: Any = None) -> int:
        return self._thread.warp("ballot", p, mask=mask)

    def syncwarp(self, mask: Any = None) -> None:
        self._thread.warp("sync", mask=mask)

    def threadfence(self) -> None:
        self._thread.fence()
