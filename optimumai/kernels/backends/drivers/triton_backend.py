"""The `triton` backend: its arrays are PyTorch's tensors, and its kernels are written in Triton itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from optimumai.kernels.backends.drivers.resources import Resources
from optimumai.kernels.backends.errors import BackendError
from optimumai.kernels.geometry import WARP_SIZE
from optimumai.kernels.sim.memory.host_arrays import as_host, as_tensor


def to_device(array: np.ndarray, device: str = "cuda") -> object:
    """A copy with the same strides. PyTorch has no negative ones, so a reversed axis is laid out forwards."""
    strides = [abs(stride) // array.itemsize for stride in array.strides]
    low, high = byte_bounds(array)
    spanned = np.zeros(max(high - low, 0) // array.itemsize if array.size else 0, array.dtype)
    if array.size:
        in_bytes = [stride * array.itemsize for stride in strides]
        np.ndarray(array.shape, array.dtype, spanned, 0, in_bytes)[...] = array
    return as_tensor(spanned).to(device, copy=True).as_strided(array.shape, strides)


def to_host(tensor: Any) -> np.ndarray:
    return as_host(tensor.cpu())


def resources_of(launched: Any) -> Resources | None:
    """From what launching a Triton kernel returns."""
    if not hasattr(launched, "n_spills"):
        return None
    threads = launched.metadata.num_warps * WARP_SIZE
    return Resources.of(launched.function, threads, launched.metadata.shared, 4 * launched.n_spills)


def version() -> str:
    import triton

    return triton.__version__


def trial() -> str:
    """Run a real kernel from end to end. Returns the device's name."""
    import torch

    if not torch.cuda.is_available():
        remedy = "Install a CUDA build of PyTorch that suits the driver."
        raise BackendError(f"PyTorch {torch.__version__} cannot use this GPU", remedy)
    from optimumai.kernels.backends.handwritten.with_triton import scalar_add

    out = torch.zeros(4, device="cuda")
    scalar_add({"a": torch.arange(4.0, device="cuda"), "scalar": 1.0}, out)
    if out.tolist() != [1, 2, 3, 4]:
        raise BackendError(f"adding 1 to [0, 1, 2, 3] gave {out.tolist()}")
    return torch.cuda.get_device_name()
