"""The simulated thread that is running the learner's own Python, if there is one.

A kernel that cannot be compiled is simply called, once for each thread. `ctx` and the device-side names of
the cuda dialect then act through `current()`. The per-thread engine provides the thread; only its outline is
here, so that the dialects need not import the simulator.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol

if TYPE_CHECKING:
    from optimumai.kernels.ir.intrinsics import AtomicOp, BlockVote, WarpKind


class RunningThread(Protocol):
    """Each call takes place at the nearest line of the learner's code on the stack."""

    @property
    def who(self) -> tuple[int, int]:
        """The flat ids of the block and the thread."""

    def id(self, name: str) -> int:
        """Any name that `ir.Id` may have, such as `thread.x`."""

    def allocate(self, space: Literal["shared", "local"], shape: Any, dtype: Any = None) -> Any:
        """The array of this place in the source. A shape of None is the block's dynamic shared memory."""

    def constant(self, array: Any) -> Any:
        """A NumPy array as constant memory."""

    def atomic(self, op: AtomicOp, array: Any, index: Any, *operands: Any) -> Any: ...

    def load_vector(self, array: Any, index: Any, elements: int) -> tuple[Any, ...]: ...

    def store_vector(self, array: Any, index: Any, values: Sequence[Any]) -> None: ...

    def barrier(
        self, scope: Literal["block", "grid"] = "block", vote: BlockVote | None = None, predicate: Any = None
    ) -> Any:
        """As `ir.Barrier`."""

    def warp(
        self, kind: WarpKind, value: Any = None, lane: Any = 0, mask: Any = None, width: Any = None
    ) -> Any:
        """As `ir.Warp`. Votes give ints."""

    def fence(self, scope: Literal["block", "device"] = "device") -> None: ...

    def mistake(self, message: str, hint: str = "") -> NoReturn:
        """End the launch with a `type_error`."""


CURRENT: ContextVar[RunningThread | None] = ContextVar("optimumai_thread", default=None)


def current() -> RunningThread | None:
    """None on the host, and in a compiled kernel, which never calls the learner's Python."""
    return CURRENT.get()
