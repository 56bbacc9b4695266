import numpy as np
import pytest

from optimumai import graph

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((8, 96), np.float32), RNG.standard_normal((96, 65), np.float32)
# Bits for each weight, and the most relative error that rounding to them explains.
FORMATS = {
    "int8": (8, 0.012),
    "int4": (4, 0.2),
    "float16": (16, 4e-4),
    "bfloat16": (16, 3e-3),
    "fp8": (8, 0.04),
    "float8_e5m2": (8, 0.08),
}


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("format", FORMATS)
def test_a_kernel_loads_the_narrow_codes(format, backend):
    bits, most = FORMATS[format]
    w = graph.quantize(W, format, axis=1)
    assert most / 5 < error(w.dequantize(), W) < most
    layer = graph.compile(lambda x: graph.relu(x @ w), backend=backend)
    np.testing.assert_allclose(layer(X), np.maximum(X @ w.dequantize(), 0), atol=2e-5)
    (kernel,) = layer.kernels
    codes = kernel.parameters["w"]
    assert codes.size * codes.dtype.itemsize == pytest.approx(W.size * bits / 8, rel=0.02)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_scale_may_lie_along_any_axis(axis, backend):
    w, filters = (
        graph.quantize(W, "int4", axis=axis),
        graph.quantize(W[:6, :27].reshape(6, 3, 3, 3), axis=axis),
    )

    def function(x, w, filters):
        return graph.linear(x[:, :65], w), graph.conv2d(x.reshape(1, 3, 16, 16), filters, stride=2), w + 1

    compiled = graph.compile(function, backend=backend)
    for found, expected in zip(
        compiled(X, w, filters), compiled(X, w.dequantize(), filters.dequantize()), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=2e-5)


def test_channels_and_percentiles_each_tame_an_outlier():
    weights = W.copy()
    weights[0, 0] = 500
    plain, by_channel, clipped = (
        error(graph.quantize(weights, **options).dequantize()[:, 1:], W[:, 1:])
        for options in ({}, {"axis": 1}, {"calibration": "percentile"})
    )
    assert max(by_channel, clipped) < 0.02 and plain > 0.5


@pytest.mark.parametrize("format", FORMATS)
def test_zeros_and_huge_values_survive(format):
    weights = np.array([[0, 0, 0], [1e30, -1e30, 0]], np.float32)
    np.testing.assert_allclose(graph.quantize(weights, format, axis=0).dequantize(), weights, rtol=1e-2)


def test_the_report_shows_the_traffic_saved_beside_the_accuracy_lost():
    weights = RNG.standard_normal((128, 256), np.float32)
    x, layer = weights[:1, :128], graph.compile(lambda x, w: x @ w)
    int8, int4 = (layer.report(x, graph.quantize(weights, format, axis=1)) for format in ("int8", "int4"))
    assert (
        int4.stats["quantised"].bytes < 0.6 * int8.stats["quantised"].bytes < 0.18 * int8.stats["fused"].bytes
    )
    assert int8.errors["fused"] == 0 < int8.errors["quantised"] < 0.02 < int4.errors["quantised"]
    assert "relative error" in str(int8)


@pytest.mark.parametrize(
    "bad", [{"format": "int3"}, {"calibration": "best"}, {"percentile": 0}, {"array": [np.nan]}]
)
def test_bad_requests_are_refused(bad):
    with pytest.raises(graph.GraphError):
        graph.quantize(**{"array": W} | bad)


def test_its_transpose_is_the_same_outside_a_compiled_function():
    w = graph.quantize(W[:5, :7], "int4", axis=1)
    np.testing.assert_array_equal(w.T, graph.compile(lambda: w.T)(), strict=True)
