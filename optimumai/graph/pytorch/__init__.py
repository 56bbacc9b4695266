"""`torch.compile(model, backend="optimumai")`, for inference.

Dynamo hands over a graph of PyTorch calls. For each set of shapes, PyTorch lowers it to its core operators,
and replaying those on traced arrays gives our graph.
"""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NoReturn

import torch
from torch._decomp import core_aten_decompositions
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import Target, map_arg

from optimumai.graph.compiler import Compiled, CompileOptions, Function, compile
from optimumai.graph.errors import GraphError
from optimumai.graph.pytorch.aten import ATEN, FILLS, KNOWN, LABELS, LAYERS, RESHAPES, to_numpy_dtype
from optimumai.graph.tracing.tensor import Tensor, literal, step, tensor
from optimumai.kernels.diagnostics.spans import file_name


def backend(module: GraphModule, example_inputs: object, options: CompileOptions | None = None) -> Function:
    """`options` are those of `optimumai.graph.compile`."""
    reason = getattr(module, "compile_subgraph_reason", None)
    if reason is not None and reason.graph_break:
        where = "".join(f" at {file_name(it.filename)}, line {it.lineno}" for it in reason.user_stack[-1:])
        message = f"PyTorch runs part of this model itself{where}, so the statistics leave that part out"
        warnings.warn(f"{message}: {reason.reason.splitlines()[0]}", stacklevel=2)
    inputs = [node for node in module.graph.nodes if node.op == "placeholder"]
    names, boxed = [_short_name(node.name) for node in inputs], _unbox_numbers(module, inputs)
    compiled: dict[Hashable, Compiled] = {}

    def run(*args: Any) -> object:
        if boxed:
            args = tuple(x.item() if k in boxed else x for k, x in enumerate(args))
        key = tuple((x.shape, x.stride(), x.dtype, x.device) if torch.is_tensor(x) else x for x in args)
        if key not in compiled:
            compiled[key] = compile(_replay(_lowered(module, args), names), **(options or {}))
        if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in args):
            return _InferenceOnly.apply(compiled[key], *args)
        return compiled[key](*args)

    return run


class _InferenceOnly(torch.autograd.Function):
    """Without it, training would run and silently leave the weights as they are."""

    @staticmethod
    def forward(context: object, compiled: Compiled, *args: object) -> tuple[torch.Tensor, ...]:
        return tuple(compiled(*args))

    @staticmethod
    def backward(context: object, *gradients: torch.Tensor) -> NoReturn:
        raise GraphError("the optimumai backend is for inference, and computes no gradients")


def _unbox_numbers(module: GraphModule, inputs: Sequence[Node]) -> set[int]:
    """Dynamo passes a float that has changed as a tensor. The module now takes a number in those places."""
    boxed = {k for k, node in enumerate(inputs) if {user.target for user in node.users} == {"item"}}
    for node in (inputs[k] for k in boxed):
        for user in list(node.users):
            user.replace_all_uses_with(node)
            module.graph.erase_node(user)
    module.recompile()
    return boxed


def _short_name(placeholder: str) -> str:
    return re.sub(r"^l_|self_|modules_|parameters_|buffers_", "", placeholder).strip("_") or "x"


def _name(target: Target) -> str:
    return getattr(target, "overloadpacket", target).__name__


def _is_known(node: Node) -> bool:
    if _name(node.target) == "_to_copy":  # results stay on the device that computed them
        return node.meta["val"].is_cuda or not node.args[0].meta["val"].is_cuda
    return _name(node.target) in KNOWN and node.target is not torch.ops.aten.view.dtype


def _lowered(module: GraphModule, args: Sequence[Any]) -> GraphModule:
    rules = {op: rule for op, rule in core_aten_decompositions().items() if _name(op) not in KNOWN}
    with torch.no_grad():
        args = [x.detach() if torch.is_tensor(x) else x for x in args]
        # Two passes, since a decomposition may itself write in place.
        lower = partial(make_fx, decomposition_table=rules, tracing_mode="fake", _allow_non_fake_inputs=True)
        lowered = lower(torch.func.functionalize(lower(module)(*args)))(*args)
    lowered.graph.eliminate_dead_code()
    calls = [node for node in lowered.graph.nodes if node.op == "call_function"]
    if missing := sorted({str(node.target) for node in calls if not _is_known(node)}):
        raise GraphError(
            f"optimumai has no operator for {', '.join(missing)}",
            "It does inference only (call model.eval()), and writes into no input. docs/graph.md lists the operators.",
        )
    return lowered


def _replay(lowered: GraphModule, names: Sequence[str]) -> Function:
    def model(*args: object) -> tuple[object, ...]:
        values: dict[Node, object] = {}
        given = iter(args)
        for node in lowered.graph.nodes:
            operands, options = map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "placeholder":
                values[node] = next(given)
            elif node.op == "get_attr":
                values[node] = tensor(getattr(lowered, node.target))
            elif node.op == "call_function":
                values[node] = _call(node, operands, options)
        return tuple(operands[0])  # the last node is the output

    kind = inspect.Parameter.POSITIONAL_ONLY
    unique = [x if names.count(x) == 1 and x.isidentifier() else f"x{k}" for k, x in enumerate(names)]
    model.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in unique])  # type: ignore[attr-defined]
    return model


def _call(node: Node, operands: Sequence[Any], options: dict[str, object]) -> object:
    """One core operator, with the type of result that PyTorch gives it."""
    name, expected = _name(node.target), node.meta.get("val")
    if name == "getitem":
        if operands[1] >= len(operands[0]):
            raise GraphError(f"optimumai computes only the first result of {node.args[0].target}")
        return operands[0][operands[1]]
    if name in LAYERS:
        return LAYERS[name](*operands, **options)
    with step(LABELS.get(name, name.strip("_"))):
        if name in FILLS:
            return literal(FILLS[name](*operands), to_numpy_dtype(expected.dtype), expected.shape)
        if name in RESHAPES:
            return operands[0].reshape(tuple(expected.shape)).astype(to_numpy_dtype(expected.dtype))
        if torch.Tag.pointwise in node.target.tags and expected.dtype.is_floating_point and name != "where":
            # PyTorch keeps float32 where NumPy would promote to float64.
            dtype = to_numpy_dtype(expected.dtype)
            operands = [x.astype(dtype) if isinstance(x, Tensor) else x for x in operands]
        result = ATEN[name](*operands, **options)
        return result.astype(to_numpy_dtype(expected.dtype)) if isinstance(result, Tensor) else result
