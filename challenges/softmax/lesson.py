import math

import numpy as np

SIZES = {"rows": 32, "cols": 512}
MAIN_SIZES = ["rows", "cols"]
ROW = [998.0, 1000.0, 997.0, 1003.0]


def sections(lesson):
    yield overflow(lesson)
    yield online(lesson)


def overflow(lesson):
    """Both kernels on large values, at a small size: the plain one reads its whole row in every thread."""
    rows, broken = [], {}
    for label, name in (("exp(x) / sum(exp(x))", "plain_formula"), ("less the maximum", "solution")):
        outcome = lesson.run(name, rows=4, cols=64, values="large")
        broken[name] = int(np.count_nonzero(~np.isfinite(outcome.out)))
        verdict = "right" if outcome.comparison.passed else "wrong"
        rows.append((label, f"{broken[name]:,} of {outcome.out.size:,}", verdict))
    largest = np.finfo(np.float32).max
    return lesson.section(
        "Why the plain formula overflows",
        f"float32 ends at {largest:.1e}, which is `exp({math.log(largest):.1f})`. "
        f"Here are both kernels on rows whose values reach {outcome.inp['x'].max():.0f}:",
        [("formula", "results that are NaN", "verdict"), *rows],
        "With the row's maximum taken away no `exp` exceeds 1, and the ratios are the same.",
        plain_not_finite=broken["plain_formula"],
        online_not_finite=broken["solution"],
    )


def online(lesson):
    merge = lesson.challenge.solution.__globals__["merge"]
    peak, total, steps = -math.inf, 0.0, []
    for value in ROW:
        old = peak
        peak, total = merge(peak, total, value, 1.0)
        rescaled = f"old sum x exp({old - peak:g})" if peak > old > -math.inf else ""
        steps.append((f"{value:g}", f"{peak:g}", f"{total:.4f}", rescaled))
    direct = sum(math.exp(value - max(ROW)) for value in ROW)
    reads = lesson.run().run.io_report.global_loads / math.prod(lesson.sizes.values())
    return lesson.section(
        "Two passes, not three",
        "The first pass finds the maximum and the sum together. This is `merge` at work on one row:",
        [("x", "peak", "sum of exp(x - peak)", "when the peak rises"), *steps],
        f"Taking the maximum first gives the same sum, {direct:.4f}, but reads the row once more. "
        f"This kernel makes **{reads:g} loads for each element**.",
        loads_per_element=reads,
    )
