"""What a frame's bytecode says about the place that it has reached. The source text may not exist."""

from __future__ import annotations

import dis
import linecache
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

import numpy as np

import optimumai
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.sim.threads.python.endless import plain_loops

_PACKAGE = os.path.dirname(optimumai.__file__)
_NOT_THE_LEARNERS = (
    os.path.join(_PACKAGE, "kernels", ""),
    os.path.join(_PACKAGE, "cuda", "dispatcher.py"),  # the rest of that package holds kernels
    os.path.join(os.path.dirname(np.__file__), ""),
)
_PART_OF_A_RETURN = ("LOAD_CONST", "RETURN_VALUE", "RETURN_CONST", "POP_TOP", "POP_ITER", "SWAP", "NOP")


@dataclass(frozen=True, eq=False)
class Spot:
    """One expression or statement. Python may compile it to several copies, which share this record."""

    span: Span
    loop: Span | None  # the outermost loop around it in its function
    subscripted: bool  # it is the `a[i]` of an `a[i][j]`
    is_return: bool  # a `return` that was written out, not the end of the function
    literals: frozenset[int]  # the integers written on its line


def is_learners(code: CodeType) -> bool:
    return not code.co_filename.startswith(_NOT_THE_LEARNERS)


def learners_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """From the innermost out. A greenlet's stack ends where its thread began."""
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_NOT_THE_LEARNERS):  # `is_learners`, but this is hot
            yield frame
        frame = frame.f_back


def span_at(code: CodeType, line: int, column: int = 0) -> Span:
    # A name such as "<stdin>" is shared by many texts, so linecache would give a line of another one.
    shared_name = code.co_filename in ("<stdin>", "<string>")
    text = "" if shared_name else linecache.getline(code.co_filename, line).rstrip()
    return Span(code.co_filename, line, column, text)


class Spots:
    def __init__(self) -> None:
        self._listings: dict[int, Listing] = {}  # by id, since hashing a code object is slow
        self._spots: dict[tuple[int, int], Spot] = {}

    def at(self, code: CodeType, offset: int) -> Spot:
        spot = self._spots.get((id(code), offset))
        if spot is None:
            spot = self._spots[id(code), offset] = self.listing(code).spot(offset)
        return spot

    def listing(self, code: CodeType) -> Listing:
        if id(code) not in self._listings:
            self._listings[id(code)] = Listing(code)
        return self._listings[id(code)]

    def stack(self, frame: FrameType) -> tuple[Spot, ...]:
        """From the kernel in to the helper that is running."""
        return tuple(self.at(each.f_code, each.f_lasti) for each in learners_frames(frame))[::-1]


def outermost_loop(stack: tuple[Spot, ...]) -> Span:
    """What to name when the budget runs out here."""
    return next((spot.loop for spot in stack if spot.loop), stack[0].span)


def program_order(stack: tuple[Spot, ...]) -> tuple[int, ...]:
    """Greater for a place that is surely later. Rounds are not known, so all places in one loop are equal."""
    lines = []
    for spot in stack:
        lines.append((spot.loop or spot.span).line)
        if spot.loop:
            break
    return tuple(lines)


class Listing:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._steps: list[Any] = list(dis.get_instructions(code))
        self._offsets = [step.offset for step in self._steps]
        self._by_position: dict[Any, list[Any]] = defaultdict(list)
        for step in self._steps:
            self._by_position[step.positions].append(step)
        self._spots: dict[Any, Spot] = {}
        self.jumps_on_the_spot = any(s.opcode in dis.hasjrel and s.argval == s.offset for s in self._steps)
        self.plain_loops = plain_loops(code, self._steps)
        self._loops = [
            self._lines_between(step.argval, step.offset)
            for step in self._steps
            if step.opcode in dis.hasjrel and step.argval <= step.offset
        ]

    def _lines_between(self, start: int, end: int) -> range:
        lines = [s.positions.lineno for s in self._steps if start <= s.offset <= end and s.positions.lineno]
        return range(min(lines, default=0), max(lines, default=-1) + 1)

    def spot(self, offset: int) -> Spot:
        at = self._steps[bisect_right(self._offsets, offset) - 1].positions
        if at not in self._spots:
            line = at.lineno or self._code.co_firstlineno
            loop = min((lines.start for lines in self._loops if line in lines), default=None)
            self._spots[at] = Spot(
                span_at(self._code, line, (at.col_offset or 0) + 1),
                None if loop is None else span_at(self._code, loop),
                any(_subscripts(step, at) for step in self._steps),
                # The return at a function's end borrows the position of whatever came before it.
                all(step.opname in _PART_OF_A_RETURN for step in self._by_position[at]),
                frozenset(_integers([s for s in self._steps if s.positions.lineno == line])),
            )
        return self._spots[at]


def _integers(steps: list[Any]) -> Iterator[int]:
    for step in steps:
        if step.opname == "LOAD_CONST":
            constants = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            yield from (constant for constant in constants if type(constant) is int)


def _subscripts(step: Any, inner: Any) -> bool:
    outer = step.positions
    return (
        (step.opname.endswith(("_SUBSCR", "_SLICE")) or step.argrepr == "[]")
        and (outer.lineno, outer.col_offset) == (inner.lineno, inner.col_offset)
        and (outer.end_lineno or 0, outer.end_col_offset or 0)
        > (inner.end_lineno or 0, inner.end_col_offset or 0)
    )
