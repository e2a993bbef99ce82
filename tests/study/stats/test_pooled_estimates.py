"""The statistics of pooled metrics, against NumPy, closed forms and a slice of the calibration."""

from itertools import combinations

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.pooled_calibration import coverages
from rulesim.study.stats import order_statistics, pooled_values
from rulesim.study.stats.estimates import MEAN, Estimator
from rulesim.study.stats.pooled_changes import pooled_changes
from rulesim.study.stats.pooled_estimates import pooled_estimates
from rulesim.study.stats.pooled_values import PooledValues
from rulesim.study.stats.synergy import synergies

# A run's values share a level, and a higher level gives more of them.
LUMPY = """
    var level = exponential(1)
    event Seen:
        size: float
        sort: int
    setup:
        for i in range(poisson(30 * level)):
            send Seen(size = round(8 * level * random()) / 4, sort = random_int(0, 11))
    metric m = s.size for s in Seen by s.sort
"""


def sample_of(runs, is_share=False):
    counts, totals = np.array([len(each) for each in runs]), np.array([sum(each) for each in runs])
    values = np.concatenate(runs, dtype=float)
    return PooledValues(len(runs), np.arange(len(runs)), counts, totals, is_share, values)


def test_each_statistic_is_that_of_all_the_values(model, monkeypatch):
    monkeypatch.setattr(pooled_values, "_PIECE", 97)
    game = model(LUMPY, ticks=0)
    frame = game.values("m", seeds=60).to_pandas()
    asked = ["m", "p90(m)", "median(m)", "spread(m)", "share(m >= 2)", "sum(m)", "count(m)"]
    found = game.measure([*asked, "max(m)"], seeds=60)
    for index, own in [("", frame), *((f"[{sort}]", own) for sort, own in frame.groupby("sort"))]:
        values = own["value"].to_numpy()
        expected = [values.mean(), np.quantile(values, 0.9), np.median(values), values.std(ddof=1)]
        expected += [(values >= 2).mean(), values.sum() / 60, len(values) / 60]
        expected += [own.groupby("seed")["value"].max().mean()]
        rows = [
            found[each.replace("(m", f"(m{index}") if each != "m" else f"m{index}"]
            for each in [*asked, "max(m)"]
        ]
        assert [each["value"] for each in rows] == pytest.approx(expected, rel=1e-12)
        assert {each["values"] for each in rows} == {len(values)}


@pytest.mark.parametrize("level", [0.001, 0.3, 0.5, 0.9, 0.999])
@pytest.mark.parametrize("places", [0, 9])
def test_a_bracket_gives_the_ranks_that_sorting_does(monkeypatch, level, places):
    values = np.random.default_rng(0).exponential(size=200_000).round(places)
    monkeypatch.setattr(order_statistics, "_MOST_SORTED", 0)
    found = order_statistics.OrderStatistics(sample_of([values]), level)
    assert found.quantile() == pytest.approx(np.quantile(values, level), rel=1e-14)
    assert [found[rank] for rank in range(0, len(values), 97)] == np.sort(values)[::97].tolist()


def test_copies_within_a_run_add_no_certainty():
    """With levels that are symmetric, the interval is Student's for the runs."""
    levels = np.linspace(-1, 3, 50)
    (found,) = pooled_estimates(MEAN, [sample_of([[each] * 1000 for each in levels])])
    half = stats.sem(levels) * stats.t.ppf(0.975, 49)
    # Its degrees of freedom allow for the runs' unequal pulls, so it is a little wider.
    assert half <= found.high - 1 <= 1.03 * half and found.low == pytest.approx(2 - found.high)


@pytest.mark.parametrize("estimator", [MEAN, Estimator("quantile", 0.5)])
def test_a_paired_change_leaves_out_what_the_runs_share(estimator):
    random = np.random.default_rng(0)
    before = [level + random.normal(size=20) for level in 5 * random.normal(size=400)]
    sides = sample_of(before), sample_of([run + 0.5 for run in before])
    (found,) = pooled_changes(estimator, [sides])
    (alone,) = pooled_estimates(estimator, [sample_of(before)])
    assert found.change == pytest.approx(0.5) and 0 < found.low <= 0.5 + 1e-9
    assert found.high - found.low < (alone.high - alone.low) / 2


def test_intervals_hold_where_values_go_together_and_their_number_goes_with_them():
    # 93%, less two standard errors of 300 studies.
    assert min(coverages("both of those", 64, 300).values()) >= 0.9


def special_pairs(seed, bonus):
    """Of 60 members that add up on the logistic scale, with a bonus for one pair."""
    random, pairs = np.random.default_rng(seed), np.array([*combinations(range(60), 2)])
    odds = random.normal(0, 0.5, 60)[pairs].sum(axis=1) + bonus * (np.arange(1770) == 700)
    wins = random.random((1770, 300)) < special.expit(odds)[:, None]
    runs, ones = np.arange(300), np.ones(300, int)
    samples = [PooledValues(300, runs, ones, each * 1, is_share=True) for each in wins]
    estimates = [*zip(*(pooled_estimates(MEAN, samples, n) for n in (1, 1770)), strict=True)]
    return [at for at, each in enumerate(synergies(pairs, estimates)) if each.is_special]


def test_a_planted_pair_is_special_and_strong_members_are_not():
    assert special_pairs(0, bonus=1.5) == [700]
    assert sum(bool(special_pairs(seed, bonus=0)) for seed in range(8)) <= 1


@pytest.mark.parametrize("bonus", [3, 100, 1e9])
def test_a_pair_far_beyond_the_rest_is_the_only_special_one(bonus):
    random, pairs = np.random.default_rng(0), np.array([*combinations(range(40), 2)])
    levels = random.normal(0, 1, 40)[pairs].sum(axis=1) + bonus * (np.arange(len(pairs)) == 5)
    samples = [sample_of(level + random.normal(size=(50, 1))) for level in levels]
    estimates = [*zip(*(pooled_estimates(MEAN, samples, n) for n in (1, 780)), strict=True)]
    special = {at: e.excess for at, e in enumerate(synergies(pairs, estimates)) if e.is_special}
    assert special == {5: pytest.approx(bonus, abs=0.5)}


def test_a_share_is_known_at_least_as_well_as_its_runs_alone_would_give():
    """Two of 50 runs lose one game of two. The runs alone would give Clopper and Pearson's end."""
    (found,) = pooled_estimates(MEAN, [sample_of([[1, 1]] * 48 + [[1, 0]] * 2, True)], 3000)
    assert found.low >= stats.beta.ppf(0.025 / 3000, 49, 2) * (1 - 1e-9)


def test_the_changes_of_many_groups_are_those_of_each_alone():
    random = np.random.default_rng(0)

    def sample():
        runs = np.flatnonzero(random.random(40) < 0.5)
        counts = random.integers(1, 9, len(runs))
        return PooledValues(40, runs, counts, random.binomial(counts, 0.4), is_share=True)

    groups = [(sample(), sample()) for _ in range(5)]
    assert pooled_changes(MEAN, groups) == [pooled_changes(MEAN, [each])[0] for each in groups]
