"""`print` and `assert`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.sim import faults
from optimumai.kernels.sim.lockstep.compiler import Closure, ClosureCompiler, handles
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.indices import plain
from optimumai.kernels.sim.lockstep.representation import split_garbage
from optimumai.kernels.sim.printing import show


def _texts(compiler: ClosureCompiler, parts: tuple[str | ir.Formatted, ...]) -> Closure[Iterator[str]]:
    """The running threads' texts, in the order of their ids. Only those that are asked for are made."""
    codes = {part: compiler.value(part.value) for part in parts if isinstance(part, ir.Formatted)}

    def texts(frame: Frame) -> Iterator[str]:
        lanes = frame.lanes
        values = {part: plain(split_garbage(code(frame))[0], part.value.type) for part, code in codes.items()}

        def each() -> Iterator[str]:
            picked = {part: lanes.pick(value) for part, value in values.items()}
            for i in np.lexsort((lanes.threads, lanes.columns)):
                yield "".join(it if isinstance(it, str) else show(picked[it][i], it.spec) for it in parts)

        return each()

    return texts


@handles(ir.Print)
def printed(compiler: ClosureCompiler, node: ir.Print) -> Closure[None]:
    texts = _texts(compiler, node.parts)
    return lambda frame: frame.machine.printer.add(texts(frame), frame.lanes.count)


@handles(ir.Assert)
def asserted(compiler: ClosureCompiler, node: ir.Assert) -> Closure[None]:
    test, texts = compiler.integer(node.condition), _texts(compiler, node.message)

    def run(frame: Frame) -> None:
        if failing := frame.where(np.logical_not(plain(frame.sound(test(frame), "a branch", node.span)))):
            frame.lanes = failing
            finding = faults.assertion(node.span, next(texts(frame)), failing.leader(), failing.count)
            raise frame.machine.faults.stop(finding)

    return run
