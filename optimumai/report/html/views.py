"""Gathers what the templates show of a run, and of a graded result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from optimumai.kernels.diagnostics.findings import Finding
from optimumai.kernels.geometry import Dim3
from optimumai.kernels.sim import Simulation
from optimumai.kernels.sim.counters.report import APPROXIMATE
from optimumai.kernels.sim.trace import DEFAULT_MAX_BYTES, MAX_BLOCKS, trace
from optimumai.report.html import charts, counters
from optimumai.report.html.answers import Answers, answers
from optimumai.report.html.encoding import encode
from optimumai.report.html.listing import SourceListing

NOTEBOOK_BYTES = 160_000
SMALL_RUN = 20_000  # budget steps
SHOWN_OUTPUT = 4000  # characters


@dataclass(frozen=True)
class Detail:
    """How much a picture holds."""

    blocks: Sequence[int] | None
    gpu: str | None
    timeline: bool | None
    trace_bytes: int = DEFAULT_MAX_BYTES
    in_notebook: bool = False  # where every launch is drawn unasked, so pictures must be quick and small

    def settled(self, in_notebook: bool) -> Detail:
        return replace(self, in_notebook=True, trace_bytes=NOTEBOOK_BYTES) if in_notebook else self

    def has_timeline(self, run: Simulation) -> bool:
        if self.timeline is None:
            return run.engine == "lockstep" and (not self.in_notebook or run.steps <= SMALL_RUN)
        return self.timeline


@dataclass(frozen=True)
class RunView:
    name: str
    launch: str
    findings: list[Finding]
    failed: bool
    checked: bool
    listing: SourceListing
    figures: list[counters.Figure]
    report: Any
    remarks: list[str]
    output: str
    data: dict[str, Any]
    timing: charts.Timing | None
    roofline: charts.RooflineChart | None


def run_view(run: Simulation, detail: Detail, findings: Sequence[Finding] | None = None) -> RunView:
    """`findings` are the run's own in the same order, where a grader has reworded them."""
    run = replace(run, findings=sorted(run.findings, key=lambda finding: finding.severity != "error"))
    recorded = trace(run, detail.blocks, detail.trace_bytes)
    listing = SourceListing(run, (step.span for block in recorded.blocks.values() for step in block.steps))
    remarks = [APPROXIMATE] * run.io_report.approximate
    remarks += ["The launch failed, so these counts may stop short."] * run.failed
    remarks += [f"There are no steps to show: {recorded.refusal}"] * bool(recorded.refusal)
    name = run.kernel.name if run.kernel else "kernel"
    timing = charts.timing_of(run, detail.gpu, detail.has_timeline(run)) if detail.gpu else None
    return RunView(
        name=name,
        launch=f"{_size(run.geometry.grid, 'block')} of {_size(run.geometry.block, 'thread')}",
        findings=list(findings or run.findings),
        failed=run.failed,
        checked=run.settings.checks,
        listing=listing,
        figures=counters.figures(run.io_report),
        report=run.io_report,
        remarks=remarks,
        output=_shortened(run.output),
        data=encode(recorded, run.geometry, listing),
        timing=timing,
        roofline=charts.roofline_chart([(name, timing)]),
    )


@dataclass(frozen=True)
class ResultView:
    result: Any
    run: RunView | None
    answers: Answers | None
    details: str  # the feedback after its headline, where no run can show it better


def result_view(result: Any, detail: Detail) -> ResultView:
    failure = result.failure
    run = failure.run if failure else result.run if result.passed else None
    comparison = failure and failure.comparison
    if (
        run is not None
        and failure
        and (failure.backend != "sim" or len(failure.findings) != len(run.findings))
    ):
        run = None  # it failed on a GPU: the simulated run is not the one that went wrong
    if run is not None and comparison and detail.blocks is None and run.geometry.grid_size <= MAX_BLOCKS:
        detail = replace(
            detail, blocks=range(run.geometry.grid_size)
        )  # so that each wrong cell has its writer
    if not result.passed:
        detail = replace(detail, gpu=None)  # nobody needs the speed of a wrong answer
    return ResultView(
        result,
        None if run is None else run_view(run, detail, failure and failure.findings),
        answers(comparison) if comparison else None,
        result.feedback.partition("\n")[2] if run is None else "",
    )


def _size(dimensions: Dim3, noun: str) -> str:
    x, y, z = dimensions
    sizes = [x, y, z] if z > 1 else [x, y] if y > 1 else [x]
    return f"{' × '.join(map('{:,}'.format, sizes))} {noun}{'s' * (sizes != [1])}"


def _shortened(output: str) -> str:
    more = len(output) - SHOWN_OUTPUT
    return output if more <= 0 else f"{output[:SHOWN_OUTPUT]}\n… and {more:,} more characters, in run.output"
