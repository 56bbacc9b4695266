BLOCK = 64  # a power of two


def matvec(ctx, inp, out):
    a, x = inp["a"], inp["x"]
    cols = a.shape[1]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    sums = ctx.salloc(BLOCK)

    # Most of the adding happens here, with no barrier and no idle thread.
    total = 0.0
    for col in range(tid, cols, BLOCK):
        total += a[row, col] * x[col]
    sums[tid] = total
    ctx.syncthreads()

    half = BLOCK // 2
    while half > 0:
        if tid < half:
            sums[tid] += sums[tid + half]
        ctx.syncthreads()
        half //= 2

    if tid == 0:
        out[row] = sums[0]
