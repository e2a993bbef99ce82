"""What the report of a sweep says, on models whose answers follow from arithmetic."""

import re
import shlex
from pathlib import Path

import pytest

RULES = """
    param a = 0.0
    param b = 0.0
    param close = 10d
    metric noisy = a + normal(0, 1)
    metric idle = random()
    metric days = close / 1d
    metric pooled = a + random() for i in range(2)
"""


@pytest.fixture
def sweep(write, cli):
    write("m.rules", RULES)

    def sweep(flags, more=""):
        write("m.toml", f'rules = "m.rules"\nticks = 0\nstart = 2026-10-01\n{more}')
        return cli("sweep", "m.toml", "--engine=closures", *shlex.split(flags))

    return sweep


def said(finished):
    return " ".join(finished.out.split())


def test_one_param_has_all_the_variance_that_is_not_noise(sweep):
    found = sweep("--vary a=0..6 --sobol 64 --metric noisy --json").json
    (index,) = found["sobol"]["noisy"]
    assert [index["first"], index["total"]] == pytest.approx([1, 1], abs=0.1)
    # A uniform range of 6 has a variance of 3, and the noise adds 1.
    assert found["chance"]["noisy"] == pytest.approx(1 / 4, abs=0.12)


def test_a_value_with_no_interval_does_not_look_exact(sweep):
    flags = "--vary a=0,1 --metric 'p90(pooled)' --seeds"
    assert "(needs more seeds)" in said(sweep(f"{flags} 4"))
    assert "needs more" not in said(sweep(f"{flags} 200"))


def test_no_point_is_the_best_if_none_meets_the_targets(sweep):
    flags, one = "--vary close=1d,2d,3d", '[targets]\ndays = "{}"\n'
    assert "Best is close=2d, with 1 of 1" in said(sweep(flags, one.format("1.5..2.5")))
    missed = said(sweep(flags, one.format("5..6")))
    assert "No point meets the target. The nearest is close=3d." in missed
    missed = said(sweep(flags, one.format("5..6") + 'idle = "0..1"'))
    assert "No point meets every target. The nearest is close=3d, with 1 of 2 targets" in missed


def test_fresh_seeds_that_are_off_the_goal_are_explained(sweep):
    seen = set()
    for seed in range(1, 1200, 40):
        flags = f"--vary a=0..20 --goal noisy=10 --metric noisy --seeds 16 --seed {seed}"
        goal = sweep(f"{flags} --json").json["goal"]
        is_off = not goal["confirmation"]["low"] <= 10 <= goal["confirmation"]["high"]
        if goal["verdict"] == "met" and is_off not in seen:
            text = said(sweep(flags))
            assert ("off the goal" in text, "Confirmed on" in text) == (is_off, not is_off)
            seen.add(is_off)
    assert seen == {False, True}


def test_a_heat_map_of_noise_says_so(sweep):
    sweep("--vary a=0,9 --vary b=0,1 --metric idle --report idle.html")
    sweep("--vary a=0,9 --vary b=0,1 --metric noisy --report noisy.html")
    idle, noisy = (Path(f"{name}.html").read_text("utf-8") for name in ("idle", "noisy"))
    assert "idle (did not move beyond chance)" in idle and "(did not move" not in noisy
    assert not re.search("seeds each; with 95%", noisy) and "with 95% intervals" in noisy


def test_values_that_were_written_as_dates_are_shown_as_dates(sweep):
    table = '[sweep.vary]\nclose = "2026-10-20..2026-10-22:1d"'
    text = said(sweep("--metric days", table))
    assert "2026-10-21 20" in text and "at close=2026-10-22" in text
    assert "at close = 2026-10-21" in said(sweep("--goal days=20", table))
    assert "2026" not in said(sweep("--metric days --vary close=19d,20d", table))
