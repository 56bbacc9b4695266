def differences(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    if i < out.size:
        out[i] = x[i] - x[i - 1]
