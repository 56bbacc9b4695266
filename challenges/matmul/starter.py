TILE = 16


def matmul(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    m, k = a.shape
    n = b.shape[1]
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    row = ctx.idx.block.y * TILE + ty
    col = ctx.idx.block.x * TILE + tx
    # TODO: compute out[row, col], if that cell exists.
    # For full marks, go through shared tiles: tile_a = ctx.salloc((TILE, TILE))
