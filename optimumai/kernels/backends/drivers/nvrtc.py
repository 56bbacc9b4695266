"""CUDA C++ to machine code, with NVIDIA's run-time compiler. It needs no GPU."""

from __future__ import annotations

import re
from typing import NamedTuple

from optimumai.kernels.backends.drivers.resources import Resources
from optimumai.kernels.backends.errors import BackendError


class Binary(NamedTuple):
    cubin: bytes
    resources: Resources


def compile_cuda(source: str, arch: str = "sm_90") -> Binary:
    """Compile one kernel. CuPy's own route flushes subnormal floats to zero, which would change results."""
    from cuda.bindings import nvrtc

    options = [f"--gpu-architecture={arch}", "--std=c++17", "--ptxas-options=--verbose", "--disable-warnings"]
    if nvrtc.nvrtcVersion()[1:] >= (12, 9):
        options.append("--no-cache")  # a kernel from the driver's cache comes with no report
    if "#include" in source:
        options += [f"--include-path={folder}" for folder in _header_folders()]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])

    def fetch(what: str) -> bytearray:
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer

    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = fetch("ProgramLog").decode(errors="replace").strip("\0\n")
        if failed:
            raise BackendError(f"NVRTC could not compile the kernel for {arch}: {log}")
        return Binary(bytes(fetch("CUBIN")), _reported(log))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _header_folders() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    return [folder for library in ("cudart", "cccl") if (folder := find_nvidia_header_directory(library))]


def _reported(log: str) -> Resources:
    def figure(label: str) -> int:
        return max(map(int, re.findall(rf"(\d+) {label}", log)), default=0)

    return Resources(*map(figure, ("registers", "bytes smem", "bytes stack frame", "bytes spill stores")))
