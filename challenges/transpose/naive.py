TILE = 32
BLOCK_Y = 8


def transpose(ctx, inp, out):
    x = inp["x"]
    rows, cols = x.shape
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    # The tile's corner in x.
    top, left = ctx.idx.block.y * TILE, ctx.idx.block.x * TILE
    for r in range(ty, TILE, BLOCK_Y):
        if top + r < rows and left + tx < cols:
            # A sector for every thread.
            out[left + tx, top + r] = x[top + r, left + tx]
