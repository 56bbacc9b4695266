"""NVIDIA's driver and compiler, and the libraries through which a kernel reaches them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Protocol

import numpy as np

from optimumai.kernels.geometry import Geometry

if TYPE_CHECKING:
    from optimumai.kernels.backends.emit.program import LoweredProgram


class LoadedKernel(Protocol):
    handle: int  # the driver's own
    spill_bytes: int

    def pointer(self, address: int, size: int, dtype: np.dtype) -> object: ...
    def launch(self, geometry: Geometry, arguments: tuple[object, ...]) -> None: ...


class Library(Protocol):
    """A `*_backend` module. Triton's runs no per-thread kernel, so it lacks `LANGUAGE`, `allocate` and `load`."""

    LANGUAGE: str

    def allocate(self, size: int) -> tuple[int, object]: ...
    def load(self, source: str, program: LoweredProgram) -> LoadedKernel: ...
    def version(self) -> str: ...
    def to_device(self, array: np.ndarray) -> object: ...
    def to_host(self, array: object) -> np.ndarray: ...


def library(backend: str) -> Library:
    return import_module(f"{__name__}.{backend}_backend")
