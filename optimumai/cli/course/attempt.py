"""A learner's file or notebook as an answer to one challenge. It is read as text, and not executed."""

from __future__ import annotations

import ast
import re
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType

from optimumai.cli.course import starters
from optimumai.cli.verdict import UNREADABLE, result_view, unreadable_view
from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.frontends.python.unexecuted.modules import TextModule
from optimumai.kernels.grading.challenges.challenge import Challenge
from optimumai.kernels.grading.feedback.result import SHOWN_FINDINGS, Result
from optimumai.kernels.grading.grader import grade
from optimumai.kernels.grading.submissions.answers import (
    Answer,
    Beside,
    find_answer,
    names_offered,
    read_source,
)
from optimumai.kernels.grading.submissions.notebooks import Joined, join_cells, read_cells
from optimumai.report.terminal import findings_view, indented

_DEFINED_OR_SUBMITTED = re.compile(r"""(?:\bdef\s+|\bsubmit\(\s*["'])(\w+)""")


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def names_answered(path: Path) -> set[str]:
    """Every name that could be that of a challenge which the file answers, if only in a broken cell."""
    source, cells = _read(path)
    broken = {name for cell, _ in cells.skipped for name in _DEFINED_OR_SUBMITTED.findall(cell)}
    return names_offered(TextModule(source, str(path), Beside(path))) | broken


def _read(path: Path) -> tuple[str, Joined]:
    """The code, and the cells that it came from. A Python file has none."""
    if not is_notebook(path):
        return read_source(path), Joined()
    cells = join_cells(read_cells(path), str(path))
    return cells.source, cells


class Attempt:
    """It has an `answer`, or else the `problems` that kept the file from being read."""

    def __init__(self, challenge: Challenge, path: Path) -> None:
        self.challenge, self.path = challenge, path
        self.source, self.cells, self.has_breakpoint = "", Joined(), False
        self.answer: Answer | None = None
        self.result: Result | None = None
        self.problems: list[Finding] = []
        try:
            self.source, self.cells = _read(path)
            module = TextModule(self.source, str(path), Beside(path))
            # Debugging executes the file, which only Jupyter can do for a notebook.
            self.has_breakpoint = not is_notebook(path) and _has_breakpoint(module.tree)
            self.answer = find_answer(module, challenge.name)
        except KernelError as error:
            self.problems = error.findings

    @property
    def skipped(self) -> list[Finding]:
        """Why cells of a notebook were left out. One of them may hold the kernel, or something that it needs."""
        return [finding for _, error in self.cells.skipped for finding in error.findings]

    def is_untouched(self, dialect: str) -> bool:
        return starters.is_untouched(self.challenge, self.source, dialect)

    def grade(self, seed: int | None = None, backend: str = "sim") -> Result | None:
        if answer := self.answer:
            self.result = grade(self.challenge.task, answer.kernel, answer.grid, answer.block, backend, seed)
        return self.result

    def view(self) -> RenderableType:
        verdict = unreadable_view(self.problems) if self.result is None else result_view(self.result)
        notes = [self._legend(), findings_view(self.skipped) if self.skipped else ""]
        return Group(verdict, *(indented(Group("", note)) for note in notes if note))

    def _legend(self) -> str:
        """A notebook's lines are numbered through all its cells, so say where they are."""
        findings = self.problems if self.result is None else self.result.findings[:SHOWN_FINDINGS]
        parties = [party for finding in findings for party in (finding, finding.other) if party]
        lines = {it.line for it in parties if it.line and it.file == str(self.path) and self.cells.places}
        return "\n".join(
            "Line {0} is line {2} of code cell {1}.".format(line, *self.cells.places[line - 1])
            for line in sorted(lines)
        )

    def to_dict(self) -> dict[str, Any]:
        if self.result is not None:
            return self.result.to_dict()
        problems = self.problems + self.skipped
        return {
            "challenge": self.challenge.name,
            "passed": False,
            "score": 0.0,
            "feedback": "\n".join([f"✗ {UNREADABLE}", *map(str, problems)]),
            "findings": [finding.to_dict() for finding in problems],
        }


def _has_breakpoint(tree: ast.AST) -> bool:
    calls = (node.value for node in ast.walk(tree) if isinstance(node, ast.Expr))
    return any(isinstance(it, ast.Call) and getattr(it.func, "id", "") == "breakpoint" for it in calls)
