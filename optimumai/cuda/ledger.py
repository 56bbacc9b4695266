"""What a whole program launched, a record for each kernel however often it ran."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.sim.counters.report import Counts

if TYPE_CHECKING:
    from optimumai.cuda.dispatcher import CUDADispatcher
    from optimumai.kernels.runtime.launch import Run

_COUNTS = [count.name for count in fields(Counts)]


@dataclass
class KernelRecord:
    name: str
    file: str
    line: int
    launches: int = 0
    failures: int = 0
    engines: Counter[str] = field(default_factory=Counter)
    totals: Counts = field(default_factory=Counts)  # of the launches that finished
    largest: Run | None = None  # the finished launch that took the most steps
    first_failed: Run | None = None  # None also when the failure came before any thread ran
    _findings: dict[Any, Finding] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        """One for each place, errors first: its first occurrence, with the count over all launches."""
        return sorted(self._findings.values(), key=lambda finding: finding.severity != "error")

    def add(self, outcome: Run | KernelError) -> None:
        self.launches += 1
        for finding in outcome.findings:
            self._merge(finding)
        if isinstance(outcome, KernelError):
            self.failures += 1
            self.first_failed = self.first_failed or outcome.run
            return
        self.engines[outcome.engine] += 1
        for name in _COUNTS:
            setattr(self.totals, name, getattr(self.totals, name) + getattr(outcome.io_report, name))
        if self.largest is None or _size(outcome) > _size(self.largest):
            self.largest = outcome

    def _merge(self, finding: Finding) -> None:
        other = finding.other and (finding.other.file, finding.other.line)
        # A finding about no thread in particular is told from its neighbours only by what it says.
        subject = finding.message if finding.thread is None else finding.array
        place = finding.kind, finding.severity, finding.file, finding.line, other, subject
        first = self._findings.get(place)
        if first is None:
            self._findings[place] = finding
        elif finding.thread is not None:
            self._findings[place] = replace(first, count=first.count + finding.count)


def _size(run: Run) -> tuple[int, int]:
    return run.steps, run.geometry.grid_size * run.geometry.block_size


class Ledger:
    """An `on_launch` hook. Its memory does not grow with the number of launches."""

    def __init__(self) -> None:
        self._records: dict[tuple[str, str, int], KernelRecord] = {}
        self._lock = threading.Lock()

    def __call__(self, kernel: CUDADispatcher, outcome: Run | KernelError) -> None:
        # By the place of its definition, so that the kernels which one factory makes count as one.
        code = kernel.definition
        key = kernel.__name__, code.co_filename, code.co_firstlineno
        with self._lock:
            if key not in self._records:
                self._records[key] = KernelRecord(*key)
            self._records[key].add(outcome)

    @property
    def kernels(self) -> list[KernelRecord]:
        """In the order of their first launch."""
        return list(self._records.values())

    @property
    def failed(self) -> bool:
        return any(record.failures for record in self._records.values())
