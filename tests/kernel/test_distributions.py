"""The draws that are quantiles of one uniform, against SciPy."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

import rulesim
from rulesim.kernel.lib.random import distributions

# One minus each is exact, as it is for a draw's uniform.
UNIFORMS = [2**-53, 2**-40, 2**-20, 2**-10, 1 / 32, 0.25, 15 / 32]
UNIFORMS += [1 - u for u in reversed(UNIFORMS)]
SHAPES = [1e-9, 1e-4, 0.1, 0.99, 1.0, 1.5, 20.0, 9999.0, 10001.0, 1e5]


def lognormal(mean, sd):
    spread = math.log1p((sd / mean) ** 2)
    return stats.lognorm(math.sqrt(spread), scale=mean * math.exp(-spread / 2))


def negative_binomial(mean, k):
    return stats.nbinom(k, k / (k + mean))


def triangular(low, mode, high):
    return stats.triang((mode - low) / (high - low), low, high - low)


TRIES = [0, 1, 10, 119, 255, 256, 10**4, 10**8]
QUANTILES = {
    "gamma": (stats.gamma, [(shape,) for shape in SHAPES]),
    "beta": (stats.beta, list(itertools.product([*SHAPES, 1e10], SHAPES))),
    "weibull": (stats.weibull_min, [(0.1,), (1.0,), (50.0,)]),
    "lognormal": (lognormal, [(1.0, 2.0), (5.0, 1e-6), (1e-3, 1e6)]),
    "triangular": (triangular, [(0.0, 1.0, 4.0), (2.0, 2.0, 3.0), (-3.0, -1.0, -1.0)]),
    "binomial": (
        stats.binom,
        list(itertools.product(TRIES, [0, 1e-13, 0.01, 0.2, 0.5, 0.8, 1])),
    ),
    "negative_binomial": (
        negative_binomial,
        list(itertools.product([1e-3, 3.0, 59.0, 61.0, 1e6], SHAPES[1:])),
    ),
}


@pytest.mark.parametrize("name", QUANTILES)
def test_a_quantile_is_right_to_the_farthest_tail(name):
    quantile, (law_of, cases) = getattr(distributions, f"{name}_quantile"), QUANTILES[name]
    u, slack = np.array(UNIFORMS), 1e-5
    for arguments in cases:
        x, law = np.array([quantile(each, *arguments) for each in UNIFORMS]), law_of(*arguments)
        step = np.abs(x) * 1e-11 + 1e-300
        under, over = (x - 1, x) if "binomial" in name else (x - step, x + step)
        from_below = (law.cdf(under) <= u * (1 + slack)) & (law.cdf(over) >= u * (1 - slack))
        above = 1 - u
        from_above = (law.sf(over) <= above * (1 + slack)) & (law.sf(under) >= above * (1 - slack))
        assert np.where(u < 0.5, from_below, from_above).all(), arguments
        assert (np.diff(x) >= 0).all(), arguments


def test_the_largest_arguments_take_few_steps_and_are_normal(monkeypatch):
    calls, tail = [], distributions.beta_tail
    monkeypatch.setattr(distributions, "beta_tail", lambda *given: calls.append(1) or tail(*given))
    for u in UNIFORMS:
        z = stats.norm.ppf(u)
        calls.clear()
        found = [
            (distributions.gamma_quantile(u, 1e15) - 1e15) / 1e15**0.5,
            (distributions.beta_quantile(u, 1e15, 1e15) - 0.5) * 8e15**0.5,
            (distributions.binomial_quantile(u, 10**12, 0.5) - 5e11) / 5e5,
            (distributions.negative_binomial_quantile(u, 1e12, 1e15) - 1e12) / 1.001e12**0.5,
        ]
        assert found == pytest.approx([z] * 4, abs=1e-4)
        assert 0 <= distributions.negative_binomial_quantile(u, 1000.0, 1e-9) < 1e15
        assert len(calls) <= 100


DRAWS = {
    "lognormal(3 * more, 2)": lognormal(3, 2),
    "gamma(0.05 * more, 2)": stats.gamma(0.05, scale=2),
    "gamma(4 * more, 0.5)": stats.gamma(4, scale=0.5),
    "gamma(50000 * more, 1)": stats.gamma(50000),
    "beta(0.3 * more, 0.4)": stats.beta(0.3, 0.4),
    "beta(30 * more, 4)": stats.beta(30, 4),
    "weibull(1.5, 8 * more)": stats.weibull_min(1.5, scale=8),
    "triangular(1, 2 * more, 6)": triangular(1, 2, 6),
    "binomial(20, 0.499 * more)": stats.binom(20, 0.499),
    "binomial(int(5000 * more), 0.7)": stats.binom(5000, 0.7),
    "binomial(1000000, 0.2 * more)": stats.binom(1_000_000, 0.2),
    "negative_binomial(2.5 * more, 0.16)": negative_binomial(2.5, 0.16),
    "negative_binomial(59.9 * more, 3)": negative_binomial(59.9, 3),
}
FIELDS = "".join(
    f"    x{rank}: {'int' if 'binomial' in draw else 'float'} = {draw}\n"
    for rank, draw in enumerate(DRAWS)
)
RULES = (
    f"param more = 1.0\nparam n = 20000\nkind A:\n{FIELDS}"
    "setup:\n    for i in range(n):\n        spawn A\n"
)


def test_draws_follow_their_laws_rise_with_a_param_and_agree_on_both_engines(model):
    native = model(RULES, "native")
    table, raised = (native.set(more=more).start().table("A") for more in (1, 1.01))
    few = model(RULES, "closures", n=400).start().table("A")
    for rank, (draw, law) in enumerate(DRAWS.items()):
        x, more = table[f"x{rank}"], raised[f"x{rank}"]
        shares = law.cdf(x)
        if "binomial" in draw:
            shares -= np.random.default_rng(rank).random(len(x)) * law.pmf(x)
        assert stats.kstest(shares, "uniform").pvalue > 1e-4, draw
        assert np.array_equal(few[f"x{rank}"], x[:400]), draw
        assert stats.spearmanr(x, more).statistic > 0.99 and more.mean() > x.mean(), draw
        assert "lognormal" in draw or (more >= x).all(), draw


@pytest.mark.parametrize(
    ("draw", "value"),
    [
        *(("lognormal(4, 0)", 4), ("lognormal(0, 0)", 0), ("gamma(2, 0)", 0)),
        *(("triangular(2, 2, 2)", 2), ("binomial(7, 1)", 7), ("binomial(7, 0)", 0)),
        *(("binomial(0, 0.5)", 0), ("negative_binomial(0, 2)", 0)),
    ],
)
def test_a_draw_with_no_spread(model, draw, value):
    assert model(f"metric m = {draw}", ticks=1).run().metrics["m"] == value


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        ("lognormal(-1, 1)", "a mean above 0"),
        ("lognormal(0, 1)", "a mean above 0"),
        ("gamma(0, 1)", "a shape from 1e-9 to 1e15"),
        ("gamma(100, 1e308)", "no answer that a float can hold"),
        ("beta(1, 1e16)", "two shapes from"),
        ("weibull(1, -1)", "a scale of 0 or more"),
        ("triangular(1, 5, 3)", "a mode between the low end and the high end"),
        ("binomial(-1, 0.5)", "from 0 to 1e12 trials"),
        ("binomial(5, 20)", "a probability from 0 to 1"),
        ("negative_binomial(1e9, 1e-6)", "at most 1e12 times `k`"),
    ],
)
def test_arguments_out_of_range_are_refused(model, draw, cause):
    with pytest.raises(rulesim.RunError, match=cause):
        model(f"metric m = {draw}", ticks=1).run()


def test_a_model_keeps_its_own_beta_and_gamma(model):
    rules = """
        param beta = 0.25
        fn gamma(a: float, b: float) -> float:
            return a + b
        metric own = gamma(beta, 2)
        metric drawn = beta(1e15, 3e15 * beta * 4 / 3)
    """
    assert model(rules, ticks=1).run().metrics == pytest.approx({"own": 2.25, "drawn": 0.5})
