"""The compiler's passes over finished code: dead instructions, unrolling, and the count of registers."""

from __future__ import annotations

from itertools import accumulate

from optimumai.kernels import ir
from optimumai.kernels.ir.analysis import statements_in
from optimumai.kernels.timing.compiler import instructions as isa
from optimumai.kernels.timing.compiler.instructions import BasicBlock, Instruction, MachineLoop

SPARE_REGISTERS = 12  # for addresses, loads under way and the insides of math functions
LEAST_REGISTERS, MOST_REGISTERS = 16, 255
# Instructions in a loop's body, and how many rounds nvcc 13 puts together up to that size.
UNROLLING = ((12, 16), (32, 4), (64, 2))
_PUBLISHING = ("barrier", "fence", "atomic")  # another thread may then see the stores so far


def keep_cells_in_registers(body: isa.Body) -> None:
    """Drop a store that the next one overwrites. A loop that updates one cell loads it before and stores it after."""
    for position, item in enumerate(body):
        if isinstance(item, BasicBlock):
            _drop_overwritten(item)
            continue
        keep_cells_in_registers(item.body)
        inside = isa.instructions_in(item.body)
        block, *others = item.body
        if others or not isinstance(block, BasicBlock) or any(each.kind in _PUBLISHING for each in inside):
            continue
        before, after = (_nearest_block(part) for part in (body[:position][::-1], body[position + 1 :]))
        for store in (each for each in inside if each.kind == "store"):
            users = [it for it in inside if it.access and it.access.ordered and _same_region(it, store)]
            fixed = store.access and not any(term in inside for term, _ in store.access.terms)
            if before and fixed and all(_same_cell(it, store) for it in users):
                block.instructions = [it for it in block.instructions if it not in users]
                before.instructions += [it for it in users if it.kind == "load" or not after]
                if after:
                    after.instructions.insert(0, store)


def _nearest_block(items: isa.Body) -> BasicBlock | None:
    return items[0] if items and isinstance(items[0], BasicBlock) else None


def _same_region(a: Instruction, b: Instruction) -> bool:
    return bool(a.access and b.access and a.access.region == b.access.region)


def _same_cell(a: Instruction, b: Instruction) -> bool:
    cells = {(it.base, it.offset, it.size) if it and it.always else object() for it in (a.access, b.access)}
    return len(cells) == 1


def _drop_overwritten(block: BasicBlock) -> None:
    last: dict[str, Instruction] = {}  # by region, while nothing can have seen it
    dead = set()
    for each in block.instructions:
        if each.kind in _PUBLISHING:
            last.clear()
        elif each.access and each.access.ordered:
            earlier = last.pop(each.access.region, None)
            if each.kind == "store":
                if earlier and _same_cell(earlier, each):
                    dead.add(earlier)
                last[each.access.region] = each
    block.instructions = [each for each in block.instructions if each not in dead]


def drop_unused(body: isa.Body) -> None:
    waiting = [each for each in isa.instructions_in(body) if each.kind not in ("compute", "load")]
    needed = set(waiting)
    while waiting:
        new = set(waiting.pop().operands) - needed
        needed |= new
        waiting += new
    for block in isa.blocks_in(body):
        block.instructions = [each for each in block.instructions if each in needed]


def unroll_factor(loop: MachineLoop, rounds: float) -> int:
    """How many rounds run as one. Those that are left over run in smaller groups, which lowers the average."""
    node, inside = loop.node, isa.instructions_in(loop.body)
    leaves = any(inner.effects.jump in ("break", "return") for inner in statements_in(node.body))
    if isinstance(node, ir.While) or leaves or any(isinstance(item, MachineLoop) for item in loop.body):
        return 1
    # The compiler counts a division or a square root as one instruction, and expands it later.
    size = sum(min(each.cost.slots, 1) if each.cost.branches else each.cost.slots for each in inside)
    merged = [it for it in inside if it.kind == "load" and it.access and it.access.space != "global"]
    size += sum(each.name == "part" for each in inside) - len(merged)  # and it merges loads only afterwards
    most = next((factor for limit, factor in UNROLLING if size <= limit), 1)
    kinds = {each.kind for each in inside}
    irregular = any(each.cost.logic and each.name != "test" and not each.loaded for each in inside)
    if irregular or {"load", "store"} <= kinds or "atomic" in kinds or not isinstance(node.step, ir.Const):
        most = min(most, 4)
    if "atomic" in kinds and not isinstance(node.step, ir.Const):
        most = 1
    left, groups = max(1, round(rounds)), 0
    for factor in (16, 8, 4, 2 if most == 2 else 1, 1):
        if factor <= most:
            groups, left = groups + left // factor, left % factor
    average = max(1, rounds) / groups
    return 4 * round(average / 4) if average > 3.4 else round(average)


def registers_for(body: isa.Body) -> int:
    """The most values that are alive at once. Sums of indices are cheap to work out again, and do not count."""
    order = {each: position for position, each in enumerate(isa.instructions_in(body))}
    last_use: dict[Instruction, int] = {}

    def visit(items: isa.Body, ends: list[tuple[int, int]]) -> None:
        for item in items:
            if isinstance(item, MachineLoop):
                inside = [order[each] for each in isa.instructions_in(item.body)] or [0]
                visit(item.body, [*ends, (inside[0], inside[-1])])
                continue
            for user in item.instructions:
                for used in user.operands:
                    # A value from before a loop is needed in every round.
                    until = next((end for start, end in ends if order[used] < start), order[user])
                    until = order[user] if user.name == "carried" else until
                    last_use[used] = max(last_use.get(used, 0), until)

    visit(body, [])
    changes = [0] * (len(order) + 1)
    for value, until in last_use.items():
        if (value.loaded or value.name == "carried") and until > order[value]:
            width = 2 if value.cost.float64 or value.wide else 1
            changes[order[value]] += width
            changes[until] -= width
    return min(MOST_REGISTERS, max(LEAST_REGISTERS, SPARE_REGISTERS + max(accumulate(changes))))
