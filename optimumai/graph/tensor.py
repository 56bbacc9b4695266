"""Tracing: a `Tensor` stands in for an array, and records what is done to it."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from optimumai.graph.errors import GraphError, MissingMethod, users_line
from optimumai.graph.nodes import Kind, Node, Origin, is_float
from optimumai.graph.quantization import Quantized
from optimumai.kernels.backends.arrays import on_gpu
from optimumai.kernels.sim.memory.host_arrays import as_host

NUMPY: dict[str, Callable[..., Any]] = {}  # the operators, by the name of NumPy's function or method


@dataclass
class Trace:
    names: dict[int, str]  # of the arrays that the function captures, by id
    exact: bool = False  # use what each quantised array was made from
    quantized: bool = False  # whether it met one
    origin: Origin | None = None
    constants: dict[Any, tuple[Any, Node]] = field(default_factory=dict)


TRACE: ContextVar[Trace] = ContextVar("trace")


class Tensor(NDArrayOperatorsMixin):
    """An array with a shape and a type, whose values do not exist yet."""

    def __init__(self, node: Node, aliased: bool = False) -> None:
        self.node, self.trace = node, TRACE.get()
        self.aliased = aliased  # NumPy would share its memory with another array
        self.shape, self.dtype, self.size, self.ndim = node.shape, node.dtype, node.size, len(node.shape)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **options: Any
    ) -> Any:
        if method != "__call__" or options:
            raise GraphError(f"there is no operator for np.{ufunc.__name__}.{method} with these arguments")
        result = _numpy(ufunc.__name__)(*args)
        if out is None:
            return result
        (target,) = out
        if not isinstance(target, Tensor) or target.aliased:
            self._refuse_writing()
        if result.shape != target.shape or not np.can_cast(result.dtype, target.dtype, "same_kind"):
            raise GraphError(f"{result.node!r} cannot be stored in {target.node!r}")
        target.node = result.astype(target.dtype).node
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _numpy(function.__name__)(*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "mT"):
            return NUMPY["transpose"](self) if name == "T" else NUMPY["swapaxes"](self, -1, -2)
        if name in ("item", "tolist"):
            self._refuse_reading()
        if name in NUMPY:
            return partial(NUMPY[name], self)
        if hasattr(np.ndarray, name) and not name.startswith("_"):
            raise MissingMethod(f"there is no operator for .{name}", "docs/graph.md lists the operators.")
        raise AttributeError(f"a traced array has no {name!r}")

    def __getitem__(self, key: Any) -> Tensor:
        return NUMPY["getitem"](self, key)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a traced array with no axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Tensor({self.node!r})"

    def _refuse_reading(self, *_: Any, **__: Any) -> NoReturn:
        raise GraphError(
            "this needs the values of a traced array, which do not exist until the kernels run",
            "Control flow may depend on shapes, not on data. To choose between values, use np.where.",
        )

    def _refuse_writing(self, *_: Any) -> NoReturn:
        raise GraphError(
            "a compiled function cannot write into an argument, a view or part of an array",
            "Make a new array, as in x = x + 1, or with np.where or np.concatenate.",
        )

    __bool__ = __int__ = __float__ = __index__ = __array__ = _refuse_reading
    __setitem__ = _refuse_writing


def _numpy(name: str) -> Callable[..., Any]:
    if name not in NUMPY:
        raise GraphError(f"there is no operator for np.{name}", "docs/graph.md lists the operators.")
    return NUMPY[name]


@contextmanager
def step(name: str) -> Iterator[None]:
    """The nodes recorded inside belong to one call in the user's code, and so do the mistakes."""
    trace = TRACE.get()
    trace.origin = Origin(name, *users_line())
    try:
        yield
    except GraphError:
        raise
    except (
        TypeError,
        ValueError,
        IndexError,
        OverflowError,
    ) as error:  # NumPy's words on axes, shapes and types
        raise GraphError(f"{name}: {error}") from None
    finally:
        trace.origin = None


def operator(*numpy_names: str, view: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Marks a function over tensors as one step of the user's program, which NumPy knows by `numpy_names`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def traced(*args: Any, **options: Any) -> Any:
            trace = TRACE.get(None)
            if trace is None:  # called on real arrays
                from optimumai.graph.compiler import compile

                return compile(traced)(*args, **options)
            if trace.origin is not None:  # part of another operator
                return function(*args, **options)
            with step(function.__name__.rstrip("_")):
                result = function(*args, **options)
            if view and isinstance(args[0], Tensor):
                args[0].aliased = True
            if isinstance(result, list):
                return [Tensor(part.node, view) for part in result]
            return Tensor(result.node, view)

        NUMPY.update(dict.fromkeys(numpy_names, traced))
        return traced

    return decorate


def record(kind: Kind, op: str, shape: Any, dtype: Any, *inputs: Tensor, **fields: Any) -> Tensor:
    """Add a node. An array of no elements needs no computing, so it becomes a literal."""
    origin = TRACE.get().origin or Origin(op)
    shape = tuple(map(int, shape))
    if 0 in shape:
        return Tensor(Node("leaf", "literal", shape, np.dtype(dtype), (), 0, origin))
    return Tensor(
        Node(kind, op, shape, np.dtype(dtype), tuple(x.node for x in inputs), origin=origin, **fields)
    )


def literal(value: Any, dtype: Any, shape: Any = ()) -> Tensor:
    with np.errstate(all="ignore"):
        stored = np.array(value, dtype)
    # A float keeps its short spelling: the kernel rounds it to the type of whatever it meets.
    short = stored.dtype.name == "float32" and np.isfinite(stored)
    return record("leaf", "literal", shape, dtype, detail=float(str(stored)) if short else stored.item())


def positions(length: int) -> Tensor:
    """0, 1, 2, ..., taken from the thread's index and not from memory."""
    return record("leaf", "position", (length,), np.int64)


def as_array(value: Any) -> Any:
    """`value` as a NumPy array or a `GpuArray` over the same memory, or None if it is no array."""
    if type(value) is not np.ndarray:
        if isinstance(value, np.matrix):
            raise GraphError(
                "np.matrix gives * another meaning, and is not supported", "Use np.asarray and @."
            )
        if (device_array := on_gpu(value)) is not None:
            return device_array
        value = as_host(value) if hasattr(value, "dtype") else value
    return value if isinstance(value, np.ndarray) else None


def checked_dtype(dtype: Any) -> np.dtype:
    dtype = np.dtype(dtype)
    if dtype.itemsize > 8 or not (dtype.kind in "biu" or is_float(dtype)):
        raise GraphError(f"a compiled function works on real numbers and bools, not on {dtype}")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def tensor(value: Any) -> Tensor:
    """An operand as a tensor. A real array becomes a constant of the graph."""
    trace = TRACE.get()
    if isinstance(value, Tensor):
        if value.trace is not trace:
            raise GraphError(
                "this traced array was kept from another call", "Return it from its function instead."
            )
        return value
    if isinstance(value, Quantized):
        trace.quantized = True
        name = trace.names.get(id(value), "weights")
        trace.names |= {id(value.original): name, id(value.codes): name, id(value.scale): f"{name}_scale"}
        return tensor(value.original) if trace.exact else NUMPY["dequantize"](value)
    array = as_array(value)
    array = np.asarray(value) if array is None else array
    dtype, contents = checked_dtype(array.dtype), None
    if isinstance(array, np.ndarray):
        if array.size <= 1:
            return literal(array.item() if array.size else 0, dtype, array.shape)
        array = np.array(array, dtype, order="C")
        contents = zlib.crc32(array.view(np.uint8).data)  # the function may refill a buffer between uses
    key = id(value), contents
    if key not in trace.constants:
        name = trace.names.get(id(value)) or trace.names.get(id(getattr(value, "base", None)), "constant")
        trace.constants[key] = (
            value,
            record("leaf", "constant", array.shape, dtype, detail=name, data=array).node,
        )
    return Tensor(trace.constants[key][1])
