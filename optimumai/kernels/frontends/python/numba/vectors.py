"""CUDA's vector types, such as `float32x4`. Numba's only group values, so these are named tuples."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

import numpy as np

from optimumai.kernels.frontends.python.core.builder import Builder
from optimumai.kernels.frontends.python.core.values import Value
from optimumai.kernels.frontends.python.numba import names
from optimumai.kernels.frontends.python.numba.common import Handler, as_dtype

_TUPLES: list[Any] = [namedtuple(f"Vector{width}", list("xyzw"[:width])) for width in range(1, 5)]
TYPES = {
    f"{element}x{len(kind._fields)}": (kind, np.dtype(element))
    for element in names.VECTOR_ELEMENTS
    for kind in _TUPLES
}


def components(args: tuple[Any, ...]) -> list[Any]:
    """A vector is made from numbers and shorter vectors."""
    return [part for arg in args for part in (arg if type(arg) in _TUPLES else [arg])]


def constructor(path: str) -> Handler:
    kind, dtype = TYPES[path]

    def construct(b: Builder, *args: Value) -> Value:
        parts = components(args)
        if len(parts) != len(kind._fields):
            raise b.mistake(f"a {path} has {len(kind._fields)} components, but is given {len(parts)}")
        return kind(*(as_dtype(b, part, dtype) for part in parts))

    return construct
