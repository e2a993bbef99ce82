"""Finds the waits of a saved process in rules that may have been edited since.

A wait has no name, and its duration is the likeliest thing to be edited. So the old and the new
*outline*, a line for each statement, are aligned as a text diff would: in order, and so that the
most lines match. A wait also matches one of the same form that is written differently. It counts
as found only if every best alignment puts it in the same place.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from rulesim.runtime.arrays import Array

# What a match scores: of two equal lines, of two waits of one form, and of two equal waits.
_LINE, _FORM, _WAIT = 2, 2, 3
# Longer outlines are not aligned, since that would take too much memory.
_MOST_PAIRS = 25_000_000
# A line's text, and the form of its wait, or "" if it is another statement.
Line = tuple[str, str]


def lines_of(outline: Sequence[str], forms: Mapping[int, str]) -> list[Line]:
    """Return the lines of an outline, given the form of each wait by its index."""
    return [(text, forms.get(index, "")) for index, text in enumerate(outline)]


def matching_lines(old: list[Line], new: list[Line]) -> dict[int, int]:
    """Return, for the index of each old wait that is found, its index among the new lines."""
    waits = [index for index, (_, form) in enumerate(old) if form]
    if old == new:
        return {index: index for index in waits}
    if not new or len(old) * len(new) > _MOST_PAIRS:
        return {}
    scores = np.array([[_score(a, b) for b in new] for a in old], np.int32).reshape(len(old), -1)
    before, after = _best_totals(scores), _best_totals(scores[::-1, ::-1])[::-1, ::-1]
    best, found = after[0, 0], {}
    for index in waits:
        totals = before[index, :-1] + scores[index] + after[index + 1, 1:]
        places = np.flatnonzero((totals == best) & (scores[index] > 0))
        may_be_gone = (before[index] + after[index + 1]).max() == best
        if len(places) == 1 and not may_be_gone:
            found[index] = int(places[0])
    return found


def _score(old: Line, new: Line) -> int:
    if old[1] != new[1]:
        return 0
    return (_WAIT if old == new else _FORM) if old[1] else _LINE * (old == new)


def _best_totals(scores: Array) -> Array:
    """Return the best score of an alignment of the first i old lines with the first j new ones."""
    totals = np.zeros((scores.shape[0] + 1, scores.shape[1] + 1), np.int32)
    for row, own in enumerate(scores):
        totals[row + 1, 1:] = np.maximum.accumulate(
            np.maximum(totals[row, :-1] + own, totals[row, 1:])
        )
    return totals
