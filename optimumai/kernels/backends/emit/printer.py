"""What the two emitters share: indented lines, and expressions with no more brackets than a reader wants."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

from optimumai.kernels import ir
from optimumai.kernels.backends.emit.program import Program

LINE_WIDTH = 110


class Binding(IntEnum):
    """How tightly an expression holds together."""

    CHOICE = 1
    OR = 2
    AND = 3
    NOT = 4
    BITS = 5
    COMPARISON = 6
    SUM = 7
    PRODUCT = 8
    PREFIX = 9
    ATOM = 10


class Code(NamedTuple):
    text: str
    binding: int = Binding.ATOM

    def at(self, least: int) -> str:
        return self.text if self.binding >= least else f"({self.text})"


# An operator's binding, and what it asks of its left and right operands. C and Python rank the bitwise
# operators differently, and few readers know either order, so their operands are always bracketed.
_ANY_OTHER = (Binding.BITS, Binding.PREFIX, Binding.PREFIX)
_INFIX = {
    **dict.fromkeys(("+", "-"), (Binding.SUM, Binding.SUM, Binding.PRODUCT)),
    **dict.fromkeys(("*", "/", "//", "%"), (Binding.PRODUCT, Binding.PRODUCT, Binding.PREFIX)),
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), (Binding.COMPARISON, Binding.SUM, Binding.SUM)),
    **dict.fromkeys(("&&", "and"), (Binding.AND, Binding.AND, Binding.AND)),
    **dict.fromkeys(("||", "or"), (Binding.OR, Binding.NOT, Binding.NOT)),
    "**": (Binding.BITS, Binding.ATOM, Binding.ATOM),
}


def infix(left: Code, symbol: str, right: Code) -> Code:
    binding, for_left, for_right = _INFIX.get(symbol, _ANY_OTHER)
    if left.binding == binding == Binding.OR:
        for_left = binding
    return Code(f"{left.at(for_left)} {symbol} {right.at(for_right)}", binding)


def call(function: str, *args: Code) -> Code:
    return Code(f"{function}({', '.join(arg.text for arg in args)})")


def infix_symbol(spelling: str) -> str | None:
    match = re.fullmatch(r"\(\{0\} (\S+) \{1\}\)", spelling)
    return match[1] if match else None


def spell(spelling: str, args: Sequence[Code]) -> Code:
    """Fill in one of the operation table's format strings."""
    if symbol := infix_symbol(spelling):
        return infix(args[0], symbol, args[1])
    if match := re.fullmatch(r"\(([-+~!]|not )\{0\}\)", spelling):
        return Code(
            match[1] + args[0].at(Binding.ATOM), Binding.NOT if match[1] == "not " else Binding.PREFIX
        )
    if re.fullmatch(r"[\w.:]+\((\{\d\}(, )?)*\)", spelling):
        return Code(spelling.format(*(arg.text for arg in args)))
    return Code(spelling.format(*(arg.at(Binding.ATOM) for arg in args)), Binding.CHOICE)


class Printer:
    """A subclass has a method for each kind of node, named after it."""

    and_symbol: str
    or_symbol: str

    def __init__(self, program: Program) -> None:
        self.program = program
        self.lines: list[str] = []
        self._depth = 0

    def line(self, text: str = "") -> None:
        self.lines.append("    " * self._depth + text if text else "")

    def signature(self, start: str, parameters: list[str], end: str) -> None:
        if len(whole := f"{start}({', '.join(parameters)}){end}") <= LINE_WIDTH:
            return self.line(whole)
        self.line(f"{start}(")
        self.lines.append("    ")
        for parameter in parameters:
            if len(self.lines[-1]) + len(parameter) > LINE_WIDTH:
                self.lines[-1:] = [self.lines[-1].rstrip(), "    "]
            self.lines[-1] += f"{parameter}, "
        self.lines[-1] = self.lines[-1].removesuffix(", ")
        return self.line(f"){end}")

    @contextmanager
    def indented(self) -> Iterator[None]:
        self._depth += 1
        yield
        self._depth -= 1

    def emit(self, node: ir.Node) -> Any:
        return getattr(self, type(node).__name__)(node)

    def text(self, node: ir.Node) -> str:
        return self.emit(node).text

    def Var(self, node: ir.Var | ir.ArrayVar) -> Code:
        return Code(node.name)

    ArrayVar = Var

    def Load(self, node: ir.Load) -> Code:
        return self.emit(node.element)

    def Select(self, node: ir.Select) -> Code:
        condition, then, otherwise = map(self.emit, (node.condition, node.then, node.otherwise))
        if node.type == ir.BOOL and (_is(node.otherwise, False) or node.otherwise is node.condition):
            return infix(condition, self.and_symbol, then)
        if node.type == ir.BOOL and (_is(node.then, True) or node.then is node.condition):
            return infix(condition, self.or_symbol, otherwise)
        return self.choice(*(part.at(Binding.OR) for part in (condition, then, otherwise)))

    def choice(self, condition: str, then: str, otherwise: str) -> Code:
        raise NotImplementedError


def _is(expr: ir.Expr, truth: bool) -> bool:
    return isinstance(expr, ir.Const) and bool(expr.value) == truth


def builtin_name(node: ir.Id) -> str:
    kind, axis = node.name.split(".")
    names = {"thread": "threadIdx", "block": "blockIdx", "block_dim": "blockDim", "grid_dim": "gridDim"}
    return f"{names[kind]}.{axis}"
