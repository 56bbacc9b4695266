"""A pointer takes the time of the indexing that it stands for."""

from collections import Counter

import pytest

from optimumai.kernels import ir, launch
from optimumai.kernels.geometry import Geometry
from optimumai.kernels.timing import Shape, estimate_launch
from optimumai.kernels.timing.estimating import run_sample
from optimumai.kernels.timing.machine.study import Study
from optimumai.kernels.timing.sampling.blocks import Sample
from tests.kernels.ir.handmade import F32, U8, T, expr, here, load, op, pointer, store
from tests.kernels.ir.pointer_kernels import (
    IS_ODD,
    KERNELS,
    OUT,
    OWN,
    A,
    B,
    K,
    P,
    Q,
    R,
    X,
    arguments,
    bind,
    branch,
    kernel,
    loop,
)

THREADS = 1 << 16
GLOBAL_ID = ir.Id("global_id")
ROWS = op("floordiv", ir.Extent(A, 0), THREADS)


def summing(value, *, before=(), each_round=()):
    add = ir.Assign(X, op("add", X, value), here())
    zero = ir.Assign(X, ir.Cast(expr(0), F32), here())
    return kernel(zero, *before, loop(ROWS, add, *each_round), store(OUT, GLOBAL_ID, X))


def issued(front_end, args):
    sample = Sample(Geometry.of(1, 32))
    counts = Counter()
    for block in Study(run_sample(front_end, args, sample)[0].kernel, sample).blocks:
        for it in block.instructions:
            counts[it.kind] += block.runs
    return counts


@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel_has_an_estimate(engine, name):
    run = launch(KERNELS[name], 1, 32, arguments(), engine=engine)
    estimate = run.estimate(level="cycle" if engine == "lockstep" else "analytical")
    assert estimate.launch_seconds < estimate.seconds < 1e-3 and estimate.dram_bytes


def test_a_pointer_that_walks_down_a_column_costs_what_an_index_does():
    own = op("mul", GLOBAL_ID, 4)
    ways = [
        summing(load(A, op("add", op("mul", K, THREADS), GLOBAL_ID))),
        summing(load(pointer(pointer(A, own, U8), 4 * THREADS), op("mul", op("sub", K, 1), THREADS))),
        summing(load(P, 0), before=[bind(P, pointer(A, own))], each_round=[bind(P, pointer(P, 4 * THREADS))]),
    ]
    shapes = Shape(THREADS * 60), Shape(1), Shape(THREADS)
    indexed, *others = (estimate_launch(way, THREADS // 256, 256, shapes) for way in ways)
    for estimate in others:
        assert estimate.dram_bytes == indexed.dram_bytes
        assert estimate.seconds == pytest.approx(indexed.seconds, rel=0.05)


def test_a_load_leaves_a_loop_only_if_its_pointer_stays_put():
    def loads(*each_round):
        before = bind(P, pointer(A, OWN)), bind(Q, pointer(B, OWN))
        shapes = Shape(THREADS * 50), Shape(32), Shape(32)
        return issued(summing(load(P, 0), before=before, each_round=each_round), shapes)["load"]

    assert (loads(), loads(bind(P, pointer(P, 128)))) == (1, 50)
    assert 2 < loads(bind(R, P), bind(P, Q), bind(Q, R)) < 50  # rounds that are unrolled together share two


def test_a_pointer_that_a_branch_chose_is_neither_of_its_sides():
    choose = branch(IS_ODD, bind(P, pointer(A, OWN)), bind(P, pointer(B, OWN)))
    total = op("add", load(P, 0), op("add", load(A, T), load(B, T)))
    counts = issued(kernel(choose, store(OUT, T, total)), arguments())
    assert (counts["load"], counts["branch"]) == (3, 0)
