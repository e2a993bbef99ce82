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
    yield [
        "model",
        *(f"{a:,} to {10 * a:,} entities" for a in COUNTS[:-1]),
        "10 times the ticks",
        "memory it adds",
    ]
    for model, sized in SIZES.items():
        times = best_of(
            2, *(one_core(model, max(1, 30_000 // n), "--ticks", 10, **sized(n)) for n in COUNTS)
        )
        row = [
            model.removesuffix("-huge"),
            *(f"{b / a:.1f}" for a, b in pairwise(times)),
        ]
        if model in ("flocking-huge", "schelling-huge"):
            # These keep their number of entities. The others' work changes as they breed and die.
            runs = [["--ticks", ticks] for ticks in (1000, 10_000)]
            short, long = best_of(2, *(one_core(model, 1, *ticks, **sized(400)) for ticks in runs))
            peaks = [rulesim("run", model, *ticks, **sized(400))["peak_mb"] for ticks in runs]
            row += [f"{long / short:.1f}", f"{peaks[1] - peaks[0]:.1f} MB"]
        yield row + [""] * (6 - len(row))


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
