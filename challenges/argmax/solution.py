import math

import numpy as np

BLOCK = 64  # a power of two


def beats(value, col, best, best_col):
    """Settling ties by column makes the order of merging irrelevant."""
    return value > best or (value == best and col < best_col)


def argmax(ctx, inp, out):
    x = inp["x"]
    cols = x.shape[1]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    peaks = ctx.salloc(BLOCK)
    places = ctx.salloc(BLOCK, np.int32)

    best, best_col = -math.inf, cols  # loses to every real element
    for col in range(tid, cols, BLOCK):
        value = x[row, col]
        if beats(value, col, best, best_col):
            best, best_col = value, col
    peaks[tid], places[tid] = best, best_col
    ctx.syncthreads()

    half = BLOCK // 2
    while half > 0:
        if tid < half:
            other = tid + half
            value, col = peaks[other], places[other]
            if beats(value, col, peaks[tid], places[tid]):
                peaks[tid], places[tid] = value, col
        ctx.syncthreads()
        half //= 2

    if tid == 0:
        out[row] = places[0]
