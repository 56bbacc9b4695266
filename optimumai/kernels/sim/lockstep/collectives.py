"""What threads do together: barriers, fences, shuffles and votes.

When only some threads get to one of these, the rest may yet return, which is legal. The engine goes on, marks
them as skipped, and hands the launch over if one of them later touches memory or synchronises.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.geometry import WARP_SIZE
from optimumai.kernels.ir.intrinsics import FULL_MASK, SHUFFLES, VOTES, WIDTHS, BlockVote, source_lane
from optimumai.kernels.ir.ops import convert
from optimumai.kernels.sim import faults
from optimumai.kernels.sim.lanes import Lanes, spread, whole_warps
from optimumai.kernels.sim.lockstep.builder import Builder, Code, handles
from optimumai.kernels.sim.lockstep.deadlock import leave_behind
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.values import plain, split_garbage, with_origin

_LANE_SHIFTS = np.arange(WARP_SIZE, dtype=np.uint32)[:, None]


@handles(ir.Barrier)
def barrier(builder: Builder, node: ir.Barrier) -> Code:
    span, grid, memo = node.span, node.scope == "grid", builder.memo()
    predicate = builder.code(node.predicate) if node.predicate else None
    target = builder.slot_of(node.target) if node.target else None

    def arrive(frame: Frame, lanes: Lanes) -> np.ndarray:
        frame.refuse_skipped(lanes)
        waiting = lanes.active_columns | grid
        expected = frame.everyone.where(waiting[None, :])
        assert expected is not None
        if (missing := expected.without(lanes)) is not None:
            assert missing.bits is not None
            frame.machine.faults.add(faults.returned_before_barrier(span, missing.leader(), missing.count))
            frame.skip(missing.bits, span)
        return np.flatnonzero(waiting)

    def run(frame: Frame) -> None:
        if frame.stuck is not None:
            leave_behind(frame, frame.where(frame.stuck.any(axis=0, keepdims=True) | grid))
        if (lanes := frame.lanes) is None:
            return
        if predicate and target is not None and node.target and node.vote:
            votes = frame.sound(predicate(frame), "a branch", span)
            frame.values[target] = _block_vote(node.vote, lanes, votes).astype(node.target.type)
        last = frame.memo[memo]
        if last is None or last[0] is not lanes:
            last = lanes, arrive(frame, lanes)
            frame.memo[memo] = last
        for observe in frame.on_barrier:
            observe(span, lanes, last[1], grid)

    return run


def _block_vote(vote: BlockVote, lanes: Lanes, votes: Any) -> np.ndarray:
    def count(flags: Any) -> np.ndarray:
        flags = spread(flags if lanes.bits is None else flags & lanes.bits, lanes.shape)
        return np.count_nonzero(flags, axis=0, keepdims=True)

    return np.asarray(VOTES[vote](count(votes), count(True)))


@handles(ir.Fence)
def fence(builder: Builder, node: ir.Fence) -> Code:
    def run(frame: Frame) -> None:
        for observe in frame.machine.handlers("fence"):
            observe(node.span, frame.lanes, node.scope == "block")

    return run


def _by_warp(lanes: Lanes, value: Any) -> np.ndarray:
    value = np.atleast_2d(value)
    return whole_warps(spread(value, (lanes.shape[0], value.shape[1])), 0)


def _for_each_thread(lanes: Lanes, per_warp: np.ndarray) -> np.ndarray:
    return per_warp.astype(np.int64).repeat(WARP_SIZE, axis=0)[: lanes.shape[0]]


def _ballot(lanes: Lanes, flags: Any = True) -> np.ndarray:
    """For each thread, the mask of the lanes of its warp that are in `lanes` and flagged."""
    flags = _by_warp(lanes, flags if lanes.bits is None else flags & lanes.bits)
    return _for_each_thread(lanes, np.bitwise_or.reduce(flags.astype(np.uint32) << _LANE_SHIFTS, axis=1))


def _matching(lanes: Lanes, value: Any) -> np.ndarray:
    """For each thread, the mask of the lanes of its warp that hold the same bits."""
    warps = _by_warp(lanes, value)
    warps = warps.view(f"u{warps.itemsize}")
    masks = sum((warps == warps[:, lane : lane + 1]).astype(np.int64) << lane for lane in range(WARP_SIZE))
    return np.reshape(masks, (-1, warps.shape[2]))[: lanes.shape[0]]


def _meet(frame: Frame, node: ir.Warp, mask: Any) -> np.ndarray:
    """Check who is here against who is named. Returns, for each thread, the mask of lanes that are both."""
    lanes = frame.lanes
    frame.refuse_skipped(lanes)
    lane, here = lanes.thread % WARP_SIZE, _ballot(lanes)
    if strays := lanes.where(mask >> lane & 1 == 0):
        first = strays.first()
        stray = faults.outside_own_mask(
            node.span, strays.who(first), int(strays.pick(mask)[first]), strays.count
        )
        raise frame.machine.faults.stop(stray)
    if np.size(mask) > 1 and (confused := lanes.where((_matching(lanes, mask) ^ mask) & here != 0)):
        blocks = lanes.chunk.blocks[confused.active_columns].tolist()
        raise faults.Handover(f"lanes of one warp disagree about the mask on line {node.span.line}", blocks)
    if lanes.count < frame.alive.count:
        named = _by_warp(lanes, np.where(lanes.bits, mask & ~here, 0))
        frame.skip(_for_each_thread(lanes, np.bitwise_or.reduce(named, axis=1)) >> lane & 1 == 1, node.span)
    return np.asarray(mask & here)


@handles(ir.Warp)
def warp(builder: Builder, node: ir.Warp) -> Code:
    span, memo = node.span, builder.memo()
    value, lane, mask, width = (
        builder.code(part) if part else None for part in (node.value, node.lane, node.mask, node.width)
    )
    target = builder.slot_of(node.target) if node.target else None

    def integer(frame: Frame, code: Code | None, default: int) -> Any:
        return plain(frame.sound(code(frame), "an index", span)) if code else default

    def run(frame: Frame) -> None:
        named = integer(frame, mask, FULL_MASK) & FULL_MASK
        if frame.stuck is not None and node.kind != "activemask":
            leave_behind(frame, frame.where(_ballot(frame.everyone, frame.stuck) & named != 0))
        if (lanes := frame.lanes) is None:
            return
        if node.kind == "activemask":
            present = _ballot(lanes)
        elif (last := frame.memo[memo]) and last[0] is lanes and type(named) is int and last[1] == named:
            present = last[2]
        else:
            present = _meet(frame, node, named)
            frame.memo[memo] = (lanes, named, present) if type(named) is int else None
        if node.kind == "sync":
            for observe in frame.machine.handlers("warp_barrier"):
                observe(span, lanes, named)
            return
        operand = value(frame) if value else None
        if node.kind in SHUFFLES:
            result = _shuffle(
                frame, node, operand, integer(frame, lane, 0), integer(frame, width, WARP_SIZE), present
            )
        else:
            result = _vote(node, lanes, frame.sound(operand, "a branch", span), present)
        if target is not None:
            frame.values[target] = result

    return run


def _vote(node: ir.Warp, lanes: Lanes, value: Any, present: np.ndarray) -> Any:
    if node.kind == "match_any" and node.value:
        ayes = _matching(lanes, plain(value, node.value.type)) & present
    else:
        ayes = _ballot(lanes, value) & present if node.value else present
    result = np.asarray(VOTES[node.kind](ayes, present))
    return convert(result, result.dtype, node.target.type) if node.target else None


def _shuffle(
    frame: Frame, node: ir.Warp, operand: Any, distance: Any, width: Any, present: np.ndarray
) -> Any:
    assert node.value is not None
    lanes, dtype = frame.lanes, node.value.type
    if not (type(width) is int and width in WIDTHS) and (wrong := frame.where(~np.isin(width, WIDTHS))):
        first = wrong.first()
        raise frame.machine.faults.stop(
            faults.bad_width(node.span, int(wrong.pick(width)[first]), wrong.who(first))
        )
    own = lanes.thread % WARP_SIZE
    source = source_lane(node.kind, own, distance, width) % WARP_SIZE
    there = present >> source & 1 == 1
    threads = lanes.thread + (source - own) * there

    def fetch(value: Any) -> Any:
        if np.ndim(value) == 0 or len(value) == 1:
            return value
        if threads.shape[1] == 1:
            return value.take(threads[:, 0], axis=0)
        return np.take_along_axis(value, threads, axis=0)

    value, origin = split_garbage(operand)
    origin = fetch(origin)
    if frame.machine.settings.checks and lanes.where(~there):
        origin = np.where(
            there, origin, frame.machine.origins.of(node.span, None, lanes.column, lanes.thread, source)
        )
    value = fetch(plain(value, dtype))
    for observe in frame.machine.handlers("shuffle"):
        observe(node.span, lanes, threads, value)
    return with_origin(value, origin, dtype)
