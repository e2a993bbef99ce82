"""Names the places of random draws in declarations that have no name, such as hooks and `setup`.

A draw's place is hashed into its key, so it should survive edits elsewhere. In a rule it is the
rule's name and a count. But several hooks may share a title, so a count would shift when one is
added. A draw there is instead named by its *purpose*: the field, var or record that it leads to
changing.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import TEXT
from rulesim.language.syntax.linker import is_repeatable
from rulesim.language.syntax.nodes import Node, children, walk


def name_draw_places(routines: Iterable[t.Routine]) -> None:
    """Add to each place its purpose, and its number among those that are otherwise the same."""
    ranks: Counter[str] = Counter()
    for routine in routines:
        if is_repeatable(routine.title):
            clauses = [each for each in children(routine) if not isinstance(each, t.Statement)]
            placed = [
                *(
                    pair
                    for each in clauses
                    for pair in _within(each, _purpose([*routine.body, each]))
                ),
                *_in_block(routine.body),
            ]
            # A weight occurs twice in the tree, and `dict` drops the repeat.
            for node, purpose in dict(placed).items():
                if place := getattr(node, "place", ""):
                    # The places of these nodes already name their record or field.
                    names_purpose = isinstance(node, t.Creation | t.Raise | t.Give)
                    place = place if names_purpose else f"{place} for {purpose}"
                    ranks[place] += 1
                    vars(node)["place"] = f"{place}/{ranks[place]}"


def _in_block(body: list[t.Statement], held: str = "") -> Iterator[tuple[Node, str]]:
    """Yield the nodes of each statement that draws, with their purposes.

    A wait's purpose is the resource that is `held` around it, or else what changes after it.
    """
    for rank, statement in enumerate(body):
        if any(getattr(node, "place", "") for node in walk(statement)):
            later = body[rank + 1 :]
            if isinstance(statement, t.Using):
                purpose = f"using {_without_locals(statement.resource)}"
            elif isinstance(statement, t.Wait):
                purpose = f"wait {held or _purpose([statement, *later])}"
            else:
                purpose = _purpose([statement, *_using(statement, later)])
            yield from _within(statement, purpose)


def _without_locals(resource: t.Expr) -> str:
    """Return a resource's text with `_` for each local, so that renaming one changes no draw."""
    held = (each for node in walk(resource) for each in vars(node).values())
    names = {each.name for each in held if isinstance(each, t.Local)}
    text = resource.span.brief
    return re.sub(r"(?<![.\w])\w+", lambda word: "_" if word[0] in names else word[0], text)


def _using(statement: t.Statement, later: list[t.Statement]) -> Iterator[t.Statement]:
    """Yield the later statements that use a `let`'s value, directly or through another `let`."""
    fed = {statement.local} if isinstance(statement, t.Let) else set()
    for each in later if fed else ():
        if any(isinstance(node, t.LocalRead) and node.local in fed for node in walk(each)):
            fed |= {each.local} if isinstance(each, t.Let) else set()
            yield each


def _within(node: Node, purpose: str) -> Iterator[tuple[Node, str]]:
    """Yield a node and all inside it, with their purposes. A field's value is for that field."""
    yield node, purpose
    if isinstance(node, t.Creation):
        for name, value in zip(node.names, node.values, strict=True):
            yield from _within(value, f"{node.record}.{name}")
        return
    for child in children(node):
        if not isinstance(child, t.Statement):
            yield from _within(child, purpose)
    statements = [child for child in children(node) if isinstance(child, t.Statement)]
    yield from _in_block(statements, purpose if isinstance(node, t.Using) else "")


def _purpose(code: list[Node]) -> str:
    """Return the name of the first thing that some code changes.

    A var is often only a tally, so fields and records come first.
    """
    nodes = [node for each in code for node in walk(each)]
    targets = (node.root for node in nodes if isinstance(node, t.Assign))
    named = chain(
        filter(None, map(_change, nodes)),
        (each.variable.name for each in targets if isinstance(each, t.GlobalRead)),
        # Where nothing changes: the text that it logs, or the first global that it reads.
        (node.value for node in nodes if isinstance(node, t.Constant) and node.type is TEXT),
        (node.variable.name for node in nodes if isinstance(node, t.GlobalRead)),
    )
    return str(next(named, ""))


def _change(node: Node) -> str:
    """Return the name of the field or record that a node changes, or ""."""
    match node:
        case t.Assign(root=t.FieldRead(field=field)) | t.Give(target=t.FieldRead(field=field)):
            return field.name
        case t.Creation():
            return node.record.name
        case t.Evaluate(value=t.Call(function=function)):
            return function.title
        case t.Destroy() | t.Detach():
            return type(node).__name__
    return ""
