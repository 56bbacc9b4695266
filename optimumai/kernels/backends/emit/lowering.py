"""From the IR to a `Program`: every array becomes a pointer and numbers, given what is known of its layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.backends.emit import control, intrinsics
from optimumai.kernels.backends.emit.names import Names
from optimumai.kernels.backends.emit.program import (
    INT32,
    NOWHERE,
    Layout,
    Program,
    Slot,
    SlotKind,
    add,
    apply,
    assigned,
    cast,
    integer,
    is_const,
    mentions,
    multiply,
    rebuild,
    spliced,
)
from optimumai.kernels.backends.emit.views import ONE, ZERO, View
from optimumai.kernels.geometry import WARP_SIZE, Dim3
from optimumai.kernels.ir.analysis import base_of, facts_of


def lower(kernel: ir.Kernel, layouts: Sequence[Layout | None], block: Dim3, grid_rank: int) -> Program:
    """`layouts` has an entry for each of the kernel's parameters, None for a number."""
    return _Lowering(kernel, block, grid_rank).program(layouts)


def assertions(kernel: ir.Kernel) -> list[ir.Assert]:
    """A thread that fails the nth of these stores n, counting from 1, in the `failure` slot, and ends."""
    return [node for node in facts_of(kernel).statements if isinstance(node, ir.Assert)]


class _Lowering:
    def __init__(self, kernel: ir.Kernel, block: Dim3, grid_rank: int) -> None:
        self.kernel, self.facts = kernel, facts_of(kernel)
        self.block, self.grid_rank = block, grid_rank
        self.names = Names(kernel)
        self.body = control.inline_calls(kernel.body, self.names)
        self.outliving = control.outliving_counters(self.body)
        self.binds: dict[str, list[ir.Bind]] = defaultdict(list)
        for node in self.facts.statements:
            if isinstance(node, ir.Bind):
                self.binds[node.target.name].append(node)
        self.views: dict[str, View] = {}
        self.rebound: set[str] = set()  # views whose parts are all variables
        self.keeps_axes = {allocation.variable.name for allocation in kernel.allocations} - _seen_flat(
            self.body
        )
        self.aligned: set[str] = set()
        self.slots: list[Slot] = []
        self.failure = ir.ArrayVar(self.names.fresh("failed_assertion"), ir.ArrayType(INT32, 1))

    def program(self, layouts: Sequence[Layout | None]) -> Program:
        read_only = set()
        for position, (param, layout) in enumerate(zip(self.kernel.params, layouts, strict=True)):
            variable = param.variable
            if layout is None:
                self.slots.append(Slot(self.visit(variable), "number", position))
            elif isinstance(variable, ir.ArrayVar):
                self.views[variable.name] = self._parameter(variable, position, layout)
                read_only |= {self.names[variable.name]} if layout.read_only else set()
        self.dynamic_bytes = self._slot("dynamic_shared_bytes", "dynamic_bytes")
        self.slots.append(Slot(self.failure, "failure"))
        allocations = tuple(map(self._allocation, self.kernel.allocations))
        body = control.without_copies(control.without_unread(spliced(map(self.visit, self.body))))
        used = set(mentions(*body))
        # The arrays and numbers come first, in the order of the launch's arguments; then what describes them.
        slots = [slot for slot in self.slots if slot.kind in ("pointer", "number")]
        slots += [slot for slot in self.slots if slot not in slots and slot.variable.name in used]
        params = {param.variable.name for param in self.kernel.params}
        unwritten = (view for view in self.views if (self._roots(view) & params) - self.facts.written)
        name = self.kernel.name.strip("<>")
        return Program(
            self.names.fresh(name if name.endswith("kernel") else f"{name}_kernel"),
            tuple(slots),
            allocations,
            body,
            self.block.x * self.block.y * self.block.z,
            frozenset(read_only),
            frozenset(self.names[view] for view in unwritten),
            frozenset(self.names[root] for root in self.aligned | self.facts.seen_as.keys()),
        )

    def _roots(self, name: str) -> set[str]:
        return self.facts.roots(ir.ArrayVar(name, self.failure.type))

    def temporary(self, name: str, dtype: np.dtype = ir.INT64) -> ir.Var:
        return ir.Var(self.names.fresh(name), dtype)

    def _slot(self, name: str, kind: SlotKind, position: int = 0, axis: int = 0) -> ir.Var:
        variable = self.temporary(name)
        self.slots.append(Slot(variable, kind, position, axis))
        return variable

    def _pointer(self, variable: ir.ArrayVar) -> ir.ArrayVar:
        return ir.ArrayVar(self.names[variable.name], ir.ArrayType(variable.type.dtype, 1))

    def _parameter(self, variable: ir.ArrayVar, position: int, layout: Layout) -> View:
        pointer, ndim = self._pointer(variable), variable.type.ndim
        self.slots.append(Slot(pointer, "pointer", position))
        labels = _axis_names(pointer.name, ndim)
        shape = [self._slot(label, "shape", position, axis) for axis, label in enumerate(labels)]
        view = View.contiguous(pointer, shape, layout.aligned)
        if ndim > 1:
            view = replace(view, known_size=self._slot(f"{pointer.name}_size", "size", position))
        if layout.dense:
            return view
        strides: list[ir.Expr] = [
            self._slot(f"{pointer.name}_stride{k}", "stride", position, k) for k in range(ndim)
        ]
        if layout.unit_step:
            strides[-1] = ONE
        offset = self._slot(f"{pointer.name}_offset", "offset", position) if layout.backwards else ZERO
        return replace(view, offset=offset, strides=tuple(strides), dense=False)

    def _allocation(self, allocation: ir.Allocation) -> ir.Allocation:
        variable = allocation.variable
        pointer = self._pointer(variable)
        if allocation.shape is None:
            self.keeps_axes.discard(variable.name)
            length = apply("floordiv", self.dynamic_bytes, integer(variable.type.dtype.itemsize))
            self.views[variable.name] = View.contiguous(pointer, [length])
            return replace(allocation, variable=pointer)
        self.views[variable.name] = View.contiguous(pointer, list(map(integer, allocation.shape)))
        shape = allocation.shape if variable.name in self.keeps_axes else (int(np.prod(allocation.shape)),)
        return replace(allocation, variable=pointer, shape=tuple(max(length, 1) for length in shape or (1,)))

    def visit(self, node: Any) -> Any:
        handler = getattr(self, f"_visit_{type(node).__name__}", None)
        return handler(node) if handler else rebuild(node, self.visit)

    # Expressions

    def _visit_Var(self, node: ir.Var) -> ir.Expr:
        return ir.Var(self.names[node.name], node.type)

    def _visit_Cast(self, node: ir.Cast) -> ir.Expr:
        return cast(self.visit(node.value), node.type)

    def _visit_Apply(self, node: ir.Apply) -> ir.Expr:
        return intrinsics.arithmetic(rebuild(node, self.visit))

    def _visit_Id(self, node: ir.Id) -> ir.Expr:
        return ir.Id(node.name, node.type) if "." in node.name else cast(self._flat_id(node.name), node.type)

    def _flat_id(self, name: str) -> ir.Expr:
        def flattened(index: str, sizes: str, axes: str) -> ir.Expr:
            inner = (
                multiply(flattened(index, sizes, axes[1:]), ir.Id(f"{sizes}.{axes[0]}")) if axes[1:] else ZERO
            )
            return add(inner, ir.Id(f"{index}.{axes[0]}"))

        def product(sizes: str, axes: str) -> ir.Expr:
            return multiply(product(sizes, axes[:-1]), ir.Id(f"{sizes}.{axes[-1]}")) if axes else ONE

        block_axes, grid_axes = "xyz"[: rank(self.block)], "xyz"[: self.grid_rank]
        thread, block = (
            flattened("thread", "block_dim", block_axes),
            flattened("block", "grid_dim", grid_axes),
        )
        return {
            "thread_id": thread,
            "block_id": block,
            "block_size": product("block_dim", block_axes),
            "grid_size": product("grid_dim", grid_axes),
            "global_id": add(multiply(block, product("block_dim", block_axes)), thread),
            "lane_id": apply("mod", thread, integer(WARP_SIZE)),
            "warp_id": apply("floordiv", thread, integer(WARP_SIZE)),
        }[name]

    def _visit_Extent(self, node: ir.Extent) -> ir.Expr:
        view = self._view(node.array)
        return cast(view.size if node.axis is None else view.shape[node.axis], node.type)

    def _visit_Stride(self, node: ir.Stride) -> ir.Expr:
        view = self._view(node.array)
        return cast(multiply(view.strides[node.axis], integer(view.itemsize)), node.type)

    def _visit_Element(self, node: ir.Element, past: int = 0) -> ir.Element:
        """The element, or the one `past` places after it along its last axis."""
        direct = _direct(node)
        by_axis = direct is not None and direct.array.name in self.keeps_axes  # type: ignore[union-attr]
        element: Any = direct or node
        view, indices = self._view(element.array), [self.visit(index) for index in element.indices]
        if element.wraps:
            indices = view.from_end(indices)
        if past:
            indices[-1] = add(indices[-1], integer(past))
        return ir.Element(
            view.pointer, tuple(indices) if by_axis and indices else (view.address(indices),), node.span
        )

    # Arrays

    def _view(self, array: ir.ArrayExpr) -> View:
        if isinstance(array, ir.Slice):
            return self._view(array.array).sliced(list(map(self.visit, array.axes)), array.wraps)
        if isinstance(array, ir.Restride):
            shape, strides = (list(map(self.visit, parts)) for parts in (array.shape, array.strides))
            return self._view(array.array).restrided(
                array.type.dtype, self.visit(array.offset), shape, strides
            )
        if isinstance(array, ir.Pointer):
            raise ir.UnknownNode("the emitters", ir.Pointer)
        if array.name not in self.views:
            self.rebound.add(array.name)
            self.views[array.name] = self._variable_view(array)
        return self.views[array.name]

    def _variable_view(self, variable: ir.ArrayVar) -> View:
        """For a name that is pointed at one array and then at another, as in double buffering."""
        pointer, ndim = self._pointer(variable), variable.type.ndim
        shape = tuple(map(self.temporary, _axis_names(pointer.name, ndim)))
        roots = [self.views[root] for root in self.facts.roots(variable)]
        aligned = all(root.aligned for root in roots)
        if all(root.dense for root in roots) and self._only_renames(variable.name, set()):
            return View.contiguous(pointer, shape, aligned)
        strides = tuple(self.temporary(f"{pointer.name}_stride{axis}") for axis in range(ndim))
        return View(pointer, self.temporary(f"{pointer.name}_offset"), shape, strides, aligned=aligned)

    def _only_renames(self, name: str, seen: set[str]) -> bool:
        seen.add(name)
        return all(
            isinstance(bind.value, ir.ArrayVar)
            and (bind.value.name in seen or self._only_renames(bind.value.name, seen))
            for bind in self.binds.get(name, ())
        )

    def _visit_Bind(self, node: ir.Bind) -> list[Any]:
        name, steps = node.target.name, []
        value = self._view(node.value)
        fixed = [slot.variable for slot in self.slots if slot.kind != "number"]

        def saved(part: ir.Expr, label: str) -> ir.Expr:
            if isinstance(part, ir.Const) or part in fixed:
                return part
            steps.append(ir.Assign(self.temporary(f"{self.names[name]}_{label}"), part, node.span))
            return steps[-1].target

        bound_once = len(self.binds[name]) == 1 and name not in self.rebound
        if bound_once or base_of(node.value).name == name:
            value = replace(
                value,
                offset=saved(value.offset, "start"),
                shape=tuple(saved(length, f"length{axis}") for axis, length in enumerate(value.shape)),
                strides=tuple(saved(stride, f"step{axis}") for axis, stride in enumerate(value.strides)),
            )
        pointer = self._pointer(node.target)
        if bound_once:
            moves = base_of(value.pointer).name in map(self.names.__getitem__, self.binds)
            self.views[name] = replace(value, pointer=pointer) if moves else value
            return [*steps, ir.Bind(pointer, value.pointer, node.span)] if moves else steps
        view = self._view(node.target)
        parts = list(zip(view.shape, value.shape, strict=True))
        if not view.dense:
            parts += [(view.offset, value.offset), *zip(view.strides, value.strides, strict=True)]
        assigns = (ir.Assign(target, part, node.span) for target, part in parts)  # type: ignore[arg-type]
        return [*steps, ir.Bind(pointer, value.pointer, node.span), *assigns]

    # Statements

    def _visit_VectorLoad(self, node: ir.VectorLoad) -> Any:
        if self._is_one_access(node.element):
            return rebuild(node, self.visit)
        # Every element is read before any target changes, since the index may name a target.
        values = [self.temporary(f"{target.name}_next", target.type) for target in node.targets]
        loads = [
            ir.Assign(value, ir.Load(self._visit_Element(node.element, past), value.type), node.span)
            for past, value in enumerate(values)
        ]
        return loads + [
            ir.Assign(self.visit(t), v, node.span) for t, v in zip(node.targets, values, strict=True)
        ]

    def _visit_VectorStore(self, node: ir.VectorStore) -> Any:
        if self._is_one_access(node.element):
            return rebuild(node, self.visit)
        values = [
            ir.Assign(self.temporary("value", value.type), self.visit(value), node.span)
            for value in node.values
        ]
        return values + [
            ir.Store(self._visit_Element(node.element, past), value.target, node.span)
            for past, value in enumerate(values)
        ]

    def _is_one_access(self, element: ir.Element) -> bool:
        view, roots = self._view(element.array), self.facts.roots(element.array)
        neighbours = view.dense or (len(element.indices) == len(view.shape) and is_const(view.strides[-1], 1))
        in_registers = any(a.space == "local" and a.variable.name in roots for a in self.kernel.allocations)
        if not (neighbours and view.aligned) or in_registers:
            return False
        self.aligned |= roots
        return True

    def _visit_For(self, node: ir.For) -> list[Any]:
        loop, steps = rebuild(node, self.visit), []
        changing = assigned(loop)

        def evaluated_once(bound: ir.Expr, label: str) -> ir.Expr:
            if changing.isdisjoint(mentions(bound)) and not any(
                isinstance(n, ir.Load) for n in ir.walk(bound)
            ):
                return bound
            steps.append(ir.Assign(self.temporary(f"{loop.target.name}_{label}"), bound, node.span))
            return steps[-1].target

        loop = replace(loop, stop=evaluated_once(loop.stop, "stop"), step=evaluated_once(loop.step, "step"))
        if node.target.name in self.outliving:
            counter = self.temporary(f"{loop.target.name}_counter")
            loop = replace(
                loop, target=counter, body=(ir.Assign(loop.target, counter, node.span), *loop.body)
            )
        return [*steps, loop]

    def _visit_Atomic(self, node: ir.Atomic) -> list[Any]:
        steps = intrinsics.atomic(rebuild(node, self.visit), self.temporary)
        # Reading another block's flag does not make its earlier stores visible here, unless the reader fences too.
        if node.target and any(
            isinstance(s, ir.Fence) and s.scope == "device" for s in self.facts.statements
        ):
            steps.append(ir.Fence("device", node.span))
        return steps

    def _visit_Warp(self, node: ir.Warp) -> list[Any]:
        return intrinsics.warp(rebuild(node, self.visit), self.temporary)

    def _visit_Print(self, node: ir.Print) -> list[Any]:
        return intrinsics.printf(rebuild(node, self.visit))

    def _visit_Assert(self, node: ir.Assert) -> ir.If:
        # CUDA's own `assert` would leave the process unable to use the GPU again.
        number = integer(assertions(self.kernel).index(node) + 1, INT32)
        report = ir.Store(ir.Element(self.failure, (ZERO,), NOWHERE), number, node.span)
        return ir.If(apply("not", self.visit(node.condition)), (report, ir.Return(node.span)), (), node.span)


def rank(sizes: Dim3) -> int:
    return 3 if sizes.z > 1 else 2 if sizes.y > 1 else 1


def _axis_names(array: str, ndim: int) -> list[str]:
    labels = {1: ["size"], 2: ["rows", "cols"]}.get(ndim, [f"shape{axis}" for axis in range(ndim)])
    return [f"{array}_{label}" for label in labels]


def _direct(element: ir.Element) -> ir.Element | None:
    """`a[i][j]` or `a[i, j]` as the latter, if it indexes a named array by every axis."""
    array, indices = element.array, element.indices
    while len(indices) == array.type.ndim:
        if isinstance(array, ir.ArrayVar):
            return replace(element, array=array, indices=indices)
        if not isinstance(array, ir.Slice) or array.wraps != element.wraps:
            break
        leading = array.axes[: len(array.axes) - len(indices)]
        rest = array.axes[len(leading) :]
        if not all(
            isinstance(cut, ir.Cut) and is_const(cut.start, 0) and is_const(cut.step, 1) for cut in rest
        ):
            break
        array, indices = array.array, (*leading, *indices)  # type: ignore[arg-type]
    return None


def _seen_flat(body: tuple[Any, ...]) -> set[str]:
    """Arrays that are indexed flat or through a view, and so cannot be declared with their axes."""
    names = set()
    for node in ir.walk(*body):
        if isinstance(node, ir.Bind):
            names.add(base_of(node.value).name)
        elif isinstance(node, ir.Element) and _direct(node) is None:
            names.add(base_of(node.array).name)
    return names
