import math

BLOCK = 256  # a power of two


def block_minima(ctx, inp, out):
    x = inp["x"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    least = ctx.salloc(BLOCK)
    least[tid] = x[i] if i < x.size else math.inf
    ctx.syncthreads()

    gap = 1
    while gap < BLOCK:
        if tid % (2 * gap) == 0:
            least[tid] = min(least[tid], least[tid + gap])
        ctx.syncthreads()
        gap *= 2

    if tid == 0:
        out[ctx.idx.block_id] = least[0]
