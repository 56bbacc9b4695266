import math

TILE = 16
MAX_D = 8


def multi_head_attention(ctx, inp, out):
    q, k, v = inp["q"], inp["k"], inp["v"]
    n, heads, d = q.shape
    tid = ctx.idx.thread.x
    # TODO: find this block's queries and head, and run your flash attention on them.
