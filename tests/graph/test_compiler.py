"""Tracing, fusion, and what a learner reads: sources, errors, statistics and the drawing."""

import pickle
import runpy
from xml.etree import ElementTree

import numpy as np
import pytest

import optimumai
from optimumai import cuda, graph
from optimumai.kernels import launch

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((2, 64, 64), np.float32)
B = W[0]
IMAGE, FILTERS = X.reshape(1, 4, 32, 32), W[:8, :36].reshape(8, 4, 3, 3)


def launched(kernel):
    arrays = [np.ones(node.shape, node.dtype) for node in kernel.parameters.values()]
    return launch(kernel.function, kernel.grid, kernel.block, arrays)


def conv_block(x):
    return graph.relu(
        graph.batch_norm(graph.conv2d(x.reshape(IMAGE.shape), FILTERS, padding=1), B[:8], B[:8] ** 2)
    )


ONE_KERNEL = {
    "chain": lambda x: graph.sigmoid(np.tanh(x * 2 + 1) - x),
    "matmul": lambda x: graph.gelu(x @ W + B) + x,
    "transposed": lambda x: graph.silu(graph.linear(x.T, W, B)),
    "conv": conv_block,
    "softmax": lambda x: graph.softmax(x / 8),
    "layer norm": lambda x: graph.layer_norm((x + W).reshape(4, 16, 64), B, B),
    "rms norm by hand": lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6),
    "column sums": lambda x: np.log(np.exp(x).sum(0)),
    "attention": lambda x: graph.multi_head_attention(x, x[::-1], W, heads=2, causal=True) * 2,
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_it_fuses_into_one_kernel_with_coalesced_accesses_and_no_bank_conflicts(name):
    (kernel,) = graph.compile(ONE_KERNEL[name]).trace(X).kernels
    assert len(graph.compile(ONE_KERNEL[name], optimize=False).trace(X).kernels) > 1
    run = launched(kernel)
    assert run.engine == "lockstep" and run.findings == [] and run.io_report.bank_conflicts == 0
    # The convolution sums 36 terms, which leaves most lanes idle in its second tile.
    assert [advice.kind for advice in run.io_report.advice] == ["divergence"] * (name == "conv")


def test_a_row_is_loaded_once():
    (kernel,) = graph.compile(graph.layer_norm).trace(X.reshape(4, 16, 64)).kernels
    assert launched(kernel).io_report.global_loads == X.size


def test_a_value_that_two_kernels_need_is_computed_once():
    compiled = graph.compile(lambda x: (np.exp(x).sum(1), np.exp(x) @ W))
    assert sum("math.exp" in kernel.source for kernel in compiled.trace(X).kernels) == 1


def test_a_very_deep_graph_compiles():
    def deep(x):
        for _ in range(400):
            x = (x + 1).reshape(4, 6).T.reshape(-1)
        return x

    x = np.arange(24.0)
    assert graph.compile(deep).trace(x).kernels
    stencil = graph.compile(lambda x: [x := x[1:] + x[:-1] for _ in range(20)][-1])
    np.testing.assert_array_equal(stencil(x), stencil.function(x))


def test_a_copied_kernel_can_be_changed_and_launched(tmp_path):
    compiled = optimumai.graph.compile(lambda x, w: graph.relu(x @ w))
    (kernel,) = compiled.trace(X, W).kernels
    (file := tmp_path / "mine.py").write_text(kernel.source.replace("np.maximum", "np.minimum"))
    mine, out = runpy.run_path(str(file)), np.zeros_like(X)
    launch(mine[kernel.name], mine["GRID"], mine["BLOCK"], (X, W, out), strict=True)
    np.testing.assert_allclose(out, np.minimum(X @ W, 0), atol=1e-5)


def test_it_traces_again_only_for_new_shapes_types_and_numbers():
    traces = []

    @graph.compile
    def scaled(x, by=2):
        traces.append(x.shape)
        return {"value": x * by, "same": (x * by, None)}

    for x, by in [(B, 2), (B + 1, 2), (B[:5], 2), (B.astype(float), 2), (B, 3), (B[::-1], 2)]:
        result = scaled(x, by=by)
        np.testing.assert_array_equal(result["value"], x * by, strict=True)
    assert len(traces) == 4
    assert result["same"][1] is None and not np.shares_memory(result["value"], result["same"][0])


def test_a_change_to_what_it_captures_is_seen():
    class Model:
        def __init__(self):
            self.weights = {"w": B.copy()}

        @graph.compile
        def __call__(self, x):
            return x * (self.weights["w"] * factor)

    model, factor = Model(), 1
    np.testing.assert_array_equal(model(B), B * B)
    model.weights["w"][:] = 2
    np.testing.assert_array_equal(model(B), B * 2)
    factor = 4
    np.testing.assert_array_equal(model(B), B * 8)
    np.testing.assert_array_equal(Model()(B), B * (B * 4))


def write_into(x):
    x += 1


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x @ W[:5], r"\(64, 64\) and \(5, 64\) do not match"),
        (lambda x: x + B[:5], "do not broadcast"),
        (lambda x: x.reshape(7, -1), "cannot reshape"),
        (lambda x: x.sum(2), "axis 2 is out of bounds"),
        (lambda x: graph.conv2d(x[None, None], FILTERS), "does not fit"),
        (lambda x: np.concatenate([x, x[:, :3]]), "must match"),
        (lambda x: x if x.sum() > 0 else -x, "not on data"),
        (lambda x: x * float(x.max()), "not on data"),
        (lambda x: x[x > 0], "as indices"),
        (lambda x: np.sort(x), "no operator for np.sort"),
        (lambda x: x.argmax(), "no operator for .argmax"),
        (lambda x: x * W.view(np.matrix), "np.matrix"),
        (lambda x: x * 1j, "real numbers"),
        (write_into, "cannot write"),
    ],
)
def test_a_mistake_is_named_at_the_users_line(function, words):
    with pytest.raises(graph.GraphError, match=words) as caught:
        graph.compile(function)(X)
    assert caught.value.file == __file__ and "(test_compiler.py, line" in str(caught.value)
    assert caught.value.line == function.__code__.co_firstlineno + (function is write_into)


def test_names_stay_text():
    names = ["ctx", "t0", "a-b", "a b", "class", "1", "ä", "row", "out", '"""\nraise SystemExit', "<b>x</b>&"]
    compiled = graph.compile(lambda **arrays: sum(arrays.values()))
    np.testing.assert_array_equal(compiled(**{name: np.full(3, 2**k) for k, name in enumerate(names)}), 2047)
    drawing = ElementTree.fromstring(compiled.graph._repr_html_())
    assert set(names) <= set(drawing.itertext())


def test_the_report_shows_what_fusion_saves():
    compiled = graph.compile(lambda x: graph.relu(x * 2 + 1))
    report = compiled.report(X)
    unfused, fused = report.stats["unfused"], report.stats["fused"]
    assert (unfused.launches, unfused.bytes) == (3, 6 * X.nbytes)
    assert (fused.launches, fused.bytes) == (1, 2 * X.nbytes)
    assert fused.flops == launched(compiled.kernels[0]).io_report.flops
    assert 0 < fused.seconds < unfused.seconds and 0 < fused.cycles < unfused.cycles
    assert compiled.stats.bytes == fused.bytes and report.errors["fused"] == 0
    assert "launches" in str(report) and report._repr_html_().count("<svg") == 2


def test_statistics_need_only_shapes_and_follow_the_chosen_gpu_and_fidelity():
    compiled = graph.compile(np.exp, gpu="t4", fidelity="cycle")
    compiled.trace(np.broadcast_to(np.float32(0), 1 << 28))
    assert compiled.stats.bytes == pytest.approx(1 << 31, rel=0.01)
    assert compiled.stats.seconds > 5 * compiled.program.estimate("h100").seconds
    assert "waiting for global memory" in str(compiled.stats)


def test_an_operator_runs_at_once_on_real_arrays_but_not_on_those_of_a_finished_trace():
    kept = []
    graph.compile(lambda x: kept.append(x) or x).trace(B)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(graph.relu))(B), np.maximum(B, 0))
    for use in (graph.relu, np.exp):
        with pytest.raises(graph.GraphError, match="kept from another call"):
            use(kept[0])


def test_a_simulated_device_array_runs_on_the_simulator():
    assert graph.compile(lambda x: x + 1)(cuda.to_device(np.arange(3.0))).tolist() == [1, 2, 3]
