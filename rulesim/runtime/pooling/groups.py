"""Names the groups of a pooled metric, and reads those names.

Kernels know a group by a *word* for each index and key: an enum's index, 0 or 1, an int, or a named
entity's rank among those that the scenario names. Users know it as `duo[ant,fly]`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, permutations, product

from rulesim.attached_cache import AttachedCache
from rulesim.language.ir.model import GroupKey
from rulesim.language.ir.types import BOOL, Entity, Enum
from rulesim.runtime.results import MISSING, index_names
from rulesim.scenario.scenario import Scenario

# A group's words.
Group = tuple[int, ...]
_INT = re.compile(r"-?[0-9]{1,19}")


@dataclass(eq=False)
class Groups:
    """The names of one pooled metric's groups, under one scenario."""

    # For each key, the name of each word. It is None for an int, which is its own name.
    labels: list[Sequence[str] | None]
    # The positions of each set of keys that are the same list. Their words always rise.
    unordered: list[list[int]]
    # Whether each value counts in one group only, so that all of them together make a whole.
    has_whole: bool = True
    # For a key that has fewer words than names, as an index over one kind does: those words.
    only: dict[int, list[int]] = field(default_factory=dict)

    @cached_property
    def _words(self) -> list[dict[str, int]]:
        return [
            {self.name(position, MISSING): MISSING} | {n: w for w, n in enumerate(names or ())}
            for position, names in enumerate(self.labels)
        ]

    @property
    def are_pairs(self) -> bool:
        """Whether its only keys are one list, twice."""
        return len(self.labels) == 2 and bool(self.unordered)

    def name(self, position: int, word: int) -> str:
        """Return the name of a word, for the key at that position."""
        names = self.labels[position]
        if word == MISSING:
            # A table may have a row of that name.
            return "(none)" if names and "none" in names else "none"
        return str(word) if names is None else names[word]

    def names(self, group: Sequence[int]) -> list[str]:
        return [self.name(position, word) for position, word in enumerate(group)]

    def text(self, group: Sequence[int]) -> str:
        """Return what stands between a group's brackets: `ant,fly`."""
        return ",".join(self.names(group))

    def label(self, metric: str, group: Sequence[int]) -> str:
        """Return a group's whole name, `duo[ant,fly]`; or with no keys, the metric's own."""
        return f"{metric}[{self.text(group)}]" if group else metric

    def spellings(self, group: Sequence[int]) -> Iterator[str]:
        """Yield a group's text with the items of its unordered keys in every order."""
        for orders in product(*map(permutations, self.unordered)):
            words = list(group)
            for positions, order in zip(self.unordered, orders, strict=True):
                for position, other in zip(positions, order, strict=True):
                    words[position] = group[other]
            yield self.text(words)

    def word_of(self, position: int, name: str) -> int | None:
        """Return the word that has a name, for the key at that position; or None."""
        if self.labels[position] is None and _INT.fullmatch(name):
            return int(name)
        return self._words[position].get(name)

    def find(self, text: str) -> Group | None:
        """Return the group that a text names, or None if there can be no such group."""
        if (words := self._read(text, 0)) is None:
            return None
        for positions in self.unordered:
            items = sorted({words[each] for each in positions})
            if len(items) < len(positions):
                return None
            for position, word in zip(positions, items, strict=True):
                words[position] = word
        return tuple(words)

    def may_have(self, text: str) -> bool:
        """Return whether a text names a group that can occur, or with "", the whole."""
        return self.find(text) is not None if text else self.has_whole

    def possible(self) -> Iterator[Group]:
        """Yield each group that its names allow. With an int among the keys, there are none."""
        words = (self.only.get(at, range(len(names or ()))) for at, names in enumerate(self.labels))
        pairs = [pair for positions in self.unordered for pair in pairwise(positions)]
        return (group for group in product(*words) if all(group[a] < group[b] for a, b in pairs))

    def may_match(self, pattern: str) -> bool:
        """Return whether a text holds a `*`, and its other parts can be parts of a group's name."""
        if "*" not in pattern:
            return False
        whole_parts = [part.strip() for part in pattern.split(",") if "*" not in part]
        has_commas = any("," in name for names in self.labels for name in names or ())
        positions = range(len(self.labels))
        are_known = (any(self.word_of(at, p) is not None for at in positions) for p in whole_parts)
        return has_commas or (pattern.count(",") < len(positions) and all(are_known))

    def _read(self, text: str, position: int) -> list[int] | None:
        """Return the words of the keys from this position on. A row's name may hold commas."""
        if position >= len(self.labels) - 1:
            word = self.word_of(position, text.strip()) if self.labels else None
            return None if word is None else [word]
        for comma in re.finditer(",", text):
            word = self.word_of(position, text[: comma.start()].strip())
            if word is not None and (rest := self._read(text[comma.end() :], position + 1)):
                return [word, *rest]
        return None


_GROUPS = AttachedCache[Scenario, str, Groups]()


def groups_of(scenario: Scenario, pool: str) -> Groups:
    """Return the names of the groups of a scenario's metric, which need not be pooled."""

    def labels(key: GroupKey) -> Sequence[str] | None:
        if isinstance(key.type, Enum):
            return key.type.names
        if isinstance(key.type, Entity):
            return list(scenario.spawns.named)
        return ["false", "true"] if key.type is BOOL else None

    def make() -> Groups:
        for metric in scenario.model.metrics:
            if metric.name == pool:
                names = [index_names(scenario, each.type) for each in metric.indexes]
                return Groups([*names], [], has_whole=not names)
        keys, alike = scenario.model.pools[pool].keys, dict[int, list[int]]()
        for position, key in enumerate(keys):
            alike.setdefault(key.first_alike, []).append(position)
        kinds = list(scenario.spawns.named.values())
        only = {
            position: [word for word, kind in enumerate(kinds) if kind.is_a(key.type)]
            for position, key in enumerate(keys)
            if isinstance(key.type, Entity)
        }
        unordered = [each for each in alike.values() if each[1:]]
        return Groups(
            list(map(labels, keys)), unordered, scenario.model.pools[pool].has_whole, only
        )

    return _GROUPS.get(scenario, pool, make)
