"""The proof that an integer fits 32 bits, against running the program."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimumai.kernels import backends
from optimumai.kernels.backends.emit.ranges import RULES, Interval, bucket
from optimumai.kernels.ir.ops import OPS
from tests.support import define

EXACT = {name: OPS[name].on_ints for name in RULES if name in OPS} | {
    "abs": operator.abs,
    "from_end": lambda index, length: index + length if index < 0 else index,
}
numbers = st.integers(-70, 70) | st.integers(-(2**33), 2**33)
value_in_range = (
    st.lists(numbers, min_size=3, max_size=3).map(sorted).map(lambda x: (x[1], Interval(x[0], x[2])))
)


@given(value_in_range, value_in_range)
def test_every_rule_holds_every_result(left, right):
    for name, rule in RULES.items():
        values, ranges = zip(*(left, right)[: 1 if name in ("neg", "abs") else 2], strict=True)
        if (bound := rule(*ranges)) is not None:
            assert bound.low <= EXACT[name](*values) <= bound.high, name


@given(st.integers(-(2**63), 2**63 - 1))
def test_a_bucket_holds_its_value_and_keeps_its_sign(value):
    low, high = bucket(value)
    assert low <= value <= high and np.sign(float(low)) == np.sign(float(high))


@pytest.mark.parametrize(
    ("body", "narrow", "wide"),
    [
        ("x = ctx.idx.global_id * n", 2**20, 2**24),
        ("x = n + 1", 2**30, 2**31 - 1),
        ("x = -n - 1", 2**30, 2**31),
        ("x = 1\n    while x < n:\n        x *= 2", 2**29, 2**31 - 1),
        ("x = ctx.idx.global_id\n    while x < n:\n        x += 256", 2**30, 2**31 - 100),
        (
            "x = 0\n    for i in range(n):\n        if not (i < 9 or i > n):\n            x = i * 4",
            2**28,
            2**30,
        ),
        ("x = min(max(out[1], 0), n) * 2", 2**29, 2**30),
    ],
)
def test_a_variable_is_an_int_only_while_it_must_fit(body, narrow, wide):
    kernel = define(f"def kernel(ctx, out, n):\n    {body}\n    out[0] = x")
    sources = [backends.generate(kernel, 4, 64, (np.zeros(2, np.int64), n)) for n in (narrow, wide)]
    assert " int x" in sources[0] and "long long x" in sources[1]


def test_division_is_cs_own_only_where_nothing_is_negative():
    kernel = define(
        "def kernel(ctx, out, n):\n    out[0] = (ctx.idx.global_id + n) // 3 + ctx.idx.global_id % 5"
    )
    plain, floored = (backends.generate(kernel, 1, 64, (np.zeros(1, np.int64), n)) for n in (1, -1))
    assert "py_" not in plain and "py_floordiv" in floored and "py_mod" not in floored


def test_a_square_root_of_a_size_brings_in_no_float64():
    kernel = define("def kernel(ctx, a):\n    a[0] = a[0] / math.sqrt(a.size) * 0.5")
    assert "double" not in backends.generate(kernel, 1, 1, (np.zeros(64, np.float32),))
