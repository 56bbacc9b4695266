"""The path to a GPU: on a stand-in for one, through NVIDIA's compiler, and on a real one where there is one."""

import numpy as np
import pytest

from optimumai import graph
from optimumai.kernels import backends
from optimumai.kernels.backends.drivers import driver
from tests.kernels.backends.compiling import compile_with_nvrtc
from tests.kernels.backends.conftest import needs_gpu

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((2, 40, 40), np.float32)


def two_layers(x):
    return np.tanh(x @ W / 6) @ W


def test_nothing_crosses_the_bus_between_device_arrays(on_host, monkeypatch):
    compiled = graph.compile(two_layers)
    first, second = backends.to_gpu(X), backends.to_gpu(2 * X)
    results = [compiled(first)]
    with monkeypatch.context() as patch:
        for copy in ("upload", "download"):
            patch.setattr(driver, copy, lambda *_: pytest.fail("an array was copied"))
        results.append(compiled(second))
    for result, x in zip(results, (X, 2 * X), strict=True):
        np.testing.assert_allclose(result.get(), two_layers(x), atol=1e-4)
    np.testing.assert_allclose(graph.compile(two_layers, backend="gpu")(X), two_layers(X), atol=1e-4)


def test_a_loop_whose_arrays_reuse_their_addresses_gets_each_rounds_answer(on_host):
    compiled, x = graph.compile(two_layers), backends.to_gpu(X)
    memory = backends.empty(X.shape)
    with pytest.MonkeyPatch.context() as patch:
        compiled(x)
        patch.setattr("optimumai.graph.running.gpu.empty", lambda *_: memory)
        for factor in range(4):
            values = X * factor
            driver.upload(x.address, values.ctypes.data, values.nbytes)
            np.testing.assert_allclose(compiled(x).get(), two_layers(values), atol=1e-4)


def test_nvidias_compiler_accepts_each_template():
    w = graph.quantize(W, "int4", axis=1)
    compiled = graph.compile(
        lambda x: graph.softmax(graph.attention(graph.max_pool2d(x @ w, 2), x[:, :20], x))
    )
    kernels = compiled.trace(X).kernels
    assert len(kernels) == 4
    for kernel in kernels:
        arrays = tuple(np.zeros(node.shape, node.dtype) for node in kernel.parameters.values())
        assert (
            compile_with_nvrtc(kernel.function, kernel.grid, kernel.block, arrays).resources.local_bytes == 0
        )


@pytest.mark.parametrize("name", ["cupy", "numba"])
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_device_arrays_come_back_in_their_own_library(library, name):
    compiled = graph.compile(two_layers, backend=needs_gpu(name))
    module = pytest.importorskip(library)
    x = module.asarray(X, device="cuda") if library == "torch" else module.asarray(X)
    for given, expected in [(x, X), (x.T, X.T), (x[1:], X[1:]), (x[:-1], X[:-1])] * 4:
        found = compiled(given)
        assert type(found) is type(x)
        np.testing.assert_allclose(backends.to_gpu(found).get(), two_layers(expected), atol=1e-4)


def test_work_on_another_stream_is_waited_for():
    compiled, torch = graph.compile(lambda x: x * 2, backend=needs_gpu("cupy")), pytest.importorskip("torch")
    x = torch.zeros(100, device="cuda")
    compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert compiled(x.add_(1)).sum().item() == 200
