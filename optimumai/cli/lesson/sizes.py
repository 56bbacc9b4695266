"""From --size and --set to a challenge's sizes and constants, refusing what cannot work."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress

from optimumai.cli.lesson.model import Lesson
from optimumai.kernels.grading.challenges.challenge import Challenge
from optimumai.kernels.grading.errors import ChallengeError, check_choice
from optimumai.kernels.grading.tasks.formula import evaluate
from optimumai.kernels.grading.tasks.specification import Size, Specification

MAX_ELEMENTS = 1 << 26  # in all the arrays; checking the answer keeps several float64 copies of them


def with_constants(challenge: Challenge, constants: Mapping[str, int]) -> Challenge:
    for name in constants:
        if name not in challenge.constants:
            others = " or ".join(f"--set {key}={value}" for key, value in challenge.constants.items())
            advice = f"Its own are set as in {others}." if others else "It has no constants."
            raise ChallengeError(f"{challenge.name} has no constant {name}. {advice}")
    return challenge.variant(**constants) if constants else challenge


def resize(lesson: Lesson, choices: Iterable[tuple[str, int]]) -> None:
    """A choice with no name sets the main sizes; a named one wins over it."""
    task = lesson.challenge.task
    for name, value in sorted(choices, key=lambda choice: bool(choice[0])):
        for each in [name] if name else main_sizes(lesson):
            check_choice("size", each, task.sizes)
            _check_size(each, value, task.sizes[each])
            lesson.sizes[each] = value
    described = task.recipe(**lesson.sizes).describe_sizes()
    if not task.allows(lesson.sizes):
        raise ChallengeError(f"{task.name} needs {task.require}, which does not hold at {described}")
    if (elements := _elements(task, lesson.sizes)) > MAX_ELEMENTS:
        limit = f"a lesson's limit is {MAX_ELEMENTS:,}"
        raise ChallengeError(f"at {described} the arrays have {elements:,} elements; {limit}")


def make_room(lesson: Lesson, fixed: Iterable[str]) -> None:
    """Where a size's limit is a constant, such as the length of a local array, raise it to fit."""
    for name, table in lesson.challenge.entry.manifest["task"]["sizes"].items():
        limit, constants = table.get("max"), lesson.challenge.constants
        if limit in constants and limit not in fixed and lesson.sizes[name] > constants[limit]:
            lesson.challenge = lesson.challenge.variant(**{limit: lesson.sizes[name]})


def main_sizes(lesson: Lesson) -> list[str]:
    """Those that lesson.py names, or else the long ones: a filter's width, say, stays as it is."""
    if "MAIN_SIZES" in lesson.extras:
        return list(lesson.extras["MAIN_SIZES"])
    largest = {name: size.allowed[-1] for name, size in lesson.challenge.task.sizes.items()}
    return [name for name, most in largest.items() if 2 * most >= max(largest.values())]


def past_the_grader(lesson: Lesson) -> list[str]:
    """The limits of the challenge that these sizes exceed. Its kernels may or may not depend on them."""
    limits = {name: size.allowed[-1] for name, size in lesson.challenge.task.sizes.items()}
    return [f"{name} up to {most:,}" for name, most in limits.items() if lesson.sizes[name] > most]


def _check_size(name: str, value: int, size: Size) -> None:
    allowed = size.allowed
    if not isinstance(allowed, range):
        if value not in allowed:
            raise ChallengeError(f"{name} must be one of {', '.join(map(str, allowed))}, not {value}")
    elif value < allowed.start:
        raise ChallengeError(f"{name} must be at least {allowed.start}, not {value}")
    elif value % allowed.step:
        raise ChallengeError(f"{name} must be a multiple of {allowed.step}, not {value}")


def _elements(task: Specification, sizes: Mapping[str, int]) -> int:
    total = 0
    for operand in task.operands.values():
        with suppress(ChallengeError):  # a shape that depends on the data is not known yet
            total += math.prod(evaluate(axis, {**task.names, **sizes}) for axis in operand.shape or ())
    return total
