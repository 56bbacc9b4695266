"""`--html`: the picture of a run or a result as a file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from optimumai.cli.console import errors, show

if TYPE_CHECKING:
    from optimumai.kernels.grading.feedback.result import Result
    from optimumai.kernels.runtime.launch import Run


def save_page(subject: Run | Result | None, path: Path) -> None:
    """It is announced on stderr, which leaves stdout to --json."""
    if subject is None:
        show("", Text(f"{path} was not written, because the kernel did not get to run."), to=errors)
    else:
        subject.to_html(path)
        show("", Text(f"Saved {path}. Open it in a browser."), to=errors)
