from optimumai.report.terminal import Source

SIZES = {"m": 128, "k": 128, "n": 128}


def sections(lesson):
    naive, tiled = lesson.run("naive").run.io_report, lesson.run().run.io_report
    tile, ratio = lesson.challenge.constants["TILE"], naive.global_loads / tiled.global_loads
    rows = [
        ("global loads", naive.global_loads, tiled.global_loads),
        ("bytes moved", naive.bytes_moved, tiled.bytes_moved),
        ("shared loads", naive.shared_loads, tiled.shared_loads),
        ("flops", naive.flops, tiled.flops),
        ("flops per byte", f"{naive.arithmetic_intensity:.2f}", f"{tiled.arithmetic_intensity:.2f}"),
    ]
    verdict = f"Tiles of {tile} x {tile} make **{ratio:.3g} times fewer global loads**."
    if ratio < tile:
        verdict += f" That is short of {tile} because the tiles at the edges are not full."
    if naive.bytes_moved / tiled.bytes_moved < ratio:
        verdict += (
            " The bytes fall by less, since a warp's loads from one sector were already served together."
        )
    yield lesson.section(
        "The tiling win",
        "The naive kernel has no tiles. It goes to global memory for both factors of every product:",
        Source(lesson.challenge.programs["naive"].source),
        [("", "naive", "tiled"), *rows],
        verdict,
        naive_global_loads=naive.global_loads,
        tiled_global_loads=tiled.global_loads,
        load_ratio=ratio,
    )
