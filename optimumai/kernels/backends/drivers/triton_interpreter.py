"""Triton's interpreter for kernels that are already defined, with every access checked.

Triton chooses its interpreter when a kernel is defined, by an environment variable. The interpreter then reads and
writes the process's own memory through raw pointers, so a missing mask would corrupt Python rather than fail.
"""

from __future__ import annotations

import inspect
import linecache
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
from triton.runtime import autotuner, interpreter, jit

from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.diagnostics.spans import Span

_ONE_AT_A_TIME = threading.RLock()  # the interpreter works by changing `triton.language` itself
# The interpreter's memory operations: what each does, and where its mask is among its arguments.
_ACCESSES = {
    "create_masked_load": ("reads", 0, 1),
    "create_masked_store": ("writes", 0, 2),
    "create_atomic_rmw": ("updates", 1, 3),
    "create_atomic_cas": ("updates", 0, None),
}


@contextmanager
def interpreted() -> Iterator[None]:
    tensors: dict[str, Any] = {}
    patch_language, launch = interpreter._patch_lang, interpreter.GridExecutor.__call__

    def patch_and_mend(function: Any) -> Any:
        scope = patch_language(function)
        # Triton 3.6 turns a one-element array into an int in a way that NumPy 2.4 refuses.
        scope.set_attr(interpreter.tl.tensor, "__index__", lambda self: int(self.handle.data.item()))
        return scope

    def call_helper(function: Any, *args: Any, **kwargs: Any) -> Any:
        scope = patch_and_mend(function.fn)
        try:
            return interpreter.InterpretedFunction(function.fn).rewrite()(*args, **kwargs)
        finally:
            scope.restore()

    def run(function: Any, *args: Any, **kwargs: Any) -> Any:
        return interpreter.InterpretedFunction(function.fn).run(*args, **kwargs)

    def checked_launch(executor: Any, *args: Any, **kwargs: Any) -> None:
        named = dict(zip(executor.arg_names, args, strict=False)) | kwargs
        tensors.clear()
        tensors.update((name, tensor) for name, value in named.items() for tensor in _tensors_in(value))
        if any(tensor.is_cuda for tensor in tensors.values()):
            raise NotImplementedError("in the interpreter, make new tensors with device=out.device")
        try:
            launch(executor, *args, **kwargs)
        except interpreter.InterpreterError as error:
            raise _first_cause(error) from None

    with _ONE_AT_A_TIME, ExitStack() as stack, np.errstate(all="ignore"):
        changes = [
            (jit.JITFunction, "run", run),
            (jit.JITFunction, "__call__", call_helper),
            (jit.JITFunction, "__get__", lambda function, tensor, _: _as_method(function, tensor)),
            (autotuner.Autotuner, "_bench", lambda *args, **kwargs: [0.0]),  # any configuration will do
            (interpreter, "_patch_lang", patch_and_mend),
            (interpreter.GridExecutor, "__call__", checked_launch),
        ]
        builder = interpreter.InterpreterBuilder
        changes += [
            (builder, name, _checked(getattr(builder, name), tensors, *how))
            for name, how in _ACCESSES.items()
        ]
        for owner, name, value in changes:
            stack.enter_context(patch.object(owner, name, value, create=True))
        yield


def _as_method(function: Any, tensor: Any) -> Any:
    """`x.sum()` is `tl.sum(x)`."""
    return function if tensor is None else lambda *args, **kwargs: function(tensor, *args, **kwargs)


def _tensors_in(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    value = getattr(value, "base", value)  # a descriptor
    return [value] if hasattr(value, "untyped_storage") else []


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, interpreter.InterpreterError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def _checked(
    access: Callable[..., Any], tensors: dict[str, Any], verb: str, at: int, mask_at: int | None
) -> Any:
    def checked(builder: Any, *args: Any, **kwargs: Any) -> Any:
        addresses = args[at].data.astype(np.int64)
        if mask_at is not None:
            addresses = addresses[np.broadcast_to(args[mask_at].data, addresses.shape).astype(bool)]
        size = max(1, args[at].get_element_ty().primitive_bitwidth // 8)
        outside = np.ones(addresses.shape, bool)
        for tensor in tensors.values():
            storage = tensor.untyped_storage()
            outside &= (addresses < storage.data_ptr()) | (
                addresses + size > storage.data_ptr() + storage.nbytes()
            )
        if outside.any():
            raise KernelError([_out_of_bounds(addresses[outside], tensors, verb)])
        return access(builder, *args, **kwargs)

    return checked


def _out_of_bounds(addresses: np.ndarray, tensors: dict[str, Any], verb: str) -> Finding:
    address = int(addresses[0])

    def distance(name: str) -> int:
        start, size = tensors[name].data_ptr(), tensors[name].untyped_storage().nbytes()
        return max(start - address, address - start - size)

    name = min(tensors, key=distance)
    index = (address - tensors[name].data_ptr()) // tensors[name].element_size()
    program = ", ".join(map(str, interpreter.interpreter_builder.grid_idx))
    return Finding.at(
        _kernel_line(),
        "out_of_bounds",
        f"program ({program}) {verb} `{name}` at offset {index:,}, outside its {tensors[name].numel():,} elements",
        "Give the access a mask, such as mask=offsets < n.",
        array=name,
        index=(index,),
        count=addresses.size,
    )


def _kernel_line() -> Span | None:
    frame = inspect.currentframe()
    while frame and (
        frame.f_code.co_filename == __file__ or frame.f_globals.get("__name__", "").startswith("triton.")
    ):
        frame = frame.f_back
    if frame is None:
        return None
    file = frame.f_code.co_filename
    return Span(file, frame.f_lineno, text=linecache.getline(file, frame.f_lineno).rstrip())
