"""`if`, helpers and jumps. Both sides of a branch run in turn, and the threads meet again at its end."""

from __future__ import annotations

from operator import attrgetter
from typing import Literal

from optimumai.kernels import ir
from optimumai.kernels.sim.garbage import Garbage
from optimumai.kernels.sim.lockstep.builder import Builder, Code, handles
from optimumai.kernels.sim.lockstep.expressions import splitter
from optimumai.kernels.sim.lockstep.frame import Frame, Join, Slots


@handles(ir.If)
def branch(builder: Builder, node: ir.If) -> Code:
    test, split, span = builder.code(node.condition), splitter(builder), node.span
    then, otherwise = builder.block(node.then), builder.block(node.otherwise)
    protected = [slot for slot, _ in builder.assigned(node.then, builder.liveness.inside[node])]
    merged = builder.assigned((node,), builder.liveness.after[node])

    def run(frame: Frame) -> None:
        lanes, condition = frame.lanes, test(frame)
        if type(condition) is Garbage:
            condition = frame.sound(condition, "a branch", span)
        taken, rest = split(frame, condition)
        if taken is None or rest is None:
            (otherwise if taken is None else then)(frame)
            return
        for observe in frame.on_branch:
            observe(span, lanes, taken, rest)
        end, before = Join(merged, lanes), [(slot, frame.values[slot]) for slot in protected]
        frame.lanes = taken
        then(frame)
        if frame.lanes is not None:
            end.park(frame, frame.lanes)
        for slot, value in before:
            frame.values[slot] = value
        frame.lanes = rest
        otherwise(frame)
        end.resume(frame)

    return run


@handles(ir.Call)
def call(builder: Builder, node: ir.Call) -> Code:
    with builder.within(in_helper=True):
        body = builder.block(node.body)
    return meeting_at_the_end(body, "returned", builder.assigned(node.body, builder.liveness.after[node]))


def meeting_at_the_end(body: Code, jump: Literal["returned", "continued"], merged: Slots) -> Code:
    """`body`, after which the threads that left it by this kind of jump run with the others again."""

    def run(frame: Frame) -> None:
        outer, end = getattr(frame, jump), Join(merged, frame.lanes)
        setattr(frame, jump, end)
        body(frame)
        end.resume(frame)
        setattr(frame, jump, outer)

    return run


@handles(ir.Break, ir.Continue, ir.Return)
def jump(builder: Builder, node: ir.Break | ir.Continue | ir.Return) -> Code:
    if isinstance(node, ir.Return) and not builder.in_helper:
        return _finish
    join_of = attrgetter({ir.Break: "broken", ir.Continue: "continued", ir.Return: "returned"}[type(node)])

    def run(frame: Frame) -> None:
        join_of(frame).park(frame, frame.lanes)
        frame.lanes = None

    return run


def _finish(frame: Frame) -> None:
    frame.alive, frame.lanes = frame.alive.without(frame.lanes), None
