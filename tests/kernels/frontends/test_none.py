"""A name that is None on only some paths is outside the language: plain Python runs the kernel."""

import numpy as np
import pytest

from optimumai.kernels import launch


def number_or_none(i):
    if i < 2:
        return None
    return i


def pair_or_nothing(i):  # noqa: RET503
    if i >= 2:
        return i, 0


def is_none(ctx, out):
    j = number_or_none(ctx.idx.thread_id)
    out[ctx.idx.thread_id] = 7 if j is None else j


def equals_none(ctx, out):
    pair = pair_or_nothing(ctx.idx.thread_id)
    out[ctx.idx.thread_id] = pair[0] if pair != None else 7  # noqa: E711


def none_from_the_last_round(ctx, out):
    j = 0
    for _ in range(2):
        out[ctx.idx.thread_id] = 7 if j is None else j
        j = number_or_none(ctx.idx.thread_id)


def best_so_far(ctx, out):
    i, best = ctx.idx.thread_id, None
    for k in range(i + 1):
        if best is None or k > best:
            best = k
    out[i] = best * 1 if i >= 2 else 7


def previous_item(ctx, out):
    i, previous = ctx.idx.thread_id, None
    for k in range(2):
        if k > 0:
            out[i] = previous + 1 if i >= 2 else 7
        previous = i - 1


@pytest.mark.parametrize(
    "kernel", [is_none, equals_none, none_from_the_last_round, best_so_far, previous_item]
)
def test_none_on_some_paths_gives_pythons_result(kernel):
    out = np.zeros(4)
    run = launch(kernel, 1, 4, (out,))
    assert out.tolist() == [7, 7, 2, 3] and [finding.kind for finding in run.findings] == ["unsupported"]


def test_an_optional_array_is_still_decided_at_launch():
    def kernel(ctx, bias, out):
        j = number_or_none(ctx.idx.thread_id + 2)
        out[0] = j if bias is None else j + bias[0]

    for bias, expected in ((None, 2), (np.ones(1), 3)):
        out = np.zeros(1)
        launch(kernel, 1, 1, (bias, out), engine="lockstep")
        assert out[0] == expected
