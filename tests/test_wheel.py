"""However the package is installed, it holds all that the lessons, the workbench and class grading need."""

import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from optimumai.kernels.grading.classroom.wheel import own_wheel

ROOT = Path(__file__).parents[1]

EXAMPLE = """
from optimumai.kernels import KernelWorkbench

wb = KernelWorkbench()

def my_vector_add(ctx, inp, out):
    i = ctx.idx.global_id
    if i < out.size:
        out[i] = ctx.gload(inp["a"], i) + ctx.gload(inp["b"], i)

result = wb.submit("vector_add", my_vector_add)
print(result.feedback)
print(result.run.engine)
import optimumai
print(optimumai.__file__)
"""


def build(source, target, folder):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", folder / target]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    return next((folder / target).iterdir())


def unpacked(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="module", params=["checkout", "sdist", "autograder"])
def site(request, tmp_path_factory):
    """A wheel made from each of these, unpacked outside the checkout."""
    folder, source = tmp_path_factory.mktemp("wheel"), ROOT
    if request.param == "autograder":
        return unpacked(io.BytesIO(own_wheel()[1]), folder)
    if request.param == "sdist":
        with tarfile.open(build(ROOT, "sdist", folder)) as archive:
            archive.extractall(folder / "source", filter="data")
        (source,) = (folder / "source").iterdir()
    return unpacked(build(source, "wheel", folder), folder)


def python(site, *arguments):
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONUTF8": "1"}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=site.parent, env=environment, encoding="utf-8")


def test_it_holds_every_file_of_the_package(site):
    def files(root, folder="optimumai"):
        found = (root / folder).rglob("*")
        return {path.relative_to(root) for path in found if path.is_file() and path.suffix != ".pyc"}

    challenges = {"optimumai" / path for path in files(ROOT, "challenges")}
    assert (
        challenges and files(site) == files(ROOT) | challenges and Path("optimumai/py.typed") in files(site)
    )


def test_the_first_example_and_lesson_run_from_it(site):
    (site.parent / "example.py").write_text(EXAMPLE)
    feedback, engine, origin = python(site, "example.py").splitlines()
    assert (feedback, engine) == ("✓ Correct — your kernel matches the reference.", "lockstep")
    assert origin.startswith(str(site))
    assert "matmul" in json.loads(python(site, "-m", "optimumai", "kernel", "matmul", "--json")).values()


def test_the_workers_of_class_grading_find_its_challenges(site):
    (site.parent / "hw.toml").write_text("seed = 1\n[challenges]\nvector_add = 10\n")
    (site.parent / "student1.py").write_text(EXAMPLE)
    python(site, "-m", "optimumai", "grade", "hw.toml", "student1.py")
    assert json.loads((site.parent / "grades/grades.json").read_text())["students"]["student1"]["total"] == 10


def test_an_editable_install_reads_the_challenges_in_the_checkout(tmp_path):
    make = f"from hatchling.build import build_editable; build_editable({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", make], cwd=ROOT, check=True, capture_output=True)
    site = unpacked(next(tmp_path.glob("*.whl")), tmp_path)
    (checkout,) = next(site.glob("*.pth")).read_text().splitlines()
    where = "from optimumai.kernels import KernelWorkbench as W; print(W().get_challenge('matmul').folder)"
    environment = os.environ | {"PYTHONPATH": checkout}
    found = subprocess.check_output([sys.executable, "-c", where], cwd=tmp_path, env=environment, text=True)
    assert Path(found.strip()) == ROOT.resolve() / "challenges/matmul"
