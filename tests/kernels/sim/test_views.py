"""Random views and pointers: both engines must find the faults, and move the bytes, that a plain model does.

For a longer search: OPTIMUMAI_EXAMPLES=3000 pytest tests/kernels/sim/test_views.py
"""

import math
import os
import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

from optimumai import cuda
from optimumai.kernels import ir, launch
from optimumai.kernels.ir.ops import wrap_int64
from tests.kernels.ir.handmade import U8, Handmade, T, array, expr, here, load, op, pointer, store
from tests.support import findings_of

EXAMPLES = int(os.environ.get("OPTIMUMAI_EXAMPLES", "300"))
THREADS, ROUNDS, BYTES = 6, 4, 256
DTYPES = [np.dtype(name) for name in ("u1", "u2", "u4", "i8")]
K = ir.Var("k", ir.INT64)


def evaluate(node, thread, k):
    if isinstance(node, ir.Apply):
        return wrap_int64(node.op.on_ints(*(evaluate(arg, thread, k) for arg in node.args)))
    return node.value if isinstance(node, ir.Const) else thread if node is T else k


@dataclass
class Model:
    """One thread's view. Distances are in bytes from the start of the buffer; a pointer has no shape."""

    offset: int
    shape: list | None
    strides: list
    checks: list = field(default_factory=list)  # an index, its extent, and whether it wraps

    def index(self, index, extent, wraps):
        self.checks.append((index, extent, wraps))
        return index + extent if wraps and index < 0 else index

    def follow(self, node, number):
        if isinstance(node, ir.ArrayVar):
            return
        self.follow(node.array, number)
        if isinstance(node, ir.Slice):
            axes, self.shape, self.strides = zip(node.axes, self.shape, self.strides, strict=True), [], []
            for axis, extent, stride in axes:
                if isinstance(axis, ir.Cut):
                    self.offset += number(axis.start) * stride
                    self.shape.append(number(axis.length))
                    self.strides.append(number(axis.step) * stride)
                else:
                    self.offset += self.index(number(axis), extent, node.wraps) * stride
            return
        self.offset += number(node.offset)
        if isinstance(node, ir.Pointer):
            self.shape, self.strides = None, [node.type.dtype.itemsize]
        else:
            self.shape, self.strides = list(map(number, node.shape)), list(map(number, node.strides))

    def addresses(self, indices, wraps, elements):
        """Of each element of an access. None if an index is outside its axis."""
        flat = self.shape is not None and len(indices) != len(self.shape)
        if self.shape is not None:
            extents = [math.prod(self.shape)] if flat else self.shape
            indices = [self.index(i, extent, wraps) for i, extent in zip(indices, extents, strict=True)]
            if indices and indices[-1] + elements > extents[-1]:
                return None
        if not all(-extent * wraps <= index < extent for index, extent, wraps in self.checks):
            return None
        each = [[*indices[:-1], indices[-1] + n] if n else indices for n in range(elements)]
        if flat:
            each = [np.unravel_index(i, self.shape) if self.shape else () for (i,) in each]
        return [self.offset + sum(int(i) * s for i, s in zip(it, self.strides, strict=True)) for it in each]


class Case:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.buffer = np.random.default_rng(seed).integers(0, 255, BYTES, np.uint8)
        self.shared, self.stores = rng.random() < 0.2, rng.random() < 0.4
        self.host = self.buffer.view(rng.choice(DTYPES)) if self.shared else self.host_view()
        self.root = view = array("a", self.host.dtype, self.host.ndim)
        for _ in range(rng.randrange(4)):
            view = self.view_of(view)
        count = 1 if view.type.is_pointer or rng.random() < 0.2 else view.type.ndim
        wraps = rng.random() < 0.3 and not view.type.is_pointer
        self.element = ir.Element(view, tuple(self.number() for _ in range(count)), here(), wraps)
        self.elements = rng.choice([1, 1, 1, 2, 4]) if count else 1

    def host_view(self):
        rng, dtype = self.rng, self.rng.choice(DTYPES)
        start = rng.choice([0, 0, 0, 8, 16, 4, 1])
        host = self.buffer[start : start + 24 * dtype.itemsize].view(dtype).reshape(4, 6)
        views = [host, host.T, host.ravel(), host[::-1], host[1:, ::-2], host[:, 1], host.ravel()[::-1]]
        return rng.choice([*views, *views, host[:0], host[1, 2, ...]])

    def number(self, unit=1):
        """A constant, plus multiples of the thread and the round."""
        rng = self.rng
        wild, tame = [2**30, 2**47, -(2**47), 2**62, 2**63 - 8], [0, 0, 0, 1, 1, 2, 3, -1]
        total = expr(rng.choice(wild) if rng.random() < 0.03 else unit * rng.choice(tame))
        for variable in (T, K):
            if factor := rng.choice([0, 0, 0, 0, 1, 1, 2, -1]):
                total = op("add", total, op("mul", variable, factor * unit))
        return op("mod", total, 3 * unit) if rng.random() < 0.15 else total

    def view_of(self, view):
        rng, dtype = self.rng, self.rng.choice(DTYPES)
        kind, unit = rng.random(), dtype.itemsize if rng.random() < 0.8 else 1

        def length():
            return op("add", T, 1) if rng.random() < 0.15 else expr(rng.choice([0, 1, 4, 8, 8, 20]))

        def cut():
            return ir.Cut(op("mod", self.number(), 4), length(), expr(rng.choice([1, 1, 2, -1])))

        if kind < 0.5 and not view.type.is_pointer:
            axes = tuple(cut() if rng.random() < 0.6 else self.number() for _ in range(view.type.ndim))
            ndim = sum(isinstance(axis, ir.Cut) for axis in axes)
            return ir.Slice(view, axes, ir.ArrayType(view.type.dtype, ndim), rng.random() < 0.3)
        offset = self.number(unit) if view is self.root else op("mod", self.number(unit), 64)
        if kind < 0.75:
            return pointer(view, offset, dtype)
        shape = tuple(length() for _ in range(rng.randrange(3)))
        strides = tuple(expr(unit * rng.choice([1, 1, 4, 0, -1, 2**16])) for _ in shape)
        return ir.Restride(view, offset, shape, strides, ir.ArrayType(dtype, len(shape)))

    def outcome(self, thread, k):
        """The code of the access's fault, or else its bytes in the buffer; and whether an index wrapped."""
        origin, host, size = byte_bounds(self.buffer)[0], self.host, self.element.array.type.dtype.itemsize
        low, high = (bound - origin for bound in byte_bounds(host)) if host.size else (0, 0)
        model = Model(host.ctypes.data - origin, list(host.shape), list(host.strides))
        model.follow(self.element.array, lambda node: evaluate(node, thread, k))
        indices = [evaluate(index, thread, k) for index in self.element.indices]
        addresses = model.addresses(indices, self.element.wraps, self.elements)
        if addresses is None:
            return "out_of_bounds", False
        first, end = addresses[0], addresses[0] + size * self.elements
        if first < low or end > high:
            return "outside_allocation", False
        if first % min(end - first, 16) or addresses != list(range(first, end, size)):
            return "misaligned", False
        return slice(first, end), any(index < 0 for index, _, _ in model.checks)

    def kernel(self, bound):
        """The access in each round for which `chosen` is set. With `bound`, the view is a variable."""
        element, dtype = self.element, self.element.array.type.dtype
        source, chosen, out = array("source", self.host.dtype), array("chosen", ir.BOOL), array("out", dtype)
        at, body = op("add", op("mul", K, THREADS), T), []
        if bound:
            body.append(ir.Bind(ir.ArrayVar("v", element.array.type), element.array, here()))
            element = ir.Element(body[0].target, element.indices, element.span, element.wraps)
        values = tuple(ir.Var(f"x{n}", dtype) for n in range(self.elements))
        if self.stores:
            ones = ir.Cast(expr(-1), dtype)
            vector = ir.VectorStore(element, (ones,) * self.elements, here())
            body.append(vector if self.elements > 1 else ir.Store(element, ones, here()))
        else:
            single = ir.Assign(values[0], ir.Load(element, dtype), here())
            body.append(ir.VectorLoad(values, element, here()) if self.elements > 1 else single)
            body += [store(out, op("add", op("mul", at, len(values)), n), x) for n, x in enumerate(values)]
        guarded = ir.If(load(chosen, at), tuple(body), (), here())
        loop = ir.For(K, expr(0), expr(ROUNDS), expr(1), (guarded,), here())
        if not self.shared:
            return Handmade([self.root, chosen, out], loop)

        def copy(target, origin):
            step = (store(target, K, load(origin, K)),)
            return ir.For(K, T, expr(self.host.size), expr(THREADS), step, here())

        pool, barrier = ir.Allocation(self.root, "a", "shared", None, here()), ir.Barrier("block", here())
        prologue, epilogue = (copy(self.root, source), barrier), (barrier, copy(source, self.root))
        return Handmade([source, chosen, out], *prologue, loop, *epilogue, allocations=(pool,))

    def check(self, engine):
        outcomes = [self.outcome(thread, k) for k in range(ROUNDS) for thread in range(THREADS)]
        sound = np.array([isinstance(it, slice) for it, _ in outcomes])
        kernel, dtype = self.kernel(self.rng.random() < 0.5), self.element.array.type.dtype
        out = np.zeros(len(outcomes) * self.elements, dtype)
        options = {"engine": engine, "checks": False, "shared_bytes": BYTES}

        def findings(chosen, severity):
            found = findings_of(kernel, 1, THREADS, self.host, chosen, out, **options)
            return {it.code: it.count for it in found if it.severity == severity}

        expected, loaded = self.buffer.copy(), np.zeros((len(outcomes), out.nbytes // len(outcomes)), U8)
        for position in np.flatnonzero(sound):
            if self.stores:
                expected[outcomes[position][0]] = 255
            else:
                loaded[position] = self.buffer[outcomes[position][0]]
        assert findings(sound, "warning") == Counter("negative_index" for _, wrapped in outcomes if wrapped)
        assert self.buffer.tobytes() == expected.tobytes() and out.tobytes() == loaded.tobytes()
        assert findings(sound | True, "error") == Counter(it for it, _ in outcomes if isinstance(it, str))


def test_views_and_pointers_agree_with_a_model_of_bytes(engine):
    for seed in range(EXAMPLES):
        try:
            Case(seed).check(engine)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


@cuda.jit
def far_row(a, row):
    a[row, cuda.threadIdx.x] = 1


@pytest.mark.parametrize("row", [2**47, 2**63 - 1, -(2**63)])
def test_a_huge_index_is_out_of_bounds(engine, row):
    (found,) = findings_of(far_row, 1, 4, np.zeros((2, 1 << 16)), row, engine=engine)
    assert (found.code, found.index, found.count) == ("out_of_bounds", (row, 0), 4)


def test_a_field_of_packed_records_can_be_replayed(engine):
    def kernel(ctx, a, out):
        out[0] = a[1]

    records = np.array([(1, 2.5), (3, 4.5)], [("tag", "u1"), ("x", "f8")])
    assert not launch(kernel, 1, 1, (records["x"], np.zeros(1)), engine=engine).replay().findings


def test_an_idle_threads_wild_index_changes_no_count(engine):
    def kernel(ctx, a, wild):
        t = ctx.idx.thread_id
        i = t if t else wild
        if i >= 0:
            a[i] = 1

    runs = [launch(kernel, 1, 64, (np.zeros(64), wild), engine=engine) for wild in (-1, 5 - 2**60, -(2**62))]
    assert [run.io_report.global_store_sectors for run in runs] == [16, 16, 16]
