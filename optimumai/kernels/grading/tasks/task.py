"""What a kernel is to compute: its arrays, sizes, launch, reference and par."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from optimumai.kernels.grading.errors import ChallengeError, check_choice, check_table, located
from optimumai.kernels.grading.tasks.cases import Case, Recipe
from optimumai.kernels.grading.tasks.data import KINDS, LAYOUTS, dtype_named, is_float
from optimumai.kernels.grading.tasks.formula import evaluate
from optimumai.kernels.grading.tasks.par import Goal

MAX_STEPS = 750_000  # for one case: an endless loop is stopped within about a second
_LIST = list | tuple
_TYPE = re.compile(r"\s*(\w+)\s*(?:\[(.+)\])?\s*")
_AXIS_COMMA = re.compile(r",(?![^()]*\))")  # not a comma within cdiv(n, 2)


@dataclass(frozen=True)
class Operand:
    """An input or the output. A number has no `shape`."""

    dtype: str  # "float" stands for the case's dtype
    shape: tuple[str, ...] | None
    range: Sequence[Any] | None = None
    start: str = "random"
    writable: bool = False
    layouts: Sequence[str] = ("C",)

    @classmethod
    def of(cls, given: Any, **defaults: Any) -> Operand:
        table = {"type": given} if isinstance(given, str) else given
        check_table(table, {"type": str}, {"range": _LIST, "start": str, "writable": bool, "layouts": _LIST})
        options = {**defaults, **table}
        parts = _TYPE.fullmatch(options.pop("type"))
        if parts is None or (parts[2] is None and parts[1] not in ("float", "int")):
            raise ChallengeError(f"{table['type']!r} is not a type such as 'float32[m, n]', 'float' or 'int'")
        shape = None if parts[2] is None else tuple(axis.strip() for axis in _AXIS_COMMA.split(parts[2]))
        operand = cls(parts[1], shape, **options)
        dtype_named(operand.dtype)
        check_choice("start", operand.start, ("random", "zeros", "unwritten"))
        for layout in operand.layouts:
            check_choice("layout", layout, LAYOUTS)
        if operand.range is not None and len(operand.range) != 2:
            raise ChallengeError("a range is the least value and the greatest, such as [0, 9]")
        return operand


@dataclass(frozen=True)
class Size:
    """The values that one named size may take, in rising order."""

    typical: int
    allowed: Sequence[int]

    @classmethod
    def of(cls, table: Any, names: Mapping[str, Any]) -> Size:
        bounds = dict.fromkeys(("min", "max", "multiple_of"), int | str)
        check_table(table, {"typical": int | str}, {**bounds, "choices": _LIST})

        def whole(formula: Any) -> int:
            value = evaluate(formula, names)
            if not isinstance(value, int | np.integer) or value < 0:
                raise ChallengeError(f"{formula!r} is not a whole number")
            return int(value)

        allowed: Sequence[int]
        if "choices" in table:
            allowed = sorted(set(map(whole, table["choices"])))
        elif "max" in table:
            least, step = whole(table.get("min", 1)), max(1, whole(table.get("multiple_of", 1)))
            allowed = range(least + -least % step, whole(table["max"]) + 1, step)
        else:
            raise ChallengeError("it needs a max, or choices")
        if (typical := whole(table["typical"])) not in allowed:
            raise ChallengeError(f"typical = {typical} is not among the values that it may take")
        return cls(typical, allowed)


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    inputs: Mapping[str, Operand]
    out: Operand
    sizes: Mapping[str, Size]
    reference: Callable[..., Any]
    grid: Any = 1
    block: Any = 1
    dtypes: Sequence[str] = ("float32",)
    values: Sequence[str] = tuple(KINDS)
    require: str | None = None
    cases: Sequence[Mapping[str, Any]] = ()
    exact: bool = False
    max_steps: int = MAX_STEPS
    par: tuple[Goal, ...] = ()
    constants: Mapping[str, Any] = field(default_factory=dict)
    names: Mapping[str, Any] = field(default_factory=dict, repr=False)  # what formulas can use
    make_inputs: Callable[..., Any] | None = None
    canonical: Callable[..., Any] | None = None
    alternatives: Sequence[Callable[..., Any]] = ()

    @classmethod
    def from_table(
        cls,
        name: str,
        table: Mapping[str, Any],
        par: Iterable[Mapping[str, Any]],
        constants: Mapping[str, Any],
        module: Mapping[str, Any],
    ) -> Task:
        """Read `[task]` and `[[par]]`. `module` holds what reference.py defines."""
        check_table(
            table,
            required={"inputs": Mapping, "out": str | Mapping, "sizes": Mapping}
            | dict.fromkeys(("grid", "block"), str | int | _LIST),
            optional={"require": str, "exact": bool, "max_steps": int}
            | dict.fromkeys(("dtypes", "values", "cases"), _LIST),
        )
        if not callable(module.get("reference")):
            raise ChallengeError("reference.py defines no function called reference")
        names = {**module, **constants}
        fields = {**table, "inputs": {}, "sizes": {}}
        for key, given in table["inputs"].items():
            with located(f"input {key}"):
                fields["inputs"][key] = Operand.of(given)
        for key, given in table["sizes"].items():
            with located(f"size {key}"):
                fields["sizes"][key] = Size.of(given, names)
        with located("out"):
            fields["out"] = Operand.of(table["out"], start="unwritten", writable=True)
        with located("par"):
            fields["par"] = tuple(map(Goal.of, par))
        hooks = {hook: module.get(hook) for hook in ("reference", "make_inputs", "canonical")}
        fields.update(hooks, alternatives=module.get("ALTERNATIVES", ()), constants=constants, names=names)
        return cls(name, **fields)

    def __post_init__(self) -> None:
        if self.out.shape is None:
            raise ChallengeError("out must be an array; for a single number, write 'float32[1]'")
        taken = ["out", *self.inputs, *self.sizes]
        if clash := [name for name in taken if taken.count(name) > 1]:
            raise ChallengeError(
                f"{clash[0]!r} names two things; inputs, sizes and out each need their own name"
            )
        if not self.values or not self.dtypes or not all(is_float(dtype_named(name)) for name in self.dtypes):
            raise ChallengeError("values needs at least one kind, and dtypes at least one dtype, all floats")
        for kind in self.values:
            check_choice("kind of values", kind, KINDS)
        if not self.allows(self.recipe().sizes):
            raise ChallengeError(f"the typical sizes do not meet require = {self.require!r}")

    @property
    def operands(self) -> dict[str, Operand]:
        return {**self.inputs, "out": self.out}

    def allows(self, sizes: Mapping[str, int]) -> bool:
        return self.require is None or bool(evaluate(self.require, {**self.names, **sizes}))

    def recipe(self, /, **choices: Any) -> Recipe:
        """The typical case, with any given sizes (even past their max), `values`, `dtype` and `layout`."""
        sizes = {name: size.typical for name, size in self.sizes.items()}
        rest = {"values": self.values[0], "dtype": self.dtypes[0], "layout": "C"}
        check_table(choices, {}, dict.fromkeys(rest, str) | dict.fromkeys(sizes, int | np.integer))
        sizes = {name: int(choices.get(name, size)) for name, size in sizes.items()}
        values, dtype, layout = (
            choices.get(key, value) if key not in sizes else value for key, value in rest.items()
        )
        check_choice("kind of values", values, KINDS)
        check_choice("layout", layout, LAYOUTS)
        if negative := [name for name, size in sizes.items() if size < 0]:
            raise ChallengeError(f"the size {negative[0]} cannot be negative")
        return Recipe(sizes, values, dtype, layout)

    def case(self, /, seed: int = 0, **choices: Any) -> Case:
        """The data of `recipe(**choices)`."""
        return Case(self, self.recipe(**choices), seed)
