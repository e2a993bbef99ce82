"""What a trace holds, as the lines of an explanation."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from rulesim.compiler.lower.builder import ENGINE
from rulesim.diagnostics import Span
from rulesim.language.ir.nodes import Routine
from rulesim.language.ir.tables import Cell
from rulesim.language.ir.types import Behavior, Record
from rulesim.runtime.values import EntityId, text_of
from rulesim.study.trace import DEEPEST, Happening, Input, Statement

_MOST_ALIKE = 5


@dataclass
class Node:
    """One line of an explanation. `facts` say the same for programs."""

    what: str
    text: str
    facts: dict[str, Any] = field(default_factory=dict)
    routine: Routine | None = None
    span: Span | None = None
    tick: int | None = None
    actor: EntityId | None = None
    children: list["Node"] = field(default_factory=list)


def is_idle(happening: Happening) -> bool:
    return happening.site.what == "write" and bool(happening.values[0] == happening.values[1])


def _made_fields(happening: Happening) -> dict[str, Any]:
    record: Record = happening.site.detail
    prefix = f"{record}." if isinstance(record, Behavior) else ""
    return {
        prefix + name: value for name, value in zip(record.fields, happening.values, strict=True)
    }


def sets(happening: Happening, name: str) -> bool:
    if happening.site.what == "write":
        return happening.field == name
    return happening.site.what in ("birth", "attach") and name in _made_fields(happening)


def value_after(happening: Happening, name: str) -> Any:
    return happening.values[1] if happening.site.what == "write" else _made_fields(happening)[name]


def starts_anew(happening: Happening, name: str) -> bool:
    if happening.site.what != "write":
        return True
    target, _, value = happening.site.span.text.partition("=")
    is_whole = target.strip().endswith(name.rpartition(".")[2])
    return (
        happening.site.detail[2] == "="
        and is_whole
        and not re.search(rf"\b{re.escape(name.rpartition('.')[2])}\b", value)
    )


def _creation(record: Record, values: list[Any]) -> tuple[str, dict[str, Any]]:
    fields = dict(zip(record.fields, values, strict=True))
    # Folded fields are told by their gifts.
    shown = [
        f"{name} = {text_of(value)}"
        for name, value in fields.items()
        if not record.fields[name].fold
    ]
    return f"{record}({', '.join(shown)})" if shown else record.name, fields


def _change_text(name: str, before: Any, after: Any) -> str:
    """Of a table for an enum, only the items that changed."""
    if isinstance(before, dict) and before != after:
        changed = (key for key in before if before[key] != after[key])
        return ", ".join(_change_text(f"{name}[{key}]", before[key], after[key]) for key in changed)
    return f"{name} {text_of(before)} → {text_of(after)}"


def line_of(happening: Happening) -> Node:
    site, values = happening.site, happening.values
    facts: dict[str, Any] = {}
    if site.what == "write":
        text = _change_text(happening.field, *values[:2])
        facts = {"field": happening.field, "before": values[0], "after": values[1]}
    elif site.what == "death":
        text = "destroyed"
    elif site.what in ("link", "unlink"):
        (link, incoming), (made, other) = site.detail, values
        way = "with" if not link.is_one_way else "from" if incoming else "to"
        text = f"{'gains' if site.what == 'link' else 'loses'} {made}, {way} {other}"
        facts = {"name": link.name, "link": made, "other": other}
    elif site.what == "detach":
        text, facts = f"loses {site.detail}", {"name": site.detail.name}
    else:
        made, fields = _creation(site.detail, values)
        text = f"{ {'birth': 'born as', 'attach': 'gains', 'hear': 'hears'}[site.what] } {made}"
        facts = {"name": site.detail.name, "fields": fields}
    node = Node(site.what, text, facts, tick=happening.tick, actor=happening.actor)
    if site.what not in ("hear", "detach") and site.routine is not ENGINE:
        node.routine, node.span = (
            happening.cause.routine if happening.cause else site.routine,
            site.span,
        )
    return node


def _cell_line(cell: Cell, part: str, value: Any) -> Node:
    column, place = cell.column, cell.place(part)
    row, written = column.table.values[cell.row], column.cells[cell.row]
    written = written[part] if part else written
    text = f"{row}: {column.title}{f'[{part}]' * bool(part)}, at {place.place}"
    if written != value:
        text += f", was set in place of {text_of(written)}"
    facts = {"table": column.table.name, "row": row, "column": column.title, "place": place.place}
    return Node("cell", text, facts, span=place)


class Tree:
    """Each statement is opened once, where it is first met."""

    def __init__(self) -> None:
        self.opened: set[Statement] = set()

    def happening(self, happening: Happening, name: str) -> Node:
        node = line_of(happening)
        if happening.site.what != "write":
            node.text = f"{name} starts at {text_of(value_after(happening, name))}"
        if happening.cause:
            node.children = self._causes(happening.cause, 1, is_root=True)
        if happening.site.what != "write":
            # Of all that went into a birth, only what was given for this field matters.
            given = re.search(
                rf"\b{re.escape(name.rpartition('.')[2])}\s*=(?!=)(.*?)(,\s*\w+\s*=[^=]|$)",
                happening.site.span.brief,
            )
            node.children = [
                c
                for c in node.children
                if c.what != "input" or (given and c.facts["name"] in given[1])
            ]
        return node

    def _causes(self, statement: Statement, depth: int, is_root: bool = False) -> list[Node]:
        if statement in self.opened or depth > DEEPEST:
            return []
        self.opened.add(statement)
        inputs = {each.span.brief: each for each in statement.inputs}
        nodes = [self._input(each, depth) for each in inputs.values()]
        if statement.earlier:
            nodes.append(self._statement(statement.earlier, depth))
        if is_root and statement.heard:
            nodes.append(self._statement(statement.heard, depth))
        return nodes

    def _input(self, read: Input, depth: int) -> Node:
        node = Node(
            "input",
            f"{read.span.brief} = {text_of(read.value)}",
            {"name": read.span.brief, "value": read.value},
        )
        if read.cell:
            node.children = [_cell_line(*read.cell, read.value)]
            return node
        sources = [self._statement(source, depth + 1) for source in read.sources]
        if len(sources) == 1 and sources[0].what == "let":
            # A local or a call says no more than the line that gave it its value.
            (only,) = sources
            if only.children:
                node.routine, node.span, node.children = only.routine, only.span, only.children
        else:
            node.children = sources
        return node

    def _statement(self, statement: Statement, depth: int) -> Node:
        site, values = statement.site, statement.values
        what, facts = site.what, {}
        if what in ("send", "raise"):
            made, fields = _creation(site.detail, values)
            text, facts = (
                f"because of {made}, {'sent' if what == 'send' else 'raised'}",
                {"name": site.detail.name, "fields": fields},
            )
            if statement.delay:
                facts["after"] = statement.delay.values[0]
                text += f" in tick {statement.tick:,} to come after {text_of(facts['after'])}s"
        elif what == "give":
            total = (
                values[2][values[3]] if values[3:] and isinstance(values[2], dict) else values[2]
            )
            target = f"{site.detail.name}[{values[3]}]" if values[3:] else site.detail.name
            text = f"gives {text_of(values[1])} to {target}, making {text_of(total)}"
            behavior = statement.routine.behavior
            facts = {
                "field": target,
                "value": values[1],
                "total": total,
                "behavior": behavior and behavior.name,
            }
        else:
            what, text, facts = "let", f"it was {text_of(values[0])}", {"value": values[0]}
        children = self._causes(statement, depth + 1, is_root=what in ("send", "raise"))
        return Node(
            what,
            text,
            facts,
            statement.routine,
            site.span,
            actor=statement.actor,
            children=children,
        )


def collapsed(life: list[Node]) -> list[Node]:
    """What happens again and again at an even pace, such as a step in every tick, is told once."""
    runs: dict[object, list[Node]] = {}
    run_of: dict[int, list[Node]] = {}
    for node in life:
        key = node.span, node.what if node.what == "write" else node.text
        ticks = [each.tick or 0 for each in (*runs.get(key, [])[-2:], node)]
        if not (
            len(ticks) == 2
            or (
                ticks[2:]
                and ticks[2] - ticks[1] <= max(ticks[1] - ticks[0], 1) <= ticks[2] - ticks[1] + 1
            )
        ):
            runs[key] = []
        runs[key].append(node)
        run_of[id(node)] = runs[key]
    lines = []
    for node in life:
        run = run_of[id(node)]
        if len(run) <= _MOST_ALIKE:
            lines.append(node)
        elif node is run[0]:
            ending = (
                f", ending at {text_of(run[-1].facts['after'])}" if node.what == "write" else ""
            )
            again = f", and {len(run) - 1:,} more times until tick {run[-1].tick:,}{ending}"
            lines.append(replace(node, text=node.text + again))
    return lines
