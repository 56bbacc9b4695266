"""The hardware's rules for warp operations, for one thread (ints) or many (arrays)."""

from __future__ import annotations

from typing import Any

FULL_MASK = 0xFFFFFFFF
WIDTHS = (1, 2, 4, 8, 16, 32)


def source_lane(kind: str, lane: Any, operand: Any, width: Any) -> Any:
    """The lane that a shuffle reads. A warp is cut into segments of `width` lanes; a thread that would reach
    outside its segment keeps its own value, except that `shfl_xor` may read an earlier segment."""
    operand = operand & 31  # the instruction has five bits for it
    first = lane & -width
    if kind == "shfl":
        return first + (operand & (width - 1))
    if kind == "shfl_up":
        return lane - operand * (lane - operand >= first)
    wanted = lane + operand if kind == "shfl_down" else lane ^ operand
    return lane + (wanted - lane) * (wanted < first + width)
