"""Puts a sweep's points, estimates and conclusions into words.

A sweep's estimates form a grid, with a `row` for each point and a `column` for each metric.
"""

import math
from datetime import datetime
from functools import partial
from itertools import compress

import numpy as np

from rulesim.diagnostics import counted
from rulesim.language.dates import date_text_at
from rulesim.report.cells import Cell
from rulesim.report.formatting import (
    Precision,
    bare_value_text,
    could_miss_text,
    coverage_text,
    interval_text,
    name_list,
    starred,
    uncertainty_text,
    value_cell,
    value_text,
)
from rulesim.runtime.values import text_of
from rulesim.study.stats.estimates import ALPHA, MEAN, ROUGH_REASONS, seeds_for_quantile
from rulesim.study.sweep.goal import GoalResult
from rulesim.study.sweep.influence import Influence
from rulesim.study.sweep.means import Means
from rulesim.study.sweep.plan import Swept
from rulesim.study.sweep.running import Point
from rulesim.study.sweep.sobol import Index, Indices


def effort_text(swept: Swept, shows_intervals: bool = True) -> str:
    """Return how much each point was run, and what that makes of its figures."""
    if swept.design.is_exact:
        return f"{counted(len(swept.seeds), 'run')} each; exact, since the model is deterministic"
    intervals = "; with 95% intervals" if shows_intervals and len(swept.seeds) > 1 else ""
    over = ", over the parameter draws" if swept.drawn else ""
    return f"{counted(len(swept.seeds), 'seed')} each{over}{intervals}"


def draws_sentences(swept: Swept) -> list[str]:
    """Return what each seed takes from a table of draws, and which columns a point replaces."""
    draws, file = swept.scenario.draws, swept.scenario.draws_file
    if not (draws and file):
        return []
    lines, drawn = [], swept.drawn
    if drawn:
        used = "all" if len(swept.seeds) >= draws.rows else f"{len(swept.seeds):,} of the"
        lines.append(
            f"The results cover {used} {counted(draws.rows, 'draw')} of {name_list(drawn)} "
            f"in {file.name}. Each seed uses the same draw at every point."
        )
    if replaced := [name for name in draws.columns if name not in drawn]:
        lines.append(f"The varied values replace the draws of {name_list(replaced)}.")
    return lines


def beyond_chance(swept: Swept) -> str:
    """Return the words that limit "did not move" in a stochastic model."""
    return "" if swept.design.is_exact else " beyond chance"


def point_text(point: Point, digits: int = 10) -> str:
    """Return a point's settings: `doctors=5, p_cure=0.2`."""
    return ", ".join(f"{name}={text_of(value, digits)}" for name, value in point.items())


def date_cell(start: datetime | None, seconds: object, step_s: int = 1) -> Cell | None:
    """Return a time as a date, or None if it has none, as `never` does.

    It is rounded to `step_s`, which is a second, a minute, an hour or a day.
    """
    if start and isinstance(seconds, int | float) and math.isfinite(seconds):
        midnight = datetime(start.year, start.month, start.day)
        seconds += (start.replace(tzinfo=None) - midnight).total_seconds()
        if text := date_text_at(midnight, round(seconds / step_s) * step_s):
            text = text.removesuffix(":00") if step_s > 1 else text
            return Cell(text, {"": text})
    return None


def date_step_s(low: float, high: float) -> int:
    """Return the step to which to round a date with this interval: at most half of its width."""
    return next((each for each in (86_400, 3600, 60) if 2 * each <= high - low), 1)


def fresh_seeds_text(seeds: range) -> str:
    """Return how many fresh seeds there were, and which: `128 fresh seeds (65 to 192)`."""
    which = f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds.start}"
    return f"{counted(len(seeds), 'fresh seed')} ({which})"


def setting_text(swept: Swept, name: str, value: object, digits: int = 6) -> str:
    """Return the value of a varied setting, in the unit that its param is written in.

    A number that could have been typed is shown in full. Any other gets that many digits. Values
    that were written as dates are shown as dates.
    """
    if name in swept.dated and (date := date_cell(swept.scenario.config.start, value)):
        return date
    unit = swept.scenario.model.unit_of(name)
    is_as_typed = isinstance(value, float) and float(f"{value:.12g}") == value
    if is_as_typed and not (unit or swept.goal_result):
        digits = 12
    return value_cell(value, text_of(value, digits, unit), unit)


def _row_text(swept: Swept, row: int) -> str:
    return ", ".join(f"{k}={setting_text(swept, k, v, 4)}" for k, v in swept.point(row).items())


def estimate_text(means: Means, row: int, column: int) -> str:
    """Return an estimate with its interval: `12.3 ± 0.4` for a mean, or else `54% (49 to 59)`."""
    found, estimator = means.estimate(row, column), means.columns[column].measure.statistic
    precision = Precision.of_estimate(found)
    text: str = bare_value_text(found, precision)
    if precision.uncertainty > 1e-9 * abs(found.value or 0):
        low, high = (precision.text(end, unit=False) for end in (found.low, found.high))
        is_mean = estimator == MEAN and found.shown_in != "%" and found.values is None
        ends = starred(f"({low} to {high})", found.rough)
        text += f" {uncertainty_text(found, is_mean) if is_mean else ends}"
    elif None in (found.low, found.high) and means.seeds > 1 and found.reached in (None, 1):
        text += "" if found.value is None else " (needs more seeds)"
    return Cell(
        text + coverage_text(found), {**value_text(found).data, **interval_text(found).data}
    )


def rough_reasons(means: Means, columns: list[int]) -> list[str]:
    """Return the reasons for the stars that `estimate_text` gives in these columns."""
    is_starred = means.high - means.low > 2e-9 * abs(means.value)
    return [ROUGH_REASONS[each] for each in np.unique((is_starred * means.roughness)[:, columns])]


def influence_text(influence: Influence) -> str:
    """Return what a higher value of a param does to a metric."""
    effect = influence.effect
    return f"{effect} it" if effect in ("raises", "lowers") else effect


def sobol_texts(index: Index) -> list[str]:
    """Return a param's first-order and total Sobol indices, each with its interval."""
    parts = (
        (index.first, index.first_low, index.first_high),
        (index.total, index.total_low, index.total_high),
    )
    return [f"{value:.0%} ({100 * low:.0f} to {100 * high:.0f})" for value, low, high in parts]


def chance_sentences(label: str, found: Indices, has_draws: bool) -> list[str]:
    """Return how much of a metric's variance is due to randomness, if that is known."""
    if found.lacks_values:
        return [f"{label} has too few values to show which params affect it."]
    if not found.params:
        return [f"{label} does not vary with these params beyond chance."]
    if found.chance is None:
        return []
    if not found.chance:
        return [f"None of the variance of {label} is due to randomness."]
    source = "Randomness, including the parameter draws," if has_draws else "Randomness"
    return [
        f"{source} causes {found.chance:.0%} of the variance of {label}. "
        "The table shows shares of the rest."
    ]


def unshown_sentences(swept: Swept, shown: list[int]) -> list[str]:
    """Return which metrics are not among those shown, and whether they moved."""
    others = [column for column in range(len(swept.labels)) if column not in shown]
    others = [column for column in others if not swept.lacks_mean(column)]
    lines = []
    if moved := [swept.labels[column] for column in others if swept.movements[column]]:
        verb = "measured" if swept.goal_result else "moved"
        lines.append(f"Also {verb}: {name_list(moved, 72)}. Use `--metric` to show them.")
    if still := [swept.labels[column] for column in others if not swept.movements[column]]:
        lines.append(f"Did not move{beyond_chance(swept)}: {name_list(still, 72)}.")
    return lines


def omission_sentences(swept: Swept) -> list[str]:
    """Return what the estimates leave out or lack: failed runs, missing values and intervals."""
    lines, runs = [], counted(swept.runs, "run")
    if swept.failed:
        lines.append(f"{swept.failed:,} of {runs} failed; the means leave them out.")
    if swept.scenario.model.stops and swept.ran_out:
        lines.append(f"{swept.ran_out:,} of {runs} reached the last tick with no earlier `stop`.")
    finished = len(swept.design) * len(swept.seeds) - swept.failed
    by_run = [not each.has_many_values for each in swept.measures]
    for label, counts in compress(zip(swept.labels, swept.means.count.T, strict=True), by_run):
        if (missing := finished - int(counts.sum())) > 0:
            lines.append(
                f"{label} has no value in {counted(missing, 'run')}; its means leave them out."
            )
    for measure in (
        each for each in compress(swept.measures, by_run) if each.statistic.kind == "quantile"
    ):
        needed = seeds_for_quantile(measure.statistic.level, ALPHA)
        if len(swept.seeds) < needed and not swept.design.is_exact:
            lines.append(f"{measure.label} needs {needed:,} seeds for an interval.")
    if swept.unmeasured:
        names = name_list(swept.unmeasured)
        lines.append(
            f"Not measured, because of the number of groups: {names}. "
            "To measure one, name it with `--metric`."
        )
    return lines


def shared_noise_text(swept: Swept) -> str:
    """Return why a summary over the points is no forecast, if they have few seeds; or ""."""
    if not swept.shares_noise:
        return ""
    seeds = "seed" if len(swept.seeds) == 1 else f"{len(swept.seeds)} seeds"
    remedy = "To forecast, use `run --draws`, which gives each seed its own params."
    if swept.drawn:
        remedy = "Raise `--seeds` to use more rows of `--draws`."
    return (
        f"Every point ran the same {seeds}, so averaging over the points does not reduce the "
        f"noise. Do not use their mean or range as a forecast. {remedy}"
    )


def conclusions(swept: Swept, most_metrics: int) -> list[tuple[str, str]]:
    """Return the answer to a goal, or else the extreme points, as pairs of lead-in and text."""
    if swept.goal_result:
        first, *others = _goal_sentences(swept, swept.goal_result)
        return [(first, ""), *(("", each) for each in others)]
    found = _target_conclusions(swept)
    for column in swept.moved(most_metrics):
        lowest, highest = (
            f"({estimate_text(swept.means, row, column)}) at {_row_text(swept, row)}"
            for row in swept.extremes(column)
        )
        found.append((swept.labels[column], f"is lowest {lowest}, and highest {highest}."))
    if not found and len(swept.design) > 1:
        found.append((f"No metric moved{beyond_chance(swept)}.", ""))
    if swept.shares_noise:
        found.append(("", shared_noise_text(swept)))
    return found


def _target_conclusions(swept: Swept) -> list[tuple[str, str]]:
    """Return the best and the worst point for the targets, or the nearest if none meets them."""
    if not (rows := swept.best_and_worst()):
        return []
    count = len(swept.targets)
    inside = [int((swept.gaps[row] <= 0).sum()) for row in rows]
    best, worst = (
        f"is {_row_text(swept, row)}, with {met} of {counted(count, 'target')} in range."
        for row, met in zip(rows, inside, strict=True)
    )
    if inside[0] == count:
        return [("Best", best), ("Worst", worst)]
    if count == 1:
        return [("No point meets the target.", f"The nearest is {_row_text(swept, rows[0])}.")]
    return [("No point meets every target.", f"The nearest {best}")]


def _goal_digits(found: GoalResult) -> int:
    """Return enough significant digits for the answer to show two of its interval's width."""
    if found.value and found.low is not None and found.high is not None:
        width = max(found.high - found.low, 1e-4 * abs(found.value))
        return max(2 + math.ceil(math.log10(abs(found.value) / width)), 4)
    return 6


def _goal_sentences(swept: Swept, found: GoalResult) -> list[str]:
    """Return the value that meets a goal and whether fresh seeds agree, or why there is none."""
    label, name, tried = found.goal.measure.label, found.param, swept.design.values[found.param]
    column = swept.labels.index(label)
    unit = swept.means.estimate(0, column).shown_in
    goal = f"{label} = {Precision(0, unit).text(found.goal.target)}"
    digits, written = _goal_digits(found), partial(setting_text, swept, name)
    at = f"{name} = {written(found.value, digits)}"
    estimate = partial(estimate_text, row=0, column=column)
    if found.verdict == "none":
        lines = [f"No {name} from {written(tried[0])} to {written(tried[-1])} gives {goal}."]
        if closest := found.found:
            lines.append(f"It comes closest at {at}, with {estimate(closest)}.")
            if closest.low[0, column] <= found.goal.target <= closest.high[0, column]:
                lines.append(
                    "That is within noise of the goal: try more `--seeds`, or a wider range."
                )
        return lines

    assert found.found
    low = f"{written(tried[0])} or less" if found.low is None else written(found.low, digits)
    high = f"{written(tried[-1])} or more" if found.high is None else written(found.high, digits)
    ends = starred(f"{low} to {high}", "".join(rough_reasons(found.found, [column])))
    interval = f" (95% interval {ends})" if low != high and len(swept.seeds) > 1 else ""
    answer = f"{goal} at {at}{interval}."
    if found.verdict == "nearest":
        answer = (
            f"No {name} gives exactly {goal}, because the metric jumps past it. "
            f"It comes closest at {at}, with {estimate(found.found)}."
        )
    lines = [answer]
    if found.fresh:
        fresh = f"{fresh_seeds_text(found.fresh_seeds)}, which give {estimate(found.fresh)}"
        rare, target = could_miss_text(found.could_miss), found.goal.target
        is_off = target < found.fresh.low[0, column] or target > found.fresh.high[0, column]
        is_noisy = found.fresh.high[0, column] > found.fresh.low[0, column]
        if found.verdict == "unconfirmed":
            lines.append(f"Not confirmed on {fresh}: try more `--seeds`.")
        elif is_off and is_noisy and found.verdict != "nearest":
            lines.append(
                f"The answer was checked on {fresh}{rare}. That is off the goal, but by no more "
                "than the answer's own uncertainty explains. More `--seeds` would narrow it."
            )
        else:
            lines.append(f"Confirmed on {fresh}{rare}.")
    if found.crossings > 1:
        lines.append(
            f"The mean crosses the goal at least {found.crossings} times; this is the first."
        )
    return lines
