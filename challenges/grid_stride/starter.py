def grid_stride(ctx, inp, out):
    alpha, x, y = inp["alpha"], inp["x"], inp["y"]
    i = ctx.idx.global_id
    # TODO: this covers only as many elements as there are threads. Cover them all.
    if i < out.size:
        out[i] = alpha * x[i] + y[i]
