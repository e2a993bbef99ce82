"""Builds the report of `sweep`: its estimates, charts of them, and what they show."""

from dataclasses import replace
from functools import partial
from itertools import islice

from rulesim.diagnostics import counted
from rulesim.report.document import (
    Block,
    ChartColumn,
    Column,
    Document,
    Figures,
    Findings,
    Phrase,
    Section,
    Style,
    Styled,
    Table,
    notes,
)
from rulesim.report.formatting import rough_notes
from rulesim.report.group_names import GroupNames
from rulesim.report.params import folded_params
from rulesim.report.small_charts import share_bar
from rulesim.report.sweep import figures, words
from rulesim.study.sweep.means import Means
from rulesim.study.sweep.plan import Swept

_MOST_METRICS, _MOST_CHARTS_ON_SCREEN = 8, 4
_MOST_ROWS_ON_SCREEN, _MOST_ROWS_UNFOLDED = 60, 30
# A sample's points are in no order, so a table of more than `_SMALL_SAMPLE` shows only a few rows.
_SMALL_SAMPLE, _ROWS_OF_A_SAMPLE = 20, 5
_BAR_WIDTHS = 8, 20
# With more metrics than this, a file has a row for each, and not a column.
_MOST_COLUMNS = 24


def sweep_document(swept: Swept, for_file: bool = False) -> Document:
    """Return the report of a sweep, or of a search for a goal."""
    design, shown = swept.design, _shown_columns(swept)
    methods = {"sample": " from a Latin hypercube", "sobol": " from a Sobol sequence"}
    subtitle = f"{counted(len(design), 'point')}{methods.get(design.shape, '')}, "
    # A file's subtitle also heads its picture, in which charts of several params have no intervals.
    shows_intervals = not for_file or len(design.values) == 1
    subtitle += words.effort_text(swept, shows_intervals)
    if not for_file:
        return Document(swept.scenario.name, _screen(swept, shown), subtitle, alerts=swept.alerts)

    conclusions = words.conclusions(swept, _MOST_CHARTS_ON_SCREEN)
    every = list(range(len(swept.labels)))
    failed = [(f"{counted(swept.failed, 'run')} failed.", "")] if swept.failed else []
    charted = swept.moved(_MOST_METRICS) or shown
    uncharted = " ".join(words.unshown_sentences(swept, charted))
    is_wide = len(every) > _MOST_COLUMNS
    estimates = [_long_table(swept)] if is_wide else _estimates(swept, every, len(design))
    has_intervals = len(swept.seeds) > 1 and not design.is_exact
    aside = "with 95% intervals" if has_intervals and not shows_intervals else ""
    sections = [
        Section("", [Findings([*conclusions, *failed])]),
        *_what_matters(swept, shown, for_file),
        Section(
            "Charts", [Figures(partial(figures.metric_charts, swept, charted, True), uncharted)]
        ),
        Section("Means", [*estimates, *notes(_caveats(swept, swept.means, every))], aside),
        Section("Runs that failed", [_failures(swept)]),
        folded_params(swept.scenario, design.values),
    ]
    title = f"{swept.scenario.name} by {', '.join(design.values)}"
    return Document(title, sections, subtitle, alerts=swept.alerts)


def _shown_columns(swept: Swept) -> list[int]:
    """Return all the metrics if they were asked for or are few, or else those that moved."""
    count = len(swept.labels)
    if count <= _MOST_METRICS or (swept.design.metrics and count <= 3 * _MOST_METRICS):
        return list(range(count))
    return swept.moved(_MOST_METRICS) or list(range(_MOST_METRICS))


def _screen(swept: Swept, columns: list[int]) -> list[Section]:
    """Return the sections for a terminal, which end with the conclusions."""
    charted = swept.moved(_MOST_CHARTS_ON_SCREEN)
    charts = Section("", [Figures(partial(figures.metric_charts, swept, charted, False))])
    causes = _what_matters(swept, columns, for_file=False)
    conclusions = Section("", [Findings(words.conclusions(swept, _MOST_CHARTS_ON_SCREEN))])
    tabled = swept
    if (goal := swept.goal_result) and goal.found:
        # All else that the search tried is in its chart.
        design = replace(swept.design, values={goal.param: [goal.value]})
        tabled = replace(swept, design=design, means=goal.found)
    remarks = notes(
        [*words.unshown_sentences(swept, columns), *_caveats(swept, tabled.means, columns)]
    )
    if swept.sobol:
        return [*causes, conclusions, Section("", remarks)]
    is_large_sample = swept.design.shape == "sample" and len(swept.design) > _SMALL_SAMPLE
    table = _estimates(
        tabled, columns, _ROWS_OF_A_SAMPLE if is_large_sample else _MOST_ROWS_ON_SCREEN
    )
    return [Section("", [*table, *remarks]), charts, *causes, conclusions]


def _estimates(swept: Swept, columns: list[int], most_rows: int) -> list[Block]:
    """Return a table with a row for each of the first points, and a note if there are more."""
    design = swept.design
    headings = [Column(name, "number", "strong") for name in design.values]
    headings += [Column(swept.labels[column], "number") for column in columns]
    rows = [
        [
            *(words.setting_text(swept, name, value) for name, value in point.items()),
            *(words.estimate_text(swept.means, row, column) for column in columns),
        ]
        for row, point in enumerate(islice(design, most_rows))
    ]
    is_long = len(rows) > _MOST_ROWS_UNFOLDED
    table = Table(headings, rows, is_folded=is_long, key_columns=len(design.values))
    more = f"… and {counted(len(design) - len(rows), 'more point')}"
    more += ". To see them all, use `--report`, `--out` or `--json`."
    return [table, *notes([more])] if len(rows) < len(design) else [table]


def _long_table(swept: Swept) -> Table:
    """Return a row for each point and metric, which can be filtered where columns could not."""
    design, names = swept.design, GroupNames(swept.scenario)
    metrics, rows = list(map(names.cell, swept.means.measures)), []
    for row, point in enumerate(design):
        setting = [words.setting_text(swept, name, value) for name, value in point.items()]
        rows += [
            [*setting, metric, words.estimate_text(swept.means, row, column)]
            for column, metric in enumerate(metrics)
        ]
    keys = [*(Column(name, "number", "strong") for name in design.values), Column("metric", "name")]
    return Table([*keys, Column("value", "number")], rows, is_folded=True, key_columns=len(keys))


def _caveats(swept: Swept, shown: Means, columns: list[int]) -> list[str]:
    """Return why some intervals are rough, what the estimates leave out, and what is drawn."""
    reasons = words.rough_reasons(shown, columns)
    if (goal := swept.goal_result) and goal.fresh:
        reasons += words.rough_reasons(goal.fresh, swept.moved(1))
    return rough_notes(reasons) + words.omission_sentences(swept) + words.draws_sentences(swept)


def _what_matters(swept: Swept, columns: list[int], for_file: bool) -> list[Section]:
    """Return each param's share of each metric's variance, for `--sample` and `--sobol`."""
    labels = [swept.labels[column] for column in columns]
    aside = "each param's share of the variance"
    charts = [Figures(partial(figures.influence_charts, swept, labels))] if for_file else []
    if swept.sobol:
        tables = [Section("", _sobol(swept, label)) for label in labels]
        return [Section("What matters", charts, aside, needs_title=True), *tables]
    if swept.design.shape == "sample":
        blocks = [*charts, *_influences(swept, labels)]
        return [Section("What matters", blocks, f"{aside}, by itself", needs_title=True)]
    return []


def _sobol(swept: Swept, label: str) -> list[Block]:
    found = swept.sobol[label]

    def bars(width: int) -> list[str]:
        return [share_bar(each.first, width, each.total) for each in found.params]

    columns = [
        Column(label, "name", "strong"),
        Column("by itself", "number"),
        Column("with the others", "number"),
    ]
    rows = [[each.param, *words.sobol_texts(each)] for each in found.params]
    table = Table(columns, rows, [ChartColumn("", bars, *_BAR_WIDTHS)])
    return [table, *notes(words.chance_sentences(label, found, bool(swept.drawn)))]


def _influences(swept: Swept, labels: list[str]) -> list[Block]:
    if not any(swept.influences.values()):
        return [*notes(["No metric varies, or there are too few points to rank the params."])]
    rows, shares = list[list[Phrase]](), []
    for label in labels:
        for rank, each in enumerate(swept.influences[label]):
            style: Style = "quiet" if each.effect == "unclear" else "plain"
            cells = each.param, words.influence_text(each), f"{each.share:.0%}"
            rows.append(["" if rank else label, *(Styled(cell, style) for cell in cells)])
            shares.append(each.share)
    columns = [Column("metric", "name", "strong"), Column("param", "name")]
    columns += [Column("a higher value"), Column("share", "number")]
    bars = ChartColumn("", lambda width: [share_bar(s, width) for s in shares], *_BAR_WIDTHS)
    noise = "" if swept.design.is_exact else "noise and "
    rest = f"The rest is due to {noise}interactions between params. `--sobol` measures those."
    return [Table(columns, rows, [bars]), *notes([rest])]


def _failures(swept: Swept) -> Table:
    rows = [[words.point_text(each.point), str(each.seed), each.error] for each in swept.failures]
    return Table([Column("point", "name"), Column("seed", "number"), Column("error")], rows)
