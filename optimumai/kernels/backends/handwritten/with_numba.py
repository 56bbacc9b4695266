"""The five kernels in Numba CUDA, over float32 device arrays.

Numba types a bare `0.0` as float64, and one of those turns a whole sum into float64, which most GPUs run at a
small fraction of the speed. Hence the `float32(...)` around every constant.
"""

# mypy: disable-error-code="no-untyped-def"
import math
from functools import cache

from optimumai.kernels.backends.numba_support import cuda  # in a file of your own: from numba import cuda

from numba import float32  # isort: skip

BLOCK = 256
WARPS = BLOCK // 32
TILE = 16
WHOLE_WARP = 0xFFFFFFFF
LOWEST = -3.4e38  # finite, so that merging two empty sums does not give inf - inf


def cdiv(a, b):
    return -(-a // b)


@cuda.jit
def scalar_add_kernel(a, scalar, out):
    i = cuda.grid(1)
    if i < out.size:  # the last block may reach past the end
        out[i] = a[i] + float32(scalar)


def scalar_add(inp, out):
    scalar_add_kernel[cdiv(out.size, BLOCK), BLOCK](inp["a"], inp["scalar"], out)


@cuda.jit
def vector_add_kernel(a, b, out):
    i = cuda.grid(1)  # neighbouring threads take neighbouring elements, so a warp's loads coalesce
    if i < out.size:
        out[i] = a[i] + b[i]


def vector_add(inp, out):
    vector_add_kernel[cdiv(out.size, BLOCK), BLOCK](inp["a"], inp["b"], out)


@cuda.jit
def matmul_kernel(a, b, out):
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    col, row = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    m, k = a.shape
    n = b.shape[1]

    acc = float32(0)
    for start in range(0, k, TILE):
        # Each thread fetches one cell of each tile. Zeros beyond the edge add nothing.
        tile_a[ty, tx] = a[row, start + tx] if row < m and start + tx < k else float32(0)
        tile_b[ty, tx] = b[start + ty, col] if start + ty < k and col < n else float32(0)
        cuda.syncthreads()  # the tiles are full
        for i in range(TILE):
            acc += tile_a[ty, i] * tile_b[i, tx]
        cuda.syncthreads()  # everyone has finished with them
    if row < m and col < n:
        out[row, col] = acc


def matmul(inp, out):
    m, n = out.shape
    matmul_kernel[(cdiv(n, TILE), cdiv(m, TILE)), (TILE, TILE)](inp["a"], inp["b"], out)


@cuda.jit(device=True)
def merge(peak_a, total_a, peak_b, total_b):
    """Join two sums of exp(value - peak), by rescaling both to the higher peak."""
    peak = max(peak_a, peak_b)
    return peak, total_a * math.exp(peak_a - peak) + total_b * math.exp(peak_b - peak)


@cuda.jit
def softmax_kernel(x, out):
    """A block for each row, and two passes over it."""
    peaks = cuda.shared.array(WARPS, float32)
    totals = cuda.shared.array(WARPS, float32)
    row, tid, cols = cuda.blockIdx.x, cuda.threadIdx.x, x.shape[1]

    peak, total = float32(LOWEST), float32(0)
    for col in range(tid, cols, BLOCK):
        peak, total = merge(peak, total, x[row, col], float32(1))

    # A warp merges its lanes through shuffles, and the warps then meet in shared memory.
    for distance in (16, 8, 4, 2, 1):
        their_peak = cuda.shfl_xor_sync(WHOLE_WARP, peak, distance)
        their_total = cuda.shfl_xor_sync(WHOLE_WARP, total, distance)
        peak, total = merge(peak, total, their_peak, their_total)
    if cuda.laneid == 0:
        peaks[tid // 32], totals[tid // 32] = peak, total
    cuda.syncthreads()
    peak, total = peaks[0], totals[0]
    for warp in range(1, WARPS):
        peak, total = merge(peak, total, peaks[warp], totals[warp])

    for col in range(tid, cols, BLOCK):
        out[row, col] = math.exp(x[row, col] - peak) / total


def softmax(inp, out):
    softmax_kernel[out.shape[0], BLOCK](inp["x"], out)


@cache
def attention_kernel(d):
    """The arrays' sizes must be known when Numba compiles, so there is a kernel for each `d`."""
    scale = 1 / math.sqrt(d)

    @cuda.jit
    def kernel(q, k, v, out):
        """A thread for each query. Keys and values pass through shared memory, and no score is ever stored."""
        tile_k = cuda.shared.array((TILE, d), float32)
        tile_v = cuda.shared.array((TILE, d), float32)
        query = cuda.local.array(d, float32)
        acc = cuda.local.array(d, float32)
        row, n, m = cuda.grid(1), q.shape[0], k.shape[0]
        for c in range(d):
            query[c] = q[row, c] * float32(scale) if row < n else float32(0)
            acc[c] = 0

        peak, total = float32(-math.inf), float32(0)
        for start in range(0, m, TILE):
            keys = min(TILE, m - start)
            for cell in range(cuda.threadIdx.x, keys * d, cuda.blockDim.x):
                tile_k[cell // d, cell % d] = k[start + cell // d, cell % d]
                tile_v[cell // d, cell % d] = v[start + cell // d, cell % d]
            cuda.syncthreads()
            for key in range(keys):
                score = float32(0)
                for c in range(d):
                    score += query[c] * tile_k[key, c]
                # The sums so far are relative to the old peak: bring them to the new one.
                new_peak = max(peak, score)
                rescale, weight = math.exp(peak - new_peak), math.exp(score - new_peak)
                peak, total = new_peak, total * rescale + weight
                for c in range(d):
                    acc[c] = acc[c] * rescale + weight * tile_v[key, c]
            cuda.syncthreads()

        if row < n:
            for c in range(d):
                out[row, c] = acc[c] / total

    return kernel


def flash_attention(inp, out):
    n, d = out.shape
    attention_kernel(d)[cdiv(n, 64), 64](inp["q"], inp["k"], inp["v"], out)
