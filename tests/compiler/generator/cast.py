"""Chooses the types of entity in one program, and the part that each plays."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EntityType:
    name: str
    # The kinds that a value of this type can be. Only the component has others than itself.
    kinds: frozenset[str]
    has_position: bool

    def is_a(self, other):
        return self == other or (other.name == "Thing" and self.kinds <= other.kinds)

    @property
    def is_mortal(self):
        return "Cell" not in self.kinds

    @property
    def is_movable(self):
        return self.has_position and self.is_mortal


class Cast:
    """The kinds `Ant` and `Bee`, `Cell`, the link `Bond` and the component `Thing`; or only some.

    A small cast makes it likely that one statement changes what another reads.
    """

    def __init__(self, random, subject):
        self.random = random
        self.has_space = subject == "cells" or self._chance(0.85)
        self.edges = random.choice(["wrap", "bounded", "open"])
        self.is_hex = self._chance(0.2)
        self.types = {}
        self._add("Ant", self.has_space)
        if self._chance(0.7 if subject == "component" else 0.3):
            self._add("Bee", self.has_space and self._chance(0.9))
        if subject == "cells" or (self.has_space and self._chance(0.4)):
            self._add("Cell", True)
        if subject == "link" or self._chance(0.35):
            self._add("Bond", self.has_space and self._chance(0.2))
        if subject == "component" or self._chance(0.3):
            members = [each for each in self.types.values() if self._chance(0.7)]
            members = members or [self.types["Ant"]]
            kinds = frozenset(each.name for each in members)
            self.types["Thing"] = EntityType("Thing", kinds, all(m.is_movable for m in members))
        self.ends = self._ends() if "Bond" in self.types else ()
        self.is_one_way = len(set(self.ends)) == 2 or self._chance(0.4)
        # Who carries behaviors, who hears events, and whom fields refer to.
        self.host = self.any_type()
        self.lead = self.host if subject == "behavior" else self.subject_of(subject)
        self.hearer, self.peer = (self.usual_type() for _ in range(2))
        # A kind that holds the host's behaviors dormant, for others to inherit.
        others = [kind for kind in self.kinds if not kind.is_a(self.host)]
        self.carrier = random.choice(others) if others and self._chance(0.5) else None

    def _chance(self, share):
        return self.random.random() < share

    def _add(self, name, has_position):
        self.types[name] = EntityType(name, frozenset([name]), has_position)

    def _ends(self):
        options = [each for each in self.types.values() if "Bond" not in each.kinds]
        # As the checker does, take a component that only one kind has for that kind.
        options = [each for each in options if each.name != "Thing" or len(each.kinds) > 1]
        source = self.random.choice(options)
        return source, source if self._chance(0.7) else self.random.choice(options)

    def can_hold_behaviors(self, type):
        return type.is_a(self.host) or type == self.carrier

    def any_type(self):
        return self.random.choice(list(self.types.values()))

    def usual_type(self):
        """Most often the subject of the program's first rule."""
        return self.lead if self.lead and self._chance(0.5) else self.any_type()

    def subject_of(self, subject):
        """The type of that sort; None for the world, or where the cast has none."""
        names = {"kind": "Ant", "component": "Thing", "cells": "Cell", "link": "Bond"}
        return self.types.get(names.get(subject))

    def traits(self, type):
        """The keys of the lists in `SOURCES` and `OPTIONAL_ENTITIES` that serve this type."""
        holds = {
            "any": True,
            "placed": type.has_position,
            "peer": type == self.peer,
            "cell": type.name == "Cell",
            "link": type.name == "Bond",
            "end": type in self.ends,
        }
        return [trait for trait in holds if holds[trait]]

    @property
    def kinds(self):
        """Those that can be spawned with no fields given."""
        return [self.types[name] for name in ("Ant", "Bee") if name in self.types]
