"""The errors and warnings of the host API, under the names that Numba code catches and filters."""

from __future__ import annotations

from typing import NoReturn

from optimumai.kernels.diagnostics.findings import Finding, KernelError

NEEDS_NUMBA = "it needs Numba itself (pip install numba)"
TypingError = KernelError  # a kernel that does not compile is a finding like any other


class KernelWarning(UserWarning):
    """A finding of severity warning, from a kernel that was launched as `kernel[grid, block](...)`."""

    def __init__(self, finding: Finding | str) -> None:
        super().__init__(str(finding).removeprefix("warning: "))
        self.finding = finding


class NotSimulated(NotImplementedError, AttributeError):
    """Part of Numba's API that the simulator lacks. As an AttributeError, it makes `hasattr` say no."""


class CudaDriverError(Exception):
    pass


class CudaAPIError(CudaDriverError):
    """A call that the CUDA driver would refuse. `code` is the driver's number for the error."""

    def __init__(self, code: int, msg: str) -> None:
        super().__init__(code, msg)
        self.code, self.msg = code, msg

    def __str__(self) -> str:
        return f"[{self.code}] {self.msg}"


class CudaSupportError(ImportError):
    pass


# Scripts name these to silence them. The simulator never issues them: its advice is in the IO report.
class NumbaWarning(Warning):
    pass


class NumbaPerformanceWarning(NumbaWarning):
    pass


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning):
    pass


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning):
    pass


def refusal(name: str, reason: str = "") -> str:
    return f"{name} is not supported by optimumai's simulator" + (f": {reason}" if reason else "")


def not_simulated(name: str, reason: str = "") -> NoReturn:
    raise NotSimulated(refusal(name, reason))
