def column_sums(ctx, inp, out):
    x = inp["x"]
    rows, cols = x.shape
    col = ctx.idx.global_id
    if col < cols:
        total = 0.0
        # The warp moves down together, reading neighbours in each row.
        for row in range(rows):
            total += x[row, col]
        out[col] = total
