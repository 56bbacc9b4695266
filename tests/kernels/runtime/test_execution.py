import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

from optimumai import cuda
from optimumai.kernels import KernelError, KernelWorkbench
from optimumai.kernels.runtime.execution import Execution
from tests.kernels.ir.handmade import Handmade, T, array, load, store


def double(ctx, a):
    a[ctx.idx.global_id] *= 2


def all_write_one(ctx, a):
    a[0] = 1


def test_counters_are_summed_and_findings_merged_over_any_front_end():
    execution, a = Execution(), np.ones(64, np.float32)
    small, large = (execution.launch(double, blocks, 32, (a,)) for blocks in (1, 2))
    repeats = [execution.launch(all_write_one, 1, 32, (a,)).findings[0].count for _ in range(2)]
    execution.launch(Handmade([x := array("x")], store(x, T, load(x, T))), 1, 8, (a,))
    assert [(it.name, it.launches) for it in execution.kernels] == [
        ("double", 2),
        ("all_write_one", 2),
        ("handmade", 1),
    ]
    assert execution.kernels[0].totals.flops == small.io_report.flops + large.io_report.flops == 96
    assert execution.kernels[0].largest is large
    assert (execution.launches, execution.totals.global_stores) == (5, 96 + 64 + 8)
    assert [(it.code, it.count) for it in execution.findings] == [("same_value", sum(repeats))]


def test_a_failure_is_recorded_and_raised():
    execution, a = Execution(), np.ones(32)
    execution.launch(all_write_one, 1, 32, (a,))
    with pytest.raises(KernelError) as caught:
        execution.launch(double, 2, 32, (a,))
    assert (execution.launches, execution.failures, execution.totals.flops) == (2, 1, 0)
    assert [it.severity for it in execution.findings] == ["error", "warning"]
    assert execution.telling_run is caught.value.run


def test_it_hears_of_numba_launches_and_need_keep_no_run():
    @cuda.jit
    def clear(a):
        a[cuda.grid(1)] = 0

    execution = Execution(keeps_runs=False)
    run = weakref.ref(execution.launch(double, 1, 4, (np.ones(4),)))
    with cuda.settings(on_launch=execution.record):
        clear[1, 4](np.ones(4))
    gc.collect()
    assert run() is None and execution.totals.global_stores == 8


def test_the_largest_launch_is_kept_wherever_it_comes():
    def fill(ctx, a):
        a[ctx.idx.global_id] = 1

    execution = Execution()
    runs = [execution.launch(fill, blocks, 32, (np.zeros(256),)) for blocks in (1, 8, 2)]
    assert execution.largest is runs[1]


def add(ctx, inp, out):
    if (i := ctx.idx.global_id) < out.size:
        out[i] = inp["a"][i] + inp["b"][i]


def test_a_graded_result_can_be_pickled_and_copied():
    result = KernelWorkbench().submit("vector_add", add)
    for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert twin.feedback == result.feedback and twin.execution.totals == result.execution.totals
