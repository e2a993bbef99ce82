"""`over-time.csv` of chains with exact event times, against their closed forms."""

import csv
import math
from pathlib import Path

# A birth-death chain by Gillespie's method, and an immigration-death chain with an event for each.
RULES = """
    var born = 10
    var arrived = 0
    event Leave
    setup:
        while born > 0:
            wait exponential(1 / (0.5 * born))
            born += 1 if chance(40%) else -1
    setup:
        while true:
            wait exponential(0.5s)
            arrived += 1
            send Leave after exponential(2s)
    on Leave: arrived -= 1
    metric born = born
    metric arrived = arrived
"""
BIRTH, DEATH, SEEDS = 0.2, 0.3, 4000


def test_means_and_spreads_follow_the_closed_forms(write, cli):
    cli("run", write("m.rules", RULES), "--ticks=4", f"--seeds={SEEDS}", "--out=out")
    rows = list(csv.DictReader(Path("out/over-time.csv").read_text().splitlines()))
    assert len(rows) == 2 * 5
    for row in rows[2:]:
        time = float(row["time"])
        left, arrived = math.exp((BIRTH - DEATH) * time), 4 * (1 - math.exp(-time / 2))
        mean, variance = {
            "born": (10 * left, 10 * (BIRTH + DEATH) / (BIRTH - DEATH) * left * (left - 1)),
            "arrived": (arrived, arrived),
        }[row["metric"]]
        assert abs(float(row["mean"]) - mean) < 3.5 * math.sqrt(variance / SEEDS), row
        assert abs(float(row["sd"]) ** 2 / variance - 1) < 5 * math.sqrt(2 / SEEDS), row
