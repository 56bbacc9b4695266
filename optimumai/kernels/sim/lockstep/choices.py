"""A variable that stands for different arrays in different threads. Each array is accessed in turn."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from optimumai.kernels import ir
from optimumai.kernels.ir.analysis import base_of
from optimumai.kernels.sim.lockstep.builder import HANDLERS, Builder, Code, handles
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.values import Choice, choose


def _operands(node: ir.Node) -> Iterator[ir.Expr]:
    for child in ir.children(node):
        if not isinstance(child, ir.Expr):
            yield from _operands(child)
        elif not isinstance(child, ir.Const | ir.Var | ir.Id):
            yield child


@handles(Choice)
def for_each_array(builder: Builder, use: tuple[Any, ir.ArrayExpr]) -> Code:
    node, array = use
    # The operands may load from memory, and are counted rightly only if the whole warp does that together.
    slots = {operand: builder.slot(f"#{builder.memo()}", operand.type) for operand in _operands(node)}
    operands = [(slot, builder.code(operand)) for operand, slot in slots.items()]
    with builder.within(computed=slots):
        code = HANDLERS[type(node)](builder, node)
    base, read, memo = builder.slot_of(base_of(array)), builder.code(base_of(array)), builder.memo()
    targets = builder.typed_slots(target.name for target in node.effects.assigns)

    def run(frame: Frame) -> Any:
        values, lanes = frame.values, frame.lanes
        for slot, operand in operands:
            values[slot] = operand(frame)
        if type(choice := read(frame)) is not Choice:
            return code(frame)
        last = frame.memo[memo]
        if last is None or last[0] is not choice or last[1] is not lanes:
            parts = [(part, view) for users, view in choice.options.values() if (part := frame.where(users))]
            last = frame.memo[memo] = choice, lanes, parts
        result, assigned = None, [None] * len(targets)
        for frame.lanes, values[base] in last[2]:  # noqa: B020
            value, bits = code(frame), frame.lanes.bits
            if value is not None:
                result = choose(bits, value, result, node.type)
            assigned = [
                choose(bits, values[slot], earlier, dtype)
                for (slot, dtype), earlier in zip(targets, assigned, strict=True)
            ]
        frame.lanes, values[base] = lanes, choice
        for (slot, _), value in zip(targets, assigned, strict=True):
            values[slot] = value
        return result

    return run
