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
    columns = ctx.salloc(WINDOW * BLOCK)

    # Down first, with neighbouring threads on neighbouring columns.
    for c in range(tid, WINDOW * BLOCK, BLOCK):
        column_peak = -math.inf  # loses to every pixel
        for row in range(top, top + WINDOW):
            pixel = image[row, left + c] if row < rows and left + c < cols else -math.inf
            column_peak = max(column_peak, pixel)
        columns[c] = column_peak
    ctx.syncthreads()

    # Then across.
    if out_col < out.shape[1]:
        peak = -math.inf
        for j in range(WINDOW):
            peak = max(peak, columns[WINDOW * tid + j])
        out[out_row, out_col] = peak
