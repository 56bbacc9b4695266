BLOCK = 64


def diffuse(ctx, inp, out):
    heat, steps = inp["heat"], inp["steps"]
    row, tid = ctx.idx.block_id, ctx.idx.thread_id
    left, right = (tid + BLOCK - 1) % BLOCK, (tid + 1) % BLOCK
    ring = ctx.salloc(BLOCK)
    ring[tid] = heat[row, tid]
    ctx.syncthreads()

    for _ in range(steps):
        new = 0.5 * ring[tid] + 0.25 * (ring[left] + ring[right])
        ctx.syncthreads()  # everyone has read the old values
        ring[tid] = new
        ctx.syncthreads()  # everyone has stored the new ones

    out[row, tid] = ring[tid]
