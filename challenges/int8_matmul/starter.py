import numpy as np

TILE = 16


def int8_matmul(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    a_scale, b_scale = inp["a_scale"], inp["b_scale"]
    m, k = a.shape
    n = b.shape[1]
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    row = ctx.idx.block.y * TILE + ty
    col = ctx.idx.block.x * TILE + tx
    # TODO: add up the integer products through shared tiles, then scale the sum.
