BLOCK = 64  # a power of two


def matvec(ctx, inp, out):
    a, x = inp["a"], inp["x"]
    cols = a.shape[1]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    sums = ctx.salloc(BLOCK)
    # TODO: add up this thread's share of the row, then the threads' shares.
