import math

BLOCK_Y = 8
EPS = 1e-5


def column_sum(ctx, value):
    """The sum over the threads with this x. The whole block must call it."""
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    partial = ctx.salloc((BLOCK_Y, 32))
    partial[ty, tx] = value
    ctx.syncthreads()
    total = 0.0
    for y in range(BLOCK_Y):
        total += partial[y, tx]
    ctx.syncthreads()  # so that a second call may reuse the array
    return total


def batch_norm(ctx, inp, out):
    x, gain, bias = inp["x"], inp["gain"], inp["bias"]
    rows, cols = x.shape
    col, ty = ctx.idx.block.x * 32 + ctx.idx.thread.x, ctx.idx.thread.y
    # A thread with no column loops over nothing, but still meets the barriers.
    height = rows if col < cols else 0

    total = 0.0
    for row in range(ty, height, BLOCK_Y):  # the mean
        total += x[row, col]
    mean = column_sum(ctx, total) / rows

    spread = 0.0
    for row in range(ty, height, BLOCK_Y):  # the variance
        spread += (x[row, col] - mean) ** 2
    variance = column_sum(ctx, spread) / rows

    if col < cols:
        scale, shift = gain[col] / math.sqrt(variance + EPS), bias[col]
        for row in range(ty, rows, BLOCK_Y):
            out[row, col] = (x[row, col] - mean) * scale + shift
