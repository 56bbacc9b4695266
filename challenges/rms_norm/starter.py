import math

WARPS = 4
BLOCK = 32 * WARPS
EPS = 1e-5


def warp_sum(ctx, value):
    """The sum over a warp, in every lane. The whole warp must call it."""
    for distance in (16, 8, 4, 2, 1):
        value += ctx.shfl_xor(value, distance)
    return value


def block_sum(ctx, value):
    """The sum over a block, in every thread. All of them must call it."""
    partial = ctx.salloc(WARPS)
    value = warp_sum(ctx, value)
    if ctx.idx.lane_id == 0:
        partial[ctx.idx.warp_id] = value
    ctx.syncthreads()
    total = partial[0]
    for warp in range(1, WARPS):
        total += partial[warp]
    ctx.syncthreads()  # so that a second call may reuse the array
    return total


def rms_norm(ctx, inp, out):
    x, gain = inp["x"], inp["gain"]
    cols = x.shape[1]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    # TODO: find the row's mean square together, then scale the row.
