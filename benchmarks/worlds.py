"""The three worlds, as shipped and much larger."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, best_of, boids, median_run, ms, one_core, rulesim

SIDE = 256
# Beds, trees, wells and stockpiles are as many for each colonist as in the shipped colony.
DWELLERS = {"@": 1000, "B": 500, "T": 1000, "~": 250, "S": 160, "a": 330}


def _large_colony(folder: Path) -> Path:
    """Rooms of 16 by 16, with a door in each wall."""
    chance = random.Random(1)
    rows = [["#" if 0 in (x % 16, y % 16) else "." for x in range(SIDE)] for y in range(SIDE)]
    floor = [
        (x, y) for y in range(SIDE) for x in range(SIDE) if 1 < x % 16 < 15 and 1 < y % 16 < 15
    ]
    for x, y in ((x, y) for x in range(0, SIDE, 16) for y in range(0, SIDE, 16)):
        rows[y][x + chance.randrange(1, 16)] = rows[y + chance.randrange(1, 16)][x] = "."
    symbols = [symbol for symbol, count in DWELLERS.items() for _ in range(count)]
    for symbol, (x, y) in zip(symbols, chance.sample(floor, len(symbols)), strict=True):
        rows[y][x] = symbol
    (folder / "map.txt").write_text("\n".join(map("".join, rows)))
    (folder / "large.toml").write_text('extends = "colony"\n[map]\nfile = "map.txt"\n')
    return folder / "large.toml"


def measure() -> Iterator[Row]:
    yield ["run", "time", "against"]
    short = ["--duration", "5s"]
    native, closures = best_of(
        2, *(one_core("pandemic", 1, *short, "--engine", e) for e in ("native", "closures"))
    )
    yield [
        "pandemic, its first 5 s",
        ms(native),
        f"{closures / native:.0f} times faster than on closures",
    ]
    yield ["pandemic, all 20 s", ms(best_of(3, one_core("pandemic", 5))[0]), ""]
    crowd = rulesim("run", "pandemic", "--jobs", 1, "--duration", "1s", **boids(100_000))
    yield [
        "pandemic, 100,000 boids for 1 s",
        ms(median_run(crowd)),
        f"{crowd['peak_mb']:.0f} MB at its peak",
    ]

    games = best_of(3, *(one_core("tower-defense", 9, wave_scale=scale) for scale in (1, 10)))
    yield ["tower defence, 2 min", ms(games[0]), ""]
    yield [
        "tower defence, ten times the enemies",
        ms(games[1]),
        f"{games[1] / games[0]:.1f} times as long",
    ]

    yield ["colony, 10 min", ms(best_of(3, one_core("colony", 9))[0]), ""]
    with tempfile.TemporaryDirectory() as folder:
        (large,) = best_of(1, one_core(_large_colony(Path(folder))))
    yield [
        "colony, 1,000 colonists on 256 by 256, 10 min",
        ms(large),
        f"{600 / large:.0f} times faster than real time",
    ]
