TILE = 32
BLOCK_Y = 8


def transpose(ctx, inp, out):
    x = inp["x"]
    rows, cols = x.shape
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    # The tile's corner in x.
    top, left = ctx.idx.block.y * TILE, ctx.idx.block.x * TILE
    # TODO: move this block's tile. A thread takes rows ty, ty + BLOCK_Y and so on.
