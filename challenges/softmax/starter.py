import math

BLOCK = 128


def softmax(ctx, inp, out):
    x = inp["x"]
    cols = x.shape[1]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    # TODO: find the row's maximum, and its sum of math.exp(value - maximum).
    for col in range(tid, cols, BLOCK):
        out[row, col] = math.exp(x[row, col])  # TODO: shift and divide
