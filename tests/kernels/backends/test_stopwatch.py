import sys
import time

import numpy as np
import pytest

from optimumai.kernels import backends
from optimumai.kernels.backends.drivers import driver
from optimumai.kernels.backends.measuring.measurement import median_interval
from tests.kernels.backends.conftest import needs_gpu
from tests.kernels.backends.fake_gpu import FakeGpu


def right(result):
    return True


def test_a_time_is_the_launchs_own_after_a_flush(monkeypatch):
    gpu = FakeGpu(monkeypatch)
    timed = backends.measure(gpu.work("kernel", 1e-3, 2e-3, 2e-3, 2e-3, 9e-3), check=right, seconds=0)
    assert (timed.p10, timed.median, timed.p90) == pytest.approx((1e-3, 2e-3, 9e-3), rel=1e-3)
    assert timed.low <= timed.median <= timed.high and timed.samples == 10
    assert gpu.log[-4:] == ["flush", "kernel"] * 2
    assert "2.000 ms" in str(timed) and "cold L2" in str(timed)
    with pytest.raises(TypeError):
        float(timed)


def test_the_interval_holds_the_true_median_95_times_in_100():
    rng = np.random.default_rng(0)
    for size in (10, 37, 200):
        intervals = [median_interval(rng.lognormal(size=size).tolist()) for _ in range(600)]
        assert 0.94 <= np.mean([low <= 1 <= high for _, low, high in intervals]) < 1


def test_a_wrong_kernel_gets_no_time(monkeypatch):
    gpu = FakeGpu(monkeypatch)
    with pytest.raises(backends.WrongResult):
        backends.compare(gpu.work("wrong", 1), gpu.work("right", 1), check=lambda result: result == "right")
    assert gpu.log == ["wrong"]


@pytest.mark.parametrize(
    ("seconds", "verdict"),
    [((0.9,), "faster"), ((1.1,), "slower"), ((0.99,), "parity"), ((0.7, 1.2), "parity")],
)
def test_the_verdict_needs_a_clear_difference(monkeypatch, seconds, verdict):
    gpu = FakeGpu(monkeypatch)
    result = backends.compare(gpu.work("ours", *seconds), gpu.work("theirs", 1), check=right, seconds=0)
    assert result.verdict == verdict and str(result).startswith(verdict)
    turns = [name for name in gpu.log if name != "flush"][-20:]
    assert all(set(turns[k : k + 2]) == {"ours", "theirs"} for k in range(0, 20, 2))


@pytest.mark.parametrize(
    ("machine", "trust"),
    [
        ({}, "high"),
        ({"clocks": (1500, 1400)}, "medium"),
        ({"reasons": 0x4}, "medium"),
        ({"clocks": (1500, 700)}, "low"),
        ({"reasons": 0x20}, "low"),
        ({"programs": 2}, "low"),
    ],
)
def test_trust_follows_the_clock(monkeypatch, machine, trust):
    gpu = FakeGpu(monkeypatch, **machine)
    assert backends.measure(gpu.work("kernel", 1), check=right, seconds=0).trust == trust


def test_without_nvml_trust_is_unknown(monkeypatch):
    gpu = FakeGpu(monkeypatch)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    assert backends.measure(gpu.work("kernel", 1), check=right, seconds=0).trust == "unknown"


@pytest.mark.parametrize(("lead_needed", "trust"), [(5, "high"), (1000, "low")])
def test_a_slow_host_is_given_a_lead_or_else_reported(monkeypatch, lead_needed, trust):
    gpu = FakeGpu(monkeypatch)
    gpu.lead_needed = lead_needed
    assert backends.measure(gpu.work("kernel", 1), check=right, seconds=0).trust == trust


def test_work_on_another_stream_is_refused(monkeypatch):
    gpu = FakeGpu(monkeypatch)
    monkeypatch.setattr(driver, "synchronize", lambda: time.sleep(0.001))
    with pytest.raises(backends.BackendError, match="default stream"):
        backends.measure(gpu.work("elsewhere", 0), check=right)


def test_every_timed_launch_starts_from_the_same_arrays(backend, monkeypatch, request):
    def append(ctx, count, out):
        out[ctx.atomic_add(count, 0, 1)] = 1

    if "host" in request.node.name:
        FakeGpu(monkeypatch)
    count = backends.to_gpu(np.zeros(1, np.int32), backend)
    prepared = backends.prepare(append, 1, 2, (count, np.zeros(10_000)), backend)
    backends.measure(prepared, check=lambda _: count.get() == 2, seconds=0)
    assert count.get() == 2


def test_on_a_gpu_python_s_time_is_left_out_and_twice_the_work_is_slower(gpu):
    def double(ctx, a):
        a[ctx.idx.global_id] *= 2

    small, large = (
        backends.prepare(double, n, 256, (backends.empty((256 * n,)),), gpu) for n in (2**16, 2**17)
    )

    def dawdling():
        time.sleep(0.0003)
        small()

    assert backends.compare(large, dawdling, check=None, seconds=0.05).verdict == "slower"


def test_on_a_gpu_work_on_another_stream_is_refused():
    needs_gpu("cupy")
    import cupy

    stream, a = cupy.cuda.Stream(non_blocking=True), cupy.zeros(2**28, np.float32)

    def elsewhere():
        with stream:
            cupy.add(a, 1, out=a)

    with pytest.raises(backends.BackendError, match="default stream"):
        backends.measure(elsewhere, check=None)
