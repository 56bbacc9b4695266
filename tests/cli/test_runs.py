import json
import os

import pytest
from click.testing import CliRunner

from optimumai.cli.main import main
from optimumai.kernels.backends import Measurement, Resources
from optimumai.kernels.backends.measuring import records


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OPTIMUMAI_RUNS", str(tmp_path))
    return tmp_path


def runs(*args):
    return CliRunner().invoke(main, ["runs", *args])


def record(seconds, sizes="n = 8", **rest):
    def timed(median):
        return Measurement.of(
            [median * (1 + k / 1000) for k in range(-10, 11)], "high", "clock steady", "A GPU"
        )

    ours = records.Row(
        "[bold]ours", timed(seconds), 1e-3 / seconds, "slower", Resources(64, 0, 96, 96, 1, 0.5)
    )
    rows = (
        ours if seconds < 1 else records.Row("[bold]ours", problem="wrong result"),
        records.Row("theirs", timed(1e-3), 1),
    )
    return records.Record("add", sizes, "A GPU", "theirs", 10**9, 10**6, 2e12, 5e13, rows, **rest)


def test_a_run_is_listed_and_shown_as_it_was_saved(folder):
    assert "No runs yet" in runs().output
    saved = record(2e-3)
    assert records.load(records.save(saved, folder)) == saved
    assert saved.id in runs("list").output
    text = runs("show", saved.id[:4]).output
    assert all(part in text for part in ("[bold]ours", "2.000 ms", "GB/s", "500", "25%", "0.50×", "spills"))
    assert json.loads(runs("show", "--json").output)["format"] == 1


@pytest.mark.parametrize(
    ("seconds", "verdict", "status"),
    [(2.2e-3, "slower", 1), (2.02e-3, "parity", 0), (1e-3, "faster", 0), (1, "broken", 1)],
)
def test_the_latest_run_is_compared_with_the_last_of_the_same_work(folder, seconds, verdict, status):
    for each in (record(2e-3), record(9e-3, "n = 9"), record(seconds)):
        records.save(each, folder)
    result = runs("compare")
    assert verdict in result.output.splitlines()[3] and result.exit_code == status


def test_different_work_is_not_compared(folder):
    paths = [str(records.save(record(2e-3, sizes), folder)) for sizes in ("n = 8", "n = 9")]
    assert "different work" in runs("compare", *paths).output


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: "[]",
        lambda text: text.replace('"high",', '"HIGH",'),
        lambda text: text.replace('"format": 1', '"format": 2'),
        lambda text: text.replace('"median": 0.002', '"median": "fast"'),
        lambda text: text.replace('"median": 0.002', '"median": 0'),
        lambda text: text.replace('"title": "add"', '"title": 7'),
    ],
)
def test_a_damaged_file_costs_only_itself(folder, damage):
    good, bad = (records.save(record(2e-3), folder) for _ in range(2))
    bad.write_text(damage(bad.read_text()))
    result = runs("list")
    assert (
        result.exit_code == 0
        and good.stem in result.stdout
        and "not a saved run" in " ".join(result.stderr.split())
    )


def test_a_save_that_is_cut_short_leaves_no_record(folder, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="space"):
        records.save(record(2e-3), folder)
    assert records.load_all(folder) == ([], [])
