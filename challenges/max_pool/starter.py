import math

BLOCK = 32
WINDOW = 3


def max_pool(ctx, inp, out):
    image = inp["image"]
    rows, cols = image.shape
    tid = ctx.idx.thread.x
    out_row, out_col = ctx.idx.block.y, ctx.idx.block.x * BLOCK + tid
    # The block's first pixel.
    top, left = WINDOW * out_row, WINDOW * BLOCK * ctx.idx.block.x
    # TODO: store the largest pixel of this thread's square, if it has one.
