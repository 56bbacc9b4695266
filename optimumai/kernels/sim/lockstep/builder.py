"""Turns IR into closures over a `Frame`, once for each kernel. Each construct's handler registers itself here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.ir.analysis import Facts, assigned_in
from optimumai.kernels.ir.liveness import Liveness
from optimumai.kernels.sim.budget import TICKS_PER_STEP, work_of
from optimumai.kernels.sim.lockstep.frame import Frame, Slots
from optimumai.kernels.sim.lockstep.values import Choice

Code = Callable[[Frame], Any]
Handler = TypeVar("Handler", bound=Callable[..., Code])

HANDLERS = ir.Handlers[Callable[["Builder", Any], Code]]("the lockstep engine")


def handles(*kinds: type) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class Builder:
    def __init__(self, kernel: ir.Kernel, facts: Facts) -> None:
        self.facts = facts
        self.liveness = Liveness(kernel.body)
        self.slots: dict[str, int] = {}
        self.types: dict[str, np.dtype] = {}
        self.span = kernel.span  # of the statement being built
        self.memos = 0
        self.in_loop = False
        self.in_helper = False
        self.computed: dict[ir.Node, int] = {}  # operands whose values are waiting in these slots
        declared = kernel.declarations
        self.unset = self.liveness.at_entry - {item.variable.name for item in declared}
        self.unset |= {
            t.name for s in facts.statements if isinstance(s, ir.Forget) for t in s.effects.assigns
        }
        for variable in (item.variable for item in declared):
            self.slot_of(variable)
        for statement in facts.statements:
            for target in statement.effects.assigns:
                self.slot_of(target)

    def slot(self, name: str, dtype: np.dtype) -> int:
        self.types[name] = dtype
        return self.slots.setdefault(name, len(self.slots))

    def slot_of(self, variable: ir.Var | ir.ArrayVar) -> int:
        return self.slot(
            variable.name, variable.type if isinstance(variable, ir.Var) else variable.type.dtype
        )

    def typed_slots(self, names: Iterable[str]) -> Slots:
        return tuple((self.slots[name], self.types[name]) for name in sorted(names) if name in self.slots)

    def assigned(self, block: ir.Block, live: frozenset[str]) -> Slots:
        """The variables that the block may overwrite while waiting threads still need them."""
        return self.typed_slots(live & assigned_in(*block))

    def memo(self) -> int:
        self.memos += 1
        return self.memos - 1

    @contextmanager
    def within(self, **flags: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in flags}
        vars(self).update(flags)
        yield
        vars(self).update(before)

    def code(self, node: ir.Node) -> Code:
        if isinstance(node, ir.Stmt):
            self.span = node.span
        if (slot := self.computed.get(node)) is not None:
            return lambda frame: frame.values[slot]
        if (array := _array_used_by(node)) and len(self.facts.roots(array)) > 1:
            return HANDLERS[Choice](self, (node, array))
        return HANDLERS[type(node)](self, node)

    def announce(self, nodes: Iterable[ir.Node]) -> Code:
        """Code that pays for these nodes and tells the observers that they are about to run."""
        work = work_of(nodes)
        steps = work.steps or 1

        def announce(frame: Frame) -> None:
            lanes = frame.lanes
            frame.machine.ticks += steps * (TICKS_PER_STEP + lanes.width)
            for observe in frame.on_arithmetic:
                observe(work, lanes, 1)

        return announce

    def block(self, block: ir.Block) -> Code:
        steps: list[Code] = []
        straight: list[ir.Stmt] = []
        for position, statement in enumerate(block):
            straight.append(statement)
            if statement.effects.blocks or position == len(block) - 1:
                # A `while` announces its own test, in every round.
                if announced := [each for each in straight if not isinstance(each, ir.While)]:
                    steps.append(self.announce(announced))
                steps += map(self.code, straight)
                straight = []

        def run(frame: Frame) -> None:
            for step in steps:
                step(frame)
                if frame.lanes is None:
                    return

        return run


def _array_used_by(node: ir.Node) -> ir.ArrayExpr | None:
    if node.effects.access:
        return node.effects.access.element.array
    if isinstance(node, ir.Extent | ir.Stride):
        return node.array
    return node.value if isinstance(node, ir.Bind) and not isinstance(node.value, ir.ArrayVar) else None
