"""Many atomic updates at once.

Updates that collide are applied in a seeded, shuffled order, and each gets the value from just before its own.
A tidy order would hide bugs: a compaction would come out sorted.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from optimumai.kernels.ir.intrinsics import AtomicOp
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.memory.allocations import Memory

LONG_QUEUE = 48  # longer queues are served one by one, and shorter ones all together, a turn at a time
LOOKAHEAD = 256
LEAP_STEPS = 5


def update(
    op: AtomicOp,
    memory: Memory,
    slots: np.ndarray,
    operands: list[np.ndarray],
    frame: Frame,
    want_old: bool,
) -> np.ndarray | None:
    dtype, count = operands[0].dtype, len(slots)
    if not want_old and isinstance(op.combine, np.ufunc) and dtype.itemsize == memory.cell_size:
        # Only rounding can show the order here.
        order = slice(None) if dtype.kind in "iu" else frame.rng().permutation(count)
        op.combine.at(memory.raw.view(dtype), slots[order], operands[0][order])
        return None
    shuffled = frame.rng().permutation(count)
    order = shuffled[np.sort(slots[shuffled] * count + np.arange(count)) % count]
    slots, operands = slots[order], [operand[order] for operand in operands]
    starts = np.flatnonzero(np.append(True, slots[1:] != slots[:-1]))
    lengths = np.diff(starts, append=count)
    current, seen = memory.gather(dtype, 0, slots[starts]), np.empty(count, dtype)
    for queue in np.flatnonzero(lengths > LONG_QUEUE):
        part = slice(starts[queue], starts[queue] + lengths[queue])
        current[queue] = _serve(
            frame, op, current[queue], [operand[part] for operand in operands], seen[part]
        )
    queues, turn = np.flatnonzero(lengths <= LONG_QUEUE), 0
    while len(queues):
        served = starts[queues] + turn
        seen[served] = current[queues]
        current[queues] = op.combine(current[queues], *(operand[served] for operand in operands))
        turn += 1
        queues = queues[lengths[queues] > turn]
    memory.scatter(0, slots[starts], current)
    old = np.empty(count, dtype)
    old[order] = seen
    return old


def _serve(frame: Frame, op: AtomicOp, value: Any, operands: list[np.ndarray], seen: np.ndarray) -> Any:
    """Apply one cell's updates in turn, filling `seen` with the old values. Returns the last new one."""
    if isinstance(op.combine, np.ufunc):
        running = op.combine.accumulate(np.append(value, operands[0]), dtype=seen.dtype)
        seen[:] = running[:-1]
        return running[-1]
    if op.name == "exch":
        seen[0], seen[1:] = value, operands[0][:-1]
        return operands[0][-1]
    position, bits = 0, f"V{seen.itemsize}"  # by value, a NaN would seem to change at every update
    while position < len(seen):
        # Most of a crowd's compare-and-swaps fail, so leap to the next update that changes the cell.
        ahead = [operand[position : position + LOOKAHEAD] for operand in operands]
        before = np.full(len(ahead[0]), value, seen.dtype)
        results = np.asarray(op.combine(before, *ahead), seen.dtype)
        changes = results.view(bits) != before.view(bits)
        leap = int(changes.argmax()) + 1 if changes.any() else len(results)
        seen[position : position + leap] = value
        frame.machine.charge(LEAP_STEPS, 0)
        value, position = results[leap - 1], position + leap
    return value
