import math

WARPS = 8
BLOCK = 32 * WARPS


def warp_sum(ctx, value):
    """The sum over a warp, in every lane. The whole warp must call it."""
    for distance in (16, 8, 4, 2, 1):
        value += ctx.shfl_xor(value, distance)
    return value


def row_norms(ctx, inp, out):
    x = inp["x"]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    # TODO: add up the squares: in each thread, each warp, then the block.
