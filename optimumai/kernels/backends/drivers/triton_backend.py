"""The `triton` backend: a host function `solve(inp, out)` over tensors, which launches kernels written in Triton."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from optimumai.kernels.backends.detection import gpu_present, require, status
from optimumai.kernels.backends.drivers.resources import Resources
from optimumai.kernels.backends.errors import BackendError
from optimumai.kernels.diagnostics.findings import KernelError
from optimumai.kernels.geometry import WARP_SIZE
from optimumai.kernels.sim.memory.allocations import mark_written

MOST_TRIED_FIRST = 1 << 18  # elements; the interpreter is slow


def run_triton(
    solve: Callable[..., Any], inp: Mapping[str, Any], out: np.ndarray, interpret: bool | None = None
) -> str:
    """Call `solve` on tensor copies of the arrays, and copy them all back. Returns where it ran.

    With no GPU, or with `interpret`, it runs in Triton's interpreter, where an access outside a tensor raises
    `KernelError`. By default a small problem is tried there before it runs on a GPU too, where such an access would
    pass unseen. Whatever else `solve` raises is passed on, and the arrays are then unchanged.
    """
    if not (interpret and gpu_present()):
        require("triton")
    given = {**inp, "out": out}
    arrays = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    if (
        interpret is None
        and gpu_present()
        and sum(array.size for array in arrays.values()) <= MOST_TRIED_FIRST
    ):
        try:
            _solved(solve, inp, arrays, interpret=True)
        except KernelError:
            raise
        except Exception:  # the interpreter lacks some of Triton; a real mistake will raise again on the GPU
            pass
    interpret = not gpu_present() if interpret is None else interpret
    for name, result in _solved(solve, inp, arrays, interpret).items():
        if arrays[name].flags.writeable:
            arrays[name][...] = result
            mark_written(arrays[name])
    return "Triton's interpreter" if interpret else status("triton").device


def _solved(
    solve: Callable[..., Any], inp: Mapping[str, Any], arrays: Mapping[str, np.ndarray], interpret: bool
) -> dict[str, np.ndarray]:
    from optimumai.kernels.backends.drivers.triton_interpreter import interpreted

    tensors = {name: to_device(array, "cpu" if interpret else "cuda") for name, array in arrays.items()}
    with interpreted() if interpret else nullcontext():
        solve({name: tensors.get(name, value) for name, value in inp.items()}, tensors["out"])
    return {name: to_host(tensor) for name, tensor in tensors.items()}


def to_device(array: np.ndarray, device: str = "cuda") -> Any:
    """A copy with the same strides. PyTorch has no negative ones, so a reversed axis is laid out forwards."""
    import torch

    strides = [abs(stride) // array.itemsize for stride in array.strides]
    low, high = byte_bounds(array)
    spanned = np.zeros(max(high - low, 0) // array.itemsize if array.size else 0, array.dtype)
    if array.size:
        np.ndarray(array.shape, array.dtype, spanned, 0, [stride * array.itemsize for stride in strides])[
            ...
        ] = array
    storage = torch.from_numpy(spanned.view(f"i{array.itemsize}")).to(device, copy=True)
    return storage.view(getattr(torch, array.dtype.name)).as_strided(array.shape, strides)


def to_host(tensor: Any) -> np.ndarray:
    import ml_dtypes  # noqa: F401 - teaches NumPy the names of the narrow floats
    import torch

    bits = tensor.detach().view(getattr(torch, f"int{8 * tensor.element_size()}")).cpu().numpy()
    return bits.view(str(tensor.dtype).removeprefix("torch."))


def resources_of(launched: Any) -> Resources | None:
    """From what launching a Triton kernel returns."""
    if not hasattr(launched, "n_spills"):
        return None
    threads = launched.metadata.num_warps * WARP_SIZE
    return Resources.of(launched.function, threads, launched.metadata.shared, 4 * launched.n_spills)


def try_launch() -> tuple[str, str]:
    import torch
    import triton

    if not torch.cuda.is_available():
        raise BackendError(
            f"PyTorch {torch.__version__} cannot use this GPU",
            "Install a CUDA build of PyTorch that suits the driver.",
        )
    from optimumai.kernels.backends.handwritten.with_triton import scalar_add

    out = torch.zeros(4, device="cuda")
    scalar_add({"a": torch.arange(4.0, device="cuda"), "scalar": 1.0}, out)
    if out.tolist() != [1, 2, 3, 4]:
        raise BackendError(f"adding 1 to [0, 1, 2, 3] gave {out.tolist()}")
    return triton.__version__, torch.cuda.get_device_name()
