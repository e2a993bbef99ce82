"""Gives every verdict of `diff`, `test`, `sweep` and `tune`, and the exit code that follows.

Each sort of verdict is a closed set of words, with one function that chooses among them from what a
study has found. They fail closed: a passing verdict is given only for positive evidence,
and whatever is not known falls through to one that is not in `PASSING`.
"""

from collections.abc import Iterable
from typing import Literal

Direction = Literal["higher", "lower"]
ChangeVerdict = Literal["identical", "higher", "lower", "equivalent", "unclear", "added", "removed"]
TargetVerdict = Literal["met", "missed", "unclear"]
# A `test` block also gets one of these.
GateVerdict = Literal["passed", "failed", "unjudged"]
SearchVerdict = Literal["met", "best", "nearest", "unconfirmed", "none"]
AgreementVerdict = Literal["agree", "differ", "unclear"]

PASSING = frozenset({"passed", "met", "best"})


def exit_code(verdicts: Iterable[TargetVerdict | GateVerdict | SearchVerdict]) -> int:
    """Return 0 if every verdict is a passing one, and otherwise 1."""
    return 0 if PASSING.issuperset(verdicts) else 1


def change_verdict(
    *,
    sides: tuple[bool, bool],
    is_same: bool,
    is_within_margin: bool,
    direction: Direction | None,
    may_be_hidden: bool,
) -> ChangeVerdict:
    """Return what an edit did to a metric.

    `sides` says whether each version has the metric, and `direction` is that of a significant
    change. `may_be_hidden` says that a change could exist without showing in these values.
    """
    if not all(sides):
        return "removed" if sides[0] else "added"
    if is_same and not may_be_hidden:
        return "identical"
    if is_within_margin and not may_be_hidden:
        return "equivalent"
    return direction or "unclear"


def agreement_verdict(*, outcomes: Iterable[str], has_gap: bool) -> AgreementVerdict:
    """Return whether a diff's verdicts on one metric agree between the values of `--across`.

    `has_gap` says that two values with different verdicts have significantly different changes.
    """
    if has_gap:
        return "differ"
    distinct = set(outcomes)
    return "agree" if len(distinct) == 1 and "unclear" not in distinct else "unclear"


def overall_agreement(verdicts: Iterable[AgreementVerdict]) -> AgreementVerdict:
    """Return whether the verdicts agree on all of several metrics."""
    distinct = set(verdicts)
    if "differ" in distinct:
        return "differ"
    return "agree" if distinct == {"agree"} else "unclear"


def target_verdict(*, is_inside: bool, is_outside: bool, lacks_values: bool) -> TargetVerdict:
    """Return whether a target holds, from where its whole interval lies against its range."""
    if is_outside:
        return "missed"
    return "met" if is_inside and not lacks_values else "unclear"


def gate_verdict(*, has_happened: bool, is_ruled_out: bool) -> GateVerdict:
    """Return whether a gate holds, from the evidence on what it forbids."""
    if has_happened:
        return "failed"
    return "passed" if is_ruled_out else "unjudged"


def search_verdict(
    *, targets: Iterable[TargetVerdict], is_confirmed: bool, has_answer: bool = True
) -> SearchVerdict:
    """Return how a search ended, from the verdicts on the targets at its answer.

    `is_confirmed` says that fresh seeds agree with what the search saw there.
    """
    verdicts = set(targets)
    if not has_answer:
        return "none"
    if not is_confirmed:
        return "unconfirmed"
    if verdicts <= {"met"}:
        return "met" if verdicts else "best"
    return "nearest" if "missed" in verdicts else "unconfirmed"
