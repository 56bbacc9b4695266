"""What C does with pointers, as kernels `(a, b, out)` for one warp."""

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.ir.intrinsics import ATOMICS
from tests.kernels.ir.handmade import (
    F32,
    F64,
    U8,
    Handmade,
    T,
    array,
    element,
    expr,
    here,
    load,
    op,
    pointer,
    pointer_type,
    store,
)

A, B, OUT, TILE, MINE = map(array, ("a", "b", "out", "tile", "mine"))
P, Q, R = (ir.ArrayVar(name, pointer_type()) for name in "pqr")
K, X, Y = ir.Var("k", ir.INT64), ir.Var("x", F32), ir.Var("y", F32)
OWN = op("mul", T, 4)  # the byte offset of each thread's float
IS_ODD = op("eq", op("mod", T, 2), 1)


def arguments(skipped=0):
    a = np.arange(256 + skipped, dtype=np.float32)[skipped:]
    return a, -np.arange(256, dtype=np.float32), np.zeros(256, np.float32)


def kernel(*body, allocations=()):
    return Handmade([A, B, OUT], *body, allocations=allocations)


def bind(target, value):
    return ir.Bind(target, value, here())


def loop(rounds, *body):
    return ir.For(K, expr(0), expr(rounds), expr(1), body, here())


def branch(condition, then, otherwise=None):
    return ir.If(condition, (then,), (otherwise,) if otherwise else (), here())


def add_to_out(value):
    return store(OUT, T, op("add", load(OUT, T), value))


def allocation(variable, space, *shape):
    return (ir.Allocation(variable, variable.name, space, shape, here()),)


GRID, ROW = array("grid", ndim=2), array("row")
KERNELS = {
    "negative index": kernel(bind(P, pointer(A, op("mul", op("add", T, 1), 4))), store(OUT, T, load(P, -1))),
    "backwards": kernel(store(OUT, T, load(pointer(pointer(A, 400), op("neg", OWN)), op("sub", 3, T)))),
    "casts": kernel(
        bind(P, pointer(A, OWN)),
        loop(3, bind(P, pointer(pointer(P, 1, U8), 3))),
        store(OUT, T, load(P, -2)),
        add_to_out(ir.Cast(load(pointer(B, op("add", OWN, 3), U8), 0), F32)),
        store(pointer(OUT, 256, F64), T, load(pointer(A, 16, F64), op("sub", T, 1))),
    ),
    "stepped in a loop": kernel(
        bind(P, pointer(A, OWN)),
        loop(op("add", op("mod", T, 3), 4), bind(P, pointer(P, 128)), add_to_out(load(P, -32))),
    ),
    "kept while its offset changes": kernel(
        ir.Assign(K, OWN, here()),
        bind(P, pointer(A, K)),
        bind(Q, P),
        ir.Assign(K, expr(0), here()),
        store(OUT, T, op("add", load(P, K), load(Q, 1))),
    ),
    "chosen by a branch": kernel(
        branch(IS_ODD, bind(P, pointer(A, OWN)), bind(P, pointer(B, 8))), store(OUT, T, load(P, -1))
    ),
    "swapped in a loop": kernel(
        bind(P, pointer(A, OWN)),
        bind(Q, pointer(OUT, OWN)),
        loop(
            ir.Extent(B, 0),
            store(Q, 0, op("add", load(P, 0), load(B, K))),
            bind(R, P),
            bind(P, Q),
            bind(Q, R),
        ),
    ),
    "into shared or global memory": kernel(
        store(pointer(TILE, OWN), 0, load(B, T)),
        ir.Barrier("block", here()),
        branch(IS_ODD, bind(P, pointer(A, 128)), bind(P, pointer(TILE, 128))),
        store(OUT, T, load(P, op("sub", -1, T))),
        branch(IS_ODD, bind(Q, pointer(TILE, 0)), bind(Q, pointer(A, 0))),
        add_to_out(load(Q, T)),
        allocations=allocation(TILE, "shared", 32),
    ),
    "into a local array": kernel(
        loop(4, store(MINE, K, load(A, op("add", T, K)))),
        store(OUT, T, load(pointer(MINE, 16), op("sub", -1, op("mod", T, 4)))),
        allocations=allocation(MINE, "local", 4),
    ),
    "vectors and atomics": kernel(
        ir.VectorLoad((X, Y), element(pointer(A, op("mul", T, 8)), 2), here()),
        ir.VectorStore(element(pointer(OUT, op("mul", op("add", T, 1), 8)), -2), (Y, X), here()),
        ir.Atomic(None, ATOMICS["add"], element(pointer(OUT, 404), -1), (X,), here()),
        ir.Atomic(None, ATOMICS["max"], element(pointer(OUT, 408), -1), (Y,), here()),
    ),
    "from a view and back": kernel(
        bind(
            GRID,
            ir.Restride(
                pointer(A, op("add", OWN, 1), U8), expr(3), (expr(4), expr(8)), (expr(32), expr(4)), GRID.type
            ),
        ),
        bind(ROW, ir.Slice(GRID, (expr(2), ir.Cut(expr(1), expr(3), expr(2))), ROW.type)),
        store(OUT, T, op("add", load(ROW, 2), load(pointer(ROW, 4), -3))),
    ),
}
REALIGNED = kernel(store(OUT, T, ir.Cast(load(pointer(A, 4, F64), T), F32)))
BEFORE_THE_START = kernel(bind(P, pointer(A, 0)), store(OUT, T, load(P, op("sub", T, 32))))
