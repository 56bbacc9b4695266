"""What a program costs, as tables. Every figure is the time model's, and needs only shapes."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from optimumai.kernels.backends.arrays import on_gpu
from optimumai.kernels.runtime.plan import PlanEstimate
from optimumai.kernels.sim.memory.host_arrays import as_host
from optimumai.kernels.timing import BOUNDS, STATES, duration
from optimumai.kernels.timing.estimating import Level

Rows = list[Sequence[str]]
Results = Mapping[str, Sequence[object]]  # the arrays, of any library, that each version gave if it was run


class Stats(PlanEstimate):
    @property
    def accuracy(self) -> str:
        """How far the times can be trusted."""
        return "".join(f"Estimated for the {it.gpu}. {it.accuracy}" for _, it in self.kernels[:1])

    def __repr__(self) -> str:
        rows: Rows = [["kernel", "DRAM bytes", "flops", "cycles", "time", "bound by"]]
        for name, it in self.kernels:
            counts = _counts(it.dram_bytes, it.flops, it.cycles)
            rows.append([name, *counts, duration(it.seconds), BOUNDS[it.bottleneck]])
        counts = _counts(self.bytes, self.flops, self.cycles)
        rows.append([f"all {self.launches}", *counts, duration(self.seconds), ""])
        stalls = [
            f"{name}: {it.timeline.stalls[state]:.0%} of its warps' cycles go on {STATES[state]}."
            for name, it in self.kernels
            if it.timeline and (state := max(it.timeline.stalls, key=it.timeline.stalls.__getitem__))
        ]
        return "\n".join([_table(rows), "", *stalls, textwrap.fill(self.accuracy, 80)])


class Version(Protocol):
    def estimate(self, gpu: str, fidelity: Level) -> Stats: ...
    def _repr_html_(self) -> str: ...


class Report:
    """Versions of one function side by side. `.stats` and `.errors` are by the columns' names."""

    def __init__(self, programs: Mapping[str, Version], gpu: str, fidelity: Level, results: Results) -> None:
        self.programs = programs
        self.stats = {name: program.estimate(gpu, fidelity) for name, program in programs.items()}
        flat = {name: _flat(arrays) for name, arrays in results.items()}
        self.errors = {name: _relative_error(values, flat["unfused"]) for name, values in flat.items()}

    def _rows(self) -> Rows:
        labels = "", "launches", "DRAM bytes", "L2 bytes", "flops", "cycles", "time"
        columns = [
            (name, *_counts(it.launches, it.bytes, it.l2_bytes, it.flops, it.cycles), duration(it.seconds))
            for name, it in self.stats.items()
        ]
        rows: Rows = list(zip(labels, *columns, strict=True))
        if self.errors:
            rows.append(["relative error", *(f"{error:.2g}" for error in self.errors.values())])
        return rows

    def __repr__(self) -> str:
        return f"{_table(self._rows())}\n\n{textwrap.fill(self.stats['fused'].accuracy, 80)}"

    def _repr_html_(self) -> str:
        head, *body = [list(map(html.escape, row)) for row in self._rows()]
        rows = [f"<th>{'</th><th>'.join(head)}</th>", *(f"<td>{'</td><td>'.join(row)}</td>" for row in body)]
        figures = [
            f'<figure style="margin:0"><figcaption>{name}</figcaption>{program._repr_html_()}</figure>'
            for name, program in self.programs.items()
        ]
        return (
            f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><p>{html.escape(self.stats['fused'].accuracy)}</p>"
            f'<div style="display:flex;flex-wrap:wrap;gap:2em">{"".join(figures)}</div>'
        )


def _counts(*counts: int) -> list[str]:
    return [f"{count:,}" for count in counts]


def _flat(results: Sequence[object]) -> np.ndarray:
    arrays = [there.get() if (there := on_gpu(result)) else as_host(result) for result in results]
    return np.concatenate([array.astype(float).ravel() for array in arrays])


def _relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    """The length of the difference over the length of the answer."""
    differ = (found != expected) & ~(np.isnan(found) & np.isnan(expected))
    length = np.linalg.norm(expected[np.isfinite(expected)])
    return float(np.linalg.norm(found[differ] - expected[differ]) / (length or 1))


def _table(rows: Rows) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
    return "\n".join(map(str.rstrip, lines))
