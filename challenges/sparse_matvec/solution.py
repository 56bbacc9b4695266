WARPS = 4


def warp_sum(ctx, value):
    """The sum over a warp, in every lane. The whole warp must call it."""
    for distance in (16, 8, 4, 2, 1):
        value += ctx.shfl_xor(value, distance)
    return value


def sparse_matvec(ctx, inp, out):
    starts, columns = inp["starts"], inp["columns"]
    entries, x = inp["entries"], inp["x"]
    lane = ctx.idx.lane_id
    row = ctx.idx.block_id * WARPS + ctx.idx.warp_id
    if row < out.size:
        first, end = starts[row], starts[row + 1]
        total = 0.0
        for j in range(first + lane, end, 32):
            total += entries[j] * x[columns[j]]
        # Lanes leave the loop at different times, and meet again here.
        total = warp_sum(ctx, total)
        if lane == 0:
            out[row] = total
