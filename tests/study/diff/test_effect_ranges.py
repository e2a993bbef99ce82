"""An effect's range over the draws, and the error of its mean, against closed forms."""

import math
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest

import rulesim
from rulesim.runtime.blocks import Values
from rulesim.study.stats.effect_ranges import EffectRanges

# The effect of `dose` is dose × a. Its noise is drawn anew on the second side, so it never cancels.
RULES = """
    param a = 0.0
    param dose = 0.0
    param more = 0.0
    metric y = 10 + dose * a + more{noise}
"""
NOISE = " + (normal(0, 2) if dose > 0 else normal(0, 2))"
Z = NormalDist().inv_cdf(0.95)


def normal_rows(count, mean=1):
    return [NormalDist(mean).inv_cdf((rank + 0.5) / count) for rank in range(count)]


@pytest.fixture
def drawing(write):
    def drawing(rows, noise=""):
        write("d.csv", "a\n" + "\n".join(map(repr, rows)))
        write("m.rules", RULES.format(noise=noise))
        write("s.toml", 'rules = "m.rules"\nticks = 0\ndraws = "d.csv"')
        return rulesim.load("s.toml")

    return drawing


def ends(row):
    return row["effect_low"], row["effect_high"]


def range_of(effect, rows, seeds, noise):
    random = np.random.default_rng(1)
    drawn, row_of = random.normal(size=(rows, 3)), np.arange(seeds) % rows
    changes = effect(*drawn.T)[row_of] + noise * random.normal(size=seeds)
    ranges = EffectRanges(dict(enumerate(drawn.T.tolist())), row_of, is_exact=False)
    return ranges.of(Values.of([0.0] * seeds), Values.of(changes.tolist()))


@pytest.mark.parametrize("rows, seeds", [(4000, 2000), (2000, 3000), (2000, 20_000)])
@pytest.mark.parametrize(
    "effect, expected",
    [
        (lambda a, b, c: 1 + 0.6 * a + 0.8 * b, (1 - Z, 1 + Z)),
        (lambda a, b, c: np.exp(a / 2), (math.exp(-Z / 2), math.exp(Z / 2))),
        (lambda a, b, c: 1 + 0 * a, (1, 1)),
    ],
)
def test_the_noise_of_single_runs_is_taken_out(effect, expected, rows, seeds):
    assert range_of(effect, rows, seeds, noise=1.5) == pytest.approx(expected, abs=0.25)


def test_an_effect_that_most_draws_lack_does_not_get_both_signs():
    low, high = range_of(lambda a, b, c: 2.0 * (a > 0.3), 200, 4000, noise=0.1)
    assert low == 0 and high == pytest.approx(2, abs=0.1)


def test_a_diff_tells_the_range_apart_from_the_error_of_the_mean(drawing, cli):
    model = drawing(normal_rows(1000), NOISE)
    for seeds in (1000, 16_000):
        row = rulesim.diff(model, model.set(dose=1), seeds=seeds).metrics["y"]
        assert ends(row) == pytest.approx((1 - Z, 1 + Z), abs=0.4 if seeds == 1000 else 0.1)
        # The draws have a variance of 1, and the two sides' noise one of 8.
        error = math.sqrt(1 / 1000 + 8 / seeds)
        assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * error, rel=0.08)
    done = cli("diff", "s.toml", "--change", "dose=1", "--seeds", 1000, "--report", "r.md")
    for text in (" ".join(done.out.split()), Path("r.md").read_text("utf-8")):
        assert "for 90% of the draws, so the direction depends on the draw" in text


def test_equal_rows_give_no_range(drawing):
    model = drawing([3.0] * 100, NOISE)
    row = rulesim.diff(model, model.set(dose=1), seeds=64).metrics["y"]
    assert ends(row) == pytest.approx((row["change"],) * 2)


def test_rules_that_draw_nothing_run_each_row_once(drawing, cli):
    model = drawing(list(range(101)))
    found = rulesim.diff(model, model.set(dose=2), metrics=["y", "share(y > 20)", "p90(y)"])
    assert found.seeds == 101 and ends(found.metrics["y"]) == (10, 190)
    assert ends(found.metrics["p90(y)"]) == (None, None)
    once = found.metrics["y"]
    again = rulesim.diff(model, model.set(dose=2), seeds=1010).metrics["y"]
    half = 1.984 * 2 * math.sqrt(101 * 102 / 12 / 101)
    assert again["high"] == pytest.approx(100 + half, abs=0.05) and again["high"] < once["high"]
    measured = model.set(dose=2).measure(["y"], seeds=1010)["y"]
    assert measured["high"] == pytest.approx(110 + half, abs=0.05)
    judged = model.set(dose=2).test_targets({"y": "109..111"})["y"]
    assert (judged["seeds"], judged["verdict"]) == (101, "unclear")
    out = cli("run", "s.toml", "--set", "dose=2").out
    assert "a forecast over 101 draws" in out and {"p5", "20", "p95", "200"} <= {*out.split()}


@pytest.mark.parametrize("seeds", [3, 60])
def test_blame_gives_each_version_its_own_sides_draws(drawing, seeds):
    before = drawing([2.0, 4.0, 9.0]).set(dose=1)
    found = rulesim.diff(before, before.set({"a*": 3, "more": 7}), seeds=seeds, blame=True)
    assert [each["change"] for each in found.blame] == pytest.approx([10, 7])
    assert found.blame[0]["high"] == pytest.approx(10 + 4.303 * math.sqrt(52 / 3), rel=0.05)


def test_a_pooled_mean_has_the_range_of_each_runs_own_mean(model, write):
    rules = """
        param a = 0.0
        param dose = 0.0
        event Seen:
            value: float
        rule see:
            send Seen(value = tick + dose * a)
        metric seen = each.value for each in Seen
    """
    rows = write("d.csv", "a\n" + "\n".join(map(str, range(21))))
    before = model(rules, ticks=3)
    found = rulesim.diff(before, before.set(dose=1), draws=rows, seeds=42)
    assert ends(found.metrics["seen"]) == pytest.approx((1, 19))


def test_a_step_in_the_effect_is_not_smoothed_into_a_loss():
    rows = np.array(normal_rows(1000, 0))
    effects = np.where(rows > 1, 10, 0.5) + np.random.default_rng(0).normal(0, 3, 1000)
    sides = (Values(each, np.ones(1000, bool)) for each in (0 * effects, effects))
    found = EffectRanges({"a": rows.tolist()}, np.arange(1000), False).of(*sides)
    # Each end is the mean of 841 or 159 runs, and is allowed three standard errors.
    assert (np.abs(np.subtract(found, (0.5, 10))) < 9 / np.sqrt([841, 159])).all()


def test_more_seeds_than_rows_do_not_rule_out_a_tail(drawing, cli):
    drawing(normal_rows(100, 0), " + normal(0, 0.001)")
    flags = "--set=dose=1", "--target=share(y>13)=..0.5%", "--target=p99.9(y)=..13", "--json"
    assert [each["verdict"] for each in cli("test", "s.toml", *flags).json["targets"]] == [
        "unclear"
    ] * 2


def test_repeating_rows_that_draw_nothing_changes_no_verdict(drawing):
    before = drawing([1.0, 2.0, 3.0])
    found = [rulesim.diff(before, before.set(dose=1), seeds=n).metrics["y"] for n in (3, 6, 99)]
    assert [each["verdict"] for each in found] == ["unclear"] * 3


def test_an_edit_is_seen_though_it_matches_one_draw_or_rounds_away_in_some(write, cli):
    write("m.rules", "param beds = 1\nmetric y = beds")
    write("d.csv", "beds\n1\n2\n10\n")
    later = '[[change]]\nat = "2s"\nparams = { "beds+" = 1 }'
    write("s.toml", f'rules = "m.rules"\ndraws = "d.csv"\nticks = 5\n{later}')
    for beds in (2, 3, 11):
        assert cli("diff", "s.toml", "--at=4s", f"--change=beds={beds}", "--json").json["edits"]
    rounded = cli("diff", "m.rules", "--draws=d.csv", "--change=beds*=1.2")
    assert "in 2 of the draws" in " ".join((rounded.out + rounded.err).split())
