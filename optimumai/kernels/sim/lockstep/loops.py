"""Loops. Threads that leave early wait at the end; when few are left, they are packed and go on alone."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.ir.analysis import escaping_jumps, statements_in, steering_of
from optimumai.kernels.sim import budget, faults
from optimumai.kernels.sim.garbage import Garbage
from optimumai.kernels.sim.lanes import Lanes
from optimumai.kernels.sim.lockstep.branches import meeting_at_the_end
from optimumai.kernels.sim.lockstep.builder import Builder, Code, handles
from optimumai.kernels.sim.lockstep.expressions import ID_PREFIX, splitter
from optimumai.kernels.sim.lockstep.frame import Frame, Join, Slots
from optimumai.kernels.sim.lockstep.values import add, as_index, bounds, plain, rearranged
from optimumai.kernels.sim.lockstep.watchdog import EARLY_LOOKS, ROUNDS_BETWEEN_LOOKS, Watchdog

PACK_MIN_WIDTH = 1024  # below this, NumPy's fixed cost per call matters more than idle lanes
PACK_AFTER_WASTE = 2.5  # packing costs about as much as this many wasted rounds


def _body(builder: Builder, node: ir.While | ir.For) -> Code:
    body = builder.block(node.body)
    if "continue" not in escaping_jumps(node.body):
        return body
    return meeting_at_the_end(body, "continued", builder.assigned(node.body, builder.liveness.inside[node]))


def _until_all_leave(
    builder: Builder,
    node: ir.While | ir.For,
    test: Code,
    body: Code,
    hidden: Slots = (),
    watchdog: Callable[[Frame], Watchdog] | None = None,
) -> Code:
    """The general loop. `hidden` are the slots, beside variables, that the test and the body use."""
    split, span = splitter(builder), node.span
    merged = builder.assigned((node,), builder.liveness.after[node])
    may_pack = not any(statement.effects.meets for statement in statements_in(node.body))
    accesses = (statement.effects.access for statement in statements_in(node.body))
    early = EARLY_LOOKS * any(access and access.kind == "atomic" for access in accesses)

    @cache
    def needed() -> Slots:
        ids = {ID_PREFIX + each.name for each in ir.walk(node) if isinstance(each, ir.Id)}
        used = {each.name for each in ir.walk(node) if isinstance(each, ir.Var | ir.ArrayVar)}
        return builder.typed_slots(ids | used & builder.liveness.inside[node]) + hidden

    def rounds(frame: Frame) -> None:
        machine, outer, waste, dog = frame.machine, frame.broken, 0.0, None
        end = frame.broken = Join(merged, frame.lanes)
        for number in count(1):
            lanes, condition = frame.lanes, test(frame)
            if type(condition) is Garbage:
                condition = frame.sound(condition, "a branch", span)
            frame.lanes, leaving = split(frame, condition)
            if frame.lanes is None:
                frame.lanes = leaving
                break
            if leaving is not None:
                for observe in frame.on_branch:
                    observe(span, lanes, frame.lanes, leaving)
                end.park(frame, leaving)
            body(frame)
            if (lanes := frame.lanes) is None:
                break
            machine.check_budget(span)
            if watchdog and (number % ROUNDS_BETWEEN_LOOKS == 0 or number <= early):
                (dog := dog or watchdog(frame)).look(frame)
                if frame.lanes is None:
                    break
            if may_pack and lanes.bits is not None and lanes.bits.size == lanes.width >= PACK_MIN_WIDTH:
                waste += 1 - lanes.count / lanes.width
                if waste > PACK_AFTER_WASTE and 3 * lanes.count <= 2 * lanes.width and not frame.standstill:
                    _run_packed(frame, rounds, needed(), merged)
                    break
        end.resume(frame)
        frame.broken = outer

    return rounds


def _run_packed(frame: Frame, rounds: Code, needed: Slots, results: Slots) -> None:
    """Finish the loop on values that hold only the running threads, then put the results back in place."""
    lanes, values = frame.lanes, frame.values

    def unpack(packed: np.ndarray) -> np.ndarray:
        whole = np.zeros(lanes.shape, packed.dtype)
        whole.put(lanes.positions, packed)
        return whole

    def in_place(part: Lanes | None) -> Lanes | None:
        return part and (lanes if part.bits is None else lanes.where(unpack(part.bits)))

    frame.values = [None] * len(values)
    for slot, dtype in needed:
        frame.values[slot] = rearranged(values[slot], dtype, lambda whole: lanes.pick(whole)[:, None])
    alive, helpers_end = frame.alive, frame.returned
    frame.alive = frame.lanes = packed = lanes.chunk.packed(lanes.threads, lanes.columns)
    frame.returned = returned = helpers_end and Join(helpers_end.slots, packed)
    rounds(frame)
    finished = frame.values
    if returned and (leaving := in_place(returned.lanes)):
        frame.values = list(values)
        for (slot, dtype), value in zip(returned.slots, returned.values, strict=True):
            frame.values[slot] = values[slot] if value is None else rearranged(value, dtype, unpack)
        helpers_end.park(frame, leaving)
    for slot, dtype in results:
        values[slot] = rearranged(finished[slot], dtype, unpack)
    ended = in_place(packed.without(frame.alive) if frame.alive else packed)
    frame.alive, frame.returned = alive.without(ended) if ended else alive, helpers_end
    frame.lanes, frame.values = in_place(frame.lanes), values


@handles(ir.While)
def while_loop(builder: Builder, node: ir.While) -> Code:
    with builder.within(in_loop=True):
        announce, condition, memo = builder.announce([node]), builder.code(node.condition), builder.memo()

        def watchdog(frame: Frame) -> Watchdog:
            if frame.memo[memo] is None:
                steering = steering_of(node, builder.facts, lambda root: frame.arrays[root].memory)
                memories = [m for m in {frame.arrays[root].memory for root in steering.roots} if m.mutable]
                lone = not memories and not steering.collective
                frame.memo[memo] = builder.typed_slots(steering.variables), memories, lone
            return Watchdog(node.span, *frame.memo[memo])

        def test(frame: Frame) -> Any:
            announce(frame)
            return condition(frame)

        return _until_all_leave(builder, node, test, _body(builder, node), watchdog=watchdog)


@handles(ir.For)
def for_loop(builder: Builder, node: ir.For) -> Code:
    span, target = node.span, builder.slot_of(node.target)
    limits = [builder.code(part) for part in (node.start, node.stop, node.step)]
    hidden = tuple((builder.slot(f"#{builder.memo()}", ir.INT64), ir.INT64) for _ in range(3))
    counter, stop, step = (slot for slot, _ in hidden)
    with builder.within(in_loop=True):
        body = _body(builder, node)

        def test(frame: Frame) -> Any:
            frame.charge(4)
            return _in_range(frame.values[counter], frame.values[stop], frame.values[step])

        def advance(frame: Frame) -> None:
            values = frame.values
            values[target] = values[counter]
            values[counter] = add(values[counter], values[step])
            body(frame)

        general = _until_all_leave(builder, node, test, advance, hidden)
    runs_in_full = escaping_jumps(node.body) <= {"continue"}
    least_steps = max(1, budget.work_of(s for s in node.body[:1]).steps)

    def run(frame: Frame) -> None:
        first, last, stride = (frame.sound(limit(frame), "a branch", span) for limit in limits)
        if (type(stride) is not int or stride == 0) and (stuck := frame.where(plain(stride) == 0)):
            raise frame.machine.faults.stop(faults.zero_step(span, stuck.leader()))
        if not (runs_in_full and type(first) is int and type(last) is int and type(stride) is int):
            if type(first) is np.ndarray:
                first = as_index(first, frame.chunk)
            frame.values[counter], frame.values[stop], frame.values[step] = first, last, stride
            general(frame)
            return
        machine, values, toll = frame.machine, frame.values, budget.TICKS_PER_STEP + frame.lanes.width
        needed = machine.ticks + (last - first) // stride * least_steps * toll
        if needed > machine.max_ticks and not machine.faults.has_error:
            raise machine.faults.stop(
                budget.too_large(span, needed // budget.TICKS_PER_STEP, machine.settings.max_steps)
            )
        for values[target] in range(first, last, stride):  # noqa: B020
            body(frame)
            if frame.lanes is None:
                return
            machine.ticks += budget.TICKS_PER_STEP
            if machine.ticks > machine.max_ticks or machine.faults.has_error:
                machine.check_budget(span)

    return run


def _in_range(counter: Any, stop: Any, step: Any) -> Any:
    if type(step) is not int:
        return np.where(plain(step) > 0, plain(counter) < plain(stop), plain(counter) > plain(stop))
    small, large = (counter, stop) if step > 0 else (stop, counter)
    if type(small) is not np.ndarray and type(large) is not np.ndarray:
        (small_low, small_high), (large_low, large_high) = bounds(small), bounds(large)
        if small_high < large_low or small_low >= large_high:
            return small_high < large_low
    return plain(small) < plain(large)
