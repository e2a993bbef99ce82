"""Fits by likelihood, and the draws and forecasts of any fit, against closed forms and SciPy."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import rulesim
from rulesim.outputs.fit_journal import FitJournal
from rulesim.report.tune.builder import _ends_text
from rulesim.study.tune.fit.likelihood import _confounded
from rulesim.study.tune.fit.sampler import Chains, Walkers

RULES = """
    param rate = 5.0 in 1..60
    param growth = 0.0 in -0.2..0.4
    param share = 1.0 in 0.5..2
    param wobble = 0.0
    var daily: float
    var total: float
    rule count:
        daily = share * rate * exp(growth * tick)
        total += daily
    metric daily = daily
    metric total = total
"""
# A level that is drawn once for each run, and then observed again and again.
LEVEL = """
    param centre = 90.0 in 50..150
    var level = 0.0
    setup:
        level = normal(centre, 4)
    metric daily = level
"""
DAYS, ENDS = np.arange(1, 25), [0.025, 0.975]
COUNTS = np.random.default_rng(1).poisson(20, 24)
MEANS = 10 * np.exp(0.1 * DAYS)
OVERDISPERSED = np.random.default_rng(2).negative_binomial(6, 6 / (6 + MEANS))


def table(values, metric="daily"):
    return f"tick,{metric}\n" + "".join(f"{day},{v}\n" for day, v in enumerate(values, 1))


def columns(path):
    with open(path, encoding="utf-8", newline="") as file:
        return {name: list(own) for name, *own in zip(*csv.reader(file), strict=True)}


@pytest.fixture
def fit(model, write):
    def fit(values, vary, metric="daily", rules=RULES, **options):
        data = write("seen.csv", table(values, metric))
        return rulesim.tune(model(rules, ticks=30), vary, fit=data, jobs=1, **options)

    return fit


@pytest.fixture
def command(write, cli):
    def command(values, flags, rules=RULES):
        files = write("m.rules", rules), "--fit", write("seen.csv", table(values))
        return cli("tune", *files, "--ticks=30", *flags.split())

    return command


@pytest.mark.parametrize("metric", ["daily", "total"])
def test_poisson_counts_give_the_gamma_posterior_and_its_forecast(fit, metric):
    seen = COUNTS.cumsum() if metric == "total" else COUNTS
    found, total = fit(seen, ["rate"], metric, noise="poisson"), COUNTS.sum()
    assert found.params["rate"] == pytest.approx(COUNTS.mean(), abs=0.01)
    assert found.intervals["rate"] == pytest.approx(stats.gamma(total + 1).ppf(ENDS) / 24, abs=0.3)
    assert found.fit["totals"] == ["total"] * (metric == "total")
    assert found.fit["log_likelihood"] == pytest.approx(
        stats.poisson(COUNTS.mean()).logpmf(COUNTS).sum(), abs=0.01
    )
    days, before = (6, total) if metric == "total" else (1, 0)
    later = stats.nbinom(total + 1, 24 / (24 + days))
    band = [found.forecast[end][-1] - before for end in ("low", "high")]
    assert band == pytest.approx(later.ppf(ENDS), abs=0.3 * later.std())


def test_a_negative_binomial_fit_is_scipys(fit):
    def depth(x):
        means = x[0] * np.exp(x[1] * DAYS)
        return -stats.nbinom.logpmf(OVERDISPERSED, x[2], x[2] / (x[2] + means)).sum()

    best = optimize.minimize(depth, [10, 0.1, 6], method="Nelder-Mead")
    found = fit(OVERDISPERSED, ["rate", "growth"], noise="negative_binomial")
    values = [*found.params.values(), found.fit["dispersion"]["daily"]["value"]]
    assert values == pytest.approx(best.x, rel=0.01) and not found.fit["poor"]
    (pair,) = found.fit["trade_offs"]
    assert pair["params"] == ["rate", "growth"] and pair["correlation"] < -0.8
    assert fit(OVERDISPERSED, ["rate", "growth"], noise="poisson").fit["poor"]


@pytest.mark.parametrize(("noise", "link"), [("normal", np.asarray), ("lognormal", np.log)])
def test_measurements_give_a_t_interval(fit, noise, link):
    seen = np.random.default_rng(3).lognormal(3, 0.1, 24)
    found, error = fit(seen, ["rate"], noise=noise), stats.sem(link(seen))
    wanted = stats.t(23, link(seen).mean(), error).ppf(ENDS)
    assert link(found.intervals["rate"]) == pytest.approx(wanted, abs=0.35 * error)


@pytest.mark.parametrize("noise", ["normal", None])
def test_chance_in_the_model_widens_the_interval_but_not_the_forecast(fit, noise):
    seen = np.random.default_rng(4).normal(100, 1, 24)
    found = fit(seen, ["centre"], rules=LEVEL, noise=noise, forecast=True)
    assert found.intervals["centre"] == pytest.approx(stats.norm(100, 4).ppf(ENDS), abs=2)
    # The level of this run is known by now, so only the noise of observing is left.
    band = [found.forecast[end][-1] for end in ("low", "high")]
    assert band == pytest.approx(stats.norm(seen.mean(), seen.std()).ppf(ENDS), abs=1.2)


def test_least_squares_holds_on_running_totals(fit):
    held = []
    for seed in range(20):
        seen = np.random.default_rng(seed).poisson(20, 24).cumsum()
        low, high = fit(seen, ["rate"], "total").intervals["rate"]
        held.append(low <= 20 <= high and high - low < 8 * (20 / 24) ** 0.5)
    assert sum(held) >= 18


@pytest.mark.parametrize("noise", ["poisson", None])
def test_the_draws_of_confounded_params_follow_their_ridge(fit, noise):
    found = fit(COUNTS, ["rate", "share"], noise=noise, forecast=True)
    assert found.fit["confounded"] == [["rate", "share"]]
    assert np.ptp(found.draws["share"]) > 1.4
    products = np.multiply(found.draws["rate"], found.draws["share"])
    assert np.quantile(products, ENDS) == pytest.approx([COUNTS.mean()] * 2, abs=3.5)


def test_a_range_that_spans_decades_has_a_logarithmic_prior(fit):
    found = fit(COUNTS, ["rate", "wobble=0.001..10"], noise="poisson")
    assert np.median(np.log10(found.draws["wobble"])) == pytest.approx(-1, abs=0.25)
    assert found.fit["confounded"] == [["wobble"]]


@pytest.mark.parametrize("wrong", [900, 0])
def test_one_wrong_value_of_a_total_is_left_out(fit, wrong):
    seen = COUNTS.cumsum()
    seen[20] = wrong
    found = fit(seen, ["rate"], "total", noise="poisson")
    assert found.fit["totals"] and found.params["rate"] == pytest.approx(COUNTS.mean(), abs=0.01)


def test_the_first_value_of_a_late_total_has_the_noise_of_all_its_steps(fit):
    steps = np.random.default_rng(5).normal(20, 4, 30)
    seen = [""] * 17 + steps.cumsum().tolist()[17:]
    found = fit(seen, ["rate"], "total", noise="normal", totals="total")
    error = found.fit["dispersion"]["total"]["value"] / 30**0.5
    assert np.ptp(found.intervals["rate"]) == pytest.approx(4.4 * error, rel=0.15)


def test_counts_of_zero_are_no_running_total(fit):
    found = fit([0] * 24, ["a"], rules="param a = 1.0 in 0..5\nmetric daily = a", noise="poisson")
    assert found.intervals["a"][1] == pytest.approx(-np.log(0.025) / 24, rel=0.2)


def test_least_squares_holds_where_the_last_counts_swamp_the_rest(fit):
    means = 10 * np.exp(0.2 * DAYS[:18])
    for seed in range(5):
        seen = np.random.default_rng(seed).negative_binomial(10, 10 / (10 + means))
        low, high = fit(seen, ["rate", "growth"]).intervals["growth"]
        assert low <= 0.2 <= high


def test_least_squares_names_a_metric_that_has_no_value_in_a_few_runs(command):
    rules = """
        param rate = 5.0 in 1..60
        var is_lost = chance(2%)
        metric daily = none if is_lost else rate
    """
    done = command(COUNTS, "--vary rate --budget 2000", rules)
    shown = " ".join(done.out.split())
    assert done.code == 1 and shown.startswith("Unconfirmed: some runs have no value for daily.")
    missing, runs = map(int, re.search(r"observation in (\d+) of (\d+) runs", shown).groups())
    assert 0 < missing < runs / 10 and "`else 0`" in shown
    fixed = rules.replace("none if is_lost else rate", "(none if is_lost else rate) else 0")
    assert command(COUNTS, "--vary rate --budget 2000", fixed).code == 0


@pytest.mark.parametrize(
    ("low", "high", "unit", "text"),
    [
        (1.4412, 2.5633, "", "1.44 to 2.56"),
        (0.00123, 9.71, "", "0.00123 to 9.7"),
        (1000.0012, 1000.0047, "", "1,000.0012 to 1,000.0047"),
        (3, 7, "", "3 to 7"),
        (129600.0, 216000.0, "d", "1.50 d to 2.50 d"),
    ],
)
def test_an_interval_has_the_digits_that_tell_its_ends_apart(low, high, unit, text):
    assert _ends_text(low, high, unit) == text


def test_a_constant_that_fits_is_not_poor(fit):
    assert not fit(COUNTS, ["rate"]).fit["poor"] and fit(COUNTS + 70, ["rate"]).fit["poor"]


def test_draws_that_hold_from_a_later_time_are_not_taken_for_the_start(command, cli):
    assert command(COUNTS, "--vary rate --noise poisson --at 5s --out fit").code == 0
    refused = cli("run", "m.rules", "--draws=fit/draws.csv")
    assert refused.code == 2 and "`--at`" in refused.err


def test_the_files_and_the_report_of_a_fit(command, cli):
    flags = "--vary rate --vary growth --noise negative_binomial --set start=2020-03-01 --set dt=1d"
    done = command(OVERDISPERSED, f"{flags} --until 2020-03-21 --out fit --report r.html --json")
    draws, forecast = columns(done.json["draws"]), columns("fit/forecast.csv")
    assert [*draws] == ["rate", "growth", "dispersion_of_daily"] and len(draws["rate"]) == 2000
    assert forecast["fitted"] == ["true"] * 20 + ["false"] * 10
    assert (forecast["date"][-1], forecast["observed"][-1]) == ("2020-03-31", "")
    assert done.json["fit"]["held_back"]["observations"] == 4
    page = Path("r.html").read_text("utf-8")
    assert all(each in page for each in ("2020-03-", "Residuals", "growth against rate"))
    run = cli("run", "m.rules", "--ticks=1", "--draws=fit/draws.csv", "--json").json
    wanted = np.array(draws["rate"], float) * np.exp(np.array(draws["growth"], float))
    assert sorted(each["metrics"]["daily"] for each in run["runs"]) == pytest.approx(sorted(wanted))


@pytest.mark.parametrize("until", ["--until 15s", ""])
def test_a_folder_that_was_fitted_up_to_another_time_names_the_flag(command, until):
    flags = "--vary rate --noise poisson --out fit"
    assert command(COUNTS, f"{flags} --until 20s").code == 0
    refused = command(COUNTS, f"{flags} {until}")
    assert refused.code == 2 and "`--until` differs" in " ".join(refused.err.split())


def test_a_fit_by_likelihood_writes_no_empty_table_and_is_read_back(command):
    first, again = (command(COUNTS, "--vary rate --noise poisson --out fit --json") for _ in "12")
    assert again.json == first.json and "already" in again.err
    assert {each.name for each in Path("fit").glob("*.csv")} == {"draws.csv", "forecast.csv"}


def test_a_sampler_that_is_cut_short_writes_no_draws_and_can_go_on(command):
    flags = "--vary rate --vary growth --noise poisson --out fit"
    short = command(COUNTS, f"{flags} --budget 3000")
    assert short.code == 1 and "has not converged" in short.out and "--budget" in short.out
    assert not Path("fit/draws.csv").exists()
    assert command(COUNTS, flags).code == 0 and Path("fit/draws.csv").exists()


def test_a_fit_is_the_same_with_any_jobs_and_after_a_kill(command, monkeypatch):
    seen, flags = np.random.default_rng(4).normal(100, 1, 24), "--vary centre --noise normal --out"
    add, added = FitJournal.add, []

    def counting(journal, *given):
        if len(added) == most:
            raise KeyboardInterrupt
        added.append(add(journal, *given))

    monkeypatch.setattr(FitJournal, "add", counting)
    most = None
    assert command(seen, f"{flags} whole --jobs 1", LEVEL).code == 0
    batches, most = len(added), len(added) + 4
    assert command(seen, f"{flags} cut --jobs 2", LEVEL).code == 130
    most = None
    assert command(seen, f"{flags} cut --jobs 2", LEVEL).code == 0
    assert len(added) == 2 * batches
    for name in ("draws.csv", "forecast.csv"):
        assert Path("cut", name).read_bytes() == Path("whole", name).read_bytes()


@pytest.mark.parametrize(
    ("values", "flags", "message"),
    [
        ([3, 2.5], "--noise poisson", "2.5 is not a count"),
        ([3, 0], "--noise lognormal", "0 is not positive"),
        ([3, 2], "--noise gaussian", "normal"),
        ([3, 2], "--noise poisson --totals total", "not a fitted metric"),
        ([3, 2], "--totals daily", "needs `--noise`"),
        ([3, 2], "--noise poisson --until 0", "leaves nothing"),
        ([3, 2], "--noise poisson --target daily=1..2", "`--target` cannot be combined"),
        ([3, 2], "--noise poisson --budget 500", "1,000 runs or more"),
    ],
)
def test_a_fit_that_cannot_be_made(command, values, flags, message):
    done = command(values, f"--vary rate {flags}")
    assert done.code == 2 and message in done.err


def test_the_sampler_shares_two_peaks_by_their_mass():
    def density(points):
        left, right = (stats.norm(at, 0.01).logpdf(points).sum(axis=1) for at in (0.2, 0.7))
        return np.logaddexp(left + np.log(0.25), right + np.log(0.75))

    walkers = Walkers(2, np.random.default_rng(0))
    walkers.place(density, walkers.scattered())
    list(walkers.temper())
    points = next(each for each in walkers.chains() if each.has_converged).sample(2000)
    assert (points[:, 0] < 0.5).mean() == pytest.approx(0.25, abs=0.05)
    assert points[points[:, 0] > 0.5].std(axis=0) == pytest.approx([0.01, 0.01], rel=0.15)


def test_chains_that_disagree_or_drift_have_not_converged():
    random = np.random.default_rng(0)
    points, heights = random.normal(size=(40, 200, 2)), random.normal(size=(40, 200))
    assert Chains(points, heights).has_converged
    assert not Chains(points + (np.arange(200) % 2)[:, None], heights).has_converged
    assert not Chains(points + np.linspace(0, 1, 40)[:, None, None], heights).has_converged


def test_chains_whose_spreads_differ_or_that_stick_in_a_tail_have_not_converged():
    random = np.random.default_rng(0)
    points, heights = random.normal(size=(40, 200, 2)), random.normal(size=(40, 200))
    assert not Chains(points * (1 + 2 * (np.arange(200) % 2))[:, None], heights).has_converged
    points[:, :2, 0] = -2
    assert not Chains(points, heights).has_converged


@pytest.mark.parametrize("seed", range(4))
def test_the_sampler_reaches_the_thin_end_of_a_curved_ridge(seed):
    # Only a share times each of four sizes is known. The sizes have logarithmic priors, and stay
    # within their ranges, so the share is as uniform as its prior.
    def density(points):
        counted.append(len(points))
        products = np.log(0.05 + 0.95 * points[:, :1]) + 6 * points[:, 1:]
        return -(((products - 2) / 0.02) ** 2).sum(axis=1) / 2

    walkers, counted = Walkers(5, np.random.default_rng(seed), [-0.05 / 0.95]), []
    walkers.place(density, walkers.scattered())
    list(walkers.temper())
    chains = next(each for each in walkers.chains() if each.has_converged or sum(counted) > 60_000)
    shares = chains.sample(2000)[:, 0]
    assert chains.has_converged and shares.mean() == pytest.approx(0.5, abs=0.03)
    assert (shares < 0.05).mean() == pytest.approx(0.05, abs=0.02)


def test_a_param_that_the_data_pins_down_is_not_confounded():
    random = np.random.default_rng(0)
    share, (rate, *errors) = random.random(2000), random.normal(size=(3, 2000))
    sizes = [0.8 - 0.5 * share - 0.02 * rate + 0.002 * each for each in errors]
    points = np.column_stack([0.4 + 0.01 * rate, share, *sizes])
    assert _confounded(points, 4) == [[1, 2, 3]]
    assert _confounded(points[:, :3], 3) == [[1, 2]]


def test_the_parts_of_a_known_sum_are_confounded():
    parts = np.random.default_rng(0).random((40_000, 4))
    assert _confounded(parts[np.abs(parts.sum(axis=1) - 2) < 0.04], 4) == [[0, 1, 2, 3]]


def test_an_r_hat_just_over_its_limit_is_shown_to_be_with_a_budget_to_try(command, monkeypatch):
    monkeypatch.setattr("rulesim.study.tune.fit.sampler._r_hat", lambda values: 1.0502)
    shown = " ".join(command(COUNTS, "--vary rate --noise poisson --budget 15000").out.split())
    assert "R-hat is 1.051, and must be below 1.05" in shown
    assert "raise `--budget` to about 30000," in shown


@pytest.mark.parametrize(
    ("metric", "note"), [("0", "0 at every observed time"), ("tick", "the same values")]
)
def test_a_metric_that_no_param_affects_is_refused(command, metric, note):
    rules = f"param rate = 5.0 in 1..60\nmetric daily = {metric}"
    done = command(COUNTS, "--vary rate --noise negative_binomial", rules)
    shown = " ".join(done.err.split())
    assert done.code and "have no effect on `daily`" in shown and note in shown


def test_a_metric_that_is_0_over_most_of_the_range_is_fitted(fit):
    rules = "param rate = 5.0 in 1..60\nmetric daily = 20 if abs(rate - 30) < 0.2 else 0"
    found = fit(COUNTS, ["rate"], rules=rules, noise="poisson")
    assert found.intervals["rate"] == pytest.approx([29.81, 30.19], abs=0.015)


def test_least_squares_says_that_a_metric_is_always_0(command):
    done = command(COUNTS, "--vary rate", "param rate = 5.0 in 1..60\nmetric daily = 0")
    assert "daily is 0 at every observed time" in " ".join(done.out.split())


@pytest.mark.parametrize(
    ("dt", "time", "tick", "is_between"),
    [
        ("1s", "2.5", 3, True),
        ("1s", "2.1", 3, True),
        ("1s", "2.01", 3, True),
        ("1d", "1h", 1, True),
        ("0.1s", "0.30000000000000004", 3, False),
        ("20min", "0.333h", 1, False),
        ("20min", "0.667h", 2, False),
        ("20min", "0.7h", 2, False),
        ("20min", "0.700h", 3, True),
    ],
)
def test_an_observation_is_at_the_first_tick_that_reaches_it(
    write, cli, dt, time, tick, is_between
):
    rules = write("m.rules", "param a = 1.0 in 0..20\nmetric daily = a * tick")
    flags = "--vary=a", "--ticks=5", f"--set=dt={dt}", "--json"
    done = cli("tune", rules, "--fit", write("seen.csv", f"time,daily\n{time},12\n"), *flags)
    assert done.json["params"]["a"] == pytest.approx(12 / tick, rel=0.01)
    assert ("between two ticks" in " ".join(done.err.split())) == is_between


def test_a_heading_that_is_no_metric_is_shown_how_to_become_one(write, cli):
    data = write("seen.csv", "Day,Region,New cases\n0,north,3\n")
    flags, rules = ("--vary=a", "--fit", data), "param a = 1.0 in 0..9\nmetric cases = a"
    refused = cli("tune", write("m.rules", rules), *flags)
    assert "`New cases` matches `metric new_cases`" in " ".join(refused.err.split())
    assert cli("tune", write("m.rules", rules.replace("cases", "new_cases")), *flags).code == 0


def test_a_saved_world_is_fitted_from_then_on(write, cli):
    cli("run", write("m.rules", RULES), "--ticks=4", "--save=w.world")
    data = write("seen.csv", table([""] * 4 + COUNTS[4:].tolist()))
    flags = "--ticks=30", "--vary=rate", "--noise=poisson", "--out=fit", "--json"
    found = cli("tune", "w.world", "--fit", data, *flags).json
    assert found["params"]["rate"] == pytest.approx(COUNTS[4:].mean(), abs=0.01)


def test_a_forecast_goes_on_from_what_chance_has_done(fit):
    rules = """
        param growth = 1.4 in 1.39..1.41
        var alive = 1
        rule breed:
            alive = poisson(growth * alive)
        metric daily = alive
    """
    # Half of all lines die out. In one that has not, 20 are expected to become 20 × 1.4³ = 55.
    grown = fit([1, 1, 2, 1, 2, 3, 5, 7, 10, 15, 20], ["growth"], rules=rules, noise="poisson")
    assert grown.forecast["median"][13] == pytest.approx(55, rel=0.2)
    ended = fit([1, 2, 1] + [0] * 8, ["growth"], rules=rules, noise="poisson")
    assert ended.forecast["high"][13] == 0


EXPONENTIAL = """
    param a = 10.0 in 1..100
    param r = 0.1 in 0..1
    metric daily = a * exp(r * tick)
"""


@pytest.mark.parametrize("seen", [[12, 21, 22, 39, 41, 70], [27, 48, 95, 160, 310, 540]])
def test_a_few_rising_counts_are_read_with_a_warning(command, seen):
    flags = "--vary a --vary r --noise negative_binomial"
    shown = " ".join(command(seen, flags, EXPONENTIAL).out.split())
    assert "whether daily is a running total. The fit assumes that it is." in shown
    assert "`--totals daily` if each" in shown and "`--totals none` if it does not" in shown
    assert "Warning" not in command(seen, f"{flags} --totals none", EXPONENTIAL).out


def test_a_long_total_is_read_without_a_warning(command):
    rules = "param rate = 5.0 in 1..60\nmetric daily = rate * tick"
    shown = command(COUNTS.cumsum(), "--vary rate --noise poisson", rules).out
    assert "daily is a running total" in shown and "Warning" not in shown


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("site", "is_duplicate"), [("x", True), ("y", False)])
def test_replicates_all_count_and_a_duplicate_row_is_named(write, cli, site, is_duplicate):
    data = write("seen.csv", f"tick,site,daily\n1,x,12\n2,x,21\n3,x,22\n4,x,40\n3,{site},22\n")
    rules = write("m.rules", "param a = 1.0 in 1..20\nmetric daily = a * tick")
    done = cli("tune", rules, "--fit", data, "--vary=a", "--ticks=5", "--noise=poisson", "--json")
    assert done.json["params"]["a"] == pytest.approx(117 / 13, abs=0.01)
    words = "1 duplicate row again, starting with the one for `3`"
    assert (words in " ".join(done.err.split())) == is_duplicate


@pytest.mark.parametrize(("first", "age"), [(7, None), (6, "6 ticks"), (8, "1 tick")])
def test_observations_that_miss_a_weekly_report_are_warned_of(command, first, age):
    rules = """
        param rate = 5.0 in 1..60
        var reported = 0.0
        rule report every 7s:
            reported = rate * tick
        metric daily = reported + 1
    """
    seen = [""] * 30
    seen[first - 1 : first + 21 : 7] = 30, 70, 100, 140
    shown = " ".join(command(seen, "--vary rate --noise poisson --totals none", rules).out.split())
    assert f"a value that is {age} old" in shown if age else "Warning" not in shown


@pytest.mark.parametrize(
    ("flags", "later"),
    [("", COUNTS[:21]), ("", COUNTS[1:21]), ("--until 20s", COUNTS[:21])],
)
def test_a_folder_that_was_fitted_to_other_data_says_so(command, flags, later):
    flags += " --vary rate --noise poisson --out fit"
    assert command(COUNTS[:20], flags).code == 0
    refused = command(later, flags)
    assert refused.code == 2 and "the data has changed" in " ".join(refused.err.split())


def test_a_param_whose_interval_covers_its_range_is_given_its_median(command):
    # Only `rate * share` is known, so the density of `share` is 1 / share, and its median is 1.
    done = command(COUNTS, "--vary rate --vary share --noise poisson")
    found = re.search(r"hardly determines share \(median ([\d.]+)\)\.", " ".join(done.out.split()))
    assert float(found[1]) == pytest.approx(1, abs=0.08)
