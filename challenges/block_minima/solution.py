import math

BLOCK = 256  # a power of two


def block_minima(ctx, inp, out):
    x = inp["x"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    least = ctx.salloc(BLOCK)
    least[tid] = x[i] if i < x.size else math.inf
    ctx.syncthreads()

    half = BLOCK // 2
    while half > 0:
        if tid < half:  # whole warps work, or whole warps skip
            least[tid] = min(least[tid], least[tid + half])
        ctx.syncthreads()
        half //= 2

    if tid == 0:
        out[ctx.idx.block_id] = least[0]
