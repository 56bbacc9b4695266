"""The types of the ctx dialect, read from the IR and checked by value."""

import math

import ml_dtypes
import numpy as np
import pytest

from optimumai.kernels import launch
from optimumai.kernels.frontends.compiling import compile_kernel
from optimumai.kernels.geometry import Geometry
from optimumai.kernels.ir.printer import format_kernel
from tests.support import define

DTYPES = {"f32": "f4", "f64": "f8", "f16": "f2", "bf16": ml_dtypes.bfloat16, "fp8": ml_dtypes.float8_e4m3fn}
DTYPES |= {"i32": "i4", "i64": "i8", "u8": "u1", "u32": "u4", "u64": "u8", "flag": "?"}
ARRAYS = {name: np.ones(4, dtype) for name, dtype in DTYPES.items()}


def compiled(kernel, *args):
    return compile_kernel(kernel, args, Geometry.of(1, 4)).kernel


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("f32 * 0.5", "float32"),
        ("f32 / n", "float32"),
        ("f32 / math.sqrt(n)", "float32"),
        ("f32 * scale", "float32"),
        ("f32 * np.float64(2)", "float64"),
        ("f32 + i64", "float32"),
        ("f32 + f64", "float64"),
        ("f16 + f16", "float32"),
        ("bf16 * 2", "float32"),
        ("-fp8", "float32"),
        ("i32 + i", "int32"),
        ("i32 + i64", "int64"),
        ("i32 + u32", "int64"),
        ("i32 * 2654435761", "int64"),
        ("u32 * 2654435761", "uint32"),
        ("u32 >> i32", "uint32"),
        ("u8 + u8", "int32"),
        ("flag + flag", "int32"),
        ("flag & flag", "bool"),
        ("(i < n) * 2", "int64"),
        ("i32 / i32", "float64"),
        ("i32 / i32 * f32", "float32"),
        ("i32 * 0.5 * f32", "float32"),
        ("f32 if i else 0", "float32"),
        ("max(f32, 0)", "float32"),
        ("f32**2", "float32"),
        ("float(f32)", "float32"),
        ("int(f32)", "int64"),
        ("math.floor(f32)", "int64"),
        ("np.floor(f32)", "float32"),
        ("sum(f32 for _ in range(n))", "float32"),
    ],
)
def test_type_of(expression, expected):
    loads = "; ".join(f"{name} = arrays['{name}'][0]" for name in ARRAYS)
    kernel = define(
        f"def kernel(ctx, arrays, n, scale):\n {loads}\n i = ctx.idx.global_id\n x = {expression}"
    )
    assert compiled(kernel, ARRAYS, 3, 0.5).body[-1].target.type == expected


def test_the_ir_stays_close_to_the_source():
    def row_sums(ctx, a, out):
        tile = ctx.salloc(4)
        row = ctx.idx.thread_id
        acc = 0.0
        for k in range(a.shape[1]):
            acc += tile[row] * 2
            tile[row] = a[row][k]
        ctx.atomic_add(out, 0, acc)

    assert format_kernel(compiled(row_sums, np.ones((4, 4), "f4"), np.ones(1, "f4"))).splitlines() == [
        "kernel row_sums(a: float32[:, :], out: float32[:]):",
        "    shared tile: float32[4]",
        "    row: int64 = thread_id",
        "    acc: float32 = float32(0.0)",
        "    for k in range(0, a.shape[1], 1):",
        "        acc: float32 = (acc + (tile[row] * float32(2.0)))",
        "        tile[row] = a[row, k]",
        "    atomic_add(out[0], acc)",
    ]


def test_allocations_take_the_type_of_what_is_stored():
    def kernel(ctx, arrays):
        halves, counts, first, second = ctx.salloc(4), ctx.salloc(4), ctx.salloc(4), ctx.salloc(4)
        halves[0] = arrays["f16"][0]
        counts[0] = 0
        ctx.atomic_add(counts, 0, arrays["u8"][0])
        first[0] = arrays["f32"][0]
        for _ in range(3):
            second[0] = 0
            first, second = second, first

    dtypes = {x.label: x.variable.type.dtype for x in compiled(kernel, ARRAYS).allocations}
    assert dtypes == {"halves": "float16", "counts": "int32", "first": "float32", "second": "float32"}


def test_a_helper_called_twice_has_one_shared_array_and_two_local_ones():
    def helper(ctx):
        ctx.salloc(4)[0] = ctx.lalloc(4)[0] = 1

    def kernel(ctx):
        helper(ctx)
        helper(ctx)

    assert [x.space for x in compiled(kernel).allocations] == ["shared", "local", "local"]


def test_large_constants_and_mixed_signs_do_not_wrap():
    def kernel(ctx, small, large, out):
        best = 10**18
        for k in range(small.size):
            if small[k] < best:
                best = small[k]
        out[0] = best
        out[1] = (large[0] > small[0] - 9) + 2 * (large[0] > -1) + 4 * (small[0] < ctx.idx.global_id + 2**32)

    out = np.zeros(2, np.int64)
    launch(kernel, 1, 1, (np.array([7, 5], "i4"), np.array([3], "u8"), out), strict=True)
    assert out.tolist() == [5, 7]


def test_float_errors_give_inf_and_nan():
    def kernel(ctx, out):
        out[0], out[1], out[2], out[3] = math.exp(1000), math.sqrt(-1), 1.0 / 0, 7 // 0

    out = np.ones(4)
    launch(kernel, 1, 1, (out,), strict=True)
    np.testing.assert_array_equal(out, [np.inf, np.nan, np.inf, 0])


def test_an_augmented_store_reads_its_index_once():
    def kernel(ctx, where, out):
        out[where[0]] += 1

    assert launch(kernel, 1, 1, (np.zeros(1, "i4"), np.zeros(1))).io_report.global_loads == 2
