WARPS = 4


def warp_sums(ctx, inp, out):
    x = inp["x"]
    rows, cols = x.shape
    lane = ctx.idx.lane_id
    row = ctx.idx.block_id * WARPS + ctx.idx.warp_id
    # TODO: add up this lane's share of the row, then the 32 shares.
