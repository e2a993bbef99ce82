"""Reports of `run`: a table for people, and JSON for programs."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.table import Table

from rulesim.compiler.lower.builder import ENGINE
from rulesim.compiler.lower.tracing import timed_routines
from rulesim.config.scenario import Scenario
from rulesim.diagnostics import counted
from rulesim.language.ir.model import Hook, Rule
from rulesim.language.ir.nodes import Routine
from rulesim.report.terminal import (
    FORMAT,
    line,
    number,
    room_beside,
    seconds,
    show,
    sparkline,
    table,
    text,
)
from rulesim.runtime.results import LogLine
from rulesim.study.summary import RunSummary, mean_ignoring_gaps

_CURVE_WIDTH = 30
_LEAST_SHARE = 0.005


def show_log(logged: LogLine, with_seed: bool = False) -> None:
    context = filter(None, [f"seed {logged.seed}" * with_seed, f"tick {logged.tick}", logged.actor])
    show(line((f"[{', '.join(context)}] ", "dim"), logged.text), stderr=True)


def _coverage(scenario: Scenario, runs: Sequence[RunSummary]) -> list[tuple[Rule | Hook, int]]:
    routines: list[Rule | Hook] = [*scenario.model.rules, *scenario.model.hooks]
    counts = zip(*(run.coverage for run in runs), strict=True)
    return list(zip(routines, map(sum, counts), strict=False))


def _profile(scenario: Scenario, runs: Sequence[RunSummary]) -> list[tuple[Routine, float]]:
    """The slowest first."""
    spent = map(sum, zip(*(run.profile for run in runs), strict=True))
    pairs = zip([ENGINE, *timed_routines(scenario.model)], spent, strict=False)
    return sorted(pairs, key=lambda pair: -pair[1])


def _routine_json(routine: Routine) -> dict[str, Any]:
    kind = "hook" if isinstance(routine, Hook) else routine.title.partition(" ")[0]
    if routine is ENGINE:
        return {"kind": "engine", "name": routine.title, "file": None, "line": None}
    span = routine.span
    return {"kind": kind, "name": routine.label, "file": span.source.path.name, "line": span.line}


def run_json(
    scenario: Scenario, engine: str, timing: dict[str, float], runs: Sequence[RunSummary]
) -> dict[str, Any]:
    document = {
        "format": FORMAT,
        "model": scenario.name,
        "engine": engine,
        "params": scenario.config.param_values,
        "seconds": timing,
        "runs": [
            {
                "seed": r.seed,
                "ticks": r.ticks,
                "seconds": r.seconds,
                "digest": r.digest,
                "metrics": r.metrics,
            }
            for r in runs
        ],
    }
    if counts := _coverage(scenario, runs):
        document["coverage"] = [_routine_json(each) | {"runs": count} for each, count in counts]
    if times := _profile(scenario, runs):
        document["profile"] = [_routine_json(each) | {"seconds": spent} for each, spent in times]
    return document


def runs_title(scenario: Scenario, runs: Sequence[RunSummary]) -> str:
    first, lengths = runs[0], sorted({run.ticks for run in runs})
    seeds = f"seed {first.seed}" if len(runs) == 1 else f"seeds {first.seed} to {runs[-1].seed}"
    length = f"{lengths[0]:,} to {lengths[-1]:,} ticks"
    if len(lengths) == 1:
        length = (
            f"{counted(first.ticks, 'tick')} ({seconds(first.ticks * float(scenario.config.dt))})"
        )
    early = sum(run.ticks < scenario.config.last_tick for run in runs)
    stopped = ", ended by `stop when`" if early else ""
    if 0 < early < len(runs):
        stopped = f"; {early:,} ended by `stop when`, and {len(runs) - early:,} ran out of ticks"
    return f"{seeds}, {length}{stopped}"


def show_runs(
    scenario: Scenario, engine: str, timing: dict[str, float], runs: Sequence[RunSummary]
) -> None:
    first = runs[0]
    show(line((scenario.name, "bold"), f"  {runs_title(scenario, runs)}"), "")
    if first.metrics:
        show(_with_curves(runs), "")
    else:
        show(
            text("  This model has no metrics. Declare one, such as `metric n = count(Kind)`."), ""
        )
    if counts := _coverage(scenario, runs):
        _show_coverage(counts)
    if times := _profile(scenario, runs):
        _show_profile(times)
    digest = f", digest {first.digest}" if len(runs) == 1 else ""
    show(
        text(
            f"{engine}: compiled in {seconds(timing['compile'])}, ran in "
            f"{seconds(timing['run'])}{digest}",
            "dim",
        )
    )


def finals(runs: Sequence[RunSummary]) -> tuple[list[str], list[list[str]]]:
    """The headings, and a row for each metric."""
    first = runs[0]
    if len(runs) == 1:
        pairs = zip(first.metrics.items(), first.extremes.tolist(), strict=True)
        rows = [[name, *map(number, [final, *ends])] for (name, final), ends in pairs]
        return ["metric", "final", "min", "max"], rows
    rows = []
    for name in first.metrics:
        values = [float(value) for run in runs if (value := run.metrics[name]) is not None]
        missing = f" (missing in {len(runs) - len(values)})" * (len(values) < len(runs))
        mean = statistics.mean(values) if values else None
        sd = statistics.stdev(values) if values[1:] else None
        ends = min(values, default=None), max(values, default=None)
        rows.append([name + missing, *map(number, [mean, sd, *ends])])
    return ["metric", "mean", "sd", "min", "max"], rows


def _with_curves(runs: Sequence[RunSummary]) -> Table:
    headings, written = finals(runs)
    cells = [
        [text(name), text(value, "bold"), *(text(n, "dim") for n in rest)]
        for name, value, *rest in written
    ]
    curves = mean_ignoring_gaps(np.stack([run.curves for run in runs]))
    room = min(room_beside(headings, cells), _CURVE_WIDTH)
    has_room = room >= len("over time")
    rows = table(*headings, *["over time"] * has_room, right=range(1, len(headings)))
    for row, curve in zip(cells, curves, strict=True):
        rows.add_row(*row, *([text(sparkline(curve, room), "cyan")] if has_room else []))
    return rows


def _show_coverage(counts: list[tuple[Rule | Hook, int]]) -> None:
    rows = table("rule or hook", "where", "runs", "", right=(2,))
    for routine, count in counts:
        rows.add_row(
            text(routine.title),
            text(routine.span.place, "dim"),
            text(number(count)),
            text("" if count else "never ran", "bold red"),
        )
    idle = sum(not count for _, count in counts)
    verdict = (
        f"{idle} of {len(counts)} did not run."
        if idle
        else f"All {len(counts)} rules and hooks ran."
    )
    show(rows, "", text(f"  {verdict}"), "")


def _show_profile(times: list[tuple[Routine, float]]) -> None:
    rows = table("time in", "where", "time", "share", "", right=(2, 3))
    total = sum(spent for _, spent in times) or 1.0
    shown = [(routine, spent) for routine, spent in times if spent >= _LEAST_SHARE * total]
    for routine, spent in shown:
        place = "" if routine is ENGINE else routine.span.place
        bar = text("█" * round(20 * spent / total), "cyan")
        rows.add_row(
            text(routine.title),
            text(place, "dim"),
            text(seconds(spent)),
            text(f"{spent / total:.1%}"),
            bar,
        )
    if rest := times[len(shown) :]:
        spent = sum(each for _, each in rest)
        rows.add_row(
            text(counted(len(rest), "other"), "dim"),
            "",
            text(seconds(spent)),
            text(f"{spent / total:.1%}"),
        )
    show(rows, "")
