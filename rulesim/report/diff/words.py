"""What a diff found, as JSON and as the sentences that the terminal and Markdown share."""

from collections.abc import Sequence
from typing import Any

from rulesim.diagnostics import counted
from rulesim.report.terminal import FORMAT, number
from rulesim.runtime.values import jsonable, text_of
from rulesim.study.diff.blame import Share
from rulesim.study.diff.comparison import Comparison
from rulesim.study.diff.divergence import Divergence
from rulesim.study.diff.replay import EXISTS
from rulesim.study.statistics import Effect

VERDICTS = {"higher": "▲ higher", "lower": "▼ lower", "equivalent": "≈ equivalent"}
_EFFECT_KEYS = [
    "name",
    "before",
    "after",
    "change",
    "low",
    "high",
    "p",
    "verdict",
    "variance_reduction",
    "p_adjusted",
    "differing",
    "missing_before",
    "missing_after",
    "margin",
    "seeds_needed",
]


def comparison_json(comparison: Comparison, explain: str | None = None) -> dict[str, Any]:
    found = comparison.divergence
    return {
        "format": FORMAT,
        "seeds": len(comparison.seeds),
        "first_seed": comparison.seeds[0],
        "identical": comparison.identical,
        "edits": [
            {
                "id": edit.id,
                "kind": edit.kind,
                "name": edit.name,
                "file": edit.span and edit.span.source.path.name,
                "line": edit.span and edit.span.line,
                "summary": "; ".join(edit.summary),
            }
            for edit in comparison.edits
        ],
        "metrics": [
            {key: getattr(effect, key) for key in _EFFECT_KEYS} | {"rough": effect.rough or None}
            for effect in comparison.effects
        ],
        "first_divergence": found
        and {
            "seed": found.seed,
            "tick": found.tick,
            "rule": found.routine.label,
            "during": found.step.label,
            "file": found.span and found.span.source.path.name,
            "line": found.span and found.span.line,
            "kind": found.entity and found.entity.kind,
            "entity": found.entity and found.entity.id,
            "field": found.field,
            "before": jsonable(found.before),
            "after": jsonable(found.after),
            "explain": explain,
        },
        "blame": [
            {
                "metric": share.metric,
                "edit": min(share.edits, default=None),
                "edits": share.edits,
                "change": share.change,
                "low": share.low,
                "high": share.high,
                "seeds": share.seeds,
            }
            for share in comparison.blame or []
        ],
    }


def interval(effect: Effect) -> str:
    if effect.low is None or effect.high is None:
        return "-"
    return (
        f"{number(effect.low, signed=True)} … "
        f"{number(effect.high, signed=True)}{' *' if effect.rough else ''}"
    )


def saving(effect: Effect) -> str:
    ratio = effect.variance_reduction
    return (
        ""
        if ratio is None
        else f"{ratio:.1f}×"
        if ratio < 100
        else f"{number(float(round(ratio)))}×"
        if ratio < 1e6
        else "all"
    )


def changed(comparison: Comparison) -> list[Effect]:
    return [effect for effect in comparison.effects if effect.verdict != "identical"]


def remarks(comparison: Comparison) -> list[str]:
    """What the table of effects leaves out."""
    effects, seeds, lines = changed(comparison), len(comparison.seeds), []
    if same := len(comparison.effects) - len(effects):
        subject = (
            "all metrics are"
            if not effects and same > 1
            else f"{counted(same, 'metric')} {'is' if same == 1 else 'are'}"
        )
        # The rule of three: what is never seen in n trials has a chance below 3/n, at 95%.
        doubt = (
            f"up to 3 in {seeds} other seeds could still differ"
            if seeds > 3
            else "so few seeds rule out little"
        )
        lines.append(f"{subject} identical in every run; {doubt}")
    if not comparison.effects:
        lines.append("this model has no metrics to compare")
    for reason in dict.fromkeys(effect.rough for effect in effects if effect.rough):
        lines.append(
            f"* rough, with {reason}: {_names([e for e in effects if e.rough == reason], effects)}"
        )
    for effect in comparison.effects:
        if effect.missing_before or effect.missing_after:
            lines.append(
                f"{effect.name} has no value in {counted(effect.missing_before, 'run')} "
                f"before and {effect.missing_after:,} after; "
                f"{counted(effect.pairs, 'seed')} can be compared"
            )
    pairs = {effect.name: effect.pairs for effect in effects}
    short = {s.metric: s.seeds for s in comparison.blame or [] if s.seeds < pairs[s.metric]}
    for name, count in short.items():
        lines.append(
            f"the shares of {name} need not add up: only {counted(count, 'seed')} "
            "had a value in every version that `--blame` ran"
        )
    unclear = sorted(
        (e for e in effects if e.verdict == "unclear"), key=lambda e: e.seeds_needed or float("inf")
    )
    if near := [e for e in unclear if (e.low or 0) * (e.high or 0) > 0]:
        lines.append(
            f"the interval of {_names(near, [])} leaves out 0, but that could be chance among "
            "this many metrics, or with so few seeds that differ"
        )
    if hopeful := [
        f"{effect.name} about {effect.seeds_needed:,}" for effect in unclear if effect.seeds_needed
    ]:
        lines.append(f"`--seeds` that would decide what is unclear: {', '.join(hopeful)}")
    if hopeless := [effect for effect in unclear if not effect.seeds_needed and effect.pairs > 1]:
        lines.append(
            f"no change shows in {_names(hopeless, [])}; `--margin` can say that it is small"
        )
    return lines


def _names(some: Sequence[Effect], whole: Sequence[Effect]) -> str:
    return "all" if len(some) == len(whole) > 1 else ", ".join(effect.name for effect in some)


def parting(found: Divergence) -> str:
    """`rule cure, disease.rules:33: Person 57 …`"""
    where = [found.routine.title, *([found.span.place] if found.span else [])]
    if found.step is not found.routine:
        where[0] += f" (during {found.step.title})"
    if not found.field:
        return f"{', '.join(where)}: {found.remark or 'the worlds part here'}"
    if found.field == EXISTS and found.entity:
        what = (
            "is born" if found.earlier is False else "is destroyed" if found.earlier else "exists"
        )
        is_new = found.after != (what == "is destroyed")
        return (
            f"{', '.join(where)}: {found.entity} {what} "
            f"{'now, and not before' if is_new else 'before, and not now'}"
        )
    digits = next((n for n in (6, 10) if text_of(found.before, n) != text_of(found.after, n)), 17)
    before, after = text_of(found.before, digits), text_of(found.after, digits)
    subject = f"{found.entity} `{found.field}`" if found.entity else f"`{found.field}`"
    old = (
        f"stayed {before}"
        if found.earlier is not None and found.earlier == found.before
        else f"became {before}"
    )
    new = (
        f"stays {after}"
        if found.earlier is not None and found.earlier == found.after
        else f"becomes {after}"
    )
    return f"{', '.join(where)}: {subject} {old} before, and {new} now"


def no_parting(comparison: Comparison) -> str:
    if comparison.identical:
        return "nowhere: the two worlds are identical in every run"
    return (
        "the worlds agree in all that they share for as long as both run; they differ in what "
        "is measured, or in when they end"
    )


def share_text(share: Share) -> str:
    spread = (
        f" ± {number(share.high - share.change)}"
        if share.high is not None and share.change is not None and share.high != share.change
        else ""
    )
    return number(share.change, signed=True) + spread


def blame_rows(shares: Sequence[Share]) -> tuple[list[str], dict[str, list[Share]]]:
    """The headings, and the shares of each metric."""
    rows: dict[str, list[Share]] = {}
    for share in shares:
        rows.setdefault(share.metric, []).append(share)
    groups = [share.edits for share in next(iter(rows.values()), [])]
    return [
        f"edit{'s' * (len(ids) > 1)} {'+'.join(map(str, ids))}" if ids else "interaction"
        for ids in groups
    ], rows
