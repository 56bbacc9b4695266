"""A guess at what NVIDIA's compiler makes of a kernel. Only costs and dependencies come out, never results.

Short loops of known length are unrolled in full, and other small inner loops in part. A short `if` becomes
predicated instructions, which every warp issues. What nothing needs is dropped. Spills are not modelled.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.ir.analysis import statements_in
from optimumai.kernels.timing.compiler import instructions as isa
from optimumai.kernels.timing.compiler.expressions import Expressions
from optimumai.kernels.timing.compiler.instructions import Block, Code, Instruction, Loop, blocks_in
from optimumai.kernels.timing.compiler.numbering import Scope, Sum
from optimumai.kernels.timing.compiler.passes import (
    drop_unused,
    keep_cells_in_registers,
    registers_for,
    unroll_factor,
)
from optimumai.kernels.timing.sampling.blocks import Sample

MOST_PREDICATED = 12  # operations and accesses under one `if`
MOST_UNROLLED = 600  # the same, in a loop that is unrolled in full
MOST_UNROLLED_FOR_REGISTERS = 40_000  # where that keeps a local array in registers
JUMPS = (ir.Break, ir.Continue, ir.Return)
Variables = dict[Any, Sum]


def compile_for_timing(kernel: ir.Kernel, sample: Sample) -> Code:
    """The first pass finds out how large each loop is and which arrays need an address."""
    in_memory: set[str] = set()
    unrolled: dict[ir.Node, int] = {}
    with np.errstate(all="ignore"):
        first = _Compiler(kernel, sample, in_memory, unrolled)
        code = first.run(kernel)
        unrolled |= {loop.node: unroll_factor(loop, sample.rounds(loop.node)) for loop in first.loops}
        if in_memory or max(unrolled.values(), default=1) > 1:
            code = _Compiler(kernel, sample, in_memory, unrolled).run(kernel)
    return code


def _size(block: ir.Block) -> int:
    return sum(isinstance(node, ir.Apply | ir.Element) for node in ir.walk(*block))


class _Compiler(Expressions):
    def __init__(
        self, kernel: ir.Kernel, sample: Sample, in_memory: set[str], unrolled: dict[ir.Node, int]
    ) -> None:
        super().__init__(kernel, sample.geometry, in_memory)
        self.sample, self.unrolled = sample, unrolled
        self.body: list[Block | Loop] = [self.scopes[0].block]
        self.loops: list[Loop] = []
        self.copies: Counter[ir.Node] = Counter()
        self.needs_block = False  # control flow has ended the last one
        self.exits: dict[type, list[Variables]] = {jump: [] for jump in JUMPS}

    def run(self, kernel: ir.Kernel) -> Code:
        self.statements(kernel.body)
        keep_cells_in_registers(self.body)
        drop_unused(self.body)
        return Code(self.body, self.copies, registers_for(self.body))

    def statements(self, block: ir.Block) -> bool:
        """Whether threads can reach the end. What no sampled warp ran is left out."""
        for node in block:
            if not self.conditions:
                if not self.sample.warps_at(node):
                    return False
                if not isinstance(node, ir.While):
                    self._begin(node)
            self.span = node.span
            if isinstance(node, JUMPS):
                self.exits[type(node)].append(dict(self.variables))
                return False
            if isinstance(node, ir.If):
                if not self._branch(node):
                    return False
            else:
                self._statement(node)
        return True

    def _begin(self, node: ir.Stmt) -> None:
        if self.needs_block:
            self.scopes[-1].block = Block(node, self.copies[node])
            self.body.append(self.scopes[-1].block)
        self.needs_block, self.statement = False, node
        self.copies[node] += 1

    def _statement(self, node: ir.Stmt) -> None:
        match node:
            case ir.Assign():
                value = self.value(node.value)
                if sum(term.loaded for term, _ in value.terms) > 1:  # a sum of data, and no index
                    value = Sum.of(*self.held(value))
                self.variables[node.target.name] = value
            case ir.Bind():
                self.views[node.target.name] = self.view(node.value)
            case ir.Store():
                self.store(node, node.element, [self.value(node.value)])
            case ir.VectorStore():
                self.store(node, node.element, [self.value(value) for value in node.values])
            case ir.VectorLoad():
                whole = self.load(node, node.element, sum(target.type.itemsize for target in node.targets))
                for position, target in enumerate(node.targets):
                    self.variables[target.name] = self.operation(f"part {position}", isa.FREE, whole)
            case ir.Atomic():
                self._set(node.target, self.atomic(node))
            case ir.Call():
                with self._target_of(ir.Return):
                    self.statements(node.body)
            case ir.For():
                self._for(node)
            case ir.While():
                self._while(node)
            case ir.Barrier() | ir.Warp() | ir.Fence():
                self._meeting(node)

    def _set(self, target: ir.Var | None, value: Sum) -> None:
        if target is not None:
            self.variables[target.name] = value

    def _meeting(self, node: ir.Barrier | ir.Warp | ir.Fence) -> None:
        operands = self.held(*(self.value(part) for part in node.operands))  # type: ignore[arg-type]
        self.span = node.span
        if isinstance(node, ir.Warp) and node.kind != "sync":
            shuffles = node.kind.startswith("shfl")
            made = self.emit(node.kind, isa.PLAIN, operands, "shuffle" if shuffles else "compute")
        else:
            self.versions.update(self._shared_roots())
            kind: Any = {ir.Barrier: "barrier", ir.Fence: "fence", ir.Warp: "compute"}[type(node)]
            made = self.emit(kind, isa.PLAIN, operands, kind)
        self._set(getattr(node, "target", None), Sum.of(made))

    def _shared_roots(self) -> list[str]:
        """Those that another thread may change."""
        return [root for root in self.facts.written if self.views[root].space != "local"]

    def _branch(self, node: ir.If) -> bool:
        condition = self.value(node.condition)
        if not condition.terms:
            return self.statements(node.then if condition.constant else node.otherwise)
        both = node.then + node.otherwise
        simple = (ir.Assign, ir.Forget, ir.Store, ir.VectorLoad, ir.VectorStore, ir.If, ir.Atomic)
        if self.conditions or (
            _size(both) <= MOST_PREDICATED and all(isinstance(s, simple) for s in statements_in(both))
        ):
            self._predicated(node, condition)
            return True
        self.span = node.span
        self.emit("branch", isa.BRANCH, self.held(condition), "branch")
        before, ends = self.variables, []
        for side in (node.then, node.otherwise):
            self.variables, self.needs_block = dict(before), True
            self.scopes.append(Scope(self.scopes[-1].block, self.scopes[-1].depth))
            if self.statements(side):
                ends.append(self.variables)
            self.scopes.pop()
        self._join(ends or [before])
        return bool(ends)

    def _predicated(self, node: ir.If, condition: Sum) -> None:
        self.conditions += self.held(condition)
        before, ends = self.variables, []
        for side in (node.then, node.otherwise):
            self.variables = dict(before)
            self.statements(side)
            ends.append(self.variables)
        self.conditions.pop()
        then, otherwise = ends
        self.variables = then | otherwise
        for name in self.variables:
            if name in then and name in otherwise and then[name] != otherwise[name]:
                self.variables[name] = self.choice(condition, then[name], otherwise[name], free=True)

    def _join(self, ends: Sequence[Variables]) -> None:
        """Paths meet. A variable that differs between them stands for all of its values."""
        self.variables, self.needs_block = {}, True
        for name in dict.fromkeys(name for end in ends for name in end):
            values = list(dict.fromkeys(end[name] for end in ends if name in end))
            if len(values) > 1:
                merged = self.emit("merge", isa.FREE, [term for value in values for term, _ in value.terms])
                merged.varies = True
                values = [Sum.of(merged)]
            self.variables[name] = values[0]

    @contextmanager
    def _target_of(self, jump: type) -> Iterator[None]:
        outer, self.exits[jump] = self.exits[jump], []
        yield
        ends, self.exits[jump] = self.exits[jump], outer
        if any(end != self.variables for end in ends) or len(ends) > 1:
            self._join([*ends, self.variables])

    def _round(self, node: ir.For | ir.While) -> None:
        with self._target_of(ir.Continue):
            self.statements(node.body)

    def _worth_unrolling(self, node: ir.For | ir.While, rounds: float) -> bool:
        def unrolled_size(block: ir.Block) -> float:
            total = 0.0
            for statement in block:
                inner = sum(map(unrolled_size, statement.effects.blocks))
                known = isinstance(statement, ir.For) and isinstance(statement.stop, ir.Const)
                total += _size(tuple(statement.operands)) + isinstance(statement, ir.Barrier)  # type: ignore[arg-type]
                total += inner * (self.sample.rounds(statement) if known else 1)  # type: ignore[arg-type]
            return total

        local = any(
            isinstance(part, ir.Element) and self.views[min(self.facts.roots(part.array))].space == "local"
            for part in ir.walk(*node.body)
        )
        tiles = any(isinstance(inner, ir.Barrier) for inner in statements_in(node.body))
        most = MOST_UNROLLED_FOR_REGISTERS if local and rounds <= 128 and not tiles else MOST_UNROLLED
        return rounds * max(1, unrolled_size(node.body)) <= most

    def _for(self, node: ir.For) -> None:
        start, stop, step = (self.value(part) for part in (node.start, node.stop, node.step))
        length = stop.plus(start, -1)
        with self._target_of(ir.Break):
            if not length.terms and not step.terms:
                offsets = range(0, length.constant, int(step.constant))
                if self._worth_unrolling(node, len(offsets)):
                    for offset in offsets:
                        self.variables[node.target.name] = start.plus(Sum(offset))
                        self._round(node)
                    return
            factor = self.unrolled.get(node, 1)
            if length.terms:  # the number of rounds is worked out first, which may take a division
                setup = isa.DIVIDE if step.terms and factor > 1 else isa.PLAIN.times(4 if factor > 1 else 1)
                self.emit(
                    "branch", isa.BRANCH, self.held(self.operation("rounds", setup, stop, start)), "branch"
                )
            with self._loop(node, factor):
                self._count(node, start, step, factor)

    def _count(self, node: ir.For, start: Sum, step: Sum, factor: int) -> None:
        head = self.scopes[-1]
        counter = self.emit("counter", isa.PLAIN)
        first = start.plus(self.product(Sum.of(counter), step), factor)
        test, block = self.emit("test", isa.LOGIC, [counter]), head.block
        for copy in range(factor):
            self.variables[node.target.name] = first.plus(step, copy)
            self._round(node)
        self.span = node.span
        self.emit("again", isa.PLAIN, [test], "branch", Scope(block, head.depth))

    def _while(self, node: ir.While) -> None:
        with self._target_of(ir.Break):
            jumps = any(isinstance(inner, JUMPS) for inner in statements_in(node.body))
            if not jumps and self._worth_unrolling(node, self.sample.rounds(node)):
                for _ in range(MOST_UNROLLED):
                    if (condition := self.value(node.condition)).terms:
                        break
                    if not condition.constant:
                        return
                    self._round(node)
            with self._loop(node, 1):
                self.emit("again", isa.PLAIN, self.held(self.value(node.condition)), "branch")
                self.needs_block = True
                self._round(node)

    @contextmanager
    def _loop(self, node: ir.For | ir.While, factor: int) -> Iterator[None]:
        loop, outer, depth = Loop(node, factor), self.body, self.scopes[-1].depth + 1
        self.loops.append(loop)
        outer.append(loop)
        inside = list(statements_in(node.body))
        changed = self.facts.written_in(node)
        if any(isinstance(s, ir.Barrier | ir.Fence | ir.Warp | ir.Atomic) for s in inside):
            changed.update(self._shared_roots())
        self.versions.update(changed)
        earlier, self.changes_in = self.changes_in, self.changes_in | dict.fromkeys(changed, depth)

        # A `while` is counted at each test, and a `for` by its first statement.
        trigger = node if isinstance(node, ir.While) or not node.body else node.body[0]
        self.body, self.needs_block = loop.body, False
        self.body.append(Block(trigger, self.copies[trigger]))
        self.copies[node] += isinstance(node, ir.While)
        self.scopes.append(Scope(next(blocks_in(self.body)), depth))
        self.span = node.span
        assigned = {target.name for statement in inside for target in statement.effects.assigns}
        carried: dict[Any, Instruction] = {}
        for name, value in self.variables.items():
            if name in assigned or (isinstance(name, tuple) and name[0] in changed):
                carried[name] = self.emit("carried", isa.FREE, [term for term, _ in value.terms])
        self.variables |= {name: Sum.of(value) for name, value in carried.items()}
        yield
        for name, register in carried.items():
            if last := self.held(self.variables.get(name, Sum())):
                register.operands += last
                self.variables[name] = Sum.of(*last)
        self.scopes.pop()
        self.body, self.changes_in, self.needs_block = outer, earlier, True
        self.versions.update(changed)
        # Seen from outside, what the loop computed changes only as often as the loop is entered.
        for block in blocks_in(loop.body):
            for instruction in block.instructions:
                instruction.depth = depth - 1
