BLOCK = 64


def fold_tiles(ctx, inp, out):
    x = inp["x"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    tile = ctx.salloc(BLOCK)
    if i < x.size:
        tile[tid] = x[i]
        ctx.syncthreads()
        out[i] = tile[tid] + tile[BLOCK - 1 - tid]
    else:
        tile[tid] = 0.0
        ctx.syncthreads()
