"""A thread's scalars: Python ints for int64, NumPy scalars for the rest, and either wrapped in `Garbage`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.ir import ops
from optimumai.kernels.sim.garbage import Garbage


def plain(value: Any) -> Any:
    return value.value if type(value) is Garbage else value


def tainted(value: Any, *sources: Any) -> Any:
    """`value`, as garbage if it or anything that it came from is."""
    for source in (value, *sources):
        if type(source) is Garbage:
            return Garbage(plain(value), source.origin)
    return value


def zero_of(dtype: np.dtype) -> Any:
    return 0 if dtype == ir.INT64 else np.zeros((), dtype)[()]


def fingerprint(value: Any) -> Hashable:
    """Equal only for the same bits, so that NaN equals NaN and 0.0 differs from -0.0."""
    value = plain(value)
    return value.tobytes() if isinstance(value, np.generic) else value


def carrying_garbage(function: Callable[..., Any], arity: int) -> Callable[..., Any]:
    def general(*operands: Any) -> Any:
        return tainted(function(*map(plain, operands)), *operands)

    def unary(a: Any) -> Any:
        return general(a) if type(a) is Garbage else function(a)

    def binary(a: Any, b: Any) -> Any:
        return general(a, b) if type(a) is Garbage or type(b) is Garbage else function(a, b)

    return unary if arity == 1 else binary if arity == 2 else general


def operation(node: ir.Apply) -> Callable[..., Any]:
    return carrying_garbage(
        ops.evaluator(node.op, tuple(arg.type for arg in node.args), node.type), len(node.args)
    )


def conversion(source: np.dtype, target: np.dtype) -> Callable[[Any], Any]:
    if target == ir.INT64 and np.can_cast(source, target):
        return carrying_garbage(int, 1)
    return carrying_garbage(lambda value: ops.convert(value, source, target), 1)
