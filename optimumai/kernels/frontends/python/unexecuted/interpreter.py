"""An interpreter for the host code around a kernel in untrusted text: constants, factories and launch shapes.

It computes with small numbers and containers, calls only pure functions, and is bounded in steps and in the
size of every value. Objects are in text_objects.py. It does not model exceptions or I/O.
"""

from __future__ import annotations

import ast
import enum
import math
import operator
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from optimumai.kernels.diagnostics.findings import KernelError
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.inputs import is_array, is_number
from optimumai.kernels.frontends.python.core.values import Function
from optimumai.kernels.frontends.python.source import FunctionNode, FunctionSource
from optimumai.kernels.frontends.python.unexecuted import allow_list, objects
from optimumai.kernels.frontends.python.unexecuted.allow_list import Jit, Namespace, Unknown

MAX_HOST_STEPS = 50_000
_MAX_BITS = 256
_MAX_DEPTH = 80
Scope = ChainMap[str, Any]

_METHODS = {
    int: ("bit_length",),
    list: ("append", "extend", "copy"),
    dict: ("get", "items", "keys", "values", "copy", "update"),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda x, items: x in items,
    ast.NotIn: lambda x, items: x not in items,
}


@dataclass(eq=False)
class TextFunction:
    """A `def` or `lambda` read from text. `compile_kernel` takes it as a kernel; nothing ever executes it."""

    source: FunctionSource
    scope: Scope
    defaults: dict[str, Any]
    dialect: str = "ctx"
    signatures: tuple[Any, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)  # as given to `jit`

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def device(self) -> bool:
        return bool(self.options.get("device"))

    def __repr__(self) -> str:
        return f"<function {self.name}>"

    def evaluate(
        self, *args: Any, before: Iterable[Any] = (), keywords: Mapping[str, Any] | None = None
    ) -> Any:
        """Call it as host code, such as `lambda inp, out: out.size`. Of an array it sees only the shape."""
        return Interpreter(self.source.file, self.source.lines).call(
            self, [*before, *map(_shapes_of, args)], dict(keywords or {})
        )

    def as_function(self, b: Builder) -> Function:
        self.source.check_syntax()

        def lookup(name: str) -> Any:
            return (
                allow_list.known(self.scope[name], b.span) if name in self.scope else allow_list.builtin(name)
            )

        defaults = {name: allow_list.known(value, None) for name, value in self.defaults.items()}
        return Function(self.source, lookup, defaults, origin=self, outer_names=lambda: list(self.scope))


def _shapes_of(thing: Any) -> Any:
    if isinstance(thing, dict):
        return {key: _shapes_of(part) for key, part in thing.items()}
    if isinstance(thing, tuple | list):
        return tuple(map(_shapes_of, thing))
    if not is_array(thing):
        return thing
    shape, dtype = tuple(thing.shape), thing.dtype
    facts = {
        "shape": shape,
        "size": math.prod(shape),
        "ndim": len(shape),
        "dtype": dtype,
        "itemsize": dtype.itemsize,
    }
    return Namespace("array", facts)


class Leave(Exception):
    """A `return`, `break` or `continue` on its way out."""


class Interpreter:
    def __init__(
        self, file: str, lines: list[str], load: Callable[[str], Any] = allow_list.safe_import
    ) -> None:
        self.file, self.lines, self.load = file, lines, load
        self.steps = 0
        self.depth = 0

    def span(self, node: Any) -> Span:
        line = getattr(node, "lineno", 1)
        return Span(self.file, line, 0, self.lines[line - 1].rstrip() if line <= len(self.lines) else "")

    def run(self, node: Any, scope: Scope) -> Any:
        """Evaluate an expression, or execute a statement."""
        self.spend(node, 1)
        handler = getattr(self, f"_{type(node).__name__}", None)
        if handler is None:
            raise self.refusal(node)
        self.depth += 1
        try:
            if self.depth > _MAX_DEPTH:
                raise errors.too_large(self.span(node), "this host code is nested too deeply")
            with np.errstate(all="ignore"):
                return self._checked(node, handler(node, scope))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise errors.mistake(self.span(node), f"{type(error).__name__}: {str(error)[:200]}") from None
        finally:
            self.depth -= 1

    def refusal(self, node: Any) -> KernelError:
        return errors.unsupported(
            self.span(node),
            "this line's result cannot be known without running the file, and the file is only read",
            "Build kernels, their constants and launch shapes from numbers, arithmetic and plain functions.",
        )

    def spend(self, node: Any, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_HOST_STEPS:
            raise errors.too_large(
                self.span(node), f"this host code takes more than {MAX_HOST_STEPS:,} steps"
            )

    def _require(self, node: Any, is_small: bool) -> None:
        if not is_small:
            raise errors.too_large(self.span(node), "this value is too large to be a constant of a kernel")

    def _checked(self, node: Any, value: Any) -> Any:
        """Every value is measured as a tree, so that no later comparison or copy of it can be slow."""
        size, pending = 0, [(value, 0)]
        while pending:
            part, depth = pending.pop()
            if isinstance(part, tuple | list | dict):
                size += len(part)
                if size <= errors.MAX_ITEMS and self.steps + size // 8 > MAX_HOST_STEPS:
                    break  # the budget is spent, and looking further would only take time
                pending += [(x, depth + 1) for x in (part.values() if isinstance(part, dict) else part)]
            elif isinstance(part, range):
                size += len(part[: errors.MAX_ITEMS + 1])
            elif isinstance(part, np.ndarray):
                size += part.size
            elif isinstance(part, int | str):
                self._require(
                    node,
                    len(part) <= errors.MAX_TEXT if isinstance(part, str) else part.bit_length() <= _MAX_BITS,
                )
            self._require(node, size <= errors.MAX_ITEMS and depth <= 8)
        self.spend(node, size // 8)
        return value

    # Expressions

    def _Constant(self, node: ast.Constant, scope: Scope) -> Any:
        if isinstance(node.value, bytes):
            raise self.refusal(node)
        return node.value

    def _Name(self, node: ast.Name, scope: Scope) -> Any:
        try:
            return (
                allow_list.known(scope[node.id], self.span(node))
                if node.id in scope
                else allow_list.builtin(node.id)
            )
        except KeyError:
            hint = errors.suggestion(node.id, scope)
            raise errors.undefined(self.span(node), node.id, hint) from None

    def _Attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        owner = self.run(node.value, scope)
        if node.attr in _METHODS.get(type(owner), ()):
            return _Method(getattr(owner, node.attr))
        if (value := objects.attribute(self, node, owner)) is not NotImplemented:
            return value
        return allow_list.safe_attribute(
            _shapes_of(owner) if is_array(owner) else owner, node.attr, self.span(node), self.call
        )

    def _items(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            items += self.run(node.value, scope) if isinstance(node, ast.Starred) else [self.run(node, scope)]
        return items

    def _Tuple(self, node: ast.Tuple, scope: Scope) -> Any:
        return tuple(self._items(node.elts, scope))

    def _List(self, node: ast.List, scope: Scope) -> Any:
        return self._items(node.elts, scope)

    def _Dict(self, node: ast.Dict, scope: Scope) -> Any:
        made: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            made |= {self.run(key, scope): self.run(value, scope)} if key else self.run(value, scope)
        return made

    def _Slice(self, node: ast.Slice, scope: Scope) -> Any:
        return slice(*(part and self.run(part, scope) for part in (node.lower, node.upper, node.step)))

    def _Subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        owner = self.run(node.value, scope)
        index = self.run(node.slice, scope)
        is_container = isinstance(owner, tuple | list | dict | range | str | enum.EnumType)
        is_table = isinstance(owner, np.ndarray) and isinstance(index, int)
        if not (is_container or is_table or allow_list.is_numba_type(owner)):
            raise self.refusal(node)
        return owner[index]

    def _operate(self, node: Any, op: ast.AST, *operands: Any) -> Any:
        first, last = operands[0], operands[-1]
        is_numeric = all(map(is_number, operands))
        if isinstance(op, ast.Pow | ast.LShift) and isinstance(last, int) and isinstance(first, int):
            self._require(node, last <= _MAX_BITS)
        if isinstance(op, ast.Mult) and not is_numeric:
            self._require(node, all(x <= errors.MAX_ITEMS for x in operands if is_number(x)))
        if type(op) not in _OPERATORS or (isinstance(op, ast.Mod) and not is_numeric):
            raise self.refusal(node)
        if isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn) and isinstance(first, Namespace):
            raise self.refusal(node)  # a dataclass would compare its fields
        if any(isinstance(x, np.ndarray) for x in operands):
            self._require(node, math.prod(np.broadcast_shapes(*map(np.shape, operands))) <= errors.MAX_ITEMS)
        return _OPERATORS[type(op)](*operands)

    def _BinOp(self, node: ast.BinOp, scope: Scope) -> Any:
        return self._operate(node, node.op, self.run(node.left, scope), self.run(node.right, scope))

    def _UnaryOp(self, node: ast.UnaryOp, scope: Scope) -> Any:
        return self._operate(node, node.op, self.run(node.operand, scope))

    def _Compare(self, node: ast.Compare, scope: Scope) -> Any:
        left = self.run(node.left, scope)
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.run(comparator, scope)
            if not self._operate(node, op, left, right):
                return False
            left = right
        return True

    def _BoolOp(self, node: ast.BoolOp, scope: Scope) -> Any:
        for operand in node.values:
            value = self.run(operand, scope)
            if bool(value) == isinstance(node.op, ast.Or):
                break
        return value

    def _IfExp(self, node: ast.IfExp, scope: Scope) -> Any:
        return self.run(node.body if self.run(node.test, scope) else node.orelse, scope)

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp, scope: Scope) -> Any:
        inner = scope.new_child()

        def items(clauses: list[ast.comprehension]) -> Iterator[Any]:
            for item in self.run(clauses[0].iter, inner):
                self.assign(clauses[0].target, item, inner)
                if all(self.run(test, inner) for test in clauses[0].ifs):
                    yield from items(clauses[1:]) if clauses[1:] else [self.run(node.elt, inner)]

        return list(items(node.generators))

    _GeneratorExp = _ListComp

    def _DictComp(self, node: ast.DictComp, scope: Scope) -> Any:
        pair = ast.copy_location(ast.Tuple([node.key, node.value]), node)
        return dict(self._ListComp(ast.ListComp(pair, node.generators), scope))

    def _Lambda(self, node: FunctionNode, scope: Scope) -> TextFunction:
        args = node.args
        pairs = [*zip(reversed(args.posonlyargs + args.args), reversed(args.defaults), strict=False)]
        pairs += [
            (arg, default) for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True) if default
        ]
        defaults = {arg.arg: self.run(default, scope) for arg, default in pairs}
        return TextFunction(FunctionSource(node, self.file, self.lines), scope, defaults)

    def _Call(self, node: ast.Call, scope: Scope) -> Any:
        callee = self.run(node.func, scope)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.run(keyword.value, scope)
            keywords |= {keyword.arg: value} if keyword.arg else value
        return self.apply(node, callee, self._items(node.args, scope), keywords)

    def apply(self, node: Any, callee: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(callee, TextFunction):
            return self.call(callee, args, keywords)
        if isinstance(callee, Jit):
            jit = replace(callee, options=callee.options | keywords)
            if args and isinstance(args[0], TextFunction):
                return replace(args[0], dialect=jit.dialect, signatures=jit.signatures, options=jit.options)
            return replace(jit, signatures=allow_list.signatures(args[0])) if args else jit
        if isinstance(callee, _Method):
            result = callee.function(*args, **keywords)
            return list(result) if callee.function.__name__ in ("items", "keys", "values") else result
        if (made := objects.call(self, node, callee, args, keywords)) is not NotImplemented:
            return made
        if callee is len and isinstance(args[0], Namespace):
            return args[0].contents["shape"][0]
        if not allow_list.is_pure(callee, args, keywords):
            raise self.refusal(node)
        self._checked(node, (args, keywords))
        result = callee(*args, **keywords)
        return list(result) if isinstance(result, Iterator) else result

    def call(self, function: TextFunction, args: list[Any], keywords: dict[str, Any]) -> Any:
        node, spec = function.source.node, function.source.node.args
        given = dict(zip([arg.arg for arg in spec.posonlyargs + spec.args], args, strict=False))
        values = function.defaults | given | keywords
        if spec.kwarg:
            extra = {key: values.pop(key) for key in keywords if key not in function.source.parameters}
            values[spec.kwarg.arg] = extra
        if spec.vararg:
            values[spec.vararg.arg] = tuple(args[len(given) :])
        if (
            (len(args) > len(given) and not spec.vararg)
            or set(given) & set(keywords)
            or set(values) != set(function.source.parameters)
        ):
            message = (
                f"`{function.name}({', '.join(function.source.parameters)})` is given {len(args)} arguments"
            )
            raise errors.mistake(self.span(node), message)
        scope = function.scope.new_child(values)
        caller, self.file, self.lines = (self.file, self.lines), function.source.file, function.source.lines
        try:
            if isinstance(node, ast.Lambda):
                return self.run(node.body, scope)
            self._block(node.body, scope)
        except Leave as leave:
            return leave.args[1]
        finally:
            self.file, self.lines = caller
        return None

    # Statements

    def _block(self, body: list[ast.stmt], scope: Scope) -> None:
        for statement in body:
            self.run(statement, scope)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        self.spend(target, 1)
        if isinstance(target, ast.Name):
            scope[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, value, strict=True):
                self.assign(part, item, scope)
        elif isinstance(target, ast.Subscript) and type(owner := self.run(target.value, scope)) in (
            list,
            dict,
        ):
            owner[self.run(target.slice, scope)] = value
        elif isinstance(target, ast.Attribute) and (
            isinstance(owner := self.run(target.value, scope), Namespace) and owner.kind
        ):
            owner.contents[target.attr] = value
        else:
            raise self.refusal(target)

    def _Assign(self, node: ast.Assign | ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            value = self.run(node.value, scope)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self.assign(target, value, scope)

    _AnnAssign = _Assign

    def _AugAssign(self, node: ast.AugAssign, scope: Scope) -> None:
        old = self.run(node.target, scope)
        if isinstance(old, list | dict | np.ndarray):  # these change in place, under all their names
            raise self.refusal(node)
        value = self._operate(node, node.op, old, self.run(node.value, scope))
        self.assign(node.target, self._checked(node, value), scope)

    def _FunctionDef(self, node: ast.FunctionDef, scope: Scope) -> None:
        self.define(node, scope, sees=scope)

    def define(self, node: ast.FunctionDef, scope: Scope, sees: Scope) -> None:
        """A method is defined in its class's scope, but sees the one around that."""
        value = replace(self._Lambda(node, scope), scope=sees)
        for decorator in reversed(node.decorator_list):
            value = self.apply(decorator, self.run(decorator, scope), [value], {})
        scope[node.name] = value

    def _ClassDef(self, node: ast.ClassDef, scope: Scope) -> None:
        scope[node.name] = objects.define_class(self, node, scope)

    def _Import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            scope[alias.asname or top] = self.load(alias.name if alias.asname else top)

    def _ImportFrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        module = self.load("." * node.level + (node.module or ""))
        names = [(alias.name, alias.asname) for alias in node.names]
        if names == [("*", None)]:
            public = vars(math) if module is math else module.contents if type(module) is Namespace else ()
            names = [(name, None) for name in public if name[0] != "_"]
        for name, alias in names:
            try:
                scope[alias or name] = allow_list.safe_attribute(module, name, self.span(node))
            except KernelError as error:
                scope[alias or name] = Unknown(error)
            except AttributeError:
                scope[alias or name] = Unknown(self.refusal(node))

    def _If(self, node: ast.If, scope: Scope) -> None:
        self._block(node.body if self.run(node.test, scope) else node.orelse, scope)

    def _loop(self, node: ast.For | ast.While, rounds: Iterator[Any], scope: Scope) -> None:
        for _ in rounds:
            try:
                self._block(node.body, scope)
            except Leave as leave:
                if isinstance(leave.args[0], ast.Return):
                    raise
                if isinstance(leave.args[0], ast.Break):
                    return
        self._block(node.orelse, scope)

    def _For(self, node: ast.For, scope: Scope) -> None:
        items = list(self.run(node.iter, scope))
        self._loop(node, map(partial(self.assign, node.target, scope=scope), items), scope)

    def _While(self, node: ast.While, scope: Scope) -> None:
        self._loop(node, iter(lambda: bool(self.run(node.test, scope)), False), scope)

    def _Return(self, node: Any, scope: Scope) -> None:
        raise Leave(node, self.run(node.value, scope) if getattr(node, "value", None) else None)

    _Break = _Continue = _Return

    def _Assert(self, node: ast.Assert, scope: Scope) -> None:
        if not self.run(node.test, scope):
            raise errors.mistake(self.span(node), "this assertion fails")

    def _Expr(self, node: ast.Expr, scope: Scope) -> None:
        is_print = isinstance(node.value, ast.Call) and getattr(node.value.func, "id", "") == "print"
        if not is_print and not isinstance(node.value, ast.Constant):
            self.run(node.value, scope)

    def _Pass(self, node: ast.Pass, scope: Scope) -> None:
        pass


@dataclass
class _Method:
    function: Callable[..., Any]
