"""The simulator's four memory counters, as Nsight Compute measures them on a real GPU."""

from __future__ import annotations

import csv
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from optimumai.kernels.backends.drivers import driver
from optimumai.kernels.backends.errors import BackendError

METRICS = {
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared_store_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
}
_AS_IT_RUNS = "--clock-control=none", "--cache-control=none", "--profile-from-start=off"
_AS_A_TABLE = "--print-units=base", "--csv", "--page=raw", f"--metrics={','.join(METRICS.values())}"


def find_ncu() -> str:
    if (path := shutil.which("ncu")) is None:
        remedy = "It comes with NVIDIA's CUDA Toolkit."
        raise BackendError("Nsight Compute's `ncu` is not on the PATH", remedy)
    return path


@contextmanager
def counted() -> Iterator[None]:
    """In a program that `profile` runs, only the launches made in here are counted."""
    driver.call("cuProfilerStart")
    yield
    driver.synchronize()
    driver.call("cuProfilerStop")


def profile(command: Sequence[str]) -> list[dict[str, int]]:
    """Run a program under Nsight Compute, which is told to leave the clocks alone. One result for each launch."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "counters.csv")
        ncu = [find_ncu(), *_AS_IT_RUNS, *_AS_A_TABLE, f"--log-file={log}"]
        done = subprocess.run([*ncu, *command], capture_output=True, text=True, errors="replace")
        lines = log.read_text("utf-8", "replace").splitlines() if log.exists() else []
    if done.returncode:
        errors = [line for line in lines if line.startswith("==ERROR==")]
        said = " ".join(done.stderr.splitlines()[-1:] + errors)
        remedy = "Here only an administrator may read the GPU's counters."
        raise BackendError(f"Nsight Compute failed: {said}", remedy if "ERR_NVGPUCTRPERM" in said else "")
    rows = list(csv.DictReader(line for line in lines if line.startswith('"')))[1:]  # the first has the units
    return [{name: round(float(row[it].replace(",", ""))) for name, it in METRICS.items()} for row in rows]
