"""Describes each built-in name for users: in an editor's hover text, and in `docs/functions.md`.

`GLOSSARY` maps a name to its entry. It covers the functions of `builtins/`, and the queries,
sources and other names that the checker handles itself.
"""

from dataclasses import dataclass

from rulesim.language.ir.builtins import BUILTINS
from rulesim.language.ir.nodes import Builtin
from rulesim.language.ir.types import VEC


@dataclass
class GlossaryEntry:
    """The documentation of one name: its heading in the manual, its signatures and what it does."""

    topic: str
    forms: list[str]
    doc: str


# The names that the checker handles itself, and that so have no entry in `builtins/`. Under each
# topic, a signature maps to its description.
_SPECIAL_FORMS = {
    "Queries": {
        "count(x in SOURCE where …) -> int": "How many.",
        "any(x in SOURCE where …) -> bool": "Whether the condition holds for some.",
        "all(x in SOURCE where …) -> bool": "Whether the condition holds for each.",
        "pick(x in SOURCE where … weight …)": "One at random, or `none`.",
        "first(x in SOURCE where … by keys)": "The first, or `none`. Entities go oldest first.",
        "last(x in SOURCE where … by keys)": "The last in that order, or `none`.",
        "sum(value for x in SOURCE where …)": "The total of numbers or vecs.",
        "mean(value for x in SOURCE where …)": "Their mean, or `none`.",
        "sd(value for x in SOURCE where …)": "Their sample standard deviation; `none` below two.",
        "quantile(value for x in SOURCE, 90%)": "Interpolates between the two nearest values.",
        "median(value for x in SOURCE where …)": "The middle value, or `none`.",
        "lowest(value for x in SOURCE where …)": "The item with the least value, or `none`.",
        "highest(value for x in SOURCE where …)": "The item with the greatest value, or `none`.",
    },
    "Players": {
        "choose(value for x in SOURCE where …, optional = false)": (
            "The item that a player takes: with no playouts, as `highest` or `pick` would."
        ),
    },
    "Lists": {
        "pop(list, index)": "Takes out that item, or else the last, and gives it or `none`.",
        "shuffled(x in SOURCE where … weight …)": "A list of them all, in a random order.",
        "sample(x in SOURCE where … weight …, n)": "A list of `n` at random, with no repeats.",
    },
    "Sources": {
        "near(Kind, reach, at = place)": "The others at that distance or less, each once.",
        "here(Kind, at = place)": "The others in this cell.",
        "around(Kind, reach, at = place)": "The others within that many cells either way.",
        "beside(Kind, at = place)": "The others in the cells that share a side.",
        "attached(entity, Behavior)": "Those behaviors of an entity, in the order attached.",
        "range(start, stop)": "The ints from `start`, or from 0, up to before `stop`.",
    },
    "Links": {
        "links(Link, at = entity, incoming = false)": "An entity's links, oldest first.",
        "linked(Link, at = entity, incoming = false)": "Those at the other ends, in that order.",
        "other_end(link, at = entity)": "In a loop over `links`, the far end; else, not `self`.",
        "link_to(other, Link, at = entity) -> Link?": "The oldest link to that one, or `none`.",
    },
    "Space": {
        "cell: Cell": "The cell underfoot.",
        "cell_at(place) -> Cell?": "The cell there, or `none` outside the space.",
        "vacant(Kind) -> Cell?": "A random cell that holds none of that kind.",
        "next_step(goal, through = open, cost = slowness) -> Cell?": "The next on the way.",
        "path_length(goal, through = open, cost = slowness)": "The steps or their cost, or `none`.",
    },
    "Entities and time": {
        "exists(value) -> bool": "Whether it is neither `none` nor gone.",
        "has(entity, Behavior) -> bool": "Whether it carries one. With no entity, this one.",
        "tick: int": "The number of this tick. `setup` is 0.",
        "dt: float": "The seconds in a tick.",
        "now: float": "The seconds since `setup`. For an event that has waited, its exact time.",
        "again(timer, duration)": "Sets it, from when it ran out if that was in this tick.",
        "elapsed: float": "In a rule with `every`: the seconds since it was last due.",
    },
    "Maths": {"pi: float": "Half a turn, in radians."},
}


def _topic(builtin: Builtin) -> str:
    """Return the heading under which the manual lists a built-in function."""
    if builtin.draws:
        return "Chance"
    if builtin.uses_space:
        return "Space"
    return "Vecs" if VEC in builtin.parameters.values() else "Maths"


def _entry(overloads: list[Builtin]) -> GlossaryEntry:
    """Return the one entry that covers all the overloads of a built-in function."""
    doc = next((each.doc for each in overloads if each.doc), "")
    return GlossaryEntry(_topic(overloads[0]), [each.signature for each in overloads], doc)


def _name_in(form: str) -> str:
    """Return the name with which a signature starts: `pop` for `pop(…)`, `dt` for `dt: float`."""
    return form.replace(":", "(").partition("(")[0]


GLOSSARY = {
    _name_in(form): GlossaryEntry(topic, [form], doc)
    for topic, forms in _SPECIAL_FORMS.items()
    for form, doc in forms.items()
} | {name: _entry(overloads) for name, overloads in BUILTINS.items()}
