"""The greenlets that threads run on. One is reused when its thread ends, since making one costs more."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import copy_context

from optimumai.kernels.diagnostics.findings import KernelError
from optimumai.kernels.sim.threads.state import ThreadState


class GreenletPool:
    def __init__(self) -> None:
        try:
            from greenlet import greenlet
        except ImportError:
            message = "this launch needs the per-thread engine, which needs the greenlet package"
            raise KernelError.at(None, "unsupported", message, "Run: pip install greenlet") from None
        self._greenlet = greenlet
        self._all: list[greenlet] = []
        self._idle: list[greenlet] = []

    def start(self, thread: ThreadState, body: Callable[[ThreadState], None]) -> None:
        """Run a new thread until it waits or ends."""
        if self._idle:
            worker = self._idle.pop()
        else:
            worker = self._greenlet(self._serve)
            worker.gr_context = copy_context()  # NumPy keeps its floating-point settings there
            self._all.append(worker)
        thread.worker = worker
        worker.switch(thread, body)

    def _serve(self, thread: ThreadState, body: Callable[[ThreadState], None]) -> None:
        worker = thread.worker
        while True:
            body(thread)
            self._idle.append(worker)
            thread, body = worker.parent.switch()

    def close(self) -> None:
        """Unwind every greenlet: one that is left waiting would never be freed."""
        for worker in self._all:
            worker.throw()
        self._all, self._idle = [], []
