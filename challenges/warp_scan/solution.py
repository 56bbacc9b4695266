def warp_prefix(ctx, value):
    """The sum over the lanes up to this one. The whole warp must call it."""
    for distance in (1, 2, 4, 8, 16):
        earlier = ctx.shfl_up(value, distance)
        if ctx.idx.lane_id >= distance:
            value += earlier
    return value


def warp_scan(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    # Threads past the end still take part in the shuffles.
    total = warp_prefix(ctx, x[i] if i < x.size else 0)
    if i < x.size:
        out[i] = total
