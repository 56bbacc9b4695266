def differences(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    if i < out.size:
        # Each index needs a guard of its own.
        before = x[i - 1] if i > 0 else 0.0
        out[i] = x[i] - before
