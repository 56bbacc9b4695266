RADIUS = 3


def conv1d(ctx, inp, out):
    x, w = inp["x"], inp["w"]
    i = ctx.idx.global_id
    if i < out.size:
        total = 0.0
        for j in range(2 * RADIUS + 1):
            if 0 <= i + j - RADIUS < x.size:
                total += w[j] * x[i + j - RADIUS]
        out[i] = total
