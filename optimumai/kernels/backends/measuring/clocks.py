"""How far a timing can be trusted, from the GPU's clock while it ran. The clock is only ever read, through NVML."""

from __future__ import annotations

import statistics
from types import ModuleType

from optimumai.kernels.backends.measuring.measurement import Trust

STEADY, DRIFTING = 0.02, 0.15  # how far the clock may range, as a share of its median
# NVML's reasons for holding the clock down, by their bits.
_POWER_CAP = 0x4
_OVERHEATED = 0x8 | 0x20 | 0x40 | 0x80


class ClockWatch:
    def __init__(self, bus_id: str) -> None:
        self.megahertz: list[int] = []
        self.reasons = 0
        self.programs = 1
        self._nvml: ModuleType | None = None
        self._why_not = "NVML gave no readings"
        try:
            import pynvml
        except ImportError:
            self._why_not = "the clock was not watched, since nvidia-ml-py is not installed"
            return
        try:
            pynvml.nvmlInit()
            self._device = pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)
            self._nvml = pynvml
            self.programs = len(pynvml.nvmlDeviceGetComputeRunningProcesses(self._device))
        except pynvml.NVMLError as error:
            self._why_not = f"NVML could not read the clock ({error})"

    def read(self) -> None:
        if nvml := self._nvml:
            try:
                self.megahertz.append(nvml.nvmlDeviceGetClockInfo(self._device, nvml.NVML_CLOCK_SM))
                self.reasons |= nvml.nvmlDeviceGetCurrentClocksEventReasons(self._device)
            except nvml.NVMLError as error:
                self._why_not, self._nvml = f"NVML could not read the clock ({error})", None

    def trust(self) -> tuple[Trust, str]:
        if not self.megahertz:
            return "unknown", self._why_not
        lowest, highest = min(self.megahertz), max(self.megahertz)
        spread = (highest - lowest) / statistics.median(self.megahertz)
        clock = f"clock {'steady at' if spread <= STEADY else f'from {lowest} to'} {highest} MHz"
        if self.programs > 1:
            return "low", f"{self.programs} programs hold the GPU; {clock}"
        if self.reasons & _OVERHEATED:
            return "low", f"the GPU slowed itself for heat or power; {clock}"
        capped = ", at the power limit" if self.reasons & _POWER_CAP else ""
        trust: Trust = "low" if spread > DRIFTING else "medium" if spread > STEADY or capped else "high"
        return trust, clock + capped
