"""Which variables still matter at each branch and loop.

Assignments ignore the mask: they overwrite what idle threads held. Where paths meet again, the engine puts the
waiting threads' values back, and this analysis says which variables need that.
"""

from __future__ import annotations

from functools import cache

from optimumai.kernels import ir
from optimumai.kernels.ir.analysis import names_in
from optimumai.kernels.ir.nodes import Jump

Names = frozenset[str]
Jumps = dict[Jump, Names]  # what is live where each kind of jump leads


class Liveness:
    def __init__(self, body: ir.Block) -> None:
        self.after: dict[ir.Stmt, Names] = {}
        self.inside: dict[ir.Stmt, Names] = {}  # at the head of a loop, or at the start of an `else`
        self._used = cache(lambda statement: frozenset(names_in(*statement.operands)))
        self.at_entry = self._block(body, frozenset(), {"return": frozenset()}, record=True)

    def _block(self, block: ir.Block, live: Names, jumps: Jumps, record: bool) -> Names:
        for statement in reversed(block):
            if record:
                self.after[statement] = live
            live = self._statement(statement, live, jumps, record) | self._used(statement)
        return live

    def _statement(self, statement: ir.Stmt, live: Names, jumps: Jumps, record: bool) -> Names:
        if jump := statement.effects.jump:
            return jumps[jump]
        match statement:
            case ir.Call():
                return self._block(statement.body, live, jumps | {"return": live}, record)
            case ir.If():
                otherwise = self._block(statement.otherwise, live, jumps, record)
                if record:
                    self.inside[statement] = otherwise
                return otherwise | self._block(statement.then, live, jumps, record)
            case ir.While() | ir.For():
                return self._loop(statement, live, jumps, record)
        if statement.effects.blocks:
            raise ir.UnknownNode("the liveness analysis", type(statement))
        return live - {target.name for target in statement.effects.assigns}

    def _loop(self, loop: ir.While | ir.For, live: Names, jumps: Jumps, record: bool) -> Names:
        # A second round exposes no name that the first does not, so one pass finds the head's set.
        exits: Jumps = jumps | {"break": live, "continue": frozenset()}
        head = self._block(loop.body, frozenset(), exits, record=False)
        if isinstance(loop, ir.For):
            head = head - {loop.target.name} | live
        else:
            head |= self._used(loop)
            if not (isinstance(loop.condition, ir.Const) and loop.condition.value):
                head |= live
        if record:
            self.inside[loop] = head
            self._block(loop.body, head, exits | {"continue": head}, record=True)
        return head
