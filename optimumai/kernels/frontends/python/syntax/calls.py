"""Calls: the language's own functions go to their handlers, and the learner's are inlined."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from optimumai.kernels import ir
from optimumai.kernels.frontends.python.core import arrays, control, sequences
from optimumai.kernels.frontends.python.core.arithmetic import convert, number
from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.inputs import Same
from optimumai.kernels.frontends.python.core.values import (
    Array,
    Frame,
    Function,
    Intrinsic,
    Scalar,
    ScalarType,
    Symbol,
    Value,
    describe,
)
from optimumai.kernels.frontends.python.library import functions
from optimumai.kernels.frontends.python.source import FunctionNode, source_of
from optimumai.kernels.frontends.python.unexecuted import allow_list

_MAX_RECURSION = 24  # a helper may call itself only while constants decide when it stops
_LIBRARIES = {"numpy", "torch", "scipy", "cupy", "jax", "numba", *sys.stdlib_module_names}
RESULT = "result"


def function_of(b: Builder, thing: Any) -> Function | None:
    """The function to inline for a live object: a plain function, a `jit` wrapper, or one read from text."""
    if isinstance(thing, Function):
        return thing
    key = "function", Same(thing)
    if key not in b.made:
        inner = getattr(thing, "py_func", thing)
        if hasattr(type(inner), "as_function"):
            b.made[key] = inner.as_function(b)
        elif isinstance(inner, FunctionType) and (not b.inputs.sealed or allow_list.is_ours(inner)):
            b.made[key] = _live_function(b, inner, thing)
        else:
            return None
    return b.made[key]


def _live_function(b: Builder, live: FunctionType, origin: Any) -> Function:
    source = source_of(live)
    span = source.span(source.node)
    cells = dict(zip(live.__code__.co_freevars, live.__closure__ or (), strict=True))
    scope = live.__globals__

    def read(name: str) -> Any:
        if name not in cells:
            return scope[name] if name in scope else vars(builtins)[name]
        try:
            return cells[name].cell_contents
        except ValueError:
            raise KeyError(name) from None

    def lookup(name: str) -> Any:
        key = id(cells.get(name, scope)), name
        return b.inputs.watch(key, name, b.span, functools.partial(read, name))

    _, positional, by_name = b.inputs.watch(
        Same(live), source.name, span, lambda: (live.__code__, live.__defaults__, live.__kwdefaults__)
    )
    names = reversed(live.__code__.co_varnames[: live.__code__.co_argcount])
    defaults = dict(zip(names, reversed(positional or ()), strict=False)) | (by_name or {})
    return Function(source, lookup, defaults, origin=origin, outer_names=lambda: [*cells, *scope])


def closure(b: Builder, node: FunctionNode) -> Function:
    """A function that is defined inside the kernel."""
    args, outer = node.args, b.frame.function
    positional = (args.posonlyargs + args.args)[len(args.posonlyargs + args.args) - len(args.defaults) :]
    pairs = zip(positional + args.kwonlyargs, [*args.defaults, *args.kw_defaults], strict=True)
    defaults = {arg.arg: b.freeze(b.evaluate(default)) for arg, default in pairs if default}
    frame: Frame | None = b.frame
    while frame:
        frame.captured, frame = True, frame.parent
    return Function(outer.source.nested(node), outer.lookup, defaults, b.frame, outer_names=outer.outer_names)


def call(b: Builder, callee: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
    if isinstance(callee, Symbol) and (value := callee.call(b, args, keywords)) is not NotImplemented:
        return value
    if isinstance(callee, Intrinsic):
        return _handle(b, callee.name, callee.handler, args, keywords)
    if isinstance(callee, Scalar | Array | Symbol | tuple | dict | str) or callee is None:
        hint = "Remove the parentheses." if not args else "Index with square brackets; multiply with `*`."
        raise b.mistake(f"{describe(callee)} is not a function, but {b.quote()} calls it", hint)
    handler = (
        None if isinstance(callee, Function) else b.dialect.intrinsic(callee) or functions.handler_for(callee)
    )
    if handler:
        return _handle(b, getattr(callee, "__name__", "this function"), handler, args, keywords)
    if (dtype := arrays.find_dtype(b, callee)) is not None:
        kind = ScalarType(arrays.dtype_of(b, dtype))
        return _handle(b, dtype.name, lambda b, x: convert(b, number(b, x, b.quote()), kind), args, keywords)
    if isinstance(callee, type) and issubclass(callee, tuple) and hasattr(callee, "_fields"):
        return _handle(
            b, callee.__name__, lambda b, *args, **named: _record(b, callee, args, named), args, keywords
        )
    if isinstance(callee, functools.partial):
        given, named = (b.inputs.adopt(b, b.inputs.attribute(b, callee, x), x) for x in ("args", "keywords"))
        return call(b, callee.func, [*given, *args], named | keywords)
    if isinstance(callee, MethodType) and not _is_library(callee):
        return call(b, callee.__func__, [callee.__self__, *args], keywords)
    function = None if _is_library(callee) else function_of(b, callee)
    if function is None:
        raise functions.refusal(b, callee)
    return inline(b, function, args, keywords)


def _is_library(callee: Any) -> bool:
    """Whether it belongs to Python or an array library, whose insides would only confuse an error message."""
    if not isinstance(callee, FunctionType | MethodType):
        return False
    package = str(callee.__module__).partition(".")[0]
    file = getattr(callee, "__code__", None) and callee.__code__.co_filename
    return package in _LIBRARIES and str(file).startswith((sys.prefix, sys.base_prefix, "<frozen"))


def _record(b: Builder, kind: Any, args: tuple[Value, ...], named: dict[str, Value]) -> Value:
    given = (
        b.inputs.adopt(b, kind._field_defaults, kind.__name__)
        | dict(zip(kind._fields, args, strict=False))
        | named
    )
    if len(args) > len(kind._fields) or set(given) != set(kind._fields):
        raise b.mistake(f"`{kind.__name__}` takes {', '.join(kind._fields)}")
    return tuple.__new__(kind, [given[name] for name in kind._fields])


def _handle(b: Builder, name: str, handler: Callable[..., Value], args: list[Value], keywords: dict) -> Value:
    try:
        return handler(b, *args, **keywords)
    except TypeError:
        signature = inspect.signature(handler)
        try:
            signature.bind(b, *args, **keywords)
        except TypeError as error:
            shown = [x.replace(annotation=x.empty) for x in list(signature.parameters.values())[1:]]
            raise b.mistake(
                f"wrong arguments for `{name}`: {error}",
                f"It is called as {name}({', '.join(map(str, shown))}).",
            ) from None
        raise


def match_arguments(
    b: Builder, function: Function, args: list[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    """Each parameter's value, by Python's rules."""
    source, spec = function.source, function.source.node.args
    positional = [arg.arg for arg in spec.posonlyargs + spec.args]
    by_keyword = [arg.arg for arg in spec.args + spec.kwonlyargs]
    usage = f"It is defined as {source.name}({', '.join(source.parameters)})."
    values: dict[str, Value] = dict(zip(positional, args, strict=False))
    if spec.vararg:
        values[spec.vararg.arg] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        raise b.mistake(f"`{source.name}` takes {len(positional)} arguments, but is given {len(args)}", usage)
    if spec.kwarg:
        values[spec.kwarg.arg] = {key: value for key, value in keywords.items() if key not in by_keyword}
    for key, value in keywords.items():
        if key in by_keyword and key not in values:
            values[key] = value
        elif key in by_keyword or not spec.kwarg:
            problem = "is given twice" if key in by_keyword else "does not exist"
            raise b.mistake(f"the argument `{key}` of `{source.name}` {problem}", usage)
    for name in source.parameters:
        if name not in values:
            if name not in function.defaults:
                raise b.mistake(f"`{source.name}` needs a value for `{name}`", usage)
            default = function.defaults[name]
            values[name] = default if function.parent else b.inputs.adopt(b, default, name)
    return b.dialect.parameters(b, function, values)


def enter(b: Builder, function: Function, values: dict[str, Value]) -> tuple[Frame, list[Any]]:
    """Begin a call. Returns its frame, and the list that collects the variables at each `return`."""
    source = function.source
    callers = b.span.calling(source.name) if b.calls else ()
    frame = Frame(function, b.key(source.name), source.names, function.parent, callers)
    b.calls.append((frame, []))
    if function.parent is None:
        b.sources.setdefault(source.node, source.listing)
    for name, value in values.items():
        # The caller's variables cannot change during the call, but a closure may outlive it.
        sequences.bind(b, (frame.key, name), value, lasting=len(b.calls) == 1 or not source.makes_closures)
    return b.calls[-1]


def inline(b: Builder, function: Function, args: list[Value], keywords: dict[str, Value]) -> Value:
    source = function.source
    if sum(frame.function.source is source for frame, _ in b.calls) >= _MAX_RECURSION:
        raise b.unsupported(f"`{source.name}` calls itself, which a kernel cannot do", "Write it as a loop.")
    label, b.label = b.label, ""
    frame, returns = enter(b, function, match_arguments(b, function, args, keywords))
    body: Any = source.node.body
    if isinstance(body, list):
        body = [x for x in body if not (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))]
        if len(body) == 1 and isinstance(body[0], ast.Return) and body[0].value:
            body = body[0].value
    if isinstance(body, list):
        value = _inline_block(b, frame, body, returns)
    else:
        with b.inside(frame, body):
            b.label = label
            value = b.dialect.result(b, function, b.evaluate(body))
    b.calls.pop()
    b.variables.forget(frame)
    b.label = label
    return value


def _inline_block(b: Builder, frame: Frame, body: list[ast.stmt], returns: list[Any]) -> Value:
    before, position, first_read = b.variables.snapshot(), len(b.statements), len(b.variables.read_joins)
    with b.inside(frame, frame.function.source.node), b.block() as block:
        b.execute(body)
    if block and isinstance(block[-1], ir.Return):
        block.pop()
    if block:
        b.emit(ir.Call(frame.function.source.name, tuple(block), b.span))
    name, exits = result_name(frame), [x for x in (b.variables.snapshot(), *returns) if x is not None]
    b.facts.mixes_none |= len({name in bindings for bindings in exits}) > 1
    b.variables.resume(*exits)
    if not b.variables.reachable:  # it loops for ever
        b.variables.resume(before)
    result = control.take(b, name) if name in b.variables.bindings else None
    b.variables.unset_again(position, first_read, lambda each: each[0] in (frame.key, name[0]))
    return result


def result_name(frame: Frame) -> tuple[Any, str]:
    return (frame.key, RESULT), f"{frame.function.source.name}_{RESULT}"
