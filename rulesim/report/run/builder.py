"""Builds the report of `run`."""

import numpy as np

from rulesim.compiler.lower.builder import ENGINE
from rulesim.diagnostics import counted
from rulesim.report.document import (
    Block,
    ChartColumn,
    Column,
    Document,
    Figures,
    Findings,
    Line,
    Paragraph,
    Phrase,
    Section,
    Styled,
    Table,
    notes,
    quiet,
)
from rulesim.report.figures import Scene, band_caption
from rulesim.report.formatting import number, seconds
from rulesim.report.group_names import GroupNames
from rulesim.report.params import folded_params
from rulesim.report.run import metrics
from rulesim.report.run.findings import RunFindings
from rulesim.report.run.rankings import (
    extremes_findings,
    group_charts,
    ranking_findings,
    ranking_section,
)
from rulesim.report.small_charts import share_bar
from rulesim.report.targets import target_blocks, verdict_counts, verdict_summary
from rulesim.runtime.blocks import digests_of
from rulesim.study.stats.rankings import MOST_LISTED

# In a profile, the routines that took less than this share of the time are shown together.
_LEAST_SHARE = 0.005
# How many groups a screen shows at each end of a ranking, as room allows.
LEAST_TOP, MOST_TOP = 3, 9
_MOST_FINDINGS, _MOST_CURVES = 8, 200
_FINALS = "At the end"
_NO_METRICS = "This model has no metrics. Declare one, such as `metric n = count(Kind)`."


def run_document(
    findings: RunFindings, top: int | None = LEAST_TOP, for_file: bool = False
) -> Document:
    """Return the report of one run or many.

    A screen shows `top` groups at each end of a ranking. With None, it shows every group and
    every target, as a file always does.
    """
    scenario, runs, picture = findings.scenario, findings.runs, findings.picture
    finals = metrics.final_values(findings, for_file) if findings.listed else []
    ranked = findings.rankings.items()
    values = [
        Section(_FINALS, finals if findings.measured else [Paragraph(_NO_METRICS)]),
        *(metrics.matrix_section(findings, m, for_file) for m in findings.matrices if m.fits),
        *(ranking_section(findings, *each, top, for_file) for each in ranked),
    ]
    targets = _targets(findings, for_file, everything=top is None)
    checks = [*_coverage(findings), *_profile(findings)]
    subtitle, alerts = _subtitle(findings), findings.alerts
    if not for_file:
        digest = [Line(quiet(f"digest {digests_of(runs.hashes)[0]}"))] if len(runs) == 1 else []
        sections = [*values, targets, *checks, Section("", digest)]
        return Document(scenario.name, sections, subtitle, alerts=alerts, is_compact=bool(ranked))

    drawn, caption = len(runs.curves), ""
    if drawn > 1:
        end_apart = bool(np.ptp(runs.ticks[:drawn]))
        caption = band_caption(drawn, len(runs), bool(scenario.draws), end_apart)
    world = [Scene(f"Seed {runs.seeds[0]}, at its end", picture)] if picture else []
    sections = [
        Section("", [_findings(findings)]),
        targets,
        Section(
            "Over time",
            [Figures(lambda: metrics.curves_over_time(findings), caption, _MOST_CURVES)],
        ),
        *values,
        Section("By group", [Figures(lambda: group_charts(findings))]),
        *(metrics.matrix_section(findings, m, True) for m in findings.matrices if not m.fits),
        Section("Over the seeds", [Figures(lambda: metrics.histograms(findings))]),
        Section("The world", [Figures(lambda: world)]),
        *checks,
        folded_params(scenario),
    ]
    return Document(scenario.name, sections, subtitle, alerts=alerts)


def _targets(findings: RunFindings, for_file: bool, everything: bool) -> Section:
    """Return the verdicts on the targets. If they are many, a screen may only count them."""
    judged, counts = findings.targets, verdict_counts(findings.targets)
    if for_file:
        return Section("Targets", target_blocks(judged, GroupNames(findings.scenario)), counts)
    if everything or len(judged) <= MOST_LISTED:
        return Section("Targets", target_blocks(judged), counts)
    return Section("Targets", [], verdict_summary(judged), needs_title=True)


def _findings(findings: RunFindings) -> Findings:
    """Return how the targets stand, the first few metrics, and the ends of any many groups."""
    judged, items = findings.targets, list[tuple[str, str]]()
    if judged:
        items.append(("Targets:", f"{verdict_summary(judged)}."))
    if findings.deadlocks:
        notes_of_warning = findings.deadlocks.warning(findings.scenario).notes
        label = "Deadlock:" if findings.deadlocks.deadlocked else "Stall:"
        items.append((label, f"{'; '.join(notes_of_warning)}."))
    families = list(findings.listed_families.values())
    for family in families[:_MOST_FINDINGS]:
        groups = [each for each in family if each.measure.brackets]
        is_cut = len(findings.listed) > _MOST_FINDINGS and len(groups) > 2
        shown = [each for each in family if not (is_cut and each.measure.brackets)]
        items += [(each.measure.label, metrics.finding(findings, each)) for each in shown]
        items += extremes_findings(groups) if is_cut else []
    if more := len(families[_MOST_FINDINGS:]):
        items.append(("", f"The table “{_FINALS}” has {counted(more, 'more metric')}."))
    for title, groups in findings.rankings.items():
        items += ranking_findings(title, groups)
    return Findings(items)


def _subtitle(findings: RunFindings) -> str:
    """Return which seeds ran, for how long, and what ended them."""
    runs, scenario = findings.runs, findings.scenario
    first, shortest, longest = runs.seeds[0], int(runs.ticks.min()), int(runs.ticks.max())
    seeds = f"seed {first}" if len(runs) == 1 else f"seeds {first} to {runs.seeds[-1]}"
    if file := scenario.draws_file:
        used, rows = min(len(runs), scenario.drawn_rows), file.draws.rows
        some = f"{used:,} of the {rows:,} draws" if used < rows else counted(rows, "draw")
        seeds = (
            f"a forecast over {some} of {file.name}; {seeds}"
            if used > 1
            else f"{seeds}, with one draw of {file.name}"
        )
    length = f"{shortest:,} to {longest:,} ticks"
    if shortest == longest:
        length = f"{counted(longest, 'tick')} ({seconds(longest * float(scenario.config.dt))})"
    if past := scenario.request.past:
        length += f", from tick {past.tick:,}"
    early = int((runs.ticks < scenario.config.last_tick).sum())
    stopped = ", ended by `stop when`" if early else ""
    if 0 < early < len(runs):
        stopped = (
            f"; {early:,} ended by `stop when`, and {len(runs) - early:,} reached the last tick"
        )
    return f"{seeds}, {length}{stopped}"


def _coverage(findings: RunFindings) -> list[Section]:
    """Return how often each rule and hook ran, if that was counted."""
    if not (counts := findings.coverage):
        return []
    columns = [
        Column("rule or hook", "name"),
        Column("where", "name", "quiet"),
        Column("runs", "number"),
        Column(style="bad"),
    ]
    rows = [
        [routine.title, routine.span.place, number(count), "" if count else "never ran"]
        for routine, count in counts
    ]
    verdict = f"all {len(counts)} rules and hooks ran"
    if idle := sum(not count for _, count in counts):
        verdict = f"{idle} of {len(counts)} rules and hooks did not run"
    return [Section("Coverage", [Table(columns, rows)], verdict, needs_title=True)]


def _profile(findings: RunFindings) -> list[Section]:
    """Return where the time went, and the loops that are quadratic, if that was measured."""
    if not (times := findings.profile):
        return []
    total = sum(spent for _, spent in times) or 1.0
    entries: list[tuple[Phrase, str, float]] = [
        (routine.title, "" if routine is ENGINE else routine.span.place, spent)
        for routine, spent in times
        if spent >= _LEAST_SHARE * total
    ]
    if rest := times[len(entries) :]:
        entries.append((quiet(counted(len(rest), "other")), "", sum(spent for _, spent in rest)))
    columns = [
        Column("spent in", "name"),
        Column("where", "name", "quiet"),
        Column("time", "number"),
        Column("share", "number"),
    ]
    rows = [[name, place, seconds(spent), f"{spent / total:.1%}"] for name, place, spent in entries]
    bars = ChartColumn("", lambda width: [share_bar(e[2] / total, width) for e in entries], 8, 20)

    warnings: list[Block] = []
    for loop in findings.quadratic_loops:
        growth = (
            f" takes time that grows with the square of the population: in one tick, "
            f"`{loop.source}` went over {loop.items:,} items {loop.times:,} times."
        )
        warnings.append(Paragraph([Styled(f"{loop.file}:{loop.line}", "caution"), growth]))
    if warnings:
        warnings += notes(
            ["To speed it up, use `near`, `here` or `pick`, or store the result in a var."]
        )
    return [
        Section("Profile", [Table(columns, rows, [bars])], needs_title=True),
        Section("", warnings),
    ]
