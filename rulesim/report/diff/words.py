"""Puts the parts of a diff into words: one metric's effect, a target, a divergence or a share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rulesim.report.cells import Cell, Number
from rulesim.report.document import Column, Phrase, Style, Styled
from rulesim.report.formatting import (
    Precision,
    bare_value_text,
    coverage_text,
    interval_cell,
    name_list,
    number,
    size_of,
    starred,
    unit_of_change,
    value_text,
)
from rulesim.report.targets import VERDICTS
from rulesim.runtime.values import text_of
from rulesim.study.diff.blame import Share
from rulesim.study.diff.comparison import Comparison
from rulesim.study.diff.divergence import Divergence
from rulesim.study.diff.replay import EXISTS
from rulesim.study.diff.target_changes import TargetChange
from rulesim.study.stats.effects import Effect
from rulesim.study.stats.estimates import MEAN, Estimate

MATRIX_KEY = "= identical, ≈ equivalent, ? unclear"
DEPENDS = "the direction depends on the draw"
SIDE_COLUMNS = [Column("before", "number"), Column("after", "number")]
CHANGE_COLUMNS = [
    Column("change", "number", "strong"),
    Column("95% interval", "number"),
    Column("verdict"),
]
# With more edits than this, a reader cannot keep their numbers in mind.
MOST_NUMBERED_EDITS = 12
# What an edit did to a target, for each of `TargetChange.outcome`.
TARGET_VERBS = {"broke": "broke", "made": "fixed"}
VARIES = {"wider": "varies more", "narrower": "varies less"}
_SYMBOLS = {"higher": "▲", "lower": "▼", "equivalent": "≈"}
_STYLES: dict[str, Style] = {"higher": "higher", "lower": "lower", "equivalent": "good"}


def _precision(effect: Effect) -> Precision:
    """Return the precision for an effect's numbers, which the interval of its change decides."""
    precision = Precision.of(effect.low, effect.high, effect.unit)
    if precision.uncertainty > 1e-9 * abs(effect.change or 0) or not effect.change:
        return precision
    # An exact change needs enough digits to tell the two sides apart.
    is_hidden = number(effect.before) == number(effect.after)
    return Precision(abs(effect.change) if is_hidden else 0.0, effect.unit)


def sides(effect: Effect) -> tuple[str, str]:
    """Return the metric's value before, and after. Each gives its share of runs, if not all."""
    precision = _precision(effect)
    old, new = (value_text(side, precision) if side else "-" for side in (effect.old, effect.new))
    return old, new


def _both(old: Estimate | None, new: Estimate | None, precision: Precision) -> tuple[str, str]:
    """Return two values to join with an arrow. The second gives their shares of runs."""
    before, after = (bare_value_text(side, precision) if side else "-" for side in (old, new))
    coverage = coverage_text(*filter(None, (old, new)))
    return before, after + coverage if coverage else after


def joined_sides(effect: Effect) -> tuple[str, str]:
    """Return the texts before and after the arrow: `10 → 827, in the 55% of runs with a value`."""
    return _both(effect.old, effect.new, _precision(effect))


def arrow_cells(effects: Sequence[Effect | None]) -> list[str]:
    """Return each effect's `before → after`, padded so that the arrows line up under a heading."""
    pairs = [joined_sides(each) if each else ("-", "-") for each in effects]
    widest = max([len("before"), *(len(before) for before, _ in pairs)])
    return [f"{before:>{widest}} → {after}" for before, after in pairs]


def change(effect: Effect) -> str:
    """Return the change with its sign: `+3.2`, or `-4 points` for a share."""
    return _precision(effect).text(effect.change, signed=True)


def _unit(effect: Effect) -> str:
    """Return what follows the size of a change."""
    return f" {unit_of_change(effect.unit)}".rstrip()


def interval(effect: Effect) -> str:
    """Return the interval of the change: `+2.6 to +3.8`."""
    precision = _precision(effect)
    low, high = (precision.text(end, signed=True, unit=False) for end in (effect.low, effect.high))
    text = starred(f"{low} to {high}", effect.rough)
    if effect.low is None or effect.high is None:
        text = f"needs {effect.seeds_needed:,} seeds" if effect.seeds_needed else "-"
    return interval_cell(text, precision, effect, signed=True)


def verdict(effect: Effect) -> str:
    """Return the verdict with its symbol, and any change of spread: `▲ higher, wider`."""
    word = f"{_SYMBOLS.get(effect.verdict, '')} {effect.verdict}".strip()
    word += f", but slightly {effect.moved}" if effect.moved and not effect.has_moved else ""
    return f"{word}, {effect.shape}" if effect.shape else word


def _with_range(text: str, effect: Effect) -> str:
    """Return a verdict's text, followed by the effect's range over the draws if it has one."""
    low, high = effect.effect_low, effect.effect_high
    if low is None or high is None or not effect.differing:
        return text
    # An end near zero needs the digits that show its sign.
    sizes = [size for size in ((high - low) / 20, abs(low), abs(high)) if size]
    precision = Precision(min(sizes) if high > low else _precision(effect).uncertainty, effect.unit)
    first, last = precision.text(low, signed=True, unit=False), precision.text(high, signed=True)
    said = f"; {first} to {last} for 90% of the draws"
    remark = f", so {DEPENDS}" if effect.depends_on_draw else ""
    data = {"": text + remark.replace(", so", ";"), "effect low": first.data[""]}
    return Cell(text + said + remark, data | {"effect high": last.data[""]})


def style(effect: Effect) -> Style:
    """Return the style for the verdict. What a reader could overlook is an alarm."""
    if effect.missing_differs or (effect.shape and not effect.has_moved):
        return "alarm"
    return _STYLES.get(effect.verdict, "quiet")


def change_cells(effect: Effect, stands_alone: bool = False) -> list[Phrase]:
    """Return the cells under `CHANGE_COLUMNS`. A change that `stands_alone` has no sides shown."""
    shown = change(effect)
    if stands_alone and effect.new and (coverage := coverage_text(effect.new)):
        shown = f"to {value_text(effect.new)}" if effect.change is None else shown + coverage
    return [shown, interval(effect), Styled(_with_range(verdict(effect), effect), style(effect))]


def _rounded_up(size: float) -> float:
    """Round up to two significant digits, so that a bound which is written short still holds."""
    step = 10.0 ** (math.floor(math.log10(size)) - 1) if 1e-300 < size < math.inf else 0.0
    return float(f"{math.ceil(size / step - 1e-9) * step:.2g}") if step else size


def _bound(effect: Effect, size: float) -> float:
    """Return a size, rounded up in the unit that it is shown in."""
    return _rounded_up(size / size_of(effect.unit)) * size_of(effect.unit)


def _size(effect: Effect, size: float) -> str:
    """Return a size in the unit of the effect's change, which for a share is points."""
    return number(float(f"{size / size_of(effect.unit):.12g}"))


def margin(effect: Effect) -> str:
    """Return the margin within which a change is equivalent. The user's own is not rounded."""
    size = effect.margin or 0.0
    text = _size(effect, size if effect.has_own_margin else _bound(effect, size))
    return Cell(text, {"": Number(size / size_of(effect.unit), None, unit_of_change(effect.unit))})


def finding(effect: Effect, subject: str = "") -> str:
    """Return the verdict together with its numbers: `▲ 3.2% higher (2.6% to 3.8%)`.

    `subject` names what varies more or less, if the effect is on a statistic such as its `p99`.
    """
    return _with_range(_finding(effect, subject), effect)


def findings(comparison: Comparison, effects: Sequence[Effect]) -> list[Styled]:
    """Return each effect's finding. Only a mean's row tells of a spread, if there is such a row."""
    subjects = [comparison.question.measures[each.name].subject for each in effects]
    pairs = list(zip(effects, subjects, strict=True))
    told = {(subject, each.shape) for each, subject in pairs if each.statistic == MEAN}
    found = []
    for effect, subject in pairs:
        is_mean = effect.statistic == MEAN
        is_repeat = not is_mean and (subject, effect.shape) in told
        own = replace(effect, shape=None) if is_repeat else effect
        found.append(Styled(finding(own, "" if is_mean else subject), style(own)))
    return found


def _finding(effect: Effect, subject: str) -> str:
    varies = f"{subject} {VARIES[effect.shape]}".lstrip() if effect.shape else ""
    if effect.missing_differs:
        pooled = f"unclear: has values only {'before' if effect.lost else 'after'} the edit"
        return pooled if effect.is_pooled else "unclear: one version has more runs with no value"
    if effect.verdict == "unclear" and effect.is_swallowed and not effect.differing:
        return "unclear: an edit is too small to show at this `dt`"
    if effect.shape and not effect.has_moved:
        old, new = map(
            Precision.of(effect.widening.low, effect.widening.high, effect.unit).text,
            effect.spreads,
        )
        return f"{_with_interval(effect)}; {varies}: standard deviation {old} → {new}"
    if effect.low is None or effect.high is None or effect.change is None:
        word = f"{_SYMBOLS.get(effect.verdict, '')} {effect.verdict}".strip()
        return f"{word}: {interval(effect)}" if effect.seeds_needed else word
    if effect.verdict == "equivalent" and effect.moved:
        moved = f"moved by {change(effect)}, less than the margin of {margin(effect)}"
        return starred(f"≈ equivalent: {moved}", effect.rough)
    if effect.verdict == "equivalent":
        bound = _size(effect, _bound(effect, max(-effect.low, effect.high)))
        within = f"±{bound}{_unit(effect)} (margin {margin(effect)})"
        return starred(f"≈ equivalent: any change is within {within}", effect.rough)
    if not effect.has_moved:
        return (
            f"unclear: {_with_interval(effect)}" if effect.verdict == "unclear" else effect.verdict
        )
    # A change is a percentage of the value before, unless it is more than twice that value.
    is_relative = effect.unit != "%" and abs(effect.change) <= 2 * abs(effect.before or 0)
    scale = math.copysign(abs(effect.before or 0) if is_relative else 1, effect.change)
    ends = sorted(end / scale for end in (effect.low, effect.high))
    precision = Precision.of(ends[0], ends[1], "%" if is_relative else effect.unit)
    size, low, high = (precision.text(x, unit=is_relative) for x in (effect.change / scale, *ends))
    unit = "" if is_relative else _unit(effect)
    span = f" ({low} to {high})" if low != high else ""
    way = effect.verdict if effect.effect_low is None else f"{effect.verdict} on average"
    said = starred(f"{_SYMBOLS[effect.verdict]} {size}{unit} {way}{span}", effect.rough)
    return f"{said}, and {varies}" if varies else said


def _with_interval(effect: Effect) -> str:
    """Return the change followed by its interval: `+0.7 (-0.6 to +2.1)`."""
    if effect.low is None or effect.high is None:
        return change(effect)
    return starred(f"{change(effect)} ({interval(effect).removesuffix(' *')})", effect.rough)


def in_matrix(effect: Effect) -> str:
    """Return an effect as a cell of a matrix: its change, or a symbol from `MATRIX_KEY`."""
    symbols = {"identical": "=", "equivalent": "≈", "unclear": "?"}
    text = effect.shape or symbols.get(effect.verdict, effect.verdict)
    if effect.has_moved:
        size = _precision(effect).text(effect.change, signed=True, unit=False)
        text = f"{size} {_SYMBOLS[effect.verdict]}"
    return text + coverage_text(*filter(None, (effect.old, effect.new)), is_brief=True)


def pairing_gain(effect: Effect) -> str:
    """Return how many times more seeds it would take if the sides did not share them: `12×`."""
    ratio = effect.variance_reduction
    if ratio is None:
        return ""
    if ratio >= 1e6:
        return "over 1,000,000×"
    return f"{ratio:.1f}×" if ratio < 100 else f"{number(float(round(ratio)))}×"


def target_cells(target: TargetChange) -> tuple[str, str, str, str, Styled]:
    """Return a target's name, its values before and after, its range, and its verdict."""
    before, after, name = target.before, target.after, target.target.name
    estimates = (before.estimate if before else None), (after.estimate if after else None)
    last = estimates[1] or estimates[0] or Estimate()
    old, new = _both(*estimates, Precision.of_estimate(last))
    if after is None:
        return name, old, new, target.target.written, Styled("its metric was removed", "bad")
    was = f", was {before.verdict}" if before and before.verdict != after.verdict else ""
    outcome = f": the edit {TARGET_VERBS[target.outcome]} it" if target.outcome else was
    mark = VERDICTS[after.verdict]
    return name, old, new, target.target.written, Styled(mark.text + outcome, mark.style)


def divergence(found: Divergence) -> str:
    """Return where two runs first differ, and how: `rule cure, disease.rules:33: Person 57 …`."""
    where = found.routine.title
    if found.step is not found.routine:
        where += f" (during {found.step.title})"
    if found.span:
        where += f", {found.span.place}"
    if not found.field:
        return f"{where}: {found.remark or 'the two versions first differ here'}"
    if found.field == EXISTS and found.entity:
        what = {False: "is born", True: "is destroyed", None: "exists"}[found.earlier]
        is_new = found.after != (what == "is destroyed")
        return (
            f"{where}: {found.entity} {what} only in the {'second' if is_new else 'first'} version"
        )
    field, (earlier, *values) = _first_difference(
        found.field, found.earlier, found.before, found.after
    )
    digits = next((n for n in (6, 10) if text_of(values[0], n) != text_of(values[1], n)), 17)
    before, after = (text_of(each, digits) for each in values)
    subject = f"`{field}` of {found.entity}" if found.entity else f"`{field}`"
    if earlier is not None and earlier == values[0]:
        return f"{where}: {subject} now becomes {after} instead of staying {before}"
    if earlier is not None and earlier == values[1]:
        return f"{where}: {subject} now stays {after} instead of becoming {before}"
    return f"{where}: {subject} now becomes {after} instead of {before}"


def _first_difference(field: str, earlier: Any, before: Any, after: Any) -> tuple[str, list[Any]]:
    """Narrow a field such as a `float[Element]` to its first part that differs between the sides.

    Return that part's name, and its value before the write and on each side after it.
    """
    if isinstance(before, dict) and isinstance(after, dict):
        for key in after:
            if key in before and before[key] != after[key]:
                was = earlier.get(key) if isinstance(earlier, dict) else None
                return _first_difference(f"{field}[{key}]", was, before[key], after[key])
    return field, [earlier, before, after]


def no_divergence(comparison: Comparison) -> str:
    """Return why a diff has no first divergence to show, or "" if that is not worth saying."""
    if comparison.stopped == "interrupted":
        return ""
    if comparison.has_other_dt:
        return "unknown: with different `dt`, only the metrics are compared, at equal times"
    if comparison.identical:
        return "nowhere: in every run, both versions end in the same state"
    return ""


def share_cell(share: Share, effect: Effect) -> Styled:
    """Return an edit's share of an effect, `+19.0 ± 0.5`, which is strong if clearly not 0."""
    precision = Precision.of(share.low, share.high, effect.unit)
    text: str = precision.text(share.change, signed=True, unit=False)
    if precision.uncertainty > 1e-9 * abs(share.change or 0):
        text += f" ± {precision.text(precision.uncertainty, unit=False)}"
    data = {
        **precision.text(share.change, True).data,
        **precision.ends(share.low, share.high, True),
    }
    return Styled(
        Cell(text, data), "strong" if (share.low or 0) * (share.high or 0) > 0 else "quiet"
    )


def edit_names(comparison: Comparison, ids: Sequence[int]) -> str:
    """Return a name for edits that are blamed together: their tables' rows, or their numbers."""
    edits = [each for each in comparison.edits if each.id in ids]
    rows = [each.row.row if each.row else "" for each in edits]
    if all(rows) and len(rows) > 4:
        return f"{len(rows):,} rows of {name_list(sorted({each.name for each in edits}), 24)}"
    if all(rows):
        return " + ".join(rows) or "interaction"
    if len(comparison.edits) > MOST_NUMBERED_EDITS:
        return name_list([each.title for each in edits], 24)
    return f"{'edits' if len(ids) > 1 else 'edit'} {'+'.join(map(str, ids))}"
