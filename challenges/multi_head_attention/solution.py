import math

TILE = 16
MAX_D = 8


def load_tile(ctx, tile, tokens, head, start):
    """The block copies one head of TILE tokens, straight from where they lie."""
    n, _, d = tokens.shape
    for cell in range(ctx.idx.thread.x, TILE * d, TILE):
        r, c = cell // d, cell % d
        tile[r, c] = tokens[start + r, head, c] if start + r < n else 0.0


def multi_head_attention(ctx, inp, out):
    q, k, v = inp["q"], inp["k"], inp["v"]
    n, heads, d = q.shape
    tid = ctx.idx.thread.x
    first, head = ctx.idx.block.x * TILE, ctx.idx.block.y
    tile_q = ctx.salloc((TILE, MAX_D + 1))
    tile_k = ctx.salloc((TILE, MAX_D))
    tile_v = ctx.salloc((TILE, MAX_D))
    load_tile(ctx, tile_q, q, head, first)

    acc = ctx.lalloc(MAX_D)
    for c in range(d):
        acc[c] = 0.0
    peak, total = -math.inf, 0.0

    for start in range(0, n, TILE):
        load_tile(ctx, tile_k, k, head, start)
        load_tile(ctx, tile_v, v, head, start)
        ctx.syncthreads()
        for key in range(min(TILE, n - start)):
            score = 0.0
            for c in range(d):
                score += tile_q[tid, c] * tile_k[key, c]
            score /= math.sqrt(d)  # the width of one head
            new_peak = max(peak, score)
            rescale, weight = math.exp(peak - new_peak), math.exp(score - new_peak)
            total = total * rescale + weight
            for c in range(d):
                acc[c] = acc[c] * rescale + weight * tile_v[key, c]
            peak = new_peak
        ctx.syncthreads()

    # The results leave through the queries' tile, so that the stores are coalesced.
    for c in range(d):
        tile_q[tid, c] = acc[c] / total
    ctx.syncthreads()
    for cell in range(tid, min(TILE, n - first) * d, TILE):
        out[first + cell // d, head, cell % d] = tile_q[cell // d, cell % d]
