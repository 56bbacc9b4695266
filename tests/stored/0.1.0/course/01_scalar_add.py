# Add a number to every element
#
# Set `out[i] = a[i] + scalar` for every `i`.
#
# There is no loop to write. Your function runs once in each of many threads,
# and each thread handles the one element that its id names. Threads come in
# whole blocks, so the last block may have more threads than there are elements
# left.
#
# - `inp["a"]`: float32, shape `(n,)`
# - `inp["scalar"]`: a number
# - `out`: float32, shape `(n,)`, starts unwritten
# - Sizes: `n` from 1 to 5000
# - Constants: `BLOCK = 256`
# - Launch: `block = BLOCK`, `grid = cdiv(n, block.x)`
# - Par, measured at n = 1024:
#   `global_load_sectors + global_store_sectors <= 2 * cdiv(n, 8)`
#
# `cdiv(a, b)` is a / b rounded up.


def scalar_add(ctx, inp, out):
    a, scalar = inp["a"], inp["scalar"]
    i = ctx.idx.global_id
    if i < out.size:  # the last block may have threads to spare
        out[i] = a[i] + scalar
