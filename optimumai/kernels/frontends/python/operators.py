"""Python's operators: their names in the table of operations, and the functions behind them."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.Invert: "invert",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor".split()  # as in `__add__`
_OTHERS = "lt le gt ge eq ne neg pos abs invert".split()


def python_function(name: str) -> Callable[..., Any]:
    """Python's own operator, for a name among `OPERATORS` or `ARITHMETIC`."""
    return getattr(operator, "__truediv__" if name == "div" else f"__{name}__")


def give_operators(kind: type, lift: Callable[[Callable[..., object]], Callable[..., object]]) -> None:
    """Make a class stand in for numbers. `lift` adapts a function of numbers to take its instances too."""
    for name in ARITHMETIC + _OTHERS:
        setattr(kind, f"__{name}__", lift(python_function(name)))
    for name in ARITHMETIC:
        setattr(kind, f"__r{name}__", lift(lambda x, y, name=name: python_function(name)(y, x)))
