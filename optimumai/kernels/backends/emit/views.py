"""Arrays as address arithmetic: a pointer, and expressions for an offset, a shape and strides, all in elements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.backends.emit.program import FROM_END, add, apply, integer, is_const, multiply
from optimumai.kernels.backends.errors import BackendError
from optimumai.kernels.ir.analysis import base_of

ZERO: ir.Expr = integer(0)
ONE: ir.Expr = integer(1)


@dataclass(frozen=True)
class View:
    pointer: ir.ArrayExpr  # a variable, or a `Restride` that only gives it another element type
    offset: ir.Expr
    shape: tuple[ir.Expr, ...]
    strides: tuple[ir.Expr, ...]
    dense: bool = False  # C-contiguous, so that a flat index is an offset
    aligned: bool = False  # `pointer` is on a 16-byte boundary
    known_size: ir.Expr | None = None

    @classmethod
    def contiguous(cls, pointer: ir.ArrayExpr, shape: Sequence[ir.Expr], aligned: bool = True) -> View:
        strides = tuple(reduce(multiply, shape[axis + 1 :], ONE) for axis in range(len(shape)))
        return cls(pointer, ZERO, tuple(shape), strides, True, aligned)

    @property
    def size(self) -> ir.Expr:
        return self.known_size or reduce(multiply, self.shape, ONE)

    @property
    def itemsize(self) -> int:
        return self.pointer.type.dtype.itemsize

    def from_end(self, indices: Sequence[ir.Expr]) -> list[ir.Expr]:
        return list(map(_from_end, indices, self.shape if len(indices) == len(self.shape) else (self.size,)))

    def address(self, indices: Sequence[ir.Expr]) -> ir.Expr:
        flat = len(indices) != len(self.shape)
        if flat and (self.dense or not self.shape):
            return add(self.offset, indices[0])
        if flat:
            indices = self._unravelled(indices[0])
        if self.dense:
            within: ir.Expr = ZERO
            for index, length in zip(indices, self.shape, strict=True):
                within = add(multiply(within, length), index)
            return add(self.offset, within)
        return reduce(add, map(multiply, indices, self.strides), self.offset)

    def _unravelled(self, flat: ir.Expr) -> list[ir.Expr]:
        indices = []
        for length in self.shape[:0:-1]:
            indices.append(apply("mod", flat, length))
            flat = apply("floordiv", flat, length)
        return [flat, *reversed(indices)]

    def sliced(self, axes: Sequence[ir.Expr | ir.Cut], wraps: bool) -> View:
        offset, dense = self.offset, self.dense
        shape: list[ir.Expr] = []
        strides = []
        for entry, length, stride in zip(axes, self.shape, self.strides, strict=True):
            if isinstance(entry, ir.Cut):
                # Only the first axis that is kept may be shortened, or there are gaps between rows.
                dense = dense and is_const(entry.step, 1) and (not shape or _same(entry.length, length))
                offset = add(offset, multiply(entry.start, stride))
                shape.append(entry.length)
                strides.append(multiply(entry.step, stride))
            else:
                dense = dense and not shape
                offset = add(offset, multiply(_from_end(entry, length) if wraps else entry, stride))
        return View(self.pointer, offset, tuple(shape), tuple(strides), dense, self.aligned)

    def restrided(
        self, dtype: np.dtype, offset: ir.Expr, shape: Sequence[ir.Expr], strides: Sequence[ir.Expr]
    ) -> View:
        """The same bytes seen anew; `offset` and `strides` are in bytes."""
        old = self.pointer.type.dtype
        if old.names and (old.itemsize % dtype.alignment or _misplaced(offset, dtype)):
            raise BackendError(
                f"a {dtype} field of the record type {old} is not aligned, and a GPU cannot load it",
                "Make the record type with np.dtype([...], align=True).",
            )
        base, pointer = base_of(self.pointer), self.pointer
        if dtype != old:
            retyped = ir.Restride(base, ZERO, (), (), ir.ArrayType(dtype, 1))
            pointer = base if dtype == base.type.dtype else retyped
        start = add(multiply(self.offset, integer(old.itemsize)), offset)
        steps = tuple(_divided(stride, dtype.itemsize) for stride in strides)
        view = View.contiguous(pointer, shape, self.aligned)
        dense = all(map(_same, steps, view.strides))
        return replace(view, offset=_divided(start, dtype.itemsize), strides=steps, dense=dense)


def _from_end(index: ir.Expr, length: ir.Expr) -> ir.Expr:
    if isinstance(index, ir.Const):
        return index if index.value >= 0 else add(length, index)
    return apply(FROM_END, index, length)


def _same(left: ir.Expr, right: ir.Expr) -> bool:
    return left is right or (isinstance(right, ir.Const) and is_const(left, right.value))


def _misplaced(offset: ir.Expr, dtype: np.dtype) -> bool:
    return isinstance(offset, ir.Const) and offset.value % dtype.alignment != 0


def _divided(value: ir.Expr, divisor: int) -> ir.Expr:
    """Bytes as elements. A count of bytes is mostly a product with the element's size, which then cancels."""
    return _cancelled(value, divisor) or apply("floordiv", value, integer(divisor))


def _cancelled(value: ir.Expr, divisor: int) -> ir.Expr | None:
    if divisor == 1:
        return value
    if isinstance(value, ir.Const):
        return None if value.value % divisor else integer(value.value // divisor)
    if isinstance(value, ir.Apply) and value.op.name in ("add", "mul"):
        left, right = (_cancelled(operand, divisor) for operand in value.args)
        if value.op.name == "add":
            return add(left, right) if left and right else None
        return multiply(value.args[0], right) if right else multiply(left, value.args[1]) if left else None
    return None
