"""The simulator: memory, the two engines, and the observers that check and count."""

from importlib import import_module
from typing import Any

from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.sim.counters.report import Counts, IOReport
from optimumai.kernels.sim.machine import Observer, Settings
from optimumai.kernels.sim.simulation import Simulation, simulate

__all__ = ["Counts", "Finding", "IOReport", "KernelError", "Observer", "Settings", "Simulation", "simulate"]


def __getattr__(name: str) -> Any:
    # `launch` is offered here too, but it stands above the simulator, so it is fetched on use.
    if name == "launch":
        return import_module("optimumai.kernels").launch
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
