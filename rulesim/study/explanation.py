"""`explain`: an entity's life, and the tree of writes, gifts and events behind one value."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rulesim.compiler.frame import ENGINE
from rulesim.compiler.tracing import CENSUS, NOBODY, WORLD
from rulesim.config.scenario import Scenario
from rulesim.diagnostics import Code, Diagnostic, InputError, RunError, Span, unknown
from rulesim.language.tree import Routine
from rulesim.language.types import Behavior, Entity, Record
from rulesim.runtime.compiled import EngineName
from rulesim.runtime.simulation import Simulation, compile_scenario
from rulesim.runtime.values import EntityId, text_of
from rulesim.study.runs import interruptibly
from rulesim.study.trace import Happening, Input, Statement, Trace

_DEEPEST = 14
_MOST_ALIKE = 5
_WRITES_SHOWN = 3
# A tick may run millions of statements, so only this many before each cause are traced.
TRACED_BEFORE = 50_000
# For each tick, the serials of the statements to open.
Causes = Mapping[int, Collection[int]]
_NO_CAUSES: Causes = {}


@dataclass
class Lifetime:
    entity: EntityId
    born: int
    died: int | None = None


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


def _refuse(message: str, help: str = "") -> InputError:
    return InputError(Diagnostic(Code.USAGE, message, help=help))


def _stretches(serials: Collection[int]) -> list[tuple[int, int]]:
    stretches: list[tuple[int, int]] = []
    for serial in sorted(serials):
        start = serial - TRACED_BEFORE
        if stretches and start <= stretches[-1][1]:
            start, _ = stretches.pop()
        stretches.append((start, serial))
    return stretches


class Explainer:
    def __init__(self, scenario: Scenario, engine: EngineName) -> None:
        self.scenario, self.model, self.seed = scenario, scenario.model, scenario.config.seed
        self.compiled = compile_scenario(scenario, engine, trace=True)
        self.simulation = Simulation(scenario, self.compiled)
        # A run that fails can still be explained up to there, which is when it is most wanted.
        self.failure: RunError | None = None

    def _replay(self, watched: int, until: int | None = None, causes: Causes = _NO_CAUSES) -> Trace:
        simulation, trace = self.simulation, Trace()
        simulation.world.on_note = trace.take
        last = simulation.last_tick if until is None else min(until, simulation.last_tick)
        trace_stretches = simulation.world.trace_stretches

        def run() -> None:
            simulation.empty(self.seed)
            simulation.scalars.watched = watched
            trace_stretches(_stretches(causes.get(0, ())))
            simulation.begin()
            for tick in sorted(set(causes) - {0}):
                simulation.advance(tick - 1)
                trace_stretches(_stretches(causes[tick]))
            simulation.advance(last)

        try:
            interruptibly(run, simulation.world.interrupt)
        except RunError as error:
            self.failure = error
        return trace

    def census(self) -> list[Lifetime]:
        lives: dict[EntityId, Lifetime] = {}
        for happening in self._replay(CENSUS).happenings:
            assert happening.subject
            if happening.site.what == "birth":
                lives[happening.subject] = Lifetime(happening.subject, happening.tick)
            else:
                lives[happening.subject].died = happening.tick
        return list(lives.values())

    def find(self, written: str) -> EntityId | list[Lifetime]:
        """One entity by its name or number, or a cell by `x,y`; for a kind, all that there were."""
        text = written.strip()
        if entity := self._called(text):
            return entity
        kind, scalars = self.model.types.get(text), self.simulation.scalars
        if (
            place := re.fullmatch(r"(?:Cell )?\(?(\d{1,9}), ?(\d{1,9})\)?", text)
        ) and self.model.uses_cells:
            x, y = int(place[1]), int(place[2])
            if x >= scalars.columns or y >= scalars.rows:
                raise _refuse(
                    f"there is no cell at ({x}, {y}): the grid is {scalars.columns} by "
                    f"{scalars.rows}"
                )
            return EntityId("Cell", y * scalars.columns + x, f"({x}, {y})")
        if isinstance(kind, Entity):
            if kind.is_cell:
                raise _refuse("say which cell", "write `--entity 3,4`, its column and row")
            names = {each.name for each in kind.kinds}
            return [life for life in self.census() if life.entity.kind in names]
        if text.isdigit():
            raise _refuse(
                f"there is no entity {text}: this run has {len(self.census()):,}",
                "`--entity KIND` lists those of a kind",
            )
        known = [*(each.name for each in self.model.kinds), *self._names().values()]
        raise InputError(
            unknown(
                Code.USAGE,
                f"there is no entity or kind named `{text}`",
                text,
                None,
                known,
                "there are",
            )
        )

    def _names(self) -> dict[int, str]:
        self._replay(NOBODY)
        return dict(self.simulation.state.names)

    def _called(self, text: str) -> EntityId | None:
        """Without a census, which is slow in a large world."""
        numbers = []
        if any(each.name and text.endswith(each.name) for each in self.scenario.spawns):
            numbers = [n for n, name in self._names().items() if text.endswith(name)]
        if written := re.fullmatch(r"(?:\S+ )?([0-9]{1,15})", text):
            numbers.append(int(written[1]))
        for number in numbers:
            happenings = self._replay(number).happenings
            born = next((each.subject for each in happenings if each.site.what == "birth"), None)
            if born and text in (born.name, str(born.id), f"{born.kind} {born.id}", str(born)):
                return born
        return None

    def _happenings(
        self, entity: EntityId | None, until: int | None, causes: Causes = _NO_CAUSES
    ) -> list[Happening]:
        if until is not None and until > self.simulation.last_tick:
            raise _refuse(
                f"the run ends at tick {self.simulation.last_tick:,}, before tick {until:,}"
            )
        trace = self._replay(entity.id if entity else WORLD, until, causes)
        return [happening for happening in trace.happenings if happening.subject == entity]

    def _opened(
        self,
        entity: EntityId | None,
        until: int,
        happenings: list[Happening],
        wanted: list[Happening],
    ) -> list[Happening]:
        """The wanted ones again, with their causes traced back through the events behind them."""
        places = {each: rank for rank, each in enumerate(happenings)}
        ranks = [places[each] for each in wanted]
        causes: defaultdict[int, set[int]] = defaultdict(set)
        for _ in range(_DEEPEST):
            broken = [
                each
                for each in wanted
                if each.untraced_origin and each.untraced_origin not in causes[each.tick]
            ]
            if not broken:
                break
            for each in broken:
                causes[each.tick].add(each.untraced_origin)
            again = self._happenings(entity, until, causes)
            wanted = [again[rank] for rank in ranks]
        return wanted

    def life(self, entity: EntityId, tick: int | None = None) -> list[Node]:
        happenings = self._happenings(entity, tick)
        shown = [each for each in happenings if tick in (None, each.tick) and not _is_idle(each)]
        if tick is not None:
            shown = self._opened(entity, tick, happenings, shown)
        return list(map(_line, shown))

    def value(
        self, entity: EntityId | None, name: str, tick: int | None, most_writes: int | None
    ) -> Node:
        self._check_field(entity, name)
        happenings = self._happenings(entity, tick)
        history = [each for each in happenings if _sets(each, name)]
        if tick is not None and tick > self.simulation.tick and not self.failure:
            raise _refuse(f"`stop when` ends this run at tick {self.simulation.tick:,}")
        tick = self.simulation.tick
        subject = f"{entity} `{name}`" if entity else f"`{name}`"
        if not history:
            return self._never_written(entity, name, subject, tick)
        telling = [each for each in history if not _is_idle(each) or each.tick == tick] or history
        # A plain `=` owes nothing to earlier writes, unless it reads the field.
        fresh = [rank for rank, each in enumerate(telling) if _starts_anew(each, name)]
        behind = telling[fresh[-1] if fresh and not most_writes else 0 :]
        in_last_tick = sum(each.tick == behind[-1].tick for each in behind)
        most_writes = most_writes or (1 if behind[-1].tick == tick else _WRITES_SHOWN)
        shown = behind[-max(most_writes, in_last_tick) :]
        traced = self._opened(entity, tick, happenings, shown)
        value = _value_after(history[-1], name)
        # Timers run down and references lapse without any write.
        row = self.simulation.state.find(entity) if entity else None
        if entity is None:
            value = self.simulation.state.variable(name)
        elif row and "." not in name:
            value = self.simulation.state.field(row, name)
        root = Node(
            "value",
            f"{subject} is {text_of(value)} at tick {tick:,}",
            {"field": name, "value": value},
            tick=tick,
        )
        root.children = [_Tree().happening(each, name) for each in reversed(traced)]
        if hidden := len(behind) - len(shown):
            start = behind[0]
            origin = _value_after(start, name) if _starts_anew(start, name) else start.values[0]
            text = f"{hidden:,} earlier, from {text_of(origin)} at tick {start.tick:,}"
            root.children.append(Node("earlier", text, {"writes": hidden, "value": origin}))
        return root

    def _never_written(self, entity: EntityId | None, name: str, subject: str, tick: int) -> Node:
        state = self.simulation.state
        row = state.find(entity) if entity else None
        if row is None or "." in name:
            cause = "has not carried that behavior" if row else "is not yet born"
            raise _refuse(
                f"{entity} {cause} at tick {tick:,}",
                "leave out `--field` and `--tick` to see its life",
            )
        value = state.field(row, name)
        return Node(
            "value",
            f"{subject} is {text_of(value)} at tick {tick:,}, as it has been from the start",
            {"field": name, "value": value},
            tick=tick,
        )

    def _check_field(self, entity: EntityId | None, name: str) -> None:
        known, owner = list(self.model.vars), "there is no var"
        if entity:
            kind = self.model.types[entity.kind]
            assert isinstance(kind, Entity)
            known = [
                *kind.fields,
                *(f"{b}.{each}" for b in self.model.behaviors if b.fits(kind) for each in b.fields),
            ]
            owner = f"`{kind}` has no field"
        if name not in known:
            diagnostic = unknown(
                Code.USAGE, f"{owner} named `{name}`", name, None, known, "there are"
            )
            diagnostic.help = "" if entity else "for a field, say whose with `--entity`"
            if name.partition(".")[0] in known:
                diagnostic.help = f"ask for the whole of `{name.partition('.')[0]}`"
            elif any(name.partition("[")[0] == metric.name for metric in self.model.metrics):
                diagnostic.help = "a metric only reads: ask about a field or var that it reads"
            raise InputError(diagnostic)


def _is_idle(happening: Happening) -> bool:
    return happening.site.what == "write" and bool(happening.values[0] == happening.values[1])


def _made_fields(happening: Happening) -> dict[str, Any]:
    record: Record = happening.site.detail
    prefix = f"{record}." if isinstance(record, Behavior) else ""
    return {
        prefix + name: value for name, value in zip(record.fields, happening.values, strict=True)
    }


def _sets(happening: Happening, name: str) -> bool:
    if happening.site.what == "write":
        return happening.field == name
    return happening.site.what in ("birth", "attach") and name in _made_fields(happening)


def _value_after(happening: Happening, name: str) -> Any:
    return happening.values[1] if happening.site.what == "write" else _made_fields(happening)[name]


def _starts_anew(happening: Happening, name: str) -> bool:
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


def _line(happening: Happening) -> Node:
    site, values = happening.site, happening.values
    facts: dict[str, Any] = {}
    if site.what == "write":
        text = _change_text(happening.field, *values[:2])
        facts = {"field": happening.field, "before": values[0], "after": values[1]}
    elif site.what == "death":
        text = "destroyed"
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


class _Tree:
    """Each statement is opened once, where it is first met."""

    def __init__(self) -> None:
        self.opened: set[Statement] = set()

    def happening(self, happening: Happening, name: str) -> Node:
        node = _line(happening)
        if happening.site.what != "write":
            node.text = f"{name} starts at {text_of(_value_after(happening, name))}"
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
        if statement in self.opened or depth > _DEEPEST:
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
