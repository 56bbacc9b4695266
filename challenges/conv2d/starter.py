BLOCK_X = 32
BLOCK_Y = 8
RADIUS = 2
SIDE = 2 * RADIUS + 1  # of the weights
HEIGHT = BLOCK_Y + 2 * RADIUS  # of a tile with its halo
WIDTH = BLOCK_X + 2 * RADIUS


def conv2d(ctx, inp, out):
    image, w = inp["image"], inp["w"]
    rows, cols = image.shape
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    # The block's first pixel.
    top, left = ctx.idx.block.y * BLOCK_Y, ctx.idx.block.x * BLOCK_X
    tile = ctx.salloc((HEIGHT, WIDTH))
    # TODO: fill the tile, halo included. Wait. Then add up this thread's window.
