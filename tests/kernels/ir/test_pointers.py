"""A pointer is an allocation and a byte offset."""

import numpy as np
import pytest

from optimumai import cuda
from optimumai.kernels import ir, launch
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.sim import Observer
from tests.kernels.ir.handmade import (
    F32,
    F64,
    U8,
    Handmade,
    T,
    array,
    expr,
    here,
    load,
    op,
    pointer,
    pointer_type,
    store,
)  # fmt: skip
from tests.support import errors_of, findings_of

A, OUT, P = array("a"), array("out"), ir.ArrayVar("p", pointer_type())


def arrays(n=64):
    return np.arange(n, dtype=np.float32), np.zeros(n, np.float32)


def test_a_negative_index_is_right_inside_the_allocation(engine):
    a, out = arrays()
    one_past = ir.Bind(P, pointer(A, op("mul", op("add", T, 1), 4)), here())
    run = launch(Handmade([A, OUT], one_past, store(OUT, T, load(P, -1))), 1, 64, (a, out), engine=engine)
    assert not run.findings and np.array_equal(out, a)
    assert run.io_report.global_load_sectors == 8


@pytest.mark.parametrize(("offset", "thread", "index"), [(4, 63, 64), (-4, 0, -1), (2**62, 0, 2**60)])
def test_an_access_outside_the_allocation_is_a_finding(engine, offset, thread, index):
    kernel = Handmade([A, OUT], store(OUT, T, load(pointer(A, offset), T)))
    (found,) = findings_of(kernel, 1, 64, *arrays(), engine=engine)
    assert (found.kind, found.code, found.array) == ("out_of_bounds", "outside_allocation", "a")
    assert (found.thread, found.index) == (thread, (index,))


def test_an_index_that_would_overflow_the_address_is_outside(engine):
    kernel = Handmade([A, OUT], store(OUT, T, load(pointer(A, 0), op("add", T, 2**62))))
    (found,) = findings_of(kernel, 1, 64, *arrays(), engine=engine)
    assert (found.code, found.index, found.count) == ("outside_allocation", (2**62,), 64)


def test_a_view_with_axes_cannot_leave_its_allocation(engine):
    longer = ir.Restride(A, expr(0), (expr(65),), (expr(4),), A.type)
    kernel = Handmade([A, OUT], store(OUT, T, load(longer, op("add", T, 1))))
    (found,) = findings_of(kernel, 1, 64, *arrays(), engine=engine)
    assert (found.code, found.thread, found.count) == ("outside_allocation", 63, 1)


@pytest.mark.parametrize("rounds", [8, 9])
def test_a_loop_that_walks_off_the_end_is_caught_in_its_last_round(engine, rounds):
    k = ir.Var("k", ir.INT64)
    body = (store(OUT, T, load(pointer(A, 0), op("add", op("mul", k, 8), T))),)
    kernel = Handmade([A, OUT], ir.For(k, expr(0), expr(rounds), expr(1), body, here()))
    found = findings_of(kernel, 1, 8, *arrays(), engine=engine)
    assert [(it.index, it.count) for it in found] == [((64,), 8)] * (rounds - 8)


def test_a_pointer_that_stays_put_is_planned_once():
    class Patterns(Observer):
        seen = 0

        def access(self, access):
            self.seen += access.site.kind == "load"

    k, patterns = ir.Var("k", ir.INT64), Patterns()
    body = (store(OUT, T, load(pointer(A, 16), op("add", k, T))),)
    kernel = Handmade([A, OUT], ir.For(k, expr(-4), expr(40), expr(1), body, here()))
    launch(kernel, 1, 8, arrays(), observers=[patterns])
    assert patterns.seen == 1


def test_a_pointer_moves_and_changes_type(engine):
    a, out = arrays()
    k, as_bytes = ir.Var("k", ir.INT64), pointer(pointer(P, 1, U8), 3, F32)
    step = ir.For(k, expr(0), expr(3), expr(1), (ir.Bind(P, as_bytes, here()),), here())
    kernel = Handmade(
        [A, OUT], ir.Bind(P, pointer(A, op("mul", T, 4)), here()), step, store(OUT, T, load(P, 0))
    )
    launch(kernel, 1, 61, (a, out), engine=engine)
    assert np.array_equal(out[:61], a[3:])


@pytest.mark.parametrize(("offset", "dtype", "count"), [(2, F32, 8), (4, F64, 8), (op("mul", T, 4), F64, 4)])
def test_a_misaligned_pointer_is_a_finding(engine, offset, dtype, count):
    kernel = Handmade([A, OUT], store(OUT, T, ir.Cast(load(pointer(A, offset, dtype), T), F32)))
    (found,) = findings_of(kernel, 1, 8, *arrays(), engine=engine)
    assert (found.kind, found.code, found.count) == ("out_of_bounds", "misaligned", count)


def test_two_threads_race_through_a_pointer_into_shared_memory(engine):
    tile = array("tile")
    shared = ir.Allocation(tile, "tile", "shared", (33,), Span("handmade", 1))
    body = store(tile, T, load(A, T)), store(OUT, T, load(pointer(tile, 4), T))
    found = errors_of(Handmade([A, OUT], *body, allocations=(shared,)), 1, 32, *arrays(), engine=engine)
    assert "race" in {it.kind for it in found}


@cuda.jit
def widened(a, out, start):
    out[0] = a[start : start + 4].view(np.float64)[1]


@cuda.jit
def carved(out, start):
    pool = cuda.shared.array(0, np.float32)
    doubles = pool[start : start + 2].view(np.float64)
    doubles[0] = 1
    out[0] = doubles[0]


@pytest.mark.parametrize("start", [1, 2])
def test_a_misaligned_view_is_a_finding(engine, start):
    a, out = np.arange(8, dtype=np.float32), np.zeros(1)
    in_global = findings_of(widened, 1, 1, a, out, start, engine=engine)
    assert start % 2 or out[0] == a[2:6].view(np.float64)[1]
    in_shared = findings_of(carved, 1, 1, out, start, engine=engine, shared_bytes=64)
    assert (
        {it.code for it in in_global}
        == {it.code for it in in_shared}
        == ({"misaligned"} if start % 2 else set())
    )
    assert all("4 bytes past a multiple of 8" in it.action for it in in_global + in_shared)


def first(ctx, a, out):
    out[0] = a[0]


def test_so_is_one_made_on_the_host_but_not_a_field_of_a_packed_record(engine):
    (found,) = findings_of(
        first, 1, 1, np.zeros(8, np.float32)[1:5].view(np.float64), np.zeros(1), engine=engine
    )
    assert found.code == "misaligned"
    records, out = np.array([(1, 2.5), (3, 4.5)], [("tag", "u1"), ("x", "f8")]), np.zeros(1)
    assert not findings_of(first, 1, 1, records["x"], out, engine=engine) and out[0] == 2.5


def test_an_owner_that_hides_its_history_gives_no_false_alarm(engine):
    field = np.zeros(36, np.uint8).view([("tag", "u1"), ("x", "f8")])["x"]
    lent = np.from_dlpack(np.zeros(16, np.float32)[1:])[1:9].view(np.float64)
    for given in (field, lent):
        assert not findings_of(first, 1, 1, given, np.zeros(1), engine=engine)


@cuda.jit
def previous_row(a, out):
    row = a[cuda.threadIdx.x - 1]
    out[cuda.threadIdx.x] = row[1:][0]


def test_both_engines_warn_of_a_row_index_that_wraps(engine):
    a, out = np.arange(8.0).reshape(4, 2), np.zeros(4)
    (found,) = findings_of(previous_row, 1, 4, a, out, engine=engine)
    assert (found.code, found.severity, found.index) == ("negative_index", "warning", (-1, 0))
    assert out.tolist() == [7, 1, 3, 5]
