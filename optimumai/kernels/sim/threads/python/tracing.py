"""Counting the lines that the learner's Python runs, so that an endless loop meets the budget.

This takes Python's one trace function, which a debugger needs too. Whoever holds it is set aside while the
simulator works, so a debugger follows one thread alone, and neither the scheduler nor other threads stop at
its prompt.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, wraps
from types import CodeType, FrameType
from typing import Any, TypeVar, cast

from optimumai.kernels.frontends.python.running import CURRENT
from optimumai.kernels.sim.faults import Stop, endless_loop
from optimumai.kernels.sim.machine import Machine
from optimumai.kernels.sim.threads import prices
from optimumai.kernels.sim.threads.python.bytecode import Spots, is_learners, learners_frames, outermost_loop
from optimumai.kernels.sim.threads.python.endless import Laps

Method = TypeVar("Method", bound=Callable[..., Any])


class OutOfSteps(BaseException):
    """`Stop`, in a form that the learner's `except Exception` does not catch."""


class Tracer:
    def __init__(self, machine: Machine, spots: Spots) -> None:
        self._machine = machine
        self._spots = spots
        self.last_return: tuple[CodeType, int] | None = None

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not is_learners(frame.f_code):
            return None
        listing = self._spots.listing(frame.f_code)
        if listing.jumps_on_the_spot:
            frame.f_trace_opcodes = True  # `while True: pass` never starts a new line
        if not listing.plain_loops or any(each.f_code.co_exceptiontable for each in learners_frames(frame)):
            return self._on_event  # where exceptions are caught, any line may end a loop
        return partial(self._watch, [Laps(loop) for loop in listing.plain_loops])

    def _watch(self, loops: list[Laps], frame: FrameType, event: str, argument: Any) -> None:
        """Returning None keeps the frame's trace function."""
        self._on_event(frame, event, argument)
        for laps in loops:
            if event == ("opcode" if frame.f_trace_opcodes else "line") and laps.repeats(frame):
                spot = self._spots.at(frame.f_code, frame.f_lasti)
                thread: Any = CURRENT.get()
                self._machine.faults.add(endless_loop(spot.loop or spot.span, thread.who))
                raise OutOfSteps

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        machine = self._machine
        if event == "return":
            self.last_return = frame.f_code, frame.f_lasti
        machine.ticks += prices.PYTHON_LINE
        if machine.ticks > machine.max_ticks and event in ("line", "opcode"):
            try:
                machine.check_budget(outermost_loop(self._spots.stack(frame)))
            except Stop:
                raise OutOfSteps from None
        return self._on_event

    def take_back(self) -> None:
        """A debugger that is told to continue leaves nothing traced."""
        for frame in learners_frames(sys._getframe()):
            frame.f_trace = self._on_event
        sys.settrace(self.on_call)


def untraced(method: Method) -> Method:
    """For a method of `PythonThread` that the learner's code calls, and that calls no other such method."""

    @wraps(method)
    def call(thread: Any, *args: Any, **options: Any) -> Any:
        trace = sys.gettrace()
        sys.settrace(None)
        thread.session.machine.ticks += prices.PYTHON_CALL
        try:
            return method(thread, *args, **options)
        finally:
            if trace is None:
                thread.session.tracer.take_back()
            else:
                sys.settrace(trace)

    return cast(Method, call)
