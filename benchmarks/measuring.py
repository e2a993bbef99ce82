"""Timing on a shared machine: rivals take turns, and each keeps its best round."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
Row = list[str]
_WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def best_of(rounds: int, *rivals: Callable[[], float]) -> list[float]:
    results = [[rival() for rival in rivals] for _ in range(rounds)]
    return [min(column) for column in zip(*results, strict=True)]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def environment(**more: str) -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | more


def output_of(*arguments: object) -> tuple[bytes, float]:
    """Runs the command in a process of its own, and also gives its peak memory in megabytes."""
    command = [sys.executable, "-m", "rulesim", *map(str, arguments)]
    # A process starts with its parent's peak, so a small one stands in between.
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", _WITH_PEAK, *command], env=environment()
    )
    printed, peak = output.rsplit(maxsplit=1)
    return printed, int(peak) / 2 ** (20 if sys.platform == "darwin" else 10)


def children_seconds() -> float:
    # Windows lacks this module, and some tests import this file there.
    import resource

    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def cost_of(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of the whole process."""
    started = children_seconds()
    _, peak = output_of(*arguments)
    return children_seconds() - started, peak


def least_costs(*commands: list[Any]) -> list[tuple[float, float]]:
    """The least of each command's three costs."""
    rounds = [[cost_of(*command) for command in commands] for _ in range(3)]
    return [min(costs) for costs in zip(*rounds, strict=True)]


def rulesim(*arguments: object, **settings: object) -> dict[str, Any]:
    """The command's JSON, with its process's `peak_mb`."""
    flags = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    report, peak = output_of(*arguments, *flags, "--json")
    return json.loads(report) | {"peak_mb": peak}


def median_run(report: dict[str, Any]) -> float:
    return statistics.median(run["seconds"] for run in report["runs"])


def one_core(
    model: object, seeds: int = 1, *flags: object, **settings: object
) -> Callable[[], float]:
    return lambda: median_run(
        rulesim("run", model, "--jobs", 1, "--seeds", seeds, *flags, **settings)
    )


def boids(count: int) -> dict[str, int]:
    """Settings for the pandemic with this many boids, at its own density and mix."""
    scale = count / 210
    return {
        "initial_normal_count": round(200 * scale),
        "initial_doctor_count": round(10 * scale),
        "max_population": round(2000 * scale),
        "world_width": round(1920 * math.sqrt(scale)),
        "world_height": round(1080 * math.sqrt(scale)),
    }


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"
