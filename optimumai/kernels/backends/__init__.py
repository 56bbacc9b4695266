"""Real GPUs: run a kernel there, read the code that it becomes, and time it.

Names are imported on use, so that asking what is available costs no more than the question.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optimumai.kernels.backends.arrays import GpuArray as GpuArray
    from optimumai.kernels.backends.detection import BackendStatus as BackendStatus
    from optimumai.kernels.backends.detection import detect as detect
    from optimumai.kernels.backends.detection import gpu_present as gpu_present
    from optimumai.kernels.backends.detection import require as require
    from optimumai.kernels.backends.drivers.resources import Resources as Resources
    from optimumai.kernels.backends.drivers.triton_backend import run_triton as run_triton
    from optimumai.kernels.backends.errors import BackendError as BackendError
    from optimumai.kernels.backends.errors import WrongResult as WrongResult
    from optimumai.kernels.backends.launching import GpuLaunch as GpuLaunch
    from optimumai.kernels.backends.launching import empty as empty
    from optimumai.kernels.backends.launching import generate as generate
    from optimumai.kernels.backends.launching import prepare as prepare
    from optimumai.kernels.backends.launching import run as run
    from optimumai.kernels.backends.launching import to_gpu as to_gpu
    from optimumai.kernels.backends.measuring.measurement import Comparison as Comparison
    from optimumai.kernels.backends.measuring.measurement import Measurement as Measurement
    from optimumai.kernels.backends.measuring.stopwatch import compare as compare
    from optimumai.kernels.backends.measuring.stopwatch import measure as measure

NAMES = ("sim", "cupy", "numba", "triton", "gpu")

_HOMES = {
    "arrays": ("GpuArray",),
    "detection": ("BackendStatus", "detect", "gpu_present", "require"),
    "errors": ("BackendError", "WrongResult"),
    "launching": ("GpuLaunch", "empty", "generate", "prepare", "run", "to_gpu"),
    "measuring.measurement": ("Comparison", "Measurement"),
    "drivers.resources": ("Resources",),
    "measuring.stopwatch": ("compare", "measure"),
    "drivers.triton_backend": ("run_triton",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
