"""Run a file as `python script.py args` would, in this process."""

from __future__ import annotations

import builtins
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from types import ModuleType


def run_script(path: str, args: Sequence[str]) -> BaseException | None:
    """The exception that ended the script, if one did. `SystemExit` is one too."""
    absolute = os.path.abspath(path)
    loader = SourceFileLoader("__main__", absolute)
    module = ModuleType("__main__")
    vars(module).update(__file__=absolute, __loader__=loader, __builtins__=builtins, __cached__=None)
    with _as_main(module, [path, *args], os.path.dirname(os.path.realpath(path))):
        try:
            exec(compile(loader.get_data(absolute), absolute, "exec", dont_inherit=True), vars(module))
        except BaseException as ending:
            return ending.with_traceback(ending.__traceback__ and ending.__traceback__.tb_next)
    return None


@contextmanager
def _as_main(module: ModuleType, argv: list[str], folder: str) -> Iterator[None]:
    before = sys.modules["__main__"], sys.argv, sys.path[:], sys.stdout, sys.stderr
    directory, threads = os.getcwd(), set(threading.enumerate())
    sys.modules["__main__"], sys.argv = module, argv
    sys.path.insert(0, folder)
    try:
        yield
        _wait_for_threads(threads)
    finally:
        sys.modules["__main__"], sys.argv, sys.path[:], sys.stdout, sys.stderr = before
        os.chdir(directory)


def _wait_for_threads(ours: set[threading.Thread]) -> None:
    """Python waits for a script's threads before it exits, and they may still launch kernels."""
    for thread in set(threading.enumerate()) - ours:
        # An executor that was never shut down keeps idle workers until the interpreter itself stops them.
        makers = getattr(thread, "_target", None), type(thread)
        pooled = any(getattr(it, "__module__", "").startswith("concurrent.futures") for it in makers)
        if not thread.daemon and not pooled:
            thread.join()
