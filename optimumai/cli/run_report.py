"""What `optimumai run` says about a script's kernels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from optimumai.kernels.diagnostics.spans import file_name
from optimumai.kernels.geometry import Dim3
from optimumai.kernels.runtime.execution import KernelSummary
from optimumai.report.terminal import findings_view, heading, io_view


def report(
    kernels: Sequence[KernelSummary], estimates: Sequence[Any], pages: Sequence[Path | None], checks: bool
) -> Iterator[RenderableType]:
    for kernel, estimate, page in zip(kernels, estimates, pages, strict=True):
        yield heading(f"{kernel.name} ({file_name(kernel.file)}, line {kernel.line})")
        yield _launches(kernel)
        if kernel.findings:
            yield from ("", findings_view(kernel.findings))
        if kernel.largest is not None:
            yield from _counts(kernel)
        if estimate is not None:
            yield from ("", str(estimate))
        if page is not None:
            yield from ("", Text(f"Picture: {page}", overflow="ignore", no_wrap=True))
    yield from ("", _verdict(kernels, checks))


def _launches(kernel: KernelSummary) -> str:
    text = _count(kernel.launches, "launch", "launches")
    if kernel.failures:
        text += ", which failed" if kernel.launches == 1 else f", of which {kernel.failures:,} failed"
    if run := kernel.largest:
        shape = f"{_sizes(run.geometry.grid, 'block')} of {_sizes(run.geometry.block, 'thread')}"
        which = "the largest that finished" if kernel.failures else "the largest"
        text += f"; {shape}" if kernel.launches == 1 else f"; the table is for {which}, {shape}"
        if run.engine != "lockstep":
            text += f". It ran on the slower per-thread engine: {run.why}"
    return text


def _counts(kernel: KernelSummary) -> Iterator[RenderableType]:
    assert kernel.largest is not None
    yield from ("", io_view(kernel.largest.io_report))
    if (finished := kernel.engines.total()) > 1:
        totals = kernel.totals
        yield ""
        yield (
            f"All {finished:,} together: {totals.global_loads:,} global loads, {totals.global_stores:,} "
            f"global stores, {totals.flops:,} flops, efficiency {totals.efficiency:.1%}"
        )


def _verdict(kernels: Sequence[KernelSummary], checks: bool) -> Text:
    if not kernels:
        return Text("No kernel was launched.", "yellow")
    severities = [finding.severity for kernel in kernels for finding in kernel.findings]
    found = [_count(severities.count(kind), kind) for kind in ("error", "warning") if kind in severities]
    launches = _count(sum(kernel.launches for kernel in kernels), "launch", "launches")
    text = f"{launches} of {_count(len(kernels), 'kernel')}: {' and '.join(found) or 'no findings'}."
    if not checks:
        text += "\nRaces and uninitialized values were not looked for."
    return Text(text, "bold red" if "error" in severities else "yellow" if found else "green")


def _sizes(sizes: Dim3, noun: str) -> str:
    used = 3 if sizes.z > 1 else 2 if sizes.y > 1 else 1
    return " x ".join(f"{size:,}" for size in sizes[:used]) + f" {noun}{'s' * (sizes != (1, 1, 1))}"


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
