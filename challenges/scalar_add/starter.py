def scalar_add(ctx, inp, out):
    a, scalar = inp["a"], inp["scalar"]
    i = ctx.idx.global_id
    # TODO: if element i exists, store its result in out.
