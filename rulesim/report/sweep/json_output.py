"""Writes a sweep as JSON, in the form that `docs/sweeps.md` describes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rulesim.outputs.json_files import json_text
from rulesim.report.formatting import JSON_FORMAT
from rulesim.report.sweep.words import shared_noise_text
from rulesim.study.stats.estimates import ROUGH_REASONS
from rulesim.study.sweep.goal import GoalResult
from rulesim.study.sweep.means import Means
from rulesim.study.sweep.plan import Swept
from rulesim.study.sweep.running import Failure


def _metrics_json(swept: Swept, means: Means, row: int) -> dict[str, Any]:
    """Return each metric's estimate at one point."""
    arrays = means.value, means.low, means.high, means.count, means.roughness, means.reached
    columns = (each[row].tolist() for each in (*arrays, means.pooled))
    return {
        measure.label: {"mean": mean, "low": low, "high": high, "runs": int(count)}
        | {"rough": ROUGH_REASONS[roughness] or None}
        | ({} if measure.statistic.kind == "mean" else {"value": mean})
        | ({"reached": float(np.fmin(reached, 1))} if measure.may_be_never else {})
        | ({"values": values} if measure.is_pooled else {})
        for measure, mean, low, high, count, roughness, reached, values in zip(
            swept.measures, *columns, strict=True
        )
    }


def failures_json(failures: list[Failure]) -> list[dict[str, Any]]:
    return [{"params": each.point, "seed": each.seed, "error": each.error} for each in failures]


def _extremes_json(swept: Swept) -> dict[str, Any]:
    """Return each metric's lowest and highest points, and the best and worst for the targets."""
    # The rows are found first, since a great many points can be gone through only in order.
    columns = [c for c in range(len(swept.labels)) if np.isfinite(swept.means.value[:, c]).any()]
    rows = {column: swept.extremes(column) for column in columns}
    ends = swept.best_and_worst() or ()
    wanted = {*ends, *(row for pair in rows.values() for row in pair)}
    points = {row: point for row, point in enumerate(swept.design) if row in wanted}
    extremes = {
        swept.labels[column]: {
            end: {"params": points[row], "value": float(swept.means.value[row, column])}
            for end, row in zip(("lowest", "highest"), pair, strict=True)
        }
        for column, pair in rows.items()
    }
    best, worst = [points[row] for row in ends] or (None, None)
    return {"extremes": extremes, "best": best, "worst": worst}


def _goal_json(found: GoalResult, swept: Swept) -> dict[str, Any]:
    label = found.goal.measure.label
    return {
        "metric": label,
        "target": found.goal.target,
        "param": found.param,
        "verdict": found.verdict,
        "value": None if found.verdict == "none" else found.value,
        "low": found.low,
        "high": found.high,
        "closest": found.value,
        "crossings": found.crossings,
        "could_miss": found.could_miss,
        "confirmation": found.fresh
        and {"first_seed": found.fresh_seeds[0], **_metrics_json(swept, found.fresh, 0)[label]},
    }


def _draws_json(swept: Swept) -> dict[str, Any] | None:
    draws, file = swept.scenario.draws, swept.scenario.draws_file
    return (
        {"file": file.name, "rows": draws.rows, "params": swept.drawn} if draws and file else None
    )


def sweep_json(swept: Swept) -> Iterator[str]:
    """Yield the JSON a line at a time, since there may be a great many points."""
    head = {
        "format": JSON_FORMAT,
        "model": swept.scenario.name,
        "seeds": len(swept.seeds),
        "first_seed": swept.seeds[0],
        "exact": swept.design.is_exact,
        "shared_noise": shared_noise_text(swept) or None,
        "alerts": swept.alerts,
        "draws": _draws_json(swept),
        "runs": swept.runs,
        "failed": swept.failed,
        "failures": failures_json(swept.failures),
        "goal": swept.goal_result and _goal_json(swept.goal_result, swept),
        "influence": {label: list(map(vars, each)) for label, each in swept.influences.items()},
        "sobol": {label: list(map(vars, each.params)) for label, each in swept.sobol.items()},
        "chance": {label: each.chance for label, each in swept.sobol.items()},
        "moved": [swept.labels[column] for column in swept.moved(len(swept.labels))],
        **_extremes_json(swept),
    }
    yield json_text(head).removesuffix("\n}") + ',\n "points": [\n'
    for row, point in enumerate(swept.design):
        entry = {"params": point, "metrics": _metrics_json(swept, swept.means, row)}
        yield f"  {json_text(entry, indent=None)}{',' if row + 1 < len(swept.design) else ''}\n"
    yield " ]\n}\n"
