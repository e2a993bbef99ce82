"""Decides what a diff says: its headline, which metrics get a row, and the caveats."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rulesim.diagnostics import counted
from rulesim.report.diff.words import DEPENDS, TARGET_VERBS
from rulesim.report.formatting import name_list, rare_outcome_notes, rough_notes
from rulesim.report.matrices import Matrix, matrices_of
from rulesim.report.targets import missing_value_notes, verdict_counts
from rulesim.scenario.warnings import checkpoint_warnings
from rulesim.study.diff.comparison import Comparison
from rulesim.study.diff.target_changes import TargetChange
from rulesim.study.randomness import draws_nothing
from rulesim.study.run_lengths import cut_off_alerts, cut_off_count
from rulesim.study.stats.effects import LEAST_DIFFERING, Effect, is_settled
from rulesim.study.stats.measures import TICKS
from rulesim.study.stats.rankings import MOST_LISTED

# With no more metrics than this, and none chosen, each gets a row.
_FEW = 8
# With fewer cells to show than this, rows say more than a matrix does.
_FEW_CELLS = 4


@dataclass
class Summary:
    """The content of a diff's answer, before it is laid out as a document."""

    headline: str
    seeds: str
    # What must be read before any figure.
    alerts: list[str]
    rows: list[Effect]
    matrices: list[Matrix]
    # Sentences about the metrics that have no row.
    about_others: list[str]
    targets: list[TargetChange]
    notes: list[str]


def _names(effects: Sequence[Effect]) -> str:
    return name_list([each.name for each in effects])


def seeds_text(comparison: Comparison) -> str:
    """Return how many seeds ran, and why no more did: `4,096 seeds per version (the limit)`."""
    ending = {"limit": " (the limit)", "interrupted": " (interrupted)"}
    seeds = f"{counted(len(comparison.seeds), 'seed')} per version"
    past = comparison.before.request.past
    seeds += f", from tick {past.tick:,}" if past else ""
    if file := comparison.draws:
        seeds += f", over {counted(min(file.draws.rows, len(comparison.seeds)), 'draw')}"
    return seeds + ending.get(comparison.stopped or "", "")


def summarize(comparison: Comparison, most_rows: int | None = None) -> Summary:
    """Return a summary in which every metric and target has a row, or a short one.

    With `most_rows`, the rows are for the metrics that changed, and the targets whose verdicts did.
    A metric that was asked for always has a row, even past that count, unless it has many groups.
    """
    effects, chosen, targets = comparison.effects, comparison.question.chosen, comparison.targets
    measures = comparison.question.measures
    matrices = shown_matrices(comparison, most_rows is not None)
    if most_rows is not None:
        in_matrices = {label for each in matrices for label in each.labels.values()}
        effects = [e for e in effects if e.name not in in_matrices or e.missing_differs]
        targets = [
            t for t in targets if not (t.before and t.after) or t.before.verdict != t.after.verdict
        ]
        if len(comparison.targets) > MOST_LISTED:
            targets = [t for t in targets if t.outcome or not t.after][:most_rows]
        # Of a metric with many groups, only those that changed get a row.
        sizes = Counter(measures[name].family for name in chosen)
        chosen = {name: None for name in chosen if sizes[measures[name].family] <= MOST_LISTED}
    by_name = {each.name: each for each in effects}
    asked = [by_name[name] for name in chosen if name in by_name]
    rest = [each for each in effects if each.name not in chosen]
    if most_rows is not None:
        rest = _worth_a_row(rest, comparison.question.has_list)
        # Single things come before pairs of them, whose changes mostly follow from theirs.
        rest.sort(
            key=lambda e: (
                not e.missing_differs,
                not e.is_chosen,
                measures[e.name].brackets.count(","),
            )
        )
        rest = rest[: max(most_rows - len(asked), 0)]
    rows = asked + rest
    has_row = {each.name for each in rows}
    others = [each for each in effects if each.name not in has_row]
    keys = [] if most_rows is not None else [*shape_keys(rows), *_pairing_key(rows)]
    return Summary(
        _headline(comparison),
        seeds_text(comparison),
        alerts(comparison),
        rows,
        matrices,
        _about_others(others, bool(rows or matrices)),
        targets,
        [*_about_targets(comparison, targets), *caveats([comparison], rows), *keys],
    )


def _worth_a_row(effects: list[Effect], were_others_asked_for: bool) -> list[Effect]:
    """Return the effects that a short report should show, the most important first."""
    notable = [each for each in effects if _is_news(each)]
    notable.sort(key=lambda each: not each.missing_differs)
    differing = [each for each in effects if each.verdict != "identical"]
    if not were_others_asked_for and len(differing) <= _FEW:
        notable += [each for each in differing if not _is_news(each)]
    return notable


def _is_news(effect: Effect) -> bool:
    return effect.has_changed or effect.verdict in ("added", "removed")


def shown_matrices(comparison: Comparison, is_short: bool) -> list[Matrix]:
    """Return the matrices that are worth showing, cut to what changed or was asked for."""
    compared = {each.name for each in comparison.effects}
    measures = [each for label, each in comparison.question.measures.items() if label in compared]
    wanted = {each.name for each in comparison.effects if each.has_changed}
    wanted |= comparison.question.chosen.keys()
    matrices = (
        each.cut_to(wanted)
        for each in matrices_of(comparison.after, measures)
        if len(wanted.intersection(each.labels.values())) >= _FEW_CELLS
    )
    return [each for each in matrices if each.fits or not is_short]


def _headline(comparison: Comparison) -> str:
    """Return the answer in one sentence: `2 edits changed 3 of 9 metrics, and broke 1 target.`"""
    effects, edits = comparison.effects, counted(len(comparison.edits), "edit")
    if not effects:
        return f"{edits}, and this model has no metrics to compare."
    changed, whole = sum(each.has_changed for each in effects), counted(len(effects), "metric")
    unclear = sum(e.verdict == "unclear" and e.is_chosen and not e.has_changed for e in effects)
    subject = edits if comparison.edits else "No edit was found, but something"
    if changed:
        said = f"{subject} changed {changed:,} of {whole}"
    elif slight := sum(each.verdict == "equivalent" and bool(each.moved) for each in effects):
        said = f"{subject} moved {slight:,} of {whole}, by less than the margin"
    elif not comparison.edits:
        said = "No edits, and no change"
    elif unclear:
        said = f"{edits} made no clear change in {whole}"
    elif any(each.verdict == "equivalent" for each in effects):
        verb = f"changed none of {whole}" if effects[1:] else f"did not change {effects[0].name}"
        said = f"{edits} {verb} beyond the margin"
    elif effects[1:]:
        said = f"{edits} changed none of {whole}"
    else:
        said = f"{edits} did not change {effects[0].name}"
    for outcome, verb in TARGET_VERBS.items():
        if count := sum(each.outcome == outcome for each in comparison.targets):
            said += f", and {verb} {counted(count, 'target')}"
    return f"{said}."


def length_alert(comparisons: Iterable[Comparison]) -> list[str]:
    """Return an alert for the first comparison whose runs the default length cut off, if any."""
    return next(filter(None, map(_length_alerts, comparisons)), [])


def _length_alerts(comparison: Comparison) -> list[str]:
    """Return an alert if the default length cut off runs of either version."""
    olds, news = comparison.ticks
    return cut_off_alerts(
        {
            "before the edit": (cut_off_count(comparison.before, olds), len(olds)),
            "after the edit": (cut_off_count(comparison.after, news), len(news)),
        }
    )


def alerts(comparison: Comparison) -> list[str]:
    """Return what the runs cannot show, and the metrics that lack more values on one side."""
    seeds = len(comparison.seeds)
    lines = [f"Not compared: {each}." for each in comparison.blind_spots[:3]]
    if more := len(comparison.blind_spots[3:]):
        lines.append(f"Not compared: {more:,} more, which `--json` lists.")
    lacking = [each for each in comparison.effects if each.missing_differs]
    for each in lacking[:3]:
        if each.is_pooled:
            had, has = ("before", "after") if each.lost else ("after", "before")
            runs = counted(each.lost or each.gained, "run")
            lines.append(f"{each.name} has values in {runs} {had} the edit, and none {has} it.")
            continue
        before, after = (
            f"{count:,} ({count / seeds:.0%})" if count else "0"
            for count in (each.missing_before, each.missing_after)
        )
        lines.append(
            f"{each.name} has no value in {after} of {seeds:,} runs after the edit, and in "
            f"{before} before it. Its numbers leave those runs out, so they cannot tell which "
            "version is better."
        )
    if lacking[3:]:
        lines.append(f"More metrics have the same problem: {_names(lacking[3:])}.")
    return lines + _length_alerts(comparison)


def _about_others(others: Sequence[Effect], has_rows: bool) -> list[str]:
    """Return sentences that count the metrics without a row, by their verdicts."""

    def some(count: int) -> str:
        return counted(count, "other metric" if has_rows else "metric")

    changed = [each for each in others if _is_news(each)]
    told = {each.name for each in changed}
    same, small, unclear = (
        [each for each in others if each.verdict == verdict and each.name not in told]
        for verdict in ("identical", "equivalent", "unclear")
    )
    lines = [f"{some(len(changed))} changed too: {_names(changed)}."] if changed else []
    sentences = []
    if small:
        spread = f"a fifth of {'their' if small[1:] else 'its'} standard deviation"
        own = [each.has_own_margin for each in small]
        bound = "the margin" if all(own) else f"the margin, or {spread}" if any(own) else spread
        verdict = "are equivalent: they" if small[1:] else "is equivalent: it"
        sentences.append(f"{some(len(small))} {verdict} did not move by more than {bound}.")
    if same:
        sentences.append(f"{some(len(same))} {'are' if same[1:] else 'is'} identical.")
    lines += [" ".join(sentences)] if sentences else []
    if unclear:
        lines.append(
            f"{some(len(unclear))} {'are' if unclear[1:] else 'is'} unclear: {_names(unclear)}."
        )
    return lines


def _about_targets(comparison: Comparison, shown: Sequence[TargetChange]) -> list[str]:
    """Return a count of the targets without a row, and notes on those that lack values."""
    told = {each.target for each in shown}
    rest = [each.after for each in comparison.targets if each.after and each.target not in told]
    missed = [each.target.name for each in rest if each.verdict == "missed"]
    unshown = (each for each in comparison.targets if each.target not in told)
    are_same = all(e.before and e.after and e.before.verdict == e.after.verdict for e in unshown)
    how = "keep their verdicts" if are_same else "after the edit"
    said = f"{'Other targets' if shown else 'Targets'} {how}: {verdict_counts(rest)}"
    lines = [f"{said}{f' (missed: {name_list(missed)})' if missed else ''}."] if rest else []
    return lines + missing_value_notes([each.after for each in shown if each.after])[:2]


def shape_keys(rows: Sequence[Effect]) -> list[str]:
    """Return what `wider` and `narrower` mean, if a table of these rows has those verdicts."""
    if not any(each.shape for each in rows):
        return []
    return ["`wider` and `narrower` mean that a metric varies more, or less, from run to run."]


def _pairing_key(rows: Sequence[Effect]) -> list[str]:
    """Return what the column `pairing` means, if any of these rows has a number there."""
    if all(each.variance_reduction is None for each in rows):
        return []
    return ["`pairing` is how many times more seeds it would take if each version had its own."]


def rare_outcome_caveat(comparisons: Sequence[Comparison], rows: Sequence[Effect]) -> list[str]:
    """Return the note on the verdicts that rest on too few seeds to rule out a rare outcome."""
    first, shown = comparisons[0], set(map(id, rows))
    seeds, effects = len(first.seeds), [e for each in comparisons for e in each.effects]
    names = [each.name for each in rows if each.is_chosen and each.could_miss]
    # A report of variants shows only the targets that a variant broke or fixed.
    targets = [t for each in comparisons for t in each.targets if t.outcome or not each.name]
    names += [each.target.name for each in targets if each.after and each.after.could_miss]
    if first.looks.is_fixed or first.looks.could_miss(seeds):
        # A missed outcome matters most where a reader may conclude that nothing changed.
        if any(each.has_changed for each in effects):
            effects = [
                e for e in effects if id(e) in shown or first.question.gated_outcomes(e.name)
            ]
        names += [each.name for each in effects if each.verdict in ("identical", "equivalent")]
    # The rule of three: what is never seen in n trials has a chance below 3/n, at 95%.
    is_exhausted = first.looks.is_exhausted(seeds)
    trials = first.looks.rows if is_exhausted else seeds
    return rare_outcome_notes(3 / trials, names, is_exhausted)


def caveats(comparisons: Sequence[Comparison], rows: Sequence[Effect]) -> list[str]:
    """Return what a reader of these rows should beware of, and how to decide what is unclear."""
    effects, shown = [e for each in comparisons for e in each.effects], set(map(id, rows))
    lines = rare_outcome_caveat(comparisons, rows) + rough_notes(each.rough for each in rows)
    if any(each.differing and each.effect_low is not None for each in rows):
        lines.append("Verdicts and 95% intervals are for the average over all the parameter draws.")
    if unshown := [e.name for e in effects if e.depends_on_draw and id(e) not in shown]:
        lines.append(f"For {name_list([*dict.fromkeys(unshown)])}, {DEPENDS}.")
    unclear = [e for e in rows if e.verdict == "unclear" and not e.missing_differs]
    one_sided = [each for each in unclear if (each.low or 0) * (each.high or 0) > 0]
    if any(min(each.differing, each.values) < LEAST_DIFFERING for each in one_sided):
        lines.append(
            f"A verdict of higher or lower needs at least {LEAST_DIFFERING} seeds in which the "
            "versions differ."
        )
    if any(min(each.differing, each.values) >= LEAST_DIFFERING for each in one_sided):
        lines.append("An unclear result's interval excludes 0, but that may still be chance.")
    lines += dict.fromkeys(line for each in comparisons for line in checkpoint_notes(each))
    if any(map(_has_scaled_ticks, comparisons)):
        lines.append(
            f"`{TICKS}` is the time that a run lasted, counted in ticks of the `dt` before the "
            "edit."
        )
    if any(_end_apart(each) for each in comparisons):
        lines.append(
            "The duration is not a multiple of the new `dt`, so the versions end at slightly "
            "different times."
        )
    return lines + _advice(comparisons)


def _has_scaled_ticks(comparison: Comparison) -> bool:
    """Return whether a comparison of two lengths of tick shows how long its runs lasted."""
    sides = comparison.before, comparison.after
    return (
        comparison.has_other_dt
        and any(
            each.metric == TICKS
            for each in comparison.question.measures.values()
            if each.label in comparison.samples
        )
        and not any(("metric", TICKS) in side.model.declarations for side in sides)
    )


def checkpoint_notes(comparison: Comparison) -> list[str]:
    """Return which edits cannot take effect after the versions' shared checkpoint, and why."""
    if not (past := comparison.after.request.past):
        return []
    messages = (each.message for each in checkpoint_warnings(comparison.after))
    lines = [f"{message[0].upper()}{message[1:]}." for message in messages]
    if comparison.stopped_early:
        lines.append(
            f"{counted(comparison.stopped_early, 'seed')} stopped before tick {past.tick:,}, "
            "so the edits had no effect there."
        )
    if comparison.identical and comparison.edits and not lines:
        lines.append(
            f"The edits apply from tick {past.tick:,} on. That is too late for a value that only "
            "`setup` or a default reads, for the map, for an entity that has been destroyed, and "
            "for a run that has stopped."
        )
    return lines


def _end_apart(comparison: Comparison) -> bool:
    """Return whether the two sides' runs end at times that differ by less than a tick."""
    a, b = comparison.before.config, comparison.after.config
    return 0 < abs(a.last_tick * a.dt - b.last_tick * b.dt) < max(a.dt, b.dt)


def _advice(comparisons: Sequence[Comparison]) -> list[str]:
    """Return the flag that would decide what is still unclear, if anything is."""
    first = comparisons[0]
    effects = [e for each in comparisons for e in each.effects if e.is_chosen]
    if _need_draws(comparisons, effects):
        return ["More parameter draws may decide the unclear results. More seeds would not."]
    unclear = [e for e in effects if not is_settled(e, len(first.seeds), first.looks)]
    unclear = [e for e in unclear if e.verdict == "unclear"]
    if first.looks.is_fixed:
        least = min(
            (e for e in unclear if e.seeds_needed), key=lambda e: e.seeds_needed or 0, default=None
        )
        guess = f"; {least.name} may need about {least.seeds_needed:,} seeds" if least else ""
        advice = f"Use `--seeds auto` to run until the unclear results are decided{guess}."
        return [advice] if unclear else []
    still_open = first.open if not first.name else [c.name for c in comparisons if c.open]
    if not still_open:
        return []
    margin = "widen the" if all(each.has_own_margin for each in unclear) else "give a"
    remedy = f" Raise `--max-seeds`{f', or {margin} `--margin`' if unclear else ''}."
    return [
        f"Not yet decided: {name_list(still_open, 32)}.{remedy if first.stopped == 'limit' else ''}"
    ]


def _need_draws(comparisons: Sequence[Comparison], effects: Sequence[Effect]) -> bool:
    """Return whether the unclear results need more parameter draws, rather than more seeds."""
    first, unclear = comparisons[0], [each for each in effects if each.verdict == "unclear"]
    if not first.draws or len(first.seeds) < first.looks.rows:
        return False
    if all(draws_nothing(side) for each in comparisons for side in (each.before, each.after)):
        return bool(unclear) or any(each.open for each in comparisons)
    return bool(unclear) and all(each.lacks_draws for each in unclear)
