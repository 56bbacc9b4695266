import subprocess
import sys

import numpy as np
import pytest

from optimumai.kernels.frontends.python.numba import types
from optimumai.kernels.frontends.python.numba.types import (
    Signature,
    f4,
    f8,
    i4,
    parse_signature,
    typeof,
    void,
)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("void(float32[:, ::1], int32)", void(f4[:, ::1], i4)),
        (" double(f4[::1, :]) ", f8(types.Array(f4, 2, "F"))),
        ("f4[:], i4", Signature(None, (f4[:], i4))),
        ((f4[:], i4), Signature(None, (f4[:], i4))),
        ("UniTuple(f4, 2)(CPointer(i4))", types.Tuple([f4, f4])(types.CPointer(i4))),
        ("void()", Signature(void, ())),
    ],
)
def test_signatures(given, expected):
    assert parse_signature(given) == expected


@pytest.mark.parametrize(
    "junk",
    ["", "void(", "void(float33)", "f4[3]", "f4.numpy", "open('x')", "f4", "(" * 500, 3, (np.float32,)],
)
def test_junk_is_a_type_error(junk):
    with pytest.raises(TypeError):
        parse_signature(junk)


def test_types_convert_and_describe_values():
    assert (type(f4(1)), types.uint8(257), np.zeros(1, f4).dtype) == (np.float32, 1, np.float32)
    assert typeof((1, 2.0, np.zeros((2, 2), "f4").T)) == types.Tuple([types.int64, f8, f4[::1, :]])


def test_a_kernel_compiles_without_importing_numba():
    code = "import sys; from optimumai import cuda; cuda.jit('void(f4[:])')(lambda a: cuda.syncthreads())"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'numba' not in sys.modules"], check=True)
