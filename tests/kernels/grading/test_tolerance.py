"""The tolerance admits every way of being right, and none of the ways of being nearly right."""

import math

import numpy as np
import pytest

from optimumai.kernels.grading import GradingFailed, KernelWorkbench, check
from optimumai.kernels.grading.grader import judge
from optimumai.kernels.grading.judging.trial import on_host

F32 = np.float32
ROWS = ({"x": "float32[rows, cols]"}, "float32[rows, cols]")
SEEDS = range(3)


def sequential(terms):
    return np.cumsum(terms, axis=-1, dtype=terms.dtype)[..., -1]


def strided(terms):
    """As a warp does: each lane adds every 32nd term, and then the lanes are added."""
    return sequential(
        np.stack([sequential(terms[..., lane::32]) for lane in range(min(32, terms.shape[-1]))], -1)
    )


SUMS = {
    "sequential": sequential,
    "backwards": lambda terms: sequential(terms[..., ::-1]),
    "pairwise": lambda terms: terms.sum(axis=-1),
    "atomics": lambda terms: sequential(np.random.default_rng(0).permuted(terms, axis=-1)),
    "strided": strided,
    "double": lambda terms: terms.sum(axis=-1, dtype=np.float64),
}


def gpu_exp(x):
    """The fast exponential: a rounded product, then a power of two that is two ulps off."""
    return np.exp2(x * F32(math.log2(math.e))) * F32(1 + 2**-22)


def softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def gelu(x, cubic=0.044715, tanh=np.tanh):
    return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + cubic * x * x * x)))


def rms_norm(x, eps=1e-5, root=np.sqrt):
    return x / root((x * x).mean(axis=1, keepdims=True) + eps)


@pytest.mark.parametrize("order", SUMS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_sum_passes_in_any_order(order, dtype):
    for seed in SEEDS:
        check(SUMS[order], np.sum, {"x": f"{dtype}[n]"}, f"{dtype}[1]", {"n": 20_000}, seed=seed)


@pytest.mark.parametrize("order", SUMS)
@pytest.mark.parametrize("reference", [np.matmul, np.dot, lambda a, b: np.asarray(a) @ np.asarray(b)])
def test_matmul_passes_in_any_order_however_the_reference_is_written(order, reference):
    def matmul(a, b):
        return SUMS[order](a[:, None, :] * b.T)

    inputs = {"a": "float32[m, k]", "b": "float32[k, n]"}
    check(matmul, reference, inputs, "float32[m, n]", {"m": 9, "n": 9, "k": 300}, seed=0)


def test_fused_multiply_adds_pass():
    def dot(a, b):
        total = F32(0)
        for product in a.astype(float) * b:
            total = F32(product + float(total))
        return total

    for seed in SEEDS:
        check(
            dot,
            lambda a, b: (a * b).sum(),
            {"a": "float32[n]", "b": "float32[n]"},
            "float32[1]",
            {"n": 500},
            seed=seed,
        )


def test_a_doubling_scan_passes():
    def scan(x):
        x = x.copy()
        for power in range(x.size.bit_length()):
            x[1 << power :] = x[1 << power :] + x[: -(1 << power)]
        return x

    for seed in SEEDS:
        check(scan, np.cumsum, {"x": "float32[n]"}, "float32[n]", {"n": 3000}, seed=seed)


@pytest.mark.parametrize("order", ["sequential", "strided"])
def test_softmax_passes_with_a_fast_exp_or_through_logarithms(order):
    def fast(x):
        weights = gpu_exp(x - x.max(axis=1, keepdims=True))
        return weights * (1 / SUMS[order](weights))[:, None]

    def through_logs(x):
        peak = x.max(axis=1, keepdims=True)
        return np.exp(x - (peak + np.log(SUMS[order](np.exp(x - peak)))[:, None]))

    for function in (fast, through_logs):
        check(function, softmax, *ROWS, {"rows": 4, "cols": 5000}, seed=0)


def test_gelu_passes_with_tanh_built_from_exp():
    def through_exp(x):
        with np.errstate(over="ignore"):
            return gelu(x, tanh=lambda u: 1 - 2 / (gpu_exp(2 * u) + 1))

    for seed in SEEDS:
        check(through_exp, gelu, *ROWS, seed=seed)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_are_held_to_their_own_rounding(dtype):
    shapes = {"x": f"{dtype}[rows, cols]"}, f"{dtype}[rows, cols]"
    check(lambda x: softmax(x.astype(F32)), softmax, *shapes, seed=0)
    with pytest.raises(GradingFailed):
        check(lambda x: softmax(x.astype(F32)) * 1.05, softmax, *shapes, seed=0)


NEARLY_RIGHT = {
    "zeros for a long softmax": (lambda x: softmax(x) * (x.shape[1] < 4000), softmax),
    "one padding zero in the denominator": (lambda x: softmax(np.pad(x, [(0, 0), (0, 1)]))[:, :-1], softmax),
    "GELU without its cubic term": (lambda x: gelu(x, cubic=0), gelu),
    "GELU with a rough constant": (lambda x: gelu(x, cubic=0.0447), gelu),
    "RMSNorm without the root": (lambda x: rms_norm(x, root=np.positive), rms_norm),
    "RMSNorm without epsilon": (lambda x: rms_norm(x, eps=1e-30), rms_norm),
    "half precision on the way": (lambda x: x.astype(np.float16) * 2, lambda x: x * 2),
    "one part in 50,000": (lambda x: x * F32(1.00002), lambda x: x),
    "NaN": (lambda x: x * np.nan, lambda x: x),
}


@pytest.mark.parametrize("name", NEARLY_RIGHT)
def test_nearly_right_fails(name):
    for seed in SEEDS:
        with pytest.raises(GradingFailed):
            check(*NEARLY_RIGHT[name], *ROWS, {"rows": 4, "cols": 5000}, seed=seed)


def test_one_term_dropped_from_a_long_sum_fails():
    for seed in SEEDS:
        with pytest.raises(GradingFailed):
            check(
                lambda x: x[1:].sum(),
                np.sum,
                {"x": "float32[n]"},
                "float32[1]",
                {"n": (10_000, 20_000)},
                seed=seed,
            )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_expected_nan_or_infinity_matches_only_itself():
    check(np.log, np.log, *ROWS, seed=0)
    with pytest.raises(GradingFailed):
        check(lambda x: np.log(np.abs(x)), np.log, *ROWS, seed=0)
    with pytest.raises(GradingFailed):
        check(lambda x: np.maximum(np.log(x), -3e38), np.log, *ROWS, seed=0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_poison_does_not_pass_for_an_expected_nan():
    with pytest.raises(GradingFailed, match="never written"):
        check(lambda x, out: np.sqrt(x, out=out, where=x >= 0), np.sqrt, *ROWS, seed=0)


def test_integers_are_exact_beyond_float64():
    big = {"x": {"type": "int64[n]", "range": [2**60, 2**61]}}
    check(lambda x: x + 1, lambda x: x + 1, big, "int64[n]", seed=0)
    with pytest.raises(GradingFailed):
        check(lambda x: x, lambda x: x + 1, big, "int64[n]", seed=0)


def in_a_loop(x):
    out = np.zeros(x.shape)
    for row in range(len(x)):
        out[row] += x[row] * sum(x[row].tolist())
    return out


def scattered(x):
    totals = np.zeros(3, x.dtype)
    np.add.at(totals, np.arange(x.size) % 3, x.ravel())
    return x + totals[0]


STYLES = {
    "var": lambda x: (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5),
    "norm": lambda x: x / (1 + np.linalg.norm(x)),
    "einsum": lambda x: x * np.einsum("ij,ij->i", x, x)[:, None],
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(np.pad(x, 1), (3, 3)).sum(axis=(2, 3)),
    "convolve": lambda x: np.convolve(x.ravel(), np.ones(9, x.dtype))[: x.size].reshape(x.shape),
    "bincount": lambda x: x + np.bincount(np.arange(x.size) % 2, x.ravel())[0],
    "cumsum": lambda x: np.cumsum(x, axis=1),
    "in place": lambda x: np.multiply(x, x.sum(where=x > 0), out=x.copy()),
    "masked": lambda x: np.exp(np.where(np.tri(*x.shape, dtype=bool), x, -np.inf) - x.max()) + x.sum(),
    "sorted": lambda x: np.stack([np.sort(row) / 3 for row in x]),
    "vector": lambda x: x + x[0] @ x.T @ x,
    "scalars": lambda x: x * math.sqrt(float((x * x).sum())),
    "loop": in_a_loop,
    "scatter": scattered,
}


@pytest.mark.parametrize("style", STYLES)
def test_a_reference_in_any_style_accepts_itself_in_float32_and_no_more(style):
    reference = STYLES[style]
    check(reference, reference, *ROWS, {"rows": 9, "cols": 200}, seed=0)
    with pytest.raises(GradingFailed):
        check(lambda x: reference(x) * 1.001, reference, *ROWS, {"rows": 9, "cols": 200}, seed=0)


def test_a_threshold_is_not_blurred_away():
    with pytest.raises(GradingFailed, match="repeated values"):
        check(lambda x: np.where(x > 1, x / 3, 0), lambda x: np.where(x >= 1, x / 3, 0), *ROWS, seed=0)


def attention_in_base_two(inp, out):
    """As tuned kernels do it: queries scaled first, exp2, and a fused multiply-add for the shift."""
    scale = F32(math.log2(math.e) / math.sqrt(out.shape[1]))
    scores = sequential(inp["q"][:, None, :] * inp["k"])
    shift = scores.max(axis=1, keepdims=True) * scale
    weights = np.exp2((scores.astype(float) * float(scale) - shift).astype(F32))
    out[:] = weights @ inp["v"] * (1 / sequential(weights))[:, None]


def attention_through_logs(inp, out):
    scores = inp["q"] * F32(out.shape[1] ** -0.5) @ inp["k"].T
    peak = scores.max(axis=1, keepdims=True)
    out[:] = gpu_exp(scores - (peak + np.log(sequential(gpu_exp(scores - peak)))[:, None])) @ inp["v"]


@pytest.mark.parametrize("solve", [attention_in_base_two, attention_through_logs])
def test_the_attention_challenge_accepts_other_right_formulas(solve):
    task = KernelWorkbench().get_challenge("flash_attention").task
    for seed in SEEDS:
        judge(task, [on_host(solve, "host")], seed).raise_if_failed()
