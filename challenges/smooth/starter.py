BLOCK = 64


def smooth(ctx, inp, out):
    x = inp["x"]
    n = x.size
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    tile = ctx.salloc(BLOCK + 2)  # x[i] goes in tile[tid + 1]

    if i < n:
        tile[tid + 1] = x[i]
    if tid == 0 and i > 0:
        tile[0] = x[i - 1]
    if tid == BLOCK - 1 and i + 1 < n:
        tile[BLOCK + 1] = x[i + 1]
    ctx.syncthreads()

    if i < n:
        out[i] = (tile[tid] + tile[tid + 1] + tile[tid + 2]) / 3.0
