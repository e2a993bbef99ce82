"""The whole process, to the end of the first tick: cached, after editing one rule, and cold."""

import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.large_model import large_model
from benchmarks.measuring import (
    ROOT,
    Row,
    best_of,
    children_seconds,
    environment,
    ms,
    rulesim,
    timed,
)

IMPORTS = "import numpy, pydantic, lark, rich.console, llvmlite.binding"
# The commit of release 0.2.0.
RELEASE = "ff7eaa4"
# In each model's largest rule, some code that a number can be added to.
EDITS = {
    "pandemic": ("pandemic/flight.rules", "force += cohesion_weight"),
    "tower-defense": ("tower_defense/projectiles.rules", "let ahead = length(vel)"),
    "colony": ("colony/jobs.rules", "finished[current.task] += 1"),
    "wolfsheep-small": ("classics/wolfsheep.rules", "energy += wolf_gain"),
}


def _compare(folder: Path, model: str) -> Row:
    serial, (file, code) = itertools.count(2), EDITS[model]
    rules = folder / "rules" / file
    original = rules.read_text()
    assert code in original

    def python(*arguments: object, cache: str = "cache") -> float:
        command, env = (
            [sys.executable, *map(str, arguments)],
            environment(RULESIM_CACHE=str(folder / cache)),
        )
        return timed(
            lambda: subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
        )

    def run(cache: str = "cache") -> float:
        return python(
            "-m", "rulesim", "run", folder / f"scenarios/{model}.toml", "--ticks", 1, cache=cache
        )

    def edited() -> float:
        rules.write_text(original.replace(code, f"{code} * {next(serial)}"))
        return run()

    run()
    base, *times = best_of(
        5, lambda: python("-c", IMPORTS), run, edited, lambda: run(f"{model}-{next(serial)}")
    )
    return [model, ms(base), *(f"{ms(each)} ({each / base:.1f}×)" for each in times)]


def measure() -> Iterator[Row]:
    yield ["model", "imports alone", "cached", "one rule edited", "cold"]
    with tempfile.TemporaryDirectory() as name:
        for part in ("rules", "scenarios"):
            shutil.copytree(ROOT / part, Path(name) / part)
        yield from (_compare(Path(name), model) for model in EDITS)


def against_release() -> Iterator[Row]:
    """CPU seconds of the whole process on one core, by turns with an earlier release."""
    yield ["command", "0.2.0", "now", "ratio"]
    text, serial = large_model(3000), itertools.count(2)
    edited_line = "    ready[ability7] = ability7_cooldown"
    with tempfile.TemporaryDirectory() as name:
        folder, archive = Path(name), subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder / "release", filter="data")
        rules = folder / "large.rules"

        def cost(root: Path, *arguments: object, cache: str = "cache") -> float:
            command = [sys.executable, "-P", "-m", "rulesim", *map(str, arguments)]
            env = environment(PYTHONPATH=str(root), RULESIM_CACHE=f"{folder / cache}-{root.name}")
            on_one_core = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
            started = children_seconds()
            subprocess.run(
                command, env=env, check=True, capture_output=True, preexec_fn=on_one_core
            )
            return children_seconds() - started

        def after_an_edit(root: Path, cache: str = "cache") -> float:
            rules.write_text(text.replace(edited_line, f"{edited_line} + {next(serial)}"))
            return cost(root, "run", rules, cache=cache)

        edit = ["--with", ROOT / "examples/blunt-arrows.csv", "--seeds", 1024]
        commands = {
            "`run deck`, warm": (15, lambda root: cost(root, "run", "deck")),
            "`diff army`, 1,024 seeds, warm": (7, lambda root: cost(root, "diff", "army", *edit)),
            "`run` of 2,900 lines, after an edit to a function": (4, after_an_edit),
            "the same, cold": (3, lambda root: after_an_edit(root, f"cold{next(serial)}")),
        }
        for title, (rounds, command) in commands.items():
            old, new = best_of(rounds, *(partial(command, r) for r in (folder / "release", ROOT)))
            yield [title, f"{old:.2f} s", f"{new:.2f} s", f"{new / old:.2f}"]


def checking() -> Iterator[Row]:
    """Each part of the file is a param, a function, a rule with a query, and a metric."""
    part = """param p{i} = 1.0
fn f{i}(a: float) -> float:
    return a * p{i}
rule r{i} for A where x < {i}:
    x += f{i}(x) + count(b in A where b.x > x)
metric m{i} = sum(a.x for a in A)
"""
    yield ["lines", "`rulesim check`, less start-up", "against the row above"]
    with tempfile.TemporaryDirectory() as folder:
        counts, rivals = (1, 20, 200, 2000), []
        for count in counts:
            path = Path(folder, f"{count}", "model.rules")
            path.parent.mkdir()
            path.write_text(
                "kind A:\n    x: float\n" + "".join(part.format(i=i) for i in range(count))
            )
            rivals.append(lambda path=path: timed(lambda: rulesim("check", path)))
        least, *times = best_of(3, *rivals)
    times = [each - least for each in times]
    for count, seconds, above in zip(counts[1:], times, [None, *times], strict=False):
        yield [f"{6 * count:,}", ms(seconds), f"{seconds / above:.1f}×" if above else ""]


def shared_timer() -> Iterator[Row]:
    """Each rule waits for one timer, and sets it again."""
    rule = "rule r{i} for A where rest.done and step == {i}:\n    rest = 2s\n    step += 1\n"
    yield ["rules", "cold compile", "against the row above"]
    above = None
    for count in (200, 1000):
        with tempfile.TemporaryDirectory() as folder:
            path, rules = Path(folder, "model.rules"), (rule.format(i=i) for i in range(count))
            path.write_text("kind A:\n    rest: timer\n    step: int\n" + "".join(rules))
            command = [sys.executable, "-m", "rulesim", "run", str(path), "--json"]
            cold = environment(RULESIM_CACHE=str(Path(folder, "cache")))
            seconds = json.loads(subprocess.check_output(command, env=cold))["seconds"]["compile"]
        yield [f"{count:,}", ms(seconds), f"{seconds / above:.1f}×" if above else ""]
        above = seconds
