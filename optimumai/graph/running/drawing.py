"""The graph as an SVG: a row for each operator, top to bottom, with a frame round those of one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from optimumai.graph.generation.kernels import GeneratedKernel
from optimumai.graph.ir.nodes import Graph, Node, Origin
from optimumai.kernels.diagnostics.spans import file_name

ROW, GAP, LEFT, WIDTH = 24, 14, 70, 330
MAX_ROWS = 400
FRAME = 'fill="#3b82f6" fill-opacity="0.13" stroke="#3b82f6"'


def draw(graph: Graph, kernels: Sequence[GeneratedKernel]) -> str:
    """Arcs on the left are the values that go through memory."""
    rows: list[str] = []
    shapes: list[str] = []
    written: dict[Node, float] = {}  # the height at which each stored node appears
    y = float(GAP)

    def row(left: str, node: Node, tip: str = "") -> float:
        nonlocal y
        label = left if len(left) <= 24 else f"{left[:23]}…"
        rows.append(
            f'<text x="{LEFT + 10}" y="{y + 16}"><title>{escape(tip or left)}</title>{escape(label)}</text>'
            f'<text x="{LEFT + WIDTH - 10}" y="{y + 16}" text-anchor="end" opacity="0.7">{node!r}</text>'
        )
        y += ROW
        return y - ROW / 2

    for number, kernel in enumerate(kernels):
        if len(rows) > MAX_ROWS:
            rows.append(f'<text x="{LEFT}" y="{y + 16}">and {len(kernels) - number:,} more kernels</text>')
            y += ROW
            break
        *reads, result = kernel.parameters.values()
        for node in reads:
            if node not in written:
                written[node] = row(node.detail, node)
        top = y
        heights: dict[Node, float] = {}  # at which each node is first read
        for call, step in _steps(kernel).items():
            height = row(call.name, step[-1], f"{call.name}: {file_name(call.file)}, line {call.line}")
            heights |= {source: height for node in step for source in node.inputs if source not in heights}
        shapes += [_arc(written[node], heights.get(node, top)) for node in reads]
        shapes.append(
            f'<rect x="{LEFT}" y="{top}" width="{WIDTH}" height="{y - top}" rx="6" {FRAME}>'
            f"<title>{escape(kernel.name)}</title></rect>"
        )
        written[result] = y - ROW / 2
        if result in graph.outputs:
            row("result", result)
        y += GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 2}" height="{y}" role="img" '
        f'aria-label="A graph of {len(kernels)} kernels" font-family="sans-serif" font-size="12" fill="currentColor">'
        f"{''.join(shapes + rows)}</svg>"
    )


def _steps(kernel: GeneratedKernel) -> dict[Origin, list[Node]]:
    """The kernel's nodes, by the call in the user's code that made them."""
    steps: dict[Origin, list[Node]] = {}
    for node in kernel.group.members:
        if node.op != "literal" or node is kernel.group.root:
            steps.setdefault(node.origin, []).append(node)
    return steps


def _arc(start: float, end: float) -> str:
    bulge = LEFT - min(LEFT + 15, 12 + (end - start) / 4)
    path = f"M{LEFT} {start} C{bulge} {start} {bulge} {end} {LEFT} {end} m-5 -3 l5 3 l-5 3"
    return f'<path d="{path}" fill="none" stroke="currentColor" stroke-opacity="0.55"/>'
