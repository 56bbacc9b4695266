"""The greenlets that threads run on. One is reused when its thread ends, since making one costs more."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from optimumai.kernels.diagnostics.findings import Finding, KernelError

if TYPE_CHECKING:
    from optimumai.kernels.sim.threads.thread import Thread


class Workers:
    def __init__(self, body: Callable[[Thread], None]) -> None:
        try:
            from greenlet import greenlet
        except ImportError:
            message = "this launch needs the per-thread engine, which needs the greenlet package"
            raise KernelError(
                [Finding("unsupported", "error", message, "Run: pip install greenlet")]
            ) from None
        self._greenlet = greenlet
        self._body = body
        self._all: list[Any] = []
        self._idle: list[Any] = []

    def start(self, thread: Thread) -> None:
        """Run a new thread until it waits or ends."""
        if self._idle:
            worker = self._idle.pop()
        else:
            worker = self._greenlet(self._serve)
            worker.gr_context = copy_context()  # NumPy keeps its floating-point settings there
            self._all.append(worker)
        thread.worker = worker
        worker.switch(thread)

    def _serve(self, thread: Thread) -> None:
        worker = thread.worker
        while True:
            self._body(thread)
            self._idle.append(worker)
            thread = worker.parent.switch()

    def close(self) -> None:
        """Unwind every greenlet: one that is left waiting would never be freed."""
        for worker in self._all:
            worker.throw()
        self._all, self._idle = [], []
