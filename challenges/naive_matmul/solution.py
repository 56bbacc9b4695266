def naive_matmul(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    batch, m, k = a.shape
    n = b.shape[2]
    cell = ctx.idx.global_id
    if cell < batch * m * n:
        # col changes fastest, as it does in memory.
        p, row, col = cell // (m * n), cell // n % m, cell % n
        acc = 0.0
        for i in range(k):
            acc += a[p, row, i] * b[p, i, col]
        out[p, row, col] = acc
