"""What the learner's own function gets in place of an array. Every element that it reads or writes is an
access."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from optimumai.kernels.frontends.python.running import current
from optimumai.kernels.ir.views import Range, dense_strides
from optimumai.kernels.sim.memory.allocations import Array
from optimumai.kernels.sim.threads.python.accesses import AccessingThread, UntypedView, running_thread
from optimumai.kernels.sim.threads.python.numbers import Unwritten
from optimumai.kernels.sim.threads.views import ThreadView


def _thread() -> AccessingThread:
    thread = running_thread()
    if thread is None:
        raise RuntimeError("this array belongs to a launch that has ended")
    return thread


class TrackedArray(NDArrayOperatorsMixin):
    def __init__(self, view: ThreadView | None = None) -> None:
        if view is not None:  # an argument's is set when the launch starts
            self._view = view

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def T(self) -> TrackedArray:
        return TrackedArray(self._view.restrided(self.dtype, 0, self.shape[::-1], self.strides[::-1]))

    def reshape(self, *shape: Any) -> TrackedArray:
        view = self._view
        if view.flat != self.size:
            raise ValueError("only an array whose elements are evenly spaced can be reshaped in a kernel")
        shape = np.broadcast_to(0, self.shape).reshape(*shape).shape
        strides = dense_strides(shape, view.step * view.memory.cell_size)
        return TrackedArray(view.restrided(self.dtype, 0, shape, strides))

    def ravel(self) -> TrackedArray:
        return self.reshape(-1)

    def fill(self, value: object) -> None:
        self[...] = value

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[object]:
        return (self[(i,)] for i in range(len(self)))

    def __getitem__(self, key: object) -> Any:
        thread = _thread()
        found = self._select(thread, key)
        if isinstance(found, TrackedArray):
            return found
        return TrackedRecord(self, found) if self._view.dtype.names else thread.load(self._view, found)

    def __setitem__(self, key: object, value: Any) -> None:
        thread = _thread()
        found = self._select(thread, key)
        if isinstance(found, TrackedArray):
            thread.allow_whole(found._view, copying=True)
            value = value._read_all() if isinstance(value, TrackedArray) else value
            value = np.array(value, object) if type(value) is Unwritten else value
            for index, item in np.ndenumerate(np.broadcast_to(value, found.shape)):
                thread.store(found._view, index, item)
        elif self._view.dtype.names:
            for position, name in enumerate(self._view.dtype.names):
                TrackedRecord(self, found)[name] = value[position]
        else:
            thread.store(self._view, found, value)

    def _select(self, thread: AccessingThread, key: object) -> TrackedArray | tuple[int, ...]:
        """The index of one element, or else a view."""
        ndim = len(self._view.shape)
        if type(key) is int and key >= 0 and ndim == 1:
            return (key,)
        if isinstance(key, str):
            dtype, offset = dict(self.dtype.fields or {})[key][:2]
            inner = np.empty((), dtype)  # a field may itself be an array
            shape, strides = self.shape + inner.shape, self.strides + inner.strides
            return TrackedArray(self._view.restrided(inner.dtype, offset, shape, strides))
        parts = list(key) if isinstance(key, tuple) else [key]
        cuts = any(part is ... or isinstance(part, slice) for part in parts)
        if not cuts and (len(parts) == ndim or (not isinstance(key, tuple) and thread.indexes_flat())):
            return element_index(thread, self._view, key)
        gap = next((k for k, part in enumerate(parts) if part is ...), len(parts))
        del parts[gap : gap + 1]
        if len(parts) > ndim:
            raise TypeError(f"`{self._view.array.label}` has {ndim} axes, but is given {len(parts)} indices")
        parts[gap:gap] = [slice(None)] * (ndim - len(parts))
        axes = [_axis(thread, part, extent) for part, extent in zip(parts, self.shape, strict=True)]
        return TrackedArray(self._view.sliced(axes, thread.wraps))

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        """Use of the whole array reads every element. The copy is read-only, as a store to it would be
        lost."""
        _thread().allow_whole(self._view)
        array = self._read_all(dtype)
        array.flags.writeable = bool(copy)
        return array

    def _read_all(self, dtype: np.dtype | None = None) -> np.ndarray:
        thread = _thread()
        values = [thread.load(self._view, index) for index in np.ndindex(self.shape)]
        used = [x.use(x.garbage, "a whole-array operation") if type(x) is Unwritten else x for x in values]
        array = np.array(used, dtype or (None if isinstance(self._view, UntypedView) else self.dtype))
        return array.reshape(self.shape).copy()

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, out: tuple = (), **options: object
    ) -> object:
        if method == "at" and isinstance(inputs[0], TrackedArray):
            raise TypeError(f"a kernel cannot use {ufunc.__name__}.at on an array: use an atomic operation")
        read = TrackedArray._read_all if out else np.asarray  # with `out`, it is the store that is judged
        inputs = tuple(read(x) if isinstance(x, TrackedArray) else x for x in inputs)
        result = getattr(ufunc, method)(*inputs, **options)
        for target in out:
            target[...] = result
        return out[0] if out else result

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size", "dtype", "strides"):
            return getattr(self._view, name)
        if not name.startswith("_") and name in (self.dtype.names or ()):
            return self[name]
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute `{name}`")
        return getattr(np.asarray(self), name)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __repr__(self) -> str:
        """For a debugger: the contents as they stand, without an access."""
        view, thread = self._view, current()
        if thread is None or view.size > 10_000:
            return f"<{view.memory.space} array `{view.array.label}` of shape {self.shape}>"
        values = [_thread().peek(view, index) for index in np.ndindex(self.shape)]
        return repr(np.array(values).reshape(self.shape))


class TrackedRecord:
    """One element of an array of records. Only its fields are ever read or written."""

    def __init__(self, array: TrackedArray, index: tuple[int, ...]) -> None:
        vars(self).update(_array=array, _index=index)

    def _field(self, key: str | int) -> TrackedArray:
        return self._array[key if isinstance(key, str) else self._array.dtype.names[key]]

    def __getitem__(self, key: str | int) -> object:
        return self._field(key)[self._index]

    def __setitem__(self, key: str | int, value: object) -> None:
        self._field(key)[self._index] = value

    def __getattr__(self, name: str) -> Any:
        if name not in self._array.dtype.names:
            raise AttributeError(f"this record has no field `{name}`")
        return self[name]

    __setattr__ = __setitem__


def view_of(array: object, space: str | None = None) -> ThreadView:
    if not isinstance(array, TrackedArray):
        raise TypeError(f"this needs one of the kernel's arrays, not a {type(array).__name__}")
    known: Array = array._view.array
    if space is not None and known.memory.space != space:
        raise TypeError(f"this is for {space} memory, but `{known.label}` is in {known.memory.space} memory")
    return array._view


def element_index(thread: AccessingThread, view: ThreadView, key: object) -> tuple[int, ...]:
    """One index for each axis, or a single flat one."""
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) not in (1, len(view.shape)):
        raise TypeError(f"`{view.array.label}` has {len(view.shape)} axes, but is given {len(parts)} indices")
    extents = view.shape if len(parts) == len(view.shape) else (view.size,)
    return tuple(_integer(thread, part, extent) for part, extent in zip(parts, extents, strict=True))


def _axis(thread: AccessingThread, part: object, extent: int) -> int | Range[int]:
    if not isinstance(part, slice):
        return _integer(thread, part, extent)
    chosen = range(*part.indices(extent))
    return Range(chosen.start, len(chosen), chosen.step)


def _integer(thread: AccessingThread, part: Any, extent: int) -> int:
    try:
        index = int(operator.index(part))
    except TypeError:
        raise TypeError(f"an index must be an integer, not a {type(part).__name__}") from None
    # Numba's `a[-1]` is meant; only a computed negative index deserves a warning.
    is_meant = -extent <= index < 0 and thread.wraps and index in thread.position().literals
    return index + extent if is_meant else index
