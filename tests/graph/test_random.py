"""Random graphs, fused and unfused, against NumPy; and the index algebra against Python's integers."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from optimumai import graph
from optimumai.graph.ir.index import variable

LENGTHS = st.sampled_from([1, 2, 3, 4, 6, 9, 35])


def draw_step(draw, values):
    """A function of the values so far. Each keeps them near 1, so one tolerance serves any graph."""
    k = draw(st.sampled_from([-1, -1, -1, *range(len(values))])) % len(values)
    x = values[k]
    axis = draw(st.integers(0, x.ndim - 1))
    j = draw(st.sampled_from([j for j, y in enumerate(values) if y.shape == x.shape]))
    rng = np.random.default_rng(len(values))
    kind = draw(
        st.sampled_from(
            "map both both reduce centre matmul matmul gram reshape permute slice join pad".split()
        )
    )
    if kind == "map":
        bias = rng.standard_normal(x.shape[-1])
        f = draw(st.sampled_from([np.tanh, np.abs, lambda x: np.maximum(x, 0), lambda x: x * 0.5 - bias]))
        return lambda v: f(v[k])
    if kind == "both":
        f = draw(st.sampled_from([np.add, np.minimum, lambda a, b: a * np.tanh(b)]))
        return lambda v: f(v[k], v[j])
    if kind in ("reduce", "centre"):
        f = draw(st.sampled_from([np.mean, np.max, np.min, np.var]))
        if kind == "reduce":
            return lambda v: f(v[k], axis, keepdims=x.ndim == 1)
        return lambda v: v[j] - f(v[k], axis, keepdims=True)
    if kind == "matmul":
        w = rng.standard_normal((x.shape[-1], draw(LENGTHS))) / x.shape[-1] ** 0.5
        return lambda v: v[k] @ w
    if kind == "gram" and x.ndim > 1 and x.shape[-2] < 40:
        return lambda v: v[k] @ v[j].mT / x.shape[-1]
    if kind == "reshape":
        first = draw(st.sampled_from([n for n in range(1, x.size + 1) if x.size % n == 0]))
        return lambda v: v[k].reshape(first, -1)
    if kind == "slice":
        part = slice(draw(st.integers(0, x.shape[axis] - 1)), None, draw(st.sampled_from([1, 2, -1, -3])))
        return lambda v: v[k][(*[slice(None)] * axis, part)]
    if kind == "join":
        return lambda v: np.concatenate([v[k], v[j]], axis)
    if kind == "pad":
        return lambda v: np.pad(v[k], [(1, 2) if a == axis else (0, 0) for a in range(x.ndim)])
    order = draw(st.permutations(range(x.ndim)))
    return lambda v: v[k].transpose(order)


@settings(max_examples=100)
@given(st.data())
def test_a_random_graph_equals_numpy(data):
    shape = data.draw(st.lists(LENGTHS, min_size=1, max_size=3).filter(lambda shape: np.prod(shape) < 1500))
    values = list(np.random.default_rng(0).standard_normal((2, *shape)))
    steps = []
    for _ in range(data.draw(st.integers(3, 9))):
        steps.append(draw_step(data.draw, values))
        values.append(steps[-1](values))
    wanted = [-1, *data.draw(st.lists(st.integers(0, len(values) - 1), max_size=2))]

    def function(*inputs):
        traced = list(inputs)
        for step in steps:
            traced.append(step(traced))
        return [traced[k] for k in wanted]

    for optimize in (True, False):
        compiled = graph.compile(function, optimize=optimize)
        for found, k in zip(compiled(*values[:2]), wanted, strict=True):
            np.testing.assert_allclose(found, values[k], rtol=1e-9, atol=1e-10, strict=True)
        assert compiled.findings == []


OPERATION = st.tuples(st.sampled_from(["*", "+", "//", "%", "join"]), st.integers(-6, 12), st.integers(0, 20))


@settings(max_examples=400)
@given(st.lists(OPERATION, max_size=10))
def test_a_simplified_index_has_the_same_value_and_stays_in_its_range(operations):
    def run(*values):
        values = list(values)
        for op, n, k in operations:
            x, by = values[-1], abs(n) + 1
            other = values[k % len(values)]
            values.append(
                x * n + other if op == "*" else x + n if op == "+" else x // by if op == "//" else x % by
                if op == "%" else other // by * by + other % by + x
            )  # fmt: skip
        return values[-1]

    index = run(variable("a", 4), variable("b", 12))
    code = compile(str(index), "index", "eval")
    for a, b in itertools.product(range(4), range(12)):
        assert index.low <= eval(code, {"a": a, "b": b}) == run(a, b) <= index.high
