"""What the dialect's handlers share: converting, refusing, and calling a function of `builtins`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module

import numpy as np

from optimumai.kernels.diagnostics.findings import KernelError
from optimumai.kernels.frontends.python.core.arithmetic import convert, fold, number
from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.values import Scalar, ScalarType, Value
from optimumai.kernels.frontends.python.numba import builtins, rules

Handler = Callable[..., Value]
_REFUSAL = "Numba would not compile this: "


def refuse(b: Builder, reason: str, hint: str = "") -> None:
    """Warn of something that the simulator can run all the same."""
    b.warn(_REFUSAL + reason, hint)


def refusal(b: Builder, reason: str, hint: str = "") -> KernelError:
    """The error for something that can only run as plain Python."""
    return b.unsupported(_REFUSAL + reason, hint)


def refuse_shape(b: Builder, sizes: Sequence[Value], reason: str, hint: str) -> None:
    """Lockstep can still make an array whose sizes are known at launch."""
    if any(isinstance(size, Scalar) and b.inputs.known(b, size) is None for size in sizes):
        raise refusal(b, reason, hint)
    refuse(b, reason, hint)


def as_dtype(b: Builder, value: Value, dtype: np.dtype) -> Scalar:
    scalar = number(b, value, b.quote())
    if scalar.kind == "c" and dtype.kind not in "cb":
        raise b.mistake(
            f"a complex number cannot become a {dtype}", "Take its .real, its .imag or its abs()."
        )
    if scalar.kind == "f" and dtype in (rules.I8, rules.U8):
        # A GPU converts to 16 bits, saturating, and then stores the low byte: 300.0 becomes 44.
        scalar = convert(b, scalar, ScalarType(np.dtype(f"{dtype.kind}2")))
    return convert(b, scalar, ScalarType(dtype))


def is_literal(value: Value) -> bool:
    """Whether Numba's types would carry this integer's value. Arithmetic, even on literals, loses it."""
    return isinstance(value, Scalar) and value.weak and value.constant is not None


def dtypes_of(b: Builder, values: Sequence[Value]) -> tuple[np.dtype, ...]:
    return tuple(number(b, value, b.quote()).dtype for value in values)


def no_overload(b: Builder, given: Sequence[np.dtype]) -> KernelError:
    return b.mistake(f"{b.quote()} cannot be computed for ({', '.join(map(str, given))})")


def builtin(b: Builder, path: str, *args: Value) -> Value:
    """Call a function of `builtins.TABLE`."""
    if path not in builtins.TABLE:
        import_module(f"{__package__}.libraries")
    given = dtypes_of(b, args)
    overload = rules.resolve(builtins.TABLE[path], given)
    if overload is None:
        raise no_overload(b, given)
    operands = tuple(as_dtype(b, arg, dtype) for arg, dtype in zip(args, overload.params, strict=True))
    exprs = tuple(operand.expr for operand in (b.once(operands) if len(overload.results) > 1 else operands))
    results = tuple(Scalar(fold(b, op, exprs, dtype)) for op, dtype in overload.results)
    return results if len(results) > 1 else results[0]


def builtin_handler(path: str) -> Handler:
    return lambda b, *args: builtin(b, path, *args)
