"""The simulated thread that is running the learner's own Python, if there is one.

A kernel that cannot be compiled is simply called, once for each thread. `ctx` and the device-side names of
the cuda dialect then act through `current()`. The per-thread engine provides the thread; only its outline is
here, so that the dialects need not import the simulator.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, Literal, NoReturn, Protocol

from optimumai.kernels.ir.intrinsics import AtomicOp, BlockVote, WarpKind


class RunningThread(Protocol):
    """Each call takes place at the nearest line of the learner's code on the stack."""

    @property
    def who(self) -> tuple[int, int]:
        """The flat ids of the block and the thread."""

    def id(self, name: str) -> int:
        """Any name that `ir.Id` may have, such as `thread.x`."""

    def allocate(self, space: Literal["shared", "local"], shape: object, dtype: object = None) -> object:
        """The array of this place in the source. A shape of None is the block's dynamic shared memory."""

    def constant(self, array: object) -> object:
        """A NumPy array as constant memory."""

    def atomic(self, op: AtomicOp, array: object, key: object, *operands: object) -> object: ...

    def barrier(
        self, scope: str = "block", vote: BlockVote | None = None, predicate: object = None
    ) -> object:
        """As `ir.Barrier`."""

    def warp(self, kind: WarpKind, value: object = None, lane: int = 0, mask: int | None = None) -> Any:
        """As `ir.Warp`. Votes give ints."""

    def fence(self, scope: Literal["block", "device"] = "device") -> None: ...

    def mistake(self, message: str, hint: str = "") -> NoReturn:
        """End the launch with a `type_error`."""


CURRENT: ContextVar[RunningThread | None] = ContextVar("optimumai_thread", default=None)


def current() -> RunningThread | None:
    """None on the host, and in a compiled kernel, which never calls the learner's Python."""
    return CURRENT.get()
