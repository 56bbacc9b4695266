import math


def gelu(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    # TODO: if element i exists, store its GELU in out.
