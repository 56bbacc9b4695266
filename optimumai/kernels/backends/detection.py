"""Which backends work here. A library that imports may still be unable to run a kernel, so each is tried."""

from __future__ import annotations

import difflib
import platform
from dataclasses import dataclass
from functools import cache

from optimumai.about import __version__
from optimumai.kernels.backends.drivers import installation, library
from optimumai.kernels.backends.errors import BackendError, one_line

NAMES = ("sim", *installation.MODULES, "gpu")
PER_THREAD = ("cupy", "numba")  # the backends that run a per-thread kernel, best first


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


def require(name: str) -> str:
    """The backend that `name` stands for, or an error that says how to get it."""
    if name not in NAMES:
        near = difflib.get_close_matches(str(name), NAMES, 1)
        remedy = f"Did you mean {near[0]!r}?" if near else f"Use one of: {', '.join(NAMES)}."
        raise BackendError(f"there is no backend {name!r}", remedy)
    candidates = PER_THREAD if name == "gpu" else (name,)
    for candidate in candidates:
        if status(candidate).usable:
            return candidate
    best = status(candidates[0])
    raise BackendError(f"the {name} backend cannot run here: {best.cause}", best.remedy)


@cache
def status(name: str) -> BackendStatus:
    if name == "sim":
        return BackendStatus(name, True, __version__, f"this CPU ({platform.machine()})")
    if obstacle := installation.obstacle(name):
        return BackendStatus(name, False, cause=obstacle.cause, remedy=obstacle.remedy)
    if not installation.gpu_present():
        from importlib import metadata

        version = next((found.version for found in metadata.distributions(name=name)), "")
        return BackendStatus(name, True, version, "this CPU, in Triton's interpreter")
    try:
        return BackendStatus(name, True, *_try_launch(name))
    except Exception as error:  # whatever a broken installation raises
        broken = f"Its packages do not work together or with the driver. {installation.how_to_install(name)}"
        remedy = getattr(error, "remedy", "") or broken
        return BackendStatus(name, False, cause=f"a trial launch failed: {one_line(error)}", remedy=remedy)


def _try_launch(name: str) -> tuple[str, str]:
    """The library's version, and the name of the device on which it ran a kernel."""
    from optimumai.kernels.backends import prepared
    from optimumai.kernels.backends.drivers import triton_backend

    return library(name).version(), triton_backend.trial() if name == "triton" else prepared.trial(name)
