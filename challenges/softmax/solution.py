import math

BLOCK = 128  # a power of two


def merge(peak_a, total_a, peak_b, total_b):
    """Join two sums of exp(value - peak), by rescaling both to the higher peak."""
    peak = max(peak_a, peak_b)
    return peak, total_a * math.exp(peak_a - peak) + total_b * math.exp(peak_b - peak)


def softmax(ctx, inp, out):
    x = inp["x"]
    cols = x.shape[1]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    peaks = ctx.salloc(BLOCK)
    totals = ctx.salloc(BLOCK)

    peak, total = -math.inf, 0.0
    for col in range(tid, cols, BLOCK):  # first pass
        peak, total = merge(peak, total, x[row, col], 1.0)
    peaks[tid], totals[tid] = peak, total
    ctx.syncthreads()

    # Merge the threads' results pairwise, leaving out threads that had no column.
    half = BLOCK // 2
    while half > 0:
        if tid < half and tid + half < cols:
            peak, total = merge(peak, total, peaks[tid + half], totals[tid + half])
            peaks[tid], totals[tid] = peak, total
        ctx.syncthreads()
        half //= 2

    peak, total = peaks[0], totals[0]
    for col in range(tid, cols, BLOCK):  # second pass
        out[row, col] = math.exp(x[row, col] - peak) / total
