"""Expressions and memory accesses as instructions.

A load is not repeated while its memory cannot have changed, and leaves a loop whose rounds would all repeat it.
Neighbouring accesses to shared memory merge into one of up to 16 bytes. A local array lives in registers as long as
every index is a constant.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from optimumai.kernels import ir
from optimumai.kernels.geometry import Geometry
from optimumai.kernels.ir.analysis import facts_of
from optimumai.kernels.sim.counters.hardware import WORD_BYTES
from optimumai.kernels.timing.compiler import instructions as isa
from optimumai.kernels.timing.compiler.instructions import Block, Instruction, Kind, Reference
from optimumai.kernels.timing.compiler.numbering import Scope, Sum, Values

WIDEST_ACCESS = 16


class View(NamedTuple):
    """Offsets and strides are in bytes."""

    root: str
    space: ir.Space
    offset: Sum
    shape: tuple[Sum, ...]
    strides: tuple[Sum, ...]


class Expressions(Values):
    def __init__(self, kernel: ir.Kernel, geometry: Geometry, in_memory: set[str]) -> None:
        super().__init__(Block(None, 0), kernel.span)
        self.geometry, self.facts = geometry, facts_of(kernel)
        self.in_memory = in_memory  # local arrays that were seen to need an address
        self.variables: dict[Any, Sum] = {}  # by name; a local array's cell by (root, offset)
        self.views: dict[str, View] = {}
        self.statement: ir.Node = kernel
        self.conditions: list[Instruction] = []  # the predicates on what is being emitted
        self.versions: Counter[str] = Counter()  # of each root's contents
        self.beside: Counter[Any] = Counter()  # the stores among those, by root and base
        self.changes_in: dict[str, int] = {}  # the depth of the innermost open loop that changes a root
        for param in kernel.params:
            if isinstance(variable := param.variable, ir.ArrayVar):
                shape = [self.given(f"{variable.name}.{axis}") for axis in range(variable.type.ndim)]
                self._declare(variable, param.space, shape)
        for allocation in kernel.allocations:
            lengths = allocation.shape or (geometry.shared_bytes // allocation.variable.type.dtype.itemsize,)
            self._declare(allocation.variable, allocation.space, [Sum(length) for length in lengths])

    def _declare(self, variable: ir.ArrayVar, space: ir.Space, shape: Sequence[Sum]) -> None:
        size, steps = variable.type.dtype.itemsize, [Sum(1)]
        for length in reversed(shape[1:]):
            steps.insert(0, self.product(steps[0], length))
        strides = tuple(Sum().plus(step, size) for step in steps)
        self.views[variable.name] = View(variable.name, space, Sum(), tuple(shape), strides)

    def value(self, node: ir.Expr) -> Sum:
        match node:
            case ir.Const():
                return Sum(int(node.value) if node.type.kind in "iu" else node.value)
            case ir.Var():
                return self.variables.get(node.name) or self.given(node.name)
            case ir.Id():
                return self._id(node.name)
            case ir.Apply():
                values = [self.value(arg) for arg in node.args]
                self.span = node.span
                return self.apply(node, values)
            case ir.Cast():
                return self.cast(self.value(node.value), node.value.type, node.type)
            case ir.Select():
                return self._select(node)
            case ir.Load():
                return self.load(node, node.element, node.type.itemsize)
            case ir.Stride():
                return self.view(node.array).strides[node.axis]
        shape, size = self.view(node.array).shape, Sum(1)
        for length in shape if node.axis is None else [shape[node.axis]]:
            size = self.product(size, length)
        return size

    def _id(self, name: str) -> Sum:
        if name.startswith(("block_dim", "block_size")):
            return Sum(self.geometry.uniform_ids[name])
        if name == "global_id":
            return self._id("thread_id").plus(self._id("block_id"), self.geometry.block_size)
        return self.given(f"#{name}", varies=name.startswith(("thread", "lane", "warp")))

    def _select(self, node: ir.Select) -> Sum:
        condition = self.value(node.condition)
        if not condition.terms:
            return self.value(node.then if condition.constant else node.otherwise)
        self.conditions += self.held(condition)
        sides = self.value(node.then), self.value(node.otherwise)
        self.conditions.pop()
        return self.choice(condition, *sides, free=node.type == ir.BOOL)

    def choice(self, condition: Sum, then: Sum, otherwise: Sum, free: bool = False) -> Sum:
        if free:
            return self.operation("select", isa.FREE, condition, then, otherwise)
        if any(term.kind == "load" for term, _ in then.terms):
            # The register is set first, and a predicated load overwrites it: nothing waits for the load here.
            preset = self.emit("preset", isa.PLAIN, self.held(otherwise))
            return self.operation("select", isa.FREE, condition, then, Sum.of(preset))
        return self.operation("select", isa.PLAIN, condition, then, otherwise)

    def view(self, node: ir.ArrayExpr) -> View:
        if isinstance(node, ir.ArrayVar):
            return self.views.get(node.name) or self.views[min(self.facts.roots(node))]
        base = self.view(node.array)
        if isinstance(node, ir.Pointer):
            offset = base.offset.plus(self.value(node.offset))
            return base._replace(offset=offset, shape=(), strides=(Sum(node.type.dtype.itemsize),))
        if isinstance(node, ir.Restride):
            return base._replace(
                offset=base.offset.plus(self.value(node.offset)),
                shape=tuple(map(self.value, node.shape)),
                strides=tuple(map(self.value, node.strides)),
            )
        offset, shape, strides = base.offset, [], []
        for axis, stride in zip(node.axes, base.strides, strict=False):
            offset = offset.plus(self._scaled(axis.start if isinstance(axis, ir.Cut) else axis, stride))
            if isinstance(axis, ir.Cut):
                shape.append(self.value(axis.length))
                strides.append(self._scaled(axis.step, stride))
        return base._replace(offset=offset, shape=tuple(shape), strides=tuple(strides))

    def _scaled(self, index: ir.Expr, stride: Sum) -> Sum:
        unit, reduced = _factored(stride)
        return Sum().plus(self.product(self.value(index), reduced), unit)

    def locate(self, element: ir.Element) -> tuple[View, Sum]:
        view = self.view(element.array)
        offset = view.offset
        for index, stride in zip(reversed(element.indices), reversed(view.strides), strict=False):
            offset = offset.plus(self._scaled(index, stride))
        self.span = element.span
        if view.space == "local" and offset.terms:
            self.in_memory.add(view.root)
        return view, offset

    def _in_registers(self, view: View) -> bool:
        return view.space == "local" and view.root not in self.in_memory

    def _address(self, view: View, offset: Sum) -> list[Instruction]:
        """The constant part of an address is written into the instruction."""
        if view.space != "global":
            return self.held(_factored(Sum(0, offset.terms))[1])
        # In a loop, a pointer to where the first round starts is made beforehand.
        pointer: list[Instruction] = []
        for _, terms in groupby(offset.terms, key=lambda term: term[0].depth):
            unit, index = _factored(Sum(0, tuple(terms)))
            pointer = [self.pure("address", isa.MULTIPLY, [*pointer, *self.held(index)], (view.root, unit))]
        return pointer

    def load(self, node: ir.Node, element: ir.Element, size: int) -> Sum:
        view, offset = self.locate(element)
        if self._in_registers(view):
            return self.variables.get((view.root, offset.constant), Sum())
        if known := self.recall(self._key(view, offset, size)):
            return known
        if view.space == "constant" and not offset.terms:
            return self.given(f"{view.root}[{offset.constant}]")
        address = self._address(view, offset)
        scope = self.scopes[-1]
        if not self.conditions:
            scope = self.outermost(address, max(self.changes_in.get(view.root, 0), self._branch_depth()))
        value = Sum.of(self._fetch(node, view, offset, size, address, scope))
        value.terms[0][0].wide = element.array.type.dtype in ("int64", "uint64")
        scope.known[self._key(view, offset, size)] = value
        return value

    def _branch_depth(self) -> int:
        """A load may fault, so it does not leave a branch."""
        pairs = zip(self.scopes, self.scopes[1:], strict=False)
        return max((inner.depth for outer, inner in pairs if inner.depth == outer.depth), default=0)

    def _fetch(
        self, node: ir.Node, view: View, offset: Sum, size: int, address: list[Instruction], scope: Scope
    ) -> Instruction:
        merged = self._merged("load", node, view, offset, size, address, scope)
        return merged if view.space == "global" else self.emit("part", isa.FREE, [merged], scope=scope)

    def _merged(
        self,
        kind: Kind,
        node: ir.Node,
        view: View,
        offset: Sum,
        size: int,
        operands: list[Instruction],
        scope: Scope,
    ) -> Instruction:
        """A new access, or an earlier one made wider. The compiler knows only its own arrays' alignment."""
        alignment = math.gcd(WIDEST_ACCESS, *(factor for _, factor in offset.terms))
        if view.space in ("global", "constant") or not WORD_BYTES <= size < alignment:
            return self.access(kind, node, view, offset, size, operands, scope)
        part, within = divmod(offset.constant, alignment)
        key = kind, self._key(view, Sum(part, offset.terms), 0), scope.block, *self.conditions
        if key not in scope.known:
            scope.known[key] = self.access(kind, node, view, offset, size, operands, scope), within
        elif kind == "store":  # it happens once the last of its values is there
            scope.known[key][0].operands += operands
            scope.block.instructions.remove(scope.known[key][0])
            scope.block.instructions.append(scope.known[key][0])
        merged, first = scope.known[key]
        while first // merged.access.size != within // merged.access.size:
            merged.access.size *= 2
        return merged

    def _key(self, view: View, offset: Sum, size: int) -> Any:
        """A store at another constant offset from the same base changes nothing here."""
        return view.root, self.versions[view.root] - self.beside[view.root, offset.terms], offset, size

    def access(
        self,
        kind: Kind,
        node: ir.Node,
        view: View,
        offset: Sum,
        size: int,
        operands: list[Instruction],
        scope: Scope,
    ) -> Instruction:
        made = self.emit(kind, isa.PLAIN, [*operands, *self.conditions], kind, scope)
        region = view.space if view.space == "global" else view.root  # two arguments may overlap
        ordered, base = view.root in self.facts.written, (view.root, offset.terms)
        made.access = Reference(
            node, self.statement, view.space, size, ordered, region, base, offset.constant
        )
        made.access.always = not self.conditions
        made.loaded = True
        made.varies |= view.space == "local" or kind == "atomic"
        return made

    def store(self, node: ir.Node, element: ir.Element, values: Sequence[Sum]) -> None:
        view, offset = self.locate(element)
        size = element.array.type.dtype.itemsize
        if self._in_registers(view):
            for position, value in enumerate(values):
                self.variables[view.root, offset.constant + position * size] = value
            return
        operands = [*self._address(view, offset), *self.held(*values)]
        self._merged("store", node, view, offset, size * len(values), operands, self.scopes[-1])
        self.versions[view.root] += 1
        if len(values) == 1 and not self.conditions:
            self.beside[view.root, offset.terms] += 1
            self.scopes[-1].known[self._key(view, offset, size)] = values[0]

    def atomic(self, node: ir.Atomic) -> Sum:
        values = [self.value(operand) for operand in node.arguments]
        view, offset = self.locate(node.element)
        address, dtype = self._address(view, offset), node.element.array.type.dtype
        operands = [*address, *self.held(*values)]
        made = self.access("atomic", node, view, offset, dtype.itemsize, operands, self.scopes[-1])
        assert made.access is not None
        # The compiler adds up a warp's integers when it can see that they go to one cell. Shared memory also has
        # an instruction that counts the lanes at each cell.
        one_cell = not any(part.varies for part in address) and node.op.name in ("add", "min", "max")
        counts = view.space == "shared" and node.op.name == "add" and values == [Sum(1)]
        made.access.combined = dtype.kind in "iu" and (one_cell or counts)
        self.versions[view.root] += 1
        return Sum.of(made)


def _factored(value: Sum) -> tuple[int, Sum]:
    unit = math.gcd(value.constant, *(factor for _, factor in value.terms)) or 1
    return unit, Sum(value.constant // unit, tuple((term, factor // unit) for term, factor in value.terms))
