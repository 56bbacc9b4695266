"""For each hand-written kernel: sizes that fill a GPU, its arithmetic, and the vendor's library for the same work."""

# mypy: disable-error-code="no-untyped-def"
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from optimumai.kernels.backends.detection import require
from optimumai.kernels.backends.handwritten.ladder import RUNGS
from optimumai.kernels.backends.measuring.comparison import Contender, host_function, per_thread

# The grader's calibrated tolerance reruns the reference a dozen times, which at these sizes would take minutes.
# This is some ten times float32's error in a sum of thousands of terms, and a third of TF32's.
TOLERANCE = 1e-4


class Problem(NamedTuple):
    sizes: dict[str, int]
    flops: Callable[..., int]
    library_name: str


def _attention(torch, inp, out):
    # PyTorch returns a new tensor. Pointing `out` at it keeps a copy out of the timing.
    out.set_(torch.nn.functional.scaled_dot_product_attention(*(inp[x][None, None] for x in "qkv"))[0, 0])


PROBLEMS = {
    "scalar_add": Problem({"n": 2**25}, lambda n: n, "torch.add"),
    "vector_add": Problem({"n": 2**25}, lambda n: n, "torch.add"),
    "matmul": Problem({"m": 2048, "k": 2048, "n": 2048}, lambda m, k, n: 2 * m * k * n, "torch (cuBLAS)"),
    "softmax": Problem({"rows": 8192, "cols": 4096}, lambda rows, cols: 5 * rows * cols, "torch.softmax"),
    "flash_attention": Problem(
        {"n": 32768, "m": 1024, "d": 16}, lambda n, m, d: 4 * n * m * d, "torch attention"
    ),
}
_WITH_TORCH: dict[str, Callable[..., object]] = {
    "scalar_add": lambda torch, inp, out: torch.add(inp["a"], inp["scalar"], out=out),
    "vector_add": lambda torch, inp, out: torch.add(inp["a"], inp["b"], out=out),
    "matmul": lambda torch, inp, out: torch.matmul(inp["a"], inp["b"], out=out),
    "softmax": lambda torch, inp, out: out.set_(torch.softmax(inp["x"], -1)),
    "flash_attention": _attention,
}


def contenders(name: str, out_shape: tuple[int, ...]) -> list[Contender]:
    """The ladder where it applies, the three hand-written versions, and last the library."""
    problem, out = PROBLEMS[name], np.broadcast_to(0, out_shape)
    rungs = RUNGS if name == "matmul" else ()
    ladder = [
        per_thread(f"{step} {rung.name}", require("gpu"), rung.kernel, rung.grid(out), rung.block)
        for step, rung in enumerate(rungs, 1)
    ]

    def by_hand(backend: str) -> Contender:
        module = f"optimumai.kernels.backends.handwritten.with_{backend}"
        return host_function(f"by hand, {backend}", backend, lambda: getattr(import_module(module), name))

    def library():
        return partial(_WITH_TORCH[name], import_module("torch"))

    vendor = host_function(problem.library_name, "triton", library)
    return [*ladder, *map(by_hand, ("numba", "cupy", "triton")), vendor]


def is_close(found: np.ndarray, expected: np.ndarray) -> bool:
    size = np.abs(expected)
    return bool((np.abs(found - expected) <= TOLERANCE * (size + size.mean())).all())
