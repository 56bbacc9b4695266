def square(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    if i < out.size:
        value = x[i]
        out[i] = value * value
