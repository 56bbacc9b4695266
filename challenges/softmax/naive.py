import math


def softmax(ctx, inp, out):
    x = inp["x"]
    cols = x.shape[1]
    row = ctx.idx.block_id

    peak = -math.inf
    for col in range(cols):
        peak = max(peak, x[row, col])
    total = 0.0
    for col in range(cols):
        total += math.exp(x[row, col] - peak)
    for col in range(ctx.idx.thread_id, cols, ctx.idx.block_size):
        out[row, col] = math.exp(x[row, col] - peak) / total
