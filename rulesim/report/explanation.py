"""Reports of `explain`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from rulesim.diagnostics import counted
from rulesim.report.terminal import line, show, table, text
from rulesim.runtime.values import EntityId, jsonable
from rulesim.study.explain.explainer import Lifetime
from rulesim.study.explain.lines import Node

_LISTED = 20


def node_json(node: Node) -> dict[str, Any]:
    span = node.span
    place = {"rule": node.routine.label} if node.routine else {}
    where = {"file": span.source.path.name, "line": span.line, "code": span.brief} if span else {}
    when = {
        key: value
        for key, value in (("tick", node.tick), ("actor", jsonable(node.actor)))
        if value is not None
    }
    children = {"children": list(map(node_json, node.children))} if node.children else {}
    return {
        "what": node.what,
        "text": node.text,
        **jsonable(node.facts),
        **when,
        **place,
        **where,
        **children,
    }


def lifetime_json(life: Lifetime) -> dict[str, Any]:
    return {**jsonable(life.entity), "born": life.born, "died": life.died}


def _origin(node: Node, subject: EntityId | None) -> str:
    if not (node.routine and node.span):
        return "the scenario" if node.what in ("birth", "attach", "write", "link") else ""
    whose = f" of {node.actor}" if node.actor and node.actor != subject else ""
    return f"{node.routine.title}{whose}, {node.span.place}"


def show_life(entity: EntityId, life: Sequence[Node], seed: int, tick: int | None) -> None:
    show(
        line((str(entity), "bold"), f"  number {entity.id}" * bool(entity.name), f"  seed {seed}"),
        "",
    )
    rows = table("tick", "what happened", right=(0,))
    for node in life:
        rows.add_row(
            text(f"{node.tick:,}", "dim"), line(node.text, (f"  {_origin(node, entity)}", "dim"))
        )
    show(
        rows
        if life
        else text(f"  Nothing happened to it{'' if tick is None else f' in tick {tick:,}'}."),
        "",
    )
    show(text("Add `--field NAME --tick N` to see how a value came about.", "dim"))


def _branches(nodes: Sequence[Node], margin: str, subject: EntityId | None) -> Iterator[Text]:
    for node in nodes:
        is_last = node is nodes[-1]
        inner = margin + ("   " if is_last else "│  ")
        when = f"tick {node.tick:,}: " if node.tick is not None else ""
        style = "" if node.what == "input" else "bold"
        yield line(
            (margin + ("└─ " if is_last else "├─ "), "dim"),
            (when + node.text, style),
            (f"  {_origin(node, subject)}".rstrip(), "dim"),
        )
        if node.span and node.children:
            yield line((f"{inner}│  ", "dim"), (node.span.brief, "cyan"))
        yield from _branches(node.children, inner, subject)


def show_value(root: Node, subject: EntityId | None) -> None:
    show(text(root.text, "bold"), *_branches(root.children, "", subject))


def show_lifetimes(lives: Sequence[Lifetime], everything: bool) -> None:
    """A spread of them, from the first born to the last."""
    step = 1 if everything else -(-len(lives) // _LISTED) or 1
    rows = table("entity", "kind", "name", "born at tick", "gone at tick", right=(0, 3, 4))
    for life in lives[::step]:
        entity = life.entity
        ticks = f"{life.born:,}", "" if life.died is None else f"{life.died:,}"
        rows.add_row(
            text(str(entity.id), "bold"),
            text(entity.kind),
            text(entity.name or ""),
            *map(text, ticks),
        )
    some = (
        f"{len(lives[::step])} of {len(lives):,} are shown; `--all` shows all. " if step > 1 else ""
    )
    if lives:
        show(
            rows,
            "",
            text(f"{some}Give `--entity` a number or a name to see that one's life.", "dim"),
        )
    else:
        show(text("None is born in this run."))


def show_kinds(lives: Sequence[Lifetime]) -> None:
    rows = table("kind", "born", "named", right=(1,))
    for kind, count in Counter(life.entity.kind for life in lives).items():
        names = [
            life.entity.name for life in lives if life.entity.kind == kind and life.entity.name
        ]
        more = f" and {counted(len(names) - 8, 'other')}" if len(names) > 8 else ""
        rows.add_row(text(kind, "bold"), text(f"{count:,}"), text(", ".join(names[:8]) + more))
    show(
        rows,
        "",
        text("Give `--entity` a kind to list some, or a name or number to see one's life.", "dim"),
    )
