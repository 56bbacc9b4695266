"""Mistakes in what an author or an instructor wrote, and the checks on files and tables that find them."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import UnionType
from typing import Any

KeyTypes = Mapping[str, type | UnionType]


class ChallengeError(ValueError):
    """A mistake in the description of a challenge or a check, and not in the kernel being graded."""


class UnknownChallenge(ChallengeError, LookupError):
    """No challenge has this name. The message lists the near ones."""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ChallengeError(f"cannot read {path.name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ChallengeError(f"{path.name} is not UTF-8 text; save it as UTF-8") from None


def check_table(table: object, required: KeyTypes, optional: KeyTypes) -> Mapping[str, Any]:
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
    return table


def check_choice(what: str, name: object, known: Iterable[str]) -> None:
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
