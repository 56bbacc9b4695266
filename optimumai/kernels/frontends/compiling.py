"""The one way from a kernel, in any language, to its IR."""

from __future__ import annotations

from weakref import WeakSet

from optimumai.kernels import ir
from optimumai.kernels.frontends.protocol import CompiledKernel, FrontEnd
from optimumai.kernels.frontends.python.frontend import PythonFrontEnd
from optimumai.kernels.geometry import Geometry

# Verifying would slow every first launch, so the test suite does it for all the Python that it compiles.
TRUSTED: tuple[type[FrontEnd], ...] = (PythonFrontEnd,)
_verified: WeakSet[ir.Kernel] = WeakSet()


def front_end_of(kernel: object) -> FrontEnd:
    return kernel if isinstance(kernel, FrontEnd) else PythonFrontEnd(kernel)


def compile_kernel(kernel: object, args: tuple[object, ...], geometry: Geometry) -> CompiledKernel:
    front_end = front_end_of(kernel)
    compiled = front_end.compile(args, geometry)
    if not isinstance(front_end, TRUSTED) and compiled.kernel not in _verified:
        from optimumai.kernels.ir.verifier import verify

        verify(compiled.kernel)
        _verified.add(compiled.kernel)
    return compiled
