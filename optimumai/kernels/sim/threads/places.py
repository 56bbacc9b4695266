"""Where a thread is: a place in the kernel, and which round of each enclosing loop it is in."""

from __future__ import annotations

from dataclasses import dataclass

from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.sim.events import Site

# The number of each enclosing loop followed by its round, outermost first. Threads that reach one place at
# one moment would do so together on a GPU, and `moment + (place.number,)` sorts in program order.
Moment = tuple[int, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Place:
    number: int  # rises in the order of execution
    span: Span
    site: Site | None = None  # for a memory access
    open_ended: bool = False  # a `while` loop


def order_of(moment: Moment, place: Place) -> Moment:
    return (*moment, place.number)
