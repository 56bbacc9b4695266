import math

WARPS = 8
BLOCK = 32 * WARPS


def row_norms(ctx, inp, out):
    x = inp["x"]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    sums = ctx.salloc(BLOCK)
    squares = 0.0
    for col in range(tid, x.shape[1], BLOCK):
        value = x[row, col]
        squares += value * value
    sums[tid] = squares
    half = BLOCK // 2
    while half > 0:
        ctx.syncthreads()
        if tid < half:
            sums[tid] += sums[tid + half]
        half //= 2
    if tid == 0:
        out[row] = math.sqrt(sums[0])
