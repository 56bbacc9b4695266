import numpy as np

WARPS = 8


def warp_prefix(ctx, value):
    """The sum over the lanes up to this one. The whole warp must call it."""
    for distance in (1, 2, 4, 8, 16):
        earlier = ctx.shfl_up(value, distance)
        if ctx.idx.lane_id >= distance:
            value += earlier
    return value


def block_scan(ctx, inp, out):
    lengths = inp["lengths"]
    cols = lengths.shape[1]
    row, col, warp = ctx.idx.block_id, ctx.idx.thread_id, ctx.idx.warp_id
    totals = ctx.salloc(WARPS, np.int32)
    length = lengths[row, col] if col < cols else 0
    # TODO: scan each warp, then add on what the earlier warps hold.
