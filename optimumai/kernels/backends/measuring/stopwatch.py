"""Time work on the GPU without fooling yourself.

The GPU's own events time each launch, after a warm-up and with the L2 cache emptied. The host queues a launch
while the GPU is still busy with the emptying, so the time is the kernel's and not Python's. Rivals take turns,
so a drifting clock touches them alike. Work must be queued on the default stream, as it is in every library
unless you ask otherwise.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from optimumai.kernels.backends.drivers import driver
from optimumai.kernels.backends.errors import BackendError, WrongResult
from optimumai.kernels.backends.launching import GpuLaunch
from optimumai.kernels.backends.measuring.clocks import ClockWatch
from optimumai.kernels.backends.measuring.measurement import Comparison, Measurement, median_interval

Work = Callable[[], object]
Check = Callable[[Any], object]  # it gets whatever the work returned

MIN_SAMPLES, MAX_SAMPLES = 10, 1000
WARM_UP_SHARE = 0.2
CLOCK_INTERVAL = 0.01
MAX_LEAD = 32  # passes over the cache that may be queued ahead of a launch
STRAY_SECONDS = 100e-6
_STREAM = 0


class Rival:
    """Work to be timed. A prepared launch has its arrays put back before each run; other work must be repeatable."""

    def __init__(self, work: Work) -> None:
        driver.activate()
        self.work = work
        self.restore = work.checkpoint() if isinstance(work, GpuLaunch) else lambda: None

    def verify(self, check: Check | None) -> None:
        self.restore()
        result = self.work()
        driver.synchronize()
        if isinstance(self.work, GpuLaunch):
            self.work.finish()
        if check is not None and not check(result):
            cause = "the check did not accept the result, so it gets no time"
            raise WrongResult(cause, "Make it right first.")


def measure(work: Work, *, check: Check | None, seconds: float = 0.5, cold: bool = True) -> Measurement:
    """Time `work`: a prepared launch, or any function that queues kernels.

    `check` gets what one call of `work` returned, and says whether the answer is right; a wrong one raises
    `WrongResult` and gets no time. `seconds` is roughly how long to sample for.
    """
    return _checked_and_timed([work], check, seconds, cold).candidate


def compare(
    work: Work, baseline: Work, *, check: Check | None, seconds: float = 0.5, cold: bool = True
) -> Comparison:
    """Time `work` and `baseline` in turn. `check` is asked about `work` first, and then about `baseline`."""
    return _checked_and_timed([work, baseline], check, seconds, cold)


def _checked_and_timed(works: Sequence[Work], check: Check | None, seconds: float, cold: bool) -> Comparison:
    rivals = list(map(Rival, works))
    for rival in rivals:
        rival.verify(check)
    return measure_in_turn(rivals, seconds, cold, check is not None)[0]


def measure_in_turn(
    rivals: Sequence[Rival], seconds: float, cold: bool = True, checked: bool = True
) -> list[Comparison]:
    """Each of `rivals`, which have been verified, against the last."""
    device = driver.device()
    watch = ClockWatch(device.bus_id)
    with closing(_Timer(device.l2_bytes, cold)) as timer:
        lanes = [_Lane(rival, timer) for rival in rivals]
        _sample(lanes, WARM_UP_SHARE * seconds * len(rivals), 1, lambda: None)
        times = _sample(lanes, seconds * len(rivals), MIN_SAMPLES, watch.read)

    def measurement(lane: _Lane, samples: list[float]) -> Measurement:
        trust, conditions = watch.trust()
        if lane.waited:
            trust, conditions = "low", f"the work waits for the host, whose time is included; {conditions}"
        return Measurement.of(samples, trust, conditions, device.name, cold=cold, checked=checked)

    results = list(map(measurement, lanes, times))
    speedups = (median_interval([b / a for a, b in zip(own, times[-1], strict=True)]) for own in times)
    return [Comparison(it, results[-1], *speedup) for it, speedup in zip(results, speedups, strict=True)]


def _sample(lanes: list[_Lane], seconds: float, least: int, watch: Callable[[], None]) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in lanes]
    order = random.Random(0)
    start = watched = time.perf_counter()
    watch()
    while len(times[0]) < least or (time.perf_counter() - start < seconds and len(times[0]) < MAX_SAMPLES):
        # A rival that heats the card slows whichever comes next, so the order changes each round.
        for position in order.sample(range(len(lanes)), len(lanes)):
            times[position].append(lanes[position].time())
        if time.perf_counter() - watched > CLOCK_INTERVAL:
            watch()
            watched = time.perf_counter()
    watch()
    return times


class _Timer:
    """Two events, and a buffer large enough to push everything else out of the L2 cache."""

    def __init__(self, l2_bytes: int, cold: bool) -> None:
        self.size, self.cold = max(4 * l2_bytes, 64 << 20), cold
        self.buffer = driver.call("cuMemAlloc", self.size)
        self.start, self.end = driver.call("cuEventCreate", 0), driver.call("cuEventCreate", 0)

    def close(self) -> None:
        api = driver.api()
        api.cuEventDestroy(self.start), api.cuEventDestroy(self.end), api.cuMemFree(self.buffer)

    def time(self, rival: Rival, lead: int) -> tuple[float, bool]:
        """One launch's time, and whether the GPU was ready for it before the host had queued it."""
        rival.restore()
        for _ in range(lead):
            driver.call("cuMemsetD32Async", self.buffer, 0, self.size // 4, _STREAM)
        if not self.cold:
            rival.work()
            rival.restore()
        driver.call("cuEventRecord", self.start, _STREAM)
        rival.work()
        driver.call("cuEventRecord", self.end, _STREAM)
        waited = not driver.api().cuEventQuery(self.start)[0]
        driver.call("cuEventSynchronize", self.end)
        return driver.call("cuEventElapsedTime", self.start, self.end) * 1e-3, waited


class _Lane:
    """One rival, and how much must be queued ahead of it to keep the GPU from waiting."""

    def __init__(self, rival: Rival, timer: _Timer) -> None:
        self.rival, self.timer, self.lead, self.waited = rival, timer, 1, False
        if min(self._left_running() for _ in range(3)) > STRAY_SECONDS:
            raise BackendError(
                "the work was still running when the default stream was idle, so its time cannot be taken",
                "Queue it on the default stream.",
            )

    def _left_running(self) -> float:
        self.timer.time(self.rival, 1)
        start = time.perf_counter()
        driver.synchronize()
        return time.perf_counter() - start

    def time(self) -> float:
        lead = self.lead
        while True:
            seconds, waited = self.timer.time(self.rival, lead)
            if not waited or self.waited:
                return seconds
            if lead >= MAX_LEAD:  # no lead is enough: the work itself waits for the GPU
                self.waited, self.lead = True, 1
                return seconds
            lead, self.lead = 2 * lead, min(self.lead + 1, MAX_LEAD)
