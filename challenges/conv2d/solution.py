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
    weights = ctx.salloc((SIDE, SIDE))

    # While loading, the block is just a team, and each array just a list of cells.
    tid, threads = ty * BLOCK_X + tx, BLOCK_X * BLOCK_Y
    for cell in range(tid, HEIGHT * WIDTH, threads):
        r, c = cell // WIDTH, cell % WIDTH
        y, x = top - RADIUS + r, left - RADIUS + c
        tile[r, c] = image[y, x] if 0 <= y < rows and 0 <= x < cols else 0.0
    for cell in range(tid, SIDE * SIDE, threads):
        weights[cell // SIDE, cell % SIDE] = w[cell // SIDE, cell % SIDE]
    ctx.syncthreads()

    if top + ty < rows and left + tx < cols:
        total = 0.0
        for i in range(SIDE):
            for j in range(SIDE):
                total += weights[i, j] * tile[ty + i, tx + j]
        out[top + ty, left + tx] = total
