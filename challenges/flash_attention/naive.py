import math

MAX_D = 8


def score(q, k, row, key):
    d = q.shape[1]
    dot = 0.0
    for c in range(d):
        dot += q[row, c] * k[key, c]
    return dot / math.sqrt(d)


def flash_attention(ctx, inp, out):
    q, k, v = inp["q"], inp["k"], inp["v"]
    n, d = q.shape
    m = k.shape[0]
    row = ctx.idx.global_id
    acc = ctx.lalloc(MAX_D)
    if row < n:
        peak = -math.inf
        for key in range(m):
            peak = max(peak, score(q, k, row, key))

        total = 0.0
        for c in range(d):
            acc[c] = 0.0
        for key in range(m):
            weight = math.exp(score(q, k, row, key) - peak)
            total += weight
            for c in range(d):
                acc[c] += weight * v[key, c]

        for c in range(d):
            out[row, c] = acc[c] / total
