import numpy as np
import pytest

from optimumai.kernels import ir, launch
from optimumai.kernels.ir.intrinsics import ATOMICS
from optimumai.kernels.ir.verifier import InvalidIR, verify
from tests.kernels.ir.handmade import (
    F32,
    F64,
    Handmade,
    T,
    array,
    element,
    expr,
    here,
    load,
    op,
    pointer,
    store,
)

A, K, X = array("a"), ir.Var("k", ir.INT64), ir.Var("x", F32)
ONE = ir.Const(np.float32(1), F32)


def loop(*body):
    return ir.For(K, expr(0), expr(4), expr(1), body, here())


BROKEN = {
    "memory gives and takes its own type": store(A, T, T),
    "both sides have one type": ir.Assign(X, T, here()),
    "a condition is a bool": ir.If(T, (), (), here()),
    "are int64": store(A, ONE, ONE),
    "one for each axis": ir.Assign(X, load(A, T, T), here()),
    "the value is of its type": store(A, T, ir.Const(1.0, F32)),
    "all its operands": ir.Assign(K, op("add", T), here()),
    "leaves the counter alone": loop(ir.Assign(K, T, here())),
    "`break` is outside any loop": ir.Break(here()),
    "only `return` leaves a helper": loop(ir.Call("f", (ir.Continue(here()),), here())),
    "nothing sets `x`": store(A, T, X),
    "`k` has two types": loop(ir.Assign(ir.Var("y", F64), ir.Var("k", F64), here())),
    "the array `a` is rebound": ir.Bind(A, A, here()),
    "a pointer has no shape": ir.Assign(K, ir.Extent(pointer(A, 0), 0), here()),
    "the axis exists": ir.Assign(K, ir.Stride(A, 1), here()),
    "only a shuffle names a lane": ir.Warp("shfl", here(), X, ONE),
    "a vote is on a bool": ir.Barrier("block", here(), "count", T, K),
    "`Atomic` on line": ir.Atomic(None, ATOMICS["add"], element(A, T), (T,), here()),
}


@pytest.mark.parametrize("rule", BROKEN)
def test_a_broken_rule_is_named(rule):
    with pytest.raises(InvalidIR, match=rule):
        verify(Handmade([A], BROKEN[rule]).kernel)


def test_a_front_end_is_verified_before_anything_runs():
    a = np.zeros(4, np.float32)
    with pytest.raises(InvalidIR):
        launch(Handmade([A], store(A, T, ONE), store(A, T, T)), 1, 4, (a,))
    assert not a.any()
    launch(Handmade([A], loop(store(A, T, ONE), ir.Break(here()))), 1, 4, (a,))
    assert a.all()
