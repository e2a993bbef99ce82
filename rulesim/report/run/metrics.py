"""Builds the parts of a run's report that show its metrics: tables, histograms and curves.

A *measure* is a metric or a statistic of one, such as `p90(wait)`. Its `label` is what it is shown
as, its `metric` is the one that it reads, and its `subject` is the value that each run gives it. An
interval that may be unreliable is *rough*, and gets a star and a footnote.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rulesim.language.dates import date_text_at
from rulesim.report.cells import Cell
from rulesim.report.document import (
    Block,
    ChartColumn,
    Column,
    Figures,
    Phrase,
    Section,
    Styled,
    Table,
    notes,
)
from rulesim.report.figures import (
    COLORS,
    Figure,
    Histogram,
    TimeAxis,
    curve_unit,
    over_runs,
)
from rulesim.report.formatting import (
    Precision,
    in_unit,
    interval_text,
    name_list,
    never_text,
    number_cell,
    rough_notes,
    size_of,
    uncertainty_text,
    value_text,
)
from rulesim.report.group_names import GroupNames
from rulesim.report.histograms import bins_for
from rulesim.report.matrices import PARTIAL_KEY, Matrix
from rulesim.report.run.findings import RunFindings
from rulesim.report.run.rankings import groups_table
from rulesim.report.small_charts import column_chart, sparkline
from rulesim.runtime.blocks import Values
from rulesim.study.stats.curves import mean_ignoring_gaps
from rulesim.study.stats.estimates import FEW_SEEDS, MEAN
from rulesim.study.stats.moments import row_quantiles, sd_of
from rulesim.study.stats.rankings import Estimated

_CURVE_WIDTH, _BARS_WIDTH = 30, 12
_MOST_HISTOGRAMS_ON_SCREEN = 3
_QUANTILES = {"p10": 0.1, "median": 0.5, "p90": 0.9, "p99": 0.99}
_FORECAST_QUANTILES = {"median": 0.5, "p5": 0.05, "p95": 0.95}
# In a narrow window, columns are left out in this order.
_DROPPABLE = (
    "p10",
    "sd",
    "p99",
    "over time",
    "values",
    "min",
    "max",
    "p90",
    "median",
    "over seeds",
    "histogram",
)


def final_values(findings: RunFindings, for_file: bool) -> list[Block]:
    """Return the table of what the runs ended with, its notes, and any histograms for a screen.

    A few metrics that `--metric` named get a full histogram each. Otherwise a row has a small one.
    """
    is_one_run = findings.runs.extremes is not None
    headings, rows, reasons = _one_run(findings) if is_one_run else _many_runs(findings)
    names = GroupNames(findings.scenario)
    for each, row in zip(findings.listed, rows, strict=True):
        row.insert(0, names.cell(each.measure))
        row.append("" if each.estimate.values is None else number_cell(each.estimate.values))
    headings = ["metric", *headings, "values"]
    used = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    is_forecast = any(headings[index] == "p5" for index in used)
    leading = [*_FORECAST_QUANTILES] if is_forecast and "mean" in headings else [headings[1]]
    used.sort(key=lambda index: index > 0 and headings[index] not in leading)
    columns = [Column(headings[0], "name")]
    columns += [
        Column(headings[index], "number", "strong" if headings[index] in leading else "quiet")
        for index in used[1:]
    ]

    spread = _spread_values(findings)
    has_histograms = (
        findings.is_asked and len(spread) <= _MOST_HISTOGRAMS_ON_SCREEN and not for_file
    )
    charts = []
    if spread and not has_histograms:
        bars = [Styled(_small_histogram(each.shown), "accent") for each in findings.listed]
        widest = max(len(each.text) for each in bars)
        of_values = any(each.measure.has_many_values for each in findings.listed)
        heading = "histogram" if of_values else "over seeds"
        charts.append(ChartColumn(heading, lambda _: bars, widest, _BARS_WIDTH))
    if any(each.measure.metric in findings.followed for each in findings.listed):
        charts.append(ChartColumn("over time", partial(_sparklines, findings), 1, _CURVE_WIDTH))

    shown = [[row[index] for index in used] for row in rows]
    droppable = [] if is_one_run else [each for each in _DROPPABLE if each not in leading]
    table = Table(columns, shown, charts, droppable=droppable)
    figures = [Figures(lambda: histograms(findings))] if has_histograms else []
    remarks = rough_notes(reasons)
    if absent := [
        e.measure.label for e in findings.listed if e.estimate.missing and not e.estimate.seeds
    ]:
        remarks.append(f"No run has a value for {name_list(absent)}.")
    if is_forecast:
        remarks.append(
            "The forecast is the range from p5 to p95. "
            f"The 95% interval is only the uncertainty of the {headings[1]} beside it."
        )
    return [table, *notes(remarks), *figures]


# A table's headings and its rows, both without the names, and the reasons for the stars in them.
_Cells = tuple[list[str], list[list[str]], list[str]]


def value_of_one_run(each: Estimated) -> Cell:
    """Return a measure's value in a single run, which is exact."""
    measure, found = each.measure, each.estimate
    if each.shown is not None and not measure.has_many_values:
        return number_cell(each.shown.tolist()[0], measure.unit)
    return value_text(found)


def _one_run(findings: RunFindings) -> _Cells:
    """Return each metric's final value, and the least and greatest that it had."""
    assert findings.runs.extremes is not None
    extremes, rows = dict(zip(findings.followed, findings.runs.extremes.tolist(), strict=True)), []
    for each in findings.listed:
        ends = extremes.get(each.measure.label, [None, None])
        texts = [
            "" if each.measure.is_pooled else number_cell(end, each.measure.unit) for end in ends
        ]
        rows.append([value_of_one_run(each), *texts])
    return ["value" if findings.is_asked else "final", "min", "max"], rows, []


def _quantiles(findings: RunFindings) -> dict[str, float]:
    """Return the quantiles to show, by name: those with at least two runs on each side."""
    wanted = _FORECAST_QUANTILES if findings.scenario.draws else _QUANTILES
    count = len(findings.runs)
    return {name: q for name, q in wanted.items() if count >= max(FEW_SEEDS, 2 / min(q, 1 - q))}


def finding(findings: RunFindings, each: Estimated) -> str:
    """Return what follows a measure's label in a sentence. A forecast leads with its range."""
    if _is_constant(each):
        said = f"is {value_of_one_run(each)} in all {len(findings.runs):,} runs."
    elif findings.scenario.draws:
        said = _forecast(findings, each)
    else:
        value = value_of_one_run(each) if len(findings.runs) == 1 else value_text(each.estimate)
        ends = interval_text(each.estimate)
        said = f"is {value}{'' if ends == '-' else f' ({ends})'}."
    is_forecast = findings.scenario.draws and each.measure.is_final
    return f"{_at_the_end(findings)} {said}" if is_forecast else said


def _is_constant(each: Estimated) -> bool:
    """Return whether it is the mean of several runs that all have the same number."""
    measure, found = each.measure, each.estimate
    if measure.statistic != MEAN or measure.has_many_values or found.is_share or not each.shown:
        return False
    values = each.shown.present
    return len(values) == found.runs > 1 and bool((values == values[0]).all())


def _at_the_end(findings: RunFindings) -> str:
    """Return when the final values were taken, with the date if all the runs end on one."""
    config, ticks = findings.scenario.config, findings.runs.ticks
    seconds = float(int(ticks[0]) * config.dt)
    if config.start and not np.ptp(ticks) and (end := date_text_at(config.start, seconds)):
        return f"at the end of the run ({end})"
    return "at the end of the run"


def _forecast(findings: RunFindings, each: Estimated) -> str:
    """Return a measure's range over runs with draws, and then its estimate."""
    measure, ends = each.measure, interval_text(each.estimate)
    value = value_of_one_run(each) if len(findings.runs) == 1 else value_text(each.estimate)
    is_mean = measure.statistic == MEAN and not each.estimate.is_share
    what = "the mean" if is_mean else "this estimate"
    said = value + ("" if ends == "-" else f" (95% interval of {what}: {ends})")
    has_range = "p5" in _quantiles(findings) and not measure.has_many_values and _has_spread(each)
    if not (has_range and each.shown and len(values := each.shown.present)):
        return f"{'has a mean of' if is_mean else 'is'} {said}."
    levels = _FORECAST_QUANTILES.values()
    median, low, high = (row_quantiles(values[None], each).item() for each in levels)
    text = Precision((high - low) / 20 if np.isfinite(high) else 0.0, measure.unit).text
    runs = "runs" if len(values) == len(each.shown) else "runs with a value"
    between = f"90% of the {runs} lie from {text(low)} to {text(high)}"
    if is_mean:
        return f"has a median of {text(median)}, and {between}. The mean is {said}."
    return f"is {said}; {between}."


def _many_runs(findings: RunFindings) -> _Cells:
    """Return each metric's estimate, and how its values are spread over the seeds."""
    quantiles = _quantiles(findings)
    is_means = all(each.measure.statistic == MEAN for each in findings.listed)
    headings = ["mean" if is_means else "value", "95% interval", "sd", "min", *quantiles, "max"]
    rows, reasons = [], []
    for each in findings.listed:
        measure, found = each.measure, each.estimate
        uncertainty = uncertainty_text(found, measure.statistic == MEAN)
        row: list[str] = [value_text(found), uncertainty]
        if uncertainty.endswith("*"):
            reasons.append(found.rough)
        is_by_run = not measure.has_many_values
        if is_by_run and each.shown and _has_spread(each) and len(values := each.shown.present):
            inner = [row_quantiles(values[None], level).item() for level in quantiles.values()]
            sd = sd_of(values) if len(values) > 1 and np.isfinite(values).all() else None
            reached = values[np.isfinite(values)]
            later = never_text(reached.max().item() if len(reached) else None, measure.unit)
            numbers = sd, values.min().item(), *inner, values.max().item()
            row += (later if n == np.inf else number_cell(n, measure.unit) for n in numbers)
        rows.append(row + [""] * (len(headings) - len(row)))
    return headings, rows, reasons


def _has_spread(each: Estimated) -> bool:
    """Return whether its values are worth describing. A rate's are not."""
    is_rate = each.measure.unit == "%" and each.measure.statistic == MEAN
    return each.shown is not None and each.shown.held.dtype != bool and not is_rate


def _spread_values(findings: RunFindings) -> dict[str, Estimated]:
    """Return what is worth a histogram, once for all the statistics taken of each."""
    worthy = (each for each in findings.listed if _has_spread(each))
    return {e.measure.subject: e for e in worthy if e.shown and len(e.shown) >= FEW_SEEDS}


def _sparklines(findings: RunFindings, width: int) -> list[str]:
    curves = dict(zip(findings.followed, mean_ignoring_gaps(findings.over_time[1]), strict=True))
    metrics = (each.measure.metric for each in findings.listed)
    return [sparkline(curves[name], width) if name in curves else "" for name in metrics]


def _small_histogram(values: Values | None) -> str:
    bins = bins_for(values.present, _BARS_WIDTH) if values else None
    return column_chart(bins.counts(values.present), 1)[0] if bins and values else ""


def histograms(findings: RunFindings) -> Sequence[Figure]:
    """Return a histogram of each metric over the seeds, or over its pooled values."""
    spread = _spread_values(findings).values()
    figures = [Histogram.of(each.measure, [("", each.shown, 0)]) for each in spread if each.shown]
    return [figure for figure in figures if figure.can_be_drawn]


def curves_over_time(findings: RunFindings) -> Sequence[Figure]:
    """Return a chart of each metric over time. A metric with an index has a line for each value."""
    runs, scenario = findings.runs, findings.scenario
    times, curves = findings.over_time
    axis, has_draws = TimeAxis(times, scenario), bool(scenario.draws)
    wanted = {each.measure.metric for each in findings.listed}
    # For each metric as it is declared: the text of each index, and its column in the curves.
    families: dict[str, list[tuple[str, int]]] = {}
    for column, name in enumerate(findings.followed):
        if name in wanted:
            family, _, index = name.partition("[")
            families.setdefault(family, []).append((index.removesuffix("]"), column))
    charts = []
    for family, members in families.items():
        unit = curve_unit(scenario, findings.followed[members[0][1]], len(runs))
        for first in range(0, len(members), len(COLORS)):
            series = [
                over_runs(label, axis.x, curves[:, column] / size_of(unit), style, has_draws)
                for style, (label, column) in enumerate(members[first : first + len(COLORS)])
            ]
            charts.append(axis.chart(in_unit(family, unit), series))
    return charts


def matrix_section(findings: RunFindings, matrix: Matrix, for_file: bool) -> Section:
    """Return a metric with two indexes as a matrix. A remark gives the widest interval."""
    labels, count = set(matrix.labels.values()), len(findings.runs)
    cells = {e.measure.label: e for e in findings.estimates if e.measure.label in labels}
    found = {label: each.estimate for label, each in cells.items()}
    precision = max(map(Precision.of_estimate, found.values()), key=lambda each: each.uncertainty)
    is_match_up = precision.unit == "%" and matrix.rows == matrix.columns

    def cell(label: str) -> Phrase:
        if count == 1:
            return value_of_one_run(cells[label])
        text = value_text(own := found[label], precision, is_brief=True)
        text = Cell(text, {"": text.data[""]})
        if is_match_up and own.low is not None and own.high is not None:
            return Styled(
                text, "higher" if own.low > 0.5 else "lower" if own.high < 0.5 else "plain"
            )
        return text

    remarks = []
    if count > 1 and precision.uncertainty:
        reach = precision.text(precision.uncertainty, signed=True).removeprefix("+")
        remarks.append(f"each within ± {reach}, at 95%")
    if any(0 < each.missing < count for each in found.values()):
        remarks.append(PARTIAL_KEY)
    blocks: list[Block] = [matrix.table(cell)]
    if for_file:
        blocks.insert(0, Figures(lambda: [matrix.heat_map(found.get, matrix.title)]))
    if for_file and matrix.fits:
        blocks.append(groups_table(findings, list(cells.values()), is_folded=True))
    return Section(matrix.title, blocks, "; ".join(remarks), needs_title=True)
