"""What a sweep found, as JSON and as the sentences that the terminal and a page share."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.diagnostics import counted
from rulesim.report.terminal import FORMAT, number
from rulesim.runtime.values import text_of
from rulesim.storage.json_files import json_text
from rulesim.study.sweep.goal import Finding
from rulesim.study.sweep.influence import Influence
from rulesim.study.sweep.plan import Swept
from rulesim.study.sweep.running import Means, Point


def sweep_title(swept: Swept) -> str:
    drawn = ", by Latin hypercube" if swept.design.shape == "sample" else ""
    return f"{counted(len(swept.design), 'point')}{drawn}, {counted(len(swept.seeds), 'seed')} each"


def evenly(count: int, most: int) -> npt.NDArray[np.intp]:
    """Of too many ranks, every so many."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.intp))


def influence_text(influence: Influence) -> str:
    effect = influence.effect
    return f"{effect} it" if effect in ("raises", "lowers") else effect


def point_text(point: Point, digits: int = 10) -> str:
    return ", ".join(f"{name}={text_of(value, digits)}" for name, value in point.items())


def estimate_text(mean: float, half: float) -> str:
    """The mean is rounded to the digits that its interval leaves in no doubt, and one more."""
    if not (math.isfinite(mean) and math.isfinite(half) and half > 1e-9 * abs(mean)):
        return number(mean)
    places = 1 - math.floor(math.log10(half))
    if not -9 < places < 7:
        return f"{number(mean)} ± {half:.2g}"
    return f"{mean:,.{max(places, 0)}f} ± {half:,.{max(places, 0)}f}"


def _digits(found: Finding) -> int:
    """Enough to show the width of the interval to two."""
    if found.value and found.low is not None and found.high is not None:
        width = max(found.high - found.low, 1e-4 * abs(found.value))
        return max(2 + math.ceil(math.log10(abs(found.value) / width)), 4)
    return 6


def goal_sentences(swept: Swept) -> list[str]:
    found = swept.finding
    assert found
    label, name, tried = found.goal.measure.label, found.param, swept.design.values[found.param]
    goal, column = f"{label} = {number(found.goal.target)}", swept.labels.index(label)
    digits = _digits(found)
    at = f"{name} = {text_of(found.value, digits)}"

    def estimate(means: Means) -> str:
        return estimate_text(float(means.mean[0, column]), float(means.half[0, column]))

    if found.verdict == "none":
        lines = [f"No {name} from {text_of(tried[0])} to {text_of(tried[-1])} gives {goal}."]
        if closest := found.found:
            lines.append(f"It comes closest at {at}, with {estimate(closest)}.")
            if closest.low[0, column] <= found.goal.target <= closest.high[0, column]:
                lines.append(
                    "That is within noise of the goal: try more `--seeds`, or a wider range."
                )
        return lines
    assert found.found and found.fresh
    low = f"{text_of(tried[0])} or less" if found.low is None else text_of(found.low, digits)
    high = f"{text_of(tried[-1])} or more" if found.high is None else text_of(found.high, digits)
    doubt = f" (95% interval {low} to {high})" if low != high and len(swept.seeds) > 1 else ""
    first = f"{goal} at {at}{doubt}."
    if found.verdict == "nearest":
        first = f"The mean steps over {goal}. It is nearest at {at}, with {estimate(found.found)}."
    fresh = f"{counted(len(found.fresh_seeds), 'fresh seed')}, which give {estimate(found.fresh)}"
    second = f"Confirmed on {fresh}."
    if found.verdict == "unconfirmed":
        second = f"Not confirmed on {fresh}: try more `--seeds`."
    more = f"The mean crosses the goal at least {found.crossings} times; this is the first."
    return [first, second, *[more] * (found.crossings > 1)]


def gap_sentences(swept: Swept) -> list[str]:
    """What the means leave out."""
    lines = []
    if swept.failed:
        lines.append(
            f"{swept.failed:,} of {counted(swept.runs, 'run')} failed; the means leave them out"
        )
    if swept.scenario.model.stops and swept.ran_out:
        lines.append(f"{swept.ran_out:,} of {counted(swept.runs, 'run')} ran out of ticks")
    whole = len(swept.design) * len(swept.seeds) - swept.failed
    for label, counts in zip(swept.labels, swept.means.count.T, strict=True):
        if (missing := whole - int(counts.sum())) > 0:
            lines.append(
                f"{label} has no value in {counted(missing, 'run')}; its means leave them out"
            )
    return lines


def _metrics_json(labels: list[str], means: Means, row: int) -> dict[str, Any]:
    parts = zip(
        labels, *(each[row].tolist() for each in (means.mean, means.half, means.count)), strict=True
    )
    return {
        label: {"mean": mean, "low": mean - half, "high": mean + half, "runs": int(count)}
        for label, mean, half, count in parts
    }


def _goal_json(found: Finding, labels: list[str]) -> dict[str, Any]:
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
        "confirmation": found.fresh
        and {"first_seed": found.fresh_seeds[0], **_metrics_json(labels, found.fresh, 0)[label]},
    }


def sweep_json(swept: Swept) -> Iterator[str]:
    """A line at a time, since there may be a great many points."""
    head = {
        "format": FORMAT,
        "model": swept.scenario.name,
        "seeds": len(swept.seeds),
        "first_seed": swept.seeds[0],
        "runs": swept.runs,
        "failed": swept.failed,
        "failures": [
            {"params": each.point, "seed": each.seed, "error": each.error}
            for each in swept.failures
        ],
        "goal": swept.finding and _goal_json(swept.finding, swept.labels),
        "influence": {label: list(map(vars, each)) for label, each in swept.influences.items()},
    }
    yield json_text(head).removesuffix("\n}") + ',\n "points": ['
    for row, point in enumerate(swept.design):
        entry = {"params": point, "metrics": _metrics_json(swept.labels, swept.means, row)}
        yield f"  {json_text(entry, indent=None)}{',' * (row + 1 < len(swept.design))}"
    yield " ]\n}"
