RADIUS = 2


def conv2d(ctx, inp, out):
    image, w = inp["image"], inp["w"]
    rows, cols = image.shape
    row = ctx.idx.block.y * ctx.idx.block_dim.y + ctx.idx.thread.y
    col = ctx.idx.block.x * ctx.idx.block_dim.x + ctx.idx.thread.x
    if row < rows and col < cols:
        total = 0.0
        for i in range(2 * RADIUS + 1):
            for j in range(2 * RADIUS + 1):
                y, x = row + i - RADIUS, col + j - RADIUS
                if 0 <= y < rows and 0 <= x < cols:
                    total += w[i, j] * image[y, x]
        out[row, col] = total
