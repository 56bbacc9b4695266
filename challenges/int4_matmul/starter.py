TILE = 16  # also the number of weights in a group


def int4_matmul(ctx, inp, out):
    x, packed, scales = inp["x"], inp["packed"], inp["scales"]
    m, k = x.shape
    n = packed.shape[1]
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    row = ctx.idx.block.y * TILE + ty
    col = ctx.idx.block.x * TILE + tx
    # TODO: a tiled matmul, which unpacks the weights as it fills their tile.
