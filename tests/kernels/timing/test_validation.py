"""Estimates against the times measured on an H100 (h100/). benchmarks/timing_validate.py prints every row."""

import numpy as np
import pytest

from optimumai.kernels.timing import gpu_named
from tests.benchmarks.timing_validate import rankings, rows_of


@pytest.fixture(scope="module")
def rows():
    return list(rows_of("sealed"))


def test_the_error_is_within_the_target_and_is_the_one_shown_to_users(rows):
    error, shown = np.mean([abs(row.error) for row in rows]), gpu_named("h100").validation
    assert error <= 0.15
    # If this fails after a challenge or the model has changed, measure again: see docs/timing.md.
    assert (error, len(rows)) == (pytest.approx(shown["mean_error"], abs=0.015), shown["pairs"])


def test_the_faster_of_two_variants_is_named(rows):
    verdicts = [right for *_, right in rankings(rows)]
    assert len(verdicts) >= 20 and np.mean(verdicts) >= 0.95
