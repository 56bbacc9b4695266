"""The state of one pass over a kernel: where it is, what it has written, and how to write more.

Handlers for each construct live in other modules and take the builder as `b`.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.findings import Finding, KernelError, Unsupported
from optimumai.kernels.diagnostics.log import FindingLog
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.frontends.python import errors
from optimumai.kernels.frontends.python.core.dialect import Dialect
from optimumai.kernels.frontends.python.core.values import (
    INT32,
    Array,
    Frame,
    Scalar,
    ScalarType,
    Storage,
    Text,
    Value,
    mapped,
)
from optimumai.kernels.frontends.python.core.variables import Facts, Variables
from optimumai.kernels.ir import ops
from optimumai.kernels.ir.analysis import assigned_in, statements_in

if TYPE_CHECKING:
    from optimumai.kernels.frontends.python.core.control import Loop
    from optimumai.kernels.frontends.python.core.inputs import Inputs

Handler = Callable[["Builder", Any], Value]
_WIDE_IDS = ("global_id", "block_id", "grid_size")  # the others always fit an int32


class Builder:
    frame: Frame
    node: Any  # the syntax being translated

    def __init__(
        self, dialect: Dialect, handlers: Mapping[type, Handler], inputs: Inputs, facts: Facts
    ) -> None:
        self.dialect = dialect
        self.inputs = inputs
        self.facts = facts
        self.variables = Variables(self)
        self.statements: list[ir.Stmt] = []
        self.allocations: list[ir.Allocation] = []
        self.storages: list[Storage] = []  # those whose element type is inferred
        self.made: dict[Any, Value] = {}  # things that exist once a kernel, such as a shared array
        self.sources: dict[Any, ir.Source] = {}
        self.warnings = FindingLog()
        self.loops: list[Loop] = []
        self.calls: list[tuple[Frame, list[Any]]] = []  # each with the variables at its returns
        self.meanings: dict[ir.Node, Any] = {}  # what a variable holds, where only one assignment reaches it
        self.label = ""  # the name being assigned, which a new array takes
        self.reserved: frozenset[str] = frozenset()  # the kernel's own names, which temporaries avoid
        self.steps = 0
        self._handlers = handlers
        self._depth = 0
        self._names: set[str] = set()
        self._counts: Counter[Any] = Counter()

    # Places and errors

    @property
    def span(self) -> Span:
        span, callers = self.frame.function.source.span(self.node), self.frame.callers
        return Span(span.file, span.line, span.column, span.text, callers) if callers else span

    def quote(self, node: ast.AST | None = None) -> str:
        text = ast.unparse(node or self.node).partition("\n")[0]
        return f"`{text if len(text) <= 60 else text[:57] + '...'}`"

    def mistake(self, message: str, hint: str = "") -> KernelError:
        return errors.mistake(self.span, message, hint)

    def unsupported(self, message: str, hint: str = "") -> Unsupported:
        return errors.unsupported(self.span, message, hint)

    def too_large(self, message: str, hint: str = "") -> KernelError:
        return errors.too_large(self.span, message, hint)

    def warn(self, message: str, hint: str = "") -> None:
        """Note something that runs here but would not compile elsewhere."""
        self.warnings.add(Finding.at(self.span, "unsupported", message, hint, "warning"))

    # Walking the source

    def evaluate(self, node: ast.AST, handler: Handler | None = None) -> Value:
        """Translate an expression or a statement."""
        outer, self.node = self.node, node
        self._depth += 1
        self.spend(1)
        if self._depth > errors.MAX_NESTING:
            raise self.too_large(
                f"the code is nested more than {errors.MAX_NESTING} levels deep",
                "Split it into several statements.",
            )
        value = handler(self, node) if handler else self.usual(node)
        self._depth -= 1
        self.node = outer
        return value

    def usual(self, node: ast.AST) -> Value:
        """What the dialect's handler makes of a node, or else the front end's."""
        special = self.dialect.handlers.get(type(node))
        if special and (value := special(self, node)) is not NotImplemented:
            return value
        return (self._handlers.get(type(node)) or self._handlers[ast.AST])(self, node)

    def execute(self, body: Iterable[ast.stmt]) -> None:
        for statement in body:
            if not self.variables.reachable:
                break
            self.evaluate(statement)

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > errors.MAX_STEPS:
            raise self.too_large(
                f"the kernel has more than {errors.MAX_STEPS:,} parts with its helpers written out",
                "Use a loop over range() in place of repeated code.",
            )

    @contextmanager
    def inside(self, frame: Frame, node: ast.AST) -> Iterator[None]:
        outer = self.frame, self.node
        self.frame, self.node = frame, node
        yield
        self.frame, self.node = outer

    def evaluate_all(self, nodes: Iterable[ast.AST | Callable[[], Value]]) -> list[Value]:
        """Evaluate left to right. If a later one needs statements that could change an earlier one's value
        (a helper that stores, an atomic), the earlier one is saved first."""
        values: list[Value] = []
        for node in nodes:
            mark = len(self.statements)
            value = self.evaluate(node) if isinstance(node, ast.AST) else node()
            if values and len(self.statements) > mark:
                changed = _changed_by(self.statements[mark:])
                with self.block() as saves:
                    values = [self.save(earlier, changed) for earlier in values]
                self.statements[mark:mark] = saves
            values.append(value)
        return values

    # Writing IR

    def emit(self, statement: ir.Stmt) -> None:
        self.statements.append(statement)

    @contextmanager
    def block(self, statements: list[ir.Stmt] | None = None) -> Iterator[list[ir.Stmt]]:
        outer, self.statements = self.statements, [] if statements is None else statements
        yield self.statements
        self.statements = outer

    def key(self, what: Any) -> tuple[Any, int]:
        """Names the nth `what` of this pass, so that the next pass can use what this one learns about it."""
        self._counts[what] += 1
        return what, self._counts[what]

    def next_key(self, what: Any) -> tuple[Any, int]:
        return what, self._counts[what] + 1

    def unique(self, wanted: str, own: bool = False) -> str:
        """A new name for the IR. Unless it is the learner's `own`, it avoids the kernel's variables."""
        if not wanted.isidentifier():
            wanted = re.sub(r"\W|^(?=\d)|^$", "_", wanted, flags=re.ASCII)
        name = wanted
        while name in self._names or (name in self.reserved and not (own and name == wanted)):
            name = f"{wanted}_{self.key(('name', wanted))[1] + 1}"
        self._names.add(name)
        return name

    def temporary(self, dtype: np.dtype, name: str = "value") -> ir.Var:
        return ir.Var(self.unique(name), dtype)

    def constant(self, number: Any, kind: ScalarType | None = None) -> Scalar:
        if isinstance(number, int) and not ops.INT64_MIN <= number < 2**64:
            raise self.too_large("this integer does not fit in 64 bits", "Write it as a float, such as 1e30.")
        dtype, weak = kind or self.dialect.number_type(number)
        if dtype.kind not in self.dialect.scalar_kinds and dtype.kind != "V":
            raise self.unsupported(f"a kernel cannot compute with {dtype} values")
        return Scalar(ir.Const(int(number) if dtype == ir.INT64 else dtype.type(number), dtype), weak)

    def integer(self, value: int | ir.Expr) -> Scalar:
        """A size, an id or a position."""
        kind = self.dialect.integer
        return self.constant(value, kind) if isinstance(value, int) else Scalar(value, kind.weak)

    def cast(self, value: Scalar, dtype: np.dtype) -> ir.Expr:
        expr = value.expr
        if expr.type == dtype:
            return expr
        if isinstance(expr, ir.Const):
            with np.errstate(all="ignore"):
                return ir.Const(ops.convert(expr.value, expr.type, dtype), dtype)
        if (
            isinstance(expr, ir.Select)
            and isinstance(expr.then, ir.Const)
            and isinstance(expr.otherwise, ir.Const)
        ):
            then, otherwise = self.cast(Scalar(expr.then), dtype), self.cast(Scalar(expr.otherwise), dtype)
            return ir.Select(expr.condition, then, otherwise, dtype, expr.span)
        meaning = self.meanings.get(expr, expr)
        if isinstance(meaning, ir.Cast) and meaning.type == INT32 and dtype == ir.INT64:
            if isinstance(meaning.value, ir.Id) and meaning.value.name not in _WIDE_IDS:
                return meaning.value
        return ir.Cast(expr, dtype)

    # Keeping values

    def once(self, value: Value) -> Value:
        """`value` in a form that can be mentioned several times and is still computed once."""
        return self._copy(value, lambda node: not isinstance(node, ir.Const | ir.Var | ir.Id | ir.ArrayVar))

    def freeze(self, value: Value) -> Value:
        """`value` in a form that no later statement changes."""
        return self._copy(value, lambda node: not isinstance(node, ir.Const | ir.Id))

    def save(self, value: Value, changed: set[str | None]) -> Value:
        """`value`, safe from assignments to the `changed` names. None among them stands for memory."""

        def is_affected(root: ir.Node) -> bool:
            return any(
                None in changed if isinstance(node, ir.Load) else node.name in changed
                for node in ir.walk(root)
                if isinstance(node, ir.Load | ir.Var | ir.ArrayVar)
            )

        return self._copy(value, is_affected) if changed else value

    def _copy(self, value: Value, is_needed: Callable[[ir.Node], bool]) -> Value:
        def copy(leaf: Value) -> Value:
            if isinstance(leaf, Scalar) and is_needed(leaf.expr):
                variable = self.temporary(leaf.dtype)
                self.emit(ir.Assign(variable, leaf.expr, self.span))
                self.meanings[variable] = leaf.expr
                return Scalar(variable, leaf.weak)
            if isinstance(leaf, Array):
                if leaf.prefix:
                    leaf = replace(leaf, prefix=tuple(copy(Scalar(index)).expr for index in leaf.prefix))
                if not leaf.fixed and is_needed(leaf.base):
                    view = ir.ArrayVar(self.unique("view"), leaf.base.type)
                    self.emit(ir.Bind(view, leaf.base, self.span))
                    self.meanings[view] = leaf.base
                    return replace(leaf, base=view)
            if isinstance(leaf, Text):
                parts = (
                    x if isinstance(x, str) else replace(x, value=copy(Scalar(x.value)).expr)
                    for x in leaf.parts
                )
                return Text(tuple(parts))
            if isinstance(leaf, slice):
                return slice(copy(leaf.start), copy(leaf.stop), copy(leaf.step))
            return leaf

        return mapped(value, copy)


def _changed_by(statements: list[ir.Stmt]) -> set[str | None]:
    effects = [statement.effects for statement in statements_in(tuple(statements))]
    changes_memory = any(it.write or it.meets or it.orders_memory for it in effects)
    return {*assigned_in(*statements), *[None] * changes_memory}
