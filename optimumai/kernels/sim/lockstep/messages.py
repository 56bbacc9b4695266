"""`print` and `assert`."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.sim import faults
from optimumai.kernels.sim.lockstep.builder import Builder, Code, handles
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.values import plain, split_garbage
from optimumai.kernels.sim.printing import show


def _texts(builder: Builder, parts: tuple[str | ir.Formatted, ...]) -> Callable[[Frame], Iterator[str]]:
    """Code for the running threads' texts, in the order of their ids. Only those that are asked for are made."""
    codes = {part: builder.code(part.value) for part in parts if isinstance(part, ir.Formatted)}

    def texts(frame: Frame) -> Iterator[str]:
        lanes = frame.lanes
        values = {part: plain(split_garbage(code(frame))[0], part.value.type) for part, code in codes.items()}

        def each() -> Iterator[str]:
            picked = {part: lanes.pick(value) for part, value in values.items()}
            for i in np.lexsort((lanes.threads, lanes.columns)):
                yield "".join(
                    part if isinstance(part, str) else show(picked[part][i], part.spec) for part in parts
                )

        return each()

    return texts


@handles(ir.Print)
def printed(builder: Builder, node: ir.Print) -> Code:
    texts = _texts(builder, node.parts)
    return lambda frame: frame.machine.printer.add(texts(frame), frame.lanes.count)


@handles(ir.Assert)
def asserted(builder: Builder, node: ir.Assert) -> Code:
    test, texts = builder.code(node.condition), _texts(builder, node.message)

    def run(frame: Frame) -> None:
        if failing := frame.where(np.logical_not(frame.sound(test(frame), "a branch", node.span))):
            frame.lanes = failing
            finding = faults.assertion(node.span, next(texts(frame)), failing.leader(), failing.count)
            raise frame.machine.faults.stop(finding)

    return run
