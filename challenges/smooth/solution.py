BLOCK = 64


def smooth(ctx, inp, out):
    x = inp["x"]
    n = x.size
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    tile = ctx.salloc(BLOCK + 2)  # x[i] goes in tile[tid + 1]

    # Every cell is written, whether or not it has an element.
    tile[tid + 1] = x[i] if i < n else 0.0
    if tid == 0:
        tile[0] = x[i - 1] if i > 0 else 0.0
    if tid == BLOCK - 1:
        tile[BLOCK + 1] = x[i + 1] if i + 1 < n else 0.0
    ctx.syncthreads()

    if i < n:
        out[i] = (tile[tid] + tile[tid + 1] + tile[tid + 2]) / 3.0
