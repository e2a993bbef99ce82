"""Presents what `explain` found: an entity's life, how a value was computed, or who was born."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from rulesim.diagnostics import counted
from rulesim.report.document import (
    Column,
    Line,
    Paragraph,
    Phrase,
    Section,
    Styled,
    Table,
    quiet,
    strong,
)
from rulesim.runtime.values import EntityId, jsonable
from rulesim.study.explain.explainer import Lifetime
from rulesim.study.explain.lines import Node

_MOST_LIFETIMES, _MOST_NAMES = 20, 8


def node_json(node: Node) -> dict[str, Any]:
    """Return one step of an explanation as JSON, with the steps that led to it."""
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
    """Return the rule and the line that did something, and whose rule it was if another's."""
    if not (node.routine and node.span):
        return "the scenario" if node.what in ("birth", "attach", "write", "link") else ""
    whose = f" of {node.actor}" if node.actor and node.actor != subject else ""
    return f"{node.routine.title}{whose}, {node.span.place}"


def _hint(words: str) -> Section:
    return Section("", [Line(quiet(words))])


def _history_table(lines: Sequence[Node], subject: EntityId | None, title: str) -> Table:
    """Return a row for each line, and below a decision, a row for each of its options."""
    rows: list[list[Phrase]] = []
    times = [node.time for node in lines if node.time is not None]
    is_fine = any(0 < later - earlier < 2 for earlier, later in pairwise(times))
    for node in lines:
        time = "" if node.time is None else _clock_text(node.time, is_fine)
        rows.append([f"{node.tick:,}", time, [node.text, quiet(f"  {_origin(node, subject)}")]])
        for option in node.children:
            branch = quiet("└─ " if option is node.children[-1] else "├─ ")
            rows.append(["", "", [branch, option.text]])
    columns = [Column("tick", "number", "quiet"), Column("time", "number", "quiet"), Column(title)]
    if not times:
        return Table(columns[::2], [row[::2] for row in rows])
    return Table(columns, rows)


def _clock_text(seconds: float, is_fine: bool) -> str:
    """Return a time in a run as `2d 0:05:30`, or if `is_fine`, with its milliseconds."""
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    days, hours = divmod(whole // 3600, 24)
    clock = f"{hours}:{whole // 60 % 60:02}:{whole % 60:02}"
    return (f"{days:,}d " if days else "") + clock + (f".{milliseconds:03}" if is_fine else "")


def step_sections(steps: Sequence[Node], everything: bool) -> list[Section]:
    """Return the steps of the world's own processes, if it has any: all, or the first few."""
    if not steps:
        return []
    shown = steps if everything else steps[:_MOST_LIFETIMES]
    sections = [Section("", [_history_table(shown, None, "the world's processes")])]
    if len(shown) < len(steps):
        words = f"{len(shown)} of {len(steps):,} steps are shown; `--tick N` or `--all` shows more."
        sections.append(_hint(words))
    return sections


def decision_sections(decisions: Sequence[Node]) -> list[Section]:
    """Return the choices of the world's own player, if it made any."""
    return [Section("", [_history_table(decisions, None, "decisions")])] if decisions else []


def life_sections(
    entity: EntityId, life: Sequence[Node], seed: int, tick: int | None
) -> list[Section]:
    """Return what happened to an entity, in its whole life or in one tick."""
    number = f"  number {entity.id}" if entity.name else ""
    table = _history_table(life, entity, "what happened")
    nothing = Paragraph(f"Nothing happened to it{'' if tick is None else f' in tick {tick:,}'}.")
    return [
        Section("", [Line([strong(str(entity)), number, f"  seed {seed}"])]),
        Section("", [table if life else nothing]),
        _hint("Add `--field NAME --tick N` to see how a value was computed."),
    ]


def value_sections(root: Node, subject: EntityId | None) -> list[Section]:
    """Return how a value was computed, as a tree of its writes and of their inputs."""
    return [Section("", [Line(strong(root.text)), *_branches(root.children, "", subject)])]


def _branches(nodes: Sequence[Node], margin: str, subject: EntityId | None) -> Iterator[Line]:
    for node in nodes:
        is_last = node is nodes[-1]
        inner = margin + ("   " if is_last else "│  ")
        when = f"tick {node.tick:,}: " if node.tick is not None else ""
        branch = quiet(margin + ("└─ " if is_last else "├─ "))
        step = Styled(when + node.text, "plain" if node.what == "input" else "strong")
        yield Line([branch, step, quiet(f"  {_origin(node, subject)}".rstrip())])
        if node.span and node.children:
            yield Line([quiet(f"{inner}│  "), Styled(node.span.brief, "accent")])
        yield from _branches(node.children, inner, subject)


def lifetime_sections(lives: Sequence[Lifetime], everything: bool) -> list[Section]:
    """Return when entities were born and died: all of them, or an even sample."""
    if not lives:
        return [Section("", [Line("No entity of this kind exists in this run.")])]
    step = 1 if everything else -(-len(lives) // _MOST_LIFETIMES)
    columns = [
        Column("entity", "number", "strong"),
        Column("kind", "name"),
        Column("name", "name"),
        Column("born at tick", "number"),
        Column("destroyed at tick", "number"),
    ]
    rows = [
        [
            str(life.entity.id),
            life.entity.kind,
            life.entity.name or "",
            f"{life.born:,}",
            "" if life.died is None else f"{life.died:,}",
        ]
        for life in lives[::step]
    ]
    some = f"{len(rows)} of {len(lives):,} are shown; `--all` shows all. " if step > 1 else ""
    return [
        Section("", [Table(columns, rows)]),
        _hint(f"{some}Add `--entity NUMBER` to see the history of one of them."),
    ]


def kind_sections(lives: Sequence[Lifetime]) -> list[Section]:
    """Return how many of each kind were born, and the first of their names."""
    entities, rows = [life.entity for life in lives], []
    for kind, count in Counter(entity.kind for entity in entities).items():
        names = [entity.name for entity in entities if entity.kind == kind and entity.name]
        others = len(names) - _MOST_NAMES
        more = f" and {counted(others, 'other')}" if others > 0 else ""
        rows.append([kind, f"{count:,}", ", ".join(names[:_MOST_NAMES]) + more])
    columns = [Column("kind", "name", "strong"), Column("born", "number"), Column("names")]
    return [
        Section("", [Table(columns, rows)]),
        _hint("Add `--entity KIND` to list entities, or `--entity NAME` to see one's history."),
    ]
