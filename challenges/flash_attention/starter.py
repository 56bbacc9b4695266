import math

TILE = 16
MAX_D = 8


def flash_attention(ctx, inp, out):
    q, k, v = inp["q"], inp["k"], inp["v"]
    n, d = q.shape
    m = k.shape[0]
    row = ctx.idx.global_id
    acc = ctx.lalloc(MAX_D)  # this query's weighted sum of values
    for c in range(d):
        acc[c] = 0.0
    peak, total = -math.inf, 0.0  # its highest score, and its sum of weights
    # TODO: fold every key and value into peak, total and acc. Then store row `row` of out.
