"""The functions that a kernel may call in either dialect, keyed on the live objects."""

from __future__ import annotations

from collections.abc import Hashable

from optimumai.kernels.diagnostics.findings import KernelError
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.core import control, sequences
from optimumai.kernels.frontends.python.core.builder import Handler, IRBuilder
from optimumai.kernels.frontends.python.core.values import Intrinsic, Value
from optimumai.kernels.frontends.python.library import iteration, math_functions, printing


def _breakpoint(b: IRBuilder, *args: Value, **keywords: Value) -> None:
    if b.policy.can_debug:  # text cannot be debugged, and gets the verdict that it would without the call
        raise errors.excused(b.unsupported("breakpoint() needs the kernel to run as plain Python"))


FUNCTIONS = math_functions.FUNCTIONS | iteration.FUNCTIONS | {breakpoint: _breakpoint, print: printing.print_}
_BY_IDENTITY = {id(function): handler for function, handler in FUNCTIONS.items()}


def handler_for(function: object) -> Handler | None:
    return _BY_IDENTITY.get(id(function))


def takes_generator(function: object) -> bool:
    """Whether a list comprehension given to it need not be kept in memory."""
    return function is sum or function is min or function is max


def dict_attribute(b: IRBuilder, mapping: dict[Hashable, Value], name: str) -> Value:
    keys = control.keys_of(b, mapping)
    methods: dict[str, Handler] = {
        "get": lambda b, key, default=None, /: mapping.get(sequences.static_key(b, key), default),
        "keys": lambda b: keys,
        "values": lambda b: tuple(mapping.values()),
        "items": lambda b: tuple(zip(keys, mapping.values(), strict=True)),
    }
    return Intrinsic(name, methods[name]) if name in methods else NotImplemented


def refusal(b: IRBuilder, function: object) -> KernelError:
    """The error for calling something that is not in the language."""
    name = getattr(function, "__name__", "")
    hint = "A kernel can call math's and NumPy's functions on single numbers, and your own helper functions."
    if name in ("zeros", "ones", "empty", "full", "array", "zeros_like", "empty_like", "arange"):
        hint = "For a thread's own scratch space use a local array or a list, as in [0.0] * n."
    elif name in ("sum", "dot", "matmul", "max", "min", "amax", "amin", "mean", "prod", "argmax", "cumsum"):
        hint = "A thread works on one element at a time: loop over the elements that it needs."
    return b.unsupported(f"a kernel cannot call {b.quote_callee()}", hint)
