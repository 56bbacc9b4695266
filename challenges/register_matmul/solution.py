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

    # A thread's cells are SIDE apart, so neighbouring threads have neighbouring cells.
    acc = ctx.lalloc((PATCH, PATCH))
    from_b = ctx.lalloc(PATCH)
    for r in range(PATCH):
        for c in range(PATCH):
            acc[r, c] = 0.0

    for start in range(0, k, SIDE):
        load_tile(ctx, tile_a, a, top, start)
        load_tile(ctx, tile_b, b, start, left)
        ctx.syncthreads()  # the tiles are full
        for i in range(SIDE):
            # 2 * PATCH shared loads feed PATCH * PATCH products.
            for c in range(PATCH):
                from_b[c] = tile_b[i, tx + c * SIDE]
            for r in range(PATCH):
                from_a = tile_a[ty + r * SIDE, i]
                for c in range(PATCH):
                    acc[r, c] += from_a * from_b[c]
        ctx.syncthreads()  # everyone has finished with them

    for r in range(PATCH):
        for c in range(PATCH):
            row, col = top + ty + r * SIDE, left + tx + c * SIDE
            if row < m and col < n:
                out[row, col] = acc[r, c]
