"""Writes the lines of a kernel that compute one element of a node, from whatever is stored."""

from __future__ import annotations

import builtins
import keyword
import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

import numpy as np

from optimumai.graph.generation.fusion import FusedGroup
from optimumai.graph.ir.index import Index, Indices, flatten, text_of
from optimumai.graph.ir.nodes import MAPS, Node, sources

# The templates' own names. Their constants are in capitals, and temporaries are t0, t1, ...
_TAKEN = """ctx math np ml_dtypes i j k r c tx ty tid row col top left batch start part acc lane key score
    peak new_peak total rescale weights distance b_value tile_a tile_b tile_q tile_k tile_v cell warp_sum
    warp_max warp_min block_sum block_max block_min"""
RESERVED = {*_TAKEN.split(), *keyword.kwlist, *dir(builtins)}


def identifier(wish: str, taken: set[str]) -> str:
    """A name like `wish` that is safe in generated code and not yet in `taken`, to which it is added."""
    stem = re.sub(r"[^a-z0-9]+", "_", wish.lower()).strip("_")[:40] or "array"
    stem = f"array_{stem}" if re.match(r"\d|t\d+$", stem) else f"{stem}_" if stem in RESERVED else stem
    name = next(name for n in count(1) if (name := f"{stem}_{n}" if n > 1 else stem) not in taken)
    taken.add(name)
    return name


def number(value: float) -> str:
    text = re.sub("inf|nan", r"math.\g<0>", repr(value))
    return f"({text})" if text.startswith("-") else text


def type_name(dtype: np.dtype) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.type.__module__.replace('numpy', 'np')}.{dtype.name}"


def _within(index: Index, length: int) -> str | bool:
    """The test that `index` is on an axis of this length, or False if it always is."""
    lower, upper = "0 <= " * (index.low < 0), f" < {length}" * (index.high >= length)
    return f"{lower}{index}{upper}" if lower or upper else False


class BodyWriter:
    def __init__(self, group: FusedGroup, arrays: dict[Node, str]) -> None:
        self.group, self.arrays = group, arrays
        self.lines: list[str] = []
        self.loaded: dict[Node, None] = {}
        self.held: dict[Node, str] = {}  # results that the template has put in a variable
        self._scopes: list[dict[tuple[Node, Indices], str]] = [{}]
        self._numbers = count()

    def write(self, text: str) -> None:
        indented = textwrap.indent(textwrap.dedent(text).strip("\n"), "    " * len(self._scopes))
        self.lines += indented.rstrip().split("\n")

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.write(header)
        self._scopes.append({})
        yield
        self._scopes.pop()

    @contextmanager
    def guard(self, *conditions: str | bool) -> Iterator[None]:
        """An `if`, left out when none of the conditions is needed."""
        if needed := [condition for condition in conditions if isinstance(condition, str)]:
            with self.block(f"if {' and '.join(needed)}:"):
                yield
        else:
            yield

    def temporary(self, expression: str, remark: str = "") -> str:
        name = f"t{next(self._numbers)}"
        self.write(f"{name} = {expression}" + (f"  # {remark}" if remark else ""))
        return name

    def store(self, place: Indices) -> None:
        self.assign(self._element(self.group.root, place), self.group.root, place)

    def assign(self, target: str, node: Node, place: Indices) -> None:
        """`target = value`, with no temporary for the last step."""
        value = self.value(node, place)
        if self.lines and self.lines[-1].startswith(made := f"{'    ' * len(self._scopes)}{value} = "):
            self._scopes[-1] = {key: name for key, name in self._scopes[-1].items() if name != value}
            value = self.lines.pop().removeprefix(made)
        self.write(f"{target} = {value}")

    def value(self, node: Node, place: Indices) -> str:
        """A name or a number that holds this element."""
        if node in self.held:
            return self.held[node]
        for scope in self._scopes:
            if (node, place) in scope:
                return scope[node, place]
        self._scopes[-1][node, place] = name = self._compute(node, place)
        return name

    def is_stored(self, node: Node) -> bool:
        return node in self.arrays and node is not self.group.root

    def _compute(self, node: Node, place: Indices) -> str:
        if node.op == "literal":
            return number(node.detail)
        if self.is_stored(node):
            self.loaded[node] = None
            return self.temporary(self._element(node, place))
        if node.op == "position":
            return self.temporary(str(place[0]))
        parts = list(zip(node.inputs, sources(node, place), strict=True))
        if node.op in ("pad", "concat"):
            return self._choose(parts, node.detail[1] if node.op == "pad" else node.dtype.type(0).item())
        values = [self.value(*part) for part in parts]
        if node.kind == "view":
            return values[0]
        if all(source.op == "literal" for source in node.inputs[node.op == "where" :]):
            values[-1] = f"{type_name(node.inputs[-1].dtype)}({values[-1]})"  # numbers alone would be 64-bit
        formula = MAPS[node.op].formula.format(*values, type=type_name(node.dtype))
        return self.temporary(formula, node.origin.name if node.origin.name != node.op else "")

    def _choose(self, parts: list[tuple[Node, Indices]], otherwise: float) -> str:
        """The element of whichever part the index falls in."""
        name = self.temporary(number(otherwise))
        for source, place in parts:
            axes = list(zip(place, source.shape, strict=True))
            if all(i.high >= 0 and i.low < n for i, n in axes):
                with self.guard(*(_within(i, n) for i, n in axes)):
                    self.assign(name, source, place)
        return name

    def _element(self, node: Node, place: Indices) -> str:
        """By axes or flat, whichever takes less arithmetic."""
        spellings = text_of(place) or "()", str(flatten(place, node.shape))
        return f"{self.arrays[node]}[{min(spellings, key=lambda text: text.count('//') + text.count('%'))}]"
