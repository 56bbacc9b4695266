SIZES = {"n": 10_000}


def sections(lesson):
    run, n = lesson.run().run, lesson.sizes["n"]
    report, threads = run.io_report, run.geometry.grid_size * run.geometry.block_size
    counts = {"loads": report.global_loads, "adds": report.flops, "stores": report.global_stores}
    yield lesson.section(
        "One load, one add, one store",
        [("", "in all", "for each working thread")]
        + [(name, count, f"{count / n:g}") for name, count in counts.items()],
        f"Of the {threads:,} threads, {n:,} have an element and {threads - n:,} do nothing. Each add moves "
        f"**{report.bytes_moved / report.flops:.3g} bytes**, which takes a GPU far longer than the add.",
        **{f"{name}_per_thread": count / n for name, count in counts.items()},
    )
