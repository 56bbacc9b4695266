"""How far a right answer may be from the float64 reference, cell by cell.

The reference is run again as a kernel might compute it (rounding.py): in the kernel's precision, with its
sums in another order each time. A cell's tolerance is a fixed multiple of the worst error that those runs
make in that cell, plus a few roundings at the result's own scale. It is wide only where it has to be.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from optimumai.kernels.grading.errors import ChallengeError
from optimumai.kernels.grading.tasks.data import float_info, is_float, unmasked
from optimumai.kernels.grading.tasks.formula import call_by_name
from optimumai.kernels.grading.tasks.rounding import ORDERS, KernelArithmetic, Rounded

if TYPE_CHECKING:
    from optimumai.kernels.grading.tasks.cases import Case

# If a right kernel's error is normal, and as large as that of the runs here, it exceeds MARGIN times the
# worst of RUNS of them in fewer than one cell in 10**10.
RUNS = 12
MARGIN = 12
MAX_TYPICAL_ERROR = 1e-4


def tolerances(case: Case, name: str, expected: np.ndarray) -> Iterator[np.ndarray]:
    """Ever wider tolerances, of which the last is the real one. A right kernel seldom needs them all."""
    stored = float_info(case.operands[name].dtype)
    size = np.where(np.isfinite(expected), np.abs(expected), 0)
    floor = float(stored.eps) * (2 * size + size.mean()) + float(stored.smallest_normal)
    yield floor

    rng = case.rng("tolerance")
    precision = np.dtype(np.float64 if _all_double(case) else np.float32)
    worst, failures = np.zeros(expected.shape), 0
    for order in islice(cycle(ORDERS), RUNS):
        for formula in (case.task.reference, *case.task.alternatives):
            try:
                answer = _rerun(case, formula, name, KernelArithmetic(precision, order, rng))
            except ChallengeError:  # blurred data can leave a reference's domain, as for the index of a bin
                failures += 1
                if failures == RUNS:
                    raise
                continue
            if answer.shape == expected.shape:
                error = np.abs(answer - expected)
                worst = np.maximum(worst, np.where(np.isfinite(error), error, 0))
        # Errors that cancel in one cell of this formula need not in another formula, so none is held to
        # less than the relative error of a typical cell.
        relative = np.sort(worst[size > 0] / size[size > 0])
        typical = relative[relative.size // 2] if relative.size else 0
        yield floor + MARGIN * np.maximum(worst, min(typical, MAX_TYPICAL_ERROR) * size)


def _all_double(case: Case) -> bool:
    """Narrower floats than float32 are stored as such, but computed in float32."""
    dtypes = [value.dtype for value in case.operands.values() if isinstance(value, np.ndarray)]
    return all(dtype == np.float64 for dtype in dtypes if is_float(dtype))


def _rerun(case: Case, formula: Callable[..., Any], name: str, arithmetic: KernelArithmetic) -> np.ndarray:
    def answer(spread: float) -> dict[str, np.ndarray]:
        operands = {key: arithmetic.operand(value, spread) for key, value in case.widened().items()}
        return case.answer(formula, operands)

    answers = answer(spread=1)
    if not isinstance(answers[name], Rounded):
        # The reference left NumPy, so its sums went unseen. Allow what a sum over the longest axis can lose.
        arrays = [value for value in case.operands.values() if isinstance(value, np.ndarray)]
        per_cell = max(array.size for array in arrays) // max(1, case.operands[name].size)
        spread = math.sqrt(max(per_cell, *(max(array.shape) for array in arrays)))
        answers = answer(spread)
        answers[name] = arithmetic.blur(unmasked(answers[name]).astype(np.float64), spread / 4)
    answers = {key: unmasked(value) for key, value in answers.items()}
    if name == "out" and case.task.canonical is not None:
        return np.asarray(call_by_name(case.task.canonical, {**case.sizes, **case.inputs, **answers}))
    return answers[name]
