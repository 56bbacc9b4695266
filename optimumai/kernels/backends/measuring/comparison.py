"""Several ways of computing one thing, each checked and then all timed in turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from optimumai.about import __version__
from optimumai.kernels.backends import drivers
from optimumai.kernels.backends.detection import require, status
from optimumai.kernels.backends.drivers import driver, triton_backend
from optimumai.kernels.backends.drivers.resources import Resources
from optimumai.kernels.backends.errors import WrongResult, one_line
from optimumai.kernels.backends.launching import prepare
from optimumai.kernels.backends.measuring.records import Record, Row
from optimumai.kernels.backends.measuring.stopwatch import Rival, Work, measure_in_turn
from optimumai.kernels.geometry import Sizes

Inputs = dict[str, np.ndarray | int | float]
Arrays = tuple[Inputs, np.ndarray]


class Entry(NamedTuple):
    work: Work
    result: Callable[[], Arrays]  # `inp` and `out` on the host, as the work left them
    resources: Callable[[], Resources | None] = lambda: None


@dataclass(frozen=True)
class Contender:
    name: str
    backend: str  # that must be usable
    enter: Callable[[Inputs, np.ndarray], Entry]  # is given arrays of its own


def per_thread(name: str, backend: str, kernel: object, grid: Sizes, block: Sizes) -> Contender:
    def enter(inp: Inputs, out: np.ndarray) -> Entry:
        launch = prepare(kernel, grid, block, (inp, out), backend)
        return Entry(launch, lambda: (inp, out), lambda: launch.resources)

    return Contender(name, backend, enter)


def host_function(name: str, backend: str, solve: Callable[[], Callable[..., object]]) -> Contender:
    """`solve()` gives a function `(inp, out)` over the backend's own device arrays."""

    def enter(inp: Inputs, out: np.ndarray) -> Entry:
        library, function = drivers.library(backend), solve()
        there = {key: library.to_device(x) if isinstance(x, np.ndarray) else x for key, x in inp.items()}
        result = library.to_device(out)
        return Entry(
            lambda: function(there, result),
            lambda: (inp, library.to_host(result)),
            lambda: triton_backend.resources_of(function(there, result)) if backend == "triton" else None,
        )

    return Contender(name, backend, enter)


def hold(
    title: str,
    sizes: str,
    contenders: Sequence[Contender],
    arrays: Callable[[], Arrays],
    is_right: Callable[[Inputs, np.ndarray], bool],
    flops: int,
    seconds: float = 0.25,
) -> Record:
    """The last contender that is right is the baseline. One that is missing or wrong gets a reason, and no time."""
    require("gpu")
    rows, rivals = {}, {}
    for contender in contenders:
        try:
            require(contender.backend)
            entry = contender.enter(*arrays())
            rival = Rival(entry.work)
            rival.verify(lambda _, entry=entry: is_right(*entry.result()))  # type: ignore[misc]
            rows[contender.name] = Row(contender.name, resources=entry.resources())
            rivals[contender.name] = rival
        except Exception as error:  # one library's failure costs only its own row
            driver.synchronize()  # after a fault nothing more can run, and this says so
            problem = "wrong result" if isinstance(error, WrongResult) else one_line(error)
            rows[contender.name] = Row(contender.name, problem=problem)

    times = measure_in_turn(list(rivals.values()), seconds) if rivals else []
    for name, timed in zip(rivals, times, strict=True):
        rows[name] = replace(rows[name], time=timed.candidate, speedup=timed.speedup, verdict=timed.verdict)

    device, (inp, out) = driver.device(), arrays()
    used = {contender.backend for contender in contenders if contender.name in rivals}
    return Record(
        title,
        sizes,
        device.name,
        baseline=next(reversed(rivals), ""),
        bytes=sum(x.nbytes for x in (*inp.values(), out) if isinstance(x, np.ndarray)),
        flops=flops,
        peak_bandwidth=device.peak_bandwidth,
        peak_flops=device.peak_flops,
        rows=tuple(rows.values()),
        versions={"optimumai": __version__} | {name: status(name).version for name in sorted(used)},
    )
