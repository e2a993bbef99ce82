"""Finds a model's *waits*: the durations and times that take effect only at a tick.

They are what a timer is set to, the interval of `every`, and what `now` is compared with. A diff
samples their values, to notice an edit that is lost because both values round to the same tick.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel, Rule
from rulesim.language.ir.parts import leaves
from rulesim.language.syntax.nodes import Node, children, walk


class Rounding(Enum):
    """How a wait is rounded to ticks."""

    # It ends in the first tick that reaches it, or the first that passes it.
    REACHED = auto()
    PASSED = auto()
    # Its remainder is carried over, but it ends at most once a tick.
    CARRIED = auto()


class Wait(NamedTuple):
    """An expression whose value is a wait, with its number among the model's waits."""

    number: int
    # The title of the declaration that contains it.
    owner: str
    rounding: Rounding


def waits_of(model: CheckedModel) -> dict[t.Expr, Wait]:
    """Return the waits of everything that can change a run, in the order of the source."""
    found: list[tuple[str, t.Expr, Rounding]] = []
    routines = (*model.rules, *model.hooks, *model.setups, *model.functions.values(), *model.stops)
    for routine in routines:
        if isinstance(routine, Rule) and routine.every:
            found.append((routine.title, routine.every, Rounding.CARRIED))
        found += [(routine.title, *each) for root in children(routine) for each in _within(root)]
    defaults = {name: each.value for name, each in model.vars.items()}
    for record in (*model.kinds, *model.behaviors):
        defaults |= {f"{record}.{name}": each.default for name, each in record.fields.items()}
    found += [(name, *each) for name, root in defaults.items() if root for each in _within(root)]
    # Kinds that share a component share its defaults.
    distinct = {expr: (owner, rounding) for owner, expr, rounding in found}
    return {expr: Wait(number, *each) for number, (expr, each) in enumerate(distinct.items())}


def _within(root: Node) -> Iterator[tuple[t.Expr, Rounding]]:
    for node in walk(root):
        match node:
            case t.Convert() if (
                types.TIMER in leaves(node.type) and node.value.type in types.NUMBERS
            ):
                yield node.value, Rounding.REACHED
            case t.Assign(target=t.Expr(type=types.TIMER)) if node.op != "=":
                yield node.value, Rounding.CARRIED if node.op == "again" else Rounding.REACHED
            case t.Binary(op="<" | ">=" | ">" | "<=") if _is_elapsed_time(node.left):
                yield node.right, Rounding.REACHED if node.op in ("<", ">=") else Rounding.PASSED
            case t.Binary(op="<" | ">=" | ">" | "<=") if _is_elapsed_time(node.right):
                yield node.left, Rounding.REACHED if node.op in (">", "<=") else Rounding.PASSED


def _is_elapsed_time(expr: t.Expr) -> bool:
    """Return whether an expression is `now`, or `now` minus some earlier time."""
    if isinstance(expr, t.Binary) and expr.op == "-":
        expr = expr.left
    return isinstance(expr, t.Clock) and expr.name == "now"
