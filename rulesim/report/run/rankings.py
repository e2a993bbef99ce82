"""Builds the parts of a run's report that rank and chart the groups of one metric."""

import math
from collections.abc import Sequence
from dataclasses import replace

from rulesim.diagnostics import counted
from rulesim.report.cells import Cell
from rulesim.report.document import (
    Block,
    Column,
    Figures,
    Paragraph,
    Phrase,
    Section,
    Styled,
    Table,
    notes,
    quiet,
    strong,
)
from rulesim.report.figures import Figure, Interval, IntervalChart
from rulesim.report.formatting import (
    Precision,
    bare_value_text,
    coverage_text,
    in_unit,
    interval_text,
    number_cell,
    rough_notes,
    size_of,
    value_text,
)
from rulesim.report.group_names import GroupNames
from rulesim.report.run.findings import RunFindings
from rulesim.study.stats.rankings import MOST_LISTED, Estimated, ranked_groups

_AT_EACH_END_OF_A_CHART = 15
_MOST_SPECIAL, _LONGEST_NAME = 3, 36
_GAP = "…"
_EXPECTED_KEY = "A pair's expected value is what its two members alone would predict."


def ranking_section(
    findings: RunFindings, title: str, groups: Sequence[Estimated], top: int | None, for_file: bool
) -> Section:
    """Return the `top` highest groups and as many of the lowest. None, or a file, shows all."""
    top = top or len(groups)
    aside = counted(len(groups), "pair" if any(each.synergy for each in groups) else "group")
    if any(each.estimate.low is not None for each in groups):
        aside += "; 95% intervals, widened to allow for so many"
    most_pairs = _MOST_SPECIAL if for_file else max(top // _MOST_SPECIAL, 1)
    blocks: list[Block] = [Paragraph(each) for each in _about_pairs(groups, most_pairs)]
    if for_file:
        chart = Figures(lambda: _chart(title, groups))
        blocks += [chart, groups_table(findings, groups, len(groups) > 3 * MOST_LISTED)]
        blocks += notes(rough_notes(each.estimate.rough for each in groups))
    else:
        blocks += _ends(groups, top)
    return Section(title, blocks, aside, needs_title=True)


def _group_text(each: Estimated) -> str:
    return each.measure.brackets[1:-1]


def _ends(groups: Sequence[Estimated], top: int) -> list[Block]:
    """Return a table of the highest and the lowest groups, with a row that counts the others."""
    ranked = [each for each in groups if each.rank]
    unranked, between = len(groups) - len(ranked), max(len(ranked) - 2 * top, 0)
    shown: list[Estimated | None] = [*groups]
    if len(groups) > max(2 * top + 1, MOST_LISTED):
        shown = [*ranked[:top], None, *ranked[-top:]] if between else [*ranked]
    known = [each for each in shown if each]
    precision = _precision(known)
    gap = f"{between:,} more in between" if between else ""
    is_cut = unranked and len(shown) < len(groups) + (None in shown)
    seldom = [f"{unranked:,} more occurred too rarely to be ranked."] if is_cut else []

    def row(each: Estimated | None) -> list[Phrase]:
        if not each:
            return ["", quiet(_GAP), "", "", "", quiet(gap)]
        found = each.estimate
        count = (
            counted(found.seeds, "run") if found.values is None else counted(found.values, "value")
        )
        excess = _excess_text(each) if each.synergy else ""
        return [
            str(each.rank or ""),
            _shortened(_group_text(each)),
            bare_value_text(found, precision) + coverage_text(replace(found, missing=0)),
            interval_text(each.simultaneous or found),
            count,
            strong(excess) if each.synergy and each.synergy.is_special else quiet(excess),
        ]

    columns = [
        Column("", "number", "quiet"),
        Column("group", "name"),
        Column("value", "number", "strong"),
    ]
    columns += [
        Column("95% interval", "number", "quiet"),
        Column("count", "number", "quiet"),
        Column(),
    ]
    table = Table(columns, list(map(row, shown)), needs_headings=False, droppable=["count"])
    key = [_EXPECTED_KEY] if any(each.synergy for each in known) else []
    reasons = ((each.simultaneous or each.estimate).rough for each in known)
    return [table, *notes([*key, *seldom, *rough_notes(reasons)])]


def _shortened(name: str) -> str:
    """Return a group's name without its middle, if it would crowd out the numbers of its row."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}{_GAP}{name[-half:]}"


def _precision(groups: Sequence[Estimated]) -> Precision:
    """Return the precision of the typical group, for all to be written alike."""
    precisions = sorted(
        (Precision.of_estimate(e.estimate) for e in groups), key=lambda p: p.uncertainty
    )
    return precisions[len(precisions) // 2] if precisions else Precision()


def _interval(each: Estimated) -> tuple[float, float, float]:
    """Return a group's low end, value and high end. What is not known is NaN."""
    wide = each.simultaneous or each.estimate
    low, value, high = (math.nan if n is None else n for n in (wide.low, wide.value, wide.high))
    return low, value, high


def _excess(each: Estimated) -> Cell:
    """Return how far a pair lies from what its members alone would give."""
    assert each.synergy
    return Precision.of_estimate(each.estimate).text(each.synergy.excess, signed=True)


def _excess_text(each: Estimated) -> str:
    """Return the same in words, such as `2.2 points above expected`."""
    assert each.synergy
    side = "below" if each.synergy.excess < 0 else "above"
    return f"{_excess(each).lstrip('+-')} {side} expected"


def _special_pairs(groups: Sequence[Estimated]) -> list[tuple[str, str]]:
    """Return the name of each pair that stands out, the farthest first, and by how much it does."""
    special = [(e, e.synergy) for e in groups if e.synergy and e.synergy.is_special]
    found = []
    for each, synergy in sorted(special, key=lambda pair: -abs(pair[1].excess)):
        precision = Precision.of_estimate(each.estimate)
        low, high = (precision.text(end, True, unit=False) for end in (synergy.low, synergy.high))
        found.append((_group_text(each), f"{_excess(each)} ({low} to {high})"))
    return found


def _about_pairs(groups: Sequence[Estimated], most: int) -> list[Phrase]:
    """Return a sentence on which pairs are special, if the groups are pairs."""
    if not any(each.synergy for each in groups):
        return []
    if not (special := _special_pairs(groups)):
        return ["No pair stands out from what its two members alone would predict."]
    listed = "; ".join(f"{name} at {size}" for name, size in special[:most])
    more = f", and {len(special) - most:,} more" if special[most:] else ""
    return [[Styled("Special: ", "accent"), f"{listed}{more}."]]


def groups_table(findings: RunFindings, groups: Sequence[Estimated], is_folded: bool) -> Table:
    """Return a row for every group of one measure, with all that is known of it."""
    names, precision = GroupNames(findings.scenario), _precision(groups)
    contents: list[tuple[Column, list[Phrase]]] = []

    def add(column: Column, cells: Sequence[Phrase | None]) -> None:
        if any(cell not in (None, "-") for cell in cells):
            contents.append((column, [cell or "" for cell in cells]))

    add(
        Column("rank", "number", "quiet"), [number_cell(e.rank) if e.rank else None for e in groups]
    )
    add(Column("group", "name"), [names.cell(each.measure, _group_text(each)) for each in groups])
    title, found = groups[0].measure.family, [each.estimate for each in groups]
    add(Column(title, "number", "strong"), [value_text(each, precision) for each in found])
    add(Column("95% interval", "number", "quiet"), list(map(interval_text, found)))
    wide = [interval_text(each.simultaneous) if each.simultaneous else None for each in groups]
    add(Column("95% for all", "number", "quiet"), wide)
    add(Column("values", "number", "quiet"), [number_cell(each.values) for each in found])
    add(Column("runs", "number", "quiet"), [number_cell(each.seeds) for each in found])
    expected = [precision.text(each.synergy.expected) if each.synergy else None for each in groups]
    add(Column("members alone", "number"), expected)
    add(
        Column("beyond that", "number"),
        [_excess(each) if each.synergy else None for each in groups],
    )
    add(
        Column("special"),
        ["special" if e.synergy and e.synergy.is_special else None for e in groups],
    )
    columns, cells = zip(*contents, strict=True)
    return Table(columns, list(zip(*cells, strict=True)), is_folded=is_folded, title=title)


def group_charts(findings: RunFindings) -> list[Figure]:
    """Return a chart for each measure whose groups are listed, or that no other chart can show."""
    return [
        chart
        for title, family in findings.listed_families.items()
        if any(e.measure.brackets or (e.measure.is_pooled and not e.shown) for e in family)
        for chart in _chart(title, family)
    ]


def _can_be_drawn(each: Estimated) -> bool:
    """Return whether a group has a value, and among many groups, a rank."""
    return each.estimate.value is not None and bool(each.rank or not each.simultaneous)


def _chart(title: str, groups: Sequence[Estimated]) -> list[Figure]:
    """Return a bar for each group, or for the highest and the lowest of many."""
    shown = list(filter(_can_be_drawn, groups))
    if not shown:
        return []
    unit, precision = shown[0].estimate.shown_in, _precision(shown)
    gap = None
    if (between := len(shown) - 2 * _AT_EACH_END_OF_A_CHART) > 0:
        gap = _AT_EACH_END_OF_A_CHART, f"{_GAP} {between:,} more in between {_GAP}"
        shown = [*shown[:_AT_EACH_END_OF_A_CHART], *shown[-_AT_EACH_END_OF_A_CHART:]]
        title += f": the {_AT_EACH_END_OF_A_CHART} highest and lowest of {len(groups):,}"
    if undrawn := sum(not _can_be_drawn(each) for each in groups):
        title += f" (without {undrawn:,} that are `never` or too rare)"
    rows = []
    for each in shown:
        low, value, high = (end / size_of(unit) for end in _interval(each))
        low, high = (value if math.isnan(end) else end for end in (low, high))
        note = value_text(each.estimate, precision)
        label = _shortened(_group_text(each) or "all")
        rows.append(Interval(label, value, low, high, note, True))
    axis = in_unit(shown[0].measure.family, unit)
    axis += ", with each estimate's 95% interval" if any(row.low < row.high for row in rows) else ""
    return [IntervalChart(title, axis, rows, "", has_bars=True, gap=gap)]


def _ends_findings(ranked: Sequence[Estimated], count: int) -> list[tuple[str, str]]:
    """Return a sentence on the first and on the last of some groups, out of `count` in all."""
    among = f"{len(ranked):,}" + (" that are ranked" if len(ranked) < count else "")
    ends = [*ranked[:1], *ranked[1:][-1:]]
    return [
        (each.measure.label, f"is the {end} of {among}, at {value_text(each.estimate)}.")
        for each, end in zip(ends, ("highest", "lowest"), strict=False)
    ]


def extremes_findings(groups: Sequence[Estimated]) -> list[tuple[str, str]]:
    """Return the highest and the lowest of groups that are too few for a ranking."""
    return _ends_findings(ranked_groups(groups), len(groups))


def ranking_findings(title: str, groups: Sequence[Estimated]) -> list[tuple[str, str]]:
    """Return what a reader should know of a ranking: its two ends, and its special pairs."""
    found = _ends_findings([each for each in groups if each.rank], len(groups))
    special = _special_pairs(groups)
    found += [
        (name, f"is special in {title}: {size} compared with what its members alone predict.")
        for name, size in special[:_MOST_SPECIAL]
    ]
    if more := len(special[_MOST_SPECIAL:]):
        found.append(("", f"{counted(more, 'more pair')} stand{'' if more > 1 else 's'} out too."))
    return found
