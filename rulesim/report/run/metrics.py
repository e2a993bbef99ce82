"""Builds the parts of a run's report that show its metrics: tables, histograms and curves.

A *measure* is a metric or a statistic of one, such as `p90(wait)`. Its `label` is what it is shown
as, its `metric` is the one that it reads, and its `subject` is the value that each run gives it. An
interval that may be unreliable is *rough*, and gets a star and a footnote.
"""

from collections.abc import Sequence

import numpy as np

from rulesim.report.document import (
    Block,
    ChartColumn,
    Column,
    Figures,
    Section,
    Styled,
    Table,
    notes,
)
from rulesim.report.figures import COLORS, Figure, Histogram, LineChart, over_runs, time_axis
from rulesim.report.formatting import (
    Precision,
    never_text,
    number,
    rough_notes,
    uncertainty_text,
    value_text,
)
from rulesim.report.histograms import bins_for
from rulesim.report.matrices import PARTIAL_KEY, Matrix
from rulesim.report.run.findings import RunFindings
from rulesim.report.small_charts import column_chart, sparkline
from rulesim.runtime.blocks import Values
from rulesim.study.stats.estimates import FEW_SEEDS, MEAN
from rulesim.study.stats.moments import row_quantiles, sd_of
from rulesim.study.stats.summary import mean_ignoring_gaps

_CURVE_WIDTH, _BARS_WIDTH = 30, 12
_MOST_HISTOGRAMS_ON_SCREEN, _MOST_HISTOGRAMS = 3, 24
_QUANTILES = {"p10": 0.1, "median": 0.5, "p90": 0.9, "p99": 0.99}
# In a narrow window, columns are left out in this order.
_DROPPABLE = ("p10", "sd", "p99", "over time", "min", "max", "p90", "median", "over seeds")


def final_values(findings: RunFindings, for_file: bool) -> list[Block]:
    """Return the table of what the runs ended with, its notes, and any histograms for a screen.

    A few metrics that `--metric` named get a full histogram each. Otherwise a row has a small one.
    """
    is_one_run = findings.runs.extremes is not None
    headings, rows, reasons = _one_run(findings) if is_one_run else _many_runs(findings)
    used = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    columns = [Column(headings[0], "name"), Column(headings[1], "number", "strong")]
    columns += [Column(headings[index], "number", "quiet") for index in used[2:]]

    spread = _spread_values(findings)
    has_histograms = findings.asked and len(spread) <= _MOST_HISTOGRAMS_ON_SCREEN and not for_file
    charts = [ChartColumn("over time", lambda width: _sparklines(findings, width), 1, _CURVE_WIDTH)]
    if spread and not has_histograms:
        bars = [Styled(_small_histogram(values), "accent") for _, values in findings.listed]
        widest = max(len(each.text) for each in bars)
        charts.insert(0, ChartColumn("over seeds", lambda _: bars, widest, _BARS_WIDTH))

    shown = [[row[index] for index in used] for row in rows]
    table = Table(columns, shown, charts, droppable=() if is_one_run else _DROPPABLE)
    figures = [Figures(lambda: histograms(findings))] if has_histograms else []
    return [table, *notes(rough_notes(reasons)), *figures]


# A table's headings, its rows, and the reasons for the stars in them.
_Cells = tuple[list[str], list[list[str]], list[str]]


def _one_run(findings: RunFindings) -> _Cells:
    """Return each metric's final value, and the least and greatest that it had."""
    runs = findings.runs
    assert runs.extremes is not None
    extremes = dict(zip(runs.finals, runs.extremes.tolist(), strict=True))
    rows = [
        [m.label, *map(number, [*values.tolist(), *extremes.get(m.label, (None, None))])]
        for m, values in findings.listed
    ]
    return ["metric", "value" if findings.asked else "final", "min", "max"], rows, []


def _many_runs(findings: RunFindings) -> _Cells:
    """Return each metric's estimate, and how its values are spread over the seeds."""
    count = len(findings.runs)
    # A quantile is shown only if at least two runs lie on each side of it.
    quantiles = {
        name: q for name, q in _QUANTILES.items() if count >= max(FEW_SEEDS, 2 / min(q, 1 - q))
    }
    is_means = all(measure.statistic == MEAN for measure, _ in findings.listed)
    headings = ["metric", "mean" if is_means else "value", "95%", "sd", "min", *quantiles, "max"]
    rows, reasons = [], []
    for measure, sample in findings.listed:
        found, values = measure.estimate(sample), sample.present
        uncertainty = uncertainty_text(found, measure.statistic == MEAN)
        row = [measure.label, value_text(found), uncertainty]
        if uncertainty.endswith("*"):
            reasons.append(found.rough)
        if len(values) and values.dtype != bool:
            inner = [row_quantiles(values[None], level).item() for level in quantiles.values()]
            sd = sd_of(values) if len(values) > 1 and np.isfinite(values).all() else None
            arrived = values[np.isfinite(values)]
            later = never_text(arrived.max().item() if len(arrived) else None)
            numbers = sd, values.min().item(), *inner, values.max().item()
            row += (later if each == np.inf else number(each) for each in numbers)
        rows.append(row + [""] * (len(headings) - len(row)))
    return headings, rows, reasons


def _spread_values(findings: RunFindings) -> dict[str, Values]:
    """Return the values that are worth a histogram, once for all the statistics taken of each."""
    if len(findings.runs) < FEW_SEEDS:
        return {}
    return {m.subject: values for m, values in findings.listed if values.held.dtype != bool}


def _sparklines(findings: RunFindings, width: int) -> list[str]:
    runs = findings.runs
    curves = dict(zip(runs.finals, mean_ignoring_gaps(runs.curves), strict=True))
    return [
        sparkline(curves[m.metric], width) if m.metric in curves else "" for m, _ in findings.listed
    ]


def _small_histogram(values: Values) -> str:
    bins = bins_for(values.present, _BARS_WIDTH)
    return column_chart(bins.counts(values.present), 1)[0] if bins else ""


def histograms(findings: RunFindings) -> Sequence[Figure]:
    """Return a histogram of each metric over the seeds."""
    spread = list(_spread_values(findings).items())[:_MOST_HISTOGRAMS]
    figures = [Histogram(name, [("", values, 0)]) for name, values in spread]
    return [figure for figure in figures if figure.can_be_drawn]


def curves_over_time(findings: RunFindings) -> Sequence[Figure]:
    """Return a chart of each metric over time. A metric with an index has a line for each value."""
    runs, config = findings.runs, findings.scenario.config
    ticks = config.last_tick if len(runs) > 1 else int(runs.ticks[0])
    x, unit = time_axis(np.linspace(0, float(ticks * config.dt), runs.curves.shape[2]))
    wanted = {measure.metric for measure, _ in findings.listed}
    # For each metric as it is declared: the text of each index, and its column in the curves.
    families: dict[str, list[tuple[str, int]]] = {}
    for column, name in enumerate(runs.finals):
        if name in wanted:
            family, _, index = name.partition("[")
            families.setdefault(family, []).append((index.removesuffix("]"), column))
    charts = []
    for family, members in families.items():
        for first in range(0, len(members), len(COLORS)):
            series = [
                over_runs(label, x, runs.curves[:, column], style)
                for style, (label, column) in enumerate(members[first : first + len(COLORS)])
            ]
            charts.append(LineChart(family, unit, series))
    return charts


def matrix_section(findings: RunFindings, matrix: Matrix, for_file: bool) -> Section:
    """Return a metric with two indexes as a matrix. A remark gives the widest interval."""
    labels, count = set(matrix.labels.values()), len(findings.runs)
    samples = {m.label: (m, values) for m, values in findings.measured if m.label in labels}
    found = {label: m.estimate(values) for label, (m, values) in samples.items()}
    precisions = (Precision.of(each.low, each.high, each.is_share) for each in found.values())
    precision = max(precisions, key=lambda each: each.uncertainty)

    def cell(label: str) -> str:
        if count == 1:
            return number(samples[label][1].tolist()[0])
        return value_text(found[label], precision, is_brief=True)

    remarks = []
    if count > 1 and precision.uncertainty:
        remarks.append(f"each within ± {precision.text(precision.uncertainty)}, at 95%")
    if any(0 < each.missing < count for each in found.values()):
        remarks.append(PARTIAL_KEY)
    heat = Figures(lambda: [matrix.heat_map(found.get, matrix.title)])
    blocks: list[Block] = [heat, matrix.table(cell)] if for_file else [matrix.table(cell)]
    return Section(matrix.title, blocks, "; ".join(remarks), needs_title=True)
