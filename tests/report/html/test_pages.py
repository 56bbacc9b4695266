"""What the HTML says without its script."""

import html
import re

import numpy as np
import pytest

from optimumai import cuda
from optimumai.kernels import KernelError, launch, timing
from optimumai.kernels.grading.grader import grade
from optimumai.kernels.runtime.execution import Execution
from optimumai.report.html import picture, side_by_side
from tests.report.html.gallery import WORKBENCH, attempt, challenge_result, challenge_run, faulty
from tests.support import define


def text_of(page):
    bare = re.sub(r"<(script|style)\b.*?</\1>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", bare)).split())


def test_source_findings_and_counters_need_no_script():
    text = text_of(faulty("shared race")._repr_html_())
    assert "out[i] = s[31 - t]" in text
    assert "race on shared array s" in text
    assert re.search(r"thread \d+ of block 0 reads s\[\d+\], with no barrier between", text)
    assert "global loads 64 (8 sectors)" in text


def test_each_line_has_its_cost():
    run = challenge_run("transpose", "unpadded")
    assert f"{run.io_report.bank_conflicts:,} conflicts" in text_of(run.to_html())


def test_a_page_is_saved_as_utf8(tmp_path):
    page = challenge_run("matmul").to_html(tmp_path / "run.html")
    assert (tmp_path / "run.html").read_text(encoding="utf-8") == page
    assert page.startswith("<!doctype html>") and "16 × 16 threads" in page


def test_the_page_of_a_large_matmul_is_small():
    run = challenge_run("matmul", m=512, k=512, n=512)
    assert len(run.to_html().encode()) < 2_000_000
    assert len(run._repr_html_().encode()) < 400_000


def test_the_page_of_a_long_irregular_kernel_is_small():
    def chase(ctx, links, out):
        at = ctx.idx.global_id
        for _ in range(2000):
            at = links[at]
        out[ctx.idx.global_id] = at

    links = np.random.default_rng(0).permutation(50_000)
    assert len(launch(chase, 2, 256, (links, np.zeros(512, np.int64))).to_html(gpu=None)) < 2_000_000


def test_a_failed_launch_shows_itself():
    with pytest.raises(KernelError) as caught:
        launch(define("def kernel(ctx, x):\n    x[9] = 1"), 1, 1, (np.zeros(3),))
    assert "writes x[9], but it has 3 elements" in text_of(caught.value._repr_html_())


def test_a_run_without_checks_does_not_claim_to_be_sound():
    text = text_of(faulty("shared race", checks=False).to_html())
    assert "checks off" in text and "no faults" not in text


def test_a_cuda_kernel_is_drawn():
    @cuda.jit
    def double(x):
        x[cuda.grid(1)] *= 2

    assert "x[cuda.grid(1)] *= 2" in text_of(attempt(double, 1, 4, np.ones(4)).to_html())


def test_a_kernel_without_source_is_drawn():
    names = {}
    exec("def kernel(ctx, x):\n    x[ctx.idx.thread_id] = 1", names)
    assert "global stores 4" in text_of(attempt(names["kernel"], 1, 4, np.ones(4)).to_html())


def test_an_empty_grid_is_drawn():
    assert "0 blocks" in text_of(
        attempt(define("def kernel(ctx, x):\n    x[0] = 1"), 0, 4, np.ones(0)).to_html()
    )


def test_a_wrong_answer_marks_just_the_wrong_cells():
    result = challenge_result("matmul", "transposed")
    comparison, page = result.failure.comparison, result.to_html()
    marked = {int(flat) for flat in re.findall(r'data-element="(\d+)"[^>]*class="wrong"', page)}
    assert marked == set(np.flatnonzero(comparison.wrong))
    assert f"✗ {comparison.actual.flat[min(marked)]:.4g}" in text_of(page)


def test_cells_that_nothing_wrote_are_not_shown_as_numbers():
    assert "✗ unset" in text_of(challenge_result("vector_add", "writes_nothing").to_html())


def test_a_kernel_that_never_ran_gets_its_feedback():
    result = challenge_result("vector_add", "whole_arrays")
    assert " ".join(result.feedback.replace("`", "").split()) in text_of(result._repr_html_()).replace(
        "`", ""
    )


@pytest.mark.parametrize("program", ["thread_id", "guard_off_by_one"])
def test_a_hidden_case_stays_hidden(program):
    challenge = WORKBENCH.get_challenge("vector_add")
    page = grade(challenge.task, challenge.programs[program].kernel, conceal=True).to_html()
    assert "hidden case" in text_of(page)
    assert "application/json" not in page and "data-element=" not in page


def test_two_runs_are_compared():
    pair = side_by_side(
        challenge_run("matmul", "naive"), challenge_result("matmul"), labels=("naive", "tiled")
    )
    assert re.search(r"global loads +98,304 +6,144 +16× less", repr(pair))
    assert "16× less ✓" in text_of(pair.to_html())


def test_only_runs_can_be_compared():
    with pytest.raises(TypeError, match="no simulated run"):
        side_by_side(challenge_run("matmul"), challenge_result("vector_add", "whole_arrays"))


def test_a_page_has_the_estimate_with_its_accuracy_and_both_charts():
    run = challenge_run("matmul")
    estimate, text = run.estimate("t4"), text_of(run.to_html(gpu="t4"))
    assert f"Estimated time on {estimate.gpu}: {timing.duration(estimate.seconds)}" in text
    assert estimate.accuracy in text and "Roofline" in text and "Warp timeline" in text
    assert "Estimated" not in text_of(run.to_html(gpu=None))


def test_an_estimate_that_fails_does_not_cost_the_picture(monkeypatch):
    monkeypatch.setattr(timing, "estimate", lambda *args, **options: 1 / 0)
    text = text_of(challenge_run("matmul").to_html())
    assert "No time estimate: division by zero" in text and "def matmul" in text


def test_an_unknown_gpu_is_an_error():
    with pytest.raises(ValueError, match="h100"):
        challenge_run("matmul").to_html(gpu="abacus")


def test_a_notebook_can_choose_blocks():
    assert '"blocks":[{"id":5,' in picture(challenge_run("vector_add", n=4096), blocks=[5])._repr_html_()


def test_a_run_that_cannot_be_replayed_keeps_its_source_and_counters():
    x = np.ones(1 << 21)
    run = attempt(define("def kernel(ctx, x, out):\n    out[0] = x[0]"), 1, 1, x, np.zeros(1))
    x[:] = 2
    text = text_of(run._repr_html_())
    assert "no steps to show: x has changed" in text and "out[0] = x[0]" in text


HELPERS = """
def fetch(x, i):
    return x[i]

def kernel(ctx, x, out, shift):
    first = fetch(x, 0)
    out[ctx.idx.thread_id] = fetch(x, ctx.idx.thread_id + shift)  # <b>&amp;
"""


def test_the_call_that_led_to_a_fault_is_marked():
    page = attempt(define(HELPERS), 1, 8, np.ones(8), np.ones(8), 1).to_html()
    assert re.findall(r'<tr data-line="\d+" class="error"><td>(\d+)<', page) == ["2", "6"]
    text = text_of(page)
    assert "Thread 7 of block 0 is in fetch, called on line 6." in text
    assert "# <b>&amp; ▲ thread 7 of block 0 calls fetch here" in text


def test_an_execution_shows_its_failed_launch_or_else_its_largest():
    execution, kernel, arrays = Execution(), define(HELPERS), (np.ones(8), np.ones(8))
    with pytest.raises(TypeError, match="no simulated run"):
        picture(execution)
    _, largest, _ = (execution.launch(kernel, 1, block, (*arrays, 0)) for block in (2, 8, 4))
    assert picture(execution).to_html() == picture(execution.kernels[0]).to_html() == largest.to_html()
    assert "same" in repr(side_by_side(execution, largest))
    with pytest.raises(KernelError) as caught:
        execution.launch(kernel, 1, 2, (*arrays, 7))
    assert picture(execution).to_html() == caught.value.run.to_html()
