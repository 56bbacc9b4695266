"""Better hints for the findings that mean something particular to a user of `kernel[grid, block](...)`."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from optimumai.kernels.diagnostics.findings import Finding

GENERATOR = os.path.join(os.path.dirname(__file__), "random.py")
STATES = (
    "Each thread needs a generator of its own: make as many states as the launch has threads, "
    "with create_xoroshiro128p_states, and pass each thread's own id as the index."
)
_BUDGET = re.compile(r"pass (?:a larger )?(max_steps|max_bytes)(?:=([\d_]+))? to launch")


def adapted(finding: Finding) -> Finding:
    if finding.file == GENERATOR and finding.kind in ("out_of_bounds", "race", "uninitialized"):
        return replace(finding, hint=STATES)
    if finding.kind == "limit":
        return replace(finding, hint=_BUDGET.sub(_how_to_raise, finding.hint))
    return finding


def _how_to_raise(advice: re.Match[str]) -> str:
    """This user never calls `launch`."""
    budget, size = advice[1], advice[2] or "N"
    option = f"--{budget.replace('_', '-')} {size.replace('_', '')}"
    return f"raise the budget with `optimumai run {option}` or `with cuda.settings({budget}={size}):`"
