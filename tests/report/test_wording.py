"""What the reports of `run`, `diff` and `test` say and draw."""

import re
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

CARDS = """
    table Card from "cards.csv":
        cost: int
    kind Hand:
        card: Card
    var x: float
    setup:
        x = random()
        for c in Card:
            spawn Hand(card = c)
    metric paid = h.card.cost for h in Hand by h.card
    metric fixed = 430000
    metric noise = x
"""
DATED = """
    param close = 9d
    metric closed in d = close
    metric days = now / 1d
"""


@pytest.fixture
def said(cli):
    """Runs a command, and returns its output with single spaces."""

    def said(*arguments):
        finished = cli(*arguments, "--engine", "closures")
        return " ".join((finished.out + finished.err).split())

    return said


@pytest.fixture
def cards(write):
    write("cards.csv", "name,cost\n" + "".join(f"c{n},{n}\n" for n in range(1, 10)))
    return write("cards.rules", CARDS)


@pytest.fixture
def drawn(write):
    write("draws.csv", "a\n" + "".join(f"{n * n}\n" for n in range(101)))
    rules = write("drawn.rules", "param a = 1.0\nparam b = 1.0\nmetric y = a * b")
    return rules, "--draws", "draws.csv", "--ticks", 0


@pytest.fixture
def dated(write):
    write("dated.rules", DATED)
    return write("dated.toml", 'rules = "dated.rules"\nstart = 2026-09-01\ndt = "6h"\nticks = 40')


def texts_in(path):
    return re.findall(r"<!-- (.*?) -->", Path(path).read_text("utf-8"))


def test_a_forecast_leads_with_its_median_and_range(said, drawn):
    assert "metric median p5 p95 mean 95% interval" in said("run", *drawn, "--report", "r.md")
    # The squares of 0 to 100 have the quantiles 5², 50² and 95², and the mean 100 · 201 / 6.
    lead = "has a median of 2,500, and 90% of the runs lie from 25 to 9,025. The mean is 3,350 ("
    assert f"{lead}95% interval of the mean: " in Path("r.md").read_text("utf-8")


def test_more_seeds_are_not_advised_once_every_draw_has_run(said, drawn):
    compared = said("diff", *drawn, "--change", "b=0.5")
    assert "50% lower on average" in compared
    for text in (compared, said("test", *drawn[:3], "--target", "y=0..9000")):
        assert "Use more draws to check" in text and "more seeds" not in text


def test_a_plot_charts_groups_and_labels_a_histogram(said, cards):
    said("run", cards, "--seeds", 40, "--ticks", 0, "--plot", "p.svg")
    texts = texts_in("p.svg")
    assert {"paid", "c1", "c9"} <= set(texts)
    # The constant has a curve, and only `noise` has a histogram too.
    assert [texts.count(each) for each in ("fixed", "noise", "% of seeds")] == [1, 2, 1]


def test_a_picture_with_no_chart_is_announced(said, write):
    assert "`p.svg` has no chart" in said("run", write("a.rules", "var x: int"), "--plot", "p.svg")


def test_a_workbook_has_findings_and_puts_results_first(said, cards):
    said("run", cards, "--seeds", 40, "--ticks", 0, "--report", "r.xlsx")
    book = CalamineWorkbook.from_path("r.xlsx")
    lines = [
        row[0] for row in book.get_sheet_by_name("Findings", load_merged_cells=False).to_python()
    ]
    assert "paid[c9] is the highest of 9, at 9." in lines
    headings = book.get_sheet_by_name("At the end", load_merged_cells=False).to_python()[0]
    assert headings[:2] + headings[-2:] == ["metric", "mean", "Card", "cost"]


def test_sparklines_end_where_the_runs_do(said, write):
    rules = write("a.rules", "param k = 1\nmetric age = k * tick\nstop when tick >= 7")
    assert " ▁▂▃▄▅▆▇█ " in said("run", rules, "--seeds", 3) + " "
    assert " ▁▂▃▄▅▆▇█ " in said("diff", rules, "--change", "k=2", "--seeds", 8)


@pytest.mark.parametrize("values", ["2026-09-03,2026-09-10", "2026-09-03..2026-09-10:7d"])
@pytest.mark.parametrize("flags", [["--each"], ["--change", "dt=3h", "--across"]])
def test_dates_name_variants_and_points(said, dated, flags, values):
    text = said("diff", dated, "--seeds", 8, *flags, f"close={values}")
    assert "close=2026-09-03" in text and "close=2026-09-10" in text
    assert "--across" not in flags or "setting dt 6h → 3h" in text


def test_a_share_compares_with_a_date(cli, dated):
    shares = [f"--metric=share(closed <= 2026-09-{day})" for day in ("09", "10")]
    found = cli("run", dated, "--seeds", 2, "--json", *shares).json["metrics"]
    assert [each["value"] for each in found] == [0, 1]


def test_sd_is_spread(cli, cards):
    flags = "--seeds", 40, "--json", "--metric", "sd(noise)", "--metric", "spread(noise)"
    first, second = cli("run", cards, *flags).json["metrics"]
    assert first["value"] == second["value"] == pytest.approx(12**-0.5, abs=0.06)


def test_no_edit_allows_for_data_that_is_not_read(said, cards):
    assert "data that the model does not read" in said("diff", cards, cards, "--seeds", 2)


def test_a_change_of_spread_is_told_once(said, write):
    rules = "param k = 1.0\nvar x: float\nsetup:\n    x = k * random()\nmetric y = x"
    flags = "diff", write("a.rules", rules), "--change=k=3", "--seeds=500", "--metric=p90(y)"
    assert "and y varies more" in said(*flags, "--ticks", 0)
    assert said(*flags, "--ticks", 0, "--metric", "y").count("varies more") == 1


@pytest.mark.parametrize("seeds", [5, 6])
def test_a_verdict_needs_six_seeds(said, write, seeds):
    # Five differences all point one way with a chance of 1/16, and six with one of 1/32.
    rules = write("a.rules", "param k = 1\nmetric y = k")
    text = said("diff", rules, "--change", "k=5", "--seeds", seeds)
    assert ("needs at least 6 seeds" in text, "▲" in text) == (seeds == 5, seeds == 6)


def test_the_total_counts_unclear_targets(said, cards):
    text = said("test", cards, "--target", "noise=0.499..0.501", "--max-seeds", 32)
    assert "0 passed, 1 failed (counting 1 unclear target as failed)" in text
