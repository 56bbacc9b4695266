"""Where C should declare each variable: as late and as deep as Python's one scope per function allows."""

from __future__ import annotations

from collections import defaultdict

from optimumai.kernels import ir
from optimumai.kernels.backends.emit.program import LoweredProgram
from optimumai.kernels.ir.analysis import names_in, statements_in
from optimumai.kernels.ir.trees import mentions

Declared = dict[ir.Stmt, list[ir.Var | ir.ArrayVar]]


class Scopes:
    def __init__(self, program: LoweredProgram) -> None:
        nodes = ir.walk(*program.body)
        self._variables = {node.name: node for node in nodes if isinstance(node, ir.Var | ir.ArrayVar)}
        self.before: Declared = defaultdict(list)  # ahead of a statement
        self.inline: Declared = defaultdict(list)  # by the statement that first sets them
        self.zeroed: set[str] = set()  # on some path these are read before they are set
        elsewhere = set(mentions(*program.slots, *program.allocations))
        elsewhere |= {node.target.name for node in statements_in(program.body) if isinstance(node, ir.For)}
        self._place(program.body, self._variables.keys() - elsewhere)

    def _place(self, body: ir.Block, names: set[str]) -> None:
        # A name goes deeper unless this block uses it itself, or its value flows into an inner block.
        here: set[str] = set()
        for statement in body:
            here |= names_in(*statement.operands, *statement.effects.assigns)
            here.update(*(read_before_set(block)[0] for block in statement.effects.blocks))
        self.zeroed |= names & here & read_before_set(body)[0]
        waiting = names & here
        for statement in body:
            used = dict.fromkeys(mentions(statement))
            for name in [name for name in used if name in waiting]:
                first_set = not statement.effects.blocks and name not in names_in(*statement.operands)
                (self.inline if first_set else self.before)[statement].append(self._variables[name])
                waiting.remove(name)
            if deeper := (names - here) & used.keys():
                for block in statement.effects.blocks:
                    self._place(block, deeper)


def read_before_set(body: ir.Block) -> tuple[set[str], set[str]]:
    """The names that `body` may read before it sets them, and those that it always sets."""
    early: set[str] = set()
    always: set[str] = set()
    for statement in body:
        own = names_in(*statement.effects.assigns)
        inner = [read_before_set(block) for block in statement.effects.blocks]
        early |= names_in(*statement.operands).union(*(flow[0] - own for flow in inner)) - always
        always |= inner[0][1] & inner[1][1] if len(inner) == 2 else set() if inner else own
    return early, always
