"""Expected beside actual: the cells around the first wrong one, and a map of all that are wrong."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from optimumai.kernels.sim.faults import element

ROWS, COLUMNS = 6, 6  # of the tables
MAP_SIDE = 64  # a larger array is mapped a patch of cells at a time
WRAP = 32  # a 1-D array is mapped in rows of a warp


@dataclass(frozen=True)
class AnswerCell:
    flat: int
    name: str
    expected: str
    actual: str
    wrong: bool


@dataclass(frozen=True)
class Answers:
    array: str
    is_input: bool
    summary: str
    column_names: list[str]
    rows: list[tuple[str, list[AnswerCell]]]
    map_size: tuple[int, int]  # across and down
    map_cells: str  # SVG paths
    map_wrong: str


def answers(comparison: Any) -> Answers | None:
    """`comparison` is the grader's: `expected`, `actual`, `wrong`, `unwritten` and `judged`, of one shape."""
    wrong = comparison.wrong
    if not wrong.any():
        return None
    shape = wrong.shape or (1,)
    width = shape[-1] if len(shape) > 1 else min(COLUMNS, wrong.size)
    row, column = divmod(int(wrong.argmax()), width)
    rows, columns = _around(row, ROWS, -(-wrong.size // width)), _around(column, COLUMNS, width)
    digits = _digits(comparison.expected.flat[wrong.argmax()], comparison.actual.flat[wrong.argmax()])

    def cell(flat: int) -> AnswerCell:
        expected, actual = (_text(it.flat[flat], digits) for it in (comparison.expected, comparison.actual))
        return AnswerCell(
            flat,
            element(comparison.array, [int(axis) for axis in np.unravel_index(flat, shape)]),
            expected if comparison.judged.flat[flat] else "any",
            "unset" if comparison.unwritten.flat[flat] else actual,
            bool(wrong.flat[flat]),
        )

    def row_name(row: int) -> str:
        return ", ".join(map(str, np.unravel_index(row, shape[:-1]))) if len(shape) > 1 else str(row * width)

    never = int(comparison.unwritten.sum())
    summary = f"{int(wrong.sum()):,} of {wrong.size:,} wrong" + f", {never:,} never written" * (never > 0)
    table = [
        (row_name(r), [cell(r * width + c) for c in columns if r * width + c < wrong.size]) for r in rows
    ]
    names = [f"{'+' * (len(shape) == 1)}{column}" for column in columns]
    across = shape[-1] if len(shape) > 1 else min(WRAP, wrong.size)
    present, marked = _patches(np.ones(wrong.size, bool), across), _patches(wrong, across)
    size = present.shape[1], present.shape[0]
    return Answers(
        comparison.array, comparison.is_input, summary, names, table, size, _path(present), _path(marked)
    )


def _around(position: int, count: int, extent: int) -> range:
    start = max(0, min(position - count // 3, extent - count))
    return range(start, min(extent, start + count))


def _digits(expected: Any, actual: Any) -> int:
    """Enough that the first wrong cell looks wrong."""
    return next((n for n in range(3, 17) if _text(expected, n) != _text(actual, n)), 3) + 1


def _text(value: Any, digits: int) -> str:
    return str(value) if value.dtype.kind in "biuc" else f"{float(value):.{digits}g}"


def _patches(flags: np.ndarray, width: int) -> np.ndarray:
    grid = np.pad(flags.ravel(), (0, -flags.size % width)).reshape(-1, width)
    for axis, extent in enumerate(grid.shape):
        grid = np.logical_or.reduceat(grid, np.arange(0, extent, -(-extent // MAP_SIDE)), axis)
    return grid


def _path(flags: np.ndarray) -> str:
    """A horizontal stroke through each run of flagged cells."""
    rows, edges = np.nonzero(np.diff(flags, prepend=False, append=False))
    return "".join(f"M{a} {y}.5H{b}" for y, a, b in zip(rows[::2], edges[::2], edges[1::2], strict=True))
