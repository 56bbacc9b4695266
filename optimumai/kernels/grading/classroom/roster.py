"""Who handed in which files. This only reads bytes: their code is parsed in a worker."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from optimumai.kernels.diagnostics.findings import KernelError
from optimumai.kernels.grading.errors import ChallengeError
from optimumai.kernels.grading.submissions.answers import read_source
from optimumai.kernels.grading.submissions.notebooks import read_cells, split_script

SUFFIXES = (".py", ".ipynb")
MAX_FILES = 300  # of one student
MAX_FILE_CHARACTERS = 200_000
MAX_STUDENT_CHARACTERS = 500_000
_CLUTTER = ("__MACOSX", "__pycache__", "site-packages", "node_modules", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Document:
    name: str  # its path within the student's folder
    cells: tuple[str, ...] = ()
    problem: str = ""  # why it has no cells

    @property
    def is_notebook(self) -> bool:
        return self.name.lower().endswith(".ipynb")


@dataclass
class Roster:
    students: dict[str, tuple[Document, ...]] = field(default_factory=dict)
    ignored: list[Path] = field(default_factory=list)  # files that are no student's


def read_class(place: Path, leave_out: Iterable[Path] = ()) -> Roster:
    """A file is one student's. In a folder, each file or subfolder is one student's, and gives their name."""
    if not place.is_dir():
        place.stat()
        if place.suffix.lower() not in SUFFIXES:
            remedy = "Unpack an archive first."
            raise ChallengeError(f"{place} is not a .py file, a notebook or a folder. {remedy}")
        return Roster({_text(place.stem): read_documents([place], place.parent)})
    roster, paths = Roster(), dict[str, list[Path]]()
    ours = {path.resolve() for path in leave_out}
    for entry in sorted(place.iterdir()):
        if _is_clutter(entry) or entry.resolve() in ours:
            continue
        if entry.is_dir():
            paths.setdefault(_text(entry.name), []).extend(files_in(entry))
        elif entry.suffix.lower() in SUFFIXES:
            paths.setdefault(_text(entry.stem), []).append(entry)
        else:
            roster.ignored.append(entry)
    if not paths:
        raise ChallengeError(f"{place} has no submissions: no .py files, notebooks or subfolders")
    roster.students = {name: read_documents(paths[name], place) for name in sorted(paths, key=str.casefold)}
    return roster


def files_in(folder: Path) -> list[Path]:
    """A student's files, and one more than the limit if there are too many. Links to folders are not followed."""

    def walk() -> Iterator[Path]:
        for parent, folders, files in os.walk(folder):
            folders[:] = sorted(name for name in folders if not _is_clutter(Path(parent, name)))
            paths = (Path(parent, name) for name in sorted(files))
            yield from (x for x in paths if x.suffix.lower() in (*SUFFIXES, ".zip") and not _is_clutter(x))

    return list(islice(walk(), MAX_FILES + 1))


def read_documents(paths: list[Path], root: Path) -> tuple[Document, ...]:
    if len(paths) > MAX_FILES:
        return (Document("", problem=f"the submission has more than {MAX_FILES} Python files and notebooks"),)
    documents, size = [], 0
    for path in paths:
        documents.append(_document(path, _text(path.relative_to(root).as_posix())))
        size += sum(map(len, documents[-1].cells))
        if size > MAX_STUDENT_CHARACTERS:
            problem = f"the submission has more than {MAX_STUDENT_CHARACTERS:,} characters of code"
            return (Document("", problem=problem),)
    return tuple(documents)


def _document(path: Path, name: str) -> Document:
    """An OSError is raised: a file that the instructor's machine cannot read is no fault of the student's."""
    shown = _text(path.name)
    if (path.is_symlink() and "/" in name) or not path.is_file():  # it could point at a solution
        return Document(name, problem=f"{shown} is a link or a special file, and was not read")
    if path.suffix.lower() not in SUFFIXES:
        return Document(name, problem=f"{shown} is an archive, and was not read. Hand in its files instead.")
    try:
        cells = read_cells(path) if path.suffix.lower() == ".ipynb" else split_script(read_source(path))
    except KernelError as error:
        return Document(name, problem=_text(str(error)))
    if sum(map(len, cells)) > MAX_FILE_CHARACTERS:
        return Document(name, problem=f"{shown} has more than {MAX_FILE_CHARACTERS:,} characters of code")
    return Document(name, tuple(cells))


def _is_clutter(path: Path) -> bool:
    return path.name.startswith(".") or path.name in _CLUTTER or (path / "pyvenv.cfg").is_file()


def _text(name: str) -> str:
    """The same on macOS as elsewhere, and printable even if a file's name is not UTF-8."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())
