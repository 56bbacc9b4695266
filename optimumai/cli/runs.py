"""`optimumai runs`: the timings that `optimumai kernel NAME --compare` saved."""

from __future__ import annotations

import os
from datetime import datetime
from pathlib import Path

import click
from rich.console import RenderableType
from rich.text import Text

from optimumai.cli import options
from optimumai.cli.console import errors, show, show_json
from optimumai.kernels.backends.drivers.resources import Resources
from optimumai.kernels.backends.measuring import records
from optimumai.kernels.backends.measuring.measurement import Measurement, duration
from optimumai.kernels.backends.measuring.records import Record, Row
from optimumai.report.terminal import sentence, table

COLOURS = {"faster": "green", "slower": "red", "broken": "red"}


def folder() -> Path:
    return Path(os.environ.get("OPTIMUMAI_RUNS") or Path(click.get_app_dir("optimumai"), "runs"))


@click.group("runs", invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """List, show and compare saved GPU timings. OPTIMUMAI_RUNS names another folder for them.

    A RUN is its id, the start of its id, or the path of its file.
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_runs)


@command.command("list")
@options.as_json
def list_runs(as_json: bool) -> None:
    """Every run, oldest first."""
    saved = _saved()
    if as_json:
        return show_json([record.to_dict() for record in saved])
    if not saved:
        return show(sentence("No runs yet. On a GPU, `optimumai kernel matmul --compare` saves one."))
    rows = [(it.id, _when(it), it.title, it.sizes, it.device) for it in saved]
    return show(table(rows, "<<<<<", ("run", "when", "kernel", "sizes", "GPU")))


@command.command("show")
@click.argument("run", required=False)
@options.as_json
def show_run(run: str | None, as_json: bool) -> None:
    """One run's table; by default the latest."""
    record = _find(run)
    if as_json:
        return show_json(record.to_dict())
    title = f"{record.title} at {record.sizes}: run {record.id}, {_when(record)}"
    return show(Text(title, "bold"), "", *view(record))


@command.command("compare")
@click.argument("runs", nargs=-1, metavar="[BEFORE [AFTER]]")
@options.as_json
def compare_runs(runs: tuple[str, ...], as_json: bool) -> None:
    """Two runs of the same work; by default the latest, and the one before it.

    The exit status is 1 if anything got slower or stopped working.
    """
    if len(runs) > 2:
        raise click.UsageError("give at most two runs.")
    after = _find(runs[1] if len(runs) == 2 else None)
    before = _find(runs[0]) if runs else _predecessor(after)
    changes = records.changes(before, after)
    if as_json:
        verdicts = {change.name: change.verdict for change in changes}
        show_json({"before": before.id, "after": after.id, "verdicts": verdicts})
    else:
        rows = [
            (it.name, _time(it.before), _time(it.after), Text(it.verdict, COLOURS.get(it.verdict, "")))
            for it in changes
        ]
        title = Text(f"{after.title} at {after.sizes}", "bold")
        show(title, "", table(rows, "<>><", ("", before.id, after.id, "")))
        if before.device != after.device:
            show("", f"These ran on different GPUs: {before.device}, then {after.device}.")
        if any(time and time.trust in ("low", "unknown") for it in changes for time in (it.before, it.after)):
            show("", sentence("Some of these times deserve little trust; `optimumai runs show` says why."))
    if any(it.verdict in ("slower", "broken") for it in changes):
        raise SystemExit(1)


def view(record: Record) -> list[RenderableType]:
    """The times, the resources, and what to make of them."""
    timed = [(row, row.time) for row in record.rows if row.time]
    parts: list[RenderableType] = []
    if timed:
        first = timed[0][1]
        header = ("", "median", "95%", "p10–p90", record.rate(first)[1], "peak", "speed")
        parts += [table([_timing(record, *pair) for pair in timed], "<>>>>><", header), ""]
        method = f"{record.device}, {first.samples} samples each, cold L2"
        parts.append(f"{method}. Speed is against: {record.baseline}.")
        trusts = dict.fromkeys((time.trust, time.conditions) for _, time in timed)
        for trust in trusts:
            names = [row.name for row, time in timed if (time.trust, time.conditions) == trust]
            which = f" for {'; '.join(names)}" if len(trusts) > 1 else ""
            parts.append(f"Trust {trust[0]}{which}: {trust[1]}.")
    if compiled := [(row.name, row.resources) for row in record.rows if row.resources]:
        rows = [(name, *_resources(it)) for name, it in compiled]
        parts += ["", table(rows, "<>>>>", ("", "registers", "spilled B", "shared B", "occupancy"))]
        parts += [Text(f"Warning: {name}: {it.warning}", "yellow") for name, it in compiled if it.warning]
    missing = [f"{row.name} has no time: {row.problem}." for row in record.rows if not row.time]
    return [*parts, "", *missing] if missing else parts


def _timing(record: Record, row: Row, time: Measurement) -> tuple[str | Text, ...]:
    rate, _, share = record.rate(time)
    speed = "baseline" if row.name == record.baseline else f"{row.speedup or 0:.2f}× {row.verdict}"
    return (
        row.name,
        duration(time.median),
        f"±{max(time.high - time.median, time.median - time.low) / time.median:.1%}",
        time.span(time.p10, time.p90).replace(" to ", "–").split()[0],
        f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}",
        f"{share:.0%}" if share >= 0.01 else "<1%",
        Text(speed, COLOURS.get(row.verdict or "", "")),
    )


def _resources(it: Resources) -> tuple[str, ...]:
    return str(it.registers), f"{it.spill_bytes:,}", f"{it.shared_bytes:,}", f"{it.occupancy or 0:.0%}"


def _time(time: Measurement | None) -> str:
    return duration(time.median) if time else "-"


def _when(record: Record) -> str:
    return f"{datetime.fromisoformat(record.created).astimezone():%Y-%m-%d %H:%M}"


def _saved() -> list[Record]:
    saved, problems = records.load_all(folder())
    for problem in problems:
        show(f"Skipped: {problem}", to=errors)
    return saved


def _find(run: str | None) -> Record:
    if run is not None and (Path(run).is_file() or run.endswith(".json")):
        return records.load(Path(run))
    found = [record for record in _saved() if record.id.startswith(run or "")]
    if not found:
        raise click.ClickException(f"there is no run {f'{run!r} ' if run else ''}in {folder()}.")
    if run is not None and len(found) > 1:
        raise click.ClickException(f"{run!r} could be {' or '.join(record.id for record in found[:5])}.")
    return found[-1]


def _predecessor(latest: Record) -> Record:
    for record in reversed(_saved()):
        if record.id != latest.id and (record.title, record.sizes) == (latest.title, latest.sizes):
            return record
    raise click.ClickException(f"there is only one run of {latest.title} at {latest.sizes}.")
