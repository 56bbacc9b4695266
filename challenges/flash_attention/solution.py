import math

TILE = 16
MAX_D = 8


def load_tile(ctx, tile, matrix, start):
    """The block copies TILE rows, neighbouring threads taking neighbouring cells."""
    rows, d = matrix.shape
    for cell in range(ctx.idx.thread_id, TILE * d, TILE):
        r, c = cell // d, cell % d
        tile[r, c] = matrix[start + r, c] if start + r < rows else 0.0


def flash_attention(ctx, inp, out):
    q, k, v = inp["q"], inp["k"], inp["v"]
    n, d = q.shape
    m = k.shape[0]
    first_row, tid = ctx.idx.block_id * TILE, ctx.idx.thread_id
    tile_q = ctx.salloc((TILE, MAX_D + 1))  # + 1 spreads a column over the banks
    tile_k = ctx.salloc((TILE, MAX_D))
    tile_v = ctx.salloc((TILE, MAX_D))
    load_tile(ctx, tile_q, q, first_row)

    acc = ctx.lalloc(MAX_D)  # this query's weighted sum of values
    for c in range(d):
        acc[c] = 0.0
    peak, total = -math.inf, 0.0  # its highest score, and its sum of weights

    for start in range(0, m, TILE):
        load_tile(ctx, tile_k, k, start)
        load_tile(ctx, tile_v, v, start)
        ctx.syncthreads()  # the tiles are full
        for key in range(min(TILE, m - start)):
            score = 0.0
            for c in range(d):
                score += tile_q[tid, c] * tile_k[key, c]
            score /= math.sqrt(d)

            # The sums so far are relative to the old peak: bring them to the new one.
            new_peak = max(peak, score)
            rescale, weight = math.exp(peak - new_peak), math.exp(score - new_peak)
            total = total * rescale + weight
            for c in range(d):
                acc[c] = acc[c] * rescale + weight * tile_v[key, c]
            peak = new_peak
        ctx.syncthreads()  # everyone has finished with them

    # The results leave through the queries' tile, so that the stores are coalesced too.
    for c in range(d):
        tile_q[tid, c] = acc[c] / total
    ctx.syncthreads()
    for cell in range(tid, min(TILE, n - first_row) * d, TILE):
        out[first_row + cell // d, cell % d] = tile_q[cell // d, cell % d]
