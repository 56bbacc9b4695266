def matmul(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    m, k = a.shape
    n = b.shape[1]
    row = ctx.idx.block.y * ctx.idx.block_dim.y + ctx.idx.thread.y
    col = ctx.idx.block.x * ctx.idx.block_dim.x + ctx.idx.thread.x
    if row < m and col < n:
        acc = 0.0
        for i in range(k):
            acc += a[row, i] * b[i, col]  # two global loads for every product
        out[row, col] = acc
