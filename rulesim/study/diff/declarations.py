"""Matches the declarations of a diff's two sides, and describes how a matched pair differs.

Declarations are compared by `shape`, which is a syntax tree without its places in the source. So a
change of comments or layout is no difference.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

from rulesim.diagnostics import Span
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.linker import (
    REPEATABLE,
    Key,
    key_of,
    renamed,
)
from rulesim.scenario.scenario import Scenario

_CHANGES_SHOWN = 2
# The most characters of a node that a summary shows.
_LONGEST_TEXT = 48
# A node of up to this many characters is shown whole, as context for the part of it that changed.
_CONTEXT = 32

Declarations = dict[Key, s.Declaration]
# A node before and after. One that was added or removed has None on the other side.
Pair = tuple[s.Node | None, s.Node | None]


def matched_declarations(before: Scenario, after: Scenario) -> tuple[Declarations, Declarations]:
    """Return each side's declarations, keyed so that those which correspond have the same key.

    Setups, stops and hooks have no names of their own, and the linker numbers them by position.
    Here they are numbered again by content, so that adding one does not seem to edit the later
    ones.
    """
    sides = before.model.declarations, after.model.declarations
    # The old and the new declarations that share each name, but for its number.
    families: dict[str, tuple[list[s.Declaration], list[s.Declaration]]] = {}
    for index, side in enumerate(sides):
        for (word, name), declaration in side.items():
            if word in REPEATABLE:
                families.setdefault(re.sub(r" \d+$", "", name), ([], []))[index].append(declaration)
    renumbered: tuple[dict[s.Declaration, s.Declaration], ...] = {}, {}
    for name, (olds, news) in families.items():
        for number, pair in enumerate(_paired(name, olds, news), 1):
            for renumbering, each in zip(renumbered, pair, strict=True):
                if each:
                    renumbering[each] = renamed(each, f"{name} {number}" if number > 1 else name)
    old, new = (
        [renumbering.get(each, each) for each in side.values()]
        for renumbering, side in zip(renumbered, sides, strict=True)
    )
    return {key_of(each): each for each in old}, {key_of(each): each for each in new}


def _paired(
    name: str, olds: list[s.Declaration], news: list[s.Declaration]
) -> Iterator[tuple[s.Declaration | None, s.Declaration | None]]:
    """Pair the old and new declarations of one name, with None for one that has no partner.

    One that has only moved is paired with itself. One that was edited is paired by its position.
    """
    old_shapes, new_shapes = (
        [s.shape(renamed(each, name)) for each in side] for side in (olds, news)
    )
    blocks = SequenceMatcher(None, old_shapes, new_shapes, autojunk=False).get_opcodes()
    edited = [block for block in blocks if block[0] != "equal"]
    unmatched, moved = [at for *_, j, j_end in edited for at in range(j, j_end)], {}
    for old in (at for _, i, i_end, *_ in edited for at in range(i, i_end)):
        if (
            new := next((at for at in unmatched if new_shapes[at] == old_shapes[old]), None)
        ) is not None:
            moved[old] = new
            unmatched.remove(new)
    for _, i, i_end, j, j_end in blocks:
        yield from ((olds[at], news[moved[at]]) for at in range(i, i_end) if at in moved)
        yield from zip_longest(
            (olds[at] for at in range(i, i_end) if at not in moved),
            (news[at] for at in range(j, j_end) if at not in moved.values()),
        )


def _differences(old: s.Node, new: s.Node) -> Iterator[Pair]:
    """Yield the smallest pairs of nodes that differ, or a short node around them for context."""
    if s.shape(old) == s.shape(new):
        return
    found: list[Pair] = []
    is_comparable = type(old) is type(new)
    for (name, a), b in (
        zip(vars(old).items(), vars(new).values(), strict=False) if is_comparable else ()
    ):
        if name in ("span", "doc", "override") or s.shape(a) == s.shape(b):
            continue
        if isinstance(a, s.Node) and isinstance(b, s.Node):
            found += _differences(a, b)
        elif isinstance(a or b, list):
            found += _list_differences(a or [], b or [])
        elif isinstance(a or b, s.Node):
            found.append((a, b))
        else:
            is_comparable = False
    texts = old.span.text, new.span.text
    # An excerpt shows only a first line, which would hide an edit in a short block.
    is_brief = all(len(text) <= _CONTEXT and "\n" not in text.strip() for text in texts)
    is_brief &= not isinstance(new, s.Declaration)
    yield from [(old, new)] if is_brief or not is_comparable else found


def _list_differences(olds: list[s.Node], news: list[s.Node]) -> Iterator[Pair]:
    """Align two lists of nodes, and yield their differences."""
    matcher = SequenceMatcher(
        None, list(map(s.shape, olds)), list(map(s.shape, news)), autojunk=False
    )
    for _, i, i_end, j, j_end in matcher.get_opcodes():
        if i_end - i == j_end - j:
            for old, new in zip(olds[i:i_end], news[j:j_end], strict=True):
                yield from _differences(old, new)
        else:
            yield from ((old, None) for old in olds[i:i_end])
            yield from ((None, new) for new in news[j:j_end])


def _excerpt(node: s.Node) -> str:
    """Return the start of a node's first line, without any comment."""
    first, _, more = node.span.text.partition("\n")
    text = re.sub(r'\s*#[^"]*$', "", " ".join(first.split()))
    if len(text) > _LONGEST_TEXT:
        return text[: _LONGEST_TEXT - 1] + "…"
    return f"{text} …" if more.strip() else text


def describe_changes(old: s.Declaration, new: s.Declaration) -> list[str]:
    """Return a line for each of the first few differences, such as `x + 1 → x + 2`."""
    found = list(_differences(old, new))
    lines = [
        f"{_excerpt(a)} → {_excerpt(b)}"
        if a and b
        else f"{'+' if b else '-'} {_excerpt(b or a or new)}"
        for a, b in found
    ]
    if len(lines) > _CHANGES_SHOWN:
        return [
            *lines[: _CHANGES_SHOWN - 1],
            f"{lines[_CHANGES_SHOWN - 1]}, and {len(lines) - _CHANGES_SHOWN} more",
        ]
    return lines


def first_change(old: s.Declaration, new: s.Declaration) -> Span:
    """Return the place of the first difference in the new declaration, or else of its name."""
    return next((b.span for _, b in _differences(old, new) if b), new.name.span)
