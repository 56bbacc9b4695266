"""Estimates in words, within 80 columns."""

from __future__ import annotations

import textwrap

from optimumai.kernels.diagnostics.spans import file_name
from optimumai.kernels.timing.gpus import Gpu
from optimumai.kernels.timing.records import BOUNDS, STATES, Estimate, Timeline, WarpTimeline

WIDTH = 80
BAR = 30
SHOWN_WARPS = 16
STRIP = 64

CAUSES = {
    "dram": "The kernel moves bytes to and from DRAM as fast as they go. Only moving fewer will help.",
    "l2 reads": "Loads miss L1 faster than L2 can serve them. Coalesce them, or reuse values within a block.",
    "port in": "Loads miss L1 faster than one SM can fetch them from L2. Coalesce them, or use more SMs.",
    "l2 writes": "Every store goes through to L2, sector by sector. Coalesce the stores, or make fewer.",
    "port out": "Every store goes through to L2, a sector a cycle from each SM. Coalesce the stores, or use more SMs.",
    "l1": (
        "Loads, stores and shuffles queue for the one pipe to L1 and shared memory, which makes a pass a cycle. "
        "Avoid bank conflicts and scattered lanes, and keep reused values in variables."
    ),
    "issue": "The schedulers issue instructions as fast as they can. Only fewer instructions will help.",
    "float32": "The float32 units are full.",
    "float64": "The float64 units are full. Compute in float32 wherever that is exact enough.",
    "logic": "The units for comparisons and integer logic are full.",
    "multiply": "The units for integer products, which also work out addresses, are full.",
    "special": "The few units for special functions and conversions between types are full.",
    "atomics": "L2 applies atomics as fast as it can. Combine values within a warp or a block first.",
    "hot atomics": "Atomics on a few cells wait for one another. Combine values within a warp or a block first.",
    "shared atomics": "Lanes that update one bank of shared memory take turns. Spread or combine the updates.",
    "barrier": "The SM passes barriers as fast as it can. Do more between two of them.",
    "global wait": (
        "Too few loads are under way to hide the wait for global memory. Use more warps, or let each thread "
        "load more before it needs the first value."
    ),
    "shared wait": "Warps wait for shared memory or shuffles, and too few others are ready to run meanwhile.",
    "result wait": "Each instruction waits for the one before, and too few other warps are ready to run meanwhile.",
    "barrier wait": "Warps wait at barriers, and too few other blocks are ready to run meanwhile.",
    "start": "A block does so little that starting it takes longer. Give each thread more to do.",
    "dispatch": "The GPU cannot start blocks any faster. Use fewer, each with more to do.",
    "launch": (
        "This launch is so small that starting it takes most of the time. A change to the kernel shows only at "
        "a larger size."
    ),
}
PUSHED_OUT = " At this size, much of the time goes on writing out earlier results to make room in L2."
LEFT_OUT = (
    "The timeline is of one SM and its first blocks, running the model's guess at the machine code. Each load "
    "takes its site's average time, and the SM has an even share of L2 and DRAM. It leaves out instruction "
    "fetch, register banks, spills, cache sets and the start of later blocks. Its cycles are not validated."
)
_MARKS = {
    "issuing": "#",
    "global": "g",
    "shared": "s",
    "result": "r",
    "pipe": "p",
    "barrier": "|",
    "not_selected": ".",
}


def duration(seconds: float) -> str:
    scale, unit = next((it for it in ((1, "s"), (1e3, "ms")) if seconds * it[0] >= 0.9995), (1e6, "µs"))
    return f"{_figure(seconds * scale)} {unit}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.001 else "0"


def accuracy(gpu: Gpu) -> str:
    if not gpu.validation:
        return f"Unvalidated: no time on the {gpu.name} was ever measured to check this model."
    error, pairs = gpu.validation["mean_error"], gpu.validation["pairs"]
    return f"On a real {gpu.name}, this model's mean error was {error:.0%} over {pairs} launches that it had not seen."


def _row(label: str, text: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=f"{label:<12}", subsequent_indent=" " * 12)


def describe(estimate: Estimate) -> str:
    it, occupancy, roofline = estimate, estimate.occupancy, estimate.roofline
    label = "" if it.validated else " (unvalidated)"
    lines = [f"About {duration(it.seconds)} on the {it.gpu}{label}, or {it.cycles:,} cycles", ""]
    lines.append(_row("bottleneck", f"{BOUNDS[it.bottleneck]}. {it.why}"))
    for line in it.lines:
        text = f"{line.share:>16.0%}  {file_name(line.file)}:{line.line}  {line.text}"
        lines.append(text if len(text) <= WIDTH else text[: WIDTH - 3] + "...")
    held = f"{occupancy.fraction:.0%}, {occupancy.warps} warp{'s' * (occupancy.warps != 1)} an SM"
    lines.append(
        _row("occupancy", f"{held}, limited by {occupancy.limiter}; {occupancy.sms_used} SMs in use")
    )
    rates = f"{_figure(it.gb_per_s)} of {_figure(roofline.peak_gb_per_s)} GB/s"
    lines.append(
        _row("achieved", f"{rates}, {_figure(it.tflops)} of {_figure(roofline.peak_tflops)} TFLOP/s")
    )
    place = f"{_figure(roofline.intensity)} flops a DRAM byte, under the {roofline.side} roof"
    lines += [_row("roofline", f"{place} (ridge at {_figure(roofline.ridge)})"), "", "Each alone would take"]
    for bound, seconds in sorted(it.limits.items(), key=lambda item: -item[1]):
        if seconds >= it.seconds / 100:
            bar = "#" * round(BAR * min(1, seconds / it.seconds))
            lines.append(f"  {BOUNDS[bound]:<22}{duration(seconds):>10}  {bar}".rstrip())
    if it.timeline:
        lines += ["", str(it.timeline)]
    sampled = [f"Sampled from {it.sampled_blocks} of {it.blocks:,} blocks."] * it.sampled
    return "\n".join([*lines, "", textwrap.fill(" ".join([*sampled, *it.notes, it.accuracy]), WIDTH)])


def _strip(warp: WarpTimeline, cycles: int) -> str:
    """For each stretch of time, the state that filled most of it. Issuing is brief, so it shows from a sixth."""
    stretches: list[dict[str, float]] = [{" ": 1e-9} for _ in range(STRIP)]
    for segment in warp.segments:
        start, end, mark = segment.start * STRIP / cycles, segment.end * STRIP / cycles, _MARKS[segment.state]
        for at in range(int(start), min(STRIP, int(end) + 1)):
            length = min(end, at + 1) - max(start, at)
            stretches[at][mark] = stretches[at].get(mark, 0) + length * (5 if mark == "#" else 1)
    return "".join(max(stretch, key=stretch.__getitem__) for stretch in stretches).rstrip()


def describe_timeline(timeline: Timeline) -> str:
    part = "" if timeline.complete else "the first "
    lines = [
        f"One SM for {part}{timeline.cycles:,} cycles; its schedulers issue in {timeline.issue_utilisation:.0%} of them"
    ]
    every = max(1, len(timeline.warps) // SHOWN_WARPS)
    for number, warp in list(enumerate(timeline.warps))[::every][:SHOWN_WARPS]:
        lines.append(f"  warp {number:>2}  {_strip(warp, timeline.cycles)}")
    for state, share in sorted(timeline.stalls.items(), key=lambda item: -item[1]):
        if share >= 0.005:
            lines.append(f"  {_MARKS[state]} {share:>4.0%}  {STATES[state]}")
    return "\n".join([*lines, "", textwrap.fill(LEFT_OUT, WIDTH)])
