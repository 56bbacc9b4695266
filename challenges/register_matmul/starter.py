SIDE = 16  # of a block, in threads
PATCH = 2
TILE = SIDE * PATCH  # the side of a block's part of out


def load_tile(ctx, tile, matrix, top, left):
    """The block fills a tile of any shape, with zeros beyond the edges."""
    rows, cols = matrix.shape
    height, width = tile.shape
    tid = ctx.idx.thread.y * SIDE + ctx.idx.thread.x
    for cell in range(tid, height * width, SIDE * SIDE):
        r, c = cell // width, cell % width
        inside = top + r < rows and left + c < cols
        tile[r, c] = matrix[top + r, left + c] if inside else 0.0


def register_matmul(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    m, k = a.shape
    n = b.shape[1]
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    top, left = ctx.idx.block.y * TILE, ctx.idx.block.x * TILE
    tile_a = ctx.salloc((TILE, SIDE))
    tile_b = ctx.salloc((SIDE, TILE))
    acc = ctx.lalloc((PATCH, PATCH))
    # TODO: zero acc. For each stretch of k, fill the tiles and add to all of acc. Then store it.
