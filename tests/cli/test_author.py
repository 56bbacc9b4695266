from click.testing import CliRunner

from optimumai.cli.main import main


def run(*arguments):
    return CliRunner().invoke(main, ["author", *map(str, arguments)])


def test_new_then_check(tmp_path):
    assert run("new", "square", "--in", tmp_path / "course").exit_code == 0
    checked = run("check", tmp_path / "course", "--seeds", 2)
    assert checked.exit_code == 0 and "square/no_guard: fails: out_of_bounds" in checked.output

    (tmp_path / "course/square/reference.py").write_text("def reference(x):\n    return -x\n")
    checked = run("check", tmp_path / "course/square", "--quiet")
    assert (
        checked.exit_code == 1
        and "FAIL square/solution" in checked.output
        and "square/starter" not in checked.output
    )


def test_bad_targets_are_named(tmp_path):
    assert "Did you mean matmul" in run("check", "matmull").output
    assert "has no challenge" in run("check", tmp_path).output
    assert "cannot name a challenge" in run("new", "row-sum", "--in", tmp_path).output
