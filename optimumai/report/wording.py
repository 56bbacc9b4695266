"""Counts, launches and long lists, as every report words them."""

from collections.abc import Iterable, Sequence
from textwrap import indent

from optimumai.kernels.geometry import Geometry


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def launch_shape(geometry: Geometry, times: str = "x", between: str = " of ") -> str:
    """Such as "4 blocks of 16 x 16 threads"."""
    parts = []
    for sizes, noun in ((geometry.grid, "block"), (geometry.block, "thread")):
        used = sizes[: sizes.rank]
        parts.append(f" {times} ".join(f"{size:,}" for size in used) + f" {noun}{'s' * (used != (1,))}")
    return between.join(parts)


def abridged(lines: Sequence[str], most: int, rest: str = "") -> list[str]:
    """The first few, and a line that counts the others and ends in `rest`."""
    more = len(lines) - most
    return [*lines[:most], f"... and {more:,} more{rest}"] if more > 0 else list(lines)


def headed(headline: str, details: Iterable[str]) -> str:
    return "\n".join([headline, *(indent(detail, "  ") for detail in details if detail)])
