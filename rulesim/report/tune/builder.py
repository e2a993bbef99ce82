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
    rough_notes,
    value_cell,
    value_text,
)
from rulesim.report.group_names import GroupNames
from rulesim.report.sweep.words import fresh_seeds_text, point_text
from rulesim.report.targets import VERDICTS, met_sentence, target_notes
from rulesim.report.tune import figures
from rulesim.report.tune.fit import fit_sections, fit_sentences
from rulesim.runtime.values import duration_text, text_of
from rulesim.study.stats.estimates import Estimate
from rulesim.study.stats.rankings import MOST_LISTED
from rulesim.study.stats.targets import Judged
from rulesim.study.tune.bounds import Bounds
from rulesim.study.tune.tuning import Tuned

# By the sign of the objective.
_EXTREMES = {1: "highest", -1: "lowest"}
_MOST_OPPOSED = 3


def tune_document(
    tuned: Tuned, command: str, forecast: str = "", for_file: bool = False
) -> Document:
    """Return the report. `command` shows what the new values do, and `forecast` runs the draws."""
    params, results = _params(tuned), _results(tuned, for_file)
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
        effort += f"; {fresh_seeds_text(tuned.after.seeds)}"
    title = f"{tuned.plan.scenario.name}, tuned"
    return Document(title, sections, effort, _headline(tuned), tuned.alerts)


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
        step_s = figures.found_step_s(tuned, bounds.name)
        date = partial(figures.as_date, tuned, bounds.name, step_s=step_s)
        row = [bounds.name, date(bounds.today, step_s=1) or value_cell(bounds.today, before, unit)]
        row.append(date(value) or value_cell(value, text_of(value, 4 if unit else 6, unit), unit))
        text = "same" if value == bounds.today else "" if change is None else f"{change:+.1%}"
        if date(value) and value != bounds.today:
            change, text = None, ""
            if date(bounds.today):
                shift = value - bounds.today
                size = round(abs(shift) / step_s) * step_s if step_s > 1 else abs(shift)
                amount = duration_text(size) if size else f"under {duration_text(step_s)}"
                text = f"{amount} {'later' if shift > 0 else 'earlier'}"
        row.append(text if change is None else Cell(text, {"": Number(change, 1, "%", True)}))
        if tuned.intervals:
            ends = tuned.intervals.get(bounds.name)
            dates = " to ".join(filter(None, map(date, ends or ())))
            row.append(dates or (_ends_text(*ends, unit) if ends else ""))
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
    before, after, objective = tuned.before, tuned.after, tuned.plan.objective
    has_fewer_seeds = has_intervals and 0 < len(before.runs) < len(after.runs)

    def cells(old: Estimate, new: Estimate) -> list[str]:
        was = value_text(old)
        if has_fewer_seeds and old.low != old.high:
            was = Cell(f"{was} ({interval_text(old)})", {**was.data, **interval_text(old).data})
        return [was, value_text(new), *([interval_text(new)] if has_intervals else [])]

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
    if has_fewer_seeds and rows:
        cause = "some runs failed" if before.failed else "the budget ran out"
        said.append(
            f"`before` is from only {len(before.runs):,} of the fresh seeds, because {cause}. "
            "Its 95% interval is in brackets."
        )
        if not any(new.estimate.rough for _, new in pairs):
            said += rough_notes(old.estimate.rough for old, _ in shown)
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
    has_answer = tuned.verdict in ("best", "met")
    if tuned.keeps_today:
        hint = " A larger `--budget` could detect a smaller gain." if tuned.is_cut_short else ""
        outside = [each.name for each in tuned.plan.varied if each.excludes_today]
        although = f", although `--vary` excludes them for {name_list(outside)}" if outside else ""
        lines.append(f"The current values are kept{although}.{hint}")
    elif has_answer and objective and tuned.is_cut_short and not _is_unbeatable(tuned):
        lines.append(
            "The search ended because its budget ran out. A larger `--budget` may find a better "
            "result."
        )
    if tuned.failures:
        first = tuned.failures[0]
        lines.append(
            f"The rules failed in {counted(tuned.failed, 'run')}, and the search avoided those "
            f"settings. The first failure was at {point_text(first.point, 6)}, "
            f"seed {first.seed}: {first.error}"
        )
    return lines + target_notes(tuned.after.targets)


def _is_unconfirmable(judged: Judged) -> bool:
    """Return whether a target is one value, to which its interval will never shrink.

    That of a quantile may, if the quantile is at that value already.
    """
    target = judged.target
    may_shrink = (
        target.measure.statistic.kind == "quantile" and judged.estimate.value == target.least
    )
    return target.least == target.most and not may_shrink


def _is_unbeatable(tuned: Tuned) -> bool:
    """Return whether the targets are met, and the objective is a share that can go no further."""
    objective, found = tuned.plan.objective, tuned.after.objective
    if not (objective and found and tuned.after.is_met):
        return False
    return found.shown_in == "%" and found.value == max(objective[1], 0)


def _can_go_further(tuned: Tuned, bounds: Bounds) -> bool:
    """Return whether the rules allow values beyond the end of its range that a param is at."""
    least, most = tuned.plan.scenario.paths.one(bounds.name).declared_range
    value = tuned.params[bounds.name]
    items = [e for e in value if e in bounds.ends] if isinstance(value, list) else [value]
    return any(
        bounds.low != least if each - bounds.low < bounds.high - each else bounds.high != most
        for each in items
    )


def _end_sentences(tuned: Tuned) -> list[str]:
    """Return which params are at an end of their range, and whether that range can be wider."""
    if _is_unbeatable(tuned):
        return []
    at_an_end = [each for each in tuned.plan.varied if each.name in tuned.at_an_end]
    free, lines = [each.name for each in at_an_end if _can_go_further(tuned, each)], []
    if free:
        ends = "are at the ends of their ranges" if free[1:] else "is at an end of its range"
        lines.append(f"{name_list(free)} {ends}. A wider range may give a better result.")
    if held := [each.name for each in at_an_end if each.name not in free]:
        limits = "are at the limits" if held[1:] else "is at the limit"
        lines.append(f"{name_list(held)} {limits} that the rules allow.")
    return lines


def _obstacles(tuned: Tuned) -> list[str]:
    """Return what limited the search, and what to do about it."""
    missed = [each.target.name for each in tuned.after.targets if each.verdict == "missed"]
    pairs = [(a, b) if a in missed else (b, a) for a, b in tuned.opposed[:_MOST_OPPOSED]]
    lines = [f"In the search, improving {a} tended to worsen {b}." for a, b in pairs]
    lines += _end_sentences(tuned)
    unmet = [e for e in tuned.after.targets if e.verdict != "met" and not e.lacks_values]
    if tuned.verdict == "unconfirmed":
        single = [each.target.name for each in unmet if _is_unconfirmable(each)]
        if single and not tuned.after.looks.is_exact:
            remedy = "Give the target a range."
            if tuned.intervals and not tuned.fit:
                (name,) = tuned.intervals
                remedy = f"Use the 95% interval of {name}, or give the target a range."
            lines.append(
                "In a stochastic model, no number of seeds can confirm a single value for "
                f"{name_list(single)}. {remedy}"
            )
        if any(each.verdict == "unclear" and each.target.name not in single for each in unmet):
            lines.append("To get a clear verdict, raise `--budget` or widen the target's range.")
    elif tuned.verdict == "nearest" and not (tuned.opposed or tuned.at_an_end):
        lines.append(f"The search could not bring {name_list(missed)} any closer.")
    if tuned.verdict == "nearest" or any(
        each.verdict == "missed" and not _is_unconfirmable(each) for each in unmet
    ):
        may_need_runs = tuned.is_cut_short or not tuned.after.looks.is_exact
        budget = "a larger `--budget`, " if may_need_runs else ""
        lines.append(
            f"A search can miss a solution. Try {budget}another `--seed`, other starting values "
            "with `--set`, or other params in `--vary`."
        )
    return lines
