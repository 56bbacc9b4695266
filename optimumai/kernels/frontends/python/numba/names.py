"""The names of `numba.cuda` that mean something only inside a kernel.

Each object is just its dotted path. The front end looks that path up in the dialect's vocabulary; when a
kernel runs as plain Python, calling the object asks the running thread instead (see `plain.py`).
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from optimumai.kernels.frontends.python.numba import types
from optimumai.kernels.frontends.python.numba.types import *  # noqa: F403


@cache
def _sibling(name: str) -> Any:
    """Imported on use, so that `import optimumai.cuda` does not load the front end."""
    return import_module(f"{__package__}.{name}")


class Name:
    def __init__(self, path: str) -> None:
        self.path, self.__name__ = path, path.rpartition(".")[2]

    def __repr__(self) -> str:
        return f"cuda.{self.path}"

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.path,)


class DeviceFunction(Name):
    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return _sibling("plain").call(self.path, args, keywords)


class Group(Name):
    """A namespace such as `cuda.atomic`."""

    def __init__(self, path: str, members: str) -> None:
        super().__init__(path)
        vars(self).update({name: DeviceFunction(f"{path}.{name}") for name in members.split()})


class Library(Name):
    """`cuda.libdevice` or `cuda.fp16`, whose hundreds of members are rows of a table."""

    def __getattr__(self, name: str) -> DeviceFunction:
        if name.endswith("__") or f"{self.path}.{name}" not in _sibling("libraries").TABLE:
            raise AttributeError(f"cuda.{self.path}.{name} is not supported by optimumai's simulator")
        return vars(self).setdefault(name, DeviceFunction(f"{self.path}.{name}"))

    def __dir__(self) -> list[str]:
        prefix = f"{self.path}."
        return [path.removeprefix(prefix) for path in _sibling("libraries").TABLE if path.startswith(prefix)]


class Dim3(Name):
    def __init__(self, path: str, id_name: str) -> None:
        super().__init__(path)
        self.id_name = id_name  # as `ir.Id` has it

    x = property(lambda self: _sibling("plain").read_id(self, f"{self.id_name}.x"))
    y = property(lambda self: _sibling("plain").read_id(self, f"{self.id_name}.y"))
    z = property(lambda self: _sibling("plain").read_id(self, f"{self.id_name}.z"))


class LaneId(Name):
    """One object serves all threads, so in plain Python each use of it as a number asks whose turn it is."""

    def __index__(self) -> int:
        return _sibling("plain").read_id(self, "lane_id")

    def __format__(self, spec: str) -> str:
        return format(int(self), spec)

    def __str__(self) -> str:
        return format(self)


def _forward(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: function(other, int(self))
    return lambda self, *others: function(int(self), *others)


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():
    setattr(LaneId, f"__{_name}__", _forward(getattr(operator, f"__{_name}__")))
    setattr(LaneId, f"__r{_name}__", _forward(getattr(operator, f"__{_name}__"), reflected=True))
for _name in "lt le gt ge eq ne neg pos invert abs bool".split():
    setattr(LaneId, f"__{_name}__", _forward(getattr(operator, _name, bool)))


class WarpSize(int):
    """32, which a kernel sees as an int32 that is not a literal."""


threadIdx = Dim3("threadIdx", "thread")
blockIdx = Dim3("blockIdx", "block")
blockDim = Dim3("blockDim", "block_dim")
gridDim = Dim3("gridDim", "grid_dim")
laneid = LaneId("laneid")
warpsize = WarpSize(32)

shared: Any = Group("shared", "array")
local: Any = Group("local", "array")
const: Any = Group("const", "array_like")
atomic: Any = Group("atomic", "add sub and_ or_ xor inc dec exch max min nanmax nanmin cas compare_and_swap")
cg: Any = Group("cg", "this_grid")
libdevice = Library("libdevice")
fp16 = Library("fp16")

_FUNCTIONS = """
    grid gridsize syncthreads syncthreads_and syncthreads_count syncthreads_or syncwarp
    threadfence threadfence_block threadfence_system nanosleep literal_unroll
    shfl_sync shfl_up_sync shfl_down_sync shfl_xor_sync all_sync any_sync eq_sync ballot_sync
    match_any_sync match_all_sync activemask lanemask_lt popc brev clz ffs fma cbrt selp
    ldca ldcg ldcs ldlu ldcv stcg stcs stwb stwt
""".split()

# A vector type is named for its element (`float32x4`), and also as in CUDA C (`float4`).
VECTOR_ELEMENTS = {
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long longlong",
    "uint8": "uchar",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong ulonglong",
    "float32": "float",
    "float64": "double",
}
_made = {name: DeviceFunction(name) for name in _FUNCTIONS}
for _element, _aliases in VECTOR_ELEMENTS.items():
    for _width in range(1, 5):
        _vector = _made[f"{_element}x{_width}"] = DeviceFunction(f"{_element}x{_width}")
        _made |= {f"{alias}{_width}": _vector for alias in _aliases.split()}
globals().update(_made)

__all__ = ["atomic", "blockDim", "blockIdx", "cg", "const", "fp16", "gridDim", "laneid", "libdevice", "local"]
__all__ += ["shared", "threadIdx", "warpsize"]
__all__ += _made
__all__ += types.__all__


def find(path: str) -> Any:
    """The object at a dotted path such as `atomic.add`, or None."""
    first, _, member = path.partition(".")
    found = globals()[first] if first in __all__ else None
    return getattr(found, member, None) if member else found


def __getattr__(name: str) -> Any:
    """Tells type checkers that this module has names that they cannot see."""
    raise AttributeError(f"cuda has no attribute {name!r}")
