"""Whether a diff can be trusted on known effects, what pairing saves, and what a diff costs."""

import io
import json
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import rulesim
from benchmarks.measuring import Row, best_of, ms, timed
from rulesim.cli.main import execute
from rulesim.locations import SCENARIOS
from rulesim.study.execution.batches import Batch
from rulesim.study.execution.counted_work import cost_of_a_run
from rulesim.study.execution.execution import Execution
from rulesim.study.stats.measure_parser import choose_measures
from rulesim.study.stats.records import Recorder

DIFFS = 1000
SEEDS = 64
RULES = """
param hit = 30%
param wait = 1.0
param jackpot = 1%
kind Player:
    wins: int
    waited: float
    prize: float
setup:
    for i in range(20):
        spawn Player
rule play for Player:
    wins += int(chance(hit))
    waited += exponential(wait)
    prize += exponential(100) if chance(jackpot) else 0
metric wins = sum(p.wins for p in Player)
metric waited = sum(p.waited for p in Player)
metric prize = sum(p.prize for p in Player)
metric longest = max(p.waited for p in Player)
"""
# 20 players play 5 times, so each expected total is 100 times that of one play.
CHANGES = {"hit": 0.35, "wait": 1.1, "jackpot": 0.02}
TRUE_CHANGES = {"wins": 100 * 0.05, "waited": 100 * 0.1, "prize": 100 * 0.01 * 100}
SHAPES = {"wins": "a count", "waited": "a sum of exponentials", "prize": "rare, skewed jackpots"}
PATCHES = {
    "pandemic": ({"p_cure": 0.6}, ["deaths", "population"]),
    "tower-defense": ({"poison_dps": 5}, ["leaks", "tower_damage[north]"]),
    "colony": ({"need_threshold": 0.15}, ["hauled", "time_under_threshold"]),
}
# An edit to how boids fly parts the two worlds at once, and everywhere.
CHAOTIC = "pandemic", ({"max_force": 0.11}, ["deaths", "population"])


def coverage() -> Iterator[Row]:
    yield ["question", f"share of {DIFFS:,} diffs"]
    with tempfile.TemporaryDirectory() as folder:
        # Renaming the rule reshuffles all its luck, and changes nothing else.
        for name, rules in (
            ("base", RULES),
            ("reshuffled", RULES.replace("rule play", "rule gamble")),
        ):
            (Path(folder) / f"{name}.rules").write_text(rules)
        base, reshuffled = (
            rulesim.load(Path(folder) / f"{name}.rules").set(ticks=5)
            for name in ("base", "reshuffled")
        )

    def diffs(after: rulesim.Model) -> list[dict[str, dict]]:
        return [
            rulesim.diff(base, after, seeds=SEEDS, seed=1 + SEEDS * n, jobs=1).metrics
            for n in range(DIFFS)
        ]

    found = diffs(base.set(CHANGES))
    for metric, truth in TRUE_CHANGES.items():
        covered = statistics.fmean(
            each[metric]["low"] <= truth <= each[metric]["high"] for each in found
        )
        rough = statistics.fmean(bool(each[metric]["rough"]) for each in found)
        yield [
            f"the interval covers the true change in {SHAPES[metric]}",
            f"{covered:.1%} ({rough:.0%} marked rough)",
        ]
    alarms = [
        any(m["verdict"] in ("higher", "lower") for m in each.values())
        for each in diffs(reshuffled)
    ]
    yield [
        "a false alarm on any of four metrics, with only the random numbers changed",
        f"{statistics.fmean(alarms):.1%}",
    ]


def pairing() -> Iterator[Row]:
    yield ["world", "edit", "metric", "times fewer seeds"]
    for world, (change, metrics) in [*PATCHES.items(), CHAOTIC]:
        model = rulesim.load(world)
        found = rulesim.diff(model, model.set(change), seeds=128).metrics
        ((name, value),) = change.items()
        for metric in metrics:
            yield [
                world,
                f"`{name}` {model.params[name]:g} → {value:g}",
                f"`{metric}`",
                f"{found[metric]['variance_reduction']:.1f}",
            ]


def cost() -> Iterator[Row]:
    yield ["world", "128 bare runs", "a 64-seed diff", "ratio"]
    for world, (change, _) in PATCHES.items():
        before = rulesim.load(world)
        after = before.set(change)

        def bare(sides: tuple = (before, after)) -> float:
            return timed(lambda: [side.run_many(SEEDS) for side in sides])

        def diff(sides: tuple = (before, after)) -> float:
            return timed(lambda: rulesim.diff(*sides, seeds=SEEDS))

        # Compiling is start-up, which a first small diff takes out of the way.
        rulesim.diff(before, after, seeds=2)
        before.run()
        runs, whole = best_of(1 if world == "pandemic" else 3, bare, diff)
        yield [world, ms(runs), ms(whole), f"{whole / runs:.2f}"]


def searches() -> Iterator[Row]:
    """The mean of `y` is 100 a², so it is 25 at a = 0.5. `idle` does nothing."""
    rules = "param a = 0.0\nparam idle = 0.0\nmetric y = 100 * a * a + normal(0, 10)\n"
    rules += "metric w = 100 * a * a + exponential(10) - 10\n"
    # Here each value of `a` has luck of its own, as in a chaotic model.
    rules += "metric z = 100 * a * a + 10 * sin(1e6 * (a + random()))"
    trials, tally = 400, Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "search.rules")).write_text(rules, encoding="utf-8")

        def sweep(trial: int, *flags: str) -> dict:
            with redirect_stdout(io.StringIO()) as printed:
                execute(
                    ["sweep", str(path), "--ticks=0", f"--seed={10_000 * trial}", "--json", *flags]
                )
            return json.loads(printed.getvalue())

        for trial in range(trials):
            for metric in "ywz":
                goal = sweep(trial, "--vary=a=0..1", f"--goal={metric}=25", "--seeds=16")["goal"]
                tally[f"covers {metric}"] += (goal["low"] or 0) <= 0.5 <= (goal["high"] or 1)
                tally[f"doubts {metric}"] += goal["verdict"] == "unconfirmed"
            flags = "--vary=a=0..1", "--vary=idle=0..1", "--sample=40", "--seeds=2"
            ranked = sweep(trial, *flags)["influence"]["z"]
            tally["idle"] += any(e["param"] == "idle" and e["effect"] != "unclear" for e in ranked)
    yield ["question", "share of sweeps"]
    for question, key in {
        "a goal's interval covers the true value, where all points share their noise": "covers y",
        "the same, where each point has its own noise": "covers z",
        "the same, where the shared noise is skewed": "covers w",
        "fresh seeds fail to confirm it, with shared noise": "doubts y",
        "the same, with its own": "doubts z",
        "a sample gives an effect to a param that has none": "idle",
    }.items():
        yield [question, f"{tally[key] / trials:.1%}"]


def counted_work() -> Iterator[Row]:
    """Compare the work that is counted for a run with its time, for each bundled scenario."""
    yield ["scenarios", "nanoseconds for each unit of work: least", "median", "most"]
    execution, ratios = Execution(jobs=1), []
    for path in sorted(SCENARIOS.glob("*.toml")):
        if "huge" not in path.stem:
            setup = execution.setup(rulesim.load(path)._scenario)
            measures = choose_measures([], [setup.scenario])
            work, recorder = cost_of_a_run(setup, 1, measures).work, Recorder(measures)
            seeds = range(1, 1 + min(max(int(2e8 / work), 1), 4000))
            batch = Batch(setup, seeds, recorder, recording=recorder.recording)
            best = min(timed(lambda b=batch: list(execution.results([b]))) for _ in range(3))
            ratios.append(best * 1e9 / len(seeds) / work)
    yield [str(len(ratios)), *(f"{f(ratios):.1f}" for f in (min, statistics.median, max))]
