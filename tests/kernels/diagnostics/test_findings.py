"""Findings are data, and say how the thread got there."""

import json
import pickle

import numpy as np
import pytest
from rich.console import Console

from optimumai import cuda
from optimumai.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32
from optimumai.kernels import KernelError, launch
from optimumai.report.terminal import findings_view
from tests.support import define, findings_of

HELPERS = """
def get(a, i):
    return a[i]

def put(a, i, value):
    a[i] = value

def pair(a, i):
    return sum([get(a, i + k) for k in (0, 1)])

def overrun(ctx, a, out):
    t = ctx.idx.thread_id
    first = pair(a, 0)
    out[t] = first + pair(a, t)

def reverse(ctx, a, out):
    t, tile = ctx.idx.thread_id, ctx.salloc(8)
    put(tile, t, a[t])
    out[t] = get(tile, 7 - t)

def unwritten(ctx, a, out):
    tile = ctx.salloc(8, np.float32)
    dropped = get(tile, 0)
    out[ctx.idx.thread_id] = get(tile, 1)
"""


def failure(name, engine):
    with pytest.raises(KernelError) as caught:
        launch(define(HELPERS, name), 1, 8, (np.arange(8.0), np.zeros(8)), engine=engine)
    return caught.value


def test_a_fault_in_a_helper_names_the_calls_that_reached_it(engine):
    error = failure("overrun", engine)
    (found,) = error.findings
    assert (found.line, found.column, found.access, found.code) == (2, 12, "load", "out_of_bounds")
    assert [(it.name, it.line, it.column) for it in found.callers] == [("get", 8, 17), ("pair", 13, 22)]
    assert "in `pair`, called on line 13: out[t] = first + pair(a, t)" in str(found)
    assert json.loads(json.dumps(found.to_dict()))["callers"][1]["line"] == 13
    assert pickle.loads(pickle.dumps(error)).findings == [found]
    console = Console(record=True, width=100)
    console.print(findings_view([found]))
    assert "called on line 13" in console.export_text() and "called on line 13" in error.run.to_html()


def test_a_race_between_helpers_is_mended_between_their_calls(engine):
    (race,) = failure("reverse", engine).findings
    assert [(it.access, it.line, it.callers[0].line) for it in race.parties] == [
        ("store", 5, 17),
        ("load", 2, 18),
    ]
    assert "after line 17" in race.hint and "before line 18" in race.hint
    assert "next round" not in race.action


def test_garbage_is_traced_to_the_call_whose_value_was_used(engine):
    (found,) = failure("unwritten", engine).findings
    assert (found.code, found.index, found.callers[0].line) == ("unwritten_cell", (1,), 23)


def test_a_mistake_in_a_helper_has_a_code_and_its_call():
    kernel = define("def scale(x):\n    return x * factor\ndef kernel(ctx, a):\n    a[0] = scale(a[0])")
    (found,) = findings_of(kernel, 1, 1, np.ones(1))
    assert (found.code, found.details, found.callers[0].line) == ("undefined_name", {"name": "factor"}, 4)


def test_our_own_device_functions_lead_back_to_the_learners_line():
    @cuda.jit
    def draw(states, out):
        out[0] = xoroshiro128p_uniform_float32(states, 5)

    with pytest.raises(KernelError) as caught:
        draw[1, 1](create_xoroshiro128p_states(2, seed=1), np.zeros(1))
    (caller,) = caught.value.findings[0].callers
    assert (caller.name, caller.file) == ("xoroshiro128p_uniform_float32", __file__)


def test_each_call_that_faults_is_named(engine):
    kernel = define(HELPERS + "def kernel(ctx, a):\n    x = get(a, 8)\n    a[0] = x + get(a, 9)")
    assert [
        (it.index, it.callers[0].line) for it in findings_of(kernel, 1, 1, np.ones(8), engine=engine)
    ] == [((8,), 25), ((9,), 26)]


def test_a_remedy_names_the_callers_file_and_never_a_helpers_return(engine):
    helpers = {name: define(HELPERS, name) for name in ("get", "put")}
    start = "def kernel(ctx, a):\n    t = ctx.idx.thread_id\n"
    apart = define(start + "    x = get(a, 7 - t)\n    put(a, t, x)", **helpers)
    together = define(start + "    put(a, t, get(a, 7 - t))", **helpers)
    (race,) = findings_of(apart, 1, 8, np.arange(8.0), engine=engine)
    assert f"after line 3 of {apart.__code__.co_filename}," in race.hint
    (race,) = findings_of(together, 1, 8, np.arange(8.0), engine=engine)
    assert race.hint.startswith("Read into a variable")
