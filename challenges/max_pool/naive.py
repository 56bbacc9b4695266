import math

BLOCK = 32
WINDOW = 3


def max_pool(ctx, inp, out):
    image = inp["image"]
    rows, cols = image.shape
    tid = ctx.idx.thread.x
    out_row, out_col = ctx.idx.block.y, ctx.idx.block.x * BLOCK + tid
    if out_col < out.shape[1]:
        peak = -math.inf
        for row in range(WINDOW * out_row, min(WINDOW * (out_row + 1), rows)):
            for col in range(WINDOW * out_col, min(WINDOW * (out_col + 1), cols)):
                peak = max(peak, image[row, col])
        out[out_row, out_col] = peak
