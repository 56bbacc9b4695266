"""The right answer to one case, from the author's own functions. They only ever see copies of its data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optimumai.kernels.grading.errors import ChallengeError, check_choice
from optimumai.kernels.grading.tasks.data import OperandValue, is_float
from optimumai.kernels.grading.tasks.formula import call_by_name
from optimumai.kernels.grading.tasks.specification import Recipe, Specification

Blur = Callable[[np.ndarray], object]


@dataclass(frozen=True, eq=False)
class Reference:
    task: Specification
    recipe: Recipe
    seed: int
    numbers: Mapping[str, OperandValue]  # the sizes, and the inputs that are no arrays
    arrays: Mapping[str, np.ndarray]  # the other inputs, and `out` as it starts

    @cached_property
    def expected(self) -> dict[str, np.ndarray]:
        """The reference's `out`, and any writable inputs that it gives, computed in float64."""
        with np.errstate(all="ignore"):
            return self.answer(self.task.reference)

    def answer(
        self, formula: Callable[..., object], blur: Blur = lambda array: array
    ) -> dict[str, np.ndarray]:
        """What `formula` gives for each array that it writes, if its arrays first go through `blur`."""
        arrays = {name: blur(_widened(array)) for name, array in self.arrays.items()}
        given = call_by_name(formula, {**self.numbers, **arrays})
        answers = dict(given) if isinstance(given, Mapping) else {"out": given}
        writable = [name for name, operand in self.task.operands.items() if operand.writable]
        for name, value in answers.items():
            check_choice("result of the reference", name, writable)
            array, shape = np.asanyarray(value), self.arrays[name].shape
            if array.dtype == object:
                raise ChallengeError(f"the reference must return an array of numbers, not {value!r}")
            if array.shape != shape and not array.size == self.arrays[name].size == 1:
                shapes = f"{array.shape}, not {shape}"
                raise ChallengeError(f"at {self.recipe} the reference's {name} has shape {shapes}")
            answers[name] = array.reshape(shape)
        return answers

    def in_order(self, name: str, results: Mapping[str, OperandValue]) -> np.ndarray:
        """One of `results`; for `out`, in the task's standard order where any order is right."""
        if name != "out" or self.task.canonical is None:
            return np.asarray(results[name])
        given = {**self.numbers, **self.arrays, **results}
        copies = {key: np.array(it) if isinstance(it, np.ndarray) else it for key, it in given.items()}
        return np.asarray(call_by_name(self.task.canonical, copies))


def _widened(array: np.ndarray) -> np.ndarray:
    if array.dtype in (np.bool_, np.uint64):
        return array.copy()
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64 if is_float(array.dtype) else np.int64)
