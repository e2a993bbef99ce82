"""Reports a secret that is read before a `choose`, and *held* across it outside any local.

A playout continues from the middle of that code, so no `guess` could replace such a value. It may
be an earlier operand, the items that a loop has yet to reach, or the order of a rule's turns.
"""

from collections.abc import Iterator
from functools import cache

from rulesim.diagnostics import Code
from rulesim.language.check.context import input_error
from rulesim.language.check.secrets.flow import SecretFlow
from rulesim.language.check.secrets.reach import reached, reaches_choice
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Player
from rulesim.language.syntax.nodes import Node, children

# Each is a message and its help.
_OPERAND = (
    "this secret is computed before the `choose` in the same expression, so the player would "
    "know it",
    "put the `choose` first, in a line of its own such as `let choice = choose(…)`",
)
_LOOP = (
    "a player that chooses inside this loop would know the loop's remaining items",
    "if the player may know them, put the list in a local first; otherwise keep it in a var that "
    "`guess` assigns, and take one at a time with `while let x = pop(…)`",
)
_TURNS = (
    "a player that chooses inside this rule would know the order of the remaining turns",
    "sort by a field that the player `sees`; the order of ties is already hidden",
)


def check_held_values(model: CheckedModel, player: Player) -> None:
    """Raise for the first value that is held across a choice, and is a secret to this player."""
    flow = SecretFlow(model, player.guessed, choices_are_secret=False, own=player.seen_on_self)
    for value, (message, help) in _held_values(model):
        if flow.is_secret(value):
            related = [(player.span, "it is a secret to this player")]
            raise input_error(Code.PEEKING, message, value.span, related=related, help=help)


def _held_values(model: CheckedModel) -> Iterator[tuple[Node, tuple[str, str]]]:
    """Yield each value that is held across a choice, with its error's message and help."""

    @cache
    def chooses(node: Node) -> bool:
        return reaches_choice(model, [node])

    for rule in model.rules:
        if rule.order and reaches_choice(model, rule.body, with_sent=True):
            yield from ((key, _TURNS) for key in rule.order)
    routines = (*model.setups, *model.rules, *model.hooks)
    for node, _ in reached(model, [part for each in routines for part in children(each)]):
        if isinstance(node, t.For) and any(map(chooses, node.body)):
            sorted_by = [*node.order, node.loop.where] if node.order else []
            yield from ((each, _LOOP) for each in (node.loop.source, *sorted_by) if each)
        operands = _operands(node)
        for rank, operand in enumerate(operands[:-1]):
            if any(map(chooses, operands[rank + 1 :])):
                yield operand, _OPERAND


def _operands(node: Node) -> list[Node]:
    """Return the values that a node computes in turn, and then uses together."""
    match node:
        case t.Assign(target=target):
            # The old value is read last, but which item or entity it is comes first.
            places: list[Node] = []
            while isinstance(target, t.Index | t.Part):
                places += [target.index] if isinstance(target, t.Index) else []
                target = target.owner
            return [*children(target), *reversed(places), node.value]
        case t.Unwrap():
            return [node.value, node.then]
        case t.If() | t.While() | t.For() | t.Branch() | t.Conditional() | t.Choose() | t.Using():
            return []
        case t.Binary(op="and" | "or"):
            return []
    return children(node)
