"""The options of `kernel[grid, block](...)`, whose syntax has no room for them, and who hears of each launch.

They belong to the process and not to a thread, because a script's own threads must launch under them too.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from optimumai.cuda.errors import KernelWarning
from optimumai.kernels.diagnostics.findings import KernelError
from optimumai.kernels.runtime.launch import Run
from optimumai.kernels.sim.machine import EngineName


class Launched(Protocol):
    """A `cuda.jit` kernel, as those who hear of its launches see it."""

    __name__: str
    py_func: Callable[..., object]
    definition: CodeType
    last_run: Run | None


Hook = Callable[[Launched, Run | KernelError], object]


@dataclass(frozen=True, eq=False)
class LaunchSettings:
    options: dict[str, Any] = field(default_factory=dict)  # keyword arguments of `launch`
    hooks: tuple[Hook, ...] = ()
    warn: bool = True


_nested = [LaunchSettings()]  # the innermost last
_last_run: Run | None = None
_warned: WeakKeyDictionary[CodeType, set[object]] = WeakKeyDictionary()


def current() -> LaunchSettings:
    return _nested[-1]


@contextmanager
def settings(
    *,
    checks: bool | None = None,
    max_steps: int | None = None,
    max_bytes: int | None = None,
    seed: int | None = None,
    engine: EngineName | None = None,
    warn: bool | None = None,
    on_launch: Hook | None = None,
) -> Iterator[None]:
    """Give `launch`'s options to every launch inside the block. What is left out stays as it was.

    `on_launch(kernel, outcome)` gets each `Run`, or each `KernelError` before it is raised.
    With `warn=False`, findings are not issued as Python warnings.
    """
    given = {"checks": checks, "max_steps": max_steps, "max_bytes": max_bytes, "seed": seed, "engine": engine}
    outer = current()
    session = LaunchSettings(
        outer.options | {name: value for name, value in given.items() if value is not None},
        (*outer.hooks, on_launch) if on_launch else outer.hooks,
        outer.warn if warn is None else warn,
    )
    _nested.append(session)
    try:
        yield
    finally:
        _nested.remove(session)


def last_run() -> Run:
    """The latest launch of any kernel, for its `.io_report`, `.findings`, `.estimate()` and `.to_html()`."""
    if _last_run is None:
        raise LookupError("there is no run to show: no kernel has been launched, or the last launch failed")
    return _last_run


def announce(kernel: Launched, outcome: Run | KernelError) -> None:
    global _last_run
    _last_run = kernel.last_run = None if isinstance(outcome, KernelError) else outcome
    for hook in current().hooks:
        hook(kernel, outcome)
    if current().warn and outcome.findings and not isinstance(outcome, KernelError):
        _warn_once_per_place(kernel.definition, outcome)


def _warn_once_per_place(code: CodeType, run: Run) -> None:
    # Keyed on the code, so that the kernels which one factory makes count as one.
    warned = _warned.setdefault(code, set())
    for finding in run.findings:
        if (place := (finding.kind, finding.file, finding.line)) not in warned:
            warnings.warn(KernelWarning(finding), stacklevel=4)  # the line that launched the kernel
            warned.add(place)
