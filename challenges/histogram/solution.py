import numpy as np

BLOCK = 128
BINS = 64


def histogram(ctx, inp, out):
    pixels = inp["pixels"]
    tid, threads = ctx.idx.thread_id, BLOCK * ctx.idx.grid_size
    counts = ctx.salloc(BINS, np.int32)  # this block's own histogram

    for level in range(tid, BINS, BLOCK):
        counts[level] = 0
    ctx.syncthreads()  # every bin is zero

    for i in range(ctx.idx.global_id, pixels.size, threads):
        ctx.atomic_add(counts, pixels[i], 1)
    ctx.syncthreads()  # the block has finished counting

    for level in range(tid, BINS, BLOCK):
        ctx.atomic_add(out, level, counts[level])
