"""A race in words: both accesses, and the likely fix."""

from __future__ import annotations

from typing import Literal, NamedTuple

from optimumai.kernels.diagnostics.findings import AccessKind, Finding, OtherAccess
from optimumai.kernels.diagnostics.languages import LANGUAGES, DialectName
from optimumai.kernels.diagnostics.spans import Span, file_name, parting
from optimumai.kernels.sim.faults import VERBS, element
from optimumai.kernels.sim.memory.allocations import Array

Remark = Literal["same value", "fenced", "contended"]  # the last: several threads write the cell


class RaceSite(NamedTuple):
    span: Span
    kind: AccessKind
    array: Array


class Party(NamedTuple):
    site: RaceSite
    block: int
    thread: int


def race(
    first: Party, second: Party, cell: int, count: int, remark: Remark | None, dialect: DialectName
) -> Finding:
    (span, kind, array), earlier = second.site, first.site
    index = array.index_of(cell)
    alias = earlier.array.label != array.label
    here, there = parting(earlier.span, span)
    unordered = "with no barrier between" if first.block == second.block else "and nothing orders two blocks"
    next_round = first.block == second.block and here.file == there.file and there.line < here.line

    def action(cell_name: str) -> str:
        verb = "overwrites" if kind == "store" else VERBS[kind]
        return f"{verb} {cell_name}{' in the next round' * next_round}, {unordered}"

    own_name = element(array.label, index)
    earlier_action = f"{VERBS[earlier.kind]} {element(earlier.array.label, earlier.array.index_of(cell))}"
    code, excuse = _EXCUSES.get(remark, ("race", ""))
    return Finding.at(
        span,
        "race",
        f"race on {array.memory.space} array `{array.label}`",
        excuse or _remedy(first, second, remark == "contended", dialect),
        "warning" if excuse else "error",
        block=second.block,
        thread=second.thread,
        array=array.label,
        index=index,
        count=count,
        action=action(f"it as {own_name}" if alias else "it"),
        access=kind,
        other=OtherAccess.at(earlier.span, first.block, first.thread, earlier_action, earlier.kind),
        code=code,
        # For a listing, where this line cannot lean on the other for the cell's name.
        details={"action_alone": action(f"it as {own_name}" if alias else own_name)},
    )


_EXCUSES: dict[Remark | None, tuple[str, str]] = {
    "same value": (
        "same_value",
        "Every thread writes the same value, so the result does not depend on who is last.",
    ),
    "fenced": (
        "fenced",
        "A fence and an atomic lie between the two. That is sound if the second thread goes on only "
        "after the atomic's value shows that the first has finished.",
    ),
}


def _remedy(first: Party, second: Party, contended: bool, dialect: DialectName) -> str:
    earlier, later = first.site, second.site
    barrier, atomic = LANGUAGES[dialect].barrier, LANGUAGES[dialect].atomic_add
    kinds = {earlier.kind, later.kind}
    here, there = parting(earlier.span, later.span)  # a barrier goes between two calls, not into their helper
    same_line = (earlier.span.file, earlier.span.line) == (later.span.file, later.span.line)
    if (name := later.array.label) != earlier.array.label:
        return f"`{earlier.array.label}` and `{name}` are the same memory. Give the result its own."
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
    same_call = (here.file, here.line) == (there.file, there.line)
    if same_call and earlier.kind == "store":
        return f"Add {barrier} at the end of each round, outside any branch, so that the next round sees its writes."
    if same_call:
        return (
            f"Read into a variable, call {barrier}, then write, with another barrier before the next read. "
            f"If several threads add to one cell, use {atomic}."
        )
    where = "" if here.file == later.span.file else f" of {file_name(here.file)}"
    if earlier.kind == "load":
        return (
            f"Add {barrier} after line {here.line}{where}, "
            f"so that every thread has finished reading `{name}` before it is overwritten."
        )
    return (
        f"Add {barrier} after line {here.line}{where}, where every thread of the block passes it, "
        f"so that the write is complete before line {there.line} uses the cell."
    )
