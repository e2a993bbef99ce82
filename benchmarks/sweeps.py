"""What a sweep costs beside its runs, in time and in memory."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, best_of, ms, rulesim, timed

TINY = """
param step = 1.0
var total: float
rule add:
    total += step * random()
metric total = total
"""


def cost() -> Iterator[Row]:
    """A sweep's whole process, less one of a single run, against the time inside as many runs."""
    yield ["sweep", "a run alone", "in the sweep", "its own cost"]
    runs, model = 500, ["flocking-small", "--set", "birds=500", "--set", "side=158", "--jobs", 1]
    # `separate` is varied so little that every point does the same work.
    shapes = {
        "10 points of 50 seeds": (10, 50, False),
        "the same with `--out`": (10, 50, True),
        "500 points of 1 seed, with `--out`": (500, 1, True),
    }
    for name, (points, seeds, is_stored) in shapes.items():

        def sweep(points: int, seeds: int, is_stored: bool = is_stored) -> float:
            with tempfile.TemporaryDirectory() as folder:
                flags = ["--vary", f"separate=0.015..{0.015 + (points - 1) * 1e-9:.9f}:1e-9"]
                flags += ["--seeds", seeds, *["--out", folder] * is_stored]
                return timed(lambda: rulesim("sweep", *model, *flags))

        def bare() -> float:
            return sum(run["seconds"] for run in rulesim("run", *model, "--seeds", runs)["runs"])

        alone, whole, least = best_of(
            7, bare, lambda p=points, s=seeds: sweep(p, s), lambda: sweep(1, 1)
        )
        each = (whole - least) / (runs - 1)
        yield [name, ms(alone / runs), ms(each), f"{each / (alone / runs) - 1:.1%}"]


def memory() -> Iterator[Row]:
    yield ["runs", "points", "peak memory", "time"]
    for points, seeds in ((10, 100), (100, 100), (1000, 100), (100_000, 1)):
        with tempfile.TemporaryDirectory() as folder:
            (rules := Path(folder, "tiny.rules")).write_text(TINY)
            flags = ["--vary", f"step=1..{points}:1", "--seeds", seeds, "--ticks", 10]
            started = time.perf_counter()
            report = rulesim("sweep", rules, *flags, "--out", Path(folder, "out"))
            seconds = time.perf_counter() - started
            yield [
                f"{points * seeds:,}",
                f"{points:,}",
                f"{report['peak_mb']:.0f} MB",
                f"{seconds:.1f} s",
            ]
