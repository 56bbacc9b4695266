def scalar_add(ctx, inp, out):
    a, scalar = inp["a"], inp["scalar"]
    i = ctx.idx.global_id
    if i < out.size:  # the last block may have threads to spare
        out[i] = a[i] + scalar
