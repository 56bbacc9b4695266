"""What a function reads besides its arguments, so that a changed weight or setting is traced again.

Followed: globals, closures, defaults and imports, and from there functions, containers, objects, classes and
modules. A module may hold far more than is read, so only its attributes that the code names are followed.
Not followed: the code of installed libraries, and state outside Python, such as a file or a random generator's.
"""

from __future__ import annotations

import array
import dis
import gc
import sys
import sysconfig
import zlib
from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

MAX_LIBRARY_DEPTH = 8  # a library's object, such as a logger, can lead to everything in the process
SCALARS = int, float, str, np.generic, type(None)
_INSTALLED = tuple(sysconfig.get_paths()[name] for name in ("stdlib", "purelib"))
_FIXED = "optimumai", "numpy", "torch", "builtins"  # their modules and classes hold no user's setting
_PLAIN = dict, list, tuple, type, FunctionType, ModuleType, SimpleNamespace
_REFLECTION = {"getattr", "hasattr", "attrgetter", "vars", "__dict__", "globals", "eval"}

Parts = Iterable[tuple[str, object]]


class Captures:
    def __init__(self, *values: object) -> None:
        self.state: list[object] = []  # equal for as long as nothing has changed
        self.names: dict[int, str] = {}
        self._kept: list[object] = []  # so that no id is used again
        self._words: set[str] = set()  # every name in the code met so far
        self._unread: list[tuple[dict[str, Any], bool]] = []  # attributes not yet named; are they the user's?
        self._queue = deque(("", value, 0) for value in values)
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            self._queue_named_attributes()

    def _visit(self, name: str, value: object, depth: int) -> None:
        if isinstance(value, SCALARS):
            self.state.append(repr(value))
            return
        if type(value) is MethodType:  # a new object each time it is looked up
            self._queue += (name, value.__func__, depth), (name, value.__self__, depth)
            return
        self.state.append(id(value))
        self._kept.append(value)
        if id(value) in self.names or depth > MAX_LIBRARY_DEPTH:
            return
        self.names[id(value)] = name
        if depth or _is_opaque(value):
            depth += 1
        self._queue += [(key, part, depth) for key, part in self._parts(name, value)]

    def _parts(self, name: str, value: Any) -> Parts:
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, ModuleType | type):
            return self._namespace_parts(value)
        if isinstance(value, np.ndarray):
            return self._array_parts(name, value)
        attributes = getattr(value, "__dict__", {})
        if type(value).__module__.startswith("optimumai."):
            return [("", attributes.get("__wrapped__"))]
        if hasattr(type(value), "data_ptr"):  # PyTorch counts the writes to a tensor
            self.state += value.data_ptr(), value.is_inference() or value._version
            return attributes.items()
        if hasattr(type(value), "__cuda_array_interface__"):  # kernels read it where it lies
            return []
        parts = list(attributes.items())
        self.state += attributes
        if isinstance(value, dict):
            self.state.append(len(value))
            parts += [(str(key), part) for key, part in value.items()] + [("", key) for key in value]
        elif isinstance(value, list | tuple):
            self.state.append(len(value))
            parts += [(f"{name}_{number}", part) for number, part in enumerate(value)]
        elif isinstance(value, bytearray | array.array):
            self.state.append(zlib.crc32(value))
        else:  # slots, sets, properties, partials and whatever else holds objects without a name
            parts += [(name, part) for part in gc.get_referents(value) if part is not attributes]
        return [*parts, ("", type(value))]

    def _array_parts(self, name: str, value: np.ndarray) -> Parts:
        self.state += value.shape, value.dtype
        if value.dtype.hasobject:
            return [(name, part) for part in value.flat] if value.dtype == object else []
        self.state.append(zlib.crc32(value.ravel("K").view(np.uint8).data))
        return []

    def _function_parts(self, function: FunctionType) -> Parts:
        code, scope = function.__code__, function.__globals__
        if scope.get("__name__", "").startswith("optimumai."):
            return []
        parts = list(vars(function).items())  # with `__wrapped__`, if it is a decorator's
        if code.co_filename.startswith(_INSTALLED):
            return parts
        self.state.append(code)
        read, imported, words = _names_in(code)
        self._words |= words
        if "globals" in read or "eval" in read:
            self._unread.append((dict(scope), True))
        parts += [(name, scope[name]) for name in read if name in scope]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                parts.append((name, cell.cell_contents))
            except ValueError:  # not assigned yet
                continue
        for level, name in imported:
            package = (scope.get("__package__") or "").rsplit(".", level - 1)[0] if level else ""
            parts.append(("", sys.modules.get(f"{package}.{name}".strip("."))))
        defaults = function.__defaults__, function.__kwdefaults__
        return parts + [("default", given) for given in defaults if given]

    def _namespace_parts(self, space: ModuleType | type) -> Parts:
        module = space.__module__ if isinstance(space, type) else vars(space).get("__name__", "")
        if str(module).partition(".")[0] in _FIXED:
            return []
        bases = [("", base) for base in space.__bases__] if isinstance(space, type) else []
        if isinstance(space, ModuleType) or _is_installed(module):
            self._unread.append((dict(vars(space)), not _is_installed(module)))
            return bases
        # All of a user's class, since Python and libraries call methods that the user's code never names.
        parts = [(key, part) for key, part in vars(space).items() if callable(part) or key[:2] != "__"]
        self.state += [key for key, _ in parts]
        return parts + bases

    def _queue_named_attributes(self) -> None:
        any_name = not _REFLECTION.isdisjoint(self._words)
        for attributes, is_users in self._unread:
            names = attributes.keys() & self._words
            if any_name and is_users:
                names |= {name for name in attributes if not name.startswith("__")}
            for name in sorted(names):
                self.state.append(name)
                self._queue.append((name, attributes.pop(name), 0 if is_users else 1))


def _is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module in sys.builtin_module_names or file.startswith(_INSTALLED)


def _is_opaque(value: object) -> bool:
    """Whether it is a library's own business, rather than a plain holder of the user's values."""
    return not isinstance(value, _PLAIN) and _is_installed(type(value).__module__)


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[list[str], list[tuple[int, str]], set[str]]:
    """The globals that it reads, its imports as (leading dots, module), and every name in it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    read = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    imported = []
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level = steps[at - 2].argval
            imported += [(level, step.argval), (level, step.argval.partition(".")[0])]
    words = set(code.co_names)
    for reads, imports, names in (_names_in(it) for it in code.co_consts if isinstance(it, CodeType)):
        read, imported, words = read + reads, imported + imports, words | names
    return read, imported, words
