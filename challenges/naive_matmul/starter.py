def naive_matmul(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    batch, m, k = a.shape
    n = b.shape[2]
    cell = ctx.idx.global_id
    # TODO: work out which cell of out this is, and compute it.
