"""Builds the report of a diff of two versions.

It answers four questions in turn: what the edits did, what they were, where the runs first
diverged, and which edit did it.
"""

from collections.abc import Sequence
from functools import partial

from rulesim.diagnostics import counted
from rulesim.report.diff import figures, words
from rulesim.report.diff.summary import Summary, rare_outcome_caveat, summarize
from rulesim.report.document import (
    Block,
    ChartColumn,
    Column,
    Command,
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
    strong,
)
from rulesim.report.figures import band_caption
from rulesim.report.formatting import in_unit, seconds, unit_of_change
from rulesim.report.group_names import GroupNames
from rulesim.report.matrices import PARTIAL_KEY, Matrix
from rulesim.report.small_charts import sparkline
from rulesim.study.diff.blame import Share
from rulesim.study.diff.comparison import Comparison
from rulesim.study.diff.target_changes import TargetChange
from rulesim.study.stats.effects import Effect

# On one screen, metrics that were not asked for give up their rows, down to this many.
LEAST_ROWS = 4
_MOST_FINDINGS, _MOST_EDITS_ON_SCREEN, _MOST_BLAME_COLUMNS = 8, 5, 12


def diff_document(
    comparison: Comparison,
    explain: str | None = None,
    most_rows: int | None = None,
    for_file: bool = False,
) -> Document:
    """Return the report. `explain` is the command that looks closer at the first divergence.

    With `most_rows`, it is a short report for one screen, with about that many metrics' rows.
    """
    is_short = most_rows is not None
    summary = summarize(comparison, most_rows)
    blamed = [each for each in summary.rows if each.has_moved or not (is_short or for_file)]
    effects = _effects(comparison, summary.rows, is_short, for_file)
    matrices = [b for each in summary.matrices for b in matrix_blocks(comparison, each, for_file)]
    targets = _targets(summary.targets, is_short)
    if for_file:
        sections = _sections_of_a_file(comparison, summary, effects, matrices, targets)
    else:
        others = map(Paragraph, summary.about_others)
        sections = [Section("", [effects, *matrices, *others, targets, *notes(summary.notes)])]
    sections.append(edits_section(comparison, is_short))
    sections += [
        divergence_section(comparison, explain),
        blame_section(comparison, blamed, is_short),
    ]
    title = f"{comparison.after.name}: before and after"
    return Document(title, sections, summary.seeds, summary.headline, summary.alerts, is_short)


def _sections_of_a_file(
    comparison: Comparison, summary: Summary, effects: Table, matrices: list[Block], targets: Table
) -> list[Section]:
    """Return what the edits did: the main findings in words, and then every table and figure."""
    short = summarize(comparison, _MOST_FINDINGS)
    findings = [("Gate failed:", f"{why}.") for why in comparison.gates_failed]
    findings += [
        (effect.name, f"{' → '.join(words.joined_sides(effect))}, {said.text}")
        for effect, said in zip(short.rows, words.findings(comparison, short.rows), strict=True)
    ]
    for each in short.targets:
        name, before, after, wanted, verdict = words.target_cells(each)
        findings.append((f"Target {name}", f"{before} → {after}, wanted {wanted}: {verdict.text}"))
    rare = rare_outcome_caveat([comparison], summary.rows)
    findings += [("", sentence) for sentence in (*short.about_others, *rare)]
    key = ["The numbers in brackets after a change are its 95% interval."] if short.rows else []
    remarks = [each for each in summary.notes if each not in rare]

    # A matrix's cells have their own figures.
    cells = {label for matrix in summary.matrices for label in matrix.labels.values()}
    changes = Figures(partial(figures.changes, [e for e in summary.rows if e.name not in cells]))
    drawn = max((len(before) for before, _ in comparison.curves.values()), default=0)
    sides = zip((comparison.before, comparison.after), comparison.ticks, strict=True)
    ends = {tick * side.config.dt for side, ticks in sides for tick in ticks[:drawn].tolist()}
    caption = band_caption(drawn, len(comparison.seeds), bool(comparison.draws), len(ends) > 1)
    over_time = Figures(partial(figures.over_time, comparison, summary.rows), caption)
    return [
        Section("", [Findings(findings), *notes(key)]),
        Section("What it did", [changes, effects, *matrices, *notes(remarks)]),
        Section("Targets", [targets]),
        Section("Over the seeds", [Figures(partial(figures.histograms, comparison, short.rows))]),
        Section("Over time", [over_time]),
    ]


def _effects(
    comparison: Comparison, effects: Sequence[Effect], is_short: bool, for_file: bool
) -> Table:
    """Return a row for each metric: a finding in words if short, or else every number."""

    def sparklines(width: int) -> list[str]:
        gaps = comparison.gaps
        return [
            sparkline(gaps[e.name], width)
            if e.name in gaps and (e.has_moved or not is_short)
            else ""
            for e in effects
        ]

    heading, rows = "change over time" if is_short else "over time", list[Sequence[Phrase]]()
    charts = [ChartColumn(heading, sparklines, 6, 16)] if any(sparklines(6)) else []
    if is_short:
        cells = words.arrow_cells(effects), words.findings(comparison, effects)
        rows += zip((each.name for each in effects), *cells, strict=True)
        columns = [Column("metric", "name"), Column("before → after")]
        return Table([*columns, Column("change (95% interval)")], rows, charts)
    names = GroupNames(comparison.after)
    has_margins = any(effect.margin is not None for effect in effects)
    for effect in effects:
        row = [
            names.cell(comparison.question.measures[effect.name]),
            *words.sides(effect),
            *words.change_cells(effect),
        ]
        if has_margins:
            row.append("" if effect.margin is None else words.margin(effect))
        rows.append([*row, words.pairing_gain(effect)])
    columns = [Column("metric", "name"), *words.SIDE_COLUMNS]
    columns += words.CHANGE_COLUMNS
    columns += [Column("margin", "number", "quiet")] if has_margins else []
    columns.append(Column("pairing", "number", "quiet"))
    return Table(columns, rows, charts, is_folded=for_file and len(rows) > _MOST_FINDINGS)


def matrix_blocks(comparison: Comparison, matrix: Matrix, for_file: bool) -> list[Block]:
    """Return the changes in a metric that has two indexes."""

    def cell(label: str) -> Styled:
        effect = comparison.effect(label)
        return Styled(words.in_matrix(effect), words.style(effect))

    effects = list(map(comparison.effect, matrix.labels.values()))
    is_partial = any(each.values and each.missing_before + each.missing_after for each in effects)
    key = f"{words.MATRIX_KEY}; {PARTIAL_KEY}" if is_partial else words.MATRIX_KEY
    changes = f"changes in {unit}" if (unit := unit_of_change(effects[0].unit)) else "changes"
    heading = Paragraph([strong(matrix.title), quiet(f"  {changes}; {key}")])
    heat_maps = [Figures(partial(figures.heat_maps, comparison, matrix))] if for_file else []
    return [heading, *heat_maps, matrix.table(cell)]


def _targets(targets: Sequence[TargetChange], is_short: bool) -> Table:
    cells = list(map(words.target_cells, targets))
    if is_short:
        columns = [
            Column("target"),
            Column("value"),
            Column("wanted", style="quiet"),
            Column("verdict"),
        ]
        rows = [
            (f"target {name}", f"{before} → {after}", f"wanted {wanted}", verdict)
            for name, before, after, wanted, verdict in cells
        ]
        return Table(columns, rows, needs_headings=False)
    columns = [Column("target", "name"), *words.SIDE_COLUMNS]
    return Table([*columns, Column("wanted", style="quiet"), Column("verdict")], cells)


def edits_section(comparison: Comparison, is_short: bool) -> Section:
    """Return the edits, with a row for each line of an edit's summary."""
    edits = comparison.edits
    # A table of blame refers to a few edits by their numbers, so those must all be listed.
    is_cut = is_short and len(edits) > (
        words.MOST_NUMBERED_EDITS if comparison.blame else _MOST_EDITS_ON_SCREEN
    )
    shown, rows = edits[: _MOST_EDITS_ON_SCREEN - 1] if is_cut else edits, []
    for edit in shown:
        lead = [str(edit.id), edit.title, edit.span.place if edit.span else ""]
        for summary in edit.summary:
            rows.append([*lead, summary])
            lead = ["", "", ""]
    columns = [
        Column("", "number", "quiet"),
        Column("edit", "name", "strong"),
        Column("where", "name", "quiet"),
        Column("change", "code"),
    ]
    more = [f"and {len(edits) - len(shown):,} more, which `--all` lists"] if is_cut else []
    aside = counted(len(edits), "edit") if edits else f"nothing, apart from {_unseen(comparison)}"
    blocks: list[Block] = [Table(columns, rows, needs_headings=False), *notes(more)]
    return Section("What changed", blocks, aside, needs_title=True)


def _unseen(comparison: Comparison) -> str:
    """Return what may differ between the versions' files without being an edit."""
    sources = comparison.after.files.sources.values()
    if all(each.is_scenario or each.path.suffix.lower() == ".rules" for each in sources):
        return "any layout or comments"
    return "any layout, comments or data that the model does not read"


def divergence_section(comparison: Comparison, explain: str | None) -> Section:
    """Return the first write in which the two versions' runs differ, or why there is none."""
    title = "Where it began"
    if not (found := comparison.divergence):
        why = words.no_divergence(comparison)
        return Section(title, [], why, needs_title=bool(why))
    blocks: list[Block] = [Paragraph(words.divergence(found))]
    blocks += [Command(explain, "look closer")] if explain else []
    when = f"seed {found.seed}, tick {found.tick:,} ({seconds(found.time)})"
    return Section(title, blocks, when, needs_title=True)


def blame_section(comparison: Comparison, effects: Sequence[Effect], is_short: bool) -> Section:
    """Return each edit's share of these effects, or why there are no shares to show."""
    title, by_metric = "Which edit did it", dict[str, list[Share]]()
    for share in comparison.blame or []:
        by_metric.setdefault(share.metric, []).append(share)
    # For each effect, a share for each group of edits. The groups are the same for all.
    shares = [(effect, by_metric[effect.name]) for effect in effects if effect.name in by_metric]
    if not shares:
        why = _why_no_blame(comparison)
        return Section(title, [], why, needs_title=bool(why))
    groups = shares[0][1]
    shown = list(range(len(groups)))
    if is_short and len(groups) > _MOST_BLAME_COLUMNS:
        shown.sort(
            key=lambda at: -max(abs((own[at].change or 0) / (e.change or 1)) for e, own in shares)
        )
        shown = shown[: _MOST_EDITS_ON_SCREEN - 1]
    grid: list[Sequence[Phrase]] = [
        ["", *(words.edit_names(comparison, groups[at].edits) for at in shown)]
    ]
    grid += [[_with_unit(e), *(words.share_cell(own[at], e) for at in shown)] for e, own in shares]
    if len(shown) > max(_MOST_BLAME_COLUMNS, len(grid)):
        grid = list(zip(*grid, strict=True))
    columns = [Column("", "name"), *(Column(str(heading), "number") for heading in grid[0][1:])]
    blocks: list[Block] = [Table(columns, grid[1:], key_columns=1)]
    if more := len(groups) - len(shown):
        blocks += notes([f"and {more:,} more with smaller shares, which `--all` lists"])
    aside = "each edit's share of the change, ± its 95% interval"
    return Section(title, blocks, aside, needs_title=True)


def _with_unit(effect: Effect) -> str:
    """Return a metric's name, with the unit that its changes are in."""
    return in_unit(effect.name, unit_of_change(effect.unit))


def _why_no_blame(comparison: Comparison) -> str:
    """Return why there is no table of shares, or "" if that is not worth saying."""
    if len(comparison.edits) < 2 or comparison.stopped == "interrupted":
        return ""
    if comparison.blame is not None:
        return "no metric is higher or lower, so there is no change to explain"
    return "add `--blame` to find out" if any(each.has_moved for each in comparison.effects) else ""
