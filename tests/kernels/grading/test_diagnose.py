"""A failure is shrunk to its smallest case and described rightly."""

import numpy as np
import pytest

from optimumai.kernels.grading import GradingFailed, check
from optimumai.kernels.grading.feedback.patterns import PATTERNS


def failure_of(function, sizes=None, x="float32[m, n]", seed=0, **options):
    with pytest.raises(GradingFailed) as raised:
        check(function, lambda x: x + x, {"x": x}, "float32[m, n]", sizes, seed=seed, **options)
    return raised.value.result


def all_but_the_tail(x, out):
    out.flat[:-1] = 2 * x.flat[:-1]


MISTAKES = {
    "unwritten": (all_but_the_tail, "tail of out is unwritten"),
    "not_finite": (lambda x: np.where(x > 0, np.inf, 2 * x), "NaN or infinite"),
    "zeros": (lambda x: 0 * x, "is zero"),
    "constant_factor": (lambda x: 8 * x, "4 times"),
    "constant_offset": (lambda x: 2 * x - 3, "same amount, -3"),
    "row_factor": (lambda x: x * np.arange(3, 3 + len(x))[:, None], "factor of its own"),
    "transposed": (lambda x: 2 * x.T.reshape(x.shape), "transposed"),
    "shifted": (lambda x: np.roll(2 * x, 1, axis=1), "1 place too late along axis 1"),
    "repeats": (lambda x: 2 * x[np.arange(len(x)) % 8], "first 8 results along axis 0"),
    "permuted": (lambda x: 2 * x[::-1], "wrong places"),
    "precision": (lambda x: 2 * x.astype(np.float16), "close"),
}


@pytest.mark.parametrize("reason", [pattern.__name__ for pattern in PATTERNS])
def test_each_pattern_is_named(reason):
    function, words = MISTAKES[reason]
    result = failure_of(function)
    assert reason in result.reasons
    with pytest.raises(GradingFailed, match=words):
        result.raise_if_failed()


def test_no_pattern_is_claimed_for_an_unrelated_answer():
    for seed in range(5):
        assert failure_of(lambda x: np.cos(7 * x), seed=seed).reasons == ("mismatch",)


def test_shrinking_finds_the_exact_threshold_of_each_size():
    result = failure_of(lambda x: x * (3 if x.shape[0] >= 5 and x.shape[1] >= 43 else 2))
    assert result.failure.case.sizes == {"m": 5, "n": 43}
    assert "at m = 5, n = 43, the smallest failing case" in result.feedback


def test_shrinking_stays_within_what_the_task_allows():
    result = failure_of(lambda x: x, {"m": (3, 40), "n": [8, 4, 16]}, require="m > n")
    assert result.failure.case.sizes == {"m": 5, "n": 4}


def test_a_seed_replays_the_failure_and_no_seed_gives_fresh_data():
    first, other = failure_of(lambda x: x, seed=None), failure_of(lambda x: x, seed=None)
    assert first.failure.case.inputs["x"] != other.failure.case.inputs["x"]
    assert failure_of(lambda x: x, seed=first.seed).feedback == first.feedback


def test_a_failure_that_depends_on_the_values_says_so():
    result = failure_of(lambda x: 2 * np.minimum(x, 50))
    assert "values" in result.reasons and "fails on values in the hundreds" in result.feedback


def test_a_failure_that_depends_on_the_layout_says_so():
    x = {"type": "float32[m, n]", "layouts": ["C", "F", "strided"]}
    assert "layout" in failure_of(lambda x: 2 * x.ravel("K").reshape(x.shape), x=x).reasons
    assert "strided" in failure_of(lambda x: x * (2 if x.flags.forc else 3), x=x).feedback


def test_a_failure_that_depends_on_the_dtype_says_so():
    with pytest.raises(GradingFailed, match="passes in float32, and fails in float64"):
        check(np.float32, np.positive, {"x": "float[n]"}, "float[n]", dtypes=["float32", "float64"], seed=0)


def test_a_changed_input_fails_a_right_answer():
    result = failure_of(lambda x: np.add(x, x, out=x))
    assert result.reasons == ("input_changed",) and "The input x[0, 0] was" in result.feedback


def test_shrinking_lowers_equal_sizes_together():
    result = failure_of(lambda x: 2 * (x.T if x.shape[0] == x.shape[1] else x))
    assert result.failure.case.sizes == {"m": 2, "n": 2}


def test_a_size_is_not_blamed_for_the_luck_of_the_data():
    def from_zero(x):
        return np.maximum(x.max(axis=1), 0)

    for seed in range(10):
        with pytest.raises(GradingFailed) as raised:
            shapes = {"x": "float32[m, n]"}, "float32[m]", {"m": 40, "n": (5, 8)}
            check(from_zero, lambda x: x.max(axis=1), *shapes, seed=seed)
        assert not {"ragged", "after_first_tile"} & set(raised.value.result.reasons)


def test_a_constant_factor_is_seen_even_in_a_single_result():
    with pytest.raises(GradingFailed, match="At n = 2048: .* 2048 times"):
        check(np.sum, np.mean, {"x": "float32[n]"}, "float32[1]", seed=0)


def test_poison_is_not_read_as_a_result():
    with pytest.raises(GradingFailed) as raised:
        check(lambda x, out: None, np.negative, {"x": "int32[n]"}, "int32[n]", seed=0)
    assert raised.value.result.reasons == ("mismatch", "unwritten")
