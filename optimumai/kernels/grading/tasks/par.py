"""Par: limits on the simulator's exact counters that a kernel must meet for full marks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from optimumai.kernels.grading.errors import ChallengeError, check_table
from optimumai.kernels.grading.tasks.formula import evaluate

PASS_MARK = 0.7  # for being right; par earns the rest


@dataclass(frozen=True)
class Goal:
    measure: str
    limit: Any
    at_most: bool
    advice: str

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Goal:
        bounds = dict.fromkeys(("at_most", "at_least"), str | int | float)
        check_table(table, {"measure": str, "advice": str}, bounds)
        limits = [table[key] for key in bounds if key in table]
        if len(limits) != 1:
            raise ChallengeError(f"{table['measure']} needs either at_most or at_least")
        return cls(table["measure"], limits[0], "at_most" in table, table["advice"])

    def judge(self, counters: Mapping[str, Any], names: Mapping[str, Any]) -> Standing:
        measured = float(evaluate(self.measure, {**names, **counters}))
        return Standing(self.measure, measured, float(evaluate(self.limit, names)), self.at_most, self.advice)


@dataclass(frozen=True)
class Standing:
    """How a kernel did against one goal."""

    measure: str
    measured: float
    limit: float
    at_most: bool
    advice: str

    @property
    def met(self) -> bool:
        return self.measured <= self.limit if self.at_most else self.measured >= self.limit

    @property
    def credit(self) -> float:
        """All for meeting the goal, and up to half for coming close."""
        if self.met:
            return 1.0
        smaller, larger = sorted((abs(self.measured), abs(self.limit)))
        return smaller / larger / 2

    def __str__(self) -> str:
        bound = "at most" if self.at_most else "at least"
        facts = f"{self.measure} is {figure(self.measured)}; par is {bound} {figure(self.limit)}."
        return facts if self.met else f"{facts} {self.advice}"


def score(standings: Sequence[Standing]) -> float:
    """The score of a kernel that passed."""
    if all(standing.met for standing in standings):
        return 1.0
    credit = sum(standing.credit for standing in standings) / len(standings)
    return round(PASS_MARK + (1 - PASS_MARK) * credit, 3)


def figure(value: float) -> str:
    return f"{int(value):,}" if float(value).is_integer() else f"{value:,.3f}".rstrip("0")
