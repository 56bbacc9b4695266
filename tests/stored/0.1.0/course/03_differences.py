# One step too far
#
# Set `out[i]` to the change from one reading to the next, `x[i] - x[i - 1]`.
# The reading before the first counts as 0.
#
# The starter has a guard, and still forms an index that is outside `x`. Submit
# it as it is, read the report, and mend it.
#
# - `inp["x"]`: float32, shape `(n,)`
# - `out`: float32, shape `(n,)`, starts unwritten
# - Sizes: `n` from 1 to 3000
# - Constants: `BLOCK = 256`
# - Launch: `block = BLOCK`, `grid = cdiv(n, block.x)`
# - Par, measured at n = 1024:
#   `global_load_sectors + global_store_sectors <= 5 * cdiv(n, 8)`
#
# `cdiv(a, b)` is a / b rounded up.


def differences(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    if i < out.size:
        out[i] = x[i] - x[i - 1]
