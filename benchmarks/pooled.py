"""What pooled metrics cost, side by side with the same runs without them. Times are CPU time."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import ROOT, Row, least_costs, ms, output_of

UNITS = f"enum Unit: {', '.join(f'u{rank}' for rank in range(60))}\n"
# A run is one battle. Each unit's strength is its rank, and `bonus` plants a pair.
BATTLE = """
param bonus = 0.0
kind Team:
    members: list[Unit] = sample(Unit, 5)
    won: bool
fn strength(team: Team) -> float:
    let planted = bonus if u20 in team.members and u30 in team.members else 0
    return sum(int(unit) / 60 for unit in team.members) + planted + normal(0, 1)
setup:
    let home = spawn Team
    let away = spawn Team
    home.won = strength(home) > strength(away)
    away.won = not home.won
stop when true
"""
ONE_METRIC = "metric won = first(Team)?.won"
PAIRS = "metric duo = t.won for t in Team by t.members, t.members"
# The pairs as an indexed metric, which has a value or `none` for each pair in each run.
INDEXED = """
var mine: bool[Unit]
var won: bool
setup:
    won = chance(50%)
    for unit in sample(Unit, 5):
        mine[unit] = true
metric pair[a in Unit, b in Unit] = won if mine[a] and mine[b] else none
"""
# One server, at a load of 80%. A run of 10,000 ticks serves about 10,000.
QUEUE = """
event Arrive
event Seen:
    waited: float
var free_at: float
setup:
    send Arrive after exponential(1s)
on Arrive:
    let start = max(now, free_at)
    free_at = start + exponential(0.8s)
    send Seen(waited = start - now) after start - now
    send Arrive after exponential(1s)
var seen: int
on Seen:
    seen += 1
metric seen = seen
"""
# Events that do next to nothing, so that pooling them is as large a share of the work as it can be.
BARE = """
event Seen:
    waited: float
    sort: int
var total: float
rule emit:
    for i in range(100):
        send Seen(waited = exponential(1), sort = i mod 3)
on Seen as s:
    total += s.waited
metric total = total
"""
WAIT = "metric wait = s.waited for s in Seen"
CROWD = """
kind Walker:
    x: float
setup:
    for i in range(2000):
        spawn Walker
rule walk for Walker:
    x += uniform(-1, 1)
"""
FINAL = "metric middle = median(w.x for w in Walker)"


def cost() -> Iterator[Row]:
    yield ["work", "time", "against", "ratio", "peak memory"]
    with tempfile.TemporaryDirectory() as name:

        def run(rules: str, *flags: object) -> list[object]:
            path = Path(name, f"{abs(hash(rules))}.rules")
            path.write_text(rules, encoding="utf-8")
            return ["run", path, "--jobs", 1, *flags]

        battles, arrivals = ["--seeds", 200_000], ["--seeds", 1000, "--ticks", 10_000]
        arrivals += ["--set", "record_every=10000s"]
        events = {
            "a queue's": (QUEUE, arrivals),
            "the same in one run": (QUEUE, ["--ticks", 10**7, "--set", "record_every=10000000s"]),
            "bare": (BARE, ["--seeds", 1000]),
        }
        duels = ["run", ROOT / "benchmarks/workloads/duel.rules", "--ticks", 200, "--jobs", 1]
        duels += ["--seeds", 10_000]
        walks = ["--seeds", 50, "--ticks", 1000, "--json"]
        cases = {
            "200,000 battles, with 1,770 pairs ranked; against one metric": (
                run(UNITS + BATTLE + PAIRS, *battles),
                run(UNITS + BATTLE + ONE_METRIC, *battles),
            ),
            **{
                f"`{measure}` of ten million events, {what}; against no such metric": (
                    run(rules + WAIT, *flags, "--metric", measure),
                    run(rules, *flags),
                )
                for what, (rules, flags) in events.items()
                for measure in ("wait", "p90(wait)")
            },
            "`p90(wait)` of the bare ones, in all and for each of three groups": (
                run(f"{BARE}{WAIT} by s.sort", "--seeds", 1000, "--metric", "p90(wait)"),
                run(BARE, "--seeds", 1000),
            ),
            "3,600 pairs as an indexed metric, 100 seeds; against one metric": (
                run(UNITS + INDEXED, "--seeds", 100),
                run(UNITS + INDEXED.rpartition("metric")[0] + "metric won = won", "--seeds", 100),
            ),
            "`--out` for 10,000 duels; against none": ([*duels, "--out", Path(name, "o")], duels),
            "the last value of a median of 2,000; against no metric": (
                run(CROWD + FINAL, *walks),
                run(CROWD, *walks),
            ),
        }
        for work, commands in cases.items():
            (ours, peak), (plain, _) = least_costs(*commands)
            yield [work, ms(ours), ms(plain), f"{ours / plain:.2f}", f"{peak:.0f} MB"]


def special_pairs(studies: int = 100) -> Iterator[Row]:
    yield ["bonus of one pair", "battles", "it is the most special", "another pair is special"]
    with tempfile.TemporaryDirectory() as name:
        (path := Path(name, "main.rules")).write_text(UNITS + BATTLE + PAIRS, encoding="utf-8")
        for bonus, battles in ((0, 20_000), (0, 100_000), (1, 100_000)):
            first = others = 0
            for study in range(studies):
                flags = ["--seeds", battles, "--seed", study * battles, "--set", f"bonus={bonus}"]
                rows = json.loads(output_of("run", path, *flags, "--json")[0])["metrics"]
                special = {row["name"]: row["excess"] for row in rows if row.get("special")}
                first += max(special, key=special.get, default="") == "duo[u20,u30]"
                others += bool(special.keys() - ({"duo[u20,u30]"} if bonus else set()))
            found = f"{first} of {studies}" if bonus else ""
            yield [str(bonus), f"{battles:,}", found, f"{others} of {studies}"]
