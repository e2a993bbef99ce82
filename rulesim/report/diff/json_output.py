"""Gives a diff as JSON, in the form that `docs/diff.md` describes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rulesim.report.diff.rankings import in_ranked_order
from rulesim.report.diff.summary import checkpoint_notes, length_alert
from rulesim.report.formatting import JSON_FORMAT
from rulesim.report.params import draws_json
from rulesim.runtime.values import jsonable
from rulesim.study.across.agreement import Agreement
from rulesim.study.across.study import DiffResult
from rulesim.study.diff.comparison import Comparison
from rulesim.study.diff.target_changes import TargetChange
from rulesim.study.stats.effects import Effect
from rulesim.study.stats.estimates import Estimate
from rulesim.study.stats.targets import Judged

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
    "shape",
    "missing_differs",
    "moved",
    "could_miss",
    "effect_low",
    "effect_high",
]


def _effect_json(effect: Effect) -> dict[str, Any]:
    return (
        {key: getattr(effect, key) for key in _EFFECT_KEYS}
        | {
            "rough": effect.rough or None,
            "reached_before": effect.old and effect.old.reached,
            "reached_after": effect.new and effect.new.reached,
        }
        | _counts_json(effect)
    )


def _counts_json(effect: Effect) -> dict[str, Any]:
    """Return how many values a pooled metric had on each side. Other metrics have no such keys."""
    before, after = (side and side.values for side in (effect.old, effect.new))
    if before is None and after is None:
        return {}
    return {
        "values": before if after is None else after,
        "values_before": before,
        "values_after": after,
    }


def _target_json(target: TargetChange) -> dict[str, Any]:
    before = target.before and target.before.json()
    after = target.after or Judged(target.target, Estimate(), "unclear")
    keys = ("value", "low", "high", "verdict", "missing", "reached")
    return after.json() | {
        "before": before and {key: before[key] for key in keys},
        "edit": target.outcome,
    }


def _seeds_json(comparison: Comparison) -> dict[str, Any]:
    return {
        "format": JSON_FORMAT,
        "seeds": len(comparison.seeds),
        "first_seed": comparison.seeds[0],
        "stopped": comparison.stopped,
    } | draws_json(comparison.draws)


def _findings_json(comparison: Comparison) -> dict[str, Any]:
    return {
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
            | ({"row": edit.row.row or None, "cells": edit.row.cells} if edit.row else {})
            | ({"followed": edit.row.followed} if edit.row and edit.row.followed else {})
            for edit in comparison.edits
        ],
        "metrics": list(map(_effect_json, comparison.effects)),
        "targets": list(map(_target_json, comparison.targets)),
        "gates_failed": comparison.gates_failed,
        "blind_spots": comparison.blind_spots,
    } | ({"past_notes": checkpoint_notes(comparison)} if comparison.after.request.past else {})


def _agreement_json(agreement: Agreement) -> dict[str, Any]:
    return ({"variant": agreement.variant} if agreement.variant else {}) | {
        "name": agreement.metric,
        "verdict": agreement.verdict,
        "gap": agreement.gap and asdict(agreement.gap),
    }


def diff_json(found: DiffResult, explains: Mapping[str, str | None] = {}) -> dict[str, Any]:
    """Return the JSON of a diff. `explains` has each point's command that looks closer."""
    by_point = {
        point: _comparisons_json(comparisons, explains.get(point))
        | {"alerts": [*length_alert(comparisons), *found.deadlock_alerts[point]]}
        for point, comparisons in found.by_point.items()
    }
    if not found.is_across:
        return by_point[""]
    points = [{"name": point} | each for point, each in by_point.items()]
    return _seeds_json(found.first[0]) | {
        "seeds": found.most_seeds,
        "stopped": found.stopped,
        "across": [{key: each[key] for key in each if key != "format"} for each in points],
        "agreement": {
            "verdict": found.agreement,
            "metrics": list(map(_agreement_json, found.agreements)),
        },
        "gates_failed": found.gates_failed,
        "alerts": next((each["alerts"] for each in points if each["alerts"]), []),
    }


def _comparisons_json(comparisons: Sequence[Comparison], explain: str | None) -> dict[str, Any]:
    """Return the JSON of one comparison, or of many variants."""
    if (comparison := comparisons[0]).name:
        variants = [
            {"name": each.name} | _findings_json(each) for each in in_ranked_order(comparisons)
        ]
        return _seeds_json(comparison) | {"variants": variants}
    found = comparison.divergence
    return {
        **_seeds_json(comparison),
        **_findings_json(comparison),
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
