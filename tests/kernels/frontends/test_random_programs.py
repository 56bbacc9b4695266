"""Random programs full of joins, swaps, helpers and lists: the translation must compute what Python does."""

import os
import random

import numpy as np
import pytest

from optimumai.kernels import launch
from optimumai.kernels.diagnostics.findings import Unsupported
from tests.support import define

PROGRAMS = int(os.environ.get("OPTIMUMAI_RANDOM_PROGRAMS", 60))
OPENING = """
def bump(cells, x):
    cells[0] = (cells[0] + x) % 7
    if x > 2:
        return cells[1]
    x += 1
    return x
def rotated(cells, x):
    result = [cells[1], (cells[0] + x) % 5]
    return result
def f(i):
    x, y, z, t, p, q, n = i, 1, 2, (i, 3), [i, 1], [2, 0.5], 0
"""
CLOSING = """
    return x + 3 * y + 5 * z + 7 * t[0] + 11 * t[1] + 13 * p[0] + 17 * p[1] + {q}
def kernel(ctx, out):
    out[ctx.idx.global_id] = f(ctx.idx.global_id)
"""


def fill(rng, form, depth=2):
    """Replace each E in `form` by an expression and each V by a variable. Floats stay exact halves."""
    leaves = ["V", "V", "i", "1", "2", "0.5", "t[0]", "t[1]", "p[0]", "p[i % 2]"]
    forms = [
        "(E + E)",
        "(E - E)",
        "(E if E > E else E)",
        "(E and E)",
        "(E or E)",
        "(E < E <= E)",
        "max(E, E)",
    ]
    forms += ["bump(p, E)", "(V := E)", "sum(j + V for j in range(i % 3))", "(lambda v: v + V)(E)"]
    choices = {
        "V": lambda: rng.choice("xyz"),
        "E": lambda: fill(rng, rng.choice(leaves + forms * depth), depth // 2),
    }
    return "".join(choices[letter]() if letter in choices else letter for letter in form)


def block(rng, depth, in_loop):
    simple = [
        "V = E % 9",
        "V = 3",
        "V = V",
        "V += E % 3",
        "V, V = E % 9, E % 9",
        "t = (t[1], E % 9)",
        "V, V = t",
    ]
    simple += ["p[i % 2] += E % 3", "p[0], V = V, p[0]", "p = [p[1], E % 9]", "p = rotated(p, V)", "q[0] = V"]
    simple += ["if E > 5: return V"] + [rng.choice(["p, q = q, p", "q = p", "q = [V, q[0]]", "pass", "pass"])]
    simple += ["if E > E: break", "if E: continue"] * in_loop
    heads = ["if E > E:", "if i % 2:", "for V in range(i % 4):", "for V in (V, 1):", "for _ in range(2):"]
    heads += ["while (n := n + 1) % 3:", "for V in p:"]
    lines = []
    for _ in range(rng.randint(1, 3)):
        if depth and rng.random() < 0.5:
            head = rng.choice(heads[:-2] if in_loop else heads)
            lines += [fill(rng, head), *block(rng, depth - 1, in_loop or not head.startswith("if"))]
            if rng.random() < 0.4:
                lines += ["else:", *block(rng, depth - 1, in_loop)]
        else:
            lines.append(fill(rng, rng.choice(simple)))
    return ["    " + line for line in lines]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_agrees_with_python(seed):
    rng, out = random.Random(seed), np.zeros(8)
    text = OPENING + "\n".join(block(rng, 3, False)) + CLOSING.format(q=rng.choice(["q[0]", "0"]))
    try:
        launch(define(text), 1, 8, (out,), strict=True)
    except Unsupported as refusal:
        assert "anew" in str(refusal), text  # two names for a list that a loop remakes
    else:
        assert out.tolist() == list(map(define(text, "f"), range(8))), text
