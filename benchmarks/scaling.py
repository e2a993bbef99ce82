"""Ten times the entities, ten times the ticks, and twice the cores."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

from benchmarks.measuring import Row, best_of, boids, ms, one_core, rulesim

SIZES: dict[str, Callable[[int], dict[str, int]]] = {
    "flocking-huge": lambda n: {"birds": n, "side": round(math.sqrt(n * 50))},
    "schelling-huge": lambda n: {"agents": n, "side": round(math.sqrt(n * 1.6))},
    "wolfsheep-huge": lambda n: {
        "initial_sheep": n * 6 // 10,
        "initial_wolves": n * 4 // 10,
        "side": round(math.sqrt(n * 6.25)),
    },
    "pandemic": boids,
}
COUNTS = (1000, 10_000, 100_000, 1_000_000)


def growth() -> Iterator[Row]:
    yield ["model", *(f"from {count:,}" for count in COUNTS[:-1])]
    for model, sized in SIZES.items():
        rivals = (one_core(model, max(1, 30_000 // n), "--ticks", 10, **sized(n)) for n in COUNTS)
        times = best_of(3, *rivals)
        yield [model.removesuffix("-huge"), *(f"{b / a:.1f}" for a, b in pairwise(times))]


def length() -> Iterator[Row]:
    yield ["model", "ticks", "ten times as many take", "and add"]
    # The ticks of these do not get dearer. Those of birds do, as they gather into one flock.
    steady = {"schelling-small": 1000, "colony": 12_000, "loot": 365}
    for model, ticks in steady.items():
        flags = [["--ticks", count] for count in (ticks, 10 * ticks)]
        short, long = best_of(2, *(one_core(model, 1, *each) for each in flags))
        peaks = [rulesim("run", model, *each)["peak_mb"] for each in flags]
        yield [model, f"{ticks:,}", f"{long / short:.1f}×", f"{peaks[1] - peaks[0]:.1f} MB"]


def cores() -> Iterator[Row]:
    yield ["work", "one core", "two cores", "gain"]
    works = {
        "64 seeds of flocking-small": (["flocking-small", "--seeds", 64], {}),
        "64 seeds of the tower defence": (["tower-defense", "--seeds", 64], {}),
        "one run of 100,000 boids": (["pandemic", "--duration", "1s"], boids(100_000)),
    }
    for name, (arguments, settings) in works.items():

        def seconds(jobs: int, arguments: list = arguments, settings: dict = settings) -> float:
            return rulesim("run", *arguments, "--jobs", jobs, **settings)["seconds"]["run"]

        one, two = best_of(5, lambda: seconds(1), lambda: seconds(2))
        yield [name, ms(one), ms(two), f"{one / two:.2f}"]
