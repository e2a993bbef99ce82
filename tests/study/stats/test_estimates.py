import math

import numpy as np
import pytest
from scipy import stats

from rulesim import InputError
from rulesim.runtime.blocks import Values
from rulesim.scenario.settings.ranges import read_interval
from rulesim.study.execution.batches import Batch
from rulesim.study.execution.execution import Execution
from rulesim.study.stats.estimates import MEAN, Estimator
from rulesim.study.stats.measure_parser import choose_measures
from rulesim.study.stats.targets import read_targets

RULES = """
enum Class: mage, rogue
metric x = tick * 2
metric won = tick > 1
metric late = tick if tick > 100 else none
metric rate[c in Class] = 1 + int(c == mage)
"""
SKEWED = np.random.default_rng(0).exponential(size=500)


def ends(statistic, values, looks=1):
    found = statistic.estimate(Values.of(list(values)), looks)
    return found.low, found.high


@pytest.mark.parametrize("hits", [0, 1, 8, 15, 16])
def test_a_share_has_wilsons_interval(hits):
    theirs = stats.binomtest(hits, 16).proportion_ci(method="wilson")
    assert ends(MEAN, [True] * hits + [False] * (16 - hits)) == pytest.approx(tuple(theirs))


def test_a_mean_has_students_interval():
    theirs = stats.ttest_1samp(SKEWED, 0).confidence_interval()
    assert ends(MEAN, SKEWED) == pytest.approx(tuple(theirs))
    plain = stats.ttest_1samp(SKEWED, 0).confidence_interval(1 - 0.05 / 8)
    low, high = ends(MEAN, SKEWED, looks=8)
    assert low == pytest.approx(plain.low) and high > plain.high


@pytest.mark.parametrize("level", [0.01, 0.5, 0.9, 0.99])
def test_a_quantile_has_the_interval_of_its_ranks(level):
    theirs = stats.quantile_test(SKEWED, p=level).confidence_interval()
    assert ends(Estimator("quantile", level), SKEWED) == tuple(theirs)


def test_a_quantile_says_how_many_seeds_it_needs():
    """0.99 to the power of 368 is the first below 2.5%."""
    p99 = Estimator("quantile", 0.99)
    short, enough = (p99.estimate(Values.of(list(SKEWED[:n]))) for n in (367, 368))
    assert (short.high, short.seeds_needed) == (None, 368)
    assert (enough.high, enough.seeds_needed) == (SKEWED[:368].max(), None)


def test_the_spread_of_normal_values_has_about_the_interval_of_chi_squared():
    values = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    theirs = values.std(ddof=1) * np.sqrt(1999 / stats.chi2.ppf([0.975, 0.025], 1999))
    assert ends(Estimator("spread"), values) == pytest.approx(theirs, rel=2e-3)


def test_the_spread_has_the_interval_of_bonetts_own_example():
    values = [15.83, 16.01, 16.24, 16.42, 15.33, 15.44, 16.88, 16.31]
    assert ends(Estimator("spread"), values) == pytest.approx((0.3263, 1.0841), abs=5e-5)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("p99.9(max(x))", {"p99.9(max(x))": 6}),
        ("median( x@1s )", {"median(x@1s)": 2}),
        ("spread(x)", {"spread(x)": 0}),
        ("mean(x)", {"mean(x)": 3}),
        ("mean(max(x))", {"mean(max(x))": 6}),
        ("share(x>=6)", {"share(x >= 6)": 1}),
        ("share(mean(x) != 300%)", {"share(mean(x) != 300%)": 0}),
        ("share(won)", {"share(won)": 1}),
        ("share(late > 1)", {"share(late > 1)": None}),
        ("never=share(late == none)", {"never": 1}),
        ("rate[*]", {"rate[mage]": 2, "rate[rogue]": 1}),
        ("top=share(rate[*] > 1)", {"top[mage]": 1, "top[rogue]": 0}),
        ("p90(ticks)", {"p90(ticks)": 3}),
    ],
)
def test_what_can_be_measured(model, written, expected):
    scenario, execution, found = model(RULES, ticks=3)._scenario, Execution("closures"), {}
    for measure in choose_measures([written], [scenario]):
        blocks = execution.results([Batch(execution.setup(scenario), range(3), measure.of)])
        found[measure.label] = measure.statistic.estimate(Values.joined(list(blocks))).value
    assert found == expected


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("p100(x)", "between 0 and 100"),
        ("max(p90(x))", "cannot read"),
        ("p90(p90(x))", "cannot read"),
        ("share(x)", "compare with a number"),
        ("share(x = 3)", "compare with a number"),
        ("share(x > won)", "compare with a number"),
        ("x > 3", "share"),
        ("p90(wan)", "did you mean `won`"),
        ("x[*]", "no metric named"),
    ],
)
def test_what_cannot_be_measured(model, written, message):
    with pytest.raises(InputError, match=message):
        choose_measures([written], [model(RULES)._scenario])


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("45%..55%", (0.45, 0.55)),
        ("..180", (-math.inf, 180)),
        (" 2min .. ", (120, math.inf)),
        ("-1.5..-0.5", (-1.5, -0.5)),
        ("50% ± 5%", (0.45, 0.55)),
        ("200+-10%", (180, 220)),
    ],
)
def test_ranges(written, expected):
    assert read_interval(written) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x = 3", "main.toml:3: the target `x`: expected a range"),
        ('x = "5..1"', "ends before it starts"),
        ('x = ".."', "expected a range"),
        ('won = "45..55"', "needs its `%`"),
        ('won = "45..55%"', "45%..55%"),
        ('wan = "..1"', "main.toml:3: .*did you mean `won`"),
    ],
)
def test_mistakes_in_targets(model, line, message):
    with pytest.raises(InputError, match=message):
        read_targets(model(RULES, scenario=f"[targets]\n{line}")._scenario)


def test_a_flag_replaces_a_target_and_one_index_is_an_exception_to_all(model):
    table = '[targets]\n"rate[mage]" = "2..3"\n"rate[*]" = "..1"\n"share(x == 2)" = "..5%"'
    targets = read_targets(model(RULES, scenario=table)._scenario, ["share(x==2)=..1%"])
    assert {each.name: each.most for each in targets} == {
        "rate[mage]": 3,
        "rate[rogue]": 1,
        "share(x == 2)": 0.01,
    }


def test_verdicts(model):
    """Wilson's interval for 50 in 100 is 40.4% to 59.6%."""
    scenario, half = model(RULES)._scenario, [True, False] * 50

    def verdict(values, *written):
        return read_targets(scenario, written)[0].judge(Values.of(values)).verdict

    assert verdict(half, "won=40%..60%") == "met"
    assert verdict(half, "won=45%..55%") == "unclear"
    assert verdict(half, "won=60%..") == "missed"
    assert verdict(list(range(100)), "p99(x)=..1000") == "unclear"
    assert verdict(list(range(100)), "p99(x)=..10") == "missed"
    assert verdict([1, 2, None] * 20, "late=..5") == "unclear"
    assert verdict([1, 2, None] * 20, "late=..5", "share(late == none)=..50%") == "met"
