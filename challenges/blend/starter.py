TILE = 16


def blend(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    rows, cols = out.shape
    row = ctx.idx.block.y * TILE + ctx.idx.thread.x
    col = ctx.idx.block.x * TILE + ctx.idx.thread.y
    if row < rows and col < cols:
        out[row, col] = (a[row, col] + b[row, col]) * 0.5
