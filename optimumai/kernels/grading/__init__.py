"""Grading: challenges, their cases and tolerance, and the verdict on a kernel.

Names are imported on use, so that listing the challenges does not load the grader.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optimumai.kernels.grading.challenges.challenge import Challenge
    from optimumai.kernels.grading.checking import check
    from optimumai.kernels.grading.errors import ChallengeError, UnknownChallenge
    from optimumai.kernels.grading.feedback.result import GradingFailed, Result
    from optimumai.kernels.grading.grader import grade
    from optimumai.kernels.grading.workbench import KernelWorkbench

__all__ = [
    "Challenge",
    "ChallengeError",
    "GradingFailed",
    "KernelWorkbench",
    "Result",
    "UnknownChallenge",
    "check",
    "grade",
]

_HOMES = {
    "Challenge": "challenges.challenge",
    "ChallengeError": "errors",
    "GradingFailed": "feedback.result",
    "KernelWorkbench": "workbench",
    "Result": "feedback.result",
    "UnknownChallenge": "errors",
    "check": "checking",
    "grade": "grader",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
