"""Kernels: the language, the simulator, the backends and the grader."""

from importlib import import_module
from typing import TYPE_CHECKING

from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.runtime.launch import Run, launch

__all__ = ["Finding", "KernelError", "KernelWorkbench", "Run", "check", "launch"]

if TYPE_CHECKING:
    from optimumai.kernels.grading import KernelWorkbench, check
else:

    def __getattr__(name: str) -> object:
        if name in ("KernelWorkbench", "check"):  # on use, to keep a plain launch quick to start
            return getattr(import_module("optimumai.kernels.grading"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
