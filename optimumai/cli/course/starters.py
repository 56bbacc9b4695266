"""The file that a learner starts from: the task as a comment, and then the starter."""

from __future__ import annotations

import re
import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optimumai.kernels.grading.challenges.challenge import Challenge

WIDTH = 78
_CODE = re.compile("`[^`]*`")
_GLUE = "\0"  # stands for a space at which a line may not break


def in_dialect(text: str, dialect: str) -> str:
    """A prompt or a hint, with its code as the learner would write it."""
    from optimumai.kernels.grading.challenges.translate import prose_to_cuda

    return prose_to_cuda(text) if dialect == "cuda" else text


def source_of(challenge: Challenge, program: str, dialect: str) -> str:
    return (challenge.in_cuda(program) if dialect == "cuda" else challenge.programs[program]).source


def starter_file(challenge: Challenge, dialect: str) -> str:
    lines = [challenge.title, "", *_wrapped(in_dialect(challenge.prompt, dialect))]
    comment = "\n".join(f"# {line}".rstrip() for line in lines)
    starter = source_of(challenge, "starter", dialect)
    return comment + ("\n\n\n" if starter.startswith("def ") else "\n\n") + starter


def is_untouched(challenge: Challenge, source: str, dialect: str) -> bool:
    return source.split() == starter_file(challenge, dialect).split()


def _wrapped(markdown: str) -> list[str]:
    lines, in_code = [], False
    for line in markdown.splitlines():
        if line.startswith("```"):
            in_code = not in_code
        elif in_code or not line:
            lines.append(f"    {line}")
        else:
            hang = "  " if line.startswith("- ") else ""
            glued = _CODE.sub(_unbreakable, line)
            wrapped = textwrap.wrap(
                glued, WIDTH, subsequent_indent=hang, break_on_hyphens=False, break_long_words=False
            )
            lines += [part.replace(_GLUE, " ") for part in wrapped]
    return lines


def _unbreakable(code: re.Match[str]) -> str:
    """A formula stays on one line, if it can fit with an indent and the punctuation around it."""
    return code[0].replace(" ", _GLUE) if len(code[0]) <= WIDTH - 4 else code[0]
