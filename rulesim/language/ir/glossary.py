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


# The names that the checker handles itself, and so have no entry in `builtins/`. Under each
# topic, a signature maps to its description.
_SPECIAL_FORMS = {
    "Queries": {
        "count(x in SOURCE where …) -> int": "The number of items.",
        "any(x in SOURCE where …) -> bool": "Whether the condition holds for at least one item.",
        "all(x in SOURCE where …) -> bool": "Whether the condition holds for every item.",
        "pick(x in SOURCE where … weight …)": (
            "A random item, or `none` if there are no items. Items of weight 0 are left out."
        ),
        "first(x in SOURCE where … by keys)": (
            "The first item, or `none`. Without `by`, entities are ordered oldest first."
        ),
        "last(x in SOURCE where … by keys)": "The last item, or `none`.",
        "sum(value for x in SOURCE where …)": "The sum of numbers or vecs.",
        "mean(value for x in SOURCE where …)": "The mean, or `none` if there are no values.",
        "sd(value for x in SOURCE where …)": (
            "The sample standard deviation, or `none` if there are fewer than two values."
        ),
        "quantile(value for x in SOURCE, 90%)": (
            "The quantile, interpolated between the two nearest values, or `none`."
        ),
        "median(value for x in SOURCE where …)": "The median, or `none` if there are no values.",
        "lowest(value for x in SOURCE where …)": (
            "The item with the smallest value, or `none`. Ties are broken at random."
        ),
        "highest(value for x in SOURCE where …)": (
            "The item with the largest value, or `none`. Ties are broken at random."
        ),
    },
    "Players": {
        "choose(value for x in SOURCE where …, optional = false)": (
            "The item that a player chooses. With no playouts, it acts like `highest` or `pick`."
        ),
    },
    "Lists": {
        "pop(list, index)": (
            "Removes and returns the item at `index` (by default the last item), or `none`."
        ),
        "shuffled(x in SOURCE where … weight …)": (
            "A list of the items, in random order. Items of weight 0 are left out."
        ),
        "sample(x in SOURCE where … weight …, n)": (
            "A list of `n` random items, chosen without replacement. Items of weight 0 are left "
            "out."
        ),
    },
    "Sources": {
        "near(Kind, reach, at = place)": "The other entities within the distance `reach`.",
        "here(Kind, at = place)": "The other entities in the same cell.",
        "around(Kind, reach, at = place)": (
            "The other entities at most `reach` cells away in each direction."
        ),
        "beside(Kind, at = place)": (
            "The other entities in the cells that share a side with this cell."
        ),
        "attached(entity, Behavior)": (
            "The entity's behaviors of that type, in the order in which they were attached."
        ),
        "range(start, stop)": (
            "The ints from `start` (by default 0) up to, but not including, `stop`."
        ),
    },
    "Links": {
        "links(Link, at = entity, incoming = false)": "An entity's links, oldest first.",
        "linked(Link, at = entity, incoming = false)": (
            "The entities at the other ends of an entity's links, oldest link first."
        ),
        "other_end(link, at = entity)": (
            "The far end of a link in a loop over `links`. Elsewhere, the end that is not `self`."
        ),
        "link_to(other, Link, at = entity) -> Link?": "The oldest link to `other`, or `none`.",
    },
    "Space": {
        "cell: Cell": "The cell that this entity is in.",
        "cell_at(place) -> Cell?": (
            "The cell at a place, or `none` if the place is outside the space. In a space that "
            "wraps, the place is wrapped first."
        ),
        "vacant(Kind) -> Cell?": "A random cell that contains no entity of that kind, or `none`.",
        "next_step(goal, through = open, cost = slowness) -> Cell?": (
            "The next cell on a shortest path to `goal`, or `none` if there is no path."
        ),
        "path_length(goal, through = open, cost = slowness)": (
            "The number of steps on a shortest path to `goal`, or its total `cost`. It is `none` "
            "if there is no path."
        ),
    },
    "Entities and time": {
        "exists(value) -> bool": "Whether the value is not `none` and has not been destroyed.",
        "has(entity, Behavior) -> bool": (
            "Whether the entity (by default `self`) has that behavior."
        ),
        "tick: int": "The number of the current tick. It is 0 during `setup`.",
        "dt: float": "The length of a tick, in seconds.",
        "now: float": (
            "The time since `setup`, in seconds. In the hook of a delayed event, it is that "
            "event's exact time."
        ),
        "again(timer, duration)": (
            "Restarts a timer. If it ran out during this tick, the duration counts from that "
            "moment."
        ),
        "elapsed: float": (
            "In a rule with `every`, the time in seconds since the rule was last due."
        ),
    },
    "Maths": {"pi: float": "The constant π, about 3.14159."},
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
