"""What threads do with one another: atomics, shuffles and votes. Each has one meaning, which both engines use.

A meaning is plain arithmetic, so it serves one thread (ints) and many (arrays) alike.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

FULL_MASK = 0xFFFFFFFF
WIDTHS = (1, 2, 4, 8, 16, 32)

Ints: TypeAlias = int | np.ndarray
ShuffleKind = Literal["shfl", "shfl_up", "shfl_down", "shfl_xor"]
WarpKind = Literal["sync", ShuffleKind, "ballot", "any", "all", "uniform", "match_any", "activemask"]
BlockVote = Literal["count", "and", "or"]


@dataclass(frozen=True, eq=False)
class AtomicOp:
    name: str
    combine: Callable[..., Any]  # (old value, *operands) -> new value; a ufunc where one exists
    cuda: str
    numba: str
    doc: str


def _increment(old: np.ndarray, limit: np.ndarray) -> np.ndarray:
    return np.where(old >= limit, 0, old + 1)


def _decrement(old: np.ndarray, limit: np.ndarray) -> np.ndarray:
    return np.where((old == 0) | (old > limit), limit, old - 1)


ATOMICS = {
    op.name: op
    for op in (
        AtomicOp("add", np.add, "atomicAdd", "add", "add to the cell"),
        AtomicOp("sub", np.subtract, "atomicSub", "sub", "subtract from the cell"),
        AtomicOp("and", np.bitwise_and, "atomicAnd", "and_", "clear the bits not given"),
        AtomicOp("or", np.bitwise_or, "atomicOr", "or_", "set the given bits"),
        AtomicOp("xor", np.bitwise_xor, "atomicXor", "xor", "flip the given bits"),
        AtomicOp("inc", _increment, "atomicInc", "inc", "count up, back to 0 after a limit"),
        AtomicOp("dec", _decrement, "atomicDec", "dec", "count down, back to a limit after 0"),
        AtomicOp("min", np.fmin, "atomicMin", "min", "keep the smaller"),
        AtomicOp("max", np.fmax, "atomicMax", "max", "keep the larger"),
        AtomicOp("exch", lambda old, new: new, "atomicExch", "exch", "replace the cell"),
        AtomicOp(
            "cas",
            lambda old, expected, new: np.where(old == expected, new, old),
            "atomicCAS",
            "cas",
            "replace the cell if it holds the expected value",
        ),
    )
}

# The lane that a shuffle asks for, from the thread's own, the operand, and the first of its segment and its width.
SHUFFLES: dict[WarpKind, Callable[[Ints, Ints, Ints, Ints], Ints]] = {
    "shfl": lambda lane, source, first, width: first + (source & (width - 1)),
    "shfl_up": lambda lane, distance, first, width: lane - distance * (lane - distance >= first),
    "shfl_down": lambda lane, distance, first, width: lane + distance,
    "shfl_xor": lambda lane, bits, first, width: lane ^ bits,
}


def source_lane(kind: WarpKind, lane: Ints, operand: Ints, width: Ints) -> Ints:
    """The lane that a shuffle reads. A warp is cut into segments of `width` lanes; a thread that would reach
    outside its segment keeps its own value, except that `shfl_xor` may read an earlier segment."""
    first = lane & -width
    wanted = SHUFFLES[kind](lane, operand & 31, first, width)  # the instruction has five bits for the operand
    return lane + (wanted - lane) * (wanted < first + width)


# A vote's result, from those who say yes and those who take part: masks of lanes in a warp, and counts in a block.
# To `match_any`, a lane says yes if its value has the same bits as the asking thread's.
VOTES: dict[WarpKind | BlockVote, Callable[[Ints, Ints], Ints]] = {
    **dict.fromkeys(("ballot", "match_any", "count"), lambda ayes, present: ayes),
    **dict.fromkeys(("any", "or"), lambda ayes, present: ayes != 0),
    **dict.fromkeys(("all", "and"), lambda ayes, present: ayes == present),
    "uniform": lambda ayes, present: (ayes == 0) | (ayes == present),
    "activemask": lambda ayes, present: present,
}
