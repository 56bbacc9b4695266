"""Numba's atomic operations: what each does to a cell, and the arrays that it accepts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from optimumai.kernels.frontends.python.numba.rules import F32, F64, I32, I64, U32, U64
from optimumai.kernels.ir.intrinsics import ATOMICS, AtomicOp

_WORDS = (I32, U32, I64, U64)
_WORDS_AND_FLOATS = (*_WORDS, F32, F64)


def _increment(old: Any, limit: Any) -> Any:
    return np.where(old >= limit, 0, old + 1)


def _decrement(old: Any, limit: Any) -> Any:
    return np.where((old == 0) | (old > limit), limit, old - 1)


OPERATIONS: dict[str, tuple[AtomicOp, tuple[np.dtype, ...]]] = {
    "add": (ATOMICS["add"], _WORDS_AND_FLOATS),
    "sub": (AtomicOp("sub", np.subtract, "atomicSub", "sub", "subtract from the cell"), _WORDS_AND_FLOATS),
    "and_": (AtomicOp("and", np.bitwise_and, "atomicAnd", "and_", "clear the bits not given"), _WORDS),
    "or_": (AtomicOp("or", np.bitwise_or, "atomicOr", "or_", "set the given bits"), _WORDS),
    "xor": (AtomicOp("xor", np.bitwise_xor, "atomicXor", "xor", "flip the given bits"), _WORDS),
    "inc": (AtomicOp("inc", _increment, "atomicInc", "inc", "count up, back to 0 after a limit"), (U32, U64)),
    "dec": (
        AtomicOp("dec", _decrement, "atomicDec", "dec", "count down, back to a limit after 0"),
        (U32, U64),
    ),
    "exch": (ATOMICS["exch"], _WORDS),
    "cas": (ATOMICS["cas"], _WORDS),
    **{name: (ATOMICS[name], _WORDS_AND_FLOATS) for name in ("min", "max")},
    **{f"nan{name}": (ATOMICS[name], _WORDS_AND_FLOATS) for name in ("min", "max")},
}

# Between floats, `min` and `max` leave a NaN in the cell, where `nanmin` and `nanmax` replace it.
_KEEPING_NAN = {
    "min": replace(
        ATOMICS["min"], name="min_keeping_nan", combine=lambda old, new: np.where(new < old, new, old)
    ),
    "max": replace(
        ATOMICS["max"], name="max_keeping_nan", combine=lambda old, new: np.where(new > old, new, old)
    ),
}


def operation(name: str, dtype: np.dtype) -> AtomicOp:
    return _KEEPING_NAN[name] if name in _KEEPING_NAN and dtype.kind == "f" else OPERATIONS[name][0]
