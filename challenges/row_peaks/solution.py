import math

BLOCK = 32
WIDTH = 32


def row_peaks(ctx, inp, out):
    x = inp["x"]
    tid = ctx.idx.thread_id
    first = ctx.idx.block_id * BLOCK  # this block's first row
    # Each row starts one bank after the row before.
    tile = ctx.salloc((BLOCK, WIDTH + 1))

    for cell in range(tid, BLOCK * WIDTH, BLOCK):
        r, c = cell // WIDTH, cell % WIDTH
        if first + r < out.size:
            tile[r, c] = x[first + r, c]
    ctx.syncthreads()

    if first + tid < out.size:
        peak = -math.inf
        for col in range(WIDTH):
            peak = max(peak, tile[tid, col])
        out[first + tid] = peak
