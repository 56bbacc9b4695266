"""Kernels whose text is not simply what Python compiled, or not in a file."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np

from optimumai.kernels import launch

KERNEL = "def kernel(ctx,\n        out,\n):\n    i = ctx.idx.global_id\n    out[i] = {}\n"


class _Scaler:
    __offset = 3

    def __init__(self):
        self.__factor = 2.0

    def __scale(self, __x):
        return __x * self.__factor + _Scaler.__offset

    def kernel(self, ctx, out):
        def __inner(x):
            return self.__scale(x)

        out[0] = __inner(1)

    def made(self):
        return lambda ctx, out: ctx.gstore(out, 0, self.__scale(1))


def test_private_names_in_a_class():
    for kernel in (_Scaler().kernel, _Scaler().made()):
        out = np.zeros(1)
        launch(kernel, 1, 1, (out,), engine="lockstep")
        assert out[0] == 5


def test_the_prompts_history_holds_the_source(monkeypatch):
    typed = (KERNEL.format(11) + "x = 1\n" + KERNEL.format(22)).splitlines()
    history = SimpleNamespace(
        get_current_history_length=lambda: len(typed), get_history_item=lambda number: typed[number - 1]
    )
    monkeypatch.setitem(sys.modules, "readline", history)
    for value, engine in ((11, "lockstep"), (22, "lockstep"), (33, "threads")):
        scope, out = {}, np.zeros(1)
        exec(compile(KERNEL.format(value), "<stdin>", "exec"), scope)
        assert launch(scope["kernel"], 1, 1, (out,)).engine == engine and out[0] == value


def test_a_file_redirected_to_stdin(tmp_path):
    script = tmp_path / "script.py"
    imports = "import numpy\nfrom optimumai.kernels import launch\n"
    script.write_text(imports + KERNEL.format(1) + "print(launch(kernel, 1, 1, (numpy.zeros(1),)).engine)\n")
    with script.open() as stdin:
        assert subprocess.check_output([sys.executable], stdin=stdin, text=True) == "lockstep\n"
