"""The four shapes of kernel: a thread for each element, a block for each row, tiled matmul and flash attention.

A template decides which thread does what. The `BodyWriter` fills in how an operand is loaded and a result finished.
Sizes are written into the source, and a bounds check is left out where the tiles fit exactly.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from optimumai.graph.generation.fusion import follow
from optimumai.graph.generation.writer import BodyWriter, number, type_name
from optimumai.graph.ir.index import Indices, unflatten, variable
from optimumai.graph.ir.nodes import Node, neutral, sources
from optimumai.kernels.geometry import MAX_STATIC_SHARED_BYTES, WARP_SIZE, cdiv

BLOCK, MAX_BLOCK = 256, 1024
MANY_ELEMENTS = 1 << 20  # from here on a thread takes four, to keep more loads in flight
TILE, TILE_WARPS = 32, 8
QUERIES = 16  # in a block of flash attention, a warp for each

COMBINE = {"sum": "{} + {}", "max": "np.maximum({}, {})", "min": "np.minimum({}, {})"}
WARP_REDUCE = '''
def warp_{op}(ctx, value):
    """The {op} over a warp, in every lane."""
    for distance in (16, 8, 4, 2, 1):
        value = {combined}
    return value
'''
BLOCK_REDUCE = '''
def block_{op}(ctx, value):
    """The {op} over a block, in every thread."""
    lane, warps = ctx.idx.lane_id, ctx.idx.block_size // 32
    partial = ctx.salloc(warps, {dtype})
    value = warp_{op}(ctx, value)
    if lane == 0:
        partial[ctx.idx.warp_id] = value
    ctx.syncthreads()
    value = partial[lane] if lane < warps else {neutral}
    ctx.syncthreads()  # so that another call may reuse the array
    return warp_{op}(ctx, value)
'''


class Outline(NamedTuple):
    summary: str
    grid: int
    block: int | tuple[int, int]
    helpers: tuple[str, ...] = ()


def write_body(w: BodyWriter) -> Outline:
    group = w.group
    if group.anchor is not None:
        return (tiled_matmul if group.anchor.kind == "contract" else flash_attention)(w, group.anchor)
    if any(node.detail == "block" or node.size != group.root.size for node in group.reductions):
        return block_per_row(w)
    return thread_per_element(w)


def _below(name: str, limit: int, step: int) -> str | bool:
    return limit % step != 0 and f"{name} < {limit}"


def _warp_reduce(op: str) -> str:
    return WARP_REDUCE.format(op=op, combined=COMBINE[op].format("value", "ctx.shfl_xor(value, distance)"))


def _accumulate(w: BodyWriter, node: Node, row: Indices, name: str, steps: str) -> str:
    """One thread's loop along a reduction's axis."""
    (source,) = node.inputs
    total = w.temporary(f"{type_name(node.dtype)}({neutral_text(node)})", node.origin.name)
    with w.block(f"for {name} in range({steps}):"):
        value = w.value(source, (*row, variable(name, source.shape[-1])))
        w.write(f"{total} = {COMBINE[node.op].format(total, value)}")
    return total


def neutral_text(node: Node) -> str:
    return number(neutral(node.op, node.dtype)).strip("()")


def thread_per_element(w: BodyWriter) -> Outline:
    size = w.group.root.size
    each = 4 if size >= MANY_ELEMENTS and not w.group.reductions else 1
    block = min(BLOCK, cdiv(size, WARP_SIZE) * WARP_SIZE)
    i = variable("i", size)

    def element(index: str) -> None:
        w.write(f"i = {index}")
        with w.guard(_below("i", size, block * each)):
            for node in w.group.reductions:
                length = node.inputs[0].shape[-1]
                w.held[node] = _accumulate(w, node, unflatten(i, node.shape), "k", str(length))
            w.store(unflatten(i, w.group.root.shape))

    if each == 1:
        element("ctx.idx.global_id")
    else:
        with w.block(f"for part in range({each}):"):
            element(f"(ctx.idx.block_id * {each} + part) * {block} + ctx.idx.thread_id")
    summary = "A thread for each element." if each == 1 else f"A thread for every {each} elements."
    return Outline(summary, cdiv(size, block * each), block)


def block_per_row(w: BodyWriter) -> Outline:
    root, first = w.group.root, w.group.reductions[0]
    rows, length = first.size, first.inputs[0].shape[-1]
    block = min(MAX_BLOCK, cdiv(length, WARP_SIZE) * WARP_SIZE)
    row, col = variable("row", rows), variable("col", length)
    fits, spare = length <= block, _below("tid", length, block)
    scope, helpers = "warp" if block == WARP_SIZE else "block", {}

    w.write("row, tid = ctx.idx.block_id, ctx.idx.thread_id")
    if fits:  # so the row is loaded once, and stays in registers
        column = f"min(tid, {length - 1})  # spare threads repeat the last column" if spare else "tid"
        w.write(f"col = {column}")
    for node in w.group.reductions:
        place = unflatten(row, node.shape)
        if fits:
            mine = w.value(node.inputs[0], (*place, col))
            mine += f" if {spare} else {neutral_text(node)}" if spare and node.op == "sum" else ""
        else:
            mine = _accumulate(w, node, place, "col", f"tid, {length}, {block}")
        w.held[node] = w.temporary(f"{scope}_{node.op}(ctx, {mine})", node.origin.name)
        helpers[node.op] = _warp_reduce(node.op)
        if scope == "block":
            text = BLOCK_REDUCE.format(op=node.op, dtype=type_name(node.dtype), neutral=neutral_text(node))
            helpers[f"block {node.op}"] = text

    if root.size == rows:
        with w.guard("tid == 0"):
            w.store(unflatten(row, root.shape))
    else:
        with w.guard(spare) if fits else w.block(f"for col in range(tid, {length}, {block}):"):
            w.store(unflatten(row * length + col, root.shape))
    return Outline(f"A block for each row of {length}.", rows, block, tuple(helpers.values()))


def _finish(w: BodyWriter, place: Indices, result: str) -> None:
    """The epilogue: take the anchor's element at `place` through to the stored node."""
    anchor, *rest = w.group.epilogue
    places = {anchor: place}
    for node in rest:
        places[node] = follow(node, places) or ()
    w.held[anchor] = w.temporary(result)
    w.store(places[w.group.root])


def _fill(w: BodyWriter, target: str, node: Node, place: Indices, *inside: str | bool) -> None:
    """One cell of a shared tile, which is zero beyond the operand's edges."""
    if not any(inside):
        w.assign(target, node, place)
        return
    w.write(f"cell = {number(neutral('sum', node.dtype))}")
    with w.guard(*inside):
        w.assign("cell", node, place)
    w.write(f"{target} = cell")


def _is_transposed(w: BodyWriter, node: Node) -> bool:
    """Whether it is a step down a column, and not along a row, that reaches the next cell in memory."""
    place = tuple(variable(f"axis{node_axis - len(node.shape)}", n) for node_axis, n in enumerate(node.shape))
    while node.inputs and not w.is_stored(node):
        node, place = node.inputs[0], sources(node, place)[0]
    fastest = next((index for index in reversed(place) if index.terms), None)
    return fastest is not None and fastest.uses("axis-2") and not fastest.uses("axis-1")


def tiled_matmul(w: BodyWriter, node: Node) -> Outline:
    a, b = node.inputs
    *batches, m, n = node.shape
    depth = a.shape[-1]
    patch = min(TILE // TILE_WARPS, cdiv(m, TILE_WARPS))  # rows for each thread
    height = patch * TILE_WARPS
    tiles = math.prod(batches), cdiv(m, height), cdiv(n, TILE)
    which, down, across = unflatten(variable("ctx.idx.block_id", math.prod(tiles)), tiles)
    batch = unflatten(variable("batch", tiles[0]), batches)
    row, col, k = variable("row", m), variable("col", n), variable("k", depth)
    in_rows, in_cols, in_depth = _below("row", m, height), _below("col", n, TILE), _below("k", depth, TILE)

    if tiles[0] > 1:
        w.write(f"batch = {which}")
    w.write(f"""
        top, left = {down * height}, {across * TILE}
        tx, ty = ctx.idx.thread.x, ctx.idx.thread.y
        tile_a = ctx.salloc(({height}, {TILE + 1}), {type_name(node.dtype)})  # + 1 spreads a column over the banks
        tile_b = ctx.salloc(({TILE}, {TILE + 1}), {type_name(node.dtype)})
        acc = [{type_name(node.dtype)}(0)] * {patch}  # this thread's results, {TILE_WARPS} rows apart
    """)
    with w.block(f"for start in range(0, {depth}, {TILE}):"):
        w.write("# Neighbouring threads load neighbouring cells, whichever way an operand lies in memory.")
        with w.block(f"for r in range(ty, {height}, {TILE_WARPS}):"):
            y, x = ("tx", "r") if height == TILE and _is_transposed(w, a) else ("r", "tx")
            w.write(f"row, k = top + {y}, start + {x}")
            _fill(w, f"tile_a[{y}, {x}]", a, (*batch, row, k), in_rows, in_depth)
        with w.block(f"for r in range(ty, {TILE}, {TILE_WARPS}):"):
            y, x = ("tx", "r") if _is_transposed(w, b) else ("r", "tx")
            w.write(f"k, col = start + {y}, left + {x}")
            _fill(w, f"tile_b[{y}, {x}]", b, (*batch, k, col), in_depth, in_cols)
        w.write(f"""
            ctx.syncthreads()  # the tiles are full
            for j in range({min(TILE, depth)}):
                b_value = tile_b[j, tx]
                for r in range({patch}):
                    acc[r] += tile_a[ty + r * {TILE_WARPS}, j] * b_value
            ctx.syncthreads()  # everyone has finished with them
        """)
    with w.block(f"for r in range({patch}):"):
        w.write(f"row, col = top + ty + r * {TILE_WARPS}, left + tx")
        with w.guard(in_rows, in_cols):
            _finish(w, (*batch, row, col), "acc[r]")
    summary = f"A block for each {height} x {TILE} tile of a ({m} x {depth}) @ ({depth} x {n}) product."
    return Outline(summary, math.prod(tiles), (TILE, TILE_WARPS))


def flash_fits(depth: int, width: int, dtype: np.dtype) -> bool:
    """Whether tiles of queries, keys and values fit in a block's shared memory."""
    return (QUERIES * depth + TILE * (depth | 1) + TILE * width) * dtype.itemsize <= MAX_STATIC_SHARED_BYTES


def flash_attention(w: BodyWriter, node: Node) -> Outline:
    q, k, v, *mask = node.inputs
    scale, causal = node.detail
    *batches, queries, width = node.shape
    keys, depth = k.shape[-2:]
    tiles = math.prod(batches), cdiv(queries, QUERIES)
    parts, dtype = cdiv(width, TILE), type_name(node.dtype)
    which, down = unflatten(variable("ctx.idx.block_id", math.prod(tiles)), tiles)
    batch = unflatten(variable("batch", tiles[0]), batches)
    row, key = variable("row", queries), variable("key", keys)
    in_rows, in_keys = _below("row", queries, QUERIES), _below("key", keys, TILE)
    in_width = _below("c", width, TILE)

    w.write(f"""
        batch, top = {which}, {down * QUERIES}
        lane, ty = ctx.idx.thread.x, ctx.idx.thread.y
        row = top + ty
        tile_q = ctx.salloc(({QUERIES}, {depth}), {dtype})
        tile_k = ctx.salloc(({TILE}, {depth | 1}), {dtype})  # an odd width spreads a column over the banks
        tile_v = ctx.salloc(({TILE}, {width}), {dtype})
    """)
    with w.block(f"for c in range(lane, {depth}, {TILE}):"):
        _fill(w, "tile_q[ty, c]", q, (*batch, row, variable("c", depth)), in_rows)
    w.write(f"""
        acc = [{dtype}(0)] * {parts}  # this lane's columns of the weighted sum of values
        peak, total = np.finfo({dtype}).min, {dtype}(0)  # the row's highest score, and its sum of weights
    """)
    with w.block(f"for start in range(0, {f'min({keys}, top + {QUERIES})' if causal else keys}, {TILE}):"):
        with w.block(f"for r in range(ty, {TILE}, {QUERIES}):"):
            w.write("key = start + r")
            for tile, operand, columns in (("tile_k", k, depth), ("tile_v", v, width)):
                with w.block(f"for c in range(lane, {columns}, {TILE}):"):
                    _fill(w, f"{tile}[r, c]", operand, (*batch, key, variable("c", columns)), in_keys)
        w.write("""
            ctx.syncthreads()  # the tiles are full
            key, score = start + lane, -math.inf  # a lane for each key
        """)
        with w.guard(in_rows, in_keys, causal and "key <= row"):
            w.write(f"score = sum(tile_q[ty, j] * tile_k[lane, j] for j in range({depth})) * {number(scale)}")
            for bias in mask:
                w.write(f"score += {w.value(bias, (*batch, row, key))}")
        w.write(f"""
            # The sums so far are relative to the old peak: bring them to the new one.
            new_peak = np.maximum(peak, warp_max(ctx, score))
            rescale, weights = math.exp(peak - new_peak), math.exp(score - new_peak)
            peak, total = new_peak, total * rescale + warp_sum(ctx, weights)
            for part in range({parts}):
                c = {f"min(part * {TILE} + lane, {width - 1})" if in_width else f"part * {TILE} + lane"}
                acc[part] *= rescale
                for j in range({min(TILE, keys)}):
                    acc[part] += ctx.shfl(weights, j) * tile_v[j, c]
            ctx.syncthreads()  # everyone has finished with the tiles
        """)
    with w.block(f"for part in range({parts}):"):
        w.write(f"c = part * {TILE} + lane")
        with w.guard(in_rows, in_width):
            _finish(w, (*batch, row, variable("c", width)), "acc[part] / total if total != 0 else total")
    summary = f"Flash attention: a warp for each query, {TILE} keys at a time. The scores are never stored."
    return Outline(summary, math.prod(tiles), (TILE, QUERIES), (_warp_reduce("max"), _warp_reduce("sum")))
