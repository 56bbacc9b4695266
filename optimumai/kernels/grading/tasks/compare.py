"""Compares what a kernel left in its arrays with the reference's answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from optimumai.kernels.grading.tasks.data import is_float, poison, same_bits, unmasked
from optimumai.kernels.grading.tasks.formula import call_by_name
from optimumai.kernels.grading.tasks.tolerance import tolerances

if TYPE_CHECKING:
    from optimumai.kernels.grading.tasks.cases import Case


@dataclass(frozen=True, eq=False)
class Comparison:
    """One array, cell by cell: the first that is wrong, or else `out`. All the arrays here have its shape."""

    array: str
    expected: np.ndarray = field(repr=False)
    actual: np.ndarray = field(repr=False)
    wrong: np.ndarray = field(repr=False)
    unwritten: np.ndarray = field(repr=False)  # the wrong cells that still hold their poison
    judged: np.ndarray = field(repr=False)  # False where any value will do
    tolerance: np.ndarray = field(repr=False)  # if it passed, only as much as was needed
    is_input: bool = False  # an array that had to come back unchanged

    @property
    def passed(self) -> bool:
        return not self.wrong.any()

    @property
    def max_error(self) -> float:
        with np.errstate(invalid="ignore"):
            error = np.abs(self.actual.astype(np.float64) - self.expected)
        return float(error.max(initial=0, where=self.judged & (self.wrong | np.isfinite(error))))


def compare(case: Case, arrays: Mapping[str, Any]) -> Comparison:
    for name, operand in case.task.inputs.items():
        if operand.shape is not None and not operand.writable:
            before, after = case.inputs[name], np.asarray(arrays[name])
            if (changed := ~same_bits(before, after)).any():
                none = np.zeros(before.shape, bool)
                return Comparison(
                    name, before, after, changed, none, ~none, np.zeros(before.shape), is_input=True
                )
    with np.errstate(all="ignore"):
        for name in sorted(case.expected, key=lambda name: name == "out"):
            comparison = _compare_result(case, name, arrays)
            if not comparison.passed:
                break
    return comparison


def _compare_result(case: Case, name: str, arrays: Mapping[str, Any]) -> Comparison:
    judged = np.ones(case.expected[name].shape, bool) & ~getattr(case.expected[name], "mask", np.False_)
    answers = {key: unmasked(value) for key, value in case.expected.items()}
    expected, actual = answers[name], np.asarray(arrays[name])
    dtype = actual.dtype
    if name == "out" and case.task.canonical is not None:
        given = {**case.sizes, **case.inputs}
        expected = np.asarray(call_by_name(case.task.canonical, _copies(given | answers)))
        actual = np.asarray(call_by_name(case.task.canonical, _copies(given | dict(arrays)))).astype(dtype)
        if is_float(dtype) and same_bits(np.asarray(arrays[name]), poison(dtype)).any():
            actual[np.isnan(actual) & ~np.isnan(expected)] = poison(dtype)  # sorting makes all NaNs alike
        if judged.shape != expected.shape:
            judged = np.ones(expected.shape, bool)

    tolerance = np.zeros(expected.shape)
    if is_float(dtype):
        expected, found = expected.astype(np.float64), actual.astype(np.float64)
        rounded = expected.astype(dtype).astype(np.float64)  # infinite where the answer overflows the dtype
        wrong = judged & (found != rounded) & ~(np.isnan(found) & np.isnan(expected))
        if not case.task.exact and wrong.any():
            error = np.abs(found - expected)
            for tolerance in tolerances(case, name, expected):
                wrong &= ~(error <= tolerance)
                if not wrong.any():
                    break
    else:
        wrong = judged & (actual != expected)

    unwritten = np.zeros(expected.shape, bool)
    if case.task.operands[name].start == "unwritten":
        # Poison is not an answer even where NaN is expected; an integer's poison might be one by chance.
        unwritten = same_bits(actual, poison(dtype)) & (judged if is_float(dtype) else wrong)
    return Comparison(name, expected, actual, wrong | unwritten, unwritten, judged, tolerance)


def _copies(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: np.array(value) if isinstance(value, np.ndarray) else value for name, value in values.items()
    }
