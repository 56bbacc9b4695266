"""Every Python example in the manual runs: a page's blocks in order, in one script, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    page.name: BLOCK.findall(page.read_text("utf-8"))
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("page", sorted(name for name, blocks in PAGES.items() if blocks))
def test_the_examples_run(page, tmp_path):
    (tmp_path / "examples.py").write_text("\n".join(PAGES[page]), "utf-8")
    done = subprocess.run(
        [sys.executable, "-Xutf8", "examples.py"], cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    missing = [
        path
        for path in paths
        if not any((home / path).exists() for home in (ROOT, ROOT / "optimumai/kernels"))
    ]
    assert len(paths) > 40 and not missing


def test_the_first_manuals_path_to_the_printer_still_leads_there():
    from optimumai.kernels.ir.printer import format_kernel
    from optimumai.kernels.lang import printer

    assert printer.format_kernel is format_kernel
