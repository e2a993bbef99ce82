"""Queues, games and other models that nobody wrote for speed, against plain C at two sizes."""

import math
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import ROOT, Row, best_of, rulesim

FOLDER = ROOT / "benchmarks/workloads/ordinary"
ROUNDS = 7


class Workload(NamedTuple):
    # The metric that is compared with the C's, and the scenario's settings.
    metric: str
    settings: dict[str, object]
    # The settings that make it ten times the size, and the C's arguments for that.
    larger: dict[str, object]
    larger_in_c: list[int]
    # How many seeds to run at each size.
    seeds: tuple[int, int]


WORKLOADS = {
    "jobshop": Workload(
        "served", {"ticks": 2000, "record_every": "1000s"}, {"jobs": 50_000}, [50_000], (20, 10)
    ),
    "book": Workload("volume", {"ticks": 200}, {"rate": 500}, [500], (100, 10)),
    "walkers": Workload(
        "steps", {"ticks": 500}, {"side": 405, "people": 10_000}, [405, 10_000], (10, 3)
    ),
    "deck": Workload(
        "hp_left", {}, {"hero_hp": 700, "foe_hp": 1300, "ticks": 400}, [10], (200_000, 15_000)
    ),
    "combat": Workload("rounds", {"ticks": 300}, {"team_size": 50}, [50], (10_000, 600)),
    "dice": Workload("score", {"ticks": 6}, {"dice": 50}, [50], (200_000, 40_000)),
    "reactions": Workload("fired", {"ticks": 100}, {"species": 50}, [50], (100, 4)),
    "tricks": Workload("tricks", {"ticks": 130}, {"ranks": 130}, [130], (40_000, 600)),
    "taxis": Workload("served", {"ticks": 1440, "dt": "10s"}, {"fleet": 2000}, [2000], (60, 5)),
    "drift": Workload("good", {"ticks": 100}, {"population": 2000}, [2000], (15, 4)),
    "match3": Workload("score", {"ticks": 50}, {"columns": 80}, [80], (300, 30)),
    "supply": Workload("sold", {"ticks": 365, "dt": "1d"}, {"makers": 50}, [50], (150, 10)),
}


def _ratio(name: str, program: Path, is_larger: bool) -> float:
    workload = WORKLOADS[name]
    seeds, model = workload.seeds[is_larger], "deck" if name == "deck" else FOLDER / f"{name}.rules"
    settings = workload.settings | (workload.larger if is_larger else {})
    arguments = [str(each) for each in (seeds, *(workload.larger_in_c if is_larger else ()))]

    def in_c() -> dict[str, float]:
        words = subprocess.check_output([program, *arguments], text=True).split()
        return dict(zip(words[::2], map(float, words[1::2]), strict=True))

    def in_rulesim() -> dict:
        return rulesim("run", model, "--jobs", 1, "--seeds", seeds, **settings)

    ours = [run["metrics"][workload.metric] for run in in_rulesim()["runs"]]
    mean, theirs = statistics.fmean(ours), in_c()[workload.metric]
    # Four standard errors of the difference, and a little for the digits that the C prints.
    if abs(mean - theirs) > 4 * statistics.stdev(ours) * math.sqrt(2 / seeds) + 0.01 * abs(theirs):
        raise SystemExit(f"{name} gives {mean} in rulesim, and {theirs} in C")
    c, own = best_of(ROUNDS, lambda: in_c()["seconds"], lambda: in_rulesim()["seconds"]["run"])
    return own / c


def against_c() -> Iterator[Row]:
    yield ["model", "rulesim / C", "at ten times the size"]
    with tempfile.TemporaryDirectory() as folder:
        for name in WORKLOADS:
            program = Path(folder, name)
            subprocess.run(["gcc", "-O2", "-o", program, FOLDER / f"{name}.c", "-lm"], check=True)
            yield [name, *(f"{_ratio(name, program, each):.1f}" for each in (False, True))]
