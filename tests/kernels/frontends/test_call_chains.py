"""A fault or a mistake in any kind of helper names the calls that reached it, in live code and in text."""

import textwrap

import numpy as np
import pytest

from optimumai.kernels.frontends.compiling import front_end_of
from optimumai.kernels.frontends.python.unexecuted.modules import TextModule
from tests.support import define, errors_of

# `BAD` is where it goes wrong. A comment names the helper that its line calls; the innermost comes first.
CASES = {
    "lambda": """
        get = lambda a, i: BAD
        def kernel(ctx, a):
            a[0] = get(a, 0)  # lambda
    """,
    "closure": """
        def make(a):
            def get(i):
                return BAD
            return get
        def twice(f):
            return f(0) * 2  # get
        def kernel(ctx, a):
            get = make(a)
            a[0] = twice(get)  # twice
    """,
    "default of a closure": """
        def outer(a, i):
            def get(x=BAD):
                return x
            return get()
        def kernel(ctx, a):
            a[0] = outer(a, 0)  # outer
    """,
    **{
        kind: f"""
        def total(a):
            x = {expression}
            return 1
        def kernel(ctx, a):
            a[0] = total(a)  # total
        """
        for kind, expression in {
            "comprehension": "[BAD for i in range(2)]",
            "written-out comprehension": "[BAD for i in (0, 1)]",
            "generator": "sum(BAD for i in range(2))",
            "generator's condition": "any(i for i in range(2) if BAD)",
            "written-out generator": "tuple(BAD for i in range(2))",
        }.items()
    },
    "helper in a generator": """
        def get(a, i):
            return BAD
        def total(a):
            return max(
                get(a, i) for i in range(2)  # get
            )
        def kernel(ctx, a):
            a[0] = total(a)  # total
    """,
    "partial and method": """
        from functools import partial
        class Reader:
            def get(self, a, i):
                return BAD
        first = partial(Reader().get, i=0)
        def kernel(ctx, a):
            a[0] = first(a)  # get
    """,
    "device function": """
        from optimumai import cuda
        @cuda.jit("float64(float64[:], int64)", device=True)
        def get(a, i):
            return BAD
        @cuda.jit(device=True)
        def relay(a):
            if a.size:
                return get(a, 0)  # get
            return 0
        @cuda.jit
        def kernel(a):
            a[0] = relay(a)  # relay
    """,
}


@pytest.fixture(params=["live", "text"])
def read(request):
    def kernel_in(source, name="kernel"):
        source = textwrap.dedent(source).lstrip("\n")
        return (
            define(source, name) if request.param == "live" else TextModule(source, "own.py").value_of(name)
        )

    return kernel_in


def marked(source):
    lines = list(enumerate(source.lstrip("\n").splitlines(), 1))
    (bad,) = [number for number, line in lines if "BAD" in line]
    return bad, [(line.partition("# ")[2], number) for number, line in lines if "# " in line]


@pytest.mark.parametrize("bad", ["a[i + 9]", "a[i] + missing", "a[i / 2]", "a[i].nothing"])
@pytest.mark.parametrize("case", CASES)
def test_the_chain_of_calls_is_named(read, engine, case, bad):
    found = errors_of(read(CASES[case].replace("BAD", bad)), 1, 1, np.ones(2), engine=engine)[0]
    assert (found.line, [(it.name, it.line) for it in found.callers]) == marked(CASES[case])


def test_a_variable_that_a_helper_leaves_unset_names_its_call(read):
    source = "def f(a):\n    if a[0] > 1: x = 1\n    a[0] = x\ndef kernel(ctx, a):\n    f(a)"
    (found,) = errors_of(read(source), 1, 1, np.ones(2))
    assert (found.code, found.line, [it.line for it in found.callers]) == ("unset_variable", 3, [5])


def test_a_helper_that_is_not_valid_python_names_its_call():
    module = TextModule("def f():\n    break\ndef kernel(ctx):\n    f()", "own.py")
    (found,) = errors_of(module.value_of("kernel"), 1, 1)
    assert (found.line, [(it.name, it.line) for it in found.callers]) == (2, [("f", 4)])


def test_a_kernel_is_filed_under_its_name_and_first_line(read):
    source = "from optimumai import cuda\n@cuda.jit\ndef kernel(a):\n    pass"
    name, _, line = front_end_of(read(source)).definition
    assert (name, line) == ("kernel", 2)


def test_a_partial_kernel_in_text_is_filed_under_its_function():
    module = TextModule("from functools import partial\ndef k(ctx, n): pass\nj = partial(k, n=1)", "own.py")
    assert front_end_of(module.value_of("j")).definition == ("k", "own.py", 2)
