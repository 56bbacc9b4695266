"""Finds challenge folders and reads their challenge.toml. It runs none of their code."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optimumai

FORMAT = 1
MANIFEST = "challenge.toml"
_PACKAGE = Path(optimumai.__file__).parent
# A wheel carries the challenges inside the package; a clone has them beside it.
BUILT_IN = (_PACKAGE if (_PACKAGE / "challenges").is_dir() else _PACKAGE.parent) / "challenges"

Folders = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


class ChallengeError(ValueError):
    """A mistake in the description of a challenge or a check, and not in the kernel being graded."""


class UnknownChallenge(ChallengeError, LookupError):
    """No challenge has this name. The message lists the near ones."""


@dataclass(frozen=True)
class Entry:
    """What a listing shows of a challenge."""

    name: str
    title: str
    chapter: str
    order: float
    kind: str
    folder: Path
    manifest: Mapping[str, Any] = field(repr=False, compare=False)


def find_folders(challenge_dirs: Folders = ()) -> dict[str, Path]:
    """Every challenge's folder by name. A later directory's challenge replaces an earlier one's."""
    roots = [challenge_dirs] if isinstance(challenge_dirs, str | os.PathLike) else challenge_dirs
    return {folder.name: folder for root in (BUILT_IN, *roots) for folder in folders_in(root)}


def folders_in(directory: str | os.PathLike[str]) -> list[Path]:
    """The challenges in a directory, which may itself be one."""
    root = Path(directory).expanduser().resolve()
    if (root / MANIFEST).is_file():
        return [root]
    if not root.is_dir():
        raise ChallengeError(f"{directory} is not a folder")
    if folders := sorted(manifest.parent for manifest in root.glob(f"*/{MANIFEST}")):
        return folders
    raise ChallengeError(f"{directory} has no challenge: neither it nor a folder in it has a {MANIFEST}")


def read_entry(folder: Path) -> Entry:
    with located(folder / MANIFEST):
        manifest = tomllib.loads(read_text(folder / MANIFEST))
        if manifest.get("format") != FORMAT:
            found = f"format = {manifest['format']!r}" if "format" in manifest else "no format"
            raise ChallengeError(f"it has {found}; this version of optimumai reads format = {FORMAT}")
        check_table(
            manifest,
            required={
                "format": int,
                "title": str,
                "chapter": str,
                "order": int | float,
                "prompt": str,
                "task": dict,
            },
            optional={
                **dict.fromkeys(("idea", "kind"), str),
                **dict.fromkeys(("hints", "try_next", "par"), list),
                **dict.fromkeys(("constants", "correct", "wrong"), dict),
                "starter_fails": str | list,
            },
        )
    title, chapter, order = manifest["title"], manifest["chapter"], manifest["order"]
    return Entry(folder.name, title, chapter, order, manifest.get("kind", "write"), folder, manifest)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ChallengeError(f"cannot read {path.name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ChallengeError(f"{path.name} is not UTF-8 text; save it as UTF-8") from None


def check_table(table: Any, required: Mapping[str, Any], optional: Mapping[str, Any]) -> None:
    """Refuse a table with a missing, misspelt or mistyped key, which would otherwise be silently ignored."""
    if not isinstance(table, Mapping):
        raise ChallengeError(f"expected a table with {', '.join(required or optional)}, not {table!r}")
    types = {**required, **optional}
    for key, value in table.items():
        if key not in types:
            raise ChallengeError(f"unknown key {key!r}. {suggest(key, types)}")
        if not isinstance(value, types[key]):
            wanted = getattr(types[key], "__name__", types[key])
            raise ChallengeError(f"{key} must be of type {wanted}, not {value!r}")
    if missing := [key for key in required if key not in table]:
        raise ChallengeError(f"{missing[0]} is missing")


def check_choice(what: str, name: Any, known: Iterable[str]) -> None:
    if name not in (known := list(known)):
        raise ChallengeError(f"unknown {what} {name!r}. {suggest(str(name), known)}")


def suggest(name: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    known = list(known)
    near = get_close_matches(name, known) + [other for other in known if name and name.lower() in other]
    if near:
        return f"Did you mean {' or '.join(list(dict.fromkeys(near))[:4])}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none."


@contextmanager
def located(place: object) -> Iterator[None]:
    """Say where in a description a mistake is."""
    try:
        yield
    except (ChallengeError, tomllib.TOMLDecodeError) as error:
        raise ChallengeError(f"{place}: {error}") from error.__cause__
