def vector_add(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    i = ctx.idx.global_id  # neighbouring threads get neighbouring elements
    if i < out.size:  # the last block may have threads to spare
        out[i] = a[i] + b[i]


def square(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    if i < out.size:
        value = x[i]
        out[i] = value * value
