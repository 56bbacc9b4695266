"""`check`: the grader, for a kernel or function of your own."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from optimumai.kernels.grading.errors import ChallengeError, check_choice, located
from optimumai.kernels.grading.feedback.result import Result
from optimumai.kernels.grading.grader import judge, runners_for
from optimumai.kernels.grading.judging.trial import Submission, on_host
from optimumai.kernels.grading.tasks.data import is_float
from optimumai.kernels.grading.tasks.task import Task
from optimumai.kernels.sim.memory.host_arrays import DLPACK_CPU, as_host

DEFAULT_MAX = {1: 2100, 2: 300, 3: 70}  # by the number of symbols, so that a case stays small
DEFAULT_BLOCK = 64
LIKELY_TILES = {f"a tile of {length}": length for length in (16, 128, 1024)}  # we cannot see the kernel's
MAX_STEPS = 20_000_000
# A library's module, and its function that takes a NumPy array.
LIBRARIES = {
    "numpy": ("numpy", "asanyarray"),
    "torch": ("torch", "from_dlpack"),
    "jax": ("jax.numpy", "asarray"),
    "tensorflow": ("tensorflow", "convert_to_tensor"),
}
Arrays = str | Callable[[np.ndarray], Any]


def check(
    kernel: Any,
    reference: Callable[..., Any],
    inputs: Mapping[str, Any],
    out: str | Mapping[str, Any],
    sizes: Mapping[str, Any] | None = None,
    *,
    grid: Any = None,
    block: Any = None,
    arrays: Arrays = "numpy",
    reference_arrays: Arrays = "numpy",
    backend: str = "sim",
    seed: int | None = None,
    **options: Any,
) -> Result:
    """Test `kernel` against `reference` as a challenge is graded. A failure raises an `AssertionError`.

        check(my_matmul, np.matmul, {"a": "float32[m, k]", "b": "float32[k, n]"}, "float32[m, n]")

    `kernel` is a kernel in either dialect, or any function over the library that `arrays` names.
    `sizes` gives each size's greatest value, a (least, greatest) pair, or a list of its values.
    `options` are those of a challenge's `[task]`: dtypes, values, require, cases, exact and max_steps.
    """
    __tracebackhide__ = True
    with located("check"):
        task = _task(
            getattr(kernel, "__name__", "kernel"),
            reference,
            inputs,
            out,
            sizes or {},
            reference_arrays,
            options,
        )
        parameters = _parameters(kernel)
        if hasattr(kernel, "dialect") or parameters[:1] == ["ctx"] or grid is not None or block is not None:
            task = _launched(task, grid, block)
            takes_dict = parameters[1:2] == ["inp"] and "inp" not in inputs
            grid, block = (given if callable(given) else None for given in (grid, block))
            runners = runners_for(Submission(kernel, grid, block, takes_dict=takes_dict), backend)
        elif backend == "triton":
            runners = runners_for(Submission(kernel), backend)
        elif backend == "sim":
            runners = [on_host(_as_solve(kernel, _converter(arrays), "out" in parameters), "host")]
        else:
            raise ChallengeError(
                f"backend={backend!r} is for kernels; a host function runs where its arrays are"
            )
        result = judge(task, runners, seed)
    result.raise_if_failed()
    return result


def _task(
    name: str,
    reference: Callable[..., Any],
    inputs: Mapping[str, Any],
    out: Any,
    sizes: Mapping[str, Any],
    arrays: Arrays,
    options: Mapping[str, Any],
) -> Task:
    if not isinstance(inputs, Mapping):
        raise ChallengeError("inputs must be a dict such as {'x': 'float32[rows, cols]'}")
    types = [given.get("type") if isinstance(given, Mapping) else given for given in (*inputs.values(), out)]
    symbols = re.findall(
        r"(?<![\w.])[^\W\d]\w*\b(?![(.])", " ".join(str(text).partition("[")[2] for text in types)
    )
    for symbol in sizes:
        check_choice("size", symbol, symbols)
    convert = _converter(arrays)
    accumulates = isinstance(out, Mapping) and out.get("start", "unwritten") != "unwritten"

    def reference_by_name(**operands: Any) -> Any:
        return _to_numpy(reference(*(convert(operands[key]) for key in [*inputs, *["out"] * accumulates])))

    reference_by_name.__name__ = "the reference"
    table = {"inputs": inputs, "out": out, "grid": 1, "block": 1, "max_steps": MAX_STEPS, **options}
    most = DEFAULT_MAX.get(len(set(symbols)), 20)
    table["sizes"] = {symbol: _size(sizes.get(symbol, most)) for symbol in symbols}
    return Task.from_table(name, table, (), LIKELY_TILES, {"reference": reference_by_name})


def _size(given: Any) -> Any:
    match given:
        case int(most):
            return _size((1, most))
        case (int(least), int(most)) if isinstance(given, tuple):
            round_value = 1 << max(0, most.bit_length() - 1)
            return {"min": least, "max": most, "typical": min(most, max(least, round_value))}
        case [*choices] if choices:
            return {"choices": choices, "typical": choices[0]}
    return given


def _launched(task: Task, grid: Any, block: Any) -> Task:
    """Here a string is the caller's own formula. The default is a thread for each cell of `out`."""
    cells = " * ".join(f"({axis})" for axis in task.out.shape or ())
    return replace(
        task,
        grid=f"cdiv({cells}, block.x * block.y * block.z)" if grid is None or callable(grid) else grid,
        block=DEFAULT_BLOCK if block is None or callable(block) else block,
    )


def _parameters(function: Any) -> Sequence[str]:
    if not inspect.isfunction(function):  # np.add has an `out` too, but it is optional
        return []
    return [
        name for name, given in inspect.signature(function).parameters.items() if given.default is given.empty
    ]


def _converter(arrays: Arrays) -> Callable[[Any], Any]:
    if isinstance(arrays, str):
        check_choice("array library", arrays, LIBRARIES)
        module, function = LIBRARIES[arrays]
        convert = getattr(import_module(module), function)
    else:
        convert = arrays

    def converted(value: Any) -> Any:
        if arrays == "torch" and isinstance(value, np.ndarray) and value.dtype.name == "bfloat16":
            return convert(value.view(np.int16)).view(
                import_module("torch").bfloat16
            )  # NumPy's DLPack lacks it
        return convert(value) if isinstance(value, np.ndarray) else value

    return converted


def _to_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "__array__") and not hasattr(value, "detach"):  # JAX and TensorFlow, on any device
        return np.asarray(value)
    if hasattr(value, "__dlpack__") and value.__dlpack_device__()[0] != DLPACK_CPU:
        value = value.cpu() if hasattr(value, "cpu") else np.from_dlpack(value, device="cpu")
    return np.asarray(as_host(value))


def _as_solve(
    function: Any, convert: Callable[[Any], Any], fills_out: bool
) -> Callable[[Any, np.ndarray], None]:
    def solve(inp: Mapping[str, Any], out: np.ndarray) -> None:
        given = {name: convert(value) for name, value in inp.items()}
        if fills_out:
            function(*given.values(), out=(returned := convert(out)))
        elif (returned := function(*given.values())) is None:
            raise TypeError(
                "it returned None; return the result, or take a parameter called out and fill that"
            )
        result = _to_numpy(returned)
        if result.shape != out.shape and not result.size == out.size == 1:
            raise ValueError(f"its result has shape {result.shape}, not {out.shape}")
        if not is_float(out.dtype) and not np.array_equal(result.astype(out.dtype), result):
            raise TypeError(f"its result holds {result.dtype} values that are not {out.dtype} values")
        out[...] = result.reshape(out.shape)
        for (
            name,
            value,
        ) in inp.items():  # `convert` may have made copies, and a change to one is to be noticed
            if isinstance(value, np.ndarray) and hasattr(given[name], "__setitem__"):
                if (after := _to_numpy(given[name])).dtype == value.dtype:
                    value[...] = after

    return solve
