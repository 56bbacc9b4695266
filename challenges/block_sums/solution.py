BLOCK = 128  # a power of two


def block_sums(ctx, inp, out):
    x = inp["x"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    sums = ctx.salloc(BLOCK)
    sums[tid] = x[i] if i < x.size else 0.0
    ctx.syncthreads()

    half = BLOCK // 2
    while half > 0:
        if tid < half:  # the lower half takes in the upper half
            sums[tid] += sums[tid + half]
        ctx.syncthreads()  # this round's sums are ready
        half //= 2

    if tid == 0:
        out[ctx.idx.block_id] = sums[0]
