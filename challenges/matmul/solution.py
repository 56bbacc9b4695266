TILE = 16


def matmul(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    m, k = a.shape
    n = b.shape[1]
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    row = ctx.idx.block.y * TILE + ty
    col = ctx.idx.block.x * TILE + tx
    tile_a = ctx.salloc((TILE, TILE))
    tile_b = ctx.salloc((TILE, TILE))

    acc = 0.0
    for start in range(0, k, TILE):
        # Each thread fetches one cell of each tile. Zeros beyond the edge add nothing.
        tile_a[ty, tx] = a[row, start + tx] if row < m and start + tx < k else 0.0
        tile_b[ty, tx] = b[start + ty, col] if start + ty < k and col < n else 0.0
        ctx.syncthreads()  # the tiles are full
        for i in range(TILE):
            acc += tile_a[ty, i] * tile_b[i, tx]
        ctx.syncthreads()  # everyone has finished with them

    if row < m and col < n:
        out[row, col] = acc
