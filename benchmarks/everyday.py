"""Models written the obvious way: against plain C, at ten times the size, and how they pair."""

import math
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import rulesim as api
from benchmarks.measuring import ROOT, Row, best_of, ms, one_core, rulesim

WORKLOADS = ROOT / "benchmarks/workloads"
SPARSE = ["--ticks", 5000, "--set", "dt=1s"]
# Each with its C, its flags, and how far the two results may differ, since their draws do.
AGAINST_C = {
    "life": ("life", ["--ticks", 100], 0),
    "heat": ("heat", ["--ticks", 100], 1e-12),
    "sirnet": ("sirnet", ["--ticks", 100], 0.05),
    "sirlinks": ("sirnet", ["--ticks", 100], 0.05),
    "sparse": ("sparse", SPARSE, 0),
    "sparse_every": ("sparse", SPARSE, 0),
    "sparse_sequential": ("sparse", SPARSE, 0),
}
# Each with its flags, the param for its size, and the smaller and the larger value of that.
SIZES = [
    ("life", ["--ticks", 100], "side", 512, 1619),
    ("heat", ["--ticks", 100], "side", 512, 1619),
    ("sirnet", ["--ticks", 100], "people", 100_000, 1_000_000),
    *((name, SPARSE, "machines", 100_000, 1_000_000) for name in AGAINST_C if "sparse" in name),
    *(
        ("crowd", ["--ticks", 10, "--set", f"corner={at}"], "n", 20_000, 200_000)
        for at in (0, -100_000)
    ),
    *(
        (name, ["--ticks", 50], "n", 10_000, 100_000)
        for name in ("wealth", "evolution", "clinic", "fire", "rumour")
    ),
]
MEETINGS = """
param people = 1000
kind Person:
    rank: int
    met: int
var everybody: list[Person]
setup:
    for i in range(people):
        everybody += spawn Person(rank = i)
rule meet for Person:
    met = pick({})?.rank else -1
"""


def against_c() -> Iterator[Row]:
    yield ["model", "C", "rulesim", "rulesim / C"]
    with tempfile.TemporaryDirectory() as folder:
        for name, (rival, flags, slack) in AGAINST_C.items():
            program, rules = Path(folder, rival), WORKLOADS / f"{name}.rules"
            subprocess.run(["gcc", "-O2", "-o", program, WORKLOADS / f"{rival}.c"], check=True)

            def in_c(program: Path = program) -> list[float]:
                return list(map(float, subprocess.check_output([program]).split()[1::2]))

            (ours,) = rulesim("run", rules, *flags)["runs"][0]["metrics"].values()
            if not math.isclose(ours, theirs := in_c()[0], rel_tol=slack):
                raise SystemExit(f"{name} gives {ours} in rulesim, and {theirs} in C")
            c, own = best_of(3, lambda: in_c()[-1], one_core(rules, 1, *flags))
            yield [name, ms(c), ms(own), f"{own / c:.2f}"]


def ten_times() -> Iterator[Row]:
    yield ["model", "size", "time", "ten times the size takes"]
    for name, flags, param, *sizes in SIZES:
        rules = WORKLOADS / f"{name}.rules"
        small, large = best_of(5, *(one_core(rules, 1, *flags, **{param: n}) for n in sizes))
        where = f", {flags[-1]}" if name == "crowd" else ""
        yield [name + where, f"{param}={sizes[0]:,}", ms(small), f"{large / small:.1f}×"]


def picks() -> Iterator[Row]:
    yield ["picks that stay the same", *(f"{n} more than 1,000" for n in (1, 10, 100))]
    with tempfile.TemporaryDirectory() as folder:
        for source in ("Person", "everybody"):
            (rules := Path(folder, f"{source}.rules")).write_text(MEETINGS.format(source))
            model, shares = api.load(rules), []
            for more in (1, 10, 100):
                same = 0
                for seed in range(1, 21):
                    worlds = [model.set(people=n).start(seed=seed) for n in (1000, 1000 + more)]
                    for world in worlds:
                        world.step()
                    before, after = (world.field("Person", "met")[:1000] for world in worlds)
                    same += sum(before == after)
                shares.append(f"{same / 20_000:.1%}")
            yield [f"`pick({source})`", *shares]
