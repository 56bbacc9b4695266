"""The `race` check: two threads touch one cell, one writes, not both atomically, and nothing orders them.

Between two synchronisations the order of accesses does not matter, so they are only logged, and judged together
when the next one comes. Most logs are cleared by a glance (`_plainly_sound` for shared memory, `Claims` for
global); the rest go through the shadows. Local memory, and arrays that the kernel never writes, cannot race.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from optimumai.kernels.diagnostics.findings import Finding
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.geometry import WARP_SIZE
from optimumai.kernels.ir.analysis import facts_of
from optimumai.kernels.ir.intrinsics import Ints
from optimumai.kernels.sim.checks.claims import Claims
from optimumai.kernels.sim.checks.clock import SITE_BITS, Clock
from optimumai.kernels.sim.checks.fences import Fences
from optimumai.kernels.sim.checks.race_report import Party, RaceSite, Remark, race
from optimumai.kernels.sim.checks.shadow import MAX_BATCH, Batch, History
from optimumai.kernels.sim.events import Access, Listener, Moved
from optimumai.kernels.sim.faults import LookCloser
from optimumai.kernels.sim.lanes import Chunk, Lanes, spread
from optimumai.kernels.sim.machine import Machine, Observer
from optimumai.kernels.sim.memory.allocations import Memory

MAX_LOGGED = 1 << 20  # values that the logs may keep alive
MIN_CLAIMED_CELLS = 2048  # below this, shadows are as cheap
MAX_LAYERED_SLOTS = 1 << 20
JUDGING_STEPS, FENCED_ATOMIC_STEPS = 50, 8  # the slow paths pay, so that a runaway loop still ends soon


class Stored:
    """What one access has stored at one shift: a value for each element of a vector, else just one."""

    def __init__(self, values: Moved) -> None:
        self.values = values if isinstance(values, tuple) else (values,)
        self.wavered: Ints = False  # flags the threads that stored another value here before

    def again(self, values: Moved) -> None:
        """The same threads store to the same cells: no new rivals, but perhaps another value."""
        earlier, self.values = self.values, values if isinstance(values, tuple) else (values,)
        for before, now in zip(earlier, self.values, strict=True):
            self.wavered = self.wavered | (before != now)


Log = dict[Access, dict[int, Stored | None]]  # by shift; None where no values are needed


class Races(Observer):
    def begin(self, machine: Machine) -> None:
        self._machine = machine
        self._clock = Clock(machine.geometry)
        self._fences = Fences(self._clock)
        self._histories: dict[Memory, History] = {}
        self._claims: dict[Memory, Claims] = {}
        self._sites: dict[RaceSite, int] = {}
        self._layered = machine.kernel is None or facts_of(machine.kernel).syncs_part_of_a_warp

    def begin_chunk(self, chunk: Chunk) -> None:
        self._clock.begin_chunk(chunk)
        self._fences.begin_chunk(chunk)
        self._all_columns = np.ones(chunk.shape[1], np.bool_)
        self._logs: dict[Memory, Log] = defaultdict(dict)
        self._logged = 0
        for claims in self._claims.values():
            claims.forget_threads()
        self._in_shadow: dict[Memory, np.ndarray] = {}  # blocks with accesses recorded since their barrier
        self._sound_logs: set[Hashable] = set()
        self._histories = {memory: it for memory, it in self._histories.items() if memory.space == "global"}

    def access(self, access: Access) -> Listener | None:
        memory, kind = access.memory, access.site.kind
        if memory.space == "local" or not memory.mutable:
            return None
        log, bits = self._logs[memory], access.lanes.bits
        weight = 256 + access.cells.size + (0 if bits is None else bits.size)

        def note(shift: int, values: Moved) -> None:
            shifts = log.get(access)
            if shifts is None:
                shifts = log[access] = {}
                self._logged += weight
            if shift not in shifts:
                keep = kind == "store" and memory not in self._claims  # claims never need the values
                shifts[shift] = Stored(values) if keep else None
                self._logged += 16 + keep * access.lanes.width
                if self._logged > MAX_LOGGED:
                    self._settle()
            elif stored := shifts[shift]:
                stored.again(values)

        def note_atomic(shift: int, values: Moved) -> None:
            if self._fences.seen:
                self._settle()  # what came before must not profit from this atomic
                self._machine.charge(FENCED_ATOMIC_STEPS * access.lanes.count, 0)
                self._fences.atomic(access, shift)
            note(shift, values)

        return note_atomic if kind == "atomic" else note

    def barrier(self, span: Span, lanes: Lanes, columns: np.ndarray, grid: bool) -> None:
        passing = self._all_columns
        if len(columns) < len(passing):
            passing = np.zeros_like(passing)
            passing[columns] = True
        self._settle(passing)
        for in_shadow in self._in_shadow.values():
            in_shadow[columns] = False
        self._clock.barrier(columns, grid)

    def warp_barrier(self, span: Span, lanes: Lanes, masks: Ints) -> None:
        self._settle()
        self._machine.charge(JUDGING_STEPS * self._clock.warp_barrier(lanes, masks), lanes.count // 8)

    def fence(self, span: Span, lanes: Lanes, block_only: bool) -> None:
        self._settle()
        self._fences.fence(lanes, block_only)

    def end_chunk(self) -> None:
        self._settle(self._all_columns)
        machine = self._machine
        last = machine.blocks_done + len(self._all_columns) >= len(machine.blocks) or machine.faults.has_error
        if last and not all(claims.hold() for claims in self._claims.values()):
            raise LookCloser

    def _settle(self, passing: np.ndarray | None = None) -> None:
        """Judge the logs. `passing` flags the blocks that are at a barrier, or at their end."""
        for memory, log in self._logs.items():
            shared = memory.space == "shared"
            if log and not (self._may_drop(memory, log, passing) if shared else self._unshared(memory, log)):
                for access, shifts in log.items():
                    self._judge(access, shifts)
            log.clear()
        self._logged = 0

    def _unshared(self, memory: Memory, log: Log) -> bool:
        if memory in self._histories or not self._machine.shortcuts or memory.cells < MIN_CLAIMED_CELLS:
            return False
        earlier = self._claims.pop(memory, None)
        claims = earlier or Claims(memory.cells)
        if claims.admit(log):
            self._claims[memory] = claims
        elif earlier:
            raise LookCloser
        return memory in self._claims

    def _may_drop(self, memory: Memory, log: Log, passing: np.ndarray | None) -> bool:
        """A sound log that holds all of a block's accesses between two barriers can never matter again."""
        if passing is None or (memory in self._in_shadow and (self._in_shadow[memory] & passing).any()):
            return False
        if passing is not self._all_columns and any((a.lanes.active_columns & ~passing).any() for a in log):
            return False
        if {access.site.kind for access in log} in ({"load"}, {"atomic"}):
            return True
        key = tuple((access, *shifts) for access, shifts in log.items())
        if key not in self._sound_logs:
            if not _plainly_sound(memory, log):
                return False
            if len(self._sound_logs) > 16:
                self._sound_logs.clear()
            self._sound_logs.add(key)
        return True

    def _judge(self, access: Access, shifts: dict[int, Stored | None]) -> None:
        memory, lanes, site = access.memory, access.lanes, access.site
        number = self._sites.setdefault(RaceSite(site.span, site.kind, access.array), len(self._sites))
        if number >> SITE_BITS or self._clock.now > self._clock.last_time:
            message = "this launch has more memory accesses or barriers than the race check can tell apart"
            raise self._machine.faults.stop(Finding.at(site.span, "limit", message, "Use a smaller launch."))
        if memory.space == "shared":
            self._in_shadow[memory] = self._in_shadow.get(memory, False) | lanes.active_columns
        history, stamps, every = self._history(memory), self._clock.stamps(lanes, number), list(shifts)
        rounds = max(1, MAX_BATCH // lanes.count)
        for start in range(0, len(every), rounds):
            some = every[start : start + rounds]
            offsets = np.array([shift + k for shift in some for k in range(access.width)]) * memory.columns
            batch = Batch(lanes, access.slots + offsets[:, None], stamps)
            self._machine.charge(JUDGING_STEPS, batch.slots.size * (2 + history.layers) // 2)
            same_value = None
            if site.kind == "store":
                stores = [stored for shift in some if (stored := shifts[shift])]
                rivals, same_value = history.store(batch, self._clock, *_bits_of(access, stores))
            else:
                rivals = history.touch(site.kind, batch, self._clock)
            for found in rivals:
                self._report_unless_fenced(access, batch, found, None if same_value is None else "contended")
            if same_value is not None:
                self._report(access, batch, same_value, "same value")

    def _history(self, memory: Memory) -> History:
        if memory not in self._histories:
            layers = WARP_SIZE if self._layered and memory.slots <= MAX_LAYERED_SLOTS else 1
            self._histories[memory] = History(memory.slots, memory.bits, layers)
        return self._histories[memory]

    def _report_unless_fenced(
        self, access: Access, batch: Batch, rivals: np.ndarray, remark: Remark | None
    ) -> None:
        if self._fences.seen:
            racing = rivals != 0
            readers = spread(batch.lanes.chunk.blocks[batch.lanes.columns], rivals.shape)[racing]
            fenced = np.zeros_like(rivals)
            pairs = zip(rivals[racing].tolist(), readers.tolist(), strict=True)
            fenced[racing] = [stamp * self._fences.publishes(stamp, reader) for stamp, reader in pairs]
            self._report(access, batch, fenced, "fenced")
            rivals = rivals - fenced
        self._report(access, batch, rivals, remark)

    def _report(self, access: Access, batch: Batch, rivals: np.ndarray, remark: Remark | None) -> None:
        """One finding for each site that these accesses race with."""
        lanes, memory, places = batch.lanes, access.memory, list(self._sites)
        sites = np.where(rivals != 0, rivals & (1 << SITE_BITS) - 1, -1)
        while (site := sites.max()) >= 0:
            racing = sites == site
            sites[racing] = -1
            round_ = int(racing.any(axis=1).argmax())
            position = lanes.first(racing[round_])
            block, thread, _, _ = self._clock.unpack(int(rivals[round_, position]))
            second = Party(RaceSite(access.site.span, access.site.kind, access.array), *lanes.who(position))
            cell = int(batch.slots[round_, position]) // memory.columns
            count = max(1, int(np.count_nonzero(racing)) * access.site.elements // access.width)
            first = Party(places[site], block, thread)
            self._machine.faults.add(race(first, second, cell, count, remark, self._machine.dialect))


def _bits_of(access: Access, stores: list[Stored]) -> tuple[np.ndarray, np.ndarray | None]:
    """The bits that each thread stored in each cell, and whether it had stored others there before."""
    lanes, wavered = access.lanes, None
    picked = (lanes.pick(np.asarray(value, access.site.dtype)) for it in stores for value in it.values)
    rows = [values.view(access.memory.bits).reshape(lanes.count, -1).T for values in picked]
    if any(it.wavered is not False for it in stores):
        wavered = np.stack([lanes.pick(it.wavered) for it in stores]).repeat(access.width, axis=0)
    return rows[0] if len(rows) == 1 else np.concatenate(rows), wavered


def _plainly_sound(memory: Memory, log: Log) -> bool:
    """True if every cell that is written is touched by one thread alone. One look serves all blocks."""
    if not all(access.same_cells_in_every_block for access in log):
        return False
    owners = np.full(memory.cells, -1)
    touches = []
    for access, shifts in log.items():
        threads = access.lanes.rows
        offsets = np.array([shift + k for shift in shifts for k in range(access.width)])
        cells = offsets[:, None] + access.cells_by_row
        touches.append((cells, threads))
        if access.site.kind != "load":
            owners[cells] = threads
    return not any((((owner := owners[cells]) != threads) & (owner >= 0)).any() for cells, threads in touches)
