BLOCK = 64


def fold_tiles(ctx, inp, out):
    x = inp["x"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    tile = ctx.salloc(BLOCK)
    tile[tid] = x[i] if i < x.size else 0.0
    ctx.syncthreads()  # one barrier, outside every branch
    if i < x.size:
        out[i] = tile[tid] + tile[BLOCK - 1 - tid]
