"""Timings kept on disk, one JSON file a run, so that a regression can be seen."""

from __future__ import annotations

import json
import os
import re
import secrets
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from optimumai.kernels.backends.drivers.resources import Resources
from optimumai.kernels.backends.errors import BackendError
from optimumai.kernels.backends.measuring.measurement import Measurement, Trust, Verdict, verdict_of

FORMAT = 1
MAX_RECORD_BYTES = 1 << 20
_CHOICES = {"Trust": get_args(Trust), "Verdict": get_args(Verdict)}
Saved = TypeVar("Saved")


@dataclass(frozen=True)
class Row:
    """One kernel on one backend. It has a time, or else a `problem` that says why not."""

    name: str
    time: Measurement | None = None
    speedup: float | None = None  # over the record's baseline, timed in turn with it
    verdict: Verdict | None = None
    resources: Resources | None = None
    problem: str = ""


@dataclass(frozen=True)
class Record:
    title: str
    sizes: str
    device: str
    baseline: str
    bytes: int  # the least that must cross the memory bus
    flops: int
    peak_bandwidth: float
    peak_flops: float
    rows: tuple[Row, ...]
    versions: dict[str, str] = field(default_factory=dict)
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))
    id: str = field(default_factory=lambda: secrets.token_hex(4))

    def rate(self, time: Measurement) -> tuple[float, str, float]:
        """The rate that limits this problem, its unit, and its share of the card's peak."""
        if self.flops / self.peak_flops > self.bytes / self.peak_bandwidth:
            return self.flops / time.median / 1e12, "TFLOP/s", self.flops / time.median / self.peak_flops
        return self.bytes / time.median / 1e9, "GB/s", self.bytes / time.median / self.peak_bandwidth

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


class Change(NamedTuple):
    name: str
    before: Measurement | None
    after: Measurement | None
    verdict: str


def changes(before: Record, after: Record) -> list[Change]:
    """Row by row. A verdict needs the two intervals to lie apart."""
    if (before.title, before.sizes) != (after.title, after.sizes):
        works = f"{before.title} at {before.sizes}, and {after.title} at {after.sizes}"
        raise BackendError(f"these runs timed different work: {works}")
    old, new = ({row.name: row.time for row in record.rows} for record in (before, after))

    def verdict(name: str) -> str:
        first, second = old.get(name), new.get(name)
        if first and second:
            return verdict_of(first.low / second.high, first.high / second.low)
        return "broken" if first and name in new else "gone" if first else "new" if second else "no time"

    return [Change(name, old.get(name), new.get(name), verdict(name)) for name in old | new]


def save(record: Record, folder: Path) -> Path:
    """The file appears whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{record.id}.json"
    with open(draft := path.with_suffix(".new"), "w", encoding="utf-8") as file:
        file.write(json.dumps(record.to_dict(), indent=2) + "\n")
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)
    return path


def load(path: Path) -> Record:
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise ValueError(f"it has more than {MAX_RECORD_BYTES:,} bytes")
        data = json.loads(path.read_bytes())
        if not isinstance(data, dict) or data.pop("format", None) != FORMAT:
            raise ValueError(f'it does not say "format": {FORMAT}')
        data["rows"] = tuple(map(_row, data["rows"]))
        record = _checked(Record(**data))
        datetime.fromisoformat(record.created)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise BackendError(f"{path} is not a saved run: {error}") from None
    return record


def load_all(folder: Path) -> tuple[list[Record], list[BackendError]]:
    """The runs, oldest first, and what is wrong with any other file."""
    records, problems = [], []
    for path in sorted(folder.glob("*.json")):
        try:
            records.append(load(path))
        except BackendError as error:
            problems.append(error)
    return sorted(records, key=lambda record: record.created), problems


def _row(data: dict[str, Any]) -> Row:
    data["time"] = data["time"] and _checked(Measurement(**data["time"]))
    data["resources"] = data["resources"] and _checked(Resources(**data["resources"]))
    return _checked(Row(**data))


def _checked(item: Saved) -> Saved:
    """A file may have been edited, so its numbers and texts are held to their declared types."""
    for name, declared in type(item).__annotations__.items():
        value = getattr(item, name)
        if value is None and declared.endswith("None"):
            continue
        if re.match(r"int|float", declared):
            right = type(value) in (int, float) and 0 <= value < 1e30 and (value > 0 or declared != "float")
        elif choices := _CHOICES.get(declared.removesuffix(" | None")):
            right = value in choices
        else:
            right = isinstance(value, str) or declared != "str"
        if not right:
            raise ValueError(f"{name} cannot be {value!r:.40}")
    return item
