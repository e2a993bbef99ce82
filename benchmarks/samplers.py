"""Tries the well-kept samplers on posteriors that a fit meets, which are written here in NumPy."""

import logging
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy import special, stats

from benchmarks import fits
from benchmarks.measuring import Row
from rulesim.study.tune.fit.sampler import Walkers

DAYS = np.arange(1, 31)
ENDS = 0.025, 0.975
# For each coordinate, where its param would be 0; the log density; and the exact intervals.
Problem = tuple[list[float], Callable, np.ndarray]


def _counts(seen: np.ndarray, means: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Return the negative binomial log likelihood, summed over the last axis."""
    terms = special.gammaln(seen + k) - special.gammaln(k) - k * np.log1p(means / k)
    return (terms + seen * np.log(means / (means + k))).sum(axis=-1)


def _growth(towns: int) -> Problem:
    """Return a problem with a rate of growth for each town. They are independent."""
    seen = np.random.default_rng(1).negative_binomial(10, 1 / (1 + np.exp(DAYS / 10)), (towns, 30))

    def each(u: np.ndarray) -> np.ndarray:
        return _counts(seen, 10 * np.exp(u[..., None] / 2 * DAYS), 10)

    grid = np.linspace(0, 1, 20001)
    heights = each(np.repeat(grid[:, None], towns, axis=1))
    totals = np.exp(heights - heights.max(axis=0)).cumsum(axis=0)
    exact = np.transpose([np.interp(ENDS, own / own[-1], grid) for own in totals.T])
    return [0] * towns, lambda u: each(u).sum(axis=-1), exact


def _reported(towns: int) -> Problem:
    """Return a problem whose counts show only a reported share times each town's first cases.

    Those have a logarithmic prior, from 1 to 200, so each product has a gamma posterior.
    """
    random, growth = np.random.default_rng(3), np.exp(DAYS / 10).sum()
    seen = random.poisson(np.linspace(3, 12, towns) * growth)

    def density(u: np.ndarray) -> np.ndarray:
        means = (0.05 + 0.95 * u[:, :1]) * 200 ** u[:, 1:] * growth
        return (seen * np.log(means) - means).sum(axis=1)

    shares = random.random((400_000, 1))
    firsts = random.gamma(seen, 1 / growth, (len(shares), towns)) / (0.05 + 0.95 * shares)
    points = np.hstack([shares, np.log(firsts) / np.log(200)])
    exact = np.quantile(points[(np.abs(points - 0.5) < 0.5).all(axis=1)], ENDS, axis=0)
    return [-0.05 / 0.95] + [np.nan] * towns, density, exact


def _on_a_grid(zeros: list[float], density: Callable) -> Problem:
    """Return a problem with two params, whose exact intervals come from a fine grid."""
    grid = (np.arange(1500) + 0.5) / 1500
    heights = np.array([density(np.column_stack([0 * grid + a, grid])) for a in grid])
    weights = np.exp(heights - heights.max())
    totals = [weights.sum(axis=1 - axis).cumsum() for axis in (0, 1)]
    return zeros, density, np.transpose([np.interp(ENDS, each / each[-1], grid) for each in totals])


def _problems() -> dict[str, Problem]:
    seen = np.random.default_rng(2).poisson(10 * np.exp(DAYS / 10))

    def curve(start: np.ndarray, rate: np.ndarray) -> np.ndarray:
        means = start[:, None] * np.exp(rate[:, None] * DAYS)
        return (seen * np.log(means) - means).sum(axis=1)

    return {
        "2 correlated": _on_a_grid([-1 / 50, 0], lambda u: curve(1 + 50 * u[:, 0], u[:, 1] / 4)),
        "a curved ridge": _on_a_grid(
            [-1 / 7] * 2, lambda u: curve((1 + 7 * u).prod(axis=1), 0.1 + 0 * u[:, 0])
        ),
        "two peaks": _on_a_grid(
            [-1 / 50, 0], lambda u: curve(1 + 50 * u[:, 0], (u[:, 1] - 0.5) ** 2)
        ),
        "10 params": _growth(10),
        "a long ridge": _reported(4),
    }


def _ours(zeros: list[float], density: Callable) -> np.ndarray:
    walkers = Walkers(len(zeros), np.random.default_rng(1), zeros)
    walkers.place(density, walkers.scattered())
    list(walkers.temper())
    return next(each for each in walkers.chains() if each.has_converged).sample(4000)


def _in_the_cube(density: Callable) -> Callable:
    def bounded(u: np.ndarray) -> np.ndarray:
        inside = ((u > 0) & (u < 1)).all(axis=1)
        return np.where(inside, density(np.clip(u, 1e-9, 1)), -np.inf)

    return bounded


def _emcee(zeros: list[float], density: Callable) -> np.ndarray:
    import emcee

    sampler = emcee.EnsembleSampler(32, len(zeros), _in_the_cube(density), vectorize=True)
    sampler.run_mcmc(np.random.default_rng(1).random((32, len(zeros))), 1500)
    return sampler.get_chain(discard=750, flat=True)


def _zeus(zeros: list[float], density: Callable) -> np.ndarray:
    import zeus

    sampler = zeus.EnsembleSampler(
        32, len(zeros), _in_the_cube(density), vectorize=True, verbose=False
    )
    sampler.run_mcmc(np.random.default_rng(1).random((32, len(zeros))), 300, progress=False)
    return sampler.get_chain(discard=150, flat=True)


def _dynesty(zeros: list[float], density: Callable) -> np.ndarray:
    import dynesty

    sampler = dynesty.NestedSampler(lambda u: density(u[None])[0], lambda u: u, len(zeros))
    sampler.run_nested(print_progress=False)
    return sampler.results.samples_equal()


def _nautilus(zeros: list[float], density: Callable) -> np.ndarray:
    import nautilus

    sampler = nautilus.Sampler(lambda u: u, density, len(zeros), 500, vectorized=True, seed=1)
    sampler.run(n_eff=2000)
    return sampler.posterior(equal_weight=True, equal_weight_boost=10)[0]


SAMPLERS = {
    "emcee, tempered, with our proposal": _ours,
    "emcee as it comes": _emcee,
    "zeus": _zeus,
    "dynesty": _dynesty,
    "nautilus": _nautilus,
}


def trial() -> Iterator[Row]:
    """Yield each sampler's cost, and its worst error in an interval's end, against the width."""
    logging.disable()
    warnings.simplefilter("ignore")
    problems = _problems()
    yield ["sampler", *(f"{name}: error; runs; batches; s" for name in problems)]
    for name, sample in SAMPLERS.items():
        row = [name]
        for zeros, density, exact in problems.values():
            sizes, started = [], time.process_time()
            found = sample(zeros, lambda u, f=density, s=sizes: s.append(len(u)) or f(u))
            error = (
                np.abs(np.quantile(found, ENDS, axis=0) - exact) / np.diff(exact, axis=0)
            ).max()
            seconds = time.process_time() - started
            row.append(f"{error:.0%}; {sum(sizes):,}; {len(sizes):,}; {seconds:.1f}")
        yield row


def _abc(seen: np.ndarray, budget: int, folder: str) -> tuple[np.ndarray, int]:
    """Return pyABC's intervals for the random walk, and its runs. It compares logarithms."""
    import pyabc

    def simulate(params: dict) -> dict:
        steps = np.random.normal(params["rate"], fits.WOBBLE, len(seen))
        return {"y": np.log1p(np.random.poisson(params["start"] * np.exp(steps.cumsum())))}

    ranges, one_core = fits.WALK.ranges, pyabc.SingleCoreSampler()
    prior = pyabc.Distribution(**{n: pyabc.RV("uniform", a, b - a) for n, (a, b) in ranges.items()})
    abc = pyabc.ABCSMC(simulate, prior, pyabc.AdaptivePNormDistance(), 500, sampler=one_core)
    abc.new(f"sqlite:///{folder}/abc.db", {"y": np.log1p(seen)})
    history = abc.run(max_total_nr_simulations=budget)
    draws, weights = history.get_distribution()
    ends = np.quantile(draws[[*ranges]], ENDS, axis=0, weights=weights, method="inverted_cdf")
    return ends, history.total_nr_simulations


def trial_of_simulated(trials: int = 5) -> Iterator[Row]:
    """Yield the same error for a model that draws, on average, against ABC with as many runs."""
    logging.disable()
    errors, runs = [], []
    for seed in range(trials):
        random = np.random.default_rng(seed)
        seen = random.poisson(fits.WALK.simulate(random)[1])[: fits.FITTED]
        params, _ = fits.WALK.exact(lambda means, s=seen: stats.poisson(means).logpmf(s), random)
        exact = np.quantile(params, ENDS, axis=0)
        with tempfile.TemporaryDirectory() as folder:
            ours = fits.fit_of(fits.WALK, "daily", seen, Path(folder), noise="poisson")
            theirs, count = _abc(seen, ours.runs, folder)
        found = np.array([np.transpose([*ours.intervals.values()]), theirs])
        errors.append((np.abs(found - exact) / np.diff(exact, axis=0)).max(axis=(1, 2)))
        runs.append([ours.runs, count])
    yield ["method", "error", "runs"]
    for at, name in enumerate(["rulesim's synthetic likelihood", "pyABC"]):
        yield [name, f"{np.mean(errors, axis=0)[at]:.0%}", f"{np.mean(runs, axis=0)[at]:,.0f}"]
