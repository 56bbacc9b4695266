BLOCK = 128
RADIUS = 3


def conv1d(ctx, inp, out):
    x, w = inp["x"], inp["w"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    first = ctx.idx.block_id * BLOCK  # this block's first element
    tile = ctx.salloc(BLOCK + 2 * RADIUS)  # with a halo on each side

    for cell in range(tid, BLOCK + 2 * RADIUS, BLOCK):
        source = first - RADIUS + cell
        tile[cell] = x[source] if 0 <= source < x.size else 0.0
    ctx.syncthreads()

    if i < out.size:
        total = 0.0
        for j in range(2 * RADIUS + 1):
            total += w[j] * tile[tid + j]  # x[i] is at tile[tid + RADIUS]
        out[i] = total
