"""The grader takes a kernel in any language, and keeps each case's launches as an execution."""

import numpy as np
import pytest

from optimumai.kernels import KernelWorkbench, check, ir
from optimumai.kernels.grading import GradingFailed
from tests.kernels.ir.handmade import Handmade, array, here, load, op, store

A, B, OUT = map(array, ("a", "b", "out"))
THREAD = ir.Id("global_id")
SHAPES = {"a": "float32[n]", "b": "float32[n]"}, "float32[n]"


def elementwise(name, guarded=True):
    body = store(OUT, THREAD, op(name, load(A, THREAD), load(B, THREAD)))
    guard = ir.If(op("lt", THREAD, ir.Extent(OUT, None)), (body,), (), here())
    return Handmade((A, B, OUT), guard if guarded else body)


def submit(kernel, **launch):
    return KernelWorkbench().submit("vector_add", kernel, seed=1, **launch)


def test_any_front_end_is_given_the_inputs_in_turn_and_measured_against_par():
    result = submit(elementwise("add"))
    assert result.score == 1 and result.par
    assert result.execution.launches == 1 and result.run is result.execution.largest
    assert result.io_report.global_loads == result.execution.totals.global_loads == 2048
    assert "score 100%" in result.to_html()


def test_its_failures_are_shrunk_and_explained():
    assert submit(elementwise("sub")).reasons[0] == "mismatch"
    failure = submit(elementwise("add", guarded=False)).failure
    assert (failure.fault, failure.case.sizes) == ("out_of_bounds", {"n": 1})
    assert failure.execution.failures == 1 and failure.run.failed


def test_check_takes_it_for_a_kernel():
    assert check(elementwise("add"), np.add, *SHAPES).challenge == "handmade"
    with pytest.raises(GradingFailed, match="Wrong answer"):
        check(elementwise("sub"), np.add, *SHAPES)


def test_a_launch_that_is_refused_is_a_failure_of_the_execution():
    result = submit(elementwise("add"), block=4096)
    assert result.reasons[0] == "invalid_launch" and result.failure.execution.failures == 1
    assert result.run is None and result.io_report is None


def test_numbas_own_kernel_takes_the_inputs_in_turn():
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def add(a, b, out):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = a[i] + b[i]

    assert submit(add).score == 1 and check(add, np.add, *SHAPES)
