import numpy as np

TILE = 16


def int8_matmul(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    a_scale, b_scale = inp["a_scale"], inp["b_scale"]
    m, k = a.shape
    n = b.shape[1]
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    row = ctx.idx.block.y * TILE + ty
    col = ctx.idx.block.x * TILE + tx
    tile_a = ctx.salloc((TILE, TILE), np.int8)
    tile_b = ctx.salloc((TILE, TILE), np.int8)

    acc = np.int32(0)  # exact, and wide enough for 131,071 products
    for start in range(0, k, TILE):
        tile_a[ty, tx] = a[row, start + tx] if row < m and start + tx < k else 0
        tile_b[ty, tx] = b[start + ty, col] if start + ty < k and col < n else 0
        ctx.syncthreads()  # the tiles are full
        for i in range(TILE):
            acc += tile_a[ty, i] * tile_b[i, tx]
        ctx.syncthreads()  # everyone has finished with them

    if row < m and col < n:
        # Both scales are the same in every term, so they come out of the sum.
        out[row, col] = acc * a_scale[row] * b_scale[col]
