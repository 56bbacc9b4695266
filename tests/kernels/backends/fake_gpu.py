"""A driver with a clock that only moves when work is queued, for testing the timing without a GPU."""

import sys
from types import SimpleNamespace

from optimumai.kernels.backends.drivers import driver

DEVICE = driver.DeviceProperties("Test GPU", (9, 0), 100, 2048, 1 << 20, 2e9, 1e12, "0")


class FakeGpu:
    def __init__(self, monkeypatch, clocks=(1500,), reasons=0, programs=1):
        self.now, self.events, self.log = 0.0, {}, []
        self.lead = 0  # flushes queued since the last timed launch
        self.lead_needed = 1
        readings = iter(clocks * 10_000)
        nvml = SimpleNamespace(
            NVMLError=OSError,
            NVML_CLOCK_SM=1,
            nvmlInit=lambda: None,
            nvmlDeviceGetHandleByPciBusId=lambda bus: 0,
            nvmlDeviceGetComputeRunningProcesses=lambda device: [0] * programs,
            nvmlDeviceGetClockInfo=lambda device, which: next(readings),
            nvmlDeviceGetCurrentClocksEventReasons=lambda device: reasons,
        )
        api = SimpleNamespace(
            cuEventQuery=lambda event: (self.lead >= self.lead_needed,), cuEventDestroy=id, cuMemFree=id
        )
        monkeypatch.setitem(sys.modules, "pynvml", nvml)
        monkeypatch.setattr(driver, "call", self.call)
        monkeypatch.setattr(driver, "api", lambda: api)
        monkeypatch.setattr(driver, "activate", lambda: "host")
        monkeypatch.setattr(driver, "device", lambda: DEVICE)

    def work(self, name, *seconds):
        """Launches that take each of `seconds` in turn."""

        def launch():
            self.now += seconds[self.log.count(name) % len(seconds)]
            self.log.append(name)
            return name

        return launch

    def call(self, name, *args):
        match name:
            case "cuEventCreate":
                return object()
            case "cuMemsetD32Async":
                self.now, self.lead = self.now + 1, self.lead + 1
                self.log.append("flush")
            case "cuEventRecord":
                self.now += 1e-12
                self.events[args[0]] = self.now
            case "cuEventElapsedTime":
                self.lead = 0
                return 1e3 * (self.events[args[1]] - self.events[args[0]])
        return 1
