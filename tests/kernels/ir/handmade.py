"""IR written by hand, behind a front end of its own."""

import itertools

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.frontends.protocol import CompiledKernel, Definition, FrontEnd
from optimumai.kernels.ir.ops import OPS

F32, F64, U8 = map(np.dtype, (np.float32, np.float64, np.uint8))
_lines = itertools.count(1)
T = ir.Id("thread_id")


def here():
    return Span("handmade", next(_lines))


def expr(value):
    return ir.Const(value, ir.INT64) if isinstance(value, int) else value


def op(name, *args):
    args = tuple(map(expr, args))
    return ir.Apply(OPS[name], args, ir.BOOL if OPS[name].rule == "compare" else args[0].type, here())


def array(name, dtype=F32, ndim=1):
    return ir.ArrayVar(name, ir.ArrayType(dtype, ndim))


def pointer_type(dtype=F32):
    return ir.ArrayType(dtype, 1, is_pointer=True)


def pointer(target, offset, dtype=F32):
    return ir.Pointer(target, expr(offset), pointer_type(dtype))


def element(target, *indices):
    return ir.Element(target, tuple(map(expr, indices)), here())


def load(target, *indices):
    return ir.Load(element(target, *indices), target.type.dtype)


def store(target, index, value):
    return ir.Store(element(target, index), value, here())


class Handmade(FrontEnd):
    dialect = "ctx"
    definition = Definition("handmade", "handmade", 1)

    def __init__(self, params, *body, allocations=()):
        params = tuple(ir.Param(variable, variable.name) for variable in params)
        self.kernel = ir.Kernel("handmade", self.dialect, params, allocations, body, here())

    def compile(self, args, geometry):
        return CompiledKernel(self.kernel, args)
