"""One kernel on one case. A learner's mistake ends up in the `Trial`; a backend's raises."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import optimumai
from optimumai.kernels.diagnostics.findings import Finding, KernelError
from optimumai.kernels.diagnostics.spans import Span
from optimumai.kernels.geometry import Geometry
from optimumai.kernels.grading.tasks.cases import Case
from optimumai.kernels.grading.tasks.compare import Comparison
from optimumai.kernels.grading.tasks.formula import Formula, evaluate
from optimumai.kernels.grading.tasks.statement import how_to_get
from optimumai.kernels.runtime.launch import launch

if TYPE_CHECKING:
    from optimumai.kernels.runtime.launch import Run

MAX_BYTES = 256 << 20
_LIMIT_HINT = "Check that every loop can end, that the threads share the work, and that the grid fits."
_CUDA_WORDS = re.compile(r"^[^#]*\bcuda\.")
_CTX_WORDS = re.compile(r"""^[^#]*\b(ctx\.|inp\[["'])""")


@dataclass(frozen=True, eq=False)
class Trial:
    case: Case
    comparison: Comparison | None = None  # None after an error finding
    findings: tuple[Finding, ...] = ()
    grid: Any = None
    block: Any = None
    run: Run | None = field(default=None, repr=False)  # on the simulator
    output: str = ""
    backend: str = "sim"

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def passed(self) -> bool:
        return self.comparison is not None and self.comparison.passed

    @property
    def fault(self) -> str | None:
        """The broad way in which it failed, which shrinking preserves."""
        if self.comparison is None:
            return self.errors[0].kind
        return None if self.passed else "input_changed" if self.comparison.is_input else "mismatch"


Runner = Callable[[Case], Trial]


@dataclass(frozen=True)
class Submission:
    """A kernel with its launch. `grid` and `block` are None, values, or functions of `(inp, out)`."""

    kernel: Any
    grid: Any = None
    block: Any = None
    max_steps: int | None = None
    max_bytes: int | None = None
    takes_dict: bool = True  # a ctx kernel is called as (ctx, inp, out), and not with each input in turn

    def simulate(self, case: Case) -> Trial:
        trial = Trial(case)
        try:
            _refuse_if_configured(self.kernel)
            grid, block = self._launch(case)
            trial = replace(trial, grid=grid, block=block)
            inp, out = case.arrays()
            run = launch(
                self.kernel,
                grid,
                block,
                self._arguments(inp, out),
                seed=case.seed,
                max_steps=self.max_steps or case.task.max_steps,
                max_bytes=self.max_bytes or MAX_BYTES,
                strict=True,
                echo=False,
            )
        except KernelError as error:
            findings = [replace(f, hint=self._hint(f, case) or f.hint) for f in error.findings]
            return replace(trial, findings=tuple(findings), run=error.run, output=error.output)
        return replace(
            trial, comparison=case.compare(inp, out), findings=tuple(run.findings), run=run, output=run.output
        )

    def on_gpu(self, simulated: Trial, backend: str) -> Trial:
        """Repeat a trial on a GPU, unless the simulator found it unsafe."""
        if not simulated.passed:
            return simulated
        inp, out = simulated.case.arrays()
        try:
            run = launch(
                self.kernel, simulated.grid, simulated.block, self._arguments(inp, out), backend, echo=False
            )
        except KernelError as error:
            return replace(simulated, comparison=None, findings=tuple(error.findings), backend=backend)
        return replace(simulated, comparison=simulated.case.compare(inp, out), backend=run.engine)

    def _hint(self, finding: Finding, case: Case) -> str:
        """A better remedy than launch can give, since it knows nothing of the task."""
        if finding.kind == "limit":
            return _LIMIT_HINT  # a learner cannot raise a challenge's budget
        if finding.thread is None and (mixed := self._mixed_dialects(finding.source, case)):
            return mixed
        if finding.code == "undefined_name":
            return how_to_get(case.task, str(finding.details["name"]), self._gets_dict)
        return ""

    def _mixed_dialects(self, line: str, case: Case) -> str:
        """For a line that was refused, and that is written in the other dialect."""
        header = f"({', '.join(case.task.inputs)}, out)"
        if self._dialect == "ctx" and _CUDA_WORDS.search(line):
            return f"A kernel that uses `cuda` needs `@cuda.jit` above it, and takes {header}."
        if self._dialect != "ctx" and _CTX_WORDS.search(line):
            return f"A `@cuda.jit` kernel has no ctx and no inp. It takes {header}, and uses `cuda`."
        return ""

    @property
    def _dialect(self) -> str:
        return getattr(self.kernel, "dialect", "ctx")

    @property
    def _gets_dict(self) -> bool:
        return self.takes_dict and self._dialect == "ctx"

    def _arguments(self, inp: dict[str, Any], out: np.ndarray) -> tuple[Any, ...]:
        return (inp, out) if self._gets_dict else (*inp.values(), out)

    def _launch(self, case: Case) -> tuple[Any, Any]:
        if self.block is None or isinstance(self.block, Formula):
            block = evaluate(self.block or case.task.block, case.names)
        else:
            block = _dimensions("block", self.block, case)
        if self.grid is None or isinstance(self.grid, Formula):
            grid = case.grid_for(block, self.grid)
        else:
            grid = _dimensions("grid", self.grid, case)
        Geometry.of(grid, block)
        return grid, block


def _refuse_if_configured(kernel: Any) -> None:
    """`kernel[grid, block]` is a Numba user's habit, but the grader launches each case itself."""
    owner = getattr(kernel.func, "__self__", None) if isinstance(kernel, partial) else None
    if getattr(owner, "dialect", None) == "cuda":
        hint = "Pass the kernel alone. To choose its launch, add grid=... and block=..."
        raise KernelError([Finding.at(None, "type_error", "this kernel already has its [grid, block]", hint)])


def _dimensions(name: str, given: Any, case: Case) -> Any:
    function = getattr(given, "evaluate", given)  # a function that was read from text is interpreted
    if not callable(function):
        return given
    # It sees shapes but no data, or it could work out the answer on the host.
    inp = {
        key: np.broadcast_to(np.zeros((), value.dtype), value.shape)
        if isinstance(value, np.ndarray)
        else value
        for key, value in case.operands.items()
    }
    out = inp.pop("out")
    with learners_code(
        f"the {name} function",
        "invalid_launch",
        f"It is called as {name}(inp, out), and can use their shapes.",
    ):
        return function(inp, out)


def on_host(solve: Callable[[dict[str, Any], np.ndarray], object], backend: str) -> Runner:
    """Trials of a host function that fills `out`, such as one that launches Triton kernels."""

    def run(case: Case) -> Trial:
        _ = case.expected  # first, so that a wrongly declared shape is not blamed on the function
        inp, out = case.arrays()
        try:
            with learners_code("the function", "type_error"):
                solve(inp, out)
        except KernelError as error:
            return Trial(case, findings=tuple(error.findings), backend=backend)
        return Trial(case, case.compare(inp, out), backend=backend)

    return run


@contextmanager
def learners_code(what: str, kind: Any, hint: str = "") -> Iterator[None]:
    """Turn an exception in a learner's host code into a finding at their own line."""
    try:
        yield
    except KernelError:
        raise
    except Exception as error:
        from optimumai.kernels.backends.errors import BackendError

        if isinstance(error, BackendError):
            raise
        package = os.path.dirname(optimumai.__file__) + os.sep
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if not f.filename.startswith(package) and "contextlib" not in f.filename]
        span = Span(theirs[0].filename, theirs[0].lineno or 0, text=theirs[0].line or "") if theirs else None
        raise KernelError(
            [Finding.at(span, kind, f"{what} raised {type(error).__name__}: {error}", hint)]
        ) from None
