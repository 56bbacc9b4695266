"""Streams and events.

All work is finished when the call that queues it returns, which is one of the orders that a GPU may choose.
So there is never anything to wait for, and a missing wait between two streams is not detected.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from optimumai.cuda.errors import CudaAPIError, CudaDriverError, CudaSupportError
from optimumai.cuda.unsupported import refuse_other_names

if TYPE_CHECKING:
    import asyncio

__all__ = ["CudaAPIError", "CudaDriverError", "CudaSupportError", "Event", "Stream", "event_elapsed_time"]

INVALID_HANDLE = 400  # CUDA_ERROR_INVALID_HANDLE
_BUILT_IN_STREAMS = ("Default", "Legacy default", "Per-thread default")  # CUDA gives them the handles 0, 1, 2
_handles = itertools.count(len(_BUILT_IN_STREAMS))


class Stream:
    def __init__(self, handle: int | None = None) -> None:
        self.handle = next(_handles) if handle is None else handle

    def __int__(self) -> int:
        return self.handle

    def __repr__(self) -> str:
        if self.handle < len(_BUILT_IN_STREAMS):
            return f"<{_BUILT_IN_STREAMS[self.handle]} CUDA stream>"
        return f"<CUDA stream {self.handle}>"

    def synchronize(self) -> None:
        """Wait for the stream's work, which is already done."""

    @contextmanager
    def auto_synchronize(self) -> Iterator[Stream]:
        yield self
        self.synchronize()

    def add_callback(self, callback: Callable[[Stream, int, Any], object], arg: object = None) -> None:
        """Call `callback(stream, status, arg)` once the work queued so far is done: that is, now."""
        callback(self, 0, arg)

    def async_done(self) -> asyncio.Future[Stream]:
        import asyncio

        def finish() -> None:
            if not future.cancelled():
                future.set_result(self)

        future: asyncio.Future[Stream] = asyncio.get_running_loop().create_future()
        future.get_loop().call_soon(finish)
        return future


StreamLike = Stream | int  # 0 is the default stream


class Event:
    """A point in a stream. Its clock is the host's, so it times the simulation and not a GPU."""

    def __init__(self, timing: bool = True) -> None:
        self.timing = timing
        self.recorded_at: float | None = None

    def record(self, stream: StreamLike = 0) -> None:
        check_stream(stream)
        self.recorded_at = time.perf_counter()

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """Wait for the work before the event, which is already done."""

    def wait(self, stream: StreamLike = 0) -> None:
        check_stream(stream)

    def elapsed_time(self, evtend: Event) -> float:
        return event_elapsed_time(self, evtend)


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    """The milliseconds between two recorded events."""
    if not (evtstart.timing and evtend.timing):
        raise CudaAPIError(INVALID_HANDLE, "an event made with timing=False holds no time")
    if evtstart.recorded_at is None or evtend.recorded_at is None:
        message = "call record() on both events before asking for the time between them"
        raise CudaAPIError(INVALID_HANDLE, message)
    return (evtend.recorded_at - evtstart.recorded_at) * 1000


def check_stream(stream: object, hint: str = "") -> None:
    if stream and not isinstance(stream, Stream):
        raise TypeError(f"expected a stream from cuda.stream(), or 0, not {stream!r}. {hint}".rstrip())


__getattr__ = refuse_other_names(globals())
