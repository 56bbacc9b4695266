def guarded(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    # TODO: if element i exists, store its square in out.
