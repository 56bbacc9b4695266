"""The calls that a file would make to one function, such as `submit`, in order and with the names at each.

It goes through branches, short loops, comprehensions and the file's own functions. Where only running could
tell which way the file goes, it goes every way once, and what differs between the ways becomes unknown.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from optimumai.kernels.diagnostics.findings import KernelError
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.unexecuted.allow_list import Scope, TextFunction, Unknown
from optimumai.kernels.frontends.python.unexecuted.interpreter import Interpreter
from optimumai.kernels.frontends.python.unexecuted.modules import Reader, TextModule

_MAX_ROUNDS = 64  # of one loop
_MAX_VISITS = 50_000
_MAX_DEPTH = 60
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass(frozen=True)
class CallSite:
    """Its names are right only until the next call is asked for."""

    node: ast.Call
    scope: Scope
    module: TextModule

    @property
    def span(self) -> Span:
        return self.module.span(self.node)

    def arguments(self, parameters: tuple[str, ...]) -> dict[str, object]:
        """By parameter. One that cannot be known is an `Unknown`; so are all that an unknown `*` may give."""
        host = Interpreter(self.module.filename, self.module.lines)
        return _arguments(host, self.node, self.scope, parameters)


def called_name(node: ast.AST) -> str:
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def calls_to(module: TextModule, name: str) -> Iterator[CallSite]:
    tracer = _Tracer(module, name)
    return tracer.follow(module.tree.body, tracer.scope, 0)


def _value(host: Interpreter, node: ast.expr, scope: Scope) -> Any:
    host.steps = 0
    try:
        return host.run(node, scope)
    except KernelError as error:
        return Unknown(error)


def _arguments(
    host: Interpreter, call: ast.Call, scope: Scope, parameters: Sequence[str]
) -> dict[str, object]:
    positional: list[object] = []
    given: dict[str, object] = {}
    rest = None
    for node in call.args[: len(parameters)]:
        if not isinstance(node, ast.Starred):
            positional.append(_value(host, node, scope))
        elif isinstance(items := _value(host, node.value, scope), tuple | list):
            positional += items
        else:
            rest = _unpacked(host, call)
            break
    for keyword in call.keywords:
        if keyword.arg is None:
            items = _value(host, keyword.value, scope)
            given |= items if isinstance(items, dict) else {}
            rest = rest if isinstance(items, dict) else _unpacked(host, call)
        else:
            given[keyword.arg] = _value(host, keyword.value, scope)
    unknown = dict.fromkeys(parameters, rest) if rest else {}
    return unknown | dict(zip(parameters, positional, strict=False)) | given


def _unpacked(host: Interpreter, call: ast.Call) -> Unknown:
    message = "cannot tell which kernel and launch this is given without running the file"
    return Unknown(errors.unsupported(host.span(call), message, "Write the arguments out, with no * or **."))


class _Tracer(Reader):
    def __init__(self, module: TextModule, target: str) -> None:
        super().__init__(module)
        self.target, self.visits = target, 0
        self.called: dict[ast.AST, set[str]] = {}
        self.leads = {target}  # and the functions that call it, however indirectly
        functions = [node for node in ast.walk(module.tree) if isinstance(node, ast.FunctionDef)]
        for _ in range(_MAX_DEPTH // 10):
            self.leads |= {function.name for function in functions if self._leads(function)}

    def _leads(self, node: ast.AST) -> bool:
        if node not in self.called:
            self.called[node] = set(map(called_name, ast.walk(node)))
        return not self.leads.isdisjoint(self.called[node])

    def _count(self, node: ast.AST, depth: int) -> None:
        self.visits += 1
        if self.visits > _MAX_VISITS or depth > _MAX_DEPTH:
            message = f"the code around `{self.target}` is too long or too deeply nested to follow"
            raise errors.too_large(self.module.span(node), message, "Call it from the top level of the file.")

    def follow(self, body: list[ast.stmt], scope: Scope, depth: int) -> Iterator[CallSite]:
        for statement in body:
            if depth:
                self._count(statement, depth)
            if isinstance(statement, ast.FunctionDef | ast.ClassDef) or not self._leads(statement):
                self.take(statement, scope)
            elif isinstance(statement, ast.With | ast.Try):
                for item in getattr(statement, "items", ()):
                    self.forget(item, scope, self.interpreter.refusal(statement))
                rest = getattr(statement, "orelse", []) + getattr(statement, "finalbody", [])
                yield from self.follow(statement.body + rest, scope, depth + 1)
            elif isinstance(statement, ast.If | ast.For | ast.While):
                yield from self._branches(statement, scope, depth + 1)
            elif not hasattr(statement, "body") and not isinstance(statement, ast.Match):
                yield from self._within(statement, scope, depth + 1)
                self.take(statement, scope)
            else:
                self.take(statement, scope)

    def _branches(
        self, statement: ast.If | ast.For | ast.While, scope: Scope, depth: int
    ) -> Iterator[CallSite]:
        head = statement.iter if isinstance(statement, ast.For) else statement.test
        yield from self._within(head, scope, depth)
        if isinstance(statement, ast.If):
            if (holds := self.attempt(head, head, scope)) is not None:
                yield from self.follow(statement.body if holds else statement.orelse, scope, depth)
                return
        elif isinstance(statement, ast.For):
            jumps = any(isinstance(x, ast.Break | ast.Continue | ast.Return) for x in ast.walk(statement))
            if not jumps and (items := self._items(head, scope)) is not None:
                for item in items:
                    self._bind(statement.target, item, scope)
                    yield from self.follow(statement.body, scope, depth)
                yield from self.follow(statement.orelse, scope, depth)
                return
        refusal = self.interpreter.refusal(statement)
        if not isinstance(statement, ast.If):
            self.forget(statement, scope, refusal)
        for body in (statement.body, statement.orelse):
            yield from self.follow(body, scope, depth)
            self.forget(statement, scope, refusal)

    def _items(self, node: ast.expr, scope: Scope) -> list[object] | None:
        items = _value(self.interpreter, node, scope)
        is_short = isinstance(items, tuple | list | range | dict) and len(items) <= _MAX_ROUNDS
        return list(items) if is_short else None

    def _bind(self, target: ast.expr, item: object, scope: Scope) -> None:
        try:
            self.interpreter.assign(target, item, scope)
        except (KernelError, TypeError, ValueError, LookupError):
            self.forget(target, scope, self.interpreter.refusal(target))

    def _within(self, node: ast.AST, scope: Scope, depth: int) -> Iterator[CallSite]:
        if isinstance(node, ast.Lambda) or not self._leads(node):
            return
        self._count(node, depth)
        if isinstance(node, Comprehension):
            yield from self._comprehension(node, scope.new_child(), depth + 1)
            return
        for child in ast.iter_child_nodes(node):
            yield from self._within(child, scope, depth + 1)
        if isinstance(node, ast.Call) and called_name(node) in self.leads:
            function = scope.get(node.func.id) if isinstance(node.func, ast.Name) else None
            if isinstance(function, TextFunction) and function.source.lines is self.module.lines:
                yield from self._inside(function, node, scope, depth + 1)
            elif called_name(node) == self.target:
                yield CallSite(node, scope, self.module)

    def _comprehension(self, node: Comprehension, scope: Scope, depth: int) -> Iterator[CallSite]:
        first = node.generators[0]
        items = self._items(first.iter, scope) if len(node.generators) == 1 and not first.ifs else None
        for clause in node.generators:
            self.forget(clause.target, scope, self.interpreter.refusal(node))
        for item in [None] if items is None else items:
            if items is not None:
                self._bind(first.target, item, scope)
            yield from self._within(node.value if isinstance(node, ast.DictComp) else node.elt, scope, depth)

    def _inside(self, function: TextFunction, call: ast.Call, scope: Scope, depth: int) -> Iterator[CallSite]:
        node = function.source.node
        if not isinstance(node, ast.FunctionDef):
            return
        given = _arguments(self.interpreter, call, scope, function.source.positional)
        unknown = Unknown(self.interpreter.refusal(call))
        values = {name: (function.defaults | given).get(name, unknown) for name in function.source.parameters}
        if node.args.kwarg and all(keyword.arg for keyword in call.keywords):
            values[node.args.kwarg.arg] = {key: value for key, value in given.items() if key not in values}
        for statement in ast.walk(node):
            if isinstance(statement, ast.Global):
                self.scope |= dict.fromkeys(statement.names, Unknown(self.interpreter.refusal(statement)))
        yield from self.follow(node.body, function.scope.new_child(values), depth)
