"""Puts into words whether a diff's verdicts agree between the points of `--across`."""

from collections.abc import Callable, Iterable, Sequence

from rulesim.diagnostics import counted
from rulesim.report.diff.words import VARIES
from rulesim.report.document import Styled
from rulesim.report.formatting import Precision, name_list
from rulesim.study.across.agreement import Agreement, outcome_of
from rulesim.study.across.study import DiffResult
from rulesim.study.diff.comparison import Comparison
from rulesim.study.diff.gates import SHAPES

MARKS = {
    "agree": Styled("agree", "good"),
    "differ": Styled("differ", "alarm"),
    "unclear": Styled("cannot tell", "caution"),
}
# Points whose names take more characters than this are only counted.
_LONGEST_NAMES = 40
_MOST_REMARKS = 3


def at(points: Sequence[str], total: int) -> str:
    """Return where something holds: `at skill=0 and skill=32`, or `at every value`."""
    if len(points) == total > 1:
        return "at both values" if total == 2 else "at every value"
    if points[1:] and len(_named(points)) > _LONGEST_NAMES:
        return f"at {len(points)} of the {total} values"
    return f"at {_named(points)}"


def _named(points: Sequence[str]) -> str:
    return _joined([f"({each})" if ", " in each else each for each in points], " and ")


def _joined(parts: Sequence[str], last: str) -> str:
    return last.join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def headline(found: DiffResult) -> str:
    """Return the answer in one sentence: `The verdicts on won differ across skill.`"""
    chosen = [each for each in found.agreements if each.is_chosen]
    names = found.asked.names
    across = f"across {names[0] if len(names) == 1 else counted(len(names), 'setting')}"
    if not chosen:
        return "This model has no metrics to compare."
    if len(found.asked.points) == 1:
        return f"The diff was run only at {found.asked.points[0].name}."
    metrics = dict.fromkeys(each.metric for each in chosen)
    named = list(dict.fromkeys(e.metric for e in chosen if e.verdict == found.agreement))
    some = (
        f"{len(named):,} of {len(metrics):,}"
        if len(named) < len(metrics)
        else f"all {len(named):,}"
    )
    what = _joined(named, " and ") if len(named) <= 2 else f"{some} metrics"
    if found.agreement == "unclear":
        return f"Cannot tell if the verdicts on {what} agree."
    if found.agreement == "differ" and not any(map(_verdicts_differ, chosen)):
        return f"The changes in {what} differ {across}."
    if found.agreement == "agree" and any(each.gap for each in chosen):
        return f"The verdicts on {what} agree {across}, but the changes differ."
    return f"The verdicts on {what} {found.agreement} {across}."


def _verdicts_differ(agreement: Agreement) -> bool:
    """Return whether two verdicts differ, and not only two changes, of which one is unclear."""
    return agreement.verdict == "differ" and agreement.is_gap_decided


def in_brief(agreement: Agreement) -> str:
    """Return whether one metric's verdicts agree, in a few words to stand beside its name."""
    if agreement.verdict == "unclear":
        return "cannot tell if the verdicts agree"
    if agreement.verdict == "differ" and not agreement.is_gap_decided:
        return "the changes differ"
    if agreement.verdict == "agree" and agreement.gap:
        return "the verdicts agree, but the changes differ"
    return f"the verdicts {agreement.verdict}"


def subtitle(found: DiffResult) -> str:
    """Return how many seeds ran, and why no more did: `64 to 4,096 seeds per version`."""
    least = min(len(each[0].seeds) for each in found.by_point.values())
    seeds = counted(found.most_seeds, "seed")
    seeds = seeds if least == found.most_seeds else f"{least:,} to {seeds}"
    ticks = {past.tick for each in found.by_point.values() if (past := each[0].before.request.past)}
    seeds += " per version"
    seeds += f", from tick {ticks.pop():,}" if len(ticks) == 1 else ""
    seeds += ", over the draws" if found.first[0].draws else ""
    return f"{seeds} (interrupted)" if found.stopped == "interrupted" else seeds


def sentence(agreement: Agreement) -> str:
    """Return one metric's verdict at each point, and what shows or fails to show a difference."""
    by_outcome: dict[str, list[str]] = {}
    is_identical = all(e.verdict != "equivalent" for e in agreement.known)
    for point, effect in agreement.effects.items():
        word = outcome_of(effect) if effect else "not measured"
        word = "identical" if word == "equivalent" and is_identical else word
        by_outcome.setdefault(word, []).append(point)
    parts = [f"{word} {at(some, len(agreement.effects))}" for word, some in by_outcome.items()]
    said = f"{agreement.metric} is {_joined(parts, ', and ')}."
    for shape in SHAPES:
        if points := [point for point, e in agreement.effects.items() if e and e.shape == shape]:
            said += f" It {VARIES[shape]} {at(points, len(agreement.effects))}."
    if agreement.gap:
        return f"{said} {_gap(agreement)}"
    if agreement.verdict == "unclear" and len(set(map(outcome_of, agreement.known))) > 1:
        return f"{said} These seeds do not show that the changes themselves differ."
    return said


def _gap(agreement: Agreement) -> str:
    """Return by how much the changes at two points differ."""
    gap = agreement.gap
    assert gap
    precision = Precision.of(gap.low, gap.high, agreement.known[0].unit)
    size = precision.text(abs(gap.change), signed=True).removeprefix("+")
    low, high = (precision.text(end, unit=False) for end in sorted(map(abs, (gap.low, gap.high))))
    span = f" (95% interval {low} to {high})" if low != high else ""
    pair = [gap.first, gap.second]
    where = f" at {_named(pair)}" if len(agreement.effects) > 2 else ""
    lead = "The changes" if agreement.verdict == "differ" else "Even so, the changes"
    return f"{lead}{where} differ by {size}{span}."


def about_others(others: Sequence[Agreement], has_rows: bool) -> list[str]:
    """Return a sentence that counts the metrics without a table, by whether they agree."""
    verdicts: dict[str, set[str]] = {}
    for each in others:
        verdicts.setdefault(each.metric, set()).add(each.verdict)
    differing = [name for name, own in verdicts.items() if "differ" in own]
    agreeing = sum(own == {"agree"} for own in verdicts.values())
    unclear = len(verdicts) - len(differing) - agreeing
    parts = [f"differ on {len(differing):,} ({name_list(differing, 32)})"] if differing else []
    parts += [f"agree on {agreeing:,}"] if agreeing else []
    parts += [f"may or may not agree on {unclear:,}"] if unclear else []
    whole = counted(len(verdicts), "other metric" if has_rows else "metric")
    return [f"Of {whole}, the results {_joined(parts, ', and ')}."] if parts else []


def at_their_points(
    found: DiffResult, lines_of: Callable[[list[Comparison]], Iterable[str]], is_short: bool
) -> list[str]:
    """Return each point's sentences, each once. One that is not for all says where it holds.

    If `is_short`, only the first few of those are kept.
    """
    places: dict[str, dict[str, None]] = {}
    for point, comparisons in found.by_point.items():
        for line in lines_of(comparisons):
            places.setdefault(line, {})[point] = None
    total = len(found.asked.points)
    shared = [line for line, own in places.items() if len(own) == total]
    local = [
        f"A{at(list(own), total)[1:]}: {line}" for line, own in places.items() if len(own) < total
    ]
    if is_short and (more := len(local) - _MOST_REMARKS) > 1:
        local[_MOST_REMARKS:] = [f"There are {more:,} more such notes, which `--all` lists."]
    return shared + local
