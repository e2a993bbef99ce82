"""Every study gives the same estimate of the same runs, and warns of skew at the same threshold."""

import math

import numpy as np
import pytest
from scipy import stats

import rulesim
from rulesim.runtime.blocks import Values
from rulesim.study.stats.effects import paired
from rulesim.study.stats.estimates import MEAN, Estimator, values_of

RULES = """
    param idle = 0.5 in 0..1
    var draw: float = exponential(1)
    metric prize = pow(draw, 3)
    metric won = draw > 0.03
"""
MEASURES = ["prize", "won", "p75(prize)", "spread(prize)"]


def expected_estimates(prizes, wins):
    """Return the value, the ends and the warning for each of `MEASURES`."""
    count, sd, z = len(prizes), prizes.std(ddof=1), stats.norm.ppf(0.975)
    # Bonett's interval for the variance is symmetric on a log scale.
    centre = stats.trim_mean(prizes, 1 / (2 * math.sqrt(count - 4)))
    kurtosis, c = np.mean((prizes - centre) ** 4) / prizes.var() ** 2, count / (count - z)
    reach = z * c * math.sqrt((kurtosis - (count - 3) / count) / (count - 1))
    bonett = [math.sqrt(c * sd**2 * math.exp(each)) for each in (-reach, reach)]
    student = stats.ttest_1samp(prizes, 0).confidence_interval()
    wilson = stats.binomtest(int(wins.sum()), count).proportion_ci(method="wilson")
    ranks = stats.quantile_test(prizes, p=0.75).confidence_interval()
    return [
        [prizes.mean(), *student, "strong skew"],
        [wins.mean(), *wilson, "few seeds that go the other way"],
        [np.quantile(prizes, 0.75), *ranks, None],
        [sd, *bonett, "strong skew"],
    ]


def test_every_study_gives_the_same_estimates(model, cli):
    game, targets = model(RULES, scenario="ticks = 0"), dict.fromkeys(MEASURES, "0..")
    # So small a budget leaves one look at the fresh seeds. The others then run just those seeds.
    flags = [part for name in MEASURES for part in ("--target", f"{name}=0..")]
    common = ["main.toml", "--engine", "closures", "--json", *flags]
    tuned = cli("tune", *common, "--vary", "idle", "--budget", 150).json
    seeds = {"seed": tuned["first_seed"], "seeds": tuned["seeds"]}
    flags = [part for name in MEASURES for part in ("--metric", name)]
    run = cli("run", *common, *flags, "--seed", seeds["seed"], "--seeds", seeds["seeds"]).json
    (point,) = rulesim.sweep(game, ["idle=0.5"], metrics=MEASURES, **seeds)["points"]
    diff = rulesim.diff(game.set(idle=0.4), game, metrics=MEASURES, targets=targets, **seeds)
    found = {
        "run": run["metrics"],
        "target": run["targets"],
        "measure": game.measure(MEASURES, **seeds).values(),
        "sweep": [each | {"value": each["mean"]} for each in point["metrics"].values()],
        "diff": diff.targets.values(),
    }
    found = {
        study: [[row[key] for key in ("value", "low", "high", "rough")] for row in rows]
        for study, rows in found.items()
    }

    assert found == dict.fromkeys(found, found["run"])
    # The two studies that may stop early allow for that alike.
    tested = game.test_targets(targets, max_seeds=seeds["seeds"], seed=seeds["seed"])
    keys = "value", "low", "high", "rough"
    for own, other, row in zip(tuned["targets"], tested.values(), found["run"], strict=True):
        assert [own[key] for key in keys] == [other[key] for key in keys]
        assert (own["value"], own["rough"]) == (row[0], row[3])
    assert [diff.metrics[name]["after"] for name in MEASURES] == [row[0] for row in found["run"]]
    finals = game.run_many(seeds["seeds"], seed=seeds["seed"]).metrics
    expected = expected_estimates(finals["prize"], finals["won"])
    assert found["run"] == [
        [*(pytest.approx(each, rel=1e-12) for each in numbers), warning]
        for *numbers, warning in expected
    ]


@pytest.mark.parametrize(
    ("estimator", "is_share"),
    [
        (MEAN, False),
        (MEAN, True),
        (Estimator("quantile", 0.8), False),
        (Estimator("spread"), False),
    ],
)
def test_many_samples_at_once_give_what_each_gives_alone(estimator, is_share):
    random = np.random.default_rng(0)
    rows = random.lognormal(size=(40, 48)) * 10.0 ** random.integers(-200, 200, (40, 1))
    rows[-1] = 0.1
    rows = (random.random(rows.shape) < 0.1).astype(float) if is_share else rows
    # The first rows have 0, 1, 2 and so on values, and the rest lack a few or none.
    rows[:20][np.triu_indices(20, m=48)] = np.nan
    rows[20:30][random.random((10, 48)) < 0.05] = np.nan
    together = estimator.estimate_rows(rows, is_share)
    for index, row in enumerate(rows):
        alone = estimator.estimate(values_of(row, is_share))
        assert estimator.pick(together, (index,), len(row), is_share) == alone


@pytest.mark.parametrize(("ones", "warning"), [(20, "strong skew"), (21, "")])
def test_a_mean_and_a_change_are_rough_from_the_same_skew(ones, warning):
    """The skew of k ones among 100 zeros and ones is (1 - 2p) / sqrt(p (1 - p)), for p = k / 100.

    Its square is 2.25 for 20 ones and 2.03 for 21, or 2.18 and 1.97 by the sample's deviation. At
    50 seeds for each unit of that, 100 seeds are enough for the second only.
    """
    values = [1] * ones + [0] * (100 - ones)
    assert MEAN.estimate(Values.of(values)).rough == warning
    assert paired("m", [0] * 100, values).rough == warning


def test_the_skew_threshold_keeps_silent_misses_rare_and_spares_mild_skew():
    random = np.random.default_rng(0)
    skewed = MEAN.estimate_rows(random.exponential(size=(4000, 128)), False)
    is_missed = (skewed.low > 1) | (skewed.high < 1)
    assert is_missed.mean() > 0.05 > 0.04 > (is_missed & (skewed.roughness == 0)).mean()
    # A gamma of shape 4 has a skew of 1, and its interval holds as often as it should.
    mild = MEAN.estimate_rows(random.gamma(4, size=(1000, 128)), False)
    assert (mild.roughness != 0).mean() < 0.05
