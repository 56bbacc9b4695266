"""Mistakes in traced code, reported at the line that made them."""

from __future__ import annotations

import linecache

from optimumai.kernels.diagnostics.spans import file_name, users_line

LIBRARIES = ("numpy", "torch", "contextlib")  # whose frames lie between a user's code and ours


class GraphError(ValueError):
    """Tensor code that cannot be compiled. `.file` and `.line` are the caller's."""

    def __init__(self, message: str, hint: str = "") -> None:
        self.message, self.hint = message, hint
        self.file, self.line = users_line(*LIBRARIES)
        source = linecache.getline(self.file, self.line).strip()
        place = f"{file_name(self.file)}, line {self.line}"
        lines = [f"{message} ({place})", source and f"{self.line:>4} | {source}", hint]
        super().__init__("\n  ".join(filter(None, lines)))


class MissingMethod(GraphError, AttributeError):
    """A method of NumPy's arrays that has no operator. `hasattr` still answers False."""
