TILE = 16  # also the number of weights in a group


def unpack(packed, i, col):
    """Weight i of a column, from -8 to 7, before it is scaled."""
    code = (packed[i // 2, col] >> 4 * (i % 2)) & 15
    return code - 8


def int4_matmul(ctx, inp, out):
    x, packed, scales = inp["x"], inp["packed"], inp["scales"]
    m, k = x.shape
    n = packed.shape[1]
    tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
    row = ctx.idx.block.y * TILE + ty
    col = ctx.idx.block.x * TILE + tx
    if row < m and col < n:
        acc = 0.0
        for i in range(k):
            acc += x[row, i] * unpack(packed, i, col) * scales[i // TILE, col]
        out[row, col] = acc
