"""A lesson's sections about real GPUs: the estimate for one that is named, and times on one that is here."""

from __future__ import annotations

from collections.abc import Iterator

import click
from rich.text import Text

from optimumai.cli.lesson.model import Lesson, Section
from optimumai.kernels import backends


def check_request(gpu: str | None, compare: bool) -> None:
    """Refuse now what would otherwise fail at the end of the lesson."""
    if gpu is not None:
        from optimumai.kernels import timing

        try:
            timing.gpu_named(gpu)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--gpu") from None
    if compare:
        backends.require("gpu")


def sections(lesson: Lesson, gpu: str | None, compare: bool) -> Iterator[Section]:
    if gpu is not None:
        yield _estimate(lesson, gpu)
    if compare or backends.gpu_present():
        from optimumai.cli.lesson.on_gpu import lesson_section

        yield lesson_section(lesson, compare)


def _estimate(lesson: Lesson, gpu: str) -> Section:
    estimate = lesson.run().run.estimate(gpu=gpu)
    return Section("The estimated time", (Text(str(estimate)),), estimate.to_dict())
