"""A grading result, laid out for the terminal."""

from __future__ import annotations

from rich.console import Group, RenderableType
from rich.text import Text

from optimumai.kernels.diagnostics.findings import Finding
from optimumai.kernels.grading.feedback.result import SHOWN_FINDINGS, SHOWN_LINES, Result, cannot_run
from optimumai.kernels.grading.tasks.par import figure
from optimumai.report.terminal import findings_view, hanging, indented, sentence, table
from optimumai.report.wording import abridged

UNREADABLE = "Your kernel could not be read."


def result_view(result: Result) -> RenderableType:
    return _success_view(result) if result.passed else failure_view(result)


def unreadable_view(problems: list[Finding]) -> RenderableType:
    return _verdict(Text("✗", "bold red"), UNREADABLE, [findings_view(problems)])


def failure_view(result: Result) -> RenderableType:
    errors = [finding for finding in result.findings if finding.severity == "error"]
    parts: list[RenderableType] = [findings_view(errors[:SHOWN_FINDINGS])] if errors else []
    if len(errors) > SHOWN_FINDINGS:
        parts.append(f"... and {len(errors) - SHOWN_FINDINGS} more.")
    if result.notes:
        parts.append(Group(*map(sentence, result.notes)))
    parts += _printed(result.output)
    failure = result.failure
    if failure and failure.block is not None and not cannot_run(failure):
        launch = f"The launch was grid={failure.grid}, block={failure.block}"
        parts.append(Text(f"{launch}, on the data of --seed {result.seed}.", "dim"))
    return _verdict(Text("✗", "bold red"), result.headline, parts)


def _success_view(result: Result) -> RenderableType:
    score = f"Score: {result.percent}%, over {result.cases} cases."
    parts: list[RenderableType] = [Text(score + " Full marks also need par." * (result.score < 1))]
    if result.par:
        marks = {True: Text("✓", "green"), False: Text("✗", "yellow")}
        rows = [(x.measure.replace("_", " "), figure(x.measured), x.bound, marks[x.met]) for x in result.par]
        parts.append(table(rows, "<>><", ("", "yours", "par", "")))
    # The table has the figures with which the advice on a missed goal begins.
    shorter = {str(standing): standing.advice for standing in result.par}
    if result.advice:
        parts.append(Group(*(hanging("•", sentence(shorter.get(tip, tip))) for tip in result.advice)))
    if result.findings:
        parts.append(findings_view(result.findings))
    return _verdict(Text("✓", "bold green"), result.headline, parts + _printed(result.output))


def _verdict(mark: Text, headline: str, parts: list[RenderableType]) -> RenderableType:
    return Group(hanging(mark, Text(headline, "bold")), *(indented(Group("", part)) for part in parts))


def _printed(output: str) -> list[RenderableType]:
    lines = abridged(output.splitlines(), SHOWN_LINES, " lines")
    return [Group("It printed:", indented(Text("\n".join(lines))))] if lines else []
