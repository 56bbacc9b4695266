"""Which backends work here. A library that imports may still be unable to run a kernel, so each is tried."""

from __future__ import annotations

import ctypes
import difflib
import platform
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from optimumai import __version__
from optimumai.kernels.backends import NAMES
from optimumai.kernels.backends.errors import BackendError, one_line

PER_THREAD = ("cupy", "numba")  # the backends that run a per-thread kernel, best first
_MODULES = {
    "cupy": ("cupy", "cuda.bindings"),
    "numba": ("numba", "cuda.bindings"),
    "triton": ("triton", "torch"),
}
_NO_GPU = "Use a machine with an NVIDIA GPU, such as a hosted notebook. The simulator needs none."


@dataclass(frozen=True)
class BackendStatus:
    name: str
    usable: bool
    version: str = ""
    device: str = ""
    cause: str = ""  # why it is not usable
    remedy: str = ""


def detect() -> list[BackendStatus]:
    """Every backend. Where there is no GPU, no library is imported."""
    return [status(name) for name in NAMES if name != "gpu"]


def gpu_present() -> bool:
    return _driver()[0] > 0


def require(name: str) -> str:
    """The backend that `name` stands for, or an error that says how to get it."""
    if name not in NAMES:
        near = difflib.get_close_matches(str(name), NAMES, 1)
        raise BackendError(
            f"there is no backend {name!r}",
            f"Did you mean {near[0]!r}?" if near else f"Use one of: {', '.join(NAMES)}.",
        )
    tried = []
    for candidate in PER_THREAD if name == "gpu" else (name,):
        tried.append(status(candidate))
        if tried[-1].usable:
            return candidate
    raise BackendError(f"the {name} backend cannot run here: {tried[0].cause}", tried[0].remedy)


def implementation(name: str) -> Any:
    return import_module(f"{__package__}.drivers.{name}_backend")


@cache
def status(name: str) -> BackendStatus:
    if name == "sim":
        return BackendStatus(name, True, __version__, f"this CPU ({platform.machine()})")
    gpus, cuda_major, why_not = _driver()
    extra = "triton" if name == "triton" else "gpu-cu12" if cuda_major == 12 else "gpu"
    install = f'From a clone of optimumai, run: pip install ".[{extra}]"'
    missing = [module for module in _MODULES[name] if not installed(module)]
    if not gpus and name != "triton":
        return BackendStatus(name, False, cause=why_not, remedy=_NO_GPU + (f" {install}" if missing else ""))
    if missing:
        remedy = (
            install if name != "triton" or sys.platform == "linux" else "Triton is published for Linux only."
        )
        return BackendStatus(name, False, cause=f"{missing[0]} is not installed", remedy=remedy)
    if not gpus:
        return BackendStatus(name, True, _version(name), "this CPU, in Triton's interpreter")
    try:
        version, device = implementation(name).try_launch()
    except Exception as error:  # whatever a broken installation raises
        remedy = (
            getattr(error, "remedy", "") or f"Its packages do not work together or with the driver. {install}"
        )
        return BackendStatus(name, False, cause=f"a trial launch failed: {one_line(error)}", remedy=remedy)
    return BackendStatus(name, True, version, device)


def installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False


def _version(distribution: str) -> str:
    from importlib import metadata

    return next((found.version for found in metadata.distributions(name=distribution)), "")


@cache
def _driver() -> tuple[int, int, str]:
    """How many GPUs NVIDIA's driver sees, its major version of CUDA, and why there are none."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0, 0, "no NVIDIA driver is installed"
    count, version, error = ctypes.c_int(), ctypes.c_int(), ctypes.c_char_p()
    library.cuDriverGetVersion(ctypes.byref(version))
    code = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    library.cuGetErrorString(code, ctypes.byref(error))
    said = f" ({error.value.decode()})" if code and error.value else ""
    return count.value, version.value // 1000, f"NVIDIA's driver offers no GPU{said}"
