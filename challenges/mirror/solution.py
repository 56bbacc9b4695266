def mirror(ctx, inp, out):
    image = inp["image"]
    rows, cols = image.shape
    row = ctx.idx.block.y * ctx.idx.block_dim.y + ctx.idx.thread.y
    col = ctx.idx.block.x * ctx.idx.block_dim.x + ctx.idx.thread.x
    # Blocks overhang the bottom and the right edge.
    if row < rows and col < cols:
        out[row, col] = image[row, cols - 1 - col]
