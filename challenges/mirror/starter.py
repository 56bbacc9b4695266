def mirror(ctx, inp, out):
    image = inp["image"]
    rows, cols = image.shape
    # TODO: find this thread's row and column and, if that pixel exists, store it.
