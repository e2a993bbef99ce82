"""Builds the report of a diff of many variants, which ranks them by their effect on a metric."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rulesim.diagnostics import counted
from rulesim.report.diff import figures, words
from rulesim.report.diff.summary import alerts, caveats, seeds_text, shape_keys
from rulesim.report.document import (
    Block,
    ChartColumn,
    Column,
    Document,
    Figures,
    Findings,
    Section,
    Styled,
    Table,
    notes,
)
from rulesim.report.figures import IntervalChart
from rulesim.report.formatting import in_unit, name_list, size_of, unit_of_change
from rulesim.report.group_names import GroupNames
from rulesim.report.small_charts import interval_bars
from rulesim.study.diff.comparison import Comparison
from rulesim.study.stats.effects import Effect
from rulesim.study.stats.rankings import MOST_LISTED

_MOST_UNASKED_METRICS, _MOST_ALERTS, _MOST_IDENTICAL_ROWS = 3, 3, 8


@dataclass
class Ranking:
    """The variants' effects on one metric, the highest first."""

    metric: str
    rows: list[tuple[Comparison, Effect]]


def _rankings(
    variants: Sequence[Comparison], every_metric: bool
) -> tuple[list[Ranking], list[str]]:
    """Return the rankings to show, and the names of the other metrics that some variant changed.

    Those shown are of the metrics that were asked for, or else of those that moved the most.
    """
    rows: dict[str, list[tuple[Comparison, Effect]]] = {}
    for variant in variants:
        for effect in variant.effects:
            rows.setdefault(effect.name, []).append((variant, effect))

    def movement(name: str) -> float:
        return max((e.relative_change + 1 for _, e in rows[name] if e.has_changed), default=0)

    by_movement = sorted(rows, key=movement, reverse=True)
    moved = [name for name in by_movement if movement(name)]
    measures = {name: m for each in variants for name, m in each.question.measures.items()}
    shown = [name for name in variants[0].question.chosen if name in rows]
    # Of a metric with many groups, only those that moved the most are ranked.
    sizes = Counter(measures[name].family for name in shown)
    many = {name for name in shown if sizes[measures[name].family] > MOST_LISTED}
    shown = [name for name in shown if name not in many]
    shown += [name for name in moved or by_movement if name in many][:_MOST_UNASKED_METRICS]
    if every_metric:
        shown += by_movement
    elif not variants[0].question.has_list:
        shown += moved[:_MOST_UNASKED_METRICS] or by_movement[:1]
    found = [
        Ranking(name, sorted(rows[name], key=lambda r: (r[1].change is None, -(r[1].change or 0))))
        for name in dict.fromkeys(shown)
    ]
    return found, [name for name in moved if name not in shown]


def in_ranked_order(variants: Sequence[Comparison]) -> list[Comparison]:
    """Return the variants in the order of the first ranking that the report shows."""
    found, _ = _rankings(variants, every_metric=False)
    order = {variant.name: rank for rank, (variant, _) in enumerate(found[0].rows if found else ())}
    return sorted(variants, key=lambda each: order.get(each.name, len(order)))


def variants_document(
    variants: Sequence[Comparison], every_metric: bool = False, for_file: bool = False
) -> Document:
    """Return the report of many variants, each compared with the same version before."""
    rankings, unranked = _rankings(variants, every_metric)
    changed = {variant.name for each in rankings for variant, e in each.rows if e.has_changed}
    what = rankings[0].metric if len(rankings) == 1 else "these metrics"
    if unranked and not variants[0].question.has_list:
        changed = {each.name for each in variants if any(e.has_changed for e in each.effects)}
        what = "a metric"
    headline = f"{len(changed):,} of {counted(len(variants), 'variant')} changed {what}."

    sections = [Section("", [_findings(variants, rankings)])] if for_file else []
    sections += [_ranking_section(each, every_metric, for_file) for each in rankings]
    if for_file and len(variants[0].effects) > len(rankings):
        sections.append(Section("Every metric", [_every_effect(variants)]))
    sections.append(Section("Notes", notes(_notes(variants, rankings, unranked))))
    return Document(
        f"{variants[0].before.name}: {counted(len(variants), 'variant')}",
        sections,
        seeds_text(variants[0]),
        headline if rankings else "This model has no metrics to compare.",
        variant_alerts(variants),
    )


def variant_alerts(variants: Sequence[Comparison]) -> list[str]:
    """Return the first alert of each of the first variants that have one."""
    warnings = [f"With {each.name}, {alert}" for each in variants for alert in alerts(each)[:1]]
    if (more := len(warnings) - _MOST_ALERTS) > 0:
        verb = "has" if more == 1 else "have"
        warnings[_MOST_ALERTS:] = [f"{counted(more, 'more variant')} {verb} the same problem."]
    return warnings


def _every_effect(variants: Sequence[Comparison]) -> Table:
    """Return a row for each variant and metric."""
    rows = []
    for variant in variants:
        names, measures = GroupNames(variant.after), variant.question.measures
        rows += [
            [variant.name, names.cell(measures[e.name]), *words.sides(e), *words.change_cells(e)]
            for e in variant.effects
        ]
    columns = [Column("variant", "name"), Column("metric", "name")]
    columns += [*words.SIDE_COLUMNS, *words.CHANGE_COLUMNS]
    return Table(columns, rows, is_folded=True, key_columns=2)


def _findings(variants: Sequence[Comparison], rankings: list[Ranking]) -> Findings:
    """Return the gates that failed, and the variants that raise and lower each metric the most."""
    found = [("Gate failed:", f"with {v.name}, {why}.") for v in variants for why in v.gates_failed]
    for ranking in rankings:
        known = [row for row in ranking.rows if row[1].change is not None]
        for (variant, effect), verdict in zip(
            known[:1] + known[-1:], ("higher", "lower"), strict=False
        ):
            if effect.verdict == verdict:
                found.append((variant.name, f"changes {ranking.metric}: {words.finding(effect)}"))
    return Findings(found)


def _ranking_section(ranking: Ranking, every_row: bool, for_file: bool) -> Section:
    """Return one metric's ranking. On a screen, many variants that did nothing are only counted."""
    shown = [row for row in ranking.rows if row[1].verdict != "identical"]
    identical = len(ranking.rows) - len(shown)
    if every_row or for_file or identical <= _MOST_IDENTICAL_ROWS:
        shown, identical = ranking.rows, 0
    effects = [effect for _, effect in shown]

    def bars(width: int) -> list[Styled]:
        ends = [[math.nan if x is None else x for x in (e.low, e.change, e.high)] for e in effects]
        return list(map(Styled, interval_bars(ends, width), map(words.style, effects)))

    rows = [[variant.name, *words.change_cells(e, stands_alone=True)] for variant, e in shown]
    columns = [Column("variant", "name"), *words.CHANGE_COLUMNS]
    blocks: list[Block] = [Figures(lambda: _chart(ranking))] if for_file else []
    blocks.append(Table(columns, rows, [ChartColumn("", bars, 9, 41)]))
    if identical:
        some = f"{identical:,} others" if shown else f"All {identical:,}"
        blocks += notes([f"{some} are identical; `--all` lists them."])
    # The widest interval decides how many digits the value has.
    before, _ = words.sides(max((e for _, e in ranking.rows), key=lambda e: e.sd))
    return Section(ranking.metric, blocks, f"baseline: {before}", needs_title=True)


def _chart(ranking: Ranking) -> list[IntervalChart]:
    unit = ranking.rows[0][1].unit
    rows = [
        figures.interval_row(variant.name, effect, 1 / size_of(unit))
        for variant, effect in ranking.rows
        if effect.change is not None
    ]
    axis = in_unit(f"change in {ranking.metric}", unit_of_change(unit))
    axis += ", with 95% intervals"
    return (
        [IntervalChart(f"What each variant does to {ranking.metric}", axis, rows, "")]
        if rows
        else []
    )


def _notes(
    variants: Sequence[Comparison], rankings: list[Ranking], unranked: list[str]
) -> list[str]:
    lines = []
    if unranked:
        lines.append(f"Some variants also changed {name_list(unranked)}; `--all` ranks those.")
    for outcome, verb in words.TARGET_VERBS.items():
        by_target: dict[str, list[str]] = {}
        for variant in variants:
            for each in variant.targets:
                if each.outcome == outcome:
                    by_target.setdefault(each.target.name, []).append(variant.name)
        lines += [f"{name_list(some)} {verb} the target {n}." for n, some in by_target.items()]
    if unedited := [each.name for each in variants if not each.edits]:
        lines.append(f"These variants are the same as the baseline: {name_list(unedited)}.")
    shown = [effect for each in rankings for _, effect in each.rows]
    return lines + caveats(variants, shown) + shape_keys(shown)
