BLOCK = 64  # a power of two


def matvec(ctx, inp, out):
    a, x = inp["a"], inp["x"]
    cols = a.shape[1]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    sums = ctx.salloc(BLOCK)

    total = 0.0
    for start in range(0, cols, BLOCK):
        col = start + tid
        sums[tid] = a[row, col] * x[col] if col < cols else 0.0
        ctx.syncthreads()
        half = BLOCK // 2
        while half > 0:
            if tid < half:
                sums[tid] += sums[tid + half]
            ctx.syncthreads()
            half //= 2
        if tid == 0:
            total += sums[0]

    if tid == 0:
        out[row] = total
