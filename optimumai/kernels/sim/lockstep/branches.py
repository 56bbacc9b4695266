"""`if`, helpers and jumps. Both sides of a branch run in turn, and the threads reconverge at its end."""

from __future__ import annotations

from optimumai.kernels import ir
from optimumai.kernels.ir.nodes import Jump
from optimumai.kernels.sim.lockstep.compiler import Closure, ClosureCompiler, handles
from optimumai.kernels.sim.lockstep.expressions import splitter
from optimumai.kernels.sim.lockstep.frame import NOBODY, Frame, Reconvergence, Slots


@handles(ir.If)
def branch(compiler: ClosureCompiler, node: ir.If) -> Closure[None]:
    test, split, span = compiler.value(node.condition), splitter(compiler, node.span), node.span
    then, otherwise = compiler.block(node.then), compiler.block(node.otherwise)
    protected = compiler.assigned(node.then, compiler.liveness.inside[node])
    merged = compiler.assigned((node,), compiler.liveness.after[node])

    def run(frame: Frame) -> None:
        lanes = frame.lanes
        taken, rest = split(frame, test(frame))
        if taken is None or rest is None:
            (otherwise if taken is None else then)(frame)
            return
        for observer in frame.on_branch:
            observer.branch(span, lanes, taken, rest)
        end, before = Reconvergence(merged, lanes), frame.save(protected)
        frame.lanes = taken
        then(frame)
        end.park(frame, frame.lanes)
        frame.restore(before)
        frame.lanes = rest
        otherwise(frame)
        end.resume(frame)

    return run


@handles(ir.Call)
def call(compiler: ClosureCompiler, node: ir.Call) -> Closure[None]:
    merged = compiler.assigned(node.body, compiler.liveness.after[node])
    return reconverging(compiler.block(node.body), "return", merged)


def reconverging(body: Closure[None], jump: Jump, merged: Slots) -> Closure[None]:
    """`body`, after which the threads that left it by this kind of jump run with the others again."""

    def run(frame: Frame) -> None:
        outer, end = frame.joins, Reconvergence(merged, frame.lanes)
        frame.joins = {**outer, jump: end}
        body(frame)
        end.resume(frame)
        frame.joins = outer

    return run


@handles(ir.Break, ir.Continue, ir.Return)
def jump(compiler: ClosureCompiler, node: ir.Stmt) -> Closure[None]:
    kind = node.effects.jump

    def run(frame: Frame) -> None:
        if kind in frame.joins:
            frame.joins[kind].park(frame, frame.lanes)
        else:  # a `return` from the kernel itself
            frame.alive = frame.alive.without(frame.lanes) or NOBODY
        frame.lanes = NOBODY

    return run
