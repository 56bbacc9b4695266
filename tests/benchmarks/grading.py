"""The figures of docs/grading.md: verdicts over many seeds, and submit times beside Numba's simulator.

python tests/benchmarks/grading.py [--seeds 100] [--jobs 2] [--no-numba] [CHALLENGE ...]
"""

import argparse
import os
import statistics
import sys
import time
from collections import namedtuple
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

from optimumai.kernels.grading import KernelWorkbench
from optimumai.kernels.grading.author import all_programs, broken_promise, submit
from optimumai.kernels.grading.judging.schedule import schedule
from optimumai.kernels.grading.tasks.cases import Case

BESIDE_NUMBA = ["scalar_add", "vector_add", "matmul", "softmax", "flash_attention"]
Submit = namedtuple("Submit", "challenge program seed should_pass passed problem seconds cpu")


def submit_all(name, seeds):
    challenge = KernelWorkbench().get_challenge(name)
    submits = []
    for program in all_programs(challenge):
        for seed in range(seeds):
            start, cpu_start = time.perf_counter(), time.process_time()
            result = submit(challenge, program, seed)
            seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
            problem = broken_promise(program, result)
            submits.append(
                Submit(name, program.name, seed, program.passes, result.passed, problem, seconds, cpu)
            )
    print(f"{name}: {len(submits)} submits", file=sys.stderr)
    return submits


def report(submits):
    print("| kernels | submits | right verdict | as the author states | median | slowest | most CPU |")
    print("|---|---|---|---|---|---|---|")
    for label, should_pass in (("correct", True), ("wrong", False)):
        group = [one for one in submits if one.should_pass == should_pass]
        kernels = len({(one.challenge, one.program) for one in group})
        right, stated = sum(one.passed == should_pass for one in group), sum(not one.problem for one in group)
        slowest = max(group, key=lambda one: one.seconds)
        print(
            f"| {kernels} {label} | {len(group):,} | {right:,} | {stated:,} "
            f"| {statistics.median(one.seconds for one in group):.3f} s "
            f"| {slowest.seconds:.2f} s ({slowest.challenge}/{slowest.program}) "
            f"| {max(one.cpu for one in group):.2f} s |"
        )
    for one in [one for one in submits if one.problem][:20]:
        print(f"\n{one.challenge}/{one.program} on seed {one.seed} {one.problem}")


def beside_numba(names):
    """Ours is a whole first submit, compiling included. Numba's is only the launches of the same cases."""
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    print("\n| solution | cases | submit | Numba's simulator | ratio |\n|---|---|---|---|---|")
    for name in names:
        challenge = KernelWorkbench().get_challenge(name)
        program = challenge.in_cuda("solution")
        start = time.perf_counter()
        submit(challenge, program, seed=0).raise_if_failed()
        ours = time.perf_counter() - start

        kernel = replace(
            program, source=program.source.replace("from optimumai import", "from numba import")
        ).kernel
        theirs, recipes = 0, schedule(challenge.task, seed=0)
        for recipe in recipes:
            case = Case(challenge.task, recipe, seed=0)
            (inp, out), geometry = case.arrays(), case.launch()
            start = time.perf_counter()
            kernel[geometry](*inp.values(), out)
            theirs += time.perf_counter() - start
            assert case.compare(inp, out).passed, f"Numba's simulator gives another answer for {case}"
        print(
            f"| {name} | {len(recipes)} | {ours:.3f} s | {theirs:.1f} s | {theirs / ours:,.0f} |", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("challenges", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--no-numba", action="store_true")
    options = parser.parse_args()
    names = options.challenges or KernelWorkbench().list_challenges()
    with ProcessPoolExecutor(options.jobs) as pool:
        submits = [
            one for batch in pool.map(partial(submit_all, seeds=options.seeds), names) for one in batch
        ]
    report(submits)
    if not options.no_numba:
        beside_numba([name for name in BESIDE_NUMBA if name in names])
    return any(one.problem for one in submits)


if __name__ == "__main__":
    sys.exit(main())
