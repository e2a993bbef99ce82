"""Turns the happenings and statements of a trace into the lines of an explanation.

A *happening* is something that happened to an entity or a var, such as a write or a birth (see
`study/trace.py`). `line_of` describes one in a single `Node`. `CauseTree` also gives it children,
which tell the values and events that led to it. `report/` prints the nodes.
"""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

from rulesim.compiler.lower.builder import ENGINE
from rulesim.diagnostics import Span, counted
from rulesim.language.ir.declared_tables import Cell
from rulesim.language.ir.nodes import Routine, Using, Wait
from rulesim.language.ir.types import Behavior, Record
from rulesim.runtime.pooling.groups import groups_of
from rulesim.runtime.results import unit_of
from rulesim.runtime.values import EntityId, brief_text_of, duration_text, text_of
from rulesim.scenario.scenario import Scenario
from rulesim.study.trace import DEEPEST, Happening, Input, Statement

_MOST_REPEATS = 5


@dataclass
class Node:
    """One line of an explanation, with the lines that explain it in turn."""

    # The sort of line, such as "write", "birth", "input" or "give".
    what: str
    text: str
    # The same content as `text`, for the JSON output.
    facts: dict[str, Any] = field(default_factory=dict)
    routine: Routine | None = None
    span: Span | None = None
    tick: int | None = None
    actor: EntityId | None = None
    # For a step of a process, its exact time in seconds.
    time: float | None = None
    children: list["Node"] = field(default_factory=list)


def is_no_op(happening: Happening) -> bool:
    """Return whether the happening is a write that left the value as it was."""
    return happening.site.what == "write" and bool(happening.values[0] == happening.values[1])


def _initial_fields(happening: Happening) -> dict[str, Any]:
    """Return the fields that a birth or an attachment began with. A behavior's are `Name.field`."""
    record: Record = happening.site.detail
    prefix = f"{record}." if isinstance(record, Behavior) else ""
    return {
        prefix + name: value for name, value in zip(record.fields, happening.values, strict=True)
    }


def sets_field(happening: Happening, name: str) -> bool:
    """Return whether the happening gives this field a value, by a write or as its first value."""
    if happening.site.what == "write":
        return happening.field == name
    return happening.site.what in ("birth", "attach") and name in _initial_fields(happening)


def value_after(happening: Happening, name: str) -> Any:
    """Return the value that the happening gave this field."""
    return (
        happening.values[1] if happening.site.what == "write" else _initial_fields(happening)[name]
    )


def overwrites(happening: Happening, name: str) -> bool:
    """Return whether the value that the happening gave the field owes nothing to its earlier value.

    That holds for a first value, and for a plain `=` of the whole field whose text does not read
    it.
    """
    if happening.site.what != "write":
        return True
    target, _, value = happening.site.span.text.partition("=")
    bare_name = name.rpartition(".")[2]
    is_whole_field = target.strip().endswith(bare_name)
    reads_field = re.search(rf"\b{re.escape(bare_name)}\b", value)
    return happening.site.detail[2] == "=" and is_whole_field and not reads_field


def _constructor_text(record: Record, values: list[Any]) -> tuple[str, dict[str, Any]]:
    """Return a new entity, behavior or event as `Name(field = value, …)`, and its fields."""
    fields = dict(zip(record.fields, values, strict=True))
    # A folded field is left out here, and explained by the `give` statements that made it.
    shown = [
        f"{name} = {brief_text_of(value)}"
        for name, value in fields.items()
        if not record.fields[name].fold
    ]
    return f"{record}({', '.join(shown)})" if shown else record.name, fields


def _change_text(name: str, before: Any, after: Any) -> str:
    """Return `name before → after`. For a value indexed by an enum, show only what changed."""
    if isinstance(before, dict) and before != after:
        changed = (key for key in before if before[key] != after[key])
        return ", ".join(_change_text(f"{name}[{key}]", before[key], after[key]) for key in changed)
    return f"{name} {brief_text_of(before)} → {brief_text_of(after)}"


def line_of(happening: Happening) -> Node:
    """Return the line that describes a happening, without its causes."""
    site, values = happening.site, happening.values
    facts: dict[str, Any] = {}
    if site.what == "choose":
        return _decision_line(happening)
    if site.what == "step":
        return _step_line(happening)
    if site.what == "write":
        text = _change_text(happening.field, *values[:2])
        facts = {"field": happening.field, "before": values[0], "after": values[1]}
    elif site.what == "death":
        text = "destroyed"
    elif site.what in ("link", "unlink"):
        (link, incoming), (link_entity, other) = site.detail, values
        way = "with" if not link.is_one_way else "from" if incoming else "to"
        text = f"{'gains' if site.what == 'link' else 'loses'} {link_entity}, {way} {other}"
        facts = {"name": link.name, "link": link_entity, "other": other}
    elif site.what == "detach":
        text, facts = f"loses {site.detail}", {"name": site.detail.name}
    else:
        constructor, fields = _constructor_text(site.detail, values)
        verb = {"birth": "born as", "attach": "gains", "hear": "handles"}[site.what]
        text = f"{verb} {constructor}"
        facts = {"name": site.detail.name, "fields": fields}
    node = Node(site.what, text, facts, tick=happening.tick, actor=happening.actor)
    if site.what not in ("hear", "detach") and site.routine is not ENGINE:
        node.routine = happening.cause.routine if happening.cause else site.routine
        node.span = site.span
    return node


def _decision_line(happening: Happening) -> Node:
    """Return the line for a choice. Its children are the options, from the best."""
    site, (chosen, options) = happening.site, happening.values
    playouts = sum(each.playouts for each in options)
    how = f"after {counted(playouts, 'playout')}" if options else "with no search"
    text, facts = f"chooses {brief_text_of(chosen)}, {how}", {"item": chosen, "playouts": playouts}
    node = Node(site.what, text, facts, site.routine, site.span, happening.tick, happening.actor)
    for each in sorted(options, key=lambda o: (o.item != chosen, not o.playouts, -o.value)):
        result = f"{text_of(each.value, 3)} in {counted(each.playouts, 'playout')}"
        text = f"{brief_text_of(each.item)}: {result if each.playouts else 'not tried'}"
        facts = each._asdict() | ({} if each.playouts else {"value": None})
        node.children.append(Node("option", text, facts))
    return node


def _step_line(happening: Happening) -> Node:
    """Return the line for what a process did at a wait, with the exact time."""
    site, (time, resource, *values) = happening.site, happening.values
    verb, point = site.detail
    values = [each for each in values if each is not None]
    wait = point.wait
    subject = resource or (
        wait.resource.span.brief if isinstance(wait, Using) else str(getattr(wait, "event", ""))
    )
    facts: dict[str, Any] = {"step": verb, "time": time} | ({"name": subject} if subject else {})
    if verb == "queues":
        facts["waiting"], facts["capacity"] = values.pop(0), values.pop(0)
    length = duration_text(max(values[0], 0.0)) if values else ""
    facts |= {"seconds": values[0]} if values else {}
    limit = length and f", for {length} at most"
    others = f" with {counted(facts['waiting'], 'other')}" if facts.get("waiting") else ""
    closed = " while its capacity is 0" if facts.get("capacity") == 0 else ""
    text = {
        "sleeps": f"waits {length}",
        "listens": f"waits for {subject}{limit}",
        "wakes": f"gets {subject} after {length}",
        "queues": f"queues for {subject}{others}{closed}{limit}",
        "takes": f"takes {subject} {f'after {length}' if values and values[0] else 'at once'}",
        "gives up": f"gives up on {subject} after {length}",
        "releases": f"releases {subject}",
        "ends": f"is stopped while waiting at `{point.text}`",
    }[verb]
    node = Node("step", text, facts, point.process.routine, site.span)
    node.tick, node.actor, node.time = happening.tick, happening.actor, time
    return node


def pooled_line(happening: Happening, scenario: Scenario) -> Node:
    """Return the line for a value that an event gave to a pooled metric."""
    site, (value, *group) = happening.site, happening.values
    name = groups_of(scenario, site.detail).label(site.detail, group)
    unit = unit_of(scenario, site.detail)
    facts = {"name": name, "value": None if value == math.inf else value}
    is_time = unit not in ("", "%") and value < math.inf
    text = f"gives {text_of(value, unit=unit if is_time else '')} to {name}"
    node = Node(site.what, text, facts, tick=happening.tick, actor=happening.actor)
    node.routine, node.span = site.routine, site.span
    return node


def _cell_line(cell: Cell, part: str, value: Any) -> Node:
    """Return a line for where a table's cell is written, and whether a setting replaced it."""
    column, place = cell.column, cell.place(part)
    row, written = column.table.values[cell.row], column.cells[cell.row]
    written = written[part] if part else written
    title = f"{column.title}[{part}]" if part else column.title
    text = f"{row}: {title}, at {place.place}"
    if written != value:
        text += f", was set in place of {brief_text_of(written)}"
    facts = {"table": column.table.name, "row": row, "column": column.title, "place": place.place}
    return Node("cell", text, facts, span=place)


class CauseTree:
    """A builder of the tree of causes behind a happening.

    Each statement is expanded once, where it is first met.
    """

    def __init__(self) -> None:
        self._expanded: set[Statement] = set()

    def happening(self, happening: Happening, name: str) -> Node:
        """Return the line for a happening that set this field, with its causes as children."""
        node = line_of(happening)
        if happening.site.what != "write":
            node.text = f"{name} starts at {brief_text_of(value_after(happening, name))}"
        if happening.cause:
            node.children = self._causes(happening.cause, 1, is_root=True)
        if happening.site.what != "write":
            # Of all that went into a birth, only what was given for this field matters.
            argument = re.search(
                rf"\b{re.escape(name.rpartition('.')[2])}\s*=(?!=)(.*?)(,\s*\w+\s*=[^=]|$)",
                happening.site.span.brief,
            )
            node.children = [
                child
                for child in node.children
                if child.what != "input" or (argument and child.facts["name"] in argument[1])
            ]
        return node

    def _causes(self, statement: Statement, depth: int, is_root: bool = False) -> list[Node]:
        """Return lines for a statement's inputs, and for the old value of a local that it updates.

        With `is_root`, add the event that triggered its hook.
        """
        if statement in self._expanded or depth > DEEPEST:
            return []
        self._expanded.add(statement)
        inputs = {each.span.brief: each for each in statement.inputs}
        nodes = [self._input(each, depth) for each in inputs.values()]
        if statement.earlier:
            nodes.append(self._statement(statement.earlier, depth))
        if is_root and statement.trigger:
            nodes.append(self._statement(statement.trigger, depth))
        return nodes

    def _input(self, read: Input, depth: int) -> Node:
        """Return the line for a value that was read, with where it came from as its children."""
        node = Node(
            "input",
            f"{read.span.brief} = {brief_text_of(read.value)}",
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
        """Return the line for a statement that sent an event, waited, gave, or set a local."""
        site, values = statement.site, statement.values
        what, facts = site.what, {}
        if what in ("send", "raise"):
            constructor, fields = _constructor_text(site.detail, values)
            text = f"because of {constructor}, {'sent' if what == 'send' else 'raised'}"
            facts = {"name": site.detail.name, "fields": fields}
            if statement.delay:
                facts["after"] = statement.delay.values[0]
                text += (
                    f" in tick {statement.tick:,} with a delay of {brief_text_of(facts['after'])}s"
                )
        elif what == "wait":
            text = f"after `{site.detail.text}`, begun in tick {statement.tick:,}"
            text += (
                f" to last {duration_text(values[0])}" if isinstance(site.detail.wait, Wait) else ""
            )
            facts = {"seconds": values[0]} if values else {}
        elif what == "give":
            _, amount, total, *item = values
            if item and isinstance(total, dict):
                total = total[item[0]]
            target = f"{site.detail.name}[{item[0]}]" if item else site.detail.name
            text = f"gives {brief_text_of(amount)} to {target}, making {brief_text_of(total)}"
            behavior = statement.routine.behavior
            facts = {
                "field": target,
                "value": amount,
                "total": total,
                "behavior": behavior and behavior.name,
            }
        else:
            what, text, facts = "let", f"it was {brief_text_of(values[0])}", {"value": values[0]}
        children = self._causes(statement, depth + 1, is_root=what in ("send", "raise", "wait"))
        return Node(
            what,
            text,
            facts,
            statement.routine,
            site.span,
            actor=statement.actor,
            children=children,
        )


def _keeps_pace(run: list[Node], node: Node) -> bool:
    """Return whether a line continues a run of similar lines at the run's interval.

    It may also come one tick sooner.
    """
    if len(run) < 2:
        return bool(run)
    first, second, third = (each.tick or 0 for each in (*run[-2:], node))
    return third - second <= max(second - first, 1) <= third - second + 1


def collapsed(life: list[Node]) -> list[Node]:
    """Return the lines, with each long run of similar, evenly spaced lines shown as one.

    An example is a step in every tick. Writes are alike if one statement made them.
    """
    # The latest run of each sort of line, and the run that each line belongs to.
    runs: dict[object, list[Node]] = {}
    run_of: dict[int, list[Node]] = {}
    for node in life:
        key = node.span, node.what if node.what == "write" else node.text
        if not _keeps_pace(runs.get(key, []), node):
            runs[key] = []
        runs[key].append(node)
        run_of[id(node)] = runs[key]
    lines = []
    for node in life:
        run = run_of[id(node)]
        if len(run) <= _MOST_REPEATS or node.children:
            lines.append(node)
        elif node is run[0]:
            ending = (
                f", ending at {brief_text_of(run[-1].facts['after'])}"
                if node.what == "write"
                else ""
            )
            again = f", and {len(run) - 1:,} more times until tick {run[-1].tick:,}{ending}"
            lines.append(replace(node, text=node.text + again))
    return lines
