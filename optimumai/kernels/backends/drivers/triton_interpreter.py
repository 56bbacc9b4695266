"""Triton's interpreter for kernels that are already defined, with every access checked.

Triton chooses its interpreter when a kernel is defined, by an environment variable. The interpreter then reads and
writes the process's own memory through raw pointers, so a missing mask would corrupt Python rather than fail.
"""

from __future__ import annotations

import inspect
import linecache
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from triton.runtime import autotuner, interpreter, jit

from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.diagnostics.spans import Span

Tensors = dict[str, torch.Tensor]  # a launch's, by the name of their argument
Method = Callable[..., object]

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
    tensors: Tensors = {}
    patch_language, launch = interpreter._patch_lang, interpreter.GridExecutor.__call__

    def patch_and_mend(function: object) -> Any:
        scope = patch_language(function)
        # Triton 3.6 turns a one-element array into an int in a way that NumPy 2.4 refuses.
        scope.set_attr(interpreter.tl.tensor, "__index__", lambda self: int(self.handle.data.item()))
        return scope

    def call_helper(function: jit.JITFunction, *args: object, **kwargs: object) -> object:
        scope = patch_and_mend(function.fn)
        try:
            return interpreter.InterpretedFunction(function.fn).rewrite()(*args, **kwargs)
        finally:
            scope.restore()

    def run(function: jit.JITFunction, *args: object, **kwargs: object) -> object:
        return interpreter.InterpretedFunction(function.fn).run(*args, **kwargs)

    def as_method(function: Method, tensor: object, _: type) -> Method:
        """`x.sum()` is `tl.sum(x)`."""
        return function if tensor is None else partial(function, tensor)

    def checked_launch(executor: interpreter.GridExecutor, *args: object, **kwargs: object) -> None:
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
            (jit.JITFunction, "__get__", as_method),
            (autotuner.Autotuner, "_bench", lambda *args, **kwargs: [0.0]),  # any configuration will do
            (interpreter, "_patch_lang", patch_and_mend),
            (interpreter.GridExecutor, "__call__", checked_launch),
        ]
        builder = interpreter.InterpreterBuilder
        for name, how in _ACCESSES.items():
            changes.append((builder, name, _checked(getattr(builder, name), tensors, *how)))
        for owner, name, value in changes:
            stack.enter_context(patch.object(owner, name, value, create=True))
        yield


def _tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    value = getattr(value, "base", value)  # a descriptor
    return [value] if hasattr(value, "untyped_storage") else []


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, interpreter.InterpreterError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def _checked(access: Method, tensors: Tensors, verb: str, at: int, mask_at: int | None) -> Method:
    def checked(builder: object, *args: interpreter.TensorHandle, **kwargs: object) -> object:
        addresses = args[at].data.astype(np.int64)
        if mask_at is not None:
            addresses = addresses[np.broadcast_to(args[mask_at].data, addresses.shape).astype(bool)]
        size = max(1, args[at].get_element_ty().primitive_bitwidth // 8)
        outside = np.ones(addresses.shape, bool)
        for tensor in tensors.values():
            storage = tensor.untyped_storage()
            offsets = addresses - storage.data_ptr()
            outside &= (offsets < 0) | (offsets > storage.nbytes() - size)
        if outside.any():
            raise KernelError([_out_of_bounds(addresses[outside], tensors, verb)])
        return access(builder, *args, **kwargs)

    return checked


def _out_of_bounds(addresses: np.ndarray, tensors: Tensors, verb: str) -> Finding:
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
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        file = frame.f_code.co_filename
        if file != __file__ and not frame.f_globals.get("__name__", "").startswith("triton."):
            return Span(file, line, text=linecache.getline(file, line).rstrip())
    return None
