WARPS = 4


def warp_sum(ctx, value):
    """The sum over a warp, in every lane. The whole warp must call it."""
    for distance in (16, 8, 4, 2, 1):
        value += ctx.shfl_xor(value, distance)
    return value


def warp_sums(ctx, inp, out):
    x = inp["x"]
    rows, cols = x.shape
    lane = ctx.idx.lane_id
    row = ctx.idx.block_id * WARPS + ctx.idx.warp_id
    if row < rows:  # the same for a whole warp
        total = 0.0
        for col in range(lane, cols, 32):
            total += x[row, col]
        total = warp_sum(ctx, total)  # every lane, with or without a column
        if lane == 0:
            out[row] = total
