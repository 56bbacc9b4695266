"""The commands that need a GPU: on stand-ins everywhere, and on the real thing where there is one."""

import json
import shutil

import pytest
from click.testing import CliRunner

from optimumai.cli.lesson import on_gpu
from optimumai.cli.lesson.model import Lesson
from optimumai.cli.main import main
from optimumai.kernels import KernelWorkbench, backends
from optimumai.kernels.backends.measuring import comparison, profiler, records
from tests.kernels.backends.conftest import needs_gpu, on_host  # noqa: F401
from tests.kernels.backends.fake_gpu import FakeGpu


@pytest.fixture(autouse=True)
def runs_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OPTIMUMAI_RUNS", str(tmp_path))


@pytest.fixture
def pretend_gpu(on_host, monkeypatch):  # noqa: F811
    def only_cupy(name):
        if name not in ("gpu", "cupy"):
            raise backends.BackendError(f"{name} is not installed")
        return "cupy"

    FakeGpu(monkeypatch)
    monkeypatch.setattr(backends, "require", only_cupy, raising=False)
    monkeypatch.setattr(comparison, "require", only_cupy)
    monkeypatch.setattr(
        "optimumai.kernels.backends.drivers.resources.driver.function_attribute", lambda function, name: 32
    )
    monkeypatch.setattr("optimumai.kernels.backends.measuring.stopwatch.MAX_SAMPLES", 10)
    monkeypatch.setattr(on_gpu, "ENOUGH_STEPS", 1000)


def test_a_lesson_times_its_solution(pretend_gpu):
    figures = on_gpu.lesson_section(Lesson(KernelWorkbench().get_challenge("gelu")), compare=False).figures
    assert figures["backend"] == "cupy" and figures["time"]["checked"] and figures["registers"] == 32


def test_a_comparison_is_saved_and_says_why_a_row_has_no_time(pretend_gpu, tmp_path):
    on_gpu.lesson_section(Lesson(KernelWorkbench().get_challenge("gelu")), compare=True)
    ((record,), problems) = records.load_all(tmp_path)
    rows = {row.name: row for row in record.rows}
    assert record.baseline == "solution, cupy" and rows["solution, cupy"].time and not problems
    assert rows["solution, numba"].problem == "numba is not installed"


def test_a_wrong_contender_gets_no_time(pretend_gpu):
    def idle(ctx, inp, out):
        pass

    challenge = KernelWorkbench().get_challenge("vector_add")
    case = challenge.task.case(n=40)
    right = comparison.per_thread("right", "cupy", challenge.solution, *case.launch())
    wrong = comparison.per_thread("wrong", "cupy", idle, 1, 1)
    record = comparison.hold(
        "add", "", [right, wrong], case.arrays, lambda *x: case.compare(*x).passed, 40, 0
    )
    assert [(row.time is None, row.problem) for row in record.rows] == [(False, ""), (True, "wrong result")]
    assert record.baseline == "right"


@pytest.mark.parametrize(
    ("loads", "why"),
    [
        ((256, 256), ""),
        ((128, 256), "the compiler merged, moved or dropped accesses"),
        ((9, 9), "unexplained"),
    ],
)
def test_a_difference_from_the_profiler_is_put_down_to_the_compiler_only_on_evidence(
    pretend_gpu, monkeypatch, loads, why
):
    monkeypatch.setattr(profiler, "find_ncu", lambda: "ncu")
    counts = [dict(zip(profiler.METRICS, (sectors, 128, 0, 0), strict=True)) for sectors in loads]
    monkeypatch.setattr(profiler, "profile", lambda command: counts)
    result = CliRunner().invoke(main, ["gpu", "counters", "vector_add", "--json"])
    assert json.loads(result.stdout)["challenges"][0]["difference"] == why


def test_on_a_gpu_the_profiler_counts_what_the_simulator_does():
    needs_gpu("cupy")
    if shutil.which("ncu") is None:
        pytest.skip("Nsight Compute is not installed")
    (row,) = json.loads(CliRunner().invoke(main, ["gpu", "counters", "matmul", "--json"]).stdout)[
        "challenges"
    ]
    assert row["gpu_verbatim"] == row["simulator"]


def test_on_a_gpu_every_backend_gets_a_time():
    needs_gpu("cupy"), needs_gpu("numba"), needs_gpu("triton")
    result = CliRunner().invoke(main, ["kernel", "softmax", "--size", "300", "--compare", "--json"])
    rows = json.loads(result.stdout)["sections"][on_gpu.TITLE]["rows"]
    assert len(rows) == 6 and all(row["time"] for row in rows)
