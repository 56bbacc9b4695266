BLOCK = 128


def grayscale(ctx, inp, out):
    rgb = inp["rgb"]
    i, tid = ctx.idx.global_id, ctx.idx.thread_id
    first = 3 * BLOCK * ctx.idx.block_id  # where this block's values start
    tile = ctx.salloc(3 * BLOCK)

    # Fetch in the order that suits memory: neighbouring threads, neighbouring values.
    for cell in range(tid, 3 * BLOCK, BLOCK):
        if first + cell < rgb.size:
            tile[cell] = rgb[first + cell]
    ctx.syncthreads()  # the tile is full

    # Use them in the order that suits the problem: three to a thread.
    if i < out.size:
        out[i] = 0.3 * tile[3 * tid] + 0.6 * tile[3 * tid + 1] + 0.1 * tile[3 * tid + 2]
