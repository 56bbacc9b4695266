"""The deterministic limit on a launch's work.

A *step* is one simple operation for up to about a thousand threads at once, and takes roughly a microsecond.
Prices follow what things cost the simulator, not a GPU, so that a runaway loop ends in a similar time
whatever it holds. Engines count in *ticks*, a step's share for one thread.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.findings import Finding, Span
from optimumai.kernels.ir.analysis import operands_of
from optimumai.kernels.sim.events import Work

DEFAULT_MAX_STEPS = 20_000_000
DEFAULT_MAX_BYTES = 8 << 30
TICKS_PER_STEP = 1024
STEPS_AFTER_AN_ERROR = 400_000  # enough to find and count the other faults, but not to wait for a runaway

PRICES: dict[type, int] = {
    ir.Apply: 1,
    ir.Cast: 1,
    ir.Select: 4,
    ir.Load: 3,
    ir.Slice: 10,
    ir.Restride: 10,
    ir.Store: 10,
    ir.VectorLoad: 12,
    ir.VectorStore: 30,
    ir.Atomic: 40,
    ir.If: 3,
    ir.While: 3,
    ir.For: 1,
    ir.Barrier: 20,
    ir.Warp: 25,
    ir.Fence: 20,
    ir.Print: 5,
    ir.Assert: 3,
}


def work_of(nodes: Iterable[ir.Node]) -> Work:
    """Describe straight-line statements, or an expression."""
    nodes = tuple(nodes)
    executed: list[ir.Node] = []
    for node in nodes:
        if isinstance(node, ir.Stmt):
            executed += [
                node,
                *(inner for operand in operands_of(node) for inner in _always_evaluated(operand)),
            ]
        else:
            executed += _always_evaluated(node)
    operations = tuple(node for node in executed if isinstance(node, ir.Apply))
    return Work(nodes, operations, sum(PRICES.get(type(node), 0) for node in executed))


def _always_evaluated(node: ir.Node) -> Iterator[ir.Node]:
    for child in (node.condition,) if isinstance(node, ir.Select) else ir.children(node):
        yield from _always_evaluated(child)
    yield node


def spent(span: Span | None, max_steps: int) -> Finding:
    return Finding.at(
        span,
        "limit",
        f"this loop used up the launch's budget of {max_steps:,} steps",
        "Check that the loop can end. If the work is really this large, pass a larger max_steps to launch.",
    )


def too_large(span: Span | None, needed: int, max_steps: int) -> Finding:
    return Finding.at(
        span,
        "limit",
        f"this launch is too large to simulate: it needs about {needed:,} steps, and the budget is {max_steps:,}",
        f"Use a smaller size, or pass max_steps={2 * needed:_} to launch (a million steps take about a second).",
    )


def too_much_memory(needed: int, max_bytes: int) -> Finding:
    return Finding.at(
        None,
        "limit",
        f"this launch is too large to simulate: it needs about {needed:,} bytes, and the budget is {max_bytes:,}",
        f"Use a smaller size, or pass max_bytes={2 * needed:_} to launch.",
    )
