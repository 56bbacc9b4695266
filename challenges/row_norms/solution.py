import math

WARPS = 8
BLOCK = 32 * WARPS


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


def row_norms(ctx, inp, out):
    x = inp["x"]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    squares = 0.0
    for col in range(tid, x.shape[1], BLOCK):
        value = x[row, col]
        squares += value * value
    total = block_sum(ctx, squares)
    if tid == 0:
        out[row] = math.sqrt(total)
