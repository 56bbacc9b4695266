WARPS = 4


def warp_sums(ctx, inp, out):
    x = inp["x"]
    rows, cols = x.shape
    lane, tid = ctx.idx.lane_id, ctx.idx.thread_id
    row = ctx.idx.block_id * WARPS + ctx.idx.warp_id
    sums = ctx.salloc(32 * WARPS)

    total = 0.0
    if row < rows:
        for col in range(lane, cols, 32):
            total += x[row, col]
    sums[tid] = total
    for half in (16, 8, 4, 2, 1):
        ctx.syncthreads()
        if lane < half:
            sums[tid] += sums[tid + half]
    if row < rows and lane == 0:
        out[row] = sums[tid]
