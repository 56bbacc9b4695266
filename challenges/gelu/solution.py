import math

SCALE = math.sqrt(2 / math.pi)


def gelu(ctx, inp, out):
    x = inp["x"]
    i = ctx.idx.global_id
    if i < out.size:
        v = x[i]  # the only load: the rest happens in registers
        inner = SCALE * (v + 0.044715 * v * v * v)
        out[i] = 0.5 * v * (1 + math.tanh(inner))
