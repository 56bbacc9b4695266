"""Loads, stores and atomics."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.sim.events import Site
from optimumai.kernels.sim.garbage import UNSET, Garbage
from optimumai.kernels.sim.lanes import Lanes
from optimumai.kernels.sim.lockstep import atomics
from optimumai.kernels.sim.lockstep.addressing import locator
from optimumai.kernels.sim.lockstep.builder import Builder, Code, handles
from optimumai.kernels.sim.lockstep.frame import Frame
from optimumai.kernels.sim.lockstep.transfer import Transfer
from optimumai.kernels.sim.lockstep.values import Choice, Index, choose, plain, split_garbage, with_origin

QUEUEING_STEPS = 100  # for the old values, colliding atomics must be put in order


def zero_of(dtype: np.dtype) -> Any:
    return 0 if dtype == ir.INT64 else np.zeros((), dtype)[()]


def unset_value(kind: np.dtype | ir.ArrayType, checked: bool) -> Any:
    if isinstance(kind, ir.ArrayType):
        return Choice({})
    return Garbage(zero_of(kind), UNSET) if checked else zero_of(kind)


def _loaded(frame: Frame, transfer: Transfer, shift: int, value: Any) -> Any:
    """Mark garbage, and give threads that were out of bounds a zero."""
    access = transfer.access
    if transfer.memory.unwritten is not None or transfer.memory.origins is not None:
        value = transfer.with_garbage(shift, value)
    if access.lanes is not frame.lanes:
        assert access.lanes.bits is not None
        value = choose(access.lanes.bits, value, zero_of(access.site.dtype), access.site.dtype)
    return value


@handles(ir.Load)
def load(builder: Builder, node: ir.Load) -> Code:
    locate = locator(builder, node.element, Site(node.element.span, "load", node.type, node=node))

    def run(frame: Frame) -> Any:
        transfer, shift = locate(frame)
        if transfer is None:
            return zero_of(node.type)
        value = transfer.read(shift)
        for listen in transfer.listeners:
            listen(shift, value)
        memory = transfer.memory
        if memory.unwritten is None and memory.origins is None and transfer.access.lanes is frame.lanes:
            return value
        return _loaded(frame, transfer, shift, value)

    return run


@handles(ir.VectorLoad)
def vector_load(builder: Builder, node: ir.VectorLoad) -> Code:
    dtype, slots = node.element.array.type.dtype, [builder.slot_of(target) for target in node.targets]
    locate = locator(builder, node.element, Site(node.element.span, "load", dtype, len(slots), node))

    def run(frame: Frame) -> None:
        transfer, shift = locate(frame)
        values = [zero_of(dtype)] * len(slots)
        if transfer is not None:
            shifts = [shift + k * transfer.element_cells for k in range(len(slots))]
            bare = tuple(map(transfer.read, shifts))
            for listen in transfer.listeners:
                listen(shift, bare)
            values = [_loaded(frame, transfer, *pair) for pair in zip(shifts, bare, strict=True)]
        for slot, value in zip(slots, values, strict=True):
            frame.values[slot] = value

    return run


def _put(frame: Frame, transfer: Transfer, shift: int, value: Any) -> Any:
    """Store one element for each thread, and return it bare."""
    memory, site, origin = transfer.memory, transfer.access.site, None
    if type(value) is Index:
        value = plain(value, site.dtype)
    elif type(value) is Garbage:
        if memory.space == "global":
            value = _sound(frame, transfer.access.lanes, value, site)
        else:
            value, origin = value.value, value.origin if frame.where(value.origin != 0) else None
    transfer.write(shift, value)
    if origin is not None or memory.unwritten is not None or memory.origins is not None:
        transfer.note_store(shift, origin)
    return value


def _sound(frame: Frame, lanes: Lanes, value: Any, site: Site) -> Any:
    running, frame.lanes = frame.lanes, lanes
    value = frame.sound(value, "a global store", site.span)
    frame.lanes = running
    return value


@handles(ir.Store)
def store(builder: Builder, node: ir.Store) -> Code:
    source = builder.code(node.value)
    locate = locator(
        builder, node.element, Site(node.element.span, "store", node.element.array.type.dtype, node=node)
    )

    def run(frame: Frame) -> None:
        value = source(frame)
        transfer, shift = locate(frame)
        if transfer is not None:
            value = _put(frame, transfer, shift, value)
            for listen in transfer.listeners:
                listen(shift, value)

    return run


@handles(ir.VectorStore)
def vector_store(builder: Builder, node: ir.VectorStore) -> Code:
    dtype, sources = node.element.array.type.dtype, [builder.code(value) for value in node.values]
    locate = locator(builder, node.element, Site(node.element.span, "store", dtype, len(sources), node))

    def run(frame: Frame) -> None:
        values = [source(frame) for source in sources]
        transfer, shift = locate(frame)
        if transfer is not None:
            bare = tuple(
                _put(frame, transfer, shift + k * transfer.element_cells, v) for k, v in enumerate(values)
            )
            for listen in transfer.listeners:
                listen(shift, bare)

    return run


@handles(ir.Atomic)
def atomic(builder: Builder, node: ir.Atomic) -> Code:
    dtype, sources = node.element.array.type.dtype, [builder.code(operand) for operand in node.arguments]
    site = Site(node.element.span, "atomic", dtype, node=node)
    locate = locator(builder, node.element, site)
    target = (
        builder.slot_of(node.target)
        if node.target and node.target.name in builder.liveness.after[node]
        else None
    )

    def run(frame: Frame) -> None:
        values, origins = zip(*(split_garbage(source(frame)) for source in sources), strict=True)
        transfer, shift = locate(frame)
        result = zero_of(dtype)
        if transfer is not None:
            access, lanes = transfer.access, transfer.access.lanes
            old_origin = _follow_garbage(
                frame, transfer, shift, reduce(np.maximum, origins), node.op.name == "exch"
            )
            operands = [lanes.pick(np.asarray(plain(value, dtype), dtype)) for value in values]
            slots = access.slots + shift * access.memory.columns
            old = atomics.update(node.op, access.memory, slots, operands, frame, target is not None)
            if old is not None:
                frame.charge(QUEUEING_STEPS)
                result = np.zeros(lanes.shape, dtype)
                result.put(lanes.positions, old)
            for listen in transfer.listeners:
                listen(shift, None if old is None else result)
            result = with_origin(result, old_origin, dtype)
        if target is not None:
            frame.values[target] = result

    return run


@handles(ir.Forget)
def forget(builder: Builder, node: ir.Forget) -> Code:
    variable, slot = node.variable, builder.slot_of(node.variable)

    def unset(frame: Frame) -> None:
        frame.values[slot] = unset_value(variable.type, frame.machine.settings.checks)

    def renew(frame: Frame) -> None:
        memory, lanes = frame.arrays[variable.name].memory, frame.lanes
        if frame.machine.settings.checks:
            frame.charge(memory.cells // 8)
            everyone = lanes is frame.everyone
            memory.forget(slice(None) if everyone else lanes.threads * frame.chunk.shape[1] + lanes.columns)

    return renew if node.contents else unset


def _follow_garbage(frame: Frame, transfer: Transfer, shift: int, origin: Any, replaces: bool) -> Any:
    """An atomic mixes its operand into the cell, so garbage in either spoils it. Returns the old value's origin."""
    memory, access = transfer.memory, transfer.access
    if memory.unwritten is None and memory.origins is None and not np.any(origin):
        return 0
    old_origin = transfer.origins_at(shift) if transfer.checked else 0
    origin = origin if replaces else np.maximum(origin, old_origin)
    spoiled = access.lanes.pick(origin)
    transfer.note_store(shift, 0 if memory.space != "global" and spoiled.any() else None)
    if spoiled.any():
        if memory.origins is None:
            _sound(frame, access.lanes, Garbage(0, origin), access.site)
        else:
            np.maximum.at(memory.origins, access.slots + shift * memory.columns, spoiled)
    return old_origin if replaces or memory.space != "global" else 0
