import pytest

from optimumai.kernels.geometry import Geometry
from optimumai.kernels.timing import Shape, estimate_launch, gpu_named, gpu_names
from optimumai.kernels.timing.machine.occupancy import occupancy_of


def fill(ctx, out):
    out[ctx.idx.global_id] = 1.0


def estimate(gpu):
    return estimate_launch(fill, 1 << 16, 1024, (Shape(1 << 26),), gpu)


@pytest.mark.parametrize(("name", "tflops"), [("a100", 19.5), ("RTX 4090", 82.6), ("T4", 8.14)])
def test_unmeasured_cards_reach_their_listed_peak_and_say_that_they_are_unvalidated(name, tflops):
    assert gpu_named(name).peak_tflops(double=False) == pytest.approx(tflops, rel=0.01)
    result = estimate(name)
    assert "unvalidated" in str(result).splitlines()[0] and not result.to_dict()["validated"]
    assert result.gb_per_s < gpu_named(name).dram_gb_per_s


def test_the_h100s_error_stands_beside_its_time():
    result = estimate("h100")
    assert f"{result.mean_error:.0%}" in str(result)
    assert not estimate(gpu_named("h100").but(sms=66)).validated


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match=", ".join(gpu_names())):
        gpu_named("../h200")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_users_card(tmp_path, encoding, newline):
    path = tmp_path / "mine.toml"
    path.write_text('like = "t4"\ndram_gb_per_s = 160\n', encoding, newline=newline)
    mine = estimate(str(path))
    assert (mine.gpu, mine.validated) == ("mine", False)
    assert mine.limits["dram"] == pytest.approx(2 * estimate("t4").limits["dram"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('like = "t4"\nsm = 3', "no figure called sm"),
        ('like = "t4"\nsms = 0', "sms must be a positive whole number"),
        ('like = "t4"\nclock_mhz = "fast"', "clock_mhz must be a positive number"),
        ('like = "v100"', "like must be one of"),
        ('like = "t4"\nvalidation = {mean_error = 0}', "only the built-in cards"),
        ("sms = 3", "name is missing"),
        ('like = "t4"\nname = ""', "name must be some text"),
        ("format = 2", "format = 1"),
        ("sms 3", "line 1"),
    ],
)
def test_a_bad_card_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(ValueError, match=f"bad.toml.*{cause}"):
        gpu_named(tmp_path / "bad.toml")


@pytest.mark.parametrize(
    ("grid", "block", "registers", "shared", "blocks", "limiter"),
    [
        (10_000, 256, 32, 0, 8, "threads"),
        (10_000, 32, 32, 0, 32, "blocks"),
        (10_000, 256, 105, 0, 2, "registers"),
        (10_000, 128, 32, 48 * 1024, 4, "shared memory"),
        (133, 256, 32, 0, 2, "grid size"),
    ],
)
def test_occupancy(grid, block, registers, shared, blocks, limiter):
    occupancy = occupancy_of(gpu_named("h100"), Geometry.of(grid, block), registers, shared)
    assert (occupancy.blocks, occupancy.limiter) == (blocks, limiter)


def test_a_block_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="T4 cannot run this launch.*shared memory"):
        occupancy_of(gpu_named("t4"), Geometry.of(1, 32), 32, 100 * 1024)
