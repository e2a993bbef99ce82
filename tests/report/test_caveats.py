"""What reports and pictures say about the runs behind their numbers."""

import re
from pathlib import Path

import numpy as np
import pytest

from rulesim.report.figures import over_runs

RACE = "param goal = 150\nmetric n = tick\nstop when tick >= goal\n"
CUT_OFF = "reached the default limit of 100 ticks"


@pytest.fixture
def said(cli):
    def said(*arguments):
        finished = cli(*arguments, "--engine=closures")
        return " ".join(f"{finished.out} {finished.err}".split())

    return said


def read(path):
    return Path(path).read_text("utf-8")


def words_in(picture):
    return " ".join(re.findall(r"<!-- (.*?) -->", read(picture)))


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_runs_that_the_default_length_cut_off_are_flagged(write, said, flags):
    write("a.rules", RACE)
    ran = said("run", "a.rules", "--seeds=4", *flags)
    assert f"4 of 4 runs {CUT_OFF}" in ran and "`--ticks` or `--duration`" in ran
    compared = said("diff", "a.rules", "--seeds=4", "--change=goal=50", *flags)
    assert f"4 of 4 runs before the edit {CUT_OFF}" in compared


@pytest.mark.parametrize(
    "command", [["test"], ["tune", "--vary=goal=101..150", "--budget=200"]], ids=["test", "tune"]
)
def test_a_verdict_on_runs_that_were_cut_off_is_flagged(write, said, command):
    write("a.rules", RACE)
    write("a.toml", 'rules = "a.rules"\n[targets]\nn = "90..110"\n')
    assert CUT_OFF in said(*command, "a.toml")
    assert CUT_OFF not in said(*command, "a.toml", "--set=ticks=100")


@pytest.mark.parametrize("command", [["sweep"], ["tune", "--maximize=n", "--budget=200"]])
def test_a_search_keeps_the_flag_in_its_json_and_report(write, cli, command):
    flags = "--vary=goal=120,150", "--json", "--report=r.md", "--engine=closures"
    (alert,) = cli(*command, write("a.rules", RACE), *flags).json["alerts"]
    assert CUT_OFF in alert and CUT_OFF in read("r.md")


def test_the_default_length_is_still_flagged_with_another_tick(write, said):
    write("a.rules", RACE)
    # At half the `dt` the limit is 200 ticks, which only a goal of 250 reaches.
    flags = "--seeds=4", "--change=dt=0.5s"
    compared = said("diff", "a.rules", *flags)
    assert f"4 of 4 runs before the edit {CUT_OFF}" in compared
    assert "counted in ticks of the `dt` before the edit" in compared
    assert f"4 of 4 runs after the edit {CUT_OFF}" in said(
        "diff", "a.rules", *flags, "--set=goal=250"
    )
    assert CUT_OFF not in said("diff", "a.rules", *flags, "--ticks=100")
    assert f"1 of 2 runs {CUT_OFF}" in said("sweep", "a.rules", "--vary=dt=1s,0.5s", "--seeds=1")


@pytest.mark.parametrize("flag", ["--ticks=100", "--duration=100s", "--set=goal=99"])
def test_a_given_length_or_a_stop_in_time_is_not_flagged(write, said, flag):
    assert CUT_OFF not in said("run", write("a.rules", RACE), flag)


def test_a_model_without_a_stop_is_not_flagged(write, said):
    assert CUT_OFF not in said("run", write("a.rules", "metric n = tick"))


@pytest.mark.parametrize("least", [1, 9])
def test_a_picture_has_its_captions_and_settings(write, said, least):
    rules = "param least = 2\nvar n = random_int(least, 9)\nmetric t = tick\nstop when tick >= n"
    said("run", write("a.rules", rules), "--seeds=1001", f"--set=least={least}", "--plot=p.svg")
    words = words_in("p.svg")
    assert "middle 80% of runs" in words and "first 1,000 of the 1,001 seeds" in words
    assert f"least={least}" in words
    assert ("keeps its last value" in words) == (least < 9)


@pytest.mark.parametrize("file", ["r.html", "p.svg"])
def test_a_chart_of_both_ends_counts_the_groups_between(write, said, file):
    write("a.rules", "metric size = n for n in range(1, 41) by n")
    flag = "--plot" if file == "p.svg" else "--report"
    said("run", "a.rules", "--ticks=0", "--seeds=30", flag, file)
    assert f"… {40 - 2 * 15} more in between …" in read(file)


def test_a_forecast_has_a_band_of_90_percent_and_a_date(write, said):
    band = over_runs("", np.zeros(1), np.arange(101.0)[:, None], has_draws=True).band
    assert np.ravel(band) == pytest.approx([5, 95])
    write("a.rules", "param a = 1.0\nmetric y = a * tick")
    write("a.toml", 'rules = "a.rules"\nstart = 2026-09-01\ndt = "1d"\nticks = 10')
    write("d.csv", "a\n" + "\n".join(map(str, range(101))))
    metrics = "--metric=y", "--metric=y@2d"
    said("run", "a.toml", "--draws=d.csv", *metrics, "--report=r.md", "--plot=p.svg")
    assert "** at the end of the run (2026-09-11) has a median of 500," in read("r.md")
    assert "2d** has a median of 100," in read("r.md")
    assert "middle 90% of runs" in words_in("p.svg")


@pytest.mark.parametrize(
    ("seeds", "reason"), [(20, "fewer than 30 seeds"), (40, "the same value in every seed")]
)
def test_a_constant_metric_is_starred_with_its_own_reason(write, said, seeds, reason):
    write("a.rules", "var x = random()\nmetric cost = 4550 if x < 2 else 0")
    shown = said("run", "a.rules", "--ticks=0", f"--seeds={seeds}", "--report=r.md")
    assert "4,550 ± 0 *" in shown and reason in shown
    assert f"**cost** is 4,550 in all {seeds} runs." in read("r.md")


def test_a_target_counts_the_runs_that_gave_it_no_values(write, said):
    write("a.rules", "var x = random()\nmetric size = x for n in range(0, 2) where x < 0.1")
    assert "up to 64 seeds" in said("test", "a.rules", "--target=size=0..1", "--max-seeds=64")


@pytest.mark.parametrize(("old", "new", "side"), [(1, 2, "before"), (2, 1, "after")])
def test_a_diff_names_the_version_that_has_a_deadlock(write, said, old, new, side):
    rules = "param units = 1\nvar r: resource = units\nmetric waiting = r.waiting\n"
    write("a.rules", f"{rules}setup:\n    using r:\n        using r:\n            pass\n")
    warned = said("diff", "a.rules", f"--set=units={old}", f"--change=units={new}", "--seeds=2")
    assert warned.count("of the version") == 1 and f"of the version {side} (`a`" in warned


def test_a_headline_about_one_metric_names_it(write, said):
    write("a.rules", "param p = 1\nmetric moved = p\nmetric still = 0")
    compared = said("diff", "a.rules", "--change=p=2", "--metric=still", "--seeds=2")
    assert "1 edit did not change still." in compared


def test_a_measure_that_no_run_has_is_named(write, said):
    write("a.rules", "kind Ant:\n    size: int\nmetric largest = max(a.size for a in Ant)")
    assert "No run has a value for largest." in said("run", "a.rules", "--seeds=3")


@pytest.mark.parametrize(
    ("values", "is_outside"), [("12..20", True), ("12,15", True), ("5..20", False)]
)
def test_a_tuning_says_if_the_values_that_it_keeps_are_out_of_range(
    write, said, values, is_outside
):
    write("a.rules", "param p = 10.0\nmetric m = abs(p - 10)")
    tuned = said("tune", "a.rules", f"--vary=p={values}", "--minimize=m")
    assert ("although `--vary` excludes them for p" in tuned) == is_outside
