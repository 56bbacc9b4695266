import math

import numpy as np

BLOCK = 64  # a power of two


def argmax(ctx, inp, out):
    x = inp["x"]
    cols = x.shape[1]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    # TODO: find this thread's best column, then the best of the block.
