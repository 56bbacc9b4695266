"""A sample of a long loop's rounds, for launches in which even one block is too much to simulate.

Only a kernel whose work lies in one outer `for` is shortened. With several passes over an array, leaving rounds out
would hide how much is touched between two of them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.geometry import Geometry
from optimumai.kernels.ir.analysis import (
    facts_of,
    names_in,
    statements_in,
)
from optimumai.kernels.ir.intrinsics import ATOMICS
from optimumai.kernels.ir.ops import OPS
from optimumai.kernels.sim.binding import BoundKernel
from optimumai.kernels.sim.memory.arguments import HostArray
from optimumai.kernels.timing.sampling.blocks import Sample
from optimumai.kernels.timing.sampling.shapes import Shape, with_arrays

STRETCHES = 4  # of consecutive rounds, spread over the loop
ALIGNED = 16  # a stretch starts at a multiple of this many rounds, and so usually at the start of a sector
LEAST_ROUNDS = STRETCHES * ALIGNED
MOST_WARPS = 1 << 24


def _outer_loops(block: ir.Block) -> list[ir.For | ir.While]:
    found: list[ir.For | ir.While] = []
    for statement in block:
        if isinstance(statement, ir.For | ir.While):
            found.append(statement)
        else:
            found += [loop for inner in statement.effects.blocks for loop in _outer_loops(inner)]
    return found


def long_loop(kernel: ir.Kernel, geometry: Geometry) -> ir.For | None:
    """The loop that may be shortened, if there is one."""
    facts = facts_of(kernel)
    unknown = [
        loop
        for loop in _outer_loops(kernel.body)
        if isinstance(loop, ir.For) and not (isinstance(loop.stop, ir.Const) and loop.stop.value <= 1024)
    ]
    if len(unknown) != 1 or geometry.grid_size * geometry.warps_per_block > MOST_WARPS:
        return None
    inside = list(statements_in(unknown[0].body))
    assigned = {target.name for statement in inside for target in statement.effects.assigns}
    for statement in facts.statements:
        if isinstance(statement, ir.For | ir.While):
            # What the missing rounds would have computed must not decide how long anything runs.
            steering = statement.operands
            if facts.depends_on_data(*steering) or (
                statement not in inside and names_in(*steering) & assigned
            ):
                return None
    in_helpers = {s for call in inside if isinstance(call, ir.Call) for s in statements_in(call.body)}
    leaves = any(isinstance(s, ir.Break | ir.Return) and s not in in_helpers for s in inside)
    return None if leaves else unknown[0]


class Shortened:
    """A program in which the loop runs at most `most` rounds, and each warp notes how many it should have run."""

    def __init__(self, program: BoundKernel, loop: ir.For, geometry: Geometry, most: int) -> None:
        assert program.kernel is not None
        self._loop, self._geometry, self.most = loop, geometry, most // LEAST_ROUNDS * LEAST_ROUNDS
        self._table = ir.ArrayVar("#lengths", ir.ArrayType(ir.INT64, 2))
        self._lengths = with_arrays(Shape((geometry.grid_size, geometry.warps_per_block), np.int64), [])
        self._originals: dict[ir.Node, ir.Node] = {}
        kernel = replace(
            program.kernel,
            params=(*program.kernel.params, ir.Param(self._table, self._table.name)),
            body=self._rewritten(program.kernel.body),
        )
        table = HostArray(self._table.name, self._table.name, self._lengths, written=True)
        self.program = replace(program, kernel=kernel, hosts=[*program.hosts, table])

    def _rewritten(self, block: ir.Block) -> ir.Block:
        result: list[Any] = []
        for statement in block:
            new: Any = statement
            if statement is self._loop:
                *before, new = self._short_loop()
                result += before
            elif any(self._loop in statements_in(inner) for inner in statement.effects.blocks):
                names = ("then", "otherwise") if isinstance(statement, ir.If) else ("body",)
                new = replace(new, **{name: self._rewritten(getattr(statement, name)) for name in names})
            self._originals[new] = statement
            result.append(new)
        return tuple(result)

    def _short_loop(self) -> list[ir.Stmt]:
        loop, span, stretch = self._loop, self._loop.span, self.most // STRETCHES

        def op(name: str, *args: ir.Expr | int) -> ir.Expr:
            operands = tuple(ir.Const(arg, ir.INT64) if isinstance(arg, int) else arg for arg in args)
            return ir.Apply(OPS[name], operands, ir.INT64, span)

        start, step, length, gap, done = (
            ir.Var(f"#{name}", ir.INT64) for name in ("start", "step", "length", "gap", "done")
        )
        rounds = op("neg", op("floordiv", op("sub", start, loop.stop), step))
        skipped = op("floordiv", op("max", op("sub", length, self.most), 0), (STRETCHES - 1) * ALIGNED)
        number = op("add", done, op("mul", op("floordiv", done, stretch), gap))
        counter = ir.Assign(loop.target, op("add", start, op("mul", number, step)), span)
        cell = ir.Element(self._table, (ir.Id("block_id"), ir.Id("warp_id")), span)
        self._note = ir.Atomic(None, ATOMICS["max"], cell, (length,), span)
        zero, one = ir.Const(0, ir.INT64), ir.Const(1, ir.INT64)
        return [
            ir.Assign(start, loop.start, span),
            ir.Assign(step, loop.step, span),
            ir.Assign(length, rounds, span),
            ir.Assign(gap, op("mul", skipped, ALIGNED), span),
            self._note,
            ir.For(done, zero, op("min", length, self.most), one, (counter, *loop.body), span),
        ]

    def stretch(self, sample: Sample) -> None:
        """Make the sample's counts those of the whole loop."""
        lengths = self._lengths[sample.plan.typical]
        by_warp = np.maximum(1, lengths / self.most)
        overall = float(max(1, lengths.sum() / max(1, np.minimum(lengths, self.most).sum())))
        for new, original in self._originals.items():
            sample.counts[original] = sample.count(new)
        works = {work for work, _ in sample.trace}
        known = {it: replace(it, nodes=tuple(self._originals.get(n, n) for n in it.nodes)) for it in works}
        sample.trace = [(known[work], threads) for work, threads in sample.trace]
        inside = set(ir.walk(*self._loop.body))
        for node in inside & sample.counts.keys():
            sample.counts[node] = sample.counts[node] * by_warp
        for operation in sample.flops.keys() & inside:
            sample.flops[operation] *= overall
        sample.patterns = {site: it for site, it in sample.patterns.items() if site.node is not self._note}
        sample.growth, sample.in_long_loop = overall, inside
