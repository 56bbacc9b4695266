"""The compiler's passes over finished code: dead instructions, unrolling, and the count of registers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from optimumai.kernels import ir
from optimumai.kernels.ir.analysis import statements_in
from optimumai.kernels.timing.compiler.instructions import Block, Instruction, Loop, blocks_in

SPARE_REGISTERS = 12  # for addresses, loads under way and the insides of math functions
LEAST_REGISTERS, MOST_REGISTERS = 16, 255
# Instructions in a loop's body, and how many rounds nvcc 13 puts together up to that size.
UNROLLING = ((12, 16), (32, 4), (64, 2))


def _instructions(body: Sequence[Block | Loop]) -> list[Instruction]:
    return [instruction for block in blocks_in(body) for instruction in block.instructions]


def keep_cells_in_registers(body: Sequence[Block | Loop]) -> None:
    """Drop a store that the next one overwrites. A loop that updates one cell loads it before and stores it after."""
    for position, item in enumerate(body):
        if isinstance(item, Block):
            _drop_overwritten(item)
            continue
        keep_cells_in_registers(item.body)
        inside = _instructions(item.body)
        if len(item.body) > 1 or not isinstance(block := item.body[0], Block):
            continue
        if any(each.kind in ("barrier", "fence", "atomic") for each in inside):
            continue
        before, after = (_nearest_block(part) for part in (body[:position][::-1], body[position + 1 :]))
        for store in (each for each in inside if each.kind == "store"):
            users = [it for it in inside if it.access and it.access.ordered and _same_region(it, store)]
            fixed = store.access and not any(term in inside for term, _ in store.access.base[1])
            if before and fixed and all(_same_cell(it, store) for it in users):
                block.instructions = [it for it in block.instructions if it not in users]
                before.instructions += [it for it in users if it.kind == "load" or not after]
                if after:
                    after.instructions.insert(0, store)


def _nearest_block(items: Sequence[Block | Loop]) -> Block | None:
    return items[0] if items and isinstance(items[0], Block) else None


def _same_region(a: Instruction, b: Instruction) -> bool:
    return bool(a.access and b.access and a.access.region == b.access.region)


def _same_cell(a: Instruction, b: Instruction) -> bool:
    cells = {(it.base, it.offset, it.size) if it and it.always else object() for it in (a.access, b.access)}
    return len(cells) == 1


def _drop_overwritten(block: Block) -> None:
    last: dict[str, Instruction] = {}  # by region, while nothing can have seen it
    dead = set()
    for each in block.instructions:
        if each.kind in ("barrier", "fence", "atomic"):
            last.clear()
        elif each.access and each.access.ordered:
            earlier = last.pop(each.access.region, None)
            if each.kind == "store":
                if earlier and _same_cell(earlier, each):
                    dead.add(earlier)
                last[each.access.region] = each
    block.instructions = [each for each in block.instructions if each not in dead]


def drop_unused(body: Sequence[Block | Loop]) -> None:
    waiting = [each for each in _instructions(body) if each.kind not in ("compute", "load")]
    needed = set(waiting)
    while waiting:
        new = set(waiting.pop().operands) - needed
        needed |= new
        waiting += new
    for block in blocks_in(body):
        block.instructions = [each for each in block.instructions if each in needed]


def unroll_factor(loop: Loop, rounds: float) -> int:
    """How many rounds run as one. Those that are left over run in smaller groups, which lowers the average."""
    node, inside = loop.node, _instructions(loop.body)
    leaves = any(isinstance(inner, ir.Break | ir.Return) for inner in statements_in(node.body))
    if isinstance(node, ir.While) or leaves or any(isinstance(item, Loop) for item in loop.body):
        return 1
    # The compiler counts a division or a square root as one instruction, and expands it later.
    size = sum(min(each.cost.slots, 1) if each.cost.branches else each.cost.slots for each in inside)
    size += sum(each.name == "part" for each in inside) - sum(  # and it merges loads only afterwards
        each.kind == "load" and each.access is not None and each.access.space != "global" for each in inside
    )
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


def registers_for(body: Sequence[Block | Loop]) -> int:
    """The most values that are alive at once. Sums of indices are cheap to work out again, and do not count."""
    order = {each: position for position, each in enumerate(_instructions(body))}
    last_use: dict[Instruction, int] = {}

    def visit(items: Sequence[Block | Loop], ends: list[tuple[int, int]]) -> None:
        for item in items:
            if isinstance(item, Loop):
                inside = [order[each] for each in _instructions(item.body)] or [0]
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
