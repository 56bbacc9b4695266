"""The dialect's types, values and refusals against Numba's own compiler, which needs no GPU."""

import cmath
import itertools
import math
import operator
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from optimumai import cuda
from optimumai.kernels import KernelError, launch
from optimumai.kernels.containers import leaves
from optimumai.kernels.frontends.compiling import compile_kernel
from optimumai.kernels.frontends.python.core.values import Intrinsic
from optimumai.kernels.frontends.python.numba import libraries, rules
from optimumai.kernels.geometry import Geometry
from tests.support import define

numba = pytest.importorskip("numba")
pytest.importorskip("numba_cuda")
if not hasattr(np, "row_stack"):
    pytest.skip("numba-cuda cannot compile under this NumPy", allow_module_level=True)
real = pytest.importorskip("numba.cuda")
pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = dict(
    zip("b i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64 c64 c128".split(), rules.NUMBERS, strict=True)
)
ARGUMENTS = {name: dtype.type(1) for name, dtype in NUMBERS.items()} | {"a": np.ones(4, np.float32)}
PARAMETERS = ", ".join(ARGUMENTS)
SETTINGS = ModuleType("settings")
SETTINGS.N = 4
GLOBALS = {"N": 16, "PAIR": (1, 2), "LIST": [1, 2], "DICT": {"a": 1}, "NUMPY_N": np.int32(4), "cmath": cmath}
GLOBALS |= {"settings": SETTINGS, "config": SimpleNamespace(N=4), "operator": operator}
HELPERS = """
@cuda.jit(device=True)
def four():
    return 4
@cuda.jit(device=True)
def first_of(n):
    return cuda.local.array(n, np.float32)[0]
@cuda.jit(device=True)
def scratch():
    return cuda.local.array(4, np.float32)
@cuda.jit(device=True)
def either(c, x, y=2):
    if c:
        return x
    return y
@cuda.jit("float32(int16)", device=True)
def declared(x):
    return x * 2
def undecorated(x):
    return x
"""


@pytest.fixture(autouse=True)
def some_device(monkeypatch):
    """Numba asks for the GPU's generation when it compiles a device function."""
    device = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)


def numbas(dtype):
    return real.types.boolean if dtype.kind == "b" else getattr(real.types, dtype.name)


def function(module, body, **names):
    lines = body.split("; ")
    helpers = (
        HELPERS if any(name in body for name in "four first_of scratch either decl undec".split()) else ""
    )
    source = f"{helpers}\ndef kernel({PARAMETERS}):\n" + "".join(f"    {line}\n" for line in lines)
    return define(source, cuda=module, **GLOBALS, **names)


def numba_types(body):
    """The types of `r` at the end of `body`, or None if Numba refuses it."""
    signature = (*map(numbas, NUMBERS.values()), real.types.float32[::1])
    try:
        _, result = real.compile_ptx(
            function(real, f"{body}; return r"), signature, device=True, cc=(9, 0), abi="numba"
        )
    except Exception:
        return None
    return flat_names(result)


def flat_names(kind):
    return [name for part in kind for name in flat_names(part)] if hasattr(kind, "types") else [plain(kind)]


def plain(kind):
    return str(real.types.unliteral(kind))


def our_types(body):
    seen = []  # by each pass
    probe = Intrinsic("probe", lambda b, r: seen.append([str(leaf.dtype) for leaf in leaves(r, object)]))
    kernel = cuda.jit(function(cuda, f"{body}; probe(r)", probe=probe))
    try:
        compiled = compile_kernel(kernel, tuple(ARGUMENTS.values()), Geometry.of(1, 1))
    except KernelError:
        return None
    return None if compiled.warnings else seen[-1]


def test_every_operation_on_every_pair_of_types():
    context = real.descriptor.cuda_target.typing_context
    context.refresh()
    spelled = {"div": operator.truediv, "and": operator.and_, "or": operator.or_, "min": min, "max": max}
    names = "add sub mul div floordiv mod pow and or xor lshift rshift lt eq min max neg invert abs".split()
    functions = {name: spelled.get(name) or getattr(operator, name) for name in names} | {"abs": abs}
    functions |= {name: getattr(math, name) for name in "sqrt tan floor isnan atan2 hypot copysign".split()}
    differences, compared = [], 0
    for name, callee in functions.items():
        arity = 1 if name in ("neg", "invert", "abs", "sqrt", "tan", "floor", "isnan") else 2
        for given in itertools.product(rules.NUMBERS, repeat=arity):
            if name in ("min", "max") and any(dtype.kind in "bc" for dtype in given):
                continue  # Numba types these by compiling a library function, which this shortcut cannot do
            try:
                kind = context.resolve_value_type(callee)
                theirs = context.resolve_function_type(kind, tuple(map(numbas, given)), {})
            except Exception:
                theirs = None
            ours = rules.case_of(name, given)
            compared += 1
            if (theirs and (plain(theirs.return_type), list(map(plain, theirs.args)))) != (
                ours and (str(ours.result), list(map(str, ours.params)))
            ) and not (name in ("min", "max") and plain(theirs.return_type) == str(ours.result)):
                differences.append((name, given, theirs, ours))
    assert compared > 3500
    assert differences == []


def items_of(table):
    return "; ".join(table.strip().splitlines()).split("; ")


EXPRESSIONS = """
f32*2.0; f32*2; f32*i32; max(f32, 0); f32**0.5; i32/i32; math.sqrt(i32); f32+f32; f32/f32; f32**2
f32*u8; math.exp(f32); math.floor(f32); float(f32); i32+i32; i32&i32; i32<<i32; i32//i32; -i32; u32+i32
int(f32); round(f32); u32+u32; u64+1; u64+i64; u64>>1; i32**-1; 2**-1; 4*8; -1; +i32; +b; ~u8; -u32; ~b
b+b; b*f32; not f32; f32**i32; f32**-2; f32**u8; f32**f32; i32**f32; f32//2; f32%f32; f32*True
np.pi*f32; np.float32(2)*f32; N*f32; NUMPY_N*f32; int(i32); int(u8); int(b); float(i32); float("inf")
bool(f32); round(i32); round(f32, 2); abs(b); abs(i8); abs(c64); divmod(i32, 2); divmod(f32, f32)
divmod(u32, u8); min(i32, 2); max(u64, i32); max(f32, f32, i16); max((f32, f32)); max(a); sum(a)
sum(PAIR); pow(f32, 2); len(a); len(range(i32)); i32 in (1, 2); i32 in [1, 2]; f32 if b else i32
f32 if b else i16; i32 if b else u32; i32 if b else 0; u64 if b else i64; b if b else i8
f16 if b else i32; c64 if b else f64; i32 and f32; b or b; (lambda x: x + 1)(i32); type(f32)(1)
f32.real; i32.imag; complex(f32, f32); complex(f32, 0); complex(f32); c64*2; c64*f32; c64**2; c64.real
c128.conjugate(); 1j*f32; cmath.exp(c64); cmath.sqrt(c128); cmath.phase(c64); cmath.polar(c128)
cmath.isnan(c64); cmath.rect(f32, f32); f16+f16; f16*2; f16*2.0; f16+f32; f16+i8; f16//f16; f16**2; -f16
abs(f16); f16<1; max(f16, f16); float(f16); math.sqrt(f16); math.tan(f16); math.tanh(f16)
math.fabs(f16); math.fabs(i32); math.degrees(f32); math.radians(i32); math.pow(f32, 2)
math.pow(f32, i32); math.pow(f32, f32); math.pow(i32, i32); math.frexp(f32); math.ldexp(f32, 2)
math.modf(f32); math.modf(i32); math.hypot(f32, 1); math.atan2(i32, i32); math.copysign(f32, -1)
math.fmod(i16, i16); math.ceil(i32); math.trunc(f32); math.log(f32); math.isinf(i32); math.gamma(u8)
math.nextafter(f32, f32); math.inf; np.sin(i8); np.sin(i32); np.log(f32); np.minimum(f32, 1)
np.maximum(f32, 0.0); np.maximum(i32, 1); np.hypot(i32, i32); np.left_shift(i32, i32); np.isnan(f32)
np.logical_and(f32, i32); np.greater(u8, f32); np.divide(f32, f32); operator.iadd(f32, 1)
operator.not_(i32); operator.pos(u8); np.finfo(np.float32).max; np.iinfo(np.int32).max; a[0]; a.size
a.shape; a.shape[-1]; a.ndim; a.strides; a.nbytes; a.itemsize; a.dtype.type(1); a.T[0]; a.flat[0]
a.sum(); a.prod(); a.mean(); np.sum(a); a.reshape(2, 2)[0, 0]; a.view(np.int32)[0]; a[u64]; a[1:][i32]
f32.view(np.int32); u64.view(np.float64); i32.bit_count(); f32.item(); cuda.grid(1); cuda.grid(2)
cuda.gridsize(3); cuda.threadIdx.x; cuda.blockDim.y; cuda.laneid; cuda.warpsize; cuda.threadIdx.x*f32
cuda.blockIdx.x*cuda.blockDim.x; cuda.popc(u8); cuda.clz(i32); cuda.clz(1); cuda.ffs(i64)
cuda.brev(u32); cuda.brev(i32); cuda.brev(i64); cuda.fma(f32, f32, f32); cuda.fma(f32, 2, f32)
cuda.cbrt(i32); cuda.selp(b, f32, f32); cuda.selp(b, 1, 2); cuda.syncthreads_count(i64)
cuda.syncthreads_or(1); cuda.activemask(); cuda.lanemask_lt(); cuda.ballot_sync(-1, b)
cuda.any_sync(-1, i32); cuda.eq_sync(-1, b); cuda.shfl_sync(-1, 1, 0); cuda.shfl_down_sync(-1, f32, 1)
cuda.match_any_sync(-1, f32); cuda.match_all_sync(-1, i32); cuda.atomic.add(a, 0, 1)
cuda.fp16.hadd(f32, f32); cuda.fp16.hlt(f16, f16); cuda.libdevice.rsqrtf(f64)
cuda.libdevice.sincos(f32); cuda.float32x2(1, 2).y; cuda.int3(cuda.int2(1, 2), 3).z; cuda.ldca(a, 0)
four(); either(b, f32); either(b, f32, y=f32); either(b, i32); declared(f64)
ord("a"); np.shape(a); np.size(a); isinstance(f32, float)
""".strip().splitlines()


@pytest.mark.parametrize("line", EXPRESSIONS, ids=lambda line: line.partition(";")[0])
def test_expressions_have_numbas_types(line):
    body = f"r = ({line.replace('; ', ', ')},)"
    expected = numba_types(body)
    assert expected is not None
    assert our_types(body) == expected


STATEMENTS = """
r = 0; for k in range(4): r += f32
r = np.float32(0); for k in range(4): r += f32
r = np.float32(0); for k in range(4): r += f32 * k
r = 0; r = f32; r = r + f32
r = i32; while r < 9: r += 1
r = u32; while r < 9: r += 1
for r in range(i32): pass
for r in range(0, i32): pass
for r in range(u32): pass
for r in range(cuda.threadIdx.x, i32, cuda.blockDim.x): pass
for r in range(f32): pass
for r in enumerate(a): pass
for r in [1, 2]: pass
s = f32; for k in range(4): s += f32; t = s * s; if b: s = s / 2; r = t, s
x, y = i32, f32; for k in range(4): x, y = y, x; r = x, y
r = 0; for x in PAIR: r += x
r = 0; for x in (1, 2.0): r += x
n = 4; m = n; r = cuda.shared.array(m, np.float32)[0]
n = 4; r = cuda.shared.array(n * 2, np.float32)[0]
x, y = PAIR; r = cuda.shared.array(x, np.float32)[0]
r = 0; a[:] = 0; a[:2] = (1, 2); a.fill(0); np.sin(a, a); print(f32, "x", (1, 2), cuda.threadIdx)
r = 0; a[:] = a
r = 0; a[0] = 1j
r = 0; print(f32, end="")
x = [0.0] * 4; r = x[0]
d = {"a": 1}; r = d["a"]
import math; r = 0
""".strip().splitlines()
SHAPES = items_of("""
N; 4*2; (N, 4); PAIR; PAIR[0]; a.ndim; four(); N*2; (N, N+1); -N; settings.N; config.N; NUMPY_N
len(PAIR); cuda.blockDim.x; cuda.warpsize; a.size; i64; N if b else 3; 0
""")
REFUSED = items_of("""
LIST[0]; DICT["a"]; [1, 2][i32]; (1, 2.0)[i32]; np.zeros(3)[0]; np.sqrt(f32); np.exp(f32); np.abs(f32)
np.where(b, f32, f32); np.dot(a, a); a.ravel()[0]; a.copy()[0]; a[f32]; a[b]; math.log(f32, 2)
math.gcd(i32, i32); math.cbrt(f32); any((b, b)); float(b); f32.dtype.itemsize; i32.bit_length()
sum(x for x in PAIR); f32 & 1; c64 < c64; undecorated(1); scratch()[0]; cuda.grid(i32)
cuda.syncthreads_count(b); cuda.selp(b, f32, 1.0); cuda.shfl_sync(-1, u32, 0); cuda.atomic.exch(a, 0, 1)
cuda.atomic.add(a, (0,), 1); cuda.threadIdx[0]; cuda.local.array(4, float)[0]; cuda.ballot_sync(b, b)
max(b, f32); round(f32, ndigits=2); cuda.atomic.add(ary=a, idx=0, val=1); math.isqrt(i32)
math.isclose(f32, f32); operator.abs(i32); a.max(); np.random.rand(); str(i32); isinstance(a, np.ndarray)
""")


@pytest.mark.parametrize("body", STATEMENTS + [f"r = cuda.local.array({x}, 'f4').size" for x in SHAPES])
def test_statements_compile_and_type_as_in_numba(body):
    assert our_types(body) == numba_types(body)


@pytest.mark.parametrize("expression", REFUSED)
def test_what_numba_refuses_gets_a_finding(expression):
    assert numba_types(f"r = {expression}") is None
    assert our_types(f"r = {expression}") is None


def test_libdevice_has_numbas_signatures():
    from numba.cuda.libdevicefuncs import create_signature, functions

    missing = []
    for name, (result, args) in functions.items():
        theirs = create_signature(result, args)
        if (path := f"libdevice.{name.removeprefix('__nv_')}") not in libraries.TABLE:
            missing.append(name.removeprefix("__nv_").rstrip("f"))
            continue
        (ours,) = libraries.TABLE[path]
        assert list(map(str, ours.params)) == list(map(str, theirs.args)), name
        assert [str(dtype) for _, dtype in ours.results] == flat_names(theirs.return_type), name
    assert set(missing) == {"j0", "j1", "jn", "y0", "y1", "yn", "erfcx", "remquo"}


def test_values_equal_those_of_numbas_cpu_target():
    """Both of Numba's targets lower these operators alike."""
    cases = items_of("""
i32*i32*i32; u32-u32*u32; -u32; ~u8; ~i32; u64+i32; u64//i32; i32//i8; i32%i8; u8%i8; i32>>3; u32<<40
i32**2; i8**3; i8**-1; np.int8(i32); np.uint32(i32); u64>i32; u32>i32; abs(i8); i32/i8; f32*3; f32**5
f32**-3; f32**i8; f32//0.7; f32%-0.7; f32*u8; f32+i32; round(f32); round(f32*1.0, 2); int(f32)
max(u64, i32)
""")
    count = len(cases)
    source = "def kernel(out, i8, u8, i32, u32, u64, f32):\n"
    source += "".join(f"    out[{k}] = {case}\n" for k, case in enumerate(cases))
    theirs, ours = numba.njit(define(source), error_model="numpy"), cuda.jit(define(source))
    rng = np.random.default_rng(0)
    for _ in range(20):
        args = [np.int8(rng.choice([-7, -1, 2, 5])), np.uint8(rng.integers(256))]
        args += [kind(rng.integers(2**32)) for kind in (lambda x: np.int32(x - 2**31), np.uint32, np.uint64)]
        args += [np.float32(rng.normal() * 9)]
        expected, got = np.zeros(count), np.zeros(count)
        theirs(expected, *args)
        launch(ours, 1, 1, (got, *args), strict=True)
        np.testing.assert_array_equal(got, expected)


def test_numbas_own_objects_work_in_a_kernel():
    from numba.cuda import atomic, grid, shared, threadIdx
    from numba.cuda.libdevice import rsqrtf
    from numba.extending import register_jitable

    @numba.njit
    def twice(x):
        return x + x

    @register_jitable
    def same(x):
        return x

    @real.jit(device=True)
    def lane():
        return real.laneid

    @cuda.jit(numba.void(numba.float32[::1], numba.int32))
    def kernel(out, n):
        tile = shared.array(4, numba.float32)
        tile[threadIdx.x] = twice(rsqrtf(real.types.float32(n))) + same(lane())
        real.syncthreads()
        atomic.add(out, grid(1), tile[3 - numba.cuda.threadIdx.x])

    out = np.zeros(4, np.float32)
    run = launch(kernel, 1, 4, (out, 4.9), strict=True)
    assert (run.engine, run.findings, out.tolist()) == ("lockstep", [], [4, 3, 2, 1])
