from dataclasses import dataclass

import numpy as np
import pytest

from optimumai.kernels import KernelError, timing
from optimumai.kernels.runtime.device import Device
from optimumai.kernels.runtime.execution import Execution
from optimumai.kernels.runtime.plan import PlanEstimate, PlannedLaunch, run_plan


@dataclass(frozen=True)
class Named:
    name: int
    shape: tuple = (64,)
    dtype: np.dtype = np.dtype(np.float32)


def double(ctx, source, target):
    target[ctx.idx.global_id] = 2 * source[ctx.idx.global_id]


CHAIN = [PlannedLaunch(double, 2, 32, (Named(k), Named(k + 1))) for k in range(5)]
GIVEN = {Named(0): np.ones(64, np.float32)}


def test_it_gives_the_results_and_holds_an_intermediate_only_while_it_is_needed():
    execution, in_use = Execution(Device(), keeps_runs=False), set()
    early, last = run_plan(
        CHAIN,
        execution,
        GIVEN,
        [Named(1), Named(5)],
        progress=lambda *_: in_use.add(execution.device.bytes_in_use),
    )
    assert set(early) == {2} and set(last) == {32} and execution.launches == 5
    assert max(in_use) == 3 * last.nbytes


def test_a_buffer_that_nothing_filled_is_uninitialized():
    with pytest.raises(KernelError) as caught:
        run_plan(CHAIN, Execution(Device()), {}, [Named(5)])
    assert caught.value.findings[0].kind == "uninitialized"


def test_its_estimate_is_the_sum_over_its_launches():
    one = timing.estimate_launch(double, 2, 32, [timing.Shape(64), timing.Shape(64)], "t4")
    total = PlanEstimate.of(CHAIN, "t4", "analytical")
    assert total.kernels == [("double", one)] * 5
    assert (total.launches, total.bytes, total.l2_bytes) == (5, 5 * one.dram_bytes, 5 * one.l2_bytes)
    assert (total.flops, total.cycles) == (5 * one.flops, 5 * one.cycles)
    assert total.seconds == pytest.approx(5 * one.seconds)


def test_one_launch_may_stand_in_a_plan_twice():
    (result,) = run_plan(CHAIN[:2] + CHAIN[1:2], Execution(Device()), GIVEN, [Named(2)])
    assert set(result) == {4}
