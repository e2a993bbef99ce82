"""Whether an exit code of 0 can be trusted. It runs the commands on `verdict_cases.py`."""

import io
import json
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

from benchmarks.measuring import Row
from benchmarks.verdict_cases import FAMILIES, FILE, RULES
from rulesim.cli.main import execute

TRIES = 100
# What a model gets whose runs take about 10 ms: the fewest seeds that come with no caveat.
FEW_SEEDS = "--max-seeds=2048"


def _run(words: list[str], rank: int) -> tuple[int, dict]:
    words = [*words, "--set=ticks=0", f"--seed={1 + rank * 10**7}", "--jobs=1", "--json"]
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
        code = execute(words)
    assert code in (0, 1), (words, errors.getvalue())
    return code, json.loads(output.getvalue())


def one_try(family: str, rank: int, more: tuple[str, ...] = ()) -> tuple[bool, bool, bool]:
    """Return whether the harmful case passed wrongly; and of its twin, whether that had a false
    alarm, and whether it failed for any reason.
    """
    case = FAMILIES[family](np.random.default_rng(rank))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path(FILE).write_text(RULES, encoding="utf-8")
        code, report = _run([*case.harmful, *more], rank)
        twin_code, twin = _run([*case.harmless, *more], rank)
    verdicts = {row["verdict"] for row in (*twin.get("metrics", ()), *twin.get("targets", ()))}
    has_shape = any(row["shape"] for row in twin.get("metrics", ()))
    is_alarm = has_shape or not verdicts.isdisjoint({"higher", "lower", "missed"})
    return code == 0 and case.is_wrong(report), is_alarm, twin_code != 0


def measure(tries: int = TRIES) -> Iterator[Row]:
    yield [
        "family",
        "wrong passes",
        "false alarms",
        "harmless, but failed",
        "the same at 2,048 seeds",
    ]
    with ProcessPoolExecutor() as pool:

        def counts(family: str, *more: str) -> list[str]:
            found = pool.map(one_try, [family] * tries, range(tries), [more] * tries)
            return [str(each) for each in np.sum(list(found), axis=0)]

        for family in FAMILIES:
            is_search = "tune" in family or "sweep" in family
            yield [
                family,
                *counts(family),
                "" if is_search else ", ".join(counts(family, FEW_SEEDS)),
            ]
