"""Judges the gates of `--fail-on`. A gate names an outcome that makes a diff exit with 1.

A gate passes only on evidence that its outcome did not happen. One that cannot be judged fails too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

from rulesim.diagnostics import counted
from rulesim.study.diff.target_changes import TargetChange
from rulesim.study.stats.effects import Effect, Shape
from rulesim.study.stats.verdicts import ChangeVerdict, GateVerdict, gate_verdict

SHAPES = get_args(Shape)
OUTCOMES = ("change", *get_args(ChangeVerdict), *SHAPES)
# The gate that fails a diff which breaks a target.
TARGETS = "targets"
# By the sign test, fewer seeds than this cannot show any change at 5%.
_LEAST_SEEDS = 6


@dataclass(frozen=True)
class Gate:
    """Some measures, by their labels, and one of `OUTCOMES` that none of them may have."""

    written: str
    labels: frozenset[str]
    outcome: str
    # Whether the metric was named, or the gate is for all.
    is_named: bool
    # Whether only the second version's scenario has it, so that it may come with a new metric.
    is_new: bool = False

    @property
    def outcomes(self) -> set[str]:
        """The verdicts and shapes that fail it."""
        return {"higher", "lower", *SHAPES} if self.outcome == "change" else {self.outcome}


class GateResult(NamedTuple):
    """A verdict, with its reason. For a gate that passed, that is a warning or is empty."""

    verdict: GateVerdict
    reason: str


def _result(subject: str, happened: str = "", doubt: str = "", warning: str = "") -> GateResult:
    """Return the result of a gate, given what happened, or what keeps it from being judged."""
    verdict = gate_verdict(has_happened=bool(happened), is_ruled_out=not doubt)
    gates = f"the gate on {subject}" if subject else "the gates"
    unjudged = doubt and f"{gates} could not be judged: {doubt}"
    return GateResult(verdict, happened or unjudged or warning)


def judge_gates(
    gates: Sequence[Gate], effects: Sequence[Effect], is_fixed: bool
) -> Iterator[GateResult]:
    """Yield a result for each measure that has gates, and for each gate with nothing to judge.

    With `is_fixed`, the user chose the count of seeds, and so accepts an `unclear` verdict.
    """
    by_label: dict[str, list[Gate]] = {}
    has_values = {e.name for e in effects if e.values or e.verdict != "identical"}
    for gate in gates:
        for label in gate.labels:
            by_label.setdefault(label, []).append(gate)
        if has_values.isdisjoint(gate.labels):
            yield _result(f"`{gate.written}`", doubt="no run has a value for it")
    may_be_renamed = any(effect.verdict == "removed" for effect in effects)
    # An edit that is too small for the `dt` fails once, as a blind spot, and not for each metric.
    for effect in (
        e for e in effects if e.name in by_label and (e.differing or not e.is_swallowed)
    ):
        yield _judge_effect(effect, by_label[effect.name], is_fixed, may_be_renamed)


def _judge_effect(
    effect: Effect, gates: list[Gate], is_fixed: bool, may_be_renamed: bool
) -> GateResult:
    """Return the result of all the gates on one measure."""
    name, outcomes = effect.name, set[str]().union(*(gate.outcomes for gate in gates))
    if not effect.missing_differs and (found := outcomes & {effect.verdict, effect.shape}):
        return _result(name, f"{name} is {' and '.join(sorted(found, key=SHAPES.__contains__))}")
    if outcomes <= {"added", "removed"}:
        return _result(name)
    named = [gate for gate in gates if gate.is_named]
    if effect.verdict == "added":
        if (may_be_renamed and named) or not all(gate.is_new for gate in named):
            return _result(name, doubt="that metric is new")
        warning = f"{name} is new, so its gate applies from the next diff on"
        return _result(name, warning=warning if named else "")
    if effect.lacks_statistic and effect.statistic.kind == "mean" and not named:
        # Its median and the share of runs that reach it stand in for it.
        return _result(name)
    doubt = _why_unjudged(effect)
    if doubt or effect.verdict == "identical":
        return _result(name, doubt=doubt)
    needs_verdict, needs_shape = outcomes - {*SHAPES}, outcomes & {*SHAPES}
    if needs_verdict and effect.verdict == "unclear":
        unknown = "its change"
    elif needs_shape and not effect.is_shape_known:
        unknown = "the change in its standard deviation"
    else:
        return _result(name)
    if is_fixed:
        return _result(name, warning=f"{name} passes its gate, but {unknown} is unclear")
    return _result(name, doubt=f"{unknown} is still unclear; raise `--max-seeds` or its `--margin`")


def _why_unjudged(effect: Effect) -> str:
    """Return why an effect is no evidence either way, whatever the count of seeds; or ""."""
    if effect.verdict == "removed":
        return "that metric was removed or renamed"
    if effect.verdict != "unclear":
        return ""
    if effect.missing_differs or not effect.values:
        if effect.is_pooled:
            return f"it has no values {'after' if effect.lost else 'before'} the edit"
        runs = counted(effect.missing_after, "run")
        return f"it has no value in {runs} after the edit, and in {effect.missing_before:,} before"
    if effect.lacks_statistic:
        return (
            "it is `never` in too many runs; put the gate on a lower percentile, or on the share "
            "of runs that reach it"
        )
    if effect.low is None or effect.high is None:
        needs = f", which needs {effect.seeds_needed:,} seeds" if effect.seeds_needed else ""
        return f"it has no interval{needs}"
    return "there are too few seeds to show a change" if effect.values < _LEAST_SEEDS else ""


def judge_targets_gate(targets: Sequence[TargetChange]) -> Iterator[GateResult]:
    """Yield a result for each target. It passes if it holds now, or is known not to be broken."""
    for each in targets:
        name, after = f"the target {each.target.name}", each.after
        if each.is_harmless:
            yield _result(name)
        elif after is None:
            yield _result(name, doubt="its metric was removed or renamed")
        elif after.verdict == "missed" or each.outcome == "broke":
            yield _result(name, f"{name} is no longer in {each.target.written}")
        else:
            yield _result(name, doubt=f"it is unclear whether it is in {each.target.written}")


def judge_blind_spots(blind_spots: Sequence[str]) -> Iterator[GateResult]:
    """Yield a failure for each thing that the diff could not compare."""
    return (_result("", doubt=each) for each in blind_spots)
