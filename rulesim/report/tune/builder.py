"""Builds the report of `tune`: the values that were found, and how they do on fresh seeds."""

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
    Precision,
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
        title = "Results" if tuned.after.looks.is_exact else "Results on fresh seeds"
        sections = [
            Section("", [Findings([("", each) for each in _remarks(tuned)])]),
            *(fit_sections(tuned.plan, tuned.fit) if tuned.fit else ()),
            Section("What changes", [Figures(partial(figures.params_chart, tuned)), params]),
            Section(title, [Figures(partial(figures.targets_chart, tuned)), *results]),
        ]
    else:
        remarks = [Paragraph(each) for each in _remarks(tuned)]
        sections = [Section("", [params]), Section("", results), Section("", remarks)]
    if forecast:
        sections.append(Section("To run the model with these parameter draws", [Command(forecast)]))
    else:
        sections.append(Section("To see the effect of the new values", [Command(command)]))
    effort = counted(tuned.runs, "run")
    if tuned.fit and tuned.fit.draws:
        effort += f"; {counted(len(next(iter(tuned.fit.draws.values()))), 'parameter draw')}"
    elif tuned.after.looks.is_exact:
        effort += "; the model is deterministic"
    elif not tuned.plan.noise:
        effort += f"; {counted(seeds, 'fresh seed')}"
    return Document(f"{tuned.plan.scenario.name}, tuned", sections, effort, _headline(tuned))


def _headline(tuned: Tuned) -> str:
    """Return the verdict in one sentence."""
    plan, judged = tuned.plan, tuned.after.targets
    met, targets = sum(each.verdict == "met" for each in judged), counted(len(judged), "target")
    if tuned.verdict == "nearest":
        if len(judged) == 1:
            return "No setting was found that meets the target. This is the nearest."
        return (
            f"No setting was found that meets every target. The nearest meets {met} of {targets}."
        )
    if tuned.verdict == "unconfirmed":
        if plan.noise:
            return "Unconfirmed: the sampler has not converged."
        if tuned.valueless_runs:
            return f"Unconfirmed: some runs have no value for {name_list([*tuned.valueless_runs])}."
        if tuned.after.failed or (tuned.keeps_today and met == len(judged) and tuned.failed):
            return "Unconfirmed: with the values that were found, some runs on fresh seeds failed."
        if met == len(judged) and plan.objective:
            return f"Unconfirmed: {plan.objective[0].label} has no value at the setting found."
        return f"Unconfirmed: fresh seeds confirm {met} of {targets}."
    meets = f"{'every target' if judged[1:] else 'the target'} is met"
    if tuned.fit and plan.observed:
        said = f"{'A poor fit' if tuned.fit.doubts else 'Fitted'} to {plan.observed.name}"
    elif plan.objective and tuned.keeps_today:
        said = f"No setting was shown to improve on the current {plan.objective[0].label}"
    elif plan.objective:
        said = (
            f"These values give the {_EXTREMES[plan.objective[1]]} {plan.objective[0].label} found"
        )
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
        before = "-" if bounds.today is None else text_of(bounds.today, unit=unit)
        row = [bounds.name, value_cell(bounds.today, before, unit)]
        row.append(value_cell(value, text_of(value, 4 if unit else 6, unit), unit))
        text = "same" if value == bounds.today else "" if change is None else f"{change:+.1%}"
        row.append(text if change is None else Cell(text, {"": Number(change, 1, "%", True)}))
        if tuned.intervals:
            ends = tuned.intervals.get(bounds.name)
            row.append(_ends_text(*ends, unit) if ends else "")
        rows.append(row)
    return Table(columns, rows)


def _ends_text(low: float, high: float, unit: str) -> str:
    """Return a param's interval. It may span decades, so a small end gets more decimal places."""
    width = 0 if isinstance(low, int) else high - low
    return " to ".join(Precision(min(width, abs(end)) / 10, unit).text(end) for end in (low, high))


def _results(tuned: Tuned, for_file: bool) -> list[Block]:
    """Return each target, and then the objective, before and after.

    With many targets, the terminal gives only a count of those that are met.
    """
    has_intervals = not tuned.after.looks.is_exact

    def cells(old: Estimate, new: Estimate) -> list[str]:
        return [value_text(old), value_text(new), *([interval_text(new)] if has_intervals else [])]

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
            new.target.written,
        ]
        for old, new in shown
    ]
    if objective and before.objective and after.objective:
        wanted = _EXTREMES[objective[1]]
        rows.append(["", objective[0].label, *cells(before.objective, after.objective), wanted])
    columns = [Column(), Column("target", "name"), Column("before", "number")]
    columns += [Column("after", "number", "strong")]
    columns += [Column("95% interval", "number", "quiet")] if has_intervals else []
    said = [met_sentence(after.targets)] if len(shown) < len(pairs) else []
    return [Table([*columns, Column("wanted")], rows), *notes(said)]


def _remarks(tuned: Tuned) -> list[str]:
    """Return how good a fit is, what stood in the way of the targets, and what might help."""
    lines = fit_sentences(tuned.plan, tuned.fit, tuned.is_cut_short) if tuned.fit else []
    lines += [
        f"{metric} is `none` or `never` at the time of an observation in {count:,} of "
        f"{counted(len(tuned.after.runs), 'run')}, but least squares needs a number from every "
        "run. Give the metric a fallback, such as `else 0`, or remove those times from the data."
        for metric, count in tuned.valueless_runs.items()
    ]
    lines += _obstacles(tuned)
    lines += [
        f"{each.target.name} is {each.estimate.value:.12g}, which counts as "
        f"{text_of(each.target.least, 12)} here. `rulesim test` requires an exact match, so give "
        "it a narrow range."
        for each in tuned.after.targets
        if each.target.name in tuned.after.nearly_equal
    ]
    if (objective := tuned.plan.objective) and (found := tuned.after.objective) and found.is_never:
        label = objective[0].companions[0].label
        lines.append(f"{objective[0].label} is `never` in some runs. Try `{label}` instead.")
    if tuned.keeps_today:
        hint = " A larger `--budget` could detect a smaller gain." if tuned.is_cut_short else ""
        lines.append(f"The current values are kept.{hint}")
    if tuned.failures:
        first = tuned.failures[0]
        lines.append(
            f"The rules failed in {counted(tuned.failed, 'run')}, and the search avoided those "
            f"settings. The first failure was at {point_text(first.point, 6)}, "
            f"seed {first.seed}: {first.error}"
        )
    return lines + target_notes(tuned.after.targets)


def _obstacles(tuned: Tuned) -> list[str]:
    """Return what limited the search, and what to do about it."""
    lines = [
        f"{a} and {b} pull against each other: improving one makes the other worse."
        for a, b in tuned.opposed[:3]
    ]
    if more := len(tuned.opposed[3:]):
        lines.append(f"`--json` lists {counted(more, 'more pair')} of conflicting targets.")
    if at_an_end := tuned.at_an_end:
        ends = "are at the ends of their ranges" if at_an_end[1:] else "is at an end of its range"
        lines.append(f"{name_list(at_an_end)} {ends}. A wider range may give a better result.")
    is_unsure = any(
        each.verdict == "unclear" and not each.lacks_values for each in tuned.after.targets
    )
    if tuned.verdict == "unconfirmed" and is_unsure:
        lines.append("To get a clear verdict, raise `--budget` or widen the target's range.")
    elif tuned.verdict == "nearest" and not (tuned.opposed or tuned.at_an_end):
        missed = [each.target.name for each in tuned.after.targets if each.verdict == "missed"]
        budget = ", or raise `--budget`" if tuned.is_cut_short else ""
        lines.append(
            f"The search could not bring {name_list(missed)} any closer. Vary other params{budget}."
        )
    return lines
