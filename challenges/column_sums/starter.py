def column_sums(ctx, inp, out):
    x = inp["x"]
    rows, cols = x.shape
    col = ctx.idx.global_id
    # TODO: if this column exists, add it up and store the sum.
