"""`optimumai grade`: a class's files in, a gradebook out; or the same as a Gradescope autograder."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from optimumai.cli import options
from optimumai.cli.console import errors, progress_bar, show
from optimumai.cli.options import FOLDER, POSITIVE
from optimumai.kernels.grading.classroom import gradebook, gradescope, job
from optimumai.kernels.grading.classroom.assignment import Assignment, load_assignment
from optimumai.kernels.grading.classroom.gradebook import CSV, FEEDBACK, JSON, earned, printable
from optimumai.kernels.grading.classroom.roster import Document, read_class
from optimumai.report.terminal import table
from optimumai.report.wording import abridged, counted, headed

DEFAULT_OUT = Path("grades")
_FILE = click.Path(dir_okay=False, path_type=Path)
_STATUSES = ("passed", "failed", "missing", "ambiguous", "not graded")
_SHOWN = 20
_LOG_EVERY = 10  # seconds, where there is no terminal for a bar


@click.command("grade")
@click.argument("plan", metavar="ASSIGNMENT", type=click.Path(exists=True, path_type=Path))
@click.argument("submissions", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--out", "-o", type=FOLDER, help="Where to write. Default: grades.")
@click.option("--jobs", "-j", type=POSITIVE, help="How many workers. Default: one for each core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, max=86_400, min_open=True),
    metavar="SECONDS",
    help='Stop a worker after this long on one mark, which is then "not graded". Default: 300.',
)
@click.option("--gradescope", "autograder", metavar="ZIP", type=_FILE, help="Build an autograder instead.")
@click.option(
    "--gradescope-results",
    "results",
    metavar="JSON",
    type=_FILE,
    help="Take SUBMISSIONS as one student's, and write Gradescope's results.json.",
)
@options.challenge_dirs
def command(
    plan: Path,
    submissions: Path | None,
    out: Path | None,
    jobs: int | None,
    scheduler: str | None,
    timeout: float | None,
    autograder: Path | None,
    results: Path | None,
    challenge_dirs: tuple[Path, ...],
) -> None:
    """Grade SUBMISSIONS as the TOML file ASSIGNMENT says. Their code is read, and never run.

    SUBMISSIONS is a .py file, a notebook, or a folder with a file or a subfolder for each student.
    Run it again to resume, or to grade only what has changed. The exit status is 1 if a mark is left open.
    """
    if submissions is not None and submissions.suffix.lower() == ".toml":
        plan, submissions = submissions, plan
    if plan.is_dir() or plan.suffix.lower() in (".py", ".ipynb"):
        raise click.UsageError("give the assignment's TOML file too: optimumai grade hw.toml submissions")
    if (submissions is None) == (autograder is None):
        choice = "SUBMISSIONS to grade, or --gradescope ZIP to build an autograder"
        raise click.UsageError(f"give either {choice}.")
    for path, suffix in ((autograder, ".zip"), (results, ".json")):
        if path is not None and path.suffix.lower() != suffix:  # or a slip would overwrite someone's work
            raise click.UsageError(f"{path.name} must end in {suffix}.")
    assignment = load_assignment(plan, challenge_dirs)
    for warning in assignment.warnings():
        show(f"Warning: {warning}.", to=errors)

    if submissions is None:
        assert autograder is not None
        gradescope.build_autograder(assignment, autograder)
        show(f"Wrote {autograder}. Upload it as the autograder of a {assignment.points:g}-point assignment.")
    elif results is not None:
        gradescope.write_results(assignment, submissions, results, timeout)
    else:
        out = _folder_for(assignment, submissions, out)
        students = _students(assignment, submissions, out)
        out.mkdir(parents=True, exist_ok=True)
        grade = partial(job.grade_class, jobs=jobs, scheduler=scheduler, timeout=timeout or job.TIMEOUT)
        with _progress() as progress:
            marks = grade(assignment, students, out / job.STORE, progress=progress)
        gradebook.write_gradebook(out, assignment, marks, submissions)
        _summarise(assignment, marks, out)


def _folder_for(assignment: Assignment, submissions: Path, out: Path | None) -> Path:
    if out is None and gradebook.holds_other_grades(DEFAULT_OUT, assignment, submissions):
        remedy = "Choose a folder with --out."
        raise click.ClickException(f"{DEFAULT_OUT} holds the grades of another assignment or class. {remedy}")
    out = out or DEFAULT_OUT
    if out.resolve() == submissions.resolve():
        raise click.UsageError("--out cannot be the folder of submissions.")
    return out


def _students(assignment: Assignment, submissions: Path, out: Path) -> dict[str, tuple[Document, ...]]:
    folders = [problem.challenge.folder for problem in assignment.problems]
    roster = read_class(submissions, [out, assignment.path, *folders, *(folder.parent for folder in folders)])
    for path in roster.ignored:
        show(printable(f"Warning: ignored {path}, which is no .py file, notebook or folder."), to=errors)
    return roster.students


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    with progress_bar("Grading") as bar:
        logged = None

        def progress(done: int, total: int) -> None:
            nonlocal logged
            bar(done, total)
            if logged is None and done:
                show(f"{done:,} of {total:,} marks are kept from an earlier run.", to=errors)
            if logged is not None and not errors.is_terminal and time.monotonic() - logged > _LOG_EVERY:
                show(f"Graded {done:,} of {total:,}.", to=errors)
                logged = None
            logged = logged or time.monotonic()

        yield progress


def _summarise(assignment: Assignment, marks: job.Marks, out: Path) -> None:
    rows = []
    for problem in assignment.problems:
        given = [own[problem.name] for own in marks.values()]
        counts = Counter(mark.status for mark in given)
        points = [earned(problem, mark) or 0 for mark in given if mark.score is not None]
        mean = f"{sum(points) / len(points):.1f} / {problem.points:g}" if points else ""
        rows.append([problem.name, *(str(counts[status]) for status in _STATUSES), mean])
    show(table(rows, "<>>>>>>", ["challenge", *_STATUSES, "mean"]), "")
    show(f"Graded {counted(len(marks), 'student')}. In {out}: {CSV}, {JSON} and {FEEDBACK}/.")
    left = [
        printable(f"{student}, {name}: {mark.headline}")
        for student, own in marks.items()
        for name, mark in own.items()
        if mark.score is None
    ]
    if left:
        headline = 'These have no mark. Another run tries the "not graded" ones again.'
        show("", headed(headline, abridged(left, _SHOWN)))
        raise SystemExit(1)
