"""Calibrates `tune --fit`: how often its intervals and forecast bands hold, and how wide they are.

The data is simulated here, in NumPy. The exact posteriors are worked out on grids, with the true
dispersion given, which the fit has to estimate.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

import rulesim
from benchmarks.measuring import Row

# Days are fitted up to the first of these, and forecast up to the second.
FITTED, LAST = 24, 31
DAYS, ENDS, K, WOBBLE, SAMPLES = np.arange(1, LAST + 1), [0.025, 0.975], 8, 0.1, 4000
COUNTED = """
var total: float
rule add:
    total += daily
metric daily = daily
metric total = total
"""


@dataclass
class Model:
    rules: str
    ranges: dict[str, tuple[float, float]]
    # Gives the true params, and the daily values of one run with them.
    simulate: Callable[[np.random.Generator], tuple[list[float], np.ndarray]]
    # Gives draws of the params and of the later daily values, from the likelihood of each day.
    exact: Callable | None = None


def _on_a_grid(curve: Callable, *axes: np.ndarray) -> Callable:
    params = np.reshape(np.meshgrid(*axes), (len(axes), -1))
    means = curve(*params[:, :, None])

    def exact(density: Callable, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        heights = density(means[:, :FITTED]).sum(axis=1)
        chosen = _choose(np.exp(heights - heights.max()), random)
        steps = [each[1] - each[0] for each in axes]
        jitter = random.uniform(-0.5, 0.5, (SAMPLES, len(axes))) * steps
        return params.T[chosen] + jitter, means[chosen, FITTED:]

    return exact


def _choose(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return random.choice(weights.size, SAMPLES, p=weights.ravel() / weights.sum())


def _growth(start: np.ndarray, rate: np.ndarray) -> np.ndarray:
    return start * np.exp(rate * DAYS)


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _growth(a * b, 0.08)


def _exact_walk(density: Callable, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Filter the logarithm of the level on a grid, for each start and rate."""
    levels, starts = np.linspace(0, 8.5, 500), np.linspace(5, 100, 96)
    rates, days = np.linspace(-0.06, 0.22, 57), density(np.exp(levels)[:, None])
    days, gaps, ends = np.exp(days - days.max(axis=0)).T, np.arange(-60, 61) * levels[1], []
    for rate in rates:
        step, forward = stats.norm.pdf(gaps, rate, WOBBLE), days[0]
        firsts = stats.norm.pdf(levels - np.log(starts)[:, None], rate, WOBBLE)
        forward, backward = firsts.sum(axis=0) * days[0], days[-1]
        for day, mirrored in zip(days[1:], days[-2::-1], strict=True):
            forward = np.convolve(forward, step, "same") * day
            backward = np.convolve(backward, step[::-1], "same") * mirrored
        ends.append((firsts @ backward, forward))
    by_start, by_level = (np.array(each) for each in zip(*ends, strict=True))
    rate, level = np.divmod(_choose(by_level, random), len(levels))
    params = starts[_choose(by_start.sum(axis=0), random)], rates[rate]
    jitter = random.uniform(-0.5, 0.5, (SAMPLES, 2)) * [1, rates[1] - rates[0]]
    steps = random.normal(rates[rate, None], WOBBLE, (SAMPLES, LAST - FITTED))
    return np.transpose(params) + jitter, np.exp(levels[level, None] + steps.cumsum(axis=1))


def _outbreak(random: np.random.Generator) -> tuple[list[float], np.ndarray]:
    """Return an outbreak that took off, as those that are fitted did."""
    while True:
        well, ill, daily = 2995, 5, []
        for _ in DAYS:
            daily.append(random.binomial(well, 1 - np.exp(-0.6 * ill / 3000)))
            well, ill = well - daily[-1], ill + daily[-1] - random.binomial(ill, 1 - np.exp(-0.25))
        if sum(daily[:FITTED]) > 50:
            return [0.6, 0.25], np.array(daily, float)


def _wave() -> np.ndarray:
    well, ill, daily = 99800.0, 200.0, []
    for _ in DAYS:
        daily.append(well * (1 - np.exp(-0.9 * ill / 100000)))
        well, ill = well - daily[-1], ill + daily[-1] - 0.3 * ill
    return 0.05 * np.array(daily)


def _any_product(random: np.random.Generator) -> tuple[list[float], np.ndarray]:
    a, b = random.uniform(1, 6, 2)
    return [a, b], _product(a, b)


GROWTH = Model(
    "var daily: float\nrule grow:\n    daily = start * exp(rate * tick)",
    {"start": (1, 60), "rate": (-0.2, 0.4)},
    lambda _: ([10, 0.1], _growth(10, 0.1)),
    _on_a_grid(_growth, np.linspace(3, 25, 150), np.linspace(0.04, 0.16, 150)),
)
PRODUCT = Model(
    "var daily: float\nrule grow:\n    daily = a * b * exp(0.08 * tick)",
    {"a": (1, 6), "b": (1, 6)},
    _any_product,
    _on_a_grid(_product, *[np.linspace(1.0125, 5.9875, 200)] * 2),
)
WALK = Model(
    f"var daily = start\nrule grow:\n    daily *= exp(normal(rate, {WOBBLE}))",
    {"start": (5, 100), "rate": (-0.2, 0.4)},
    lambda random: ([20, 0.08], 20 * np.exp(random.normal(0.08, WOBBLE, LAST).cumsum())),
    _exact_walk,
)
WAVE = Model(
    """var well: float = 100000 - first
var ill = first
var daily: float
rule spread:
    let caught = well * (1 - exp(-contacts * ill / 100000))
    well -= caught
    ill += caught - recovery * ill
    daily = reported * caught""",
    {
        "contacts": (0.3, 2.0),
        "recovery": (0.1, 0.9),
        "first": (10.0, 900.0),
        "reported": (0.01, 0.2),
    },
    lambda _: ([0.9, 0.3, 200, 0.05], _wave()),
)
OUTBREAK = Model(
    """var well = 2995
var ill = 5
var daily: int
rule spread:
    daily = binomial(well, 1 - exp(-contacts * ill / 3000))
    well -= daily
    ill += daily - binomial(ill, 1 - exp(-recovery))""",
    {"contacts": (0.2, 1.5), "recovery": (0.05, 0.6)},
    _outbreak,
)
MODELS = {"growth": GROWTH, "a product": PRODUCT, "a random walk": WALK, "an outbreak": OUTBREAK}
MODELS["a wave"] = WAVE
NOISES = {
    "poisson": stats.poisson,
    "negative_binomial": lambda means: stats.nbinom(K, K / (K + np.maximum(means, 1e-9))),
    "normal": lambda means: stats.norm(means, 4),
    "lognormal": lambda means: stats.lognorm(0.25, scale=means),
}


def observed(noise: str, means: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return data round some means. `correlated` is AR(1) noise, with a correlation of 0.8."""
    if noise != "correlated":
        return NOISES[noise](means).rvs(random_state=random)
    errors = [random.normal(0, 5)]
    for step in random.normal(0, 3, LAST - 1):
        errors.append(0.8 * errors[-1] + step)
    return means + errors


def fit_of(model: Model, metric: str, seen: np.ndarray, folder: Path, **options) -> rulesim.Tuning:
    """Fit a model to a metric's values from day 1 on, starting from the middle of each range."""
    declared = "".join(
        f"param {n} = {b / 2 + a / 2} in {a}..{b}\n" for n, (a, b) in model.ranges.items()
    )
    (rules := folder / "m.rules").write_text(declared + model.rules + COUNTED, "utf-8")
    rows = "".join(f"{day},{value}\n" for day, value in enumerate(seen, 1))
    (data := folder / "seen.csv").write_text(f"tick,{metric}\n{rows}", "utf-8")
    loaded = rulesim.load(rules).set(ticks=LAST)
    return rulesim.tune(loaded, [*model.ranges], fit=data, jobs=1, **options)


def fitted(model: Model, metric: str, noise: str, by_likelihood: bool, trials: int) -> dict:
    """Fit some simulated data sets, and return what is measured of each, by name."""
    found: dict[str, list] = {
        n: [] for n in ("held", "banded", "widths", "bands", "errors", "runs")
    }
    found |= {"converged": [], "poor": [], "read rightly": []}
    options = {"noise": noise if by_likelihood else None, "until": f"{FITTED} ticks"}
    with tempfile.TemporaryDirectory() as name:
        for trial in range(trials):
            random = np.random.default_rng([trial, *f"{metric} {noise}".encode()])
            truth, daily = model.simulate(random)
            counts = observed(noise, daily, random)
            seen = counts.cumsum() if metric == "total" else counts
            fit = fit_of(model, metric, seen, Path(name), seed=10**6 * trial, **options)
            found["converged"].append(bool(fit.forecast))
            if not fit.forecast:
                continue
            ends = np.transpose(list(fit.intervals.values()))
            band = np.array([fit.forecast[end][FITTED:] for end in ("low", "high")])
            widths, band_widths = np.diff(ends, axis=0)[0], np.diff(band, axis=0)[0]
            if by_likelihood and model.exact:
                exact = _exact_widths(model, metric, noise, counts[:FITTED], random)
                widths, band_widths = widths / exact[0], band_widths / exact[1]
            for key, value in {
                "held": (ends[0] <= truth) & (truth <= ends[1]),
                "banded": (band[0] <= seen[FITTED:]) & (seen[FITTED:] <= band[1]),
                "widths": widths,
                "bands": band_widths,
                "errors": np.subtract([*fit.params.values()], truth),
                "runs": fit.runs,
                "poor": fit.fit["poor"],
                "read rightly": bool(fit.fit["totals"]) == (metric == "total"),
            }.items():
                found[key].append(value)
    return {key: np.array(values) for key, values in found.items()}


def _exact_widths(
    model: Model, metric: str, noise: str, counts: np.ndarray, random: np.random.Generator
) -> list[np.ndarray]:
    def density(means: np.ndarray) -> np.ndarray:
        given = NOISES[noise](means)
        return given.logpmf(counts) if hasattr(given.dist, "pmf") else given.logpdf(counts)

    params, means = model.exact(density, random)
    later = observed(noise, means, random)
    later = later.cumsum(axis=1) if metric == "total" else later
    return [np.diff(np.quantile(each, ENDS, axis=0), axis=0)[0] for each in (params, later)]


def _coverage(found: dict) -> list[str]:
    """Return how many fits converged, and the coverage of the worst param and of the bands."""
    shares = found["held"].mean(axis=0).min(), found["banded"].mean()
    return [f"{found['converged'].sum()}", *(f"{each:.1%}" for each in shares)]


LIKELIHOOD_CASES = [
    *(
        (model, metric, noise)
        for model in ("growth", "a random walk", "an outbreak")
        for metric in ("daily", "total")
        for noise in ("poisson", "negative_binomial")
    ),
    ("a product", "daily", "poisson"),
    ("a product", "total", "negative_binomial"),
    ("growth", "daily", "normal"),
    ("growth", "total", "lognormal"),
    ("a random walk", "daily", "normal"),
    ("a random walk", "daily", "lognormal"),
]
LEAST_SQUARES_CASES = [
    ("growth", "daily", "negative_binomial"),
    ("growth", "daily", "correlated"),
    ("growth", "total", "poisson"),
    ("growth", "total", "negative_binomial"),
    ("growth", "daily", "normal"),
    ("a wave", "daily", "negative_binomial"),
    ("a random walk", "total", "negative_binomial"),
    ("an outbreak", "daily", "poisson"),
    ("an outbreak", "total", "negative_binomial"),
]


def by_likelihood(trials: int = 200, cases: list = LIKELIHOOD_CASES) -> Iterator[Row]:
    headings = "converged", "intervals hold", "bands hold", "width of intervals", "of bands"
    yield ["model", "data", "noise", *headings, "read rightly", "called poor", "runs"]
    for name, metric, noise in cases:
        found = fitted(MODELS[name], metric, noise, True, trials)
        ratios = (found[key].mean(axis=0).max() for key in ("widths", "bands"))
        widths = [f"{each:.2f}" if MODELS[name].exact else "" for each in ratios]
        shares = (f"{found[key].mean():.1%}" for key in ("read rightly", "poor"))
        runs = f"{np.median(found['runs']):,.0f}"
        yield [name, metric, noise, *_coverage(found), *widths, *shares, runs]


def by_least_squares(trials: int = 200, cases: list = LEAST_SQUARES_CASES) -> Iterator[Row]:
    """Yield the same for least squares. Widths are against the middle 95% of its real errors."""
    yield ["model", "data", "noise", "converged", "intervals hold", "bands hold", "width", "runs"]
    for name, metric, noise in cases:
        found = fitted(MODELS[name], metric, noise, False, trials)
        exact = np.diff(np.quantile(found["errors"], ENDS, axis=0), axis=0)[0]
        width, runs = (found["widths"].mean(axis=0) / exact).max(), np.median(found["runs"])
        yield [name, metric, noise, *_coverage(found), f"{width:.2f}", f"{runs:,.0f}"]
