"""Formulas: the Python expressions in which an author states shapes, launches and par.

They are the author's own code, like the reference. No text of a submission is ever evaluated here.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from optimumai.kernels.geometry import Sizes, cdiv
from optimumai.kernels.grading.errors import ChallengeError, suggest


class Formula(str):
    """Marks an author's formula where a learner's value could also stand. A learner's string is never run."""


# A grid or a block as it is submitted: sizes, a function of `(inp, out)`, or None for the task's own.
Dimensions = Sizes | Formula | Callable[[dict[str, Any], np.ndarray], Sizes] | None


def evaluate(formula: object, names: Mapping[str, object]) -> Any:
    """The value of a formula. Anything but a string stands for itself."""
    if not isinstance(formula, str):
        return formula
    try:
        return eval(_compiled(formula), {"cdiv": cdiv, "log2": math.log2, "np": np, **names})
    except Exception as error:
        raise ChallengeError(f"cannot evaluate {formula!r}: {error}") from None


@lru_cache(maxsize=1024)
def _compiled(formula: str) -> CodeType:
    return compile(formula.strip(), "<formula>", "eval")


_signature = lru_cache(maxsize=256)(inspect.signature)


def call_by_name(function: Callable[..., object], offered: Mapping[str, object]) -> Any:
    """Call an author's function with those of `offered` that its parameters name."""
    arguments = {}
    for name, parameter in _signature(function).parameters.items():
        if name in offered:
            arguments[name] = offered[name]
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments.update(offered)
        elif parameter.default is parameter.empty:
            raise ChallengeError(f"{function.__name__} asks for {name!r}. {suggest(name, offered)}")
    try:
        return function(**arguments)
    except Exception as error:
        raise ChallengeError(f"{function.__name__} raised {type(error).__name__}: {error}") from error
