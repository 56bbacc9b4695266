"""Mistakes in traced code, reported at the line that made them."""

from __future__ import annotations

import linecache
import sys

from optimumai.kernels.diagnostics.spans import file_name

_LIBRARIES = ("optimumai", "numpy", "torch", "contextlib")


class GraphError(ValueError):
    """Tensor code that cannot be compiled. `.file` and `.line` are the caller's."""

    def __init__(self, message: str, hint: str = "") -> None:
        self.message, self.hint = message, hint
        self.file, self.line = users_line()
        source = linecache.getline(self.file, self.line).strip()
        place = f"{file_name(self.file)}, line {self.line}"
        lines = [f"{message} ({place})", source and f"{self.line:>4} | {source}", hint]
        super().__init__("\n  ".join(filter(None, lines)))


class MissingMethod(GraphError, AttributeError):
    """A method of NumPy's arrays that has no operator. `hasattr` still answers False."""


def users_line() -> tuple[str, int]:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
