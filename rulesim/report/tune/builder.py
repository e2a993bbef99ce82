"""Builds the report of `tune`: the values that were found, and how they do on fresh seeds."""

import math
from functools import partial

from rulesim.diagnostics import counted
from rulesim.report.cells import Cell, Number
from rulesim.report.document import (
    Block,
    Column,
    Command,
    Document,
    Figures,
    Findings,
    Paragraph,
    Phrase,
    Section,
    Table,
    notes,
)
from rulesim.report.formatting import (
    could_miss_text,
    interval_text,
    name_list,
    value_cell,
    value_text,
)
from rulesim.report.group_names import GroupNames
from rulesim.report.sweep.words import point_text
from rulesim.report.targets import VERDICTS, met_sentence, target_notes
from rulesim.report.tune import figures
from rulesim.report.tune.fit import fit_sections, fit_sentences
from rulesim.runtime.values import text_of
from rulesim.study.stats.estimates import Estimate
from rulesim.study.stats.rankings import MOST_LISTED
from rulesim.study.tune.tuning import Tuned

# By the sign of the objective.
_EXTREMES = {1: "highest", -1: "lowest"}


def tune_document(
    tuned: Tuned, command: str, forecast: str = "", for_file: bool = False
) -> Document:
    """Return the report. `command` shows what the new values do, and `forecast` runs the draws."""
    seeds, params, results = len(tuned.after.runs), _params(tuned), _results(tuned, for_file)
    if for_file:
        sections = [
            Section("", [Findings([("", each) for each in _remarks(tuned)])]),
            *(fit_sections(tuned.plan, tuned.fit) if tuned.fit else ()),
            Section("What changes", [Figures(partial(figures.params_chart, tuned)), params]),
            Section("On fresh seeds", [Figures(partial(figures.targets_chart, tuned)), *results]),
        ]
    else:
        remarks = [Paragraph(each) for each in _remarks(tuned)]
        sections = [Section("", [params]), Section("", results), Section("", remarks)]
    if forecast:
        sections.append(Section("To run the model with these draws", [Command(forecast)]))
    else:
        sections.append(Section("To see what that does", [Command(command)]))
    effort = counted(tuned.runs, "run")
    if tuned.fit and tuned.fit.draws:
        effort += f"; {counted(len(next(iter(tuned.fit.draws.values()))), 'draw')}"
    elif tuned.after.looks.is_exact:
        effort += "; the rules draw nothing"
    elif not tuned.plan.noise:
        effort += f"; {counted(seeds, 'fresh seed')}"
    return Document(f"{tuned.plan.scenario.name}, tuned", sections, effort, _headline(tuned))


def _headline(tuned: Tuned) -> str:
    """Return the verdict in one sentence."""
    plan, judged = tuned.plan, tuned.after.targets
    met, targets = sum(each.verdict == "met" for each in judged), counted(len(judged), "target")
    if tuned.verdict == "nearest":
        return (
            f"No setting was found that meets every target. The nearest meets {met} of {targets}."
        )
    if tuned.verdict == "unconfirmed":
        if plan.noise:
            return "Unconfirmed: the sampler has not converged."
        if tuned.after.failed or (tuned.keeps_today and met == len(judged) and tuned.failed):
            return (
                "Unconfirmed: the rules failed on some fresh seeds, at the setting that was found."
            )
        if met == len(judged):
            return "Unconfirmed: what was wanted has no value in some runs."
        return f"Unconfirmed: fresh seeds show {met} of {targets} to be met."
    meets = f"{'every target' if judged[1:] else 'the target'} is met"
    if tuned.fit and plan.observed:
        said = f"{'A poor fit' if tuned.fit.doubts else 'Fitted'} to {plan.observed.name}"
    elif plan.objective and tuned.keeps_today:
        said = f"Nothing that was found beats today's {plan.objective[0].label} on fresh seeds"
    elif plan.objective:
        said = f"The {_EXTREMES[plan.objective[1]]} {plan.objective[0].label} found"
    elif tuned.changes:
        return f"With {counted(len(tuned.changes), 'change')}, {meets}."
    else:
        return f"{meets.capitalize()} already."
    return said + (f", and {meets}." if judged else ".")


def _params(tuned: Tuned) -> Table:
    """Return each param's value before and after, and its interval if any param has one."""
    columns = [Column("param", "name"), Column("before", "number")]
    columns += [Column("after", "number", "strong"), Column("change", "number", "quiet")]
    columns += [Column("95% interval", "number")] if tuned.intervals else []
    rows = []
    for bounds in tuned.plan.varied:
        value, unit = tuned.params[bounds.name], tuned.plan.scenario.model.unit_of(bounds.name)
        change = figures.relative_change(bounds, value)
        today = "-" if bounds.today is None else text_of(bounds.today, unit=unit)
        row = [bounds.name, value_cell(bounds.today, today, unit)]
        row.append(value_cell(value, text_of(value, 4 if unit else 6, unit), unit))
        text = "same" if value == bounds.today else "" if change is None else f"{change:+.1%}"
        row.append(text if change is None else Cell(text, {"": Number(change, 1, "%", True)}))
        if tuned.intervals:
            ends = tuned.intervals.get(bounds.name)
            row.append(_ends_text(*ends, unit) if ends else "")
        rows.append(row)
    return Table(columns, rows)


def _ends_text(low: float, high: float, unit: str) -> str:
    """Return an interval with three significant digits, or as many as tell its ends apart."""
    size = max(abs(low), abs(high))
    digits = 2 + math.ceil(math.log10(size / (high - low))) if high > low else 6
    return " to ".join(text_of(end, min(max(digits, 3), 15), unit) for end in (low, high))


def _results(tuned: Tuned, for_file: bool) -> list[Block]:
    """Return each target, and then the objective, before and after.

    Of many targets, a screen only counts those that are met.
    """

    def cells(old: Estimate, new: Estimate) -> list[str]:
        return [value_text(old), value_text(new), interval_text(new)]

    before, after, objective = tuned.before, tuned.after, tuned.plan.objective
    names = GroupNames(tuned.plan.scenario)
    pairs = list(zip(before.judged_like(after.targets), after.targets, strict=True))
    is_short = not for_file and len(pairs) > MOST_LISTED
    shown = [pair for pair in pairs if not (is_short and pair[1].verdict == "met")]
    rows: list[list[Phrase]] = [
        [
            VERDICTS[new.verdict],
            names.cell(new.target.measure),
            *cells(old.estimate, new.estimate),
            new.target.written + could_miss_text(new.could_miss),
        ]
        for old, new in shown
    ]
    if objective and before.objective and after.objective:
        wanted = _EXTREMES[objective[1]]
        rows.append(["", objective[0].label, *cells(before.objective, after.objective), wanted])
    columns = [Column(), Column("target", "name"), Column("before", "number")]
    columns += [Column("after", "number", "strong"), Column("95% interval", "number", "quiet")]
    said = [met_sentence(after.targets)] if len(shown) < len(pairs) else []
    return [Table([*columns, Column("wanted")], rows), *notes(said)]


def _remarks(tuned: Tuned) -> list[str]:
    """Return how good a fit is, what stood in the way of the targets, and what might help."""
    lines = fit_sentences(tuned.plan, tuned.fit, tuned.is_cut_short) if tuned.fit else []
    lines += [f"{a} and {b} pull against each other." for a, b in tuned.opposed[:3]]
    if more := len(tuned.opposed[3:]):
        lines.append(f"So do {counted(more, 'more pair')}, which `--json` lists.")
    if at_an_end := tuned.at_an_end:
        ends = "are at the ends of their ranges" if at_an_end[1:] else "is at an end of its range"
        lines.append(f"{name_list(at_an_end)} {ends}, which may be too tight.")
    is_unsure = any(
        each.verdict == "unclear" and not each.lacks_values for each in tuned.after.targets
    )
    if tuned.verdict == "unconfirmed" and is_unsure:
        lines.append("A larger `--budget`, or a wider range for the target, may settle it.")
    elif tuned.verdict == "nearest" and not (tuned.opposed or tuned.at_an_end):
        missed = [each.target.name for each in tuned.after.targets if each.verdict == "missed"]
        remedy = "vary something else" + (", or raise `--budget`" if tuned.is_cut_short else "")
        lines.append(f"Nothing that was tried brings {name_list(missed)} nearer: {remedy}.")
    if (objective := tuned.plan.objective) and (found := tuned.after.objective) and found.is_never:
        label = objective[0].companions[0].label
        lines.append(f"Some values of {objective[0].label} never arrive; try `{label}`.")
    if tuned.keeps_today:
        hint = " A larger `--budget` can show a smaller gain." if tuned.is_cut_short else ""
        lines.append(f"Today's values are kept.{hint}")
    if tuned.failures:
        first = tuned.failures[0]
        lines.append(
            f"The rules failed in {counted(tuned.failed, 'run')}, whose settings were avoided. "
            f"The first was at {point_text(first.point, 6)}, seed {first.seed}: {first.error}"
        )
    return lines + target_notes(tuned.after.targets)
