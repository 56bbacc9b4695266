"""The built wheel, unpacked outside the checkout, holds all that the lessons and the workbench need."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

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


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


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
