"""What untrusted text can see of this process: a few modules' public names, and nothing that they lead to."""

from __future__ import annotations

import builtins
import enum
import functools
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from optimumai.kernels.diagnostics.findings import KernelError
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.core.inputs import is_number

CUDA_PACKAGE = "optimumai.kernels.frontends.python.numba"
_MODULES = ("math", "cmath", "operator", "numpy", "ml_dtypes")
_CUDA_OWNERS = ("optimumai", "numba", "numba_cuda_mlir")
ENUMS = ("Enum", "IntEnum", "StrEnum", "Flag", "IntFlag")
_MAKERS = {  # text_objects.py stands in for each
    "collections": ("namedtuple",),
    "dataclasses": ("dataclass", "field", "replace"),
    "enum": (*ENUMS, "auto", "unique"),
    "functools": ("partial", "cache", "lru_cache", "wraps"),
    "types": ("SimpleNamespace",),
    "typing": ("NamedTuple",),
}
_SLOW_MATH = ("factorial", "comb", "perm")
_PURE = {
    id(function)
    for function in (
        *(abs, all, any, bool, dict, divmod, enumerate, float, int, len, list, max, min, range, reversed),
        *(round, sorted, sum, tuple, zip, np.dtype, np.finfo, np.iinfo, np.prod, np.array, np.asarray),
        *(x for name, x in vars(math).items() if callable(x) and name[0] != "_" and name not in _SLOW_MATH),
        *(x for x in vars(np).values() if isinstance(x, np.ufunc) and x.signature is None),
        *(x for x in np.sctypeDict.values() if issubclass(x, np.number | np.bool_)),
    )
}
_DTYPES = {int, float, bool}.union(*((x, x.__name__) for x in np.sctypeDict.values() if id(x) in _PURE))


@dataclass(eq=False)
class Unknown:
    """A value that only running the file would give. Using it raises `error`."""

    error: KernelError


@dataclass(eq=False)
class Namespace:
    """An object that is only its attributes: a class, an instance, a package, an array's shape."""

    name: str
    contents: dict[str, Any] = field(default_factory=dict)
    fallback: Any = None
    kind: str = ""  # "class", "instance" or "module" if the file made it, and so can change it

    def __repr__(self) -> str:
        return f"<{self.name}>"


@dataclass(frozen=True)
class Maker:
    """Stands for a library function that makes objects, such as `namedtuple`."""

    name: str


@dataclass(eq=False)
class Member:
    """A function of a class that is "static", "class" or a "property"."""

    kind: str
    function: Any


class Partial(functools.partial):
    """A function with some arguments given, or a bound method. The front end reads it; Python cannot call it."""

    def __new__(cls, function: Any, /, *args: Any, **keywords: Any) -> Partial:
        made = super().__new__(cls, bool)  # the constructor wants a callable, and ours are not
        made.__dict__.update(function=function, given=args, named=keywords)
        return made

    func = property(lambda self: self.function)
    args = property(lambda self: self.given)
    keywords = property(lambda self: self.named)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        raise TypeError("a function that was read from text cannot be run")

    def __repr__(self) -> str:
        return "<partial function>"

    def evaluate(self, *args: Any) -> Any:
        return self.func.evaluate(*args, before=self.args, keywords=self.keywords)


@dataclass(frozen=True)
class Jit:
    """`cuda.jit` or `numba.njit`, with any options that it has been given."""

    dialect: str
    options: dict[str, Any] = field(default_factory=dict)
    signatures: tuple[Any, ...] = ()


def _cuda() -> Namespace:
    return Namespace("cuda", {"jit": Jit("cuda")}, import_module(f"{CUDA_PACKAGE}.names"))


def safe_import(name: str) -> Any:
    """What `import name` gives. Only modules that kernels use are really imported."""
    top, *path = name.split(".")
    if name in _MODULES:
        return import_module(name)
    if name == "sys":
        limits = {key: getattr(sys.float_info, key) for key in ("max", "min", "epsilon")}
        return Namespace(name, {"maxsize": sys.maxsize, "float_info": Namespace("float_info", limits)})
    if name in _MAKERS:
        rest = Unknown(
            errors.unsupported(None, f"this part of `{name}` is not available to a kernel read from text")
        )
        return Namespace(name, {key: Maker(key) for key in _MAKERS[name]}, rest)
    if top in _CUDA_OWNERS:
        module: Any = Namespace(top)
        for part in path:
            module = module if isinstance(module, Unknown) else _package_member(module, part)
        return module
    return Unknown(
        errors.unsupported(None, f"the module `{name}` is not available to a kernel read from text")
    )


def _package_member(package: Namespace, name: str) -> Any:
    if name == "cuda":
        return _cuda()
    if package.name == "numba" and name in ("jit", "njit"):
        return Jit("ctx", {"device": True})
    if (package.name, name) in (("numba", "types"), ("optimumai", "kernels"), ("optimumai", "grading")):
        return package
    if (package.name, name) == ("optimumai", "KernelWorkbench"):
        return Maker(name)
    if package.name in ("numba", "cuda") and hasattr(_cuda().fallback, name):
        return safe_attribute(_cuda().fallback, name, None)
    return Unknown(
        errors.unsupported(None, f"`{package.name}.{name}` is not available to a kernel read from text")
    )


def is_ours(function: Any) -> bool:
    """Whether a live function is one of the cuda dialect's own device functions."""
    return str(function.__module__).startswith(CUDA_PACKAGE)


def _is_open(owner: Any) -> bool:
    if isinstance(owner, ModuleType):
        return owner.__name__ in _MODULES or owner.__name__.startswith(CUDA_PACKAGE)
    home = owner.__module__ if isinstance(owner, type) else type(owner).__module__
    return isinstance(owner, np.dtype | np.finfo | np.iinfo) or home.startswith(CUDA_PACKAGE)


def safe_attribute(owner: Any, name: str, span: Span | None, call: Callable[..., Any] | None = None) -> Any:
    """`getattr`, which raises AttributeError as usual, and Unsupported for anything out of bounds.

    `call(function, args, keywords)` runs a property within the caller's budget.
    """
    owner = known(owner, span)
    if isinstance(owner, enum.EnumType) and name in owner.__members__:
        return owner.__members__[name]
    if isinstance(owner, enum.Enum) and name in ("name", "value"):
        return getattr(owner, name)
    if isinstance(owner, Namespace):
        kind = owner.fallback if owner.kind == "instance" and name not in owner.contents else owner
        if kind is not None and kind.kind == "class":
            if name not in kind.contents:
                raise AttributeError(name)
            return _bound(known(kind.contents[name], span), owner, kind, call)
        if name in owner.contents:
            return known(owner.contents[name], span)
        if owner.name in _CUDA_OWNERS:
            return known(_package_member(owner, name), span)
        if owner.fallback is None:
            raise AttributeError(name)
        owner = known(owner.fallback, span)
    # Looking in a module's own dict imports nothing, as NumPy's lazy submodules would.
    if _is_open(owner) and not name.startswith("_"):
        if owner is np and name not in vars(np):
            raise AttributeError(name)
        thing = getattr(owner, name)
        if _is_open(thing) if isinstance(thing, ModuleType) else not isinstance(thing, list | dict | set):
            return thing
    raise errors.unsupported(span, f"`.{name}` is not available to a kernel read from text")


def _bound(member: Any, owner: Namespace, kind: Namespace, call: Callable[..., Any] | None) -> Any:
    """What a member of the class `kind` is when it is read from `owner`."""
    if not isinstance(member, Member):
        return Partial(member, owner) if owner is not kind and hasattr(member, "as_function") else member
    if member.kind != "property":
        return member.function if member.kind == "static" else Partial(member.function, kind)
    if owner is kind or not hasattr(member.function, "as_function"):
        raise AttributeError("property")
    return call(member.function, [owner], {}) if call else member.function.evaluate(owner)


def known(thing: Any, span: Span | None) -> Any:
    if not isinstance(thing, Unknown):
        return thing
    finding = thing.error.findings[0]
    raise thing.error if finding.line else errors.unsupported(span, finding.message, finding.hint)


def builtin(name: str) -> Any:
    """Raises KeyError. Naming one is harmless: only those in a table of pure functions are ever called."""
    if name.startswith("_"):
        raise KeyError(name)
    return vars(builtins)[name]


def is_numba_type(thing: Any) -> bool:
    return type(thing).__module__ == f"{CUDA_PACKAGE}.types"


def signatures(given: Any) -> tuple[Any, ...]:
    return tuple(import_module(f"{CUDA_PACKAGE}.types").parse_signatures(given))


def is_pure(callee: Any, args: list[Any], keywords: dict[str, Any]) -> bool:
    """Whether a call changes nothing, calls nothing else, and takes time bounded by its arguments' size."""
    if callee is dict or is_numba_type(callee):
        return True
    if id(callee) not in _PURE or not set(keywords) <= {"dtype", "default", "start", "reverse"}:
        return False
    if callee is round:
        return all(abs(digits) < 400 for digits in args[1:])
    if callee in (sum, math.prod, math.lcm):
        return all(
            is_number(x) for arg in args for x in (arg if isinstance(arg, list | tuple | range) else [arg])
        )
    if callee in (np.array, np.asarray, np.dtype, np.prod) or "dtype" in keywords:
        dtype = keywords.get("dtype", args[-1] if len(args) > 1 or callee is np.dtype else float)
        is_name = isinstance(dtype, np.dtype) or (isinstance(dtype, type | str) and dtype in _DTYPES)
        return is_name and len(args) <= 2 and (callee is np.dtype or np.asarray(args[0]).dtype.kind in "biuf")
    return not isinstance(callee, np.ufunc) or (len(args) == callee.nin and all(map(is_number, args)))
