import numpy as np
import pytest
from scipy import stats

from rulesim.study.stats.effects import judge, paired
from rulesim.study.stats.looks import Looks
from rulesim.study.stats.margins import Margin


def judged(*effects):
    seeds = effects[0].old.seeds + effects[0].old.missing
    judge(effects, seeds, Looks([seeds]))
    return effects[0] if len(effects) == 1 else effects


def test_three_pairs_by_hand():
    effect = judged(paired("m", [100, 200, 300], [101, 202, 303]))
    assert (effect.change, round(effect.low, 2), round(effect.high, 2)) == (2, -0.48, 4.48)
    assert (effect.p, effect.verdict, effect.rough) == (0.25, "unclear", "fewer than 30 seeds")
    assert effect.variance_reduction == pytest.approx(100**2 + 101**2)


def test_it_agrees_with_scipy():
    before, noise = np.random.default_rng(0).normal(size=(2, 50))
    after = before + 0.3 + noise
    effect, theirs = paired("m", before.tolist(), after.tolist()), stats.ttest_rel(after, before)
    assert (effect.p, effect.low, effect.high) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval())
    )


@pytest.mark.parametrize(("differing", "verdict"), [(5, "unclear"), (6, "higher")])
def test_the_signs_put_a_floor_under_p(differing, verdict):
    effect = judged(paired("m", [0] * differing, [1] * differing))
    assert (effect.p, effect.verdict) == (2.0 ** (1 - differing), verdict)


def test_holm_steps_down_and_leaves_out_the_identical():
    def shifted(k):
        return paired("m", [0] * k, [-1] * k)

    effects = judged(shifted(6), shifted(9), shifted(6), paired("same", [1] * 9, [1] * 9))
    assert [e.p_adjusted for e in effects] == [2 / 32, 3 / 256, 2 / 32, None]
    assert [e.verdict for e in effects] == ["unclear", "lower", "unclear", "identical"]


def test_a_margin_gives_equivalent():
    before, after = [100.0] * 40, [100.4, 100.6] * 20
    verdicts = [
        judged(paired("m", before, after, m)).verdict
        for m in (Margin(1), Margin(0.01, True), Margin(0.5))
    ]
    assert verdicts == ["equivalent", "equivalent", "higher"]


def test_a_missing_value_is_counted_and_never_zero():
    effect = judged(paired("m", [10, None, 30, 40], [10, 5, None, None]))
    assert (effect.before, effect.after) == (80 / 3, 7.5)
    assert (effect.missing_before, effect.missing_after, effect.verdict) == (1, 2, "unclear")
    assert paired("m", [None, 1], [None, 1]).verdict == "identical"


def test_rough_intervals_are_marked():
    assert paired("m", [0] * 64, [1] * 9 + [0] * 55).rough == "fewer than 10 seeds differ"
    assert paired("m", [0] * 64, [1] * 63 + [500]).rough == "strong skew"
    assert paired("m", [0] * 64, list(range(64))).rough == ""


def test_the_seeds_needed_follow_the_power_formula():
    effect = judged(paired("m", [0.0] * 64, [1.1, -0.9] * 32))
    # (1.96 + 0.84)² × (1.008 / 0.1)² is 797.
    assert effect.verdict == "unclear" and effect.seeds_needed == 800
