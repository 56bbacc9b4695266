"""The little of `numba` itself that CUDA scripts use, for machines where Numba is not installed.

Nothing is compiled: on the host, a `jit` function runs as plain Python. In a kernel it is a device function.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from optimumai.cuda import config, errors, types, vectorizers
from optimumai.kernels.frontends.python.numba.types import is_function, parse_signatures, typeof

API_VERSION = "0.61.0"  # the release of Numba whose names these are


class HostFunction:
    """What `numba.jit` returns: a function that both the host and kernels can call."""

    def __init__(self, py_func: Callable[..., Any], signatures: Any = ()) -> None:
        functools.update_wrapper(self, py_func)
        self.py_func = py_func
        self.signatures = list(signatures)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __getattr__(self, name: str) -> Any:
        errors.not_simulated(f"a jit function's {name}", errors.NEEDS_NUMBA)


class HostUfunc(HostFunction):
    """What `numba.vectorize` returns for the CPU, which courses compare with the GPU. It is a Python loop."""

    def __call__(self, *args: Any) -> Any:
        if not self.signatures:
            return np.vectorize(self.py_func)(*args)[()]
        for signature in self.signatures:  # as in NumPy, the first that holds the arguments
            pairs = [
                (x if np.isscalar(x) else np.asarray(x), kind.numpy)
                for x, kind in zip(args, signature.args, strict=True)
            ]
            if all(np.result_type(x, dtype) == dtype for x, dtype in pairs):
                loop = np.vectorize(self.py_func, signature.return_type and [signature.return_type.numpy])
                return loop(*(np.asarray(x, dtype) for x, dtype in pairs))[()]
        raise TypeError(f"no signature of {self.py_func.__name__} holds these arguments without loss")


def jit(signature_or_function: Any = None, **options: Any) -> Any:
    """`numba.jit` and `numba.njit`. Their options tune a compiler, so none of them applies here."""
    return _wrap(HostFunction, signature_or_function)


def _wrap(kind: type[HostFunction], signature_or_function: Any) -> Any:
    if is_function(signature_or_function):
        return kind(signature_or_function)
    return functools.partial(kind, signatures=parse_signatures(signature_or_function))


def literal_unroll(items: Any) -> Any:
    return items


def prange(*bounds: int) -> range:
    return range(*bounds)


def vectorize(ftylist_or_function: Any = None, target: str = "cpu", **options: Any) -> Any:
    if target == "cuda":
        return vectorizers.vectorize(ftylist_or_function or (), **options)
    return _wrap(HostUfunc, ftylist_or_function)


def package(name: str, **names: Any) -> ModuleType:
    def missing(attribute: str) -> Any:
        errors.not_simulated(f"{name}.{attribute}", errors.NEEDS_NUMBA)

    made = ModuleType(name, __doc__)
    spec = ModuleSpec(
        name, None, is_package=True
    )  # libraries probe for Numba with `find_spec`, which needs it
    vars(made).update(names, __spec__=spec, __path__=[], __getattr__=missing)
    return made


def module(name: str) -> ModuleType:
    """The stand-in for `numba` or one of its modules."""
    from optimumai import cuda

    modules = {"types": types, "config": config, "errors": errors}
    match name.split(".")[1:]:
        case []:
            names = {key: getattr(each, key) for each in (types, errors) for key in each.__all__}
            names |= {"jit": jit, "njit": jit, "prange": prange, "typeof": typeof, "cuda": cuda}
            names |= {"vectorize": vectorize, "literal_unroll": literal_unroll}
            names["guvectorize"] = functools.partial(vectorizers.guvectorize, target="cpu")  # Numba's default
            names |= {"core": module(f"{name}.core"), "__version__": f"{API_VERSION}+optimumai"}
            return package(name, **names | modules)
        case ["core"]:
            return package(name, **modules)
        case ["core", last] | [last] if last in modules:
            return modules[last]
    raise ImportError(f"{name} is not supported by optimumai's simulator: {errors.NEEDS_NUMBA}", name=name)
