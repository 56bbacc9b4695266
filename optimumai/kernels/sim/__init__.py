"""The simulator: memory, the two engines, and the observers that check and count."""

import sys

from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.sim.counters.report import Counts, IOReport
from optimumai.kernels.sim.machine import Observer, Settings
from optimumai.kernels.sim.simulation import Simulation, simulate

__all__ = ["Counts", "Finding", "IOReport", "KernelError", "Observer", "Settings", "Simulation", "simulate"]


def __getattr__(name: str) -> object:
    if name == "launch":  # it stands above the simulator, so it cannot be imported from here
        return sys.modules["optimumai.kernels"].launch
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
