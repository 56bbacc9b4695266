"""A file that is only read gets the verdict that it gets when it is run."""

import textwrap

import pytest

from optimumai.kernels import KernelError, KernelWorkbench
from optimumai.kernels.frontends.python.unexecuted.modules import TextModule
from optimumai.kernels.grading.grader import grade
from optimumai.kernels.grading.sources import execute
from optimumai.kernels.grading.submissions.answers import Ambiguous, Beside, find_answer, names_offered

TASK = KernelWorkbench().get_challenge("vector_add").task
HEAD = """
from optimumai.kernels import KernelWorkbench
wb = KernelWorkbench()
def scaled(ctx, inp, out, by=1):
    i = ctx.idx.global_id
    if i < out.size:
        out[i] = inp["a"][i] + by * inp["b"][i]
def make(by):
    return lambda ctx, inp, out: scaled(ctx, inp, out, by)
right, wrong = make(1), make(2)
"""
# Each is right when ONE is 1, and wrong when it is 2.
STYLES = {
    "in print": 'print("a", wb.submit("vector_add", make(ONE)).feedback)',
    "in an f-string": """print(f"{wb.submit('vector_add', make(ONE))}")""",
    "assigned": 'r = wb.submit(name="vector_add", kernel=make(ONE), seed=int(wb is None))\nr.passed',
    "the last call": 'wb.submit("vector_add", make(3 - ONE))\nwb.submit("vector_add", make(ONE))',
    "on one line": 'k = make(ONE); wb.submit("vector_add", k); k = make(3 - ONE)',
    "by a variable": 'NAME = "vector" + "_add"\nwb.submit(NAME, make(ONE))',
    "by its challenge": """
        task = wb.get_challenge("vector_add")
        print(task.prompt, task.hints[0])
        wb.submit(task.name, make(ONE))""",
    "in a loop": """
        for name, k in {"vector_add": make(ONE), "scalar_add": wrong}.items():
            print(name, wb.submit(name, k))""",
    "in a sweep": """
        results = {}
        for by, block in ((3, 32), (ONE, 64)):
            results[block] = wb.submit("vector_add", make(by), block=block)""",
    "in a comprehension": 'r = [wb.submit("vector_add", make(by)) for by in (3, ONE)]',
    "over seeds": """
        for seed in range(2):
            if not wb.submit("vector_add", make(ONE), seed=seed):
                break""",
    "through a wrapper": """
        def check(name, k, **options):
            result = wb.submit(name, k, **options)
            print(result)
        def main():
            check("vector_add", make(ONE), block=64)
            check("scalar_add", wrong)
        if __name__:
            main()""",
    "not in a dead branch": """
        wb.submit("vector_add", make(ONE))
        DEBUG = False
        if DEBUG:
            wb.submit("vector_add", make(3 - ONE))
        def unused():
            wb.submit("vector_add", make(3 - ONE))""",
    "unpacked": """
        shape = dict(block=32, grid=lambda inp, out: -(-len(out) // 32))
        wb.submit(*("vector_add", make(ONE)), **{**shape, "seed": 1})""",
    "partial": """
        import functools
        from functools import partial
        def blocks(size, inp, out):
            return (out.size + size - 1) // size
        k = partial(functools.partial(scaled, by=5), by=ONE)
        wb.submit("vector_add", k, partial(blocks, 32), 32)""",
    "partial helper": """
        from functools import partial, lru_cache
        def first(by, ctx, inp, out):
            scaled(ctx, inp, out, by)
        @lru_cache(maxsize=None)
        def build(by):
            helper = partial(first, by)
            return partial(lambda f, ctx, inp, out: f(ctx, inp, out), helper)
        wb.submit("vector_add", build(ONE))""",
    "namedtuple": """
        from collections import namedtuple
        Config = namedtuple("Config", "block, by", defaults=[7])
        CONFIG = Config(64)._replace(by=ONE)
        def k(ctx, inp, out):
            mine = Config(by=CONFIG.by, block=0)
            scaled(ctx, inp, out, mine.by + mine[0])
        wb.submit("vector_add", k, block=CONFIG.block)""",
    "NamedTuple": """
        from typing import NamedTuple
        class Config(NamedTuple):
            "Sizes."
            warps: int
            by: float = ONE
            @property
            def block(self):
                return 32 * self.warps
        C = Config(2)
        wb.submit("vector_add", lambda ctx, inp, out: scaled(ctx, inp, out, C.by), block=C.block)""",
    "dataclass": """
        from __future__ import annotations
        from dataclasses import dataclass, field, replace
        @dataclass(frozen=True)
        class Base:
            block: int = 32
        @dataclass(frozen=True)
        class Config(Base):
            weights: list[int] = field(default_factory=lambda: [3])
            def grid(self, n):
                return (n + self.block - 1) // self.block
            @property
            def by(self):
                return self.weights[0]
        C = replace(Config(64), weights=[ONE])
        print(C)
        def k(ctx, inp, out):
            scaled(ctx, inp, out, C.by)
        wb.submit("scalar_add", wrong, grid=C.grid(9))
        wb.submit("vector_add", k, lambda inp, out: C.grid(out.size), C.block)""",
    "changed dataclass": """
        import dataclasses, types
        @dataclasses.dataclass
        class Config:
            half: float
            by: float = dataclasses.field(init=False)
            def __post_init__(self):
                self.by = 2 * self.half
        C, S = Config(ONE / 2), types.SimpleNamespace(by=5)
        S.by = C.by
        wb.submit("vector_add", lambda ctx, inp, out: scaled(ctx, inp, out, S.by))""",
    "enum": """
        from enum import Enum, IntEnum, auto
        class Mode(Enum):
            PLAIN = auto()
            DOUBLE = auto()
        class Size(IntEnum):
            BLOCK = 64
        Side = Enum("Side", {"LEFT": "l", "RIGHT": "r"})
        MODE, SIDE = Mode(ONE), Side["LEFT"]
        def k(ctx, inp, out):
            if SIDE is Side.LEFT:
                scaled(ctx, inp, out, 1 if MODE == Mode.PLAIN else 2)
        wb.submit("vector_add", k, block=Size.BLOCK.value)""",
    "method": """
        by = 9
        class Adder:
            by = 5
            def __init__(self, by):
                self.by = by
            @staticmethod
            def unit():
                return by - 8
            @classmethod
            def of(cls, by):
                return cls(by)
            def kernel(self, ctx, inp, out):
                scaled(ctx, inp, out, self.by * self.unit())
        wb.submit("vector_add", Adder.of(ONE).kernel)""",
    "shared settings": """
        import types
        C = types.SimpleNamespace(by=ONE)
        def put(out, i, config, x):
            out[i] = x * config.by
        def k(ctx, inp, out):
            if ctx.idx.global_id < out.size:
                put(out, ctx.idx.global_id, C, inp["a"][ctx.idx.global_id] + inp["b"][ctx.idx.global_id])
        wb.submit("vector_add", k)
        wb.submit("vector_add", k, block=64)""",
    "built table": """
        TABLE = []
        for n in range(3):
            TABLE.append({k: k * n for k in (1, 2)})
        wb.submit("vector_add", make(TABLE[1].get(ONE)))""",
    "cuda": """
        import enum
        from collections import namedtuple
        import os
        if os.environ.get("NO_SUCH_GPU"):
            from numba import cuda
        else:
            from optimumai import cuda
        class By(enum.IntEnum):
            B = ONE
        C = namedtuple("C", ["by"])(1)
        @cuda.jit
        def k(a, b, out):
            i = cuda.grid(1)
            if i < out.size:
                out[i] = a[i] + b[i] * C.by * By.B
        wb.submit("vector_add", k)""",
}


def source_of(text):
    text = textwrap.dedent(text)
    future = "from __future__ import annotations\n"
    return future * (future in text) + HEAD + text.replace(future, "") + "\n"


def answer_in(text):
    return find_answer(TextModule(source_of(text), "student.py"), "vector_add")


def verdict(answer):
    return grade(TASK, answer.kernel, answer.grid, answer.block, seed=1)


@pytest.mark.parametrize("one", [1, 2])
@pytest.mark.parametrize("style", STYLES)
def test_reading_agrees_with_running(style, one, tmp_path, monkeypatch):
    results, submit = {}, KernelWorkbench.submit

    def record(self, name, kernel, grid=None, block=None, seed=None):
        results[name] = submit(self, name, kernel, grid, block, seed=1)
        return results[name]

    monkeypatch.setattr(KernelWorkbench, "submit", record)
    text = STYLES[style].replace("ONE", str(one))
    execute(source_of(text), tmp_path / "builtins.py")  # dataclasses need a module's name that exists
    ran, read = results["vector_add"], verdict(answer_in(text))
    assert (read.passed, read.score, read.reasons) == (one == 1, ran.score, ran.reasons), read
    assert read.run.geometry == ran.run.geometry


@pytest.mark.parametrize(
    "text",
    [
        "vector_add = right",
        "def vector_add(ctx, inp, out):\n    breakpoint()\n    right(ctx, inp, out)",
        'def test_it():\n    k = right\n    assert wb.submit("vector_add", k)',
        'import os\nif os.environ.get("GO"):\n    wb.submit("vector_add", right)',
        "vector_add = right\nfor name in wb.list_challenges():\n    wb.submit(name, globals()[name])",
        "vector_add = right\npool.submit(wrong, 1)",
    ],
)
def test_answers_without_a_plain_call(text):
    assert "vector_add" in names_offered(TextModule(source_of(text), "student.py"))
    assert verdict(answer_in(text)).passed


def test_a_name_that_only_running_could_give_is_ambiguous():
    with pytest.raises(Ambiguous, match="line 12"):
        answer_in("vector_add = wrong\nwb.submit(input(), right)")


@pytest.mark.parametrize(
    "text",
    [
        'k = right\nif input():\n    k = wrong\nwb.submit("vector_add", k)',
        'k = right\nif input():\n    k = wrong\n    wb.submit("dot", k)\nwb.submit("vector_add", k)',
        'wb.submit("vector_add", right, **input())',
        'wb.submit("vector_add", wb.get_challenge("vector_add").solution)',
        'wb.submit("vector_add", right, backend="triton")',
        'wb.submit("vector_add")',
        'k = right\ndef a():\n    wb.submit("vector_add", k)\ndef b():\n    global k\n    k = wrong\n    a()\nb()',
        'class C:\n    by = 1\n    def up(self):\n        self.by = int(input())\nc = C()\nc.up()\nwb.submit("vector_add", make(c.by))',  # noqa: E501
        'def go():\n    go()\n    go()\n    wb.submit("vector_add", right)\ngo()',
    ],
)
def test_what_cannot_be_known_is_not_guessed(text):
    with pytest.raises(KernelError):
        answer_in(text)


@pytest.mark.parametrize(
    "use",
    [
        "right, grid=print",
        "right, grid=partial(print, 1)",
        "right, block=namedtuple('Shape', 'evaluate')(print)",
        "right, block=SimpleNamespace(evaluate=print)",
        "right, block=Enum('Size', {'__init__': print, 'A': 1}).A",
        "print",
        "partial(print)",
        "namedtuple('Kernel', 'as_function')(print)",
    ],
)
def test_python_never_calls_what_the_file_names(use, capsys):
    imports = "from functools import *\nfrom collections import *\nfrom types import *\nfrom enum import *\n"
    try:
        passed = verdict(answer_in(f'{imports}wb.submit("vector_add", {use})')).passed
    except KernelError:
        passed = False
    assert (passed, capsys.readouterr().out) == (False, "")


def test_a_file_can_import_those_beside_it(tmp_path):
    (tmp_path / "kernels.py").write_text(HEAD + "import shapes\n")
    (tmp_path / "shapes.py").write_text("import kernels\ndef cdiv(a, b):\n    return -(-a // b)\n")
    text = "from kernels import *\nimport shapes as s\n"
    text += 'wb.submit("vector_add", right, lambda inp, out: s.cdiv(out.size, 32), 32)'
    assert verdict(find_answer(TextModule(text, "hw.py", Beside(tmp_path / "hw.py")), "vector_add")).passed
