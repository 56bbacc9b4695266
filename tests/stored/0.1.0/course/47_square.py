# Square every element
#
# Set `out[i]` to the square of `x[i]`, for every `i`.
#
# - `inp["x"]`: float32, shape `(n,)`
# - `out`: float32, shape `(n,)`, starts unwritten
# - Sizes: `n` from 1 to 2000
# - Constants: `BLOCK = 128`
# - Launch: `block = BLOCK`, `grid = cdiv(n, block.x)`
# - Par, measured at n = 512: `global_loads <= n`
#
# `cdiv(a, b)` is a / b rounded up.


def square(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    if i < out.size:
        value = x[i]
        out[i] = value * x[i]
