"""`%load_ext optimumai`: `numba.cuda` is the simulator until `%unload_ext optimumai`."""

from __future__ import annotations

import atexit
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from optimumai import cuda
from optimumai.cuda.aliases import PACKAGES, numba_on_simulator

if TYPE_CHECKING:
    from IPython import InteractiveShell

_loaded = ExitStack()
atexit.register(_loaded.close)  # any later, the import system that it restores would be gone


def load(shell: InteractiveShell) -> None:
    _loaded.close()
    real = [module for package in PACKAGES if (module := sys.modules.get(f"{package}.cuda"))]
    # An earlier cell may have run `from numba import cuda`, and failed for want of a GPU.
    for name, value in list(shell.user_ns.items()):
        if any(value is module for module in real):
            shell.user_ns[name] = cuda
            _loaded.callback(_rebind, shell.user_ns, name, value)
    _loaded.enter_context(numba_on_simulator())


def unload(shell: InteractiveShell) -> None:
    _loaded.close()


def _rebind(namespace: dict[str, object], name: str, module: object) -> None:
    if namespace.get(name) is cuda:
        namespace[name] = module
