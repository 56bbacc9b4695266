import math

import numpy as np

from optimumai.kernels import KernelWorkbench

SIZES = {"n": 128, "m": 128, "d": 8}
MAIN_SIZES = ["n", "m"]


def sections(lesson):
    yield exactness(lesson)
    yield traffic(lesson)


def exactness(lesson):
    errors = {dtype: lesson.run(dtype=dtype).comparison.max_error for dtype in ("float32", "float64")}
    rows = [(dtype, f"{error:.1e}", f"{np.finfo(dtype).eps:.1e}") for dtype, error in errors.items()]
    return lesson.section(
        "Exact, not approximate",
        "Against naive attention in float64, which forms the whole score matrix:",
        [("the kernel in", "largest error", "the type's own precision"), *rows],
        "The error follows the type. It is all rounding, and none of it comes from the rescaling trick.",
        **{f"max_error_{dtype}": error for dtype, error in errors.items()},
    )


def traffic(lesson):
    """Attention as three launches of the course's own tiled kernels, beside the fused one."""
    workbench, inp = KernelWorkbench(), lesson.run().inp
    tile = lesson.challenge.constants["TILE"]
    matmul = workbench.get_challenge("matmul").variant(TILE=(side := min(tile, 32))).solution
    softmax = workbench.get_challenge("softmax")
    (n, d), m = inp["q"].shape, len(inp["k"])
    scores, weights, out = (np.empty(shape, np.float32) for shape in ((n, m), (n, m), (n, d)))

    def multiply(a, b, result):
        grid = math.ceil(result.shape[1] / side), math.ceil(result.shape[0] / side)
        return lesson.launch("matmul", matmul, grid, (side, side), ({"a": a, "b": b}, result))

    block = softmax.constants["BLOCK"]
    runs = {
        "scores = q @ k.T": multiply(inp["q"] / math.sqrt(d), inp["k"].T.copy(), scores),
        "weights = softmax(scores)": lesson.launch(
            "softmax", softmax.solution, n, block, ({"x": scores}, weights)
        ),
        "out = weights @ v": multiply(weights, inp["v"], out),
    }
    rows = [(step, *counts(run.io_report)) for step, run in runs.items()]
    unfused = [sum(row[column] for row in rows) for column in (1, 2, 3)]
    flash = counts(lesson.run().run.io_report)
    ratio = unfused[-1] / flash[-1]
    return lesson.section(
        "The traffic saved",
        "Here is the same attention as three launches of the tiled `matmul` and the online `softmax`:",
        [
            ("", "global loads", "global stores", "bytes moved"),
            *rows,
            ("the three together", *unfused),
            ("flash attention", *flash),
        ],
        f"Flash attention moves **{ratio:.3g} times fewer bytes**, and it never stores the {n:,} x {m:,} "
        f"scores. They take {scores.nbytes:,} bytes here, and grow with the square of the sequence's length.",
        unfused_bytes=unfused[-1],
        flash_bytes=flash[-1],
        bytes_ratio=ratio,
        unfused_difference=float(np.abs(out - lesson.run().out).max()),
    )


def counts(report):
    return report.global_loads, report.global_stores, report.bytes_moved
