import numpy as np

BLOCK = 128
BINS = 64


def histogram(ctx, inp, out):
    pixels = inp["pixels"]
    tid, threads = ctx.idx.thread_id, BLOCK * ctx.idx.grid_size
    for i in range(ctx.idx.global_id, pixels.size, threads):
        ctx.atomic_add(out, pixels[i], 1)
