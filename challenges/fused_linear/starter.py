TILE = 16


def fused_linear(ctx, inp, out):
    x, w, bias = inp["x"], inp["w"], inp["bias"]
    m, k = x.shape
    n = w.shape[1]
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    row = ctx.idx.block.y * TILE + ty
    col = ctx.idx.block.x * TILE + tx
    tile_x = ctx.salloc((TILE, TILE))
    tile_w = ctx.salloc((TILE, TILE))

    acc = 0.0
    for start in range(0, k, TILE):
        tile_x[ty, tx] = x[row, start + tx] if row < m and start + tx < k else 0.0
        tile_w[ty, tx] = w[start + ty, col] if start + ty < k and col < n else 0.0
        ctx.syncthreads()  # the tiles are full
        for i in range(TILE):
            acc += tile_x[ty, i] * tile_w[i, tx]
        ctx.syncthreads()  # everyone has finished with them

    if row < m and col < n:
        out[row, col] = acc
        out[row, col] = out[row, col] + bias[col]
        out[row, col] = max(out[row, col], 0.0)
