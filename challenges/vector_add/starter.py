def vector_add(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    # TODO: find this thread's element and, if it exists, store its sum in out.
