"""Pointers in generated code, against the simulator."""

import numpy as np
import pytest

from optimumai import cuda
from optimumai.kernels import backends, launch
from tests.kernels.backends.compiling import compile_with_numba, compile_with_nvrtc
from tests.kernels.ir.pointer_kernels import BEFORE_THE_START, KERNELS, REALIGNED, arguments

every_kernel = pytest.mark.parametrize("name", KERNELS)


@every_kernel
def test_it_gives_the_simulators_result(backend, name):
    expected, found = arguments(), arguments()
    assert not launch(KERNELS[name], 1, 32, expected).findings and expected[-1].any()
    launch(KERNELS[name], 1, 32, found, backend)
    np.testing.assert_array_equal(found, expected)


@every_kernel
@pytest.mark.parametrize("compiler", [compile_with_nvrtc, compile_with_numba])
def test_nvidias_compilers_accept_it(compiler, name):
    assert compiler(KERNELS[name], 1, 32, arguments())


def test_a_wider_type_is_aligned_in_memory_and_not_within_its_argument(backend):
    a, _, out = args = arguments(skipped=1)
    launch(REALIGNED, 1, 32, args, backend)
    np.testing.assert_array_equal(out[:32], a[1:65].view(np.float64).astype(np.float32))


def test_a_pointer_reaches_back_into_an_argument_that_overlaps(backend):
    whole, out = np.arange(64, dtype=np.float32), np.zeros(32, np.float32)
    launch(BEFORE_THE_START, 1, 32, (whole[32:], whole, out), backend)
    np.testing.assert_array_equal(out, whole[:32])


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("negative index", "const float* p = a + (threadIdx.x + 1);"),
        ("stepped in a loop", "p = p + 32;"),
        ("casts", "(const float*)((const unsigned char*)"),
    ],
)
def test_the_c_is_what_one_would_write(name, line):
    assert line in backends.generate(KERNELS[name], 1, 32, arguments())


@cuda.jit
def in_pairs(a, out):
    i = cuda.grid(1)
    out[i] = a[1:9].view(np.float64)[i]


@cuda.jit
def in_pairs_by_turns(a, out):
    i = cuda.grid(1)
    pairs = a[1:3].view(np.float64)
    for k in range(i):
        pairs = a[3 + 2 * k : 5 + 2 * k].view(np.float64)
    out[i] = pairs[0]


@pytest.mark.parametrize("kernel", [in_pairs, in_pairs_by_turns])
def test_so_is_a_view_of_a_wider_type(backend, kernel):
    a, out = np.arange(16, dtype=np.float32)[1:], np.zeros(4)
    launch(kernel, 1, 4, (a, out), backend)
    np.testing.assert_array_equal(out, a[1:9].view(np.float64))


@pytest.mark.parametrize("compiler", [compile_with_nvrtc, compile_with_numba])
def test_nvidias_compilers_accept_such_a_view(compiler):
    assert compiler(in_pairs_by_turns, 1, 4, (np.zeros(16, np.float32)[1:], np.zeros(4)))


@cuda.jit
def even_rows(a, out):
    i = cuda.grid(1)
    pairs = a[:, :4].view(np.float64)
    out[i] = pairs[2 * i, 1]


@cuda.jit
def even_rows_by_turns(a, out):
    pairs = a[:, :4].view(np.float64)
    for _ in range(cuda.grid(1)):
        pairs = pairs[2:]
    out[cuda.grid(1)] = pairs[0][1]


@pytest.mark.parametrize("kernel", [even_rows, even_rows_by_turns])
def test_rows_need_not_lie_a_whole_number_of_wider_elements_apart(backend, kernel):
    a, out = np.arange(40, dtype=np.float32).reshape(8, 5), np.zeros(4)
    launch(kernel, 1, 4, (a, out), backend)
    np.testing.assert_array_equal(out, a[::2, :4].copy().view(np.float64)[:, 1])


@pytest.mark.parametrize("compiler", [compile_with_nvrtc, compile_with_numba])
def test_nvidias_compilers_accept_such_rows(compiler):
    assert compiler(even_rows_by_turns, 1, 4, (np.zeros((8, 5), np.float32), np.zeros(4)))
