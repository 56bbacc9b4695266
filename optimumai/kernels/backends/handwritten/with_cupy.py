"""The five kernels in CUDA C++, over float32 CuPy arrays. CuPy compiles each source at its first launch."""

# mypy: disable-error-code="no-untyped-def"
from functools import cache

import cupy
import numpy as np

SCALAR_ADD = r"""
extern "C" __global__ void scalar_add(const float* __restrict__ a, float scalar, float* out, long long n) {
    // Four elements a thread: one 16-byte load keeps four times the bytes in flight, which memory needs to stay busy.
    long long i = 4 * ((long long)blockIdx.x * blockDim.x + threadIdx.x);
    if (i + 4 <= n) {
        float4 x = *(const float4*)&a[i];
        *(float4*)&out[i] = make_float4(x.x + scalar, x.y + scalar, x.z + scalar, x.w + scalar);
    } else {
        for (; i < n; i++) out[i] = a[i] + scalar;  // the tail
    }
}
"""

VECTOR_ADD = r"""
extern "C" __global__ void vector_add(
    const float* __restrict__ a, const float* __restrict__ b, float* out, long long n
) {
    long long i = 4 * ((long long)blockIdx.x * blockDim.x + threadIdx.x);
    if (i + 4 <= n) {
        float4 x = *(const float4*)&a[i], y = *(const float4*)&b[i];
        *(float4*)&out[i] = make_float4(x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w);
    } else {
        for (; i < n; i++) out[i] = a[i] + b[i];
    }
}
"""

MATMUL = r"""
// A block of 16 x 16 threads computes a 64 x 64 tile of the result, 4 x 4 cells a thread. Each value that a
// thread reads from shared memory is used four times. ladder.py takes this idea further.
extern "C" __global__ void matmul(
    const float* __restrict__ a, const float* __restrict__ b, float* out, int m, int n, int k
) {
    __shared__ float tile_a[64][16], tile_b[16][64];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 64 + ty, col = blockIdx.x * 64 + tx;
    float acc[4][4] = {};

    for (int start = 0; start < k; start += 16) {
        for (int i = 0; i < 64; i += 16) {  // zeros beyond the edge add nothing
            tile_a[ty + i][tx] = row + i < m && start + tx < k ? a[(size_t)(row + i) * k + start + tx] : 0.0f;
            tile_b[ty][tx + i] = start + ty < k && col + i < n ? b[(size_t)(start + ty) * n + col + i] : 0.0f;
        }
        __syncthreads();  // the tiles are full
        for (int step = 0; step < 16; step++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++)
                    acc[i][j] += tile_a[ty + 16 * i][step] * tile_b[step][tx + 16 * j];
        __syncthreads();  // everyone has finished with them
    }

    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (row + 16 * i < m && col + 16 * j < n) out[(size_t)(row + 16 * i) * n + col + 16 * j] = acc[i][j];
}
"""

SOFTMAX = r"""
// Combines one value from each thread of the block, and gives every thread the result.
template <class Combine>
__device__ float across_block(float value, float* scratch, Combine combine) {
    for (int distance = 16; distance > 0; distance /= 2) value = combine(value, __shfl_xor_sync(~0u, value, distance));
    if (threadIdx.x % 32 == 0) scratch[threadIdx.x / 32] = value;
    __syncthreads();
    value = scratch[0];
    for (int warp = 1; warp < BLOCK / 32; warp++) value = combine(value, scratch[warp]);
    return value;
}

// A block for each row. Each thread keeps its first KEPT values in registers, so a row that fits is read from
// memory once. The rest of a longer row is read again in each pass.
extern "C" __global__ __launch_bounds__(BLOCK) void softmax(const float* __restrict__ x, float* out, int cols) {
    __shared__ float peaks[32], totals[32];
    x += (size_t)blockIdx.x * cols;
    out += (size_t)blockIdx.x * cols;
    int tid = threadIdx.x, rest = KEPT * BLOCK + tid;

    float kept[KEPT], lowest = -__int_as_float(0x7f800000), peak = lowest, total = 0.0f;
    for (int i = 0; i < KEPT; i++) kept[i] = i * BLOCK + tid < cols ? x[i * BLOCK + tid] : lowest;
    for (int i = 0; i < KEPT; i++) peak = fmaxf(peak, kept[i]);
    for (int col = rest; col < cols; col += BLOCK) peak = fmaxf(peak, x[col]);
    peak = across_block(peak, peaks, [](float a, float b) { return fmaxf(a, b); });

    for (int i = 0; i < KEPT; i++) total += kept[i] = expf(kept[i] - peak);  // less the peak, it cannot overflow
    for (int col = rest; col < cols; col += BLOCK) total += expf(x[col] - peak);
    float scale = 1.0f / across_block(total, totals, [](float a, float b) { return a + b; });

    for (int i = 0; i < KEPT; i++)
        if (i * BLOCK + tid < cols) out[i * BLOCK + tid] = kept[i] * scale;
    for (int col = rest; col < cols; col += BLOCK) out[col] = expf(x[col] - peak) * scale;
}
"""

FLASH_ATTENTION = r"""
// A thread for each query, which stays in its registers with its weighted sum of values. Keys and values pass
// through shared memory a tile at a time, and the scores are never stored.
extern "C" __global__ void flash_attention(
    const float* __restrict__ q, const float* __restrict__ k, const float* __restrict__ v, float* out, int n, int m
) {
    __shared__ float tile_k[TILE][D], tile_v[TILE][D];
    size_t row = blockIdx.x * blockDim.x + threadIdx.x;
    float query[D], acc[D] = {}, lowest = -__int_as_float(0x7f800000), peak = lowest, total = 0.0f;
    #pragma unroll
    for (int c = 0; c < D; c++) query[c] = row < n ? q[row * D + c] * rsqrtf(D) : 0.0f;

    for (int start = 0; start < m; start += TILE) {
        for (int cell = threadIdx.x; cell < TILE * D; cell += blockDim.x) {
            bool inside = start + cell / D < m;
            tile_k[cell / D][cell % D] = inside ? k[(size_t)start * D + cell] : 0.0f;
            tile_v[cell / D][cell % D] = inside ? v[(size_t)start * D + cell] : 0.0f;
        }
        __syncthreads();

        float scores[TILE], new_peak = peak;
        #pragma unroll
        for (int key = 0; key < TILE; key++) {
            scores[key] = start + key < m ? 0.0f : lowest;  // a key beyond the last gets no weight
            #pragma unroll
            for (int c = 0; c < D; c++) scores[key] += query[c] * tile_k[key][c];
            new_peak = fmaxf(new_peak, scores[key]);
        }

        // The sums so far are relative to the old peak: bring them to the new one.
        float rescale = expf(peak - new_peak);
        peak = new_peak;
        total *= rescale;
        #pragma unroll
        for (int c = 0; c < D; c++) acc[c] *= rescale;
        #pragma unroll
        for (int key = 0; key < TILE; key++) {
            float weight = expf(scores[key] - peak);
            total += weight;
            #pragma unroll
            for (int c = 0; c < D; c++) acc[c] += weight * tile_v[key][c];
        }
        __syncthreads();
    }

    if (row < n) {
        #pragma unroll
        for (int c = 0; c < D; c++) out[row * D + c] = acc[c] / total;
    }
}
"""


@cache
def compiled(source, name, **constants):
    """Sizes that the compiler must know are `#define`d ahead of the source."""
    defines = "".join(f"#define {key} {value}\n" for key, value in constants.items())
    return cupy.RawKernel(defines + source, name)


def cdiv(a, b):
    return -(-a // b)


def plain(array):
    """The kernels take bare pointers: float32, row after row, from a 16-byte boundary."""
    array = cupy.ascontiguousarray(array, np.float32)
    return array.copy() if array.data.ptr % 16 else array


def launch(kernel, grid, block, inputs, out, *sizes):
    result = plain(out)
    if out.size:
        kernel(grid, block, (*inputs, result, *sizes))
    if result.data.ptr != out.data.ptr:
        out[...] = result
    return kernel


def scalar_add(inp, out):
    kernel, inputs = compiled(SCALAR_ADD, "scalar_add"), (plain(inp["a"]), np.float32(inp["scalar"]))
    return launch(kernel, (cdiv(out.size, 1024),), (256,), inputs, out, np.int64(out.size))


def vector_add(inp, out):
    kernel, inputs = compiled(VECTOR_ADD, "vector_add"), (plain(inp["a"]), plain(inp["b"]))
    return launch(kernel, (cdiv(out.size, 1024),), (256,), inputs, out, np.int64(out.size))


def matmul(inp, out):
    a, b = plain(inp["a"]), plain(inp["b"])
    (m, k), n = a.shape, b.shape[1]
    kernel = compiled(MATMUL, "matmul")
    return launch(kernel, (cdiv(n, 64), cdiv(m, 64)), (16, 16), (a, b), out, *np.int32([m, n, k]))


def softmax(inp, out):
    rows, cols = out.shape
    block = min(32 * cdiv(cols, 32 * 16), 1024)  # about 16 values a thread
    kernel = compiled(SOFTMAX, "softmax", BLOCK=block, KEPT=min(cdiv(cols, block), 32))
    return launch(kernel, (rows,), (block,), (plain(inp["x"]),), out, np.int32(cols))


def flash_attention(inp, out):
    q, k, v = (plain(inp[name]) for name in "qkv")
    (n, d), m = q.shape, k.shape[0]
    kernel = compiled(FLASH_ATTENTION, "flash_attention", D=d, TILE=16)
    return launch(kernel, (cdiv(n, 64),), (64,), (q, k, v), out, np.int32(n), np.int32(m))
