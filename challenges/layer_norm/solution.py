import math

WARPS = 4
BLOCK = 32 * WARPS
PER_THREAD = 4
EPS = 1e-5


def warp_sum(ctx, value):
    """The sum over a warp, in every lane. The whole warp must call it."""
    for distance in (16, 8, 4, 2, 1):
        value += ctx.shfl_xor(value, distance)
    return value


def block_sum(ctx, value):
    """The sum over a block, in every thread. All of them must call it."""
    partial = ctx.salloc(WARPS)
    value = warp_sum(ctx, value)
    if ctx.idx.lane_id == 0:
        partial[ctx.idx.warp_id] = value
    ctx.syncthreads()
    total = partial[0]
    for warp in range(1, WARPS):
        total += partial[warp]
    ctx.syncthreads()  # so that a second call may reuse the array
    return total


def layer_norm(ctx, inp, out):
    x, gain, bias = inp["x"], inp["gain"], inp["bias"]
    cols = x.shape[1]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id

    mine = ctx.lalloc(PER_THREAD)  # this thread's part of the row
    total = 0.0
    for j in range(PER_THREAD):
        col = tid + j * BLOCK
        mine[j] = x[row, col] if col < cols else 0.0
        total += mine[j]
    mean = block_sum(ctx, total) / cols

    # Subtract before squaring, so that a large mean cannot drown the spread.
    spread = 0.0
    for j in range(PER_THREAD):
        if tid + j * BLOCK < cols:
            spread += (mine[j] - mean) ** 2
    variance = block_sum(ctx, spread) / cols

    scale = 1 / math.sqrt(variance + EPS)
    for j in range(PER_THREAD):
        col = tid + j * BLOCK
        if col < cols:
            out[row, col] = (mine[j] - mean) * scale * gain[col] + bias[col]
