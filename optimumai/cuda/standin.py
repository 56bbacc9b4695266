"""The little of `numba` itself that CUDA scripts use, for machines where Numba is not installed.

Nothing is compiled: on the host, a `jit` function runs as plain Python. In a kernel it is a device function.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from optimumai.cuda import errors, vectorizers
from optimumai.cuda.dispatcher import PyFunc
from optimumai.kernels.frontends.python.numba.types import is_function, parse_signatures, typeof

__all__ = ["__version__", "guvectorize", "jit", "literal_unroll", "njit", "prange", "typeof", "vectorize"]
__version__ = "0.61.0+optimumai"  # the release of Numba whose names these are


class HostFunction:
    """What `numba.jit` returns: a function that both the host and kernels can call."""

    def __init__(self, py_func: Callable[..., Any], signatures: Any = ()) -> None:
        functools.update_wrapper(self, py_func)
        self.py_func = py_func
        self.signatures = list(signatures)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> PyFunc:
        return self if instance is None else functools.partial(self, instance)

    def __getattr__(self, name: str) -> NoReturn:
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


def jit(signature_or_function: object = None, **options: object) -> PyFunc:
    """`numba.jit` and `numba.njit`. Their options tune a compiler, so none of them applies here."""
    return _wrap(HostFunction, signature_or_function)


def _wrap(kind: type[HostFunction], signature_or_function: object) -> PyFunc:
    if callable(signature_or_function) and is_function(signature_or_function):
        return kind(signature_or_function)
    return functools.partial(kind, signatures=parse_signatures(signature_or_function))


def literal_unroll(items: Sequence[object]) -> Sequence[object]:
    return items


def prange(*bounds: int) -> range:
    return range(*bounds)


def vectorize(ftylist_or_function: object = None, target: str = "cpu", **options: Any) -> PyFunc:
    if target == "cuda":
        return vectorizers.vectorize(ftylist_or_function or (), **options)
    return _wrap(HostUfunc, ftylist_or_function)


njit = jit
guvectorize = functools.partial(vectorizers.guvectorize, target="cpu")  # Numba's default
