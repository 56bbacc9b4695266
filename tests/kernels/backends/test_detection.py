import subprocess
import sys

import numpy as np
import pytest

from optimumai.kernels import backends, launch
from optimumai.kernels.backends import detection
from optimumai.kernels.backends.drivers import installation


@pytest.fixture
def machine(monkeypatch):
    def set_up(gpus=1, cuda=13, missing=(), broken=()):
        def try_launch(name):
            if name in broken:
                raise AttributeError("module 'numpy' has no attribute 'row_stack'\nand much more")
            return "1.2", "A GPU"

        driver = installation.NvidiaDriver(gpus, cuda, "no NVIDIA driver is installed")
        monkeypatch.setattr(installation, "nvidia_driver", lambda: driver)
        monkeypatch.setattr(installation, "installed", lambda module: module not in missing)
        monkeypatch.setattr(detection, "_try_launch", try_launch)
        detection.status.cache_clear()
        return {status.name: status for status in backends.detect()}

    yield set_up
    detection.status.cache_clear()


def test_a_library_that_imports_but_cannot_launch_is_not_usable(machine):
    found = machine(broken=["cupy"])
    assert not found["cupy"].usable and found["cupy"].cause.endswith("'row_stack'") and found["cupy"].remedy
    assert (found["numba"].version, found["numba"].device) == ("1.2", "A GPU")
    assert backends.require("gpu") == "numba"


@pytest.mark.parametrize(("cuda", "extra"), [(13, '".[gpu]"'), (12, '".[gpu-cu12]"')])
def test_a_missing_library_names_the_extra_that_suits_the_driver(machine, cuda, extra):
    assert extra in machine(cuda=cuda, missing=["cupy"])["cupy"].remedy


@pytest.mark.parametrize(
    ("name", "said"),
    [("gpu", "no NVIDIA driver"), ("cuppy", "Did you mean 'cupy'"), ("triton", "per-thread")],
)
def test_an_unusable_backend_is_an_error_and_never_the_simulator(machine, name, said):
    def kernel(ctx, out):
        out[0] = 1

    machine(gpus=0)
    out = np.zeros(1)
    with pytest.raises(backends.BackendError, match=said):
        launch(kernel, 1, 1, (out,), name)
    assert out[0] == 0


def test_without_a_driver_no_library_is_imported():
    if backends.gpu_present():
        pytest.skip("this machine has a GPU")
    code = "import sys; from optimumai.kernels.backends import detect; detect(); print(*sys.modules)"
    imported = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"cupy", "numba", "triton", "torch"} & set(imported)
