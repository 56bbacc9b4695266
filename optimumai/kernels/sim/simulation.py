"""One launch from start to end: pick an engine, watch it, and undo it if anything goes wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from optimumai.kernels import ir
from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.geometry import Geometry
from optimumai.kernels.sim import budget, limits, lockstep
from optimumai.kernels.sim.binding import BoundKernel
from optimumai.kernels.sim.checks import CHECKS
from optimumai.kernels.sim.counters.report import IOReport
from optimumai.kernels.sim.counters.tally import Counters
from optimumai.kernels.sim.faults import Handover, LookCloser, Stop, Waiting
from optimumai.kernels.sim.lockstep.deadlock import Standstill
from optimumai.kernels.sim.machine import EngineName, Machine, Observer, Settings
from optimumai.kernels.sim.memory.arguments import GlobalMemory, Snapshot

FEW_THREADS = 2048  # the per-thread engine finds a deadlock among this many at once


@dataclass(frozen=True, repr=False)
class Simulation:
    """A finished launch, sound or not."""

    program: BoundKernel
    geometry: Geometry
    settings: Settings
    engine: EngineName
    why: str
    findings: list[Finding]
    io_report: IOReport
    output: str  # what the kernel printed
    steps: int
    snapshot: Snapshot | None = field(default=None)

    @property
    def kernel(self) -> ir.Kernel | None:
        return self.program.kernel

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def replay(self, observers: Sequence[Observer] = (), **changes: Any) -> Simulation:
        """Run again on copies of the original arrays, with more observers or other `Settings`."""
        if self.snapshot is None:
            raise ValueError("a run of sampled blocks keeps no snapshot, so it cannot be replayed")
        copies = self.snapshot.copies()
        program = replace(
            self.program, hosts=[replace(host, data=copies[host.name]) for host in self.program.hosts]
        )
        changes.setdefault("progress", None)
        return simulate(program, self.geometry, replace(self.settings, **changes), observers)


def simulate(
    program: BoundKernel, geometry: Geometry, settings: Settings, observers: Sequence[Observer] = ()
) -> Simulation:
    """Run the program. If there is an error among the findings, the arrays are left as they were.

    A sample of blocks (`Settings.blocks`) is for scratch arrays: it takes no snapshot and undoes nothing.
    """
    memory = GlobalMemory(program.hosts)
    if program.kernel is not None:
        limits.check_launch(program.kernel, geometry)
    snapshot = None
    if settings.blocks is None:
        if (least := geometry.grid_size * geometry.block_size // budget.TICKS_PER_STEP) > settings.max_steps:
            raise KernelError([budget.too_large(None, least, settings.max_steps)])
        if (needed := memory.bytes_to_track()) > settings.max_bytes:
            raise KernelError([budget.too_much_memory(needed, settings.max_bytes)])
        snapshot = Snapshot(memory)
    undo = snapshot.restore if snapshot else lambda: None

    def attempt(
        engine: EngineName,
        why: str,
        first_blocks: Sequence[int] = (),
        shortcuts: bool = False,
        standstill: Standstill | None = None,
    ) -> Simulation:
        counters = Counters(approximate=engine == "threads")
        watching = [*(check() for check in CHECKS if settings.checks), counters, *observers]
        machine = Machine(
            program.kernel,
            program.dialect,
            geometry,
            settings,
            program.scalars | memory.arrays,
            watching + [standstill] if standstill else watching,
            shortcuts,
        )
        _run(machine, program, engine, first_blocks, standstill)
        findings = [*program.warnings, *machine.faults.findings()]
        steps = -(-machine.ticks // budget.TICKS_PER_STEP)
        return Simulation(
            program,
            geometry,
            settings,
            engine,
            why,
            findings,
            counters.report(),
            machine.printer.text(),
            steps,
            snapshot,
        )

    def in_lockstep(why: str) -> Simulation:
        try:
            try:
                return attempt("lockstep", why, shortcuts=True)
            except LookCloser:
                undo()
            return attempt("lockstep", why)
        except Waiting:
            blocks = geometry.grid_size if settings.blocks is None else len(settings.blocks)
            if blocks * geometry.block_size <= FEW_THREADS:
                raise
        undo()
        return attempt("lockstep", why, standstill=Standstill())

    def on_the_best_engine() -> Simulation:
        if program.kernel is None:
            return attempt("threads", program.why_python)
        if settings.engine == "threads":
            return attempt("threads", "it was asked for")
        try:
            return in_lockstep("it was asked for" if settings.engine else "it is the fastest")
        except Handover as handover:
            if settings.engine == "lockstep":
                raise _cannot_stay_in_lockstep(handover) from None
            why, first_blocks = handover.reason, handover.blocks
        undo()
        return attempt("threads", why, first_blocks)

    try:
        result = on_the_best_engine()
    except BaseException:
        undo()
        raise
    if result.failed:
        undo()
    return result


def _run(
    machine: Machine,
    program: BoundKernel,
    engine: EngineName,
    first_blocks: Sequence[int],
    standstill: Standstill | None,
) -> None:
    for observer in machine.observers:
        observer.begin(machine)
    try:
        with np.errstate(all="ignore"):
            if program.python is not None:
                program.python(machine)
            elif engine == "lockstep":
                lockstep.run(machine, standstill)
            else:
                from optimumai.kernels.sim import threads

                threads.run(machine, first_blocks)
    except Stop:
        pass
    finally:
        machine.observers = ()  # they hold the machine, and a cycle would keep their shadows and the arrays alive


def _cannot_stay_in_lockstep(handover: Handover) -> KernelError:
    message = f"the lockstep engine cannot run this launch: {handover.reason}"
    return KernelError(
        [Finding("unsupported", "error", message, "Leave out engine=, and the other engine takes over.")]
    )
