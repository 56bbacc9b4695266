"""Pictures of runs and results, as HTML that needs no network or server.

A *page* is a whole file; a *fragment* goes into a notebook cell, and carries a smaller trace. The source,
findings, counters and wrong cells are plain HTML, so they survive where scripts are stripped.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from optimumai.kernels.sim import Simulation
from optimumai.report.html import charts, counters, rendering
from optimumai.report.html.rendering import Destination
from optimumai.report.html.views import Detail, result_view, run_view

__all__ = ["picture", "result_fragment", "result_page", "run_fragment", "run_page", "side_by_side"]


class Picture:
    """It shows itself in a notebook, and `to_html` makes a page of it."""

    def to_html(self, path: Destination = None) -> str:
        """The page, also saved at `path` if that is given."""
        return rendering.page(*self._contents(in_notebook=False), path)

    def _repr_html_(self) -> str:
        template, _, context = self._contents(in_notebook=True)
        return rendering.fragment(template, context)

    def _contents(self, in_notebook: bool) -> tuple[str, str, dict[str, Any]]:
        """A template, a title, and what to fill the template with."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Single(Picture):
    subject: Any  # a run or a result
    detail: Detail

    def _contents(self, in_notebook: bool) -> tuple[str, str, dict[str, Any]]:
        detail = self.detail.settled(in_notebook)
        if isinstance(self.subject, Simulation):
            view = run_view(self.subject, detail)
            return "run.html", view.name, {"run": view}
        return "result.html", self.subject.challenge, {"result": result_view(self.subject, detail)}

    def __repr__(self) -> str:
        return repr(self.subject)


@dataclass(frozen=True, repr=False)
class SideBySide(Picture):
    runs: tuple[Simulation, Simulation]
    labels: tuple[str, str]
    detail: Detail

    def _contents(self, in_notebook: bool) -> tuple[str, str, dict[str, Any]]:
        detail = self.detail.settled(in_notebook)
        views = [run_view(run, replace(detail, trace_bytes=detail.trace_bytes // 2)) for run in self.runs]
        roofline = charts.roofline_chart(
            [(name, it.timing) for name, it in zip(self.labels, views, strict=True)]
        )
        context = {"runs": views, "labels": self.labels, "rows": self._rows(), "roofline": roofline}
        return "side_by_side.html", " and ".join(self.labels), context

    def _rows(self) -> list[counters.Contrast]:
        return counters.contrast(*(run.io_report for run in self.runs))

    def __repr__(self) -> str:
        rows = [("", *self.labels, ""), *((row.name, *row.texts, row.change) for row in self._rows())]
        return "\n".join("{:<20}{:>18}{:>18}   {}".format(*row).rstrip() for row in rows)


def picture(
    subject: Any,
    *,
    blocks: Iterable[int] | None = None,
    gpu: str | None = "h100",
    timeline: bool | None = None,
) -> Picture:
    """The picture of a run, a graded result, or the run of a `KernelError`.

    `blocks` are the flat ids of those to step through, beside any that findings name. `gpu` is the card for the
    time estimate; None leaves that out. By default a notebook has the warp `timeline` of small runs only.
    """
    subject = subject if hasattr(subject, "feedback") else _run_of(subject)
    return Single(subject, Detail(None if blocks is None else list(blocks), gpu, timeline))


def side_by_side(
    first: Any,
    second: Any,
    labels: tuple[str, str] | None = None,
    *,
    gpu: str | None = "h100",
    timeline: bool = False,
) -> Picture:
    """Compare two runs, or the runs of two graded results, such as a naive kernel and a tiled one."""
    runs = _run_of(first), _run_of(second)
    if labels is None:
        one, two = (run.kernel.name if run.kernel else "kernel" for run in runs)
        labels = (one, two) if one != two else (f"first {one}", f"second {two}")
    if isinstance(labels, str) or len(labels) != 2:
        raise ValueError(f"labels must be two names, one for each run, not {labels!r}")
    return SideBySide(runs, (str(labels[0]), str(labels[1])), Detail(None, gpu, timeline))


def run_page(run: Simulation, path: Destination = None, **options: Any) -> str:
    """`run.to_html()`. The options are those of `picture`."""
    return picture(run, **options).to_html(path)


def result_page(result: Any, path: Destination = None, **options: Any) -> str:
    """`result.to_html()`: the failing case if there is one, else the typical case."""
    return picture(result, **options).to_html(path)


def run_fragment(run: Simulation) -> str:
    return picture(run)._repr_html_()


def result_fragment(result: Any) -> str:
    return picture(result)._repr_html_()


def _run_of(subject: Any) -> Simulation:
    run = getattr(getattr(subject, "failure", None) or subject, "run", subject)
    if not isinstance(run, Simulation):
        raise TypeError(
            f"this {type(subject).__name__} holds no simulated run. Pass what launch() or submit() gave "
            "for a kernel that got to run on the simulator."
        )
    return run
