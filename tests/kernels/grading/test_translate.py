import pytest

from optimumai.kernels.grading import ChallengeError
from optimumai.kernels.grading.challenges.translate import prose_to_cuda, to_cuda

CTX = """\
import math

N = 32


def lane_sum(ctx, value):
    return value + ctx.shfl_xor(value, 1)  # é, then ctx.syncthreads()


def kernel(ctx, inp, out):
    x = inp["x"]
    tile = ctx.salloc((N, N + 1))
    low = -math.inf if N else 0.5
    ctx.gstore(out, ctx.idx.global_id, lane_sum(ctx, ctx.gload(x, ctx.idx.thread.y)) * inp["scale"])
"""
CUDA = """\
import math

import numpy as np

from optimumai import cuda

N = 32
TILE_SHAPE = (N, N + 1)


@cuda.jit(device=True)
def lane_sum(value):
    return value + cuda.shfl_xor_sync(0xFFFFFFFF, value, 1)  # é, then cuda.syncthreads()


@cuda.jit
def kernel(x, scale, out):
    tile = cuda.shared.array(TILE_SHAPE, np.float32)
    low = np.float32(-math.inf) if N else np.float32(0.5)
    out[cuda.grid(1)] = lane_sum(x[cuda.threadIdx.y]) * scale
"""


def test_a_translation_reads_as_if_written_in_the_dialect():
    assert to_cuda(CTX, "kernel", ["x", "scale"]) == CUDA


def test_what_has_no_counterpart_is_refused():
    with pytest.raises(ChallengeError, match="gload4"):
        to_cuda(CTX.replace("ctx.gload(", "ctx.gload4("), "kernel", ["x", "scale"])


def test_code_quoted_in_prose_is_translated():
    hint = 'Read `inp["a"][ctx.idx.global_id]`, then call `ctx.syncthreads()` (once).'
    assert prose_to_cuda(hint) == "Read `a[cuda.grid(1)]`, then call `cuda.syncthreads()` (once)."
