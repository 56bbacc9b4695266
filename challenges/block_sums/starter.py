BLOCK = 128  # a power of two


def block_sums(ctx, inp, out):
    x = inp["x"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    sums = ctx.salloc(BLOCK)
    # TODO: fill sums, fold it down to one number, and store that.
