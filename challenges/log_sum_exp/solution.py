import math

WARPS = 4


def warp_sum(ctx, value):
    """The sum over a warp, in every lane. The whole warp must call it."""
    for distance in (16, 8, 4, 2, 1):
        value += ctx.shfl_xor(value, distance)
    return value


def warp_max(ctx, value):
    """The maximum over a warp, in every lane. The whole warp must call it."""
    for distance in (16, 8, 4, 2, 1):
        value = max(value, ctx.shfl_xor(value, distance))
    return value


def log_sum_exp(ctx, inp, out):
    x = inp["x"]
    rows, cols = x.shape
    lane = ctx.idx.lane_id
    row = ctx.idx.block_id * WARPS + ctx.idx.warp_id
    if row < rows:
        peak = -math.inf
        for col in range(lane, cols, 32):
            peak = max(peak, x[row, col])
        peak = warp_max(ctx, peak)

        # The largest term is now 1, so the sum is between 1 and cols.
        total = 0.0
        for col in range(lane, cols, 32):
            total += math.exp(x[row, col] - peak)
        total = warp_sum(ctx, total)
        if lane == 0:
            out[row] = peak + math.log(total)
