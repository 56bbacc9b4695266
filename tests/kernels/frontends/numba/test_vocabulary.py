"""Each device-side name, against values worked out by hand, in all four ways that a kernel can run."""

import math
import textwrap

import numpy as np
import pytest

from optimumai import cuda
from optimumai.kernels import KernelError, launch
from optimumai.kernels.frontends.python.unexecuted.modules import TextModule
from tests.support import define

LANES = np.arange(32)
RECORD = np.dtype([("id", np.int16), ("position", np.float32, (2, 3)), ("mass", np.float64)], align=True)


@pytest.fixture(params=["lockstep", "threads", "text", "python"])
def run(request):
    """Launch the body of `kernel(out, *more)`, in which `i` is the thread's global id."""

    def run_body(body, out, *more, grid=1, block=32, **options):
        source = "@cuda.jit\ndef kernel(out, *more):\n    i = cuda.grid(1)\n"
        source += textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"
        if request.param == "text":
            imports = "import math\nimport numpy as np\nfrom numba import cuda\n"
            kernel = TextModule(imports + source, "student.py").value_of("kernel")
        elif request.param == "python":
            exec(source, scope := {"cuda": cuda, "np": np, "math": math})
            kernel = scope["kernel"]
        else:
            kernel = define(source, cuda=cuda)
        engine = "lockstep" if request.param in ("lockstep", "text") else "threads"
        forced = "threads" if request.param == "threads" else None
        result = launch(kernel, grid, block, (out, *more), engine=forced, strict=True, **options)
        assert result.engine == engine
        assert [x for x in result.findings if "is not available" not in x.message] == []
        return out

    return run_body


def test_ids(run):
    body = """
        x, y, z = cuda.grid(3)
        out[x, y, z, 0] = cuda.threadIdx.x + 10 * cuda.threadIdx.y + 100 * cuda.threadIdx.z
        out[x, y, z, 1] = cuda.blockIdx.x + 10 * cuda.blockIdx.y + 100 * cuda.blockIdx.z
        out[x, y, z, 2] = cuda.gridsize(2)[1] * cuda.blockDim.z * cuda.gridDim.x + cuda.warpsize
        out[x, y, z, 3] = cuda.laneid
    """
    out = run(body, np.zeros((8, 9, 4, 4), int), grid=(2, 3, 1), block=(4, 3, 4))
    x, y, z = np.indices((8, 9, 4))
    assert (out[..., 0] == x % 4 + 10 * (y % 3) + 100 * z).all()
    assert (out[..., 1] == x // 4 + 10 * (y // 3)).all()
    assert (out[..., 2] == 9 * 4 * 2 + 32).all()
    assert (out[..., 3] == (x % 4 + 4 * (y % 3) + 12 * z) % 32).all()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("cuda.shfl_sync(-1, i * 2, 5)", 10),
        ("cuda.shfl_up_sync(0xFFFFFFFF, i, 3)", np.where(LANES < 3, LANES, LANES - 3)),
        ("cuda.shfl_down_sync(-1, i + 0.5, delta=3)", np.where(LANES < 29, LANES + 3, LANES) + 0.5),
        ("cuda.shfl_xor_sync(-1, i, 1)", LANES ^ 1),
        ("cuda.ballot_sync(-1, i >= 30)", -(2**30)),
        ("cuda.ballot_sync(0xFFFF << (i & 16), i % 16 == 0)", np.where(LANES < 16, 1, 2**16)),
        ("cuda.all_sync(-1, i) + 2 * cuda.any_sync(-1, i) + 4 * cuda.eq_sync(-1, i < 40)", 6),
        ("cuda.match_any_sync(-1, i // 16)", np.where(LANES < 16, 0xFFFF, -(2**16))),
        ("cuda.match_all_sync(-1, 7)[0] + 10 * cuda.match_all_sync(-1, i)[1]", -1),
        ("cuda.lanemask_lt()", 2**LANES - 1),
        ("cuda.syncthreads_count(i % 4) + cuda.syncthreads_and(i) + 100 * cuda.syncthreads_or(i)", 124),
        ("cuda.popc(np.int8(-1)) + 100 * cuda.popc(-1)", 6408),
        ("cuda.clz(np.int32(i))", [32 - int(k).bit_length() for k in LANES]),
        ("cuda.ffs(i)", [int(k & -k).bit_length() for k in LANES]),
        ("cuda.brev(np.uint32(i))", [int(f"{k:032b}"[::-1], 2) for k in LANES]),
        ("cuda.fma(i * 1.0, 2.0, 0.5) + cuda.cbrt(8.0)", LANES * 2 + 2.5),
        ("cuda.selp(i > 3, i, -i)", np.where(LANES > 3, LANES, -LANES)),
        ("cuda.float32x3(cuda.float2(i, 0.1), 2).y", np.float32(0.1)),
        ("cuda.fp16.hadd(np.float16(2048), np.float16(1))", 2048),
        ("cuda.libdevice.rsqrtf(4) + cuda.libdevice.frexp(8.0)[1]", 4.5),
        ("cuda.int8(i + 120)", (LANES + 120).astype(np.int8)),
    ],
)
def test_value(run, expression, expected):
    assert (run(f"out[i] = {expression}", np.zeros(32)) == expected).all()


@pytest.mark.parametrize(
    ("call", "start", "expected"),
    [
        ("add(out, 0, i)", np.float32(4), 500),
        ("sub(out, 0, i)", np.int64(4), -492),
        ("and_(out, 0, ~(1 << i % 4))", np.int32(255), 240),
        ("or_(out, 0, 1 << i)", np.uint32(0), 2**32 - 1),
        ("xor(out, 0, i + 1)", np.int32(0), 32),
        ("inc(out, 0, 9)", np.uint32(0), 2),
        ("dec(out, 0, 9)", np.uint64(0), 8),
        ("exch(out, 0, 7)", np.int32(0), 7),
        ("max(out, 0, i)", np.float64(3), 31),
        ("max(out, 0, i)", np.float64("nan"), np.nan),
        ("nanmax(out, 0, i)", np.float64("nan"), 31),
        ("min(out, 0, math.nan if i < 5 else i)", np.float32(99), 5),
        ("nanmin(out, 0, i)", np.float32("nan"), 0),
        ("cas(out, 0, 3, 8)", np.int64(3), 8),
        ("compare_and_swap(out, 4, 8)", np.int32(3), 3),
    ],
)
def test_atomic(run, call, start, expected):
    np.testing.assert_equal(run(f"cuda.atomic.{call}", np.array([start]))[0], expected)


def test_dynamic_shared_memory_is_one_buffer_under_every_dtype(run):
    body = """
        words = cuda.shared.array(0, np.int32)
        floats = cuda.shared.array(shape=0, dtype=cuda.float32)[32:]
        mine = cuda.local.array((1, 2), out.dtype)
        mine[0][1] = i
        words[i] = mine[0, -1]
        floats[i] = 1.0
        cuda.syncthreads()
        out[i] = words[31 - i] + words[63 - i]
    """
    assert (run(body, np.zeros(32, int), shared_bytes=256) == 31 - LANES + 0x3F800000).all()


def test_grid_sync_fences_and_cache_hints(run):
    body = """
        cuda.stcg(more[0], i, i)
        cuda.threadfence()
        cuda.nanosleep(10)
        cuda.syncwarp()
        cuda.cg.this_grid().sync()
        out[i] = cuda.ldcv(more[0], 63 - i)
    """
    assert run(body, np.zeros(64), np.zeros(64), grid=2).tolist() == list(range(63, -1, -1))


def test_records(run):
    body = """
        tile = cuda.shared.array(4, out.dtype)
        tile[i] = more[0][i]
        cuda.syncthreads()
        mine = out[i]
        mine.id = tile[3 - i]["id"]
        mine["mass"] += tile[i].position[1, 2]
        out[i].position[0][1] = 9
    """
    given = np.zeros(4, RECORD)
    given["id"], given["position"][:, 1, 2] = range(4), 2.5
    out = run(body, np.ones(4, RECORD), given, block=4)
    assert (out["id"].tolist(), set(out["mass"])) == ([3, 2, 1, 0], {3.5})
    assert (out["position"] == [[1, 9, 1], [1, 1, 1]]).all()


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("tile = cuda.shared.array(32, np.float32)\ntile[i] = 1\nout[i] = tile[31 - i]", "race"),
        ("out[i] = cuda.local.array(2, np.float32)[1]", "uninitialized"),
        ("out[i] = cuda.shared.array(0, np.float32)[i]", "out_of_bounds"),
        ("cuda.atomic.add(out, i + 1, 1)", "out_of_bounds"),
        ("if i < 4:\n    cuda.syncthreads()\nelse:\n    cuda.syncthreads()", "barrier_divergence"),
        ("out[i] = cuda.grid(4)", "type_error"),
        ("cuda.atomic.add(out, 1)", "type_error"),
        ("cuda.atomic.or_(out, 0, 1)", "type_error"),
    ],
)
def test_faults_are_found(run, body, kind):
    with pytest.raises(KernelError) as caught:
        run(body, np.zeros(32))
    assert kind in {finding.kind for finding in caught.value.findings if finding.severity == "error"}


@pytest.mark.parametrize("use", [lambda: cuda.threadIdx.x, lambda: cuda.grid(1), lambda: cuda.laneid + 1])
def test_device_names_refuse_to_work_on_the_host(use):
    with pytest.raises(NotImplementedError, match="inside a kernel"):
        use()
