"""A Python kernel and its arguments in, typed IR out, with a cache that is never stale."""

from __future__ import annotations

import ast
import functools
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.frontends.protocol import CompiledKernel, Definition, FrontEnd
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.core import inference
from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.dialect import Dialect, dialect_named
from optimumai.kernels.frontends.python.core.inputs import Guard, Inputs, Probe, Same, flatten
from optimumai.kernels.frontends.python.core.values import Frame, Function, Value, describe
from optimumai.kernels.frontends.python.core.variables import Facts
from optimumai.kernels.frontends.python.syntax import calls, expressions, statements
from optimumai.kernels.frontends.python.unexecuted import allow_list
from optimumai.kernels.geometry import Geometry

_HANDLERS = expressions.HANDLERS | statements.HANDLERS
_NUMBA_KERNELS = ("CUDADispatcher", "FakeCUDAKernel")  # what Numba's own `cuda.jit` returns
_CACHED_SIGNATURES = 256
_CACHED_BYTES = 64 * 2**20
_CACHED_VARIANTS = 32  # of one kernel and signature: other constants, or other sizes


@dataclass(frozen=True)
class _Translation:
    kernel: ir.Kernel
    captured: list[Any]
    guards: list[Guard]
    sizes: list[tuple[Probe, Any]]
    warnings: tuple[Finding, ...]


_cache: dict[Any, list[_Translation]] = {}
_cache_lock = threading.Lock()


class PythonFrontEnd(FrontEnd):
    """For a function, a `cuda.jit` kernel, a partial or a method: live, or read from text."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel
        is_cuda = getattr(kernel, "dialect", None) == "cuda" or type(kernel).__name__ in _NUMBA_KERNELS
        self.dialect = "cuda" if is_cuda else "ctx"

    @property
    def definition(self) -> Definition:
        function = getattr(self.kernel, "func", self.kernel)
        function = getattr(function, "py_func", function)
        code = getattr(self.kernel, "definition", None) or getattr(function, "__code__", None)
        name = getattr(self.kernel, "__name__", None) or getattr(function, "__name__", "kernel")
        return Definition(name, code.co_filename, code.co_firstlineno) if code else Definition(name, "", 0)

    def compile(self, args: tuple[Any, ...], geometry: Geometry) -> CompiledKernel:
        dialect = dialect_named(self.dialect)
        arguments: list[Any] = []
        key = Same(self.kernel), flatten(args, dialect, arguments)
        for known in _cache.get(key, ()):
            every = arguments + known.captured
            if all(probe(every, geometry) == size for probe, size in known.sizes):
                changed = [guard for guard in known.guards if not guard.holds()]
                if not changed or dialect.freezes_globals:
                    return CompiledKernel(
                        known.kernel, tuple(every), (*known.warnings, *map(_frozen, changed))
                    )
        new = _translate(self.kernel, dialect, args, arguments, geometry)
        _remember(key, new)
        return CompiledKernel(new.kernel, tuple(arguments + new.captured), new.warnings)


def _remember(key: Any, new: _Translation) -> None:
    """A translation keeps alive the arrays that its kernel captured, so those bound the cache too."""
    with _cache_lock:
        variants = [new, *_cache.pop(key, [])][:_CACHED_VARIANTS]
        if _captured_bytes([variants]) > _CACHED_BYTES:
            del variants[1:]
        while len(_cache) >= _CACHED_SIGNATURES or (
            new.captured and _captured_bytes(_cache.values()) > _CACHED_BYTES
        ):
            del _cache[next(iter(_cache))]
        _cache[key] = variants


def _captured_bytes(entries: Iterable[list[_Translation]]) -> int:
    arrays = {id(array): array for variants in entries for known in variants for array in known.captured}
    return sum(getattr(array, "nbytes", 0) for array in arrays.values())


def _frozen(guard: Guard) -> Finding:
    return Finding.at(
        guard.span,
        "unsupported",
        f"`{guard.name}` has changed since the kernel was compiled; it keeps the old value, as in Numba",
        "Define the kernel again, or pass the value as an argument.",
        "warning",
    )


def _translate(
    kernel: Any, dialect: Dialect, args: tuple, arguments: list[Any], geometry: Geometry
) -> _Translation:
    facts, steps = Facts(), 0
    is_text = isinstance(kernel, allow_list.Partial) or hasattr(type(kernel), "as_function")
    for _ in range(errors.MAX_PASSES):
        inputs = Inputs(arguments, geometry, sealed=is_text)
        b = Builder(dialect, _HANDLERS, inputs, facts)
        try:
            result = _one_pass(b, kernel, args)
            if inference.settle(b):
                guards, sizes = list(inputs.guards.values()), list(inputs.sizes.values())
                return _Translation(result, inputs.captured, guards, sizes, tuple(b.warnings.findings()))
        except errors.Restart:
            pass
        except RecursionError:
            span = b.span if b.calls else None
            raise errors.too_large(
                span, "the code is nested too deeply", "Split it into statements."
            ) from None
        except KernelError as error:
            cause = inference.wrong_guess(b) or error
            raise cause.with_traceback(None) from None  # the finding names the learner's line; ours are noise
        steps += b.steps
        if steps > errors.MAX_TOTAL_STEPS:
            break
    raise errors.too_large(
        b.calls[0][0].function.source.span(b.calls[0][0].function.source.node),
        "the types of this kernel's variables take too long to infer",
        "Give arrays a dtype, and start each variable with a value of its final type, as in np.float32(0).",
    )


def _one_pass(b: Builder, kernel: Any, args: tuple[Any, ...]) -> ir.Kernel:
    bound: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    if isinstance(kernel, functools.partial):
        kernel, bound, keywords = kernel.func, kernel.args, kernel.keywords
    if isinstance(kernel, MethodType):
        kernel, bound = kernel.__func__, (kernel.__self__, *bound)
    function = calls.function_of(b, kernel)
    if function is None:
        refuse = (
            errors.unsupported
            if callable(kernel) and not isinstance(kernel, FunctionType)
            else errors.mistake
        )
        raise refuse(
            None,
            f"a kernel must be a function, but this is {describe(kernel)}",
            "Pass the function itself, without calling it: launch(my_kernel, grid, block, args).",
        )
    source = function.source
    b.frame, b.node, b.reserved = Frame(function, None, source.names, None), source.node, source.names
    context = [b.dialect.context] if b.dialect.context else []
    given = _arguments(b, function, len(bound) + len(context), args, keywords)
    values = [*b.inputs.adopt(b, bound, "arguments"), *context, *given]
    keywords = b.inputs.adopt(b, keywords, "keywords")
    b.frame, _ = calls.enter(b, function, calls.match_arguments(b, function, values, keywords))
    if isinstance(source.node, ast.FunctionDef):
        b.execute(source.node.body)
    elif b.evaluate(source.node.body) is not None and not b.statements:
        raise statements.returned_value(b)
    return ir.Kernel(
        source.name if isinstance(source.node, ast.FunctionDef) else "kernel",
        b.dialect.name,
        tuple(b.inputs.params),
        tuple(b.allocations),
        tuple(b.statements),
        b.span,
        tuple(b.sources.values()),
    )


def _arguments(
    b: Builder, function: Function, leading: int, args: tuple[Any, ...], keywords: dict
) -> list[Value]:
    spec, name = function.source.node.args, function.source.name
    every = [arg.arg for arg in spec.posonlyargs + spec.args]
    names = every[leading:]
    required = [x for x in names if x not in function.defaults and x not in keywords]
    if len(args) < len(required) or (leading + len(args) > len(every) and not spec.vararg):
        hint = "Give the kernel one parameter for each argument of the launch."
        if b.dialect.context:
            wanted = every if len(every) == len(args) and "ctx" not in every else _usual_names(args)
            header = f"def {name}({', '.join(['ctx', *wanted])})"
            hint = f"A kernel takes ctx first, then one parameter for each argument: {header}."
        given = f"{len(args)} argument{'s' * (len(args) != 1)}"
        raise b.mistake(f"`{name}({', '.join(every)})` does not match the launch's {given}", hint)
    rest = spec.vararg.arg if spec.vararg else ""
    labels = names + [f"{rest}[{k}]" for k in range(len(args) - len(names))]
    return [b.inputs.argument(b, arg, label) for arg, label in zip(args, labels, strict=False)]


def _usual_names(args: tuple[Any, ...]) -> list[str]:
    return (
        ["inp", "out"]
        if len(args) == 2 and isinstance(args[0], dict)
        else [f"arg{k + 1}" for k in range(len(args))]
    )
