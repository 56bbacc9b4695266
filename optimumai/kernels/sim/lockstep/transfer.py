"""Moving values between threads and memory, for one pattern of access, with the garbage that travels along."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from optimumai.kernels.ir import INT64
from optimumai.kernels.sim.events import Access
from optimumai.kernels.sim.garbage import Garbage
from optimumai.kernels.sim.lanes import spread
from optimumai.kernels.sim.lazy import lazy
from optimumai.kernels.sim.lockstep.rows import Reader, Rows, Writer
from optimumai.kernels.sim.machine import Machine


class Transfer:
    def __init__(self, access: Access, machine: Machine, rows: Rows, all_alive: bool) -> None:
        self.access = access
        self._all_alive = all_alive  # every thread that takes no part has returned
        self.memory = access.memory
        self.listeners = machine.listeners(access)
        self.element_cells = access.site.dtype.itemsize // access.memory.cell_size
        self.checked = machine.settings.checks
        self._machine = machine
        self._rows = rows
        self._life = access.memory.life
        self._written_in_this_life: set[int] = set()

    @property
    def _written(self) -> set[int]:
        """The shifts at which no cell is unwritten."""
        if self._life != self.memory.life:
            self._life, self._written_in_this_life = self.memory.life, set()
        return self._written_in_this_life

    @lazy
    def read(self) -> Reader:
        memory, dtype = self.memory, self.access.site.dtype
        if self.element_cells == 1:
            flat = memory.raw.view(dtype)
            return self._rows.reader(_reader(self.access, flat), flat, self.access)
        slots = self.access.all_slots
        return lambda shift: memory.gather(dtype, shift, slots)

    @lazy
    def write(self) -> Writer:
        access, dtype = self.access, self.access.site.dtype
        if self.element_cells == 1:
            flat = self.memory.raw.view(dtype)
            return self._rows.writer(_writer(access, flat, self._all_alive), flat, access)
        return lambda shift, value: access.memory.scatter(
            shift, access.slots, access.lanes.pick(np.asarray(value, dtype))
        )

    def with_garbage(self, shift: int, value: Any) -> Any:
        """The loaded value, marked where it was never written or was stored as garbage."""
        memory = self.memory
        if not self.checked or (memory.origins is None and shift in self._written):
            return value
        origin = self.origins_at(shift)
        return Garbage(value, origin) if np.any(origin) else value

    def origins_at(self, shift: int) -> Any:
        access, memory, lanes = self.access, self.memory, self.access.lanes
        origin: Any = 0
        if memory.origins is not None:
            origin = self._any_cell(memory.origins, shift)
        if memory.unwritten is not None and shift not in self._written:
            missing = self._any_cell(memory.unwritten, shift)
            if lanes.bits is not None:
                missing = missing & lanes.bits
            if missing.any():
                here = self._machine.origins.of(
                    access.site.span, access.array, lanes.column, lanes.thread, access.all_cells + shift
                )
                return np.where(missing, here, origin)
        self._written.add(shift)
        return origin

    def _any_cell(self, shadow: np.ndarray, shift: int) -> Any:
        read = _reader(self.access, shadow)
        return reduce(np.maximum, [read(shift + k) for k in range(self.element_cells)])

    def note_store(self, shift: int, origin: Any) -> None:
        """The cells are written now, with garbage of this origin (None: sound values)."""
        access, memory = self.access, self.memory
        if origin is not None and memory.origins is None:
            memory.origins = np.zeros(memory.cells * memory.columns, np.int64)
        if memory.origins is not None:
            self._fill(memory.origins, shift, 0 if origin is None else origin)
        if memory.unwritten is not None and shift not in self._written:
            self._fill(memory.unwritten, shift, False)
            self._written.add(shift)
            if access.memory.space != "global" and not memory.unwritten.any():
                memory.unwritten = None

    def _fill(self, shadow: np.ndarray, shift: int, value: Any) -> None:
        write = _writer(self.access, shadow)
        for k in range(self.element_cells):
            write(shift + k, value)


def _reader(access: Access, flat: np.ndarray) -> Reader:
    """Whole rows where the index allows it: in shared memory a row is one cell of every block."""
    memory, lanes, cells = access.memory, access.lanes, access.cells
    columns = memory.columns
    if access.same_cells_in_every_block and columns > 1:
        table, rows = flat.reshape(-1, columns), cells[:, 0]
        if memory.space == "shared":
            return lambda shift: table[shift:].take(rows, 0, None, "clip")
        if len(rows) == 1:
            registers = table.reshape(-1, *lanes.shape)[rows[0] :]
            return lambda shift: registers[shift].copy()
    slots = access.all_slots
    if slots.size == 1:
        rest = flat[slots.item() :]
        return (
            (lambda shift: rest.item(shift * columns))
            if flat.dtype == INT64
            else lambda shift: rest[shift * columns]
        )
    return lambda shift: flat[shift * columns :].take(slots, None, None, "clip")


def _writer(access: Access, flat: np.ndarray, all_alive: bool = False) -> Writer:
    memory, lanes, cells = access.memory, access.lanes, access.cells
    columns = memory.columns
    if access.same_cells_in_every_block and columns > 1:
        table = flat.reshape(-1, columns)
        if memory.space == "shared" and lanes.same_in_every_block:
            threads = slice(None) if lanes.bits is None else lanes.rows
            rows = spread(cells, (lanes.shape[0], 1))[threads, 0]

            def write_rows(shift: int, value: Any) -> None:
                table[shift:][rows] = value[threads] if np.ndim(value) and len(value) > 1 else value

            return write_rows
        if memory.space == "local" and len(cells) == 1:
            registers, running = table.reshape(-1, *lanes.shape)[cells.item() :], lanes.bits
            if running is None or all_alive:
                return registers.__setitem__
            return lambda shift, value: np.copyto(registers[shift], value, where=running)
    slots, pick = access.slots, lanes.pick

    def scatter(shift: int, value: Any) -> None:
        flat[shift * columns :][slots] = pick(value)

    return scatter
