"""One case: a recipe, the seeded data that it gives, and the right answer."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from optimumai.kernels.geometry import Geometry
from optimumai.kernels.grading.errors import ChallengeError, check_choice
from optimumai.kernels.grading.tasks.compare import Comparison, compare
from optimumai.kernels.grading.tasks.data import KINDS, draw, dtype_named, is_float, laid_out, poison
from optimumai.kernels.grading.tasks.formula import call_by_name, evaluate
from optimumai.kernels.sim.memory.allocations import fresh_array

if TYPE_CHECKING:
    from optimumai.kernels.grading.tasks.task import Operand, Task


@dataclass(frozen=True)
class Recipe:
    sizes: Mapping[str, int]
    values: str
    dtype: str
    layout: str
    draw: int = 0  # another number gives other data of the same kind

    def resized(self, **sizes: int) -> Recipe:
        return replace(self, sizes={**self.sizes, **sizes})

    def describe_sizes(self) -> str:
        return ", ".join(f"{name} = {size}" for name, size in self.sizes.items())

    def __str__(self) -> str:
        notes = [KINDS[self.values].description] if self.values != "normal" else []
        notes += [self.dtype] if self.dtype != "float32" else []
        notes += [f"{self.layout} layout"] if self.layout != "C" else []
        notes += [f"draw {self.draw}"] if self.draw else []
        return self.describe_sizes() + (f" ({', '.join(notes)})" if notes else "")


class Case:
    """The same task, recipe and seed always give the same data. A kernel only ever sees copies of it."""

    def __init__(self, task: Task, recipe: Recipe, seed: int) -> None:
        self.task, self.recipe, self.seed = task, recipe, seed
        self.sizes = dict(recipe.sizes)  # grows by the sizes that depend on the data, such as nnz
        self.inputs: dict[str, Any] = {}
        rng = self.rng("data")
        for name, operand in task.inputs.items():
            if task.make_inputs is None or self._shape_is_known(operand):
                self.inputs[name] = self._generate(operand, rng)
        if task.make_inputs is not None:
            self._make_inputs(task.make_inputs, rng)
        self.inputs = {
            name: self.inputs[name] if name in self.inputs else self._generate(operand, rng)
            for name, operand in task.inputs.items()
        }
        self.initial: np.ndarray = self._generate(task.out, rng)

    def __repr__(self) -> str:
        return f"<Case of {self.task.name}: {self.recipe}>"

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(f"{purpose} {self.recipe}".encode())])

    @property
    def names(self) -> dict[str, Any]:
        """What a formula can use."""
        return {**self.task.names, **self.sizes, **self.inputs}

    @property
    def operands(self) -> dict[str, Any]:
        return {**self.inputs, "out": self.initial}

    def launch(self, grid: Any = None, block: Any = None) -> tuple[Any, Any]:
        """The grid and the block: those given, as values or formulas, or else the task's."""
        block = evaluate(self.task.block if block is None else block, self.names)
        return self.grid_for(block, grid), block

    def grid_for(self, block: Any, grid: Any = None) -> Any:
        names = {**self.names, "block": Geometry.of(1, block).block}
        return evaluate(self.task.grid if grid is None else grid, names)

    def arrays(self) -> tuple[dict[str, Any], np.ndarray]:
        """A new `inp` and `out` for a kernel to work on."""
        copies = self.operands
        for name, operand in self.task.operands.items():
            if operand.shape is not None:
                layout = self.recipe.layout if self.recipe.layout in operand.layouts else operand.layouts[0]
                allocate: Callable[..., np.ndarray] = (
                    fresh_array if operand.start == "unwritten" else np.empty
                )
                copies[name] = laid_out(copies[name], layout, allocate)
        out = copies.pop("out")
        return copies, out

    @cached_property
    def expected(self) -> dict[str, np.ndarray]:
        """The reference's `out`, and any writable inputs that it gives, computed in float64."""
        with np.errstate(all="ignore"):
            return self.answer(self.task.reference, self.widened())

    def compare(self, inp: Mapping[str, Any], out: np.ndarray) -> Comparison:
        """Judge `arrays()` as a kernel left them."""
        return compare(self, {**inp, "out": out})

    def widened(self) -> dict[str, Any]:
        """Copies of the operands, as a reference receives them."""
        return {name: _widen(value) for name, value in self.operands.items()}

    def answer(self, formula: Callable[..., Any], operands: Mapping[str, Any]) -> dict[str, np.ndarray]:
        given = call_by_name(formula, {**self.sizes, **operands})
        answers = dict(given) if isinstance(given, Mapping) else {"out": given}
        for name, value in answers.items():
            check_choice(
                "result of the reference", name, (k for k, v in self.task.operands.items() if v.writable)
            )
            array, shape = np.asanyarray(value), self.operands[name].shape
            if array.dtype == object:
                raise ChallengeError(f"the reference must return an array of numbers, not {value!r}")
            if array.shape != shape and not array.size == self.operands[name].size == 1:
                raise ChallengeError(
                    f"at {self.recipe} the reference's {name} has shape {array.shape}, not {shape}"
                )
            answers[name] = array.reshape(shape)
        return answers

    def _dtype(self, operand: Operand) -> np.dtype:
        return dtype_named(self.recipe.dtype if operand.dtype == "float" else operand.dtype)

    def _shape(self, operand: Operand) -> tuple[int, ...]:
        shape = tuple(evaluate(axis, self.names) for axis in operand.shape or ())
        if not all(isinstance(length, int | np.integer) and length >= 0 for length in shape):
            raise ChallengeError(f"at {self.recipe} the shape [{', '.join(operand.shape or ())}] is {shape}")
        return shape

    def _shape_is_known(self, operand: Operand) -> bool:
        try:
            self._shape(operand), [evaluate(bound, self.names) for bound in operand.range or ()]
        except ChallengeError:
            return False
        return True

    def _generate(self, operand: Operand, rng: np.random.Generator) -> Any:
        dtype, shape = self._dtype(operand), self._shape(operand) or (1,)
        if operand.start == "random":
            bounds = operand.range and tuple(evaluate(bound, self.names) for bound in operand.range)
            array = draw(rng, self.recipe.values, shape, dtype, bounds or None).astype(dtype, copy=False)
        else:
            array = np.full(shape, poison(dtype) if operand.start == "unwritten" else 0, dtype)
        return array.item() if operand.shape is None else array

    def _make_inputs(self, make_inputs: Callable[..., Any], rng: np.random.Generator) -> None:
        def floats(shape: Any) -> np.ndarray:
            return KINDS[self.recipe.values].draw(rng, tuple(np.atleast_1d(shape)))

        tools = {"rng": rng, "values": self.recipe.values, "draw": floats}
        made = call_by_name(make_inputs, {**self.sizes, **self.inputs, **tools})
        for name, value in made.items():
            check_choice("input from make_inputs", name, self.task.inputs)
            operand = self.task.inputs[name]
            array = np.array(value).astype(self._dtype(operand))
            self.inputs[name] = array.item() if operand.shape is None else array
            for axis, length in zip(operand.shape or (), array.shape, strict=False):
                if axis.isidentifier() and axis not in self.names:
                    self.sizes[axis] = length
        for name in made:
            if (shape := np.shape(self.inputs[name])) != (declared := self._shape(self.task.inputs[name])):
                raise ChallengeError(
                    f"at {self.recipe} make_inputs gave {name} the shape {shape}, not {declared}"
                )


def _widen(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype in (np.bool_, np.uint64):
        return value.copy()
    with np.errstate(invalid="ignore"):
        return value.astype(np.float64 if is_float(value.dtype) else np.int64)
