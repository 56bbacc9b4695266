from optimumai.kernels import KernelError
from optimumai.kernels.grading.sources import edited, execute
from optimumai.report.terminal import Source, findings_view

SIZES = {"n": 1000}
MAIN_SIZES = ["n"]


def sections(lesson):
    solution, case = lesson.challenge.programs["solution"], lesson.case()
    source = edited(solution.source, {"i < out.size": "True"})
    unguarded = execute(source, solution.path.with_name("unguarded.py"))["guarded"]
    try:
        lesson.launch("without the guard", unguarded, *case.launch(), case.arrays())
    except KernelError as error:
        found = error.findings[0]
        yield lesson.section("No guard", Source(source), findings_view([found]), kind=found.kind)

    naive, ours = lesson.run("naive"), lesson.run()
    loads = naive.run.io_report.global_loads, ours.run.io_report.global_loads
    right = naive.comparison.passed and bool((ours.out == ours.inp["x"] ** 2).all())
    table = [("", "naive", "ours"), ("global loads", *loads)]
    yield lesson.section("Loads", table, "**Half** as many.", loads=loads, right=right, n=lesson.sizes["n"])
