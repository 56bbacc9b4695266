"""The simulator: memory, the two engines, and the observers that check and count."""

from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.sim.counters.report import Counts, IOReport
from optimumai.kernels.sim.machine import Observer, Settings
from optimumai.kernels.sim.simulation import Simulation, simulate

__all__ = ["Counts", "Finding", "IOReport", "KernelError", "Observer", "Settings", "Simulation", "simulate"]
