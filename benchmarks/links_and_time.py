"""Networks, and ticks in which nothing is due."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, best_of, ms, one_core, output_of, rulesim, timed

NETWORK = """
use "std/networks"
param people = 250_000
param degree = 8
kind Person has Node
setup:
    for i in range(people):
        spawn Person
    small_world([p for p in Person], degree, 10%)
metric ends = sum(count(links(Contact, at = p)) for p in Person)
"""
CLOCK = """
event Chime
var chimes: int
setup:
    send Chime after 1s
on Chime:
    chimes += 1
    send Chime after 1s
metric chimes = chimes
"""


def measure() -> Iterator[Row]:
    yield ["work", "against", "rulesim", "ratio"]
    with tempfile.TemporaryDirectory() as folder:
        (network := Path(folder, "network.rules")).write_text(NETWORK, encoding="utf-8")
        (clock := Path(folder, "clock.rules")).write_text(CLOCK, encoding="utf-8")
        sizes = (one_core(network, 1, "--ticks=0", people=n) for n in (100_000, 1_000_000))
        small, large = best_of(5, *sizes)
        yield [
            "building 4,000,000 links",
            f"400,000: {ms(small)}",
            ms(large),
            f"{large / small:.1f}",
        ]
        bare, linked = (
            rulesim("run", network, "--ticks=0", "--jobs=1", degree=n)["peak_mb"] for n in (0, 8)
        )
        yield [
            "memory with a million links",
            f"with none: {bare:.0f} MB",
            f"{linked:.0f} MB",
            f"+{linked - bare:.0f} MB",
        ]
        ticks = (
            one_core(clock, 1, "--duration=10d", dt=dt, record_every="1h") for dt in ("1s", "1ms")
        )
        coarse, fine = best_of(3, *ticks)
        yield [
            "an event a second, at 1 ms",
            f"at 1 s: {ms(coarse)}",
            ms(fine),
            f"{fine / coarse:.2f}",
        ]


def policies() -> Iterator[Row]:
    yield ["work", "time"]
    yield [
        "`diff city --each policy`",
        f"{timed(lambda: output_of('diff', 'city', '--each=policy')):.0f} s",
    ]
