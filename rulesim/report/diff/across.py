"""Builds the report of `diff --across`: a row for each point, and whether the verdicts agree.

A *point* is one value of the setting, or one combination of several settings' values.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from rulesim.diagnostics import counted
from rulesim.report.diff import across_words, builder, figures, words
from rulesim.report.diff.across_targets import targets_section
from rulesim.report.diff.rankings import variant_alerts
from rulesim.report.diff.summary import alerts, caveats, shown_matrices
from rulesim.report.document import (
    Block,
    Column,
    Document,
    Figures,
    Findings,
    Paragraph,
    Phrase,
    Section,
    Styled,
    Table,
    notes,
    quiet,
)
from rulesim.report.figures import Figure, IntervalChart
from rulesim.report.formatting import in_unit, number_cell, size_of, unit_of_change
from rulesim.report.group_names import GroupNames
from rulesim.study.across.agreement import Agreement
from rulesim.study.across.points import OWN
from rulesim.study.across.study import DiffResult
from rulesim.study.diff.comparison import Comparison
from rulesim.study.stats.effects import Effect

# The most tables of metrics in a short report or a file, apart from those asked for by name.
MOST_TABLES = 8


def across_document(
    found: DiffResult,
    explains: Mapping[str, str | None],
    most_tables: int | None = None,
    for_file: bool = False,
) -> Document:
    """Return the report. `explains` has each point's command that looks closer at its divergence.

    With `most_tables`, it is a short report for one screen, with tables for that many metrics.
    With 0, it has only those that it must, and leaves out where the runs diverged.
    """
    is_short, has_variants = most_tables is not None, bool(found.first[0].name)
    by_metric: dict[str, list[Agreement]] = {}
    for each in found.agreements:
        by_metric.setdefault(each.metric, []).append(each)
    matrices, in_matrices = (
        ([], set[str]()) if has_variants else _matrices(found, is_short, for_file)
    )
    ranked = _ranked({k: own for k, own in by_metric.items() if k not in in_matrices})
    shown = _worth_a_table(found, ranked, MOST_TABLES if for_file else most_tables)
    others = [each for each in found.agreements if each.metric not in shown]
    counts = across_words.about_others(others, bool(shown))

    sections = [Section("", [_findings(found, shown, counts)])] if for_file else []
    for own in shown.values():
        sections.append(
            _variants_section(found, own, is_short, for_file)
            if has_variants
            else _metric_section(found, own[0], for_file)
        )
    sections += matrices
    if for_file and (others or has_variants):
        sections.append(Section("Every metric", [_every_effect(found)]))
    remarks = [
        *([] if for_file else map(Paragraph, counts)),
        *notes(_notes(found, shown, is_short)),
    ]
    sections += [targets_section(found, is_short), Section("Notes", remarks)]
    if not has_variants:
        sections += _edits(found, is_short)
        sections += [] if most_tables == 0 else _divergences(found, explains, is_short)
        sections += _blame(found, list(shown), is_short)
    title = f"{found.sides.after.name}: before and after, across {', '.join(found.asked.names)}"
    said = across_words.subtitle(found), across_words.headline(found)
    return Document(title, sections, *said, _alerts(found, is_short), is_short)


def _ranked(by_metric: dict[str, list[Agreement]]) -> dict[str, list[Agreement]]:
    """Order the metrics: the chosen first, and then those that differ, and that changed most."""

    def importance(own: list[Agreement]) -> tuple[bool, bool, float]:
        sizes = (1 + e.relative_change for each in own for e in each.known if e.has_changed)
        differs = any(each.verdict == "differ" for each in own)
        return any(each.is_chosen for each in own), differs, max(sizes, default=0)

    return dict(sorted(by_metric.items(), key=lambda item: importance(item[1]), reverse=True))


def _worth_a_table(
    found: DiffResult, ranked: dict[str, list[Agreement]], most: int | None
) -> dict[str, list[Agreement]]:
    """Return the metrics that get a table. One that was asked for does, unless it has groups."""
    if most is None:
        return ranked
    questions = [each.question for some in found.by_point.values() for each in some]
    families = {name: each.measures[name].family for each in questions for name in each.chosen}
    sizes = Counter(families.values())
    asked = [name for name, family in families.items() if sizes[family] == 1 and name in ranked]
    rest = [
        name
        for name, own in ranked.items()
        if name not in asked and any(each.is_chosen for each in own)
    ]
    rest = [n for n in rest if any(e.differing for a in ranked[n] for e in a.known)] or rest[:1]
    # The headline is about these, so the first of them always has a table.
    telling = [n for n in [*asked, *rest] if any(a.verdict == found.agreement for a in ranked[n])]
    names = [*asked, *(telling or [*asked, *rest])[:1], *rest]
    least = len(dict.fromkeys(names[: len(asked) + 1]))
    return {name: ranked[name] for name in list(dict.fromkeys(names))[: max(most, least)]}


def _findings(found: DiffResult, shown: dict[str, list[Agreement]], counts: list[str]) -> Findings:
    """Return the gates that failed, and a sentence for each metric that has a table."""
    items = [("Gate failed:", f"{why}.") for why in found.gates_failed]
    for each in (agreement for own in shown.values() for agreement in own):
        if not each.variant or each.verdict == "differ":
            lead = across_words.MARKS[each.verdict].text.capitalize()
            lead += f", with {each.variant}" if each.variant else ""
            items.append((f"{lead}:", across_words.sentence(each)))
    return Findings([*items, *(("", sentence) for sentence in counts)])


def _effect_cells(effect: Effect | None, seeds: int) -> list[Phrase]:
    """Return a row's cells after its names: the seeds, both sides, the change and the verdict."""
    if not effect:
        return [number_cell(seeds), *"----", quiet("no run has a value" if seeds else "not run")]
    return [number_cell(seeds), *words.sides(effect), *words.change_cells(effect)]


def _effect_columns(*names: str) -> list[Column]:
    keys = [Column(name, "name") for name in names]
    return [*keys, Column("seeds", "number", "quiet"), *words.SIDE_COLUMNS, *words.CHANGE_COLUMNS]


def _seeds_at(found: DiffResult, point: str) -> int:
    return len(found.by_point[point][0].seeds) if point in found.by_point else 0


def _screen_table(found: DiffResult, agreement: Agreement) -> Table:
    """Return one metric's rows in few columns, so that they stay together in a narrow window."""
    points = found.asked.points
    keys = {tuple(key for key, _ in each.parts) for each in points}
    # With several settings, each gets a column, which has only its values.
    headings = keys.pop() if len(keys) == 1 and points[0].parts[1:] else ()
    has_seeds = len({_seeds_at(found, each.name) for each in points}) > 1
    effects = [agreement.effects[each.name] for each in points]
    rows = []
    for point, effect, values in zip(points, effects, words.arrow_cells(effects), strict=True):
        names = [value for _, value in point.parts] if headings else [point.name]
        seeds, _, _, *change = _effect_cells(effect, _seeds_at(found, point.name))
        rows.append([*names, *([seeds] if has_seeds else []), values, *change])
    columns = [Column(each, "name") for each in headings or ["at"]]
    columns += [Column("seeds", "number", "quiet")] if has_seeds else []
    columns += [Column("before → after"), *words.CHANGE_COLUMNS]
    return Table(columns, rows, droppable=["seeds"])


def _metric_section(found: DiffResult, agreement: Agreement, for_file: bool) -> Section:
    """Return one metric's table, with a row for each point, and whether its verdicts agree."""
    rows = [
        [point, *_effect_cells(effect, _seeds_at(found, point))]
        for point, effect in agreement.effects.items()
    ]
    blocks: list[Block] = (
        [Figures(partial(_chart, [agreement])), Table(_effect_columns("at"), rows)]
        if for_file
        else [_screen_table(found, agreement)]
    )
    if len(rows) == 1:
        return Section(agreement.metric, blocks, needs_title=True)
    if not for_file:
        blocks.append(Paragraph(across_words.sentence(agreement)))
    return Section(agreement.metric, blocks, across_words.in_brief(agreement), needs_title=True)


def _variants_section(
    found: DiffResult, agreements: list[Agreement], is_short: bool, for_file: bool
) -> Section:
    """Return one metric's changes, with a row for each variant and a column for each point."""

    def rank(agreement: Agreement) -> float:
        return -(agreement.known[0].change or 0)

    def cell(effect: Effect | None) -> Phrase:
        return Styled(words.in_matrix(effect), words.style(effect)) if effect else "-"

    shown = [each for each in agreements if any(e.verdict != "identical" for e in each.known)]
    if not is_short or len(agreements) - len(shown) <= MOST_TABLES:
        shown = agreements
    points = list(agreements[0].effects)
    rows: list[Sequence[Phrase]] = [
        [each.variant, *map(cell, each.effects.values()), across_words.MARKS[each.verdict]]
        for each in sorted(shown, key=rank)
    ]
    at_points = ([e for each in agreements if (e := each.effects[point])] for point in points)
    # The widest interval decides how many digits the value before has.
    befores = [words.sides(max(own, key=lambda e: e.sd))[0] if own else "-" for own in at_points]
    rows.insert(0, ["baseline", *map(quiet, befores), ""])
    columns = [Column("variant", "name"), *(Column(point, "number") for point in points)]
    blocks: list[Block] = [Figures(partial(_chart, shown))] if for_file else []
    blocks.append(Table([*columns, Column("verdicts")], rows, key_columns=1))
    if identical := len(agreements) - len(shown):
        blocks += notes([f"{counted(identical, 'variant')} changed nothing; `--all` lists them."])
    unit = unit_of_change(agreements[0].known[0].unit)
    aside = f"{f'changes in {unit}' if unit else 'changes'}; {words.MATRIX_KEY}"
    return Section(agreements[0].metric, blocks, aside, needs_title=True)


def _chart(agreements: Sequence[Agreement]) -> list[Figure]:
    """Return one metric's changes at every point, with their intervals, on one axis."""
    metric, unit = agreements[0].metric, agreements[0].known[0].unit
    rows = [
        figures.interval_row(", ".join(filter(None, (each.variant, at))), e, 1 / size_of(unit))
        for each in agreements
        for at, e in each.effects.items()
        if e and e.change is not None
    ]
    axis = f"{in_unit(f'change in {metric}', unit_of_change(unit))}, with 95% intervals"
    title = f"The change in {metric} at each value"
    return [IntervalChart(title, axis, rows, "", is_linear=True)] if rows else []


def _matrices(found: DiffResult, is_short: bool, for_file: bool) -> tuple[list[Section], set[str]]:
    """Return each point's matrices of the metrics with two indexes, and their cells' labels."""
    sections, labels = [], set[str]()
    for point, (comparison,) in found.by_point.items():
        matrices = shown_matrices(comparison, is_short)
        labels.update(label for each in matrices for label in each.labels.values())
        blocks = [b for each in matrices for b in builder.matrix_blocks(comparison, each, for_file)]
        sections.append(Section(f"At {point}", blocks, needs_title=bool(blocks)))
    return sections, labels


def _every_effect(found: DiffResult) -> Table:
    """Return a row for each metric at each point, of each variant, with whether they agree."""
    comparisons = {(at, each.name): each for at, some in found.by_point.items() for each in some}
    names = {key: GroupNames(each.after) for key, each in comparisons.items()}
    rows = []
    for each in found.agreements:
        for point, effect in each.effects.items():
            if effect:
                key = point, each.variant
                metric = names[key].cell(comparisons[key].question.measures[each.metric])
                lead = [each.variant, metric, point] if each.variant else [metric, point]
                cells = _effect_cells(effect, _seeds_at(found, point))
                rows.append([*lead, *cells, across_words.MARKS[each.verdict]])
    keys = ["variant", "metric", "at"] if found.first[0].name else ["metric", "at"]
    columns = [*_effect_columns(*keys), Column("verdicts")]
    return Table(columns, rows, is_folded=True, key_columns=len(keys))


def _alerts(found: DiffResult, is_short: bool) -> list[str]:
    def lines_of(comparisons: list[Comparison]) -> list[str]:
        return variant_alerts(comparisons) if comparisons[0].name else alerts(comparisons[0])

    return across_words.at_their_points(found, lines_of, is_short)


def _notes(found: DiffResult, shown: dict[str, list[Agreement]], is_short: bool) -> list[str]:
    def lines_of(comparisons: list[Comparison]) -> list[str]:
        rows = [e for each in comparisons for e in each.effects if e.name in shown]
        return caveats(comparisons, rows)

    lines = across_words.at_their_points(found, lines_of, is_short)
    if any(OWN in each.name for each in found.asked.points):
        lines.append(f"At {OWN}, each version keeps the value that its files give.")
    return lines


def _at(section: Section, where: str) -> Section:
    """Return a section of one point's report, with where it holds before its aside."""
    is_shown = section.needs_title and where
    return replace(section, aside=f"{where}: {section.aside}") if is_shown else section


def _edits(found: DiffResult, is_short: bool) -> list[Section]:
    """Return the edits, once for all the points that have the same. A short report has one list."""
    alike: dict[str, list[str]] = {}
    for point, (comparison,) in found.by_point.items():
        alike.setdefault(repr([(e.title, e.summary) for e in comparison.edits]), []).append(point)
    groups = [(points, found.by_point[points[0]][0]) for points in alike.values()]
    if is_short and not any(comparison.blame for _, comparison in groups):
        groups = [max(groups, key=lambda group: len(group[1].edits))]
    total = len(found.asked.points)
    return [
        _at(
            builder.edits_section(comparison, is_short),
            across_words.at(points, total) if len(alike) > 1 else "",
        )
        for points, comparison in groups
    ]


def _divergences(
    found: DiffResult, explains: Mapping[str, str | None], is_short: bool
) -> list[Section]:
    """Return where the runs first diverged at each point, or if `is_short`, at one point."""
    points = [(point, comparison) for point, (comparison,) in found.by_point.items()]
    if is_short:
        points = [max(points, key=lambda each: each[1].divergence is not None)]
    return [
        _at(builder.divergence_section(comparison, explains.get(point)), f"at {point}")
        for point, comparison in points
    ]


def _blame(found: DiffResult, shown: Sequence[str], is_short: bool) -> list[Section]:
    """Return each edit's share of the changes at each point, or else the advice to ask for that."""
    sections = []
    for point, (comparison,) in found.by_point.items():
        effects = [e for name in shown if (e := comparison.effects_by_label.get(name))]
        section = builder.blame_section(
            comparison, [e for e in effects if e.has_moved or not is_short], is_short
        )
        if section.needs_title:
            sections.append(section if comparison.blame is None else _at(section, f"at {point}"))
    return sections if found.first[0].blame is not None else sections[:1]
