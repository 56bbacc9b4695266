"""A class's marks as files: a CSV for a spreadsheet, JSON for programs, and each student's feedback."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict
from html import escape
from pathlib import Path

from optimumai.about import __version__
from optimumai.kernels.grading.classroom.assignment import AssignedChallenge, Assignment
from optimumai.kernels.grading.classroom.job import Marks
from optimumai.kernels.grading.classroom.marking import Mark

FORMAT = 1
CSV, JSON, FEEDBACK = "gradebook.csv", "grades.json", "feedback"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # which a terminal would obey
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ font-family: system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }}
pre {{ white-space: pre-wrap; overflow-wrap: anywhere; padding: 0.75rem; background: #8882; }}
</style>
<h1>{title}</h1>
<p>{total}</p>
{sections}
</html>
"""


def earned(problem: AssignedChallenge, mark: Mark) -> float | None:
    if mark.score is None:
        return None
    return problem.points if mark.score == 1 else round(problem.points * mark.score, 4)


def total(assignment: Assignment, marks: Mapping[str, Mark]) -> float | None:
    """None while any mark is open, so that it is never taken for a zero."""
    points = [earned(problem, marks[problem.name]) for problem in assignment.problems]
    return None if None in points else round(sum(filter(None, points)), 6)


def number(points: float) -> str:
    return f"{points:.6f}".rstrip("0").rstrip(".")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def explained(mark: Mark) -> str:
    return printable(mark.feedback + (f"\nGraded: {mark.answer}." if mark.answer else ""))


def write_gradebook(folder: Path, assignment: Assignment, marks: Marks, submissions: Path) -> None:
    (folder / FEEDBACK).mkdir(parents=True, exist_ok=True)
    students, taken = {}, set[str]()
    for student, own in marks.items():
        stem = student
        while stem.casefold() in taken:  # on Windows and macOS, Ana.txt is ana.txt
            stem += "_"
        taken.add(stem.casefold())
        for suffix, text in _feedback(assignment, student, own).items():
            write_whole(folder / FEEDBACK / f"{stem}{suffix}", text.encode())
        challenges = {
            problem.name: {"points": earned(problem, own[problem.name]), **asdict(own[problem.name])}
            for problem in assignment.problems
        }
        students[student] = {
            "total": total(assignment, own),
            "feedback": f"{FEEDBACK}/{stem}.txt",
            "challenges": challenges,
        }
    record = {
        "format": FORMAT,
        "optimumai": __version__,
        "title": assignment.title,
        **origin(assignment, submissions),
        "points": {problem.name: problem.points for problem in assignment.problems},
        "students": students,
    }
    write_whole(folder / JSON, json.dumps(record, indent=2).encode())
    write_whole(folder / CSV, _table(assignment, marks).encode("utf-8-sig"))  # Excel needs the mark


def origin(assignment: Assignment, submissions: Path) -> dict[str, str]:
    return {"assignment": str(assignment.path.resolve()), "submissions": str(submissions.resolve())}


def holds_other_grades(folder: Path, assignment: Assignment, submissions: Path) -> bool:
    try:
        record = json.loads((folder / JSON).read_bytes())
        return any(record[key] != value for key, value in origin(assignment, submissions).items())
    except FileNotFoundError:
        return (folder / CSV).exists()
    except (ValueError, LookupError, TypeError):
        return True


def write_whole(path: Path, content: bytes) -> None:
    """A kill leaves the old file or the new one, never half of one."""
    draft = path.with_name(f".draft-{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:  # on Windows, a spreadsheet that is open cannot be replaced
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


def _table(assignment: Assignment, marks: Marks) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    names = [_cell(problem.name) for problem in assignment.problems]
    writer.writerow(["student", *names, "total", "out_of", "notes"])
    for student, own in marks.items():
        points = [_figure(earned(x, own[x.name]), own[x.name].status) for x in assignment.problems]
        notes = " ".join(f"{name}: {mark.headline}" for name, mark in own.items() if mark.status != "passed")
        totals = _figure(total(assignment, own), ""), _figure(assignment.points, "")
        writer.writerow([_cell(student), *points, *totals, _cell(notes)])
    return text.getvalue()


def _figure(points: float | None, otherwise: str) -> str | float:
    return otherwise if points is None else int(points) if points == int(points) else points


def _cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = printable(text).replace("\n", " ").replace("\t", " ")
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def _feedback(assignment: Assignment, student: str, marks: Mapping[str, Mark]) -> dict[str, str]:
    def out_of(points: float | None, most: float) -> str:
        return "no mark yet" if points is None else f"{number(points)} of {number(most)} points"

    title = printable(f"{assignment.title}: {student}")
    summary = f"Total: {out_of(total(assignment, marks), assignment.points)}"
    sections = [
        (f"{x.name}: {out_of(earned(x, marks[x.name]), x.points)}", explained(marks[x.name]))
        for x in assignment.problems
    ]
    plain = [f"{heading}\n{'-' * len(heading)}\n{body}" for heading, body in sections]
    html = "\n".join(f"<h2>{escape(heading)}</h2>\n<pre>{escape(body)}</pre>" for heading, body in sections)
    page = _PAGE.format(title=escape(title), total=summary, sections=html)
    return {".txt": "\n\n".join([f"{title}\n{summary}", *plain]) + "\n", ".html": page}
