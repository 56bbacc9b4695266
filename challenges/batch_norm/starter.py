import math

BLOCK_Y = 8
EPS = 1e-5


def batch_norm(ctx, inp, out):
    x, gain, bias = inp["x"], inp["gain"], inp["bias"]
    rows, cols = x.shape
    col, ty = ctx.idx.block.x * 32 + ctx.idx.thread.x, ctx.idx.thread.y
    # TODO: find the column's mean, then its variance, then normalise it.
