"""What the two emitters share: indented lines, and expressions with no more brackets than a reader wants."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

from optimumai.kernels import ir
from optimumai.kernels.backends.emit.build import is_const
from optimumai.kernels.backends.emit.program import Comment, LoweredProgram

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


class Snippet(NamedTuple):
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


def infix(left: Snippet, symbol: str, right: Snippet) -> Snippet:
    binding, for_left, for_right = _INFIX.get(symbol, _ANY_OTHER)
    if left.binding == binding == Binding.OR:
        for_left = binding
    return Snippet(f"{left.at(for_left)} {symbol} {right.at(for_right)}", binding)


def call(function: str, *args: Snippet) -> Snippet:
    return Snippet(f"{function}({', '.join(arg.text for arg in args)})")


def symbol_of(spelling: str) -> str | None:
    match = re.fullmatch(r"\(\{0\} (\S+) \{1\}\)", spelling)
    return match[1] if match else None


def spell(spelling: str, args: Sequence[Snippet]) -> Snippet:
    """Fill in one of the operation table's format strings."""
    if symbol := symbol_of(spelling):
        return infix(args[0], symbol, args[1])
    if match := re.fullmatch(r"\(([-+~!]|not )\{0\}\)", spelling):
        binding = Binding.NOT if match[1] == "not " else Binding.PREFIX
        return Snippet(match[1] + args[0].at(Binding.ATOM), binding)
    if re.fullmatch(r"[\w.:]+\((\{\d\}(, )?)*\)", spelling):
        return Snippet(spelling.format(*(arg.text for arg in args)))
    return Snippet(spelling.format(*(arg.at(Binding.ATOM) for arg in args)), Binding.CHOICE)


class Printer:
    """A subclass has a method for each kind of node, named after it."""

    language: str
    and_symbol: str
    or_symbol: str
    comment: str
    end: str  # of a statement

    def __init__(self, program: LoweredProgram) -> None:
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

    def emit(self, node: ir.Node) -> Snippet:
        """An expression gives its text. A statement adds its lines, and gives nothing."""
        if (method := getattr(self, type(node).__name__, None)) is None:
            raise ir.UnknownNode(f"the printer of {self.language}", type(node))
        return method(node)

    def text(self, node: ir.Node) -> str:
        return self.emit(node).text

    def Var(self, node: ir.Var | ir.ArrayVar) -> Snippet:
        return Snippet(node.name)

    ArrayVar = Var

    def Id(self, node: ir.Id) -> Snippet:
        kind, axis = node.name.split(".")
        names = {"thread": "threadIdx", "block": "blockIdx", "block_dim": "blockDim", "grid_dim": "gridDim"}
        return Snippet(f"{names[kind]}.{axis}")

    def Load(self, node: ir.Load) -> Snippet:
        return self.emit(node.element)

    def Select(self, node: ir.Select) -> Snippet:
        condition, then, otherwise = map(self.emit, (node.condition, node.then, node.otherwise))
        if node.type == ir.BOOL and (is_const(node.otherwise, False) or node.otherwise is node.condition):
            return infix(condition, self.and_symbol, then)
        if node.type == ir.BOOL and (is_const(node.then, True) or node.then is node.condition):
            return infix(condition, self.or_symbol, otherwise)
        return self.choice(*(part.at(Binding.OR) for part in (condition, then, otherwise)))

    def choice(self, condition: str, then: str, otherwise: str) -> Snippet:
        raise NotImplementedError

    def Break(self, node: ir.Break | ir.Continue | ir.Return) -> None:
        self.line(f"{node.effects.jump}{self.end}")

    Continue = Return = Break

    def Comment(self, node: Comment) -> None:
        self.line(f"{self.comment} {node.text}")
