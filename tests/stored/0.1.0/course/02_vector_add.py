# Add two vectors
#
# Set `out[i] = a[i] + b[i]` for every `i`, with one thread for each element.
#
# `n` need not be a multiple of the block, so some threads have no element.
#
# - `inp["a"]`: float32, shape `(n,)`
# - `inp["b"]`: float32, shape `(n,)`
# - `out`: float32, shape `(n,)`, starts unwritten
# - Sizes: `n` from 1 to 5000
# - Constants: `BLOCK = 256`
# - Launch: `block = BLOCK`, `grid = cdiv(n, block.x)`
# - Par, measured at n = 1024:
#   `global_load_sectors + global_store_sectors <= 3 * cdiv(n, 8)`
#
# `cdiv(a, b)` is a / b rounded up.


def vector_add(ctx, inp, out):
    a, b = inp["a"], inp["b"]
    i = ctx.idx.thread_id  # neighbouring threads get neighbouring elements
    if i < out.size:  # the last block may have threads to spare
        out[i] = a[i] + b[i]
