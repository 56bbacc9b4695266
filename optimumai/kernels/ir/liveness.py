"""Which variables still matter at each branch and loop.

Assignments ignore the mask: they overwrite what idle threads held. Where paths meet again, the engine puts the
waiting threads' values back, and this analysis says which variables need that.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

from optimumai.kernels import ir
from optimumai.kernels.ir.analysis import names_in, operands_of, targets_of

Names = frozenset[str]


@dataclass(frozen=True)
class Jumps:
    """What is live where `break`, `continue` and `return` lead."""

    broken: Names = frozenset()
    continued: Names = frozenset()
    returned: Names = frozenset()


class Liveness:
    def __init__(self, body: ir.Block) -> None:
        self.after: dict[ir.Stmt, Names] = {}
        self.inside: dict[ir.Stmt, Names] = {}  # at the head of a loop, or at the start of an `else`
        self._used = cache(lambda statement: frozenset(names_in(*operands_of(statement))))
        self.at_entry = self._block(body, frozenset(), Jumps(), record=True)

    def _block(self, block: ir.Block, live: Names, jumps: Jumps, record: bool) -> Names:
        for statement in reversed(block):
            if record:
                self.after[statement] = live
            live = self._statement(statement, live, jumps, record) | self._used(statement)
        return live

    def _statement(self, statement: ir.Stmt, live: Names, jumps: Jumps, record: bool) -> Names:
        match statement:
            case ir.Break():
                return jumps.broken
            case ir.Continue():
                return jumps.continued
            case ir.Return():
                return jumps.returned
            case ir.Call():
                return self._block(statement.body, live, replace(jumps, returned=live), record)
            case ir.If():
                otherwise = self._block(statement.otherwise, live, jumps, record)
                if record:
                    self.inside[statement] = otherwise
                return otherwise | self._block(statement.then, live, jumps, record)
            case ir.While() | ir.For():
                return self._loop(statement, live, jumps, record)
        return live - {target.name for target in targets_of(statement)}

    def _loop(self, loop: ir.While | ir.For, live: Names, jumps: Jumps, record: bool) -> Names:
        # A second round exposes no name that the first does not, so one pass finds the head's set.
        head = self._block(loop.body, frozenset(), Jumps(live, frozenset(), jumps.returned), record=False)
        if isinstance(loop, ir.For):
            head = head - {loop.target.name} | live
        else:
            head |= self._used(loop)
            if not (isinstance(loop.condition, ir.Const) and loop.condition.value):
                head |= live
        if record:
            self.inside[loop] = head
            self._block(loop.body, head, Jumps(live, head, jumps.returned), record=True)
        return head
