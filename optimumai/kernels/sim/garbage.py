"""The `uninitialized` check: values that nothing wrote, followed until they matter.

Reading garbage is harmless: edge threads of a correct tiled kernel do it and drop the result. So such a value
carries its *origin*, the read that produced it, through arithmetic and through shared and local memory. It is
reported, at that read, only when it reaches a global store, an index or a branch. An origin is one integer
(0: the value is sound), so that an array of them can travel with an array of values.
"""

from __future__ import annotations

from typing import Any, Literal

from optimumai.kernels.diagnostics.findings import Finding
from optimumai.kernels.diagnostics.languages import LANGUAGES, DialectName
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.sim.faults import element
from optimumai.kernels.sim.lanes import Chunk
from optimumai.kernels.sim.memory.allocations import Array

Use = Literal["a global store", "an index", "a branch", "a conversion", "a whole-array operation"]
Source = Array | str | None  # an array, a variable's name, or None for a shuffle

UNSET = 1  # the origin of a variable that is not yet assigned; reading it gives a real origin
_DETAIL_BITS, _THREAD_BITS = 31, 20


class Garbage:
    """A value together with its origin (per thread, when they are arrays)."""

    __slots__ = ("origin", "value")

    def __init__(self, value: Any, origin: Any) -> None:
        self.value = value
        self.origin = origin


class Origins:
    """The reads of one chunk that gave garbage."""

    def __init__(self, chunk: Chunk, dialect: DialectName) -> None:
        self._chunk = chunk
        self._dialect = dialect
        self._places: dict[tuple[Span | None, Source], int] = {}

    def of(self, span: Span | None, source: Source, column: Any, thread: Any, detail: Any = 0) -> Any:
        """The origin of one read, or of an array of them. `detail` is the cell, or the lane shuffled from."""
        place = self._places.setdefault((span, source), len(self._places) + 1)
        reader = place << _THREAD_BITS | column * self._chunk.shape[0] + thread
        return reader << _DETAIL_BITS | detail & (1 << _DETAIL_BITS) - 1

    @staticmethod
    def place_of(origin: Any) -> Any:
        return origin >> _THREAD_BITS + _DETAIL_BITS

    def finding(self, origin: int, use: Use, used_at: Span, count: int = 1) -> Finding:
        reader, detail = divmod(origin, 1 << _DETAIL_BITS)
        place, position = divmod(reader, 1 << _THREAD_BITS)
        column, thread = divmod(position, self._chunk.shape[0])
        span, source = list(self._places)[place - 1]
        facts: dict[str, Any] = {"block": int(self._chunk.blocks[column]), "thread": thread, "count": count}
        if isinstance(source, Array):
            index = source.index_of(detail)
            facts.update(code="unwritten_cell", array=source.label, index=index, access="load")
            message = f"uninitialized read of {source.memory.space} array `{source.label}`"
            action = f"reads {element(source.label, index)}, which nothing has written"
            hint = self._hint_for(source)
        elif source is None:
            facts.update(code="absent_source_lane", details={"lane": detail})
            message = "shuffle from a lane that is not there"
            action = f"reads from lane {detail}, which returned, skipped this line, or is outside the mask or block"
            hint = (
                "Bring all 32 lanes to the shuffle: no return before it, no branch around it, and a block size "
                "that is a multiple of 32. Give the spare lanes a neutral value such as 0."
            )
        else:
            facts.update(code="unset_variable", details={"name": source})
            message = f"uninitialized variable `{source}`"
            action = f"reads `{source}`, which it has not set"
            hint = f"Give `{source}` a value before the branch or loop that sets it."
        action += f"; the value reaches {use} on line {used_at.line}"
        return Finding.at(span or used_at, "uninitialized", message, hint, action=action, **facts)

    def _hint_for(self, array: Array) -> str:
        if array.memory.space == "shared":
            return (
                "Shared memory starts as garbage. Write every cell that is read, edges and padding too "
                f"(0 suits a sum), and call {LANGUAGES[self._dialect].barrier} before reading."
            )
        return (
            f"`{array.label}` starts as garbage, not as zeros. Set each cell before you read it or add to it."
        )
