def warp_prefix(ctx, value):
    """The sum over the lanes up to this one. The whole warp must call it."""
    for distance in (1, 2, 4, 8, 16):
        earlier = ctx.shfl_up(value, distance)
        if ctx.idx.lane_id >= distance:
            value += earlier
    return value


def compact(ctx, inp, out):
    x, count = inp["x"], inp["count"]
    i = ctx.idx.global_id
    value = x[i] if i < x.size else 0.0
    keep = value > 0
    # TODO: reserve room in out, and store the value there if it is kept.
