BLOCK = 128
RADIUS = 3


def conv1d(ctx, inp, out):
    x, w = inp["x"], inp["w"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    first = ctx.idx.block_id * BLOCK  # this block's first element
    # TODO: fill a shared tile, halo included. Wait. Then add up this thread's window.
