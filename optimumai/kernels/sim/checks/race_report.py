"""A race in words: both accesses, and the likely fix."""

from __future__ import annotations

from typing import Literal, NamedTuple

from optimumai.kernels.diagnostics.findings import Finding, OtherAccess, Span
from optimumai.kernels.ir import DialectName
from optimumai.kernels.sim.events import AccessKind
from optimumai.kernels.sim.faults import VERBS, element, spelling
from optimumai.kernels.sim.memory.allocations import Array

Remark = Literal["same value", "fenced", "contended"]  # the last: several threads write the cell


class Place(NamedTuple):
    span: Span
    kind: AccessKind
    array: Array


class Party(NamedTuple):
    place: Place
    block: int
    thread: int


def race(
    first: Party, second: Party, cell: int, count: int, remark: Remark | None, dialect: DialectName
) -> Finding:
    (span, kind, array), earlier = second.place, first.place
    index = array.index_of(cell)
    action = "overwrites it" if kind == "store" else f"{VERBS[kind]} it"
    if earlier.array.label != array.label:
        action += f" as {element(array.label, index)}"
    if first.block != second.block:
        action += ", and nothing orders two blocks"
    else:
        action += (
            f"{' in the next round' if _loops_back(earlier.span, span) else ''}, with no barrier between"
        )
    earlier_action = f"{VERBS[earlier.kind]} {element(earlier.array.label, earlier.array.index_of(cell))}"
    other = OtherAccess(
        earlier.span.file, earlier.span.line, earlier.span.text, first.block, first.thread, earlier_action
    )
    return Finding.at(
        span,
        "race",
        f"race on {array.memory.space} array `{array.label}`",
        _EXCUSES.get(remark) or _remedy(first, second, remark == "contended", dialect),
        "warning" if remark in _EXCUSES else "error",
        block=second.block,
        thread=second.thread,
        array=array.label,
        index=index,
        count=count,
        action=action,
        other=other,
    )


_EXCUSES: dict[Remark | None, str] = {
    "same value": "Every thread writes the same value, so the result does not depend on who is last.",
    "fenced": "A fence and an atomic lie between the two. That is sound if the second thread goes on only "
    "after the atomic's value shows that the first has finished.",
}


def _loops_back(earlier: Span, later: Span) -> bool:
    return earlier.file == later.file and later.line < earlier.line


def _remedy(first: Party, second: Party, contended: bool, dialect: DialectName) -> str:
    earlier, later = first.place, second.place
    barrier, atomic = spelling(dialect, "barrier"), spelling(dialect, "atomic")
    kinds = {earlier.kind, later.kind}
    same_line = (earlier.span.file, earlier.span.line) == (later.span.file, later.span.line)
    if earlier.array.label != later.array.label:
        return (
            f"`{earlier.array.label}` and `{later.array.label}` are the same memory. Give the result its own."
        )
    if same_line and kinds == {"store"}:
        return f"Give each thread a cell of its own, let only one thread write, or combine the values with {atomic}."
    if same_line and contended:
        return f"Several threads read, change and write this one cell, so updates are lost. Use {atomic}."
    if first.block != second.block:
        if "atomic" in kinds:
            return "Make every access to this cell atomic, or move the plain one to a launch of its own."
        return (
            f"{barrier} does not reach across blocks. Write to another array than the one being read, "
            f"update the cell with {atomic}, or split the work into two launches."
        )
    if same_line and earlier.kind == "store":
        return f"Add {barrier} at the end of each round, outside any branch, so that the next round sees its writes."
    if same_line:
        return (
            f"Read into a variable, call {barrier}, then write, with another barrier before the next read. "
            f"If several threads add to one cell, use {atomic}."
        )
    if earlier.kind == "load":
        return (
            f"Add {barrier} after line {earlier.span.line}, "
            f"so that every thread has finished reading `{later.array.label}` before it is overwritten."
        )
    return (
        f"Add {barrier} after line {earlier.span.line}, where every thread of the block passes it, "
        f"so that the write is complete before line {later.span.line} uses the cell."
    )
