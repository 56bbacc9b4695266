TILE = 32
BLOCK_Y = 8


def transpose(ctx, inp, out):
    x = inp["x"]
    rows, cols = x.shape
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    # The tile's corner in x.
    top, left = ctx.idx.block.y * TILE, ctx.idx.block.x * TILE
    # Padded, since it is read by columns.
    tile = ctx.salloc((TILE, TILE + 1))

    for r in range(ty, TILE, BLOCK_Y):
        if top + r < rows and left + tx < cols:
            tile[r, tx] = x[top + r, left + tx]
    ctx.syncthreads()

    # tx runs along a row again, now a row of out.
    for r in range(ty, TILE, BLOCK_Y):
        if left + r < cols and top + tx < rows:
            out[left + r, top + tx] = tile[tx, r]
