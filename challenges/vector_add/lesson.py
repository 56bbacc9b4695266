from optimumai.kernels import KernelError
from optimumai.kernels.grading.sources import edited, execute
from optimumai.report.terminal import findings_view

SIZES = {"n": 10_000}


def sections(lesson):
    yield guard(lesson)
    yield coalescing(lesson)


def guard(lesson):
    solution, case = lesson.challenge.programs["solution"], lesson.case()
    (grid, block), n = case.launch(), lesson.sizes["n"]
    spare = grid * block - n
    count = f"The launch has {grid * block:,} threads for {n:,} elements"
    source = edited(solution.source, {"if i < out.size:": "if True:"})
    unguarded = execute(source, solution.path.with_name("unguarded.py"))["vector_add"]
    try:
        lesson.launch("without the guard", unguarded, grid, block, case.arrays())
    except KernelError as error:
        text = f"{count}, so **{spare:,} must do nothing**. The same kernel without its guard gives:"
        return lesson.section("The guard", text, findings_view(error.findings[:1]), spare_threads=spare)
    text = f"{count}, so the kernel also works without its guard. At `--size {n + 1}` it does not."
    return lesson.section("The guard", text, spare_threads=spare)


def coalescing(lesson):
    neighbours, scattered = lesson.run().run, lesson.run("scattered").run
    ratio = scattered.io_report.bytes_moved / neighbours.io_report.bytes_moved
    rows = [
        (apart, report.global_loads, report.global_load_sectors, f"{report.efficiency:.1%}")
        for apart, report in (
            ("next to each other", neighbours.io_report),
            (f"{scattered.geometry.grid_size:,} elements apart", scattered.io_report),
        )
    ]
    verdict = (
        f"The answer and the number of loads are the same, but it moves **{ratio:.3g} times the bytes**."
    )
    return lesson.section(
        "Coalescing",
        "Here is the kernel again, with `i = thread_id * grid_size + block_id`.",
        [("neighbouring threads read", "loads", "sectors", "efficiency"), *rows],
        verdict,
        bytes_ratio=ratio,
    )
