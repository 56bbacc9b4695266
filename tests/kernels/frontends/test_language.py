"""Each function here runs in a kernel on both engines, and as plain Python. The results must agree."""

import functools
import math
import operator
from collections import namedtuple
from enum import IntEnum

import numpy as np
import pytest

from optimumai.kernels import launch

CASES = []
WEIGHTS = (1, 4, 6, 4, 1)
SOBEL = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]
TABLE = np.array([3.0, 1.0, 4.0, 1.5])
Point = namedtuple("Point", "x y", defaults=[7])


class Mode(IntEnum):
    OFF = 0
    ON = 3


def case(function):
    CASES.append(function)
    return function


@case
def floor_division(i, a):
    return (i - 5) // 3 + 10 * ((i - 5) % 3) + (a[i] - 2) // 0.75 + (i - 4) % -3


@case
def divmod_round_and_conversions(i, a):
    q, r = divmod(i - 4, 3)
    return q * 100 + r + round(i / 2) + int(-a[i]) + math.floor(-a[i]) + round(a[i], 1) + bool(i) + float(i)


@case
def bits(i, a):
    return ((i << 3) ^ (~i >> 1) | 5) & 0xFFF + (i * 37).bit_count() + (i * 37).bit_length()


@case
def powers(i, a):
    return a[i] ** 2 + i**3 + 2**i + 2**-2 + (i + 1) ** -1 + a[i] ** 0.5 + pow(i, 4) + math.pow(i, 2)


@case
def chained_comparisons(i, a):
    return (2 < i <= 6 != i) + 2 * (0 <= i - 3 < a.size and a[i - 3] > 1)


@case
def and_or_give_operands(i, a):
    return (i % 3 and a[i]) + (i % 2 or 10) + (not i)


@case
def membership(i, a):
    return (i in {1, 4, 5}) + 2 * (i not in range(2, 9, 3)) + 4 * ((i, 1) == (3, 1)) + 8 * (i in [2, i * i])


@case
def swaps(i, a):
    x, y, z = i, a[i], 2
    for _ in range(i):
        x, y, z = y, z, x + y
    return x + 10 * y + 100 * z


@case
def tuple_variable_rotates(i, a):
    t = (i, 1, 2)
    for _ in range(i):
        t = (t[2], t[0], t[1] + t[0])
    first, *rest = t
    return first + 10 * rest[0] + 100 * rest[-1]


@case
def type_changes_in_a_straight_line(i, a):
    x = i
    y = a[x]
    x = y * 0.5
    return x + y


@case
def integer_is_an_index_before_it_is_joined_with_a_float(i, a):
    x = i // 2
    y = a[x]
    if i % 2:
        x = y / 3
    return x + y


@case
def later_join_does_not_widen_an_earlier_loop(i, a):
    x = 0
    for _ in range(i):
        x += a[x] > 0.6
    if i % 2:
        x = x / 4
    return x


@case
def dead_value_does_not_widen_the_next_round(i, a):
    total = 0
    for k in range(i):
        x = k
        x = a[x] * 0.5
        total += x
    return total


@case
def set_in_the_first_round(i, a):
    for k in range(i + 1):
        if k == 0 or a[k] > best:  # noqa: F821
            best = a[k]
    return best


@case
def tuple_first_assigned_in_a_loop(i, a):
    for _ in range(2):
        for pair in enumerate(a[: i + 1]):
            if pair[1] < 3:
                best = (pair, 1)
    return best[0][0] + best[0][1] + pair[0]


@case
def loop_variable_after_the_loop(i, a):
    k = -1
    for k in range(i):
        if a[k] > 3:
            break
    return k


@case
def loop_variable_assigned_in_the_body(i, a):
    total = 0
    for k in range(i):
        k *= 2
        total += k
        for k in range(2):
            total += k
    return total


@case
def bounds_are_evaluated_once(i, a):
    n, step, total = i, 1, 0
    for k in range(0, n, step):
        n += 1
        step += 1
        total += k
    for position, k in enumerate(range(step, n + 3, step), step):
        step += 1
        total += position * k
    return total


@case
def loop_else(i, a):
    result = 0
    for k in range(2, i):
        if i % k == 0:
            break
    else:
        result = 1
    while i > 0:
        i -= 3
        if i == 1:
            break
    else:
        result += 10
    return result


@case
def break_in_an_inner_else(i, a):
    for x in range(4):
        for y in range(x):
            if x + y == i:
                break
        else:
            if x == 3:
                break
            continue
        return x * 10 + y
    else:
        return -2
    return -1


@case
def unrolled_break_and_continue(i, a):
    total = 0
    for x in (1, 2.5, i, 4):
        if x == i - 1:
            continue
        if x * 2 == i:
            break
        total += x
    else:
        total += 100
    return total


@case
def tuple_is_fixed_before_the_loop(i, a):
    x, y = i, a[i]
    for item in (x, y, x):
        x += item
        y = 0
    return x + y


@case
def enumerate_zip_reversed(i, a):
    total = 0
    for k, (w, x) in enumerate(zip(WEIGHTS, a, strict=False), 1):
        total += k * w * x
    for k in reversed(range(1, i, 2)):
        total = total * 0.5 + k
    for x in a[i:1:-2]:
        total = total * 0.5 + x
    return total


@case
def while_with_a_helper_in_its_test(i, a):
    def small(x):
        if x > 20:
            return False
        return True

    while small(i := i + 3):
        if i % 2:
            continue
        i += 1
    return i


@case
def generators(i, a):
    return (
        sum(a[k] * j for k in range(i) if k % 2 for j in range(k))
        + max(a[k] for k in range(i + 1))
        + min((a[k] for k in range(i)), default=-5)
        + any(a[k] > 3 for k in range(i))
        + 2 * all(k < a.size and a[k] < 9 for k in range(i + 5))
        + sum([k for k in range(i) if k > 2], 3)
        + math.prod(WEIGHTS)
    )


@case
def any_stops_at_the_first(i, a):
    return any(k == 2 or a[k * 4] < 0 for k in range(50))


@case
def lists_alias(i, a):
    x = [0.0] * 3
    y = x
    y[i % 3] = a[i]
    z = list(x)
    z[0] += 1
    x[-1] += 2
    return sum(y) + z[0] * 10 + len(z)


@case
def nested_lists(i, a):
    grid = [[0.0] * 3 for _ in range(2)]
    other = [[r * c + i for c in range(3)] for r in range(2)]
    row = grid[i % 2]
    row[1] = a[i]
    grid[1][2] += other[1][i % 3]
    return sum(sum(line) for line in grid) + len(grid[0])


@case
def list_remade_from_itself(i, a):
    x = [1.0, 2.0, 3.0]
    for k in range(i):
        x = [x[(j + 1) % 3] + a[k] * x[j] for j in range(3)]
    return x[0] + x[2]


@case
def list_kept_from_an_earlier_round(i, a):
    kept = [0.0, 0.0]
    for k in range(i):
        current = [a[k], k]
        if k % 3 == 1:
            kept = current
    return kept[0] + kept[1]


@case
def list_from_the_last_round(i, a):
    for k in range(i + 1):
        pair = [a[k], k]
    return pair[0] + pair[1]


@case
def lists_swapped(i, a):
    x, y = [1, 2], [0.5, 0.25]
    for k in range(i):
        x[k % 2] += y[0]
        x, y = y, x
    return x[0] + 10 * y[1]


@case
def list_changed_by_a_helper_mid_expression(i, a):
    def bump(cells):
        cells[0] += 1
        return cells[0]

    x = [i, 0]
    x[bump(x) % 2] += x[0] + bump(x) * 10 + x[0] * 100
    x[0], x[1] = x[1], x[0]
    return x[0] + x[1] / 7 + (bump(x) if i % 2 else 0) + (i > 3 and bump(x)) + x[0]


@case
def lists_of_other_things(i, a):
    offsets = [(dx, dy) for dx in (-1, 0, 1) for dy in range(2) if dx or dy]
    pairs = [(k, a[k]) for k in range(3)]
    return sum(dx * i + dy for dx, dy in offsets) + pairs[1][1] + ([1, 2] + [i])[2]


@case
def tables_by_a_variable(i, a):
    rows = (a, TABLE)
    return WEIGHTS[i % 5] + SOBEL[i % 3][i // 4] + (i, a[i], 2)[i % 3] + TABLE[i % 4] + rows[i % 2][1]


@case
def sizes_from_control_flow(i, a):
    n = 1
    while n < a.size:
        n *= 2
    if a.size > 4:
        n += 1
    return len([0] * n)


@case
def closures_bind_late(i, a):
    def adder(n):
        return lambda x: x + n

    k = i
    late, early, made = (lambda: k), (lambda k=k: k), adder(k)
    k = a[i]
    return late() + 10 * early() + made(100)


def scaled(x, factor=2, *more, offset=0.5, **named):
    """A docstring."""
    return x * factor + sum(more) + offset + named.get("extra", 0)


@case
def arguments(i, a):
    return scaled(i) + scaled(factor=i, x=3) + scaled(*(i, 2, 3), 4, offset=a[i], extra=9)


TRIPLE = functools.partial(scaled, factor=3)


def power_of(x, n):
    return 1 if n == 0 else x * power_of(x, n - 1)


@case
def functions_as_values(i, a):
    def twice(f, x):
        return f(f(x))

    return (
        twice(math.sqrt, a[i]) + twice(lambda x: x + i, 1) + TRIPLE(i) + operator.mul(i, 2) + power_of(i, 3)
    )


@case
def helper_changes_only_its_own_parameter(i, a):
    def halve(x):
        x //= 2
        return x, x + 1

    low, high = halve(i)
    return low + high * 10 + i * 100


@case
def records(i, a):
    p = Point(i)
    d = {"p": p, "scale": 2}
    if i % 2:
        p = Point(y=1, x=a[i])
    return p.x + p.y * d["scale"] + d["p"][0] + Mode.ON + ("p" in d)


@case
def constants_prune(i, a, mode="relu", bias=None):
    if bias is not None:
        return bias[i]
    return max(a[i] - 2, 0) if mode == "relu" and a.dtype == np.float64 else a.missing


@case
def numpy_and_math(i, a):
    x = a[i] - 2
    return (
        np.clip(x, -1, 1)
        + np.sign(x)
        + np.maximum(x, 0)
        + np.where(x > 0, 1, x)
        + np.logaddexp(x, i)
        + np.fmod(i - 5, 3)
        + math.gcd(i, 12)
        + math.isqrt(i * 7)
        + math.isclose(x, 0.5, abs_tol=0.6)
        + math.log(i + 1, 2)
        + math.ldexp(x, i)
        + math.modf(x)[0]
        + math.degrees(x)
        + math.hypot(x, i, 1)
        + np.signbit(x)
    )


@case
def import_inside(i, a):
    import math as m
    from math import tau

    return m.cos(tau * a[i])


def call_it(ctx, function, a, out):
    i = ctx.idx.global_id
    out[i] = function(i, a)


@pytest.mark.parametrize("engine", [None, "threads"])
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_agrees_with_python(function, engine):
    a = np.array([0.5, 2.25, 1.0, 3.75, 0.125, 4.5, 2.0, 1.625, 3.0, 0.75])
    out = np.zeros(10)
    launch(call_it, 2, 5, (function, a, out), engine=engine, strict=True)
    np.testing.assert_allclose(out, [function(i, a) for i in range(10)], rtol=1e-13)
