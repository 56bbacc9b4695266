"""`cuda.libdevice` against exact arithmetic and Python's `math`."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from optimumai.kernels.frontends.python.numba.libraries import TABLE


def call(name, *args):
    (overload,) = TABLE[f"libdevice.{name}"]
    with np.errstate(all="ignore"):
        results = [op.numpy(*map(np.asarray, args, overload.params)) for op, _ in overload.results]
    return results[0] if len(results) == 1 else tuple(results)


def test_every_operation_gives_its_declared_type_for_arrays_and_scalars():
    for path, overloads in TABLE.items():
        for overload in overloads:
            rows = [np.array([1, 2, 0], dtype) for dtype in overload.params]
            for op, dtype in overload.results:
                with np.errstate(all="ignore"):
                    whole, first = op.numpy(*rows), op.numpy(*(row[0] for row in rows))
                    mixed = op.numpy(*(row[0] for row in rows[:-1]), rows[-1])
                assert (whole.dtype, first.dtype, whole.shape, mixed.shape) == (dtype, dtype, (3,), (3,)), (
                    path
                )
                np.testing.assert_equal(whole[0], first, path)


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("round", [-2.5], -3),
        ("round", [0.49999999999999994], 0),
        ("llrint", [2.5], 2),
        ("sinpi", [1e15 + 0.5], 1),
        ("cospi", [-3.0], -1),
        ("ilogb", [0.3], -2),
        ("ilogb", [0.0], -(2**31)),
        ("fdim", [1.0, 3.0], 0),
        ("saturatef", [math.nan], 0),
        ("float2int_rd", [-0.5], -1),
        ("float2uint_rz", [5e9], -1),
        ("mulhi", [-(2**31), 6], -3),
        ("umulhi", [-1, -1], -2),
        ("mul64hi", [-(2**62), 8], -2),
        ("umul64hi", [-1, 4], 3),
        ("mul24", [0x1FFFFFF, 5], -5),
        ("rhadd", [2**31 - 1, 2**31 - 2], 2**31 - 1),
        ("umax", [-1, 5], -1),
        ("sad", [2, 9, 100], 107),
        ("byte_perm", [0x33221100, 0x77665544, 0x1357], 0x11335577),
        ("hiloint2double", [0x3FF00000, 0], 1),
        ("float2half_rn", [1.0], 0x3C00),
        ("modf", [-2.25], (-0.25, -2)),
        ("frexp", [12.0], (0.75, 4)),
    ],
)
def test_exact_values(name, args, expected):
    assert call(name, *args) == expected


@pytest.mark.parametrize("x", [1e-20, -1e-5, 0.3, 0.9, -2.0])
def test_inverse_error_functions(x):
    assert call("erfinv", math.erf(x)) == pytest.approx(x, rel=1e-13, abs=0)
    assert call("erfcinv", math.erfc(x + 3)) == pytest.approx(x + 3, rel=1e-13)
    assert call("normcdfinv", call("normcdf", x - 3)) == pytest.approx(x - 3, rel=1e-13)


@pytest.mark.parametrize("name", ["fadd", "fsub", "dadd", "fmul", "fdiv"])
def test_directed_rounding_brackets_the_exact_result(name):
    exact = getattr(operator, name[1:].replace("div", "truediv"))
    rng, kind = np.random.default_rng(0), np.float32 if name[0] == "f" else np.float64
    for x, y in (rng.normal(size=(100, 2)) * 10.0 ** rng.integers(-15, 15, (100, 2))).astype(kind):
        down, up, toward_zero = (call(f"{name}_{mode}", x, y) for mode in ("rd", "ru", "rz"))
        truth = exact(Fraction(float(x)), Fraction(float(y)))
        assert Fraction(float(down)) <= truth <= Fraction(float(up))
        assert up == (down if truth == Fraction(float(down)) else np.nextafter(down, kind("inf")))
        assert toward_zero == min(down, up, key=abs)
