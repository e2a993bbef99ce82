"""Finds the waits of saved processes in rules that may have been edited since.

A wait has no name, so it is known by its *context* in an outline: the blocks that it stands in, and
the lines that can run before and after it. Waits whose contexts are unchanged are paired first,
wherever they have moved, and then those where only numbers have changed. Of the rest, two are
paired if each fits the other best by every measure.

A process that went on in the wrong code would give a wrong answer, and nobody would know. So where
the evidence points two ways, or code has been both moved and edited, a wait is not found.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from rulesim.runtime.snapshots.outlines import FORK, Line

# Beyond this many pairs of edited waits times their lines, comparing them would take too long.
_MOST_WORK = 20_000_000
Lines = tuple[Line, ...]
Pairs = dict[int, int]
Contexts = dict[int, "_Context"]


class _Context(NamedTuple):
    """A wait's surroundings, without the other hooks, or the other branches of its `if`s."""

    # The blocks and the calls that it stands in, outermost first, and then its own line.
    path: Lines
    before: Lines
    after: Lines

    @property
    def keys(self) -> tuple[tuple[str, ...], ...]:
        return tuple(map(_keys, self))

    @property
    def texts(self) -> list[str]:
        """The texts of all its lines, in no order of theirs."""
        return sorted(each.text for each in (*self.before, self.path[-1], *self.after))

    @property
    def statements(self) -> set[str]:
        """The keys of its lines, but for the waits and its path."""
        return {e.key for e in self.before + self.after if not e.form} - {*_keys(self.path)}


class _Fit(NamedTuple):
    """How alike two contexts are, by their keys and by their texts. More is better."""

    # Less one for each line of a path that the other lacks.
    path_keys: int
    path_texts: int
    # How many lines before and after the wait match, in order.
    keys: int
    texts: int

    def beats(self, other: "_Fit") -> bool:
        """Return whether it is better by some measure, and worse by none."""
        return self != other and all(map(operator.ge, self, other))


@lru_cache(maxsize=16)
def matching_waits(old_lines: Lines, new_lines: Lines) -> Pairs:
    """Return, for the index of each old wait that is found, its index among the new lines."""
    if old_lines == new_lines:
        return {index: index for index, line in enumerate(old_lines) if line.form}
    old, new = _contexts(old_lines), _contexts(new_lines)
    places = defaultdict[_Context, list[int]](list)
    for index, context in new.items():
        places[context].append(index)
    pairs = {i: places[context].pop(0) for i, context in old.items() if places[context]}
    pairs |= _retuned(*_unpaired(old, new, pairs))
    olds, news = _unpaired(old, new, pairs)
    if len(olds) * len(news) * (len(old_lines) + len(new_lines)) > _MOST_WORK:
        return pairs
    added = Counter(_keys(new_lines))
    added.subtract(_keys(old_lines))
    fits = {(i, j): fit for i in olds for j in news if (fit := _fit(old[i], new[j], added))}
    certain = {*pairs}
    while best := _mutual_best(fits):
        pairs |= {i: j for i, j in best.items() if not _has_passed_lines(old[i], new[j])}
        fits = {(i, j): f for (i, j), f in fits.items() if i not in best and j not in best.values()}
    hooks = {i: (_hook_of(old_lines, i), _hook_of(new_lines, j)) for i, j in pairs.items()}

    def is_in_place(i: int) -> bool:
        """Return whether a pair agrees with all the others, in its order and in its hook."""
        return all(
            (i < other) == (pairs[i] < pairs[other])
            and (hooks[i][0] == hooks[other][0]) == (hooks[i][1] == hooks[other][1])
            for other in pairs
        )

    return {i: j for i, j in pairs.items() if i in certain or is_in_place(i)}


def _unpaired(old: Contexts, new: Contexts, pairs: Pairs) -> tuple[Contexts, Contexts]:
    taken = {*pairs.values()}
    return {i: old[i] for i in old if i not in pairs}, {j: new[j] for j in new if j not in taken}


def _retuned(old: Contexts, new: Contexts) -> Pairs:
    """Return the pairs that alone share their keys, unless lines have only changed places."""
    counts = Counter(each.keys for side in (old, new) for each in side.values())
    places = {each.keys: j for j, each in new.items()}
    alike = {i: places[c.keys] for i, c in old.items() if counts[c.keys] == 2 and c.keys in places}
    return {i: j for i, j in alike.items() if old[i].texts != new[j].texts}


def _keys(lines: Iterable[Line]) -> tuple[str, ...]:
    return tuple(line.key for line in lines)


def _texts(lines: Iterable[Line]) -> tuple[str, ...]:
    return tuple(line.text for line in lines)


def _hook_of(lines: Lines, index: int) -> int:
    """Return the index of the heading of the hook or the setup that holds a line."""
    return next((at for at in range(index, 0, -1) if lines[at].depth == 0), 0)


def _contexts(lines: Lines) -> Contexts:
    """Return the context of each wait, by its index."""
    # For each line: the indexes of its ancestors, and its own.
    paths: list[list[int]] = []
    for index, line in enumerate(lines):
        paths.append([*(paths[-1][: line.depth] if paths else ()), index])
    # The index just past each line's last descendant.
    ends = {at: index + 1 for index, path in enumerate(paths) for at in path}
    found = {}
    for index in (index for index, line in enumerate(lines) if line.form):
        path = paths[index]
        forks = [(at, branch) for at, branch in pairwise(path) if lines[at].key == FORK]
        others = {n for at, own in forks for n in (*range(at, own), *range(ends[own], ends[at]))}
        before, after = (
            tuple(lines[at] for at in span if at not in others and lines[at].key != FORK)
            for span in (range(path[0], index), range(index + 1, ends[path[0]]))
        )
        own = tuple(lines[at] for at in path if lines[at].key != FORK)
        found[index] = _Context(own, before, after)
    return found


def _fit(old: _Context, new: _Context, added: Counter[str]) -> _Fit | None:
    """Return how alike two waits are, or None if the new cannot be the old.

    `added` has, for each key, how many more lines have it in the new outline than in the old.
    """
    was, now = Counter(_keys(old.path)), Counter(_keys(new.path))
    left, entered = was - now, now - was
    # A wait cannot leave a line that is still there, or take one that was there already.
    has_jumped = any(added[key] >= 0 for key in left) or any(added[key] <= 0 for key in entered)
    if old.path[-1].form != new.path[-1].form or has_jumped:
        return None
    # Nor is it the same wait if neither its blocks nor any of its statements are.
    if {*left} - {old.path[-1].key} and old.statements and not old.statements & new.statements:
        return None
    path_texts = len({*_texts(old.path)} ^ {*_texts(new.path)})
    keys, texts = (_shared_sides(old, new, by) for by in (_keys, _texts))
    return _Fit(-(left + entered).total(), -path_texts, keys, texts)


def _shared_sides(old: _Context, new: _Context, by: Callable[[Lines], Sequence[str]]) -> int:
    """Return how many lines match in order, before the wait and after it."""
    return _shared(by(old.before), by(new.before)) + _shared(by(old.after), by(new.after))


def _has_passed_lines(old: _Context, new: _Context) -> bool:
    """Return whether a wait has moved past other lines, so that it may be another wait."""
    without_it = _shared(_keys(old.before + old.after), _keys(new.before + new.after))
    return _shared_sides(old, new, _keys) + (old.path[-1].text == new.path[-1].text) < without_it


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the length of the longest common subsequence, by Hyyrö's bit-parallel method."""
    places = defaultdict[str, int](int)
    for index, item in enumerate(first):
        places[item] |= 1 << index
    row = whole = (1 << len(first)) - 1
    for item in second:
        matched = row & places[item]
        row = ((row + matched) | (row - matched)) & whole
    return len(first) - row.bit_count()


def _mutual_best(fits: dict[tuple[int, int], _Fit]) -> Pairs:
    """Return the pairs whose fit beats every other that either of the two has."""
    by_old, by_new = defaultdict[int, list[_Fit]](list), defaultdict[int, list[_Fit]](list)
    for (i, j), fit in fits.items():
        by_old[i].append(fit)
        by_new[j].append(fit)
    return {
        i: j
        for (i, j), fit in fits.items()
        if all(fit is other or fit.beats(other) for other in (*by_old[i], *by_new[j]))
    }
