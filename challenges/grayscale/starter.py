BLOCK = 128


def grayscale(ctx, inp, out):
    rgb = inp["rgb"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    first = 3 * BLOCK * ctx.idx.block_id  # where this block's values start
    tile = ctx.salloc(3 * BLOCK)
    # TODO: fill the tile together, wait, and then turn this thread's pixel to grey.
