def grid_stride(ctx, inp, out):
    alpha, x, y = inp["alpha"], inp["x"], inp["y"]
    threads = ctx.idx.block_size * ctx.idx.grid_size
    # In each turn the grid covers one unbroken stretch. The range's end is the guard.
    for i in range(ctx.idx.global_id, out.size, threads):
        out[i] = alpha * x[i] + y[i]
