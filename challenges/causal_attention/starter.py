import math

TILE = 16
MAX_D = 8


def load_tile(ctx, tile, matrix, start):
    """The block copies TILE rows, neighbouring threads taking neighbouring cells."""
    rows, d = matrix.shape
    for cell in range(ctx.idx.thread_id, TILE * d, TILE):
        r, c = cell // d, cell % d
        tile[r, c] = matrix[start + r, c] if start + r < rows else 0.0


def causal_attention(ctx, inp, out):
    q, k, v = inp["q"], inp["k"], inp["v"]
    n, d = q.shape
    row, tid = ctx.idx.global_id, ctx.idx.thread_id
    first = ctx.idx.block_id * TILE  # this block's first query
    tile_q = ctx.salloc((TILE, MAX_D + 1))
    tile_k = ctx.salloc((TILE, MAX_D))
    tile_v = ctx.salloc((TILE, MAX_D))
    load_tile(ctx, tile_q, q, first)

    acc = ctx.lalloc(MAX_D)
    for c in range(d):
        acc[c] = 0.0
    peak, total = -math.inf, 0.0

    # TODO: hide the keys after each query's own, and skip the tiles that are wholly hidden.
    for start in range(0, n, TILE):
        load_tile(ctx, tile_k, k, start)
        load_tile(ctx, tile_v, v, start)
        ctx.syncthreads()
        for key in range(min(TILE, n - start)):
            score = 0.0
            for c in range(d):
                score += tile_q[tid, c] * tile_k[key, c]
            score /= math.sqrt(d)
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
        out[first + cell // d, cell % d] = tile_q[cell // d, cell % d]
