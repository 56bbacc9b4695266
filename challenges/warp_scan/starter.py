def warp_scan(ctx, inp, out):
    x = inp["x"]
    i, lane = ctx.idx.global_id, ctx.idx.lane_id
    value = x[i] if i < x.size else 0
    # TODO: add in the values of all the lanes before this one.
    if i < x.size:
        out[i] = value
