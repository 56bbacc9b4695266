"""Fit the H100's constants to the microbenchmarks, and to nothing else.

python -m tests.benchmarks.timing_fit [--show] [--fit]
"""

import json
import sys
from pathlib import Path

import numpy as np

from optimumai.kernels.geometry import Geometry
from optimumai.kernels.timing import gpu_named
from optimumai.kernels.timing.estimating import run_sample
from optimumai.kernels.timing.machine.analytical import Analysis
from optimumai.kernels.timing.machine.study import Study
from optimumai.kernels.timing.sampling.blocks import Sample
from tests.benchmarks import timing_micro

MEASURED = Path(__file__).parents[1] / "kernels/timing/h100"
FITTED = """launch_us block_start warp_start branch_latency l1_usable l2_usable l2_read_sectors
l2_read_requests l2_write_sectors dram_scatter_cost dirty_share pipe_overlap latency_overlap
memory_overlap dram_spread dram_queueing""".split()


def study_of(pair):
    kernel, grid, block, args = pair.make()
    sample = Sample(Geometry.of(grid, block))
    return Study(run_sample(kernel, args, sample)[0].kernel, sample)


def errors(cases, gpu):
    return np.log([Analysis(study, gpu).seconds / seconds for _, study, seconds in cases])


def remembered(misses):
    """Most constants leave the caches alone, and those take most of the time."""
    known = {}

    def look_up(gpu, occupancy):
        key = gpu.l1_usable, gpu.l2_usable
        if key not in known:
            known[key] = misses(gpu, occupancy)
        return known[key]

    return look_up


def fit(cases, gpu):
    from scipy.optimize import least_squares

    for _, study, _ in cases:
        study.caches.misses = remembered(study.caches.misses)

    def card(logs):
        return gpu.but(**dict(zip(FITTED, np.exp(logs).tolist(), strict=True)))

    start = np.log([getattr(gpu, name) for name in FITTED])
    best = least_squares(
        lambda step: errors(cases, card(start + step - 1)),
        np.ones(len(start)),
        bounds=(0, 2),
        loss="soft_l1",
        f_scale=0.05,
        diff_step=0.02,
        max_nfev=4,
    )
    return card(start + best.x - 1)


def main():
    measured = json.loads((MEASURED / "micro.json").read_text())
    pairs = (pair for pair in timing_micro.pairs() if pair.name in measured)
    cases = [(pair.name, study_of(pair), measured[pair.name]["seconds"]) for pair in pairs]
    gpu = gpu_named("h100")
    if "--fit" in sys.argv:
        gpu = fit(cases, gpu)
        print(*(f"{name} = {getattr(gpu, name):.3g}" for name in FITTED), sep="\n")
    misses = np.exp(errors(cases, gpu)) - 1
    for (name, study, seconds), miss in zip(cases, misses, strict=True):
        if "--show" in sys.argv or abs(miss) > 0.15:
            print(
                f"{name[6:]:<44}{seconds * 1e6:>8.1f} µs {miss:>+6.0%}  {Analysis(study, gpu).verdict()[1]}"
            )
    print(f"mean error {np.abs(misses).mean():.1%} over {len(cases)} microbenchmarks")


if __name__ == "__main__":
    main()
