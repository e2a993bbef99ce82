"""What a tuning says of its answer, and the files in which it keeps it."""

import re
import tomllib
from datetime import datetime
from pathlib import Path

import pytest

from rulesim.outputs.answer_files import AnswerFiles
from rulesim.report.sweep.words import date_cell, date_step_s

GROWTH = "param a = 10.0 in 1..100\nparam r = 0.1 in 0..1\nmetric cases = a * exp(r * tick)"
CASES = "tick,cases\n1,12\n2,21\n3,22\n4,39\n5,41\n6,70\n"


def test_a_fit_that_goes_on_replaces_its_own_answer_but_not_an_edited_one(write, cli):
    words = "tune", write("g.rules", GROWTH), "--ticks=8", "--fit", write("d.csv", CASES)
    words += "--noise=poisson", "--vary=a", "--vary=r", "--out=o", "--json"
    assert cli(*words, "--budget=1500").json["verdict"] == "unconfirmed"
    longer = cli(*words, "--budget=300000")
    assert tomllib.loads(Path("o/tuned.toml").read_text())["params"] == longer.json["params"]
    assert all(name in longer.err for name in ("tuned.toml", "draws.csv", "forecast.csv"))
    assert not list(Path("o").glob("*-2.*"))

    write("o/tuned.toml", "# mine")
    shorter = cli(*words, "--budget=1500")
    assert Path("o/tuned.toml").read_text().strip() == "# mine" and "tuned-2.toml" in shorter.err
    kept = shorter.json["before"] | tomllib.loads(Path("o/tuned-2.toml").read_text()).get(
        "params", {}
    )
    assert kept == shorter.json["params"]
    assert not list(Path("o").glob("*.csv"))


def test_only_unedited_files_of_an_earlier_answer_are_replaced_or_removed(tmp_path):
    folder = tmp_path / "o"
    folder.mkdir()
    (folder / "same.csv").write_bytes(b"1")
    (tmp_path / "outside.csv").write_bytes(b"1")
    first = AnswerFiles(folder, {}, [])
    for name in ("same.csv", "read.csv", "edited.csv", "stale.csv", "cards.csv"):
        first.write(name, b"1")
    for name in ("units", "old"):
        first.write_folder(name, {Path("a.json"): b"1", Path("deep/b.json"): b"1"})
    (folder / "edited.csv").write_bytes(b"mine")

    earlier = first.checksums | {"../outside.csv": first.checksums["cards.csv"]}
    second = AnswerFiles(folder, earlier, [folder / "read.csv"])
    second.write("cards.csv", b"2")
    second.write("cards.csv", b"3")
    second.write_folder("units", {Path("a.json"): b"2"})
    second.remove_stale()
    found = {
        p.relative_to(folder).as_posix(): p.is_dir() or p.read_bytes() for p in folder.rglob("*")
    }
    assert found == {"same.csv": b"1", "read.csv": b"1", "edited.csv": b"mine"} | {
        "cards.csv": b"2",
        "cards-2.csv": b"3",
        "units": True,
        "units/a.json": b"2",
    }
    assert (tmp_path / "outside.csv").exists()


def test_the_chart_has_values_that_start_at_zero_and_prefers_those_that_changed(write, cli):
    idle = "".join(f"param p{n} = 1 in 1..9\n" for n in range(60))
    write("z.rules", f"{idle}param last = 0 in 0..9\nmetric x = last")
    vary = [f"--vary=p{n}" for n in range(60)]
    cli("tune", "z.rules", "--ticks=0", *vary, "--vary=last", "--target=x=3..3", "--report=z.html")
    page = Path("z.html").read_text(encoding="utf-8")
    assert "0 → 3" in page and "as a share of the range searched" in page


def test_the_fresh_seeds_that_are_named_give_the_figure_that_is_reported(write, cli):
    model = write("m.rules", "param p = 20% in 0..1\nmetric won = chance(p)"), "--ticks=0"
    words = "tune", *model, "--vary=p", "--target=won=40%..60%"
    found, said = cli(*words, "--json").json, " ".join(cli(*words).out.split())
    first, last = map(int, re.search(r"fresh seeds \((\d+) to (\d+)\)", said).groups())
    assert (first, last - first + 1) == (found["first_seed"], found["seeds"])


def test_the_current_values_get_a_share_of_a_large_budget(write, cli):
    model = write("m.rules", "param p = 20% in 0..1\nmetric won = chance(p)"), "--ticks=0"
    words = "tune", *model, "--vary=p=0.2,0.5", "--target=won=49.9%..50.1%", "--budget=200000"
    found = cli(*words, "--json").json
    assert found["runs"] <= 200_000 and found["seeds_before"] > found["seeds"] / 10


@pytest.mark.parametrize(
    ("width", "shown"),
    [
        (3 * 86_400, "2026-10-12"),
        (5 * 3600, "2026-10-11T23:00"),
        (600, "2026-10-11T23:16"),
        (0, "2026-10-11T23:16:12"),
    ],
)
def test_a_date_has_the_precision_that_its_interval_supports(width, shown):
    start = datetime(2026, 10, 1, 6)
    seconds = (datetime(2026, 10, 11, 23, 16, 12) - start).total_seconds()
    assert date_cell(start, seconds, date_step_s(0, width)) == shown
