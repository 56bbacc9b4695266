"""Timings as data. A time is a distribution, so it has an interval and cannot be turned into one float."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

Trust = Literal["high", "medium", "low", "unknown"]
Verdict = Literal["faster", "slower", "parity"]

CONFIDENCE_Z = 1.96  # 95%
# Code placement and memory layout alone move a kernel by about this much, so a smaller difference is no finding.
PARITY_MARGIN = 0.02


def median_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The median and its 95% interval, from the ranks of the values, assuming nothing of their distribution."""
    ordered = sorted(values)
    rank = max(0, math.floor((len(ordered) - CONFIDENCE_Z * math.sqrt(len(ordered))) / 2) - 1)
    return statistics.median(ordered), ordered[rank], ordered[-1 - rank]


def verdict_of(low: float, high: float) -> Verdict:
    """From the interval of a speed-up."""
    return "faster" if low > 1 + PARITY_MARGIN else "slower" if high < 1 / (1 + PARITY_MARGIN) else "parity"


def duration(seconds: float, like: float | None = None) -> str:
    """Four figures, in the unit that suits `like`."""
    size = seconds if like is None else like
    scale, unit = (1, "s") if size >= 1 else (1e3, "ms") if size >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:#.4g}".rstrip(".") + f" {unit}"


@dataclass(frozen=True)
class Measurement:
    """All times are seconds for one launch. `low` and `high` bound the median with 95% confidence."""

    median: float
    low: float
    high: float
    p10: float
    p90: float
    samples: int
    trust: Trust
    conditions: str  # why it has that trust
    device: str
    cold: bool = True  # the L2 cache was emptied before each launch
    checked: bool = True

    @classmethod
    def of(cls, times: Sequence[float], trust: Trust, conditions: str, device: str, **rest: bool) -> Self:
        p10, *_, p90 = statistics.quantiles(times, n=10, method="inclusive")
        return cls(*median_interval(times), p10, p90, len(times), trust, conditions, device, **rest)

    def span(self, start: float, end: float) -> str:
        return f"{duration(start, self.median).split()[0]} to {duration(end, self.median)}"

    def __str__(self) -> str:
        return (
            f"{duration(self.median)} (95% interval {self.span(self.low, self.high)}; "
            f"p10 to p90 {self.span(self.p10, self.p90)}; {self.samples} samples; "
            f"{'cold' if self.cold else 'warm'} L2) on {self.device}; trust {self.trust}: {self.conditions}"
            + ("" if self.checked else "; result unchecked")
        )


@dataclass(frozen=True)
class Comparison:
    """`speedup` is the baseline's time over the candidate's, the median of launches made in turn."""

    candidate: Measurement
    baseline: Measurement
    speedup: float
    low: float
    high: float

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.low, self.high)

    def __str__(self) -> str:
        return (
            f"{self.verdict}: {self.speedup:.3g} times the baseline's speed "
            f"(95% interval {self.low:.3g} to {self.high:.3g})\n"
            f"  candidate {self.candidate}\n  baseline  {self.baseline}"
        )
