"""Grading: challenges, their cases and tolerance, and the verdict on a kernel.

Each part imports only those before it: errors, tasks, sources, challenges and submissions, judging, feedback,
grader, the ways in (workbench, checking, author), classroom. Listing the challenges does not load the grader.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from optimumai.kernels.grading.errors import ChallengeError, UnknownChallenge
from optimumai.kernels.grading.workbench import KernelWorkbench

__all__ = ["ChallengeError", "GradingFailed", "KernelWorkbench", "Result", "UnknownChallenge", "check"]
_HOMES = {"GradingFailed": "feedback.result", "Result": "feedback.result", "check": "checking"}

if TYPE_CHECKING:
    from optimumai.kernels.grading.checking import check
    from optimumai.kernels.grading.feedback.result import GradingFailed, Result
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
