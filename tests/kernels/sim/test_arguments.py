"""What a launch keeps of the caller's arrays, and for how long."""

import gc
import weakref

import numpy as np
import pytest

from optimumai.kernels import KernelError, launch
from optimumai.kernels.sim.memory.arguments import KEPT_INPUT_BYTES
from tests.support import findings_of


def show_first(ctx, x):
    print(x[0])


def swap(x):
    x[[5, 6]] = x[[6, 5]]


@pytest.mark.parametrize("change", [swap, lambda x: np.negative(x, out=x), lambda x: x[-1:].fill(0)])
def test_a_large_input_that_has_changed_is_not_replayed(change):
    x = np.arange(KEPT_INPUT_BYTES // 8 + 2, dtype=np.float64)
    run = launch(show_first, 1, 1, (x,), echo=False)
    assert run.replay().output == run.output
    change(x)
    with pytest.raises(ValueError, match="`x` has changed since the launch"):
        run.replay()


def test_a_large_input_with_gaps_is_replayed_as_it_was():
    x = np.ones(KEPT_INPUT_BYTES // 4 + 4)[::2]
    run = launch(show_first, 1, 1, (x,), echo=False)
    x.base[:] = 0
    assert run.replay().output == "1.0\n"


@pytest.mark.parametrize("engine", ["lockstep", "threads"])
@pytest.mark.parametrize("size", [64, 63])
def test_a_launch_lets_go_of_its_arrays_without_a_collection(engine, size):
    def kernel(ctx, out):
        out[ctx.idx.global_id] = 1
        ctx.syncthreads()

    findings_of(kernel, 2, 32, np.zeros(size), engine=engine)
    gc.disable()
    try:
        out = np.zeros(size)
        findings_of(kernel, 2, 32, out, engine=engine)
        alive = weakref.ref(out)
        del out
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("given", [[0.0, 0.0], [[0.0, 0.0]]])
def test_a_store_to_a_python_list_is_refused_and_not_lost(given):
    def flat(ctx, out):
        out[0] = out[1]

    def nested(ctx, out):
        row = out[0]
        row[0] += 1

    with pytest.raises(KernelError, match="is a Python list"):
        launch(nested if len(given) == 1 else flat, 1, 1, (given,))
