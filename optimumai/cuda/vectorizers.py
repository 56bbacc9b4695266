"""`vectorize` and `guvectorize` with `target="cuda"`: a kernel with one thread for each call of the function.

A ufunc is the case of a generalized ufunc whose arguments have no core dimensions and whose function returns
its result. Numba's own decorators, where it is installed, build these same two classes.
"""

from __future__ import annotations

import linecache
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from optimumai.cuda import errors
from optimumai.cuda.api import device_array, to_device
from optimumai.cuda.args import example_of
from optimumai.cuda.cudadrv import allocations
from optimumai.cuda.cudadrv.devicearray import DeviceNDArray, StreamLike, is_cuda_array, ndarray_of
from optimumai.cuda.decorators import jit
from optimumai.cuda.dispatcher import CUDADispatcher
from optimumai.kernels.frontends.compiling import compile_kernel
from optimumai.kernels.frontends.python.core import arithmetic
from optimumai.kernels.frontends.python.core.values import Intrinsic
from optimumai.kernels.frontends.python.numba.names import grid
from optimumai.kernels.frontends.python.numba.types import (
    Signature,
    from_dtype,
    is_function,
    parse_signatures,
    void,
)
from optimumai.kernels.geometry import Geometry

Core = tuple[str, ...]  # the names of an argument's core dimensions


class Loop(NamedTuple):
    dtypes: list[np.dtype]  # of the inputs, then the outputs
    kernel: CUDADispatcher


class _UFunc:
    def __init__(
        self, func: Any, inputs: list[Core], outputs: list[Core], options: dict[str, Any] | None
    ) -> None:
        self.pyfunc = getattr(func, "py_func", func)
        self.__name__, self.__doc__ = self.pyfunc.__name__, self.pyfunc.__doc__
        self._inputs, self._outputs, self._options = inputs, outputs, options or {}
        self._loops: list[Loop] = []

    def disable_compile(self) -> None:
        """Only the signatures that were added are ever used."""

    def build_ufunc(self) -> _UFunc:
        if not self._loops:
            raise TypeError(f"{self.__name__} needs a list of signatures to run on the cuda target")
        return self

    def _add(self, signature: Any, types: list[Any], statement: str) -> None:
        """`statement` is what thread `i` does with `function` and the arrays `a0`, `a1`, ..."""
        if len(types) != len(self._inputs + self._outputs):
            raise TypeError(
                f"the signature {signature} does not have a type for each argument of {self.__name__}"
            )
        names = ", ".join(f"a{k}" for k in range(len(types)))
        source = f"def kernel({names}):\n    i = grid(1)\n    if i < len(a0):\n        {statement}\n"
        file = f"<{statement}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        scope = {"grid": grid, "function": jit(signature, device=True, **self._options)(self.pyfunc)}
        exec(compile(source, file, "exec"), scope)
        kernel = jit(scope["kernel"])
        kernel.__name__, kernel.definition = self.__name__, self.pyfunc.__code__
        dtypes = [(kind.dtype if hasattr(kind, "ndim") else kind).numpy for kind in types]
        self._loops.append(Loop(dtypes, kernel))

    def __call__(self, *args: Any, out: Any = None, stream: StreamLike = 0) -> Any:
        """The results stay on the device if any argument is there."""
        count = len(self._inputs)
        given = [*args[count:], *(() if out is None else out if isinstance(out, tuple) else (out,))]
        if len(args) < count or len(given) not in (0, len(self._outputs)):
            raise TypeError(
                f"{self.__name__} takes {count} input(s), and optionally {len(self._outputs)} output(s)"
            )
        given = [to_device(each) if is_cuda_array(each) else each for each in given]
        loop = self._loop_for(args[:count])
        inputs = [
            np.asarray(ndarray_of(arg), dtype) for arg, dtype in zip(args[:count], loop.dtypes, strict=False)
        ]
        outer, sizes = self._shapes(inputs)
        results = [
            _output(target, (*outer, *(sizes[name] for name in core)), dtype)
            for target, core, dtype in zip(
                given or [None] * len(self._outputs), self._outputs, loop.dtypes[count:], strict=True
            )
        ]
        calls = math.prod(outer)
        rows = [
            _as_rows(data, len(core), outer, in_place=is_cuda_array(arg))
            for arg, data, core in zip(args, inputs, self._inputs, strict=False)
        ]
        rows += [result.reshape(calls, *result.shape[len(outer) :]) for result in results]
        loop.kernel.forall(calls, stream=stream)(*rows)
        if given:
            results = [it if it is to else it.copy_to_host(to) for it, to in zip(results, given, strict=True)]
        elif not any(map(is_cuda_array, args)):
            results = [result.copy_to_host()[()] for result in results]
        return results[0] if len(results) == 1 else tuple(results)

    def _loop_for(self, args: tuple[Any, ...]) -> Loop:
        raise NotImplementedError

    def _no_match(self, dtypes: list[Any], problem: str) -> TypeError:
        known = "; ".join(", ".join(map(str, loop.dtypes[: len(dtypes)])) for loop in self._loops)
        asked = ", ".join("a scalar" if dtype is None else str(dtype) for dtype in dtypes)
        return TypeError(f"{problem} of {self.__name__} for ({asked}). It takes: {known}")

    def _shapes(self, inputs: list[np.ndarray]) -> tuple[tuple[int, ...], dict[str, int]]:
        """The broadcast shape of the calls, and the size of each core dimension."""
        sizes: dict[str, int] = {}
        outers = []
        for number, (data, core) in enumerate(zip(inputs, self._inputs, strict=True), 1):
            if (split := data.ndim - len(core)) < 0:
                raise ValueError(
                    f"argument {number} has {data.ndim} dimension(s), and needs at least {len(core)}"
                )
            outers.append(data.shape[:split])
            for name, size in zip(core, data.shape[split:], strict=True):
                if sizes.setdefault(name, size) != size:
                    raise ValueError(
                        f"{name} is {size} in argument {number}, and {sizes[name]} in an earlier one"
                    )
        return self._broadcast(outers), sizes

    def _broadcast(self, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
        return np.broadcast_shapes(*shapes)


class CUDAVectorize(_UFunc):
    def __init__(
        self, func: Any, identity: Any = None, cache: bool = False, targetoptions: Any = None
    ) -> None:
        super().__init__(
            func, [()] * getattr(func, "py_func", func).__code__.co_argcount, [()], targetoptions
        )

    def add(self, sig: Any) -> None:
        (signature,) = parse_signatures(sig)
        count = len(signature.args)
        call = f"function({', '.join(f'a{k}[i]' for k in range(count))})"
        result = signature.return_type or _inferred_result(self.pyfunc, signature)
        self._add(signature, [*signature.args, result], f"a{count}[i] = {call}")

    def _loop_for(self, args: tuple[Any, ...]) -> Loop:
        """Unlike NumPy's ufuncs, a GPU's never convert an array. Only scalars take whichever type fits."""
        dtypes = [None if np.isscalar(arg) else ndarray_of(arg).dtype for arg in args]
        fitting = [
            loop
            for loop in self._loops
            if all(
                dtype is None or dtype == wanted for dtype, wanted in zip(dtypes, loop.dtypes, strict=False)
            )
        ]
        if len(fitting) != 1:
            raise self._no_match(dtypes, "more than one version" if fitting else "no matching version")
        return fitting[0]

    def reduce(self, arg: Any, stream: StreamLike = 0) -> Any:
        """Fold a 1-D array in halves. An odd element out joins after the rest are folded."""
        if arg.ndim != 1 or arg.size == 0:
            raise TypeError("reduce takes a 1-D array that is not empty")
        values, left_over = to_device(arg), []
        while values.size > 1:
            half = values.size // 2
            left_over += [values[-1:]] * (values.size % 2)
            values = self(values[:half], values[half : 2 * half], stream=stream)
        for last in reversed(left_over):
            values = self(values, last, stream=stream)
        return values[0]


class CUDAGUFuncVectorize(_UFunc):
    def __init__(
        self,
        func: Any,
        sig: str,
        identity: Any = None,
        cache: bool = False,
        targetoptions: Any = None,
        writable_args: Any = (),
    ) -> None:
        if writable_args:
            errors.not_simulated("writable_args", "Numba refuses it on a GPU too")
        side = r"\([\w,]*\)(?:,\([\w,]*\))*"
        if not (layout := re.fullmatch(f"({side})->({side})", "".join(sig.split()))):
            raise ValueError(f'{sig!r} is not a layout such as "(m,n),(n)->(m)"')
        inputs, outputs = (
            [tuple(re.findall(r"\w+", core)) for core in re.findall(r"\(.*?\)", text)]
            for text in layout.groups()
        )
        if unknown := set().union(*outputs) - set().union(*inputs):
            raise NameError(f"undefined output symbols in {sig!r}: {', '.join(sorted(unknown))}")
        super().__init__(func, inputs, outputs, targetoptions)

    def add(self, sig: Any) -> None:
        (signature,) = parse_signatures(sig)
        if signature.return_type not in (None, void):
            raise TypeError(f"{self.__name__} cannot return a value: it stores into its output arguments")
        # A scalar that is declared as an array, as every output must be, is passed as an array of one.
        parts = [
            f"a{k}[i : i + 1]" if hasattr(kind, "ndim") and not core else f"a{k}[i]"
            for k, (kind, core) in enumerate(zip(signature.args, self._inputs + self._outputs, strict=False))
        ]
        self._add(signature, list(signature.args), f"function({', '.join(parts)})")

    def _loop_for(self, args: tuple[Any, ...]) -> Loop:
        """The version for exactly these types. Failing that, Numba narrows host arrays, and never widens."""
        dtypes = [ndarray_of(arg).dtype for arg in args]
        for narrowing in (False, True):
            for loop in self._loops:
                if all(
                    wanted == dtype or (narrowing and not is_cuda_array(arg) and np.can_cast(wanted, dtype))
                    for arg, dtype, wanted in zip(args, dtypes, loop.dtypes, strict=False)
                ):
                    return loop
        raise self._no_match(dtypes, "no matching signature")

    def _broadcast(self, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
        """On a GPU, an argument has either an entry for each call, or one for them all."""
        largest = max(shapes, key=lambda shape: math.prod(shape) or math.inf)
        if any(shape not in (largest, (), (1,)) for shape in shapes):
            raise ValueError(f"the arguments' outer dimensions do not match: {', '.join(map(str, shapes))}")
        return largest


def _inferred_result(pyfunc: Any, signature: Signature) -> Any:
    """Translate a call of the function, and see what type the front end gives it."""
    seen: list[np.dtype] = []
    note: Any = Intrinsic(
        "note", lambda b, result: seen.append(arithmetic.number(b, result, "the result").dtype)
    )
    function = jit(signature, device=True)(pyfunc)

    def kernel(args: Any) -> None:
        note(function(*args))

    compile_kernel(jit(kernel), (tuple(map(example_of, signature.args)),), Geometry.of(1, 1))
    return from_dtype(seen[-1])  # earlier passes may have guessed


def _output(target: Any, shape: tuple[int, ...], dtype: np.dtype) -> DeviceNDArray:
    if target is not None and (target.shape, target.dtype) != (shape, dtype):
        raise ValueError(
            f"the output must be {dtype} of shape {shape}, not {target.dtype} of shape {target.shape}"
        )
    return target if isinstance(target, DeviceNDArray) else device_array(shape, dtype)


def _as_rows(data: np.ndarray, core_rank: int, outer: tuple[int, ...], in_place: bool) -> DeviceNDArray:
    """An input on the device, with one leading axis that has an entry for each call."""
    core = data.shape[data.ndim - core_rank :]
    rows = (math.prod(outer), *core)
    if in_place and data.shape == (*outer, *core) and (len(outer) == 1 or data.flags.c_contiguous):
        return DeviceNDArray.over(data.reshape(rows))
    shared_by_all = data.size == math.prod(core) and rows[0] > 1
    copy = allocations.allocate(data.shape if shared_by_all else (*outer, *core), data.dtype)
    allocations.copy(copy, data.reshape(copy.shape) if data.size == copy.size else data)
    return DeviceNDArray.over(
        np.broadcast_to(copy.reshape(core), rows) if shared_by_all else copy.reshape(rows)
    )


def vectorize(ftylist_or_function: Any = (), target: str = "cuda", **options: Any) -> Callable[[Any], Any]:
    """Make a function of scalars work on whole arrays: `@vectorize(["float32(float32, float32)"])`."""
    if is_function(ftylist_or_function):
        raise TypeError("vectorize needs a list of signatures to run on the cuda target")
    return _decorator(CUDAVectorize, (), ftylist_or_function, target, options)


def guvectorize(ftylist: Any, signature: str, target: str = "cuda", **options: Any) -> Callable[[Any], Any]:
    """Make a function of small arrays work on stacks of them: `@guvectorize([...], "(n)->()")`."""
    return _decorator(CUDAGUFuncVectorize, (signature,), ftylist, target, options)


def _decorator(
    kind: Any, layout: tuple[str, ...], signatures: Any, target: str, options: dict[str, Any]
) -> Callable[[Any], Any]:
    if target != "cuda":
        errors.not_simulated(f"target={target!r}", errors.NEEDS_NUMBA)
    for name in ("identity", "cache"):  # neither has a use on a GPU
        options.pop(name, None)

    def decorate(func: Any) -> Any:
        ufunc = kind(func, *layout, targetoptions=options)
        for each in signatures if isinstance(signatures, list | tuple) else [signatures]:
            ufunc.add(each)
        return ufunc.build_ufunc()

    return decorate
