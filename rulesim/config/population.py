"""Who is there at the start or comes later: `[[spawn]]` tables, their CSV files, and `[map]`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, TypeVar

from rulesim.config.entries import Entry, entry_at
from rulesim.config.maps import Map, part_of
from rulesim.config.schema import SimConfig, SpawnTable, validate
from rulesim.config.tables import PASSED_OVER, DataTable, column_name
from rulesim.config.values import OTHERS, partial_base, read_duration, read_int, read_value, shown
from rulesim.diagnostics import Code, Diagnostic, InputError, Span, closest, unknown
from rulesim.files import Files
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.parts import members
from rulesim.language.ir.types import Behavior, Entity, Record

R = TypeVar("R", bound=Record)
# Columns that mean something else, unless the kind has a field of that name.
_SPECIAL_COLUMNS = ("name", "at", "count", "behaviors")


@dataclass
class Spawning:
    """`count` entities alike. A field that refers to an entity holds that entity's name."""

    kind: Entity
    span: Span
    name: str | None = None
    count: int = 1
    at: Fraction = Fraction(0)
    fields: dict[str, Any] = field(default_factory=dict)
    behaviors: list[tuple[Behavior, dict[str, Any]]] = field(default_factory=list)


@dataclass
class _Draft:
    """A spawning whose values are not yet read, since they may name entities further down."""

    spawning: Spawning
    fields: dict[str, Entry]
    behaviors: list[Entry]


class Population:
    def __init__(self, model: CheckedModel, config: SimConfig, files: Files) -> None:
        self.model, self.config, self.files = model, config, files
        self.params = config.param_values
        self.mistakes: list[Diagnostic] = []
        self.drafts: list[_Draft] = []
        self.named: dict[str, _Draft] = {}
        self.follows_params = False
        self._legend: dict[str, dict[str, Entry]] = {}
        self._rows: list[str] = []

    @contextmanager
    def recovering(self, at: Entry, subject: str = "") -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.mistakes += error.diagnostics
        except ValueError as error:
            in_table = at.span.source.path.suffix.lower() not in (".toml", "")
            where = f" in row {at.span.line}" if in_table else ""
            self.mistakes.append(
                Diagnostic(
                    Code.TABLE if in_table else Code.SETTING,
                    f"`{subject}`{where}: {error}",
                    at.span,
                )
            )

    def _record(self, name: Entry, category: type[R], noun: str) -> R:
        known = {n: t for n, t in self.model.types.items() if isinstance(t, category)}
        known = {
            n: t
            for n, t in known.items()
            if not isinstance(t, Entity) or (t.is_kind and not t.is_cell)
        }
        if not isinstance(name.value, str) or name.value not in known:
            text = str(name.plain)
            raise InputError(
                unknown(
                    Code.SETTING,
                    f"there is no {noun} named `{text}`",
                    text,
                    name.span,
                    known,
                    f"the {noun}s are",
                )
            )
        return known[name.value]

    def add_spawn(self, entry: Entry, pos: Entry | None = None) -> None:
        with self.recovering(entry):
            table = validate(SpawnTable, entry, lambda key: self._misplaced_field(entry, key))
            kind = self._record(entry.at(["kind"]), Entity, "kind")
            spawning = Spawning(
                kind,
                entry.at(["name"]).span,
                table.name,
                table.count,
                table.at,
            )
            fields = dict(given.value) if (given := entry.get("fields")) else {}
            draft = _Draft(
                spawning, fields | ({"pos": pos} if pos else {}), entry.items("behaviors")
            )
            if named := entry.get("csv"):
                self._add_rows(
                    draft,
                    DataTable(
                        self.files.read(named.path, named.span),
                        [*kind.fields, *_SPECIAL_COLUMNS, "x", "y"],
                    ),
                )
            else:
                self._add(draft)

    def _misplaced_field(self, entry: Entry, key: str) -> str:
        kind = self.model.types.get(str(entry.at(["kind"]).value))
        return (
            f"write `fields = {{ {key} = … }}`"
            if isinstance(kind, Record) and key in kind.fields
            else ""
        )

    def _add(self, draft: _Draft) -> None:
        spawning = draft.spawning
        if spawning.count > self.config.limits.entities:
            message = f"this is more than the limit of {self.config.limits.entities:,} entities"
            raise InputError(
                Diagnostic(
                    Code.LIMIT, message, spawning.span, help="raise `entities` under `[limits]`"
                )
            )
        if spawning.name is not None:
            if spawning.count != 1:
                raise InputError(
                    Diagnostic(
                        Code.SETTING,
                        f"a name is for one entity, and `count` is {spawning.count}",
                        spawning.span,
                    )
                )
            if (first := self.named.setdefault(spawning.name, draft)) is not draft:
                related = [(first.spawning.span, "first given here")]
                raise InputError(
                    Diagnostic(
                        Code.DUPLICATE,
                        f"two entities are named `{spawning.name}`",
                        spawning.span,
                        related=related,
                    )
                )
        self.drafts.append(draft)

    def _add_rows(self, shared: _Draft, table: DataTable) -> None:
        kind = shared.spawning.kind
        columns = self._columns(kind, table)
        for row in table.rows:
            spawning = replace(shared.spawning, span=row[0].span, behaviors=[])
            draft = _Draft(spawning, dict(shared.fields), list(shared.behaviors))
            for (name, part), cell in zip(columns, row, strict=False):
                if cell.value and name:
                    with self.recovering(cell, name):
                        self._take_cell(draft, name, part, cell, table)
            with self.recovering(row[0]):
                self._add(draft)

    def _columns(self, kind: Entity, table: DataTable) -> list[tuple[str, str]]:
        """For each column, its field and the part of it: `pos.x`, or `resistance.fire`."""
        names = {column_name(name): name for name in [*_SPECIAL_COLUMNS, *kind.fields]}
        parts = {
            f"{column_name(name)}_{member}": (name, member)
            for name, each in kind.fields.items()
            if isinstance(types.required(each.type), types.Struct)
            for member in members(each.type)
        }
        parts |= {axis: parts[f"pos_{axis}"] for axis in "xy" if f"pos_{axis}" in parts}
        columns: list[tuple[str, str]] = []
        for heading in table.header:
            text = column_name(heading.value)
            name, _, part = re.sub(r"\[(.*)\]$", r".\1", text).partition(".")
            column = (
                (heading.value, "")
                if heading.value in kind.fields
                else (names[name], part)
                if name in names
                else parts.get(text, ("", ""))
            )
            with self.recovering(heading):
                if text and not column[0] and text not in PASSED_OVER:
                    message = (
                        f"`{kind}` has no field named `{heading.value}`, the heading in row "
                        f"{heading.span.line}"
                    )
                    raise InputError(
                        unknown(
                            Code.TABLE,
                            message,
                            heading.value,
                            heading.span,
                            [*kind.fields, "name"],
                            "the columns can be",
                        )
                    )
                if column[0] and any(
                    name == column[0] and (part == column[1] or "" in (part, column[1]))
                    for name, part in columns
                ):
                    raise InputError(
                        Diagnostic(
                            Code.TABLE, f"there are two columns for `{column[0]}`", heading.span
                        )
                    )
            columns.append(column)
        return columns

    def _take_cell(
        self, draft: _Draft, name: str, part: str, cell: Entry, table: DataTable
    ) -> None:
        spawning = draft.spawning
        if name in spawning.kind.fields:
            type = types.required(spawning.kind.fields[name].type)
            item = type.item if isinstance(type, types.PerEnum) else type
            if item in (*types.NUMBERS, types.TIMER) or (part and isinstance(item, types.Struct)):
                cell = entry_at(table.number(cell.value), cell.span)
            draft.fields[name] = with_part(draft.fields.get(name), part, cell) if part else cell
        elif name == "name":
            spawning.name, spawning.span = cell.value, cell.span
        elif name == "at":
            spawning.at = read_duration(table.number(cell.value))
        elif name == "count":
            spawning.count = read_int(table.number(cell.value))
            if spawning.count < 0:
                raise ValueError(f"expected at least 0, not {cell.value}")
        else:
            draft.behaviors += _behaviors_in_cell(cell)

    def add_map(self, entry: Entry, rows: list[tuple[str, Span]]) -> None:
        self._rows = [text for text, _ in rows]
        spawns: dict[str, list[Entry]] = {}
        for symbol, meaning in entry.at(["legend"]).value.items():
            if len(symbol) != 1:
                self.mistakes.append(
                    Diagnostic(Code.SETTING, "a legend's symbol is one character", meaning.key_span)
                )
            self._legend[symbol] = {
                key: value for key, value in meaning.value.items() if key != "spawn"
            }
            spawns[symbol] = [
                entry_at({"kind": e.value}, e.span) if isinstance(e.value, str) else e
                for e in meaning.items("spawn")
            ]
        for y, (text, span) in enumerate(rows):
            for x, symbol in enumerate(text):
                if symbol not in spawns:
                    message = (
                        f"the legend has no {shown(symbol)}, which the map has at row {y + 1}, "
                        f"column {x + 1}"
                    )
                    notes = [f"the legend has: {' '.join(map(shown, self._legend))}"]
                    self.mistakes.append(
                        Diagnostic(
                            Code.SETTING, message, part_of(span, text, x, x + 1), notes=notes
                        )
                    )
                for each in spawns.setdefault(symbol, []):
                    self.add_spawn(each, entry_at([x + 0.5, y + 0.5], each.span))

    def set_field(self, name: str, path: list[str], value: Entry) -> None:
        """`--set north.reach=12`."""
        fields = self.named[name].fields
        fields[path[0]] = with_part(fields.get(path[0]), path[1], value) if path[1:] else value

    def finish(self) -> tuple[list[Spawning], Map | None]:
        for draft in self.drafts:
            spawning = draft.spawning
            spawning.fields = self._fields(spawning.kind, draft.fields, spawning.at)
            for entry in draft.behaviors:
                with self.recovering(entry):
                    spawning.behaviors.append(self._behavior(entry, spawning))
        cell = self.model.cell
        legend = {
            symbol: self._fields(cell, given, Fraction(-1))
            for symbol, given in self._legend.items()
            if cell
        }
        if self.mistakes:
            raise InputError(*self.mistakes)
        return [draft.spawning for draft in self.drafts], Map(
            self._rows, legend
        ) if self._rows else None

    def _behavior(self, entry: Entry, spawning: Spawning) -> tuple[Behavior, dict[str, Any]]:
        given = dict(entry.value) if isinstance(entry.value, dict) else {"name": entry}
        if "name" not in given:
            raise InputError(
                Diagnostic(
                    Code.SETTING, "say which behavior this is", entry.span, help='add `name = "…"`'
                )
            )
        behavior = self._record(given.pop("name"), Behavior, "behavior")
        if not behavior.fits(spawning.kind):
            raise InputError(
                Diagnostic(
                    Code.SETTING,
                    f"`{behavior}` is for `{behavior.host}`, and `{spawning.kind}` cannot carry it",
                    entry.span,
                )
            )
        return behavior, self._fields(behavior, given, spawning.at)

    def _fields(self, record: Record, given: dict[str, Entry], at: Fraction) -> dict[str, Any]:
        def entity(wanted: Entity, name: Any) -> str:
            text = str(name)
            if text not in self.named:
                guess = closest(text, self.named)
                raise ValueError(
                    f"no entity is named {shown(text)}"
                    + (f"; did you mean `{guess}`?" if guess else "")
                )
            other = self.named[text].spawning
            if not other.kind.is_a(wanted):
                raise ValueError(
                    f"expected {types.described(wanted)}, but `{text}` is "
                    f"{types.described(other.kind)}"
                )
            if other.at > at:
                raise ValueError(f"`{text}` is not yet there at this time")
            return text

        values = {}
        settable = {name: each for name, each in record.fields.items() if not each.computed}
        for name, entry in given.items():
            with self.recovering(entry, name):
                if name not in settable:
                    message = f"`{record}` has no field named `{name}`"
                    raise InputError(
                        unknown(
                            Code.SETTING,
                            message,
                            name,
                            entry.key_span,
                            settable,
                            f"`{record}` has these fields",
                        )
                    )
                base = partial_base(settable[name], entry.value, self.params)
                self.follows_params |= base is not None
                values[name] = read_value(settable[name].type, entry.plain, entity, base)
        return values


def with_part(whole: Entry | None, part: str, value: Entry) -> Entry:
    parts = {}
    if whole and isinstance(whole.value, dict):
        parts = whole.value
    elif whole and isinstance(whole.value, list):
        parts = dict(zip("xy", whole.value, strict=False))
    elif whole:
        parts = {OTHERS: whole}
    return Entry(parts | {part: value}, value.span, value.key_span)


def _behaviors_in_cell(cell: Entry) -> list[Entry]:
    """`Pierce Impact(tier = 2)`."""
    found = []
    pattern = re.compile(r"[\s,;+]*(\w+)\s*(?:\(([^)]*)\))?[\s,;+]*")
    position = 0
    while position < len(cell.value):
        match = pattern.match(cell.value, position)
        pairs = (
            [pair.split("=") for pair in re.split("[,;]", match[2] or "") if pair.strip()]
            if match
            else []
        )
        if not match or any(len(pair) != 2 for pair in pairs):
            raise ValueError(
                f"expected names such as `First Second(level = 2)`, not {shown(cell.value)}"
            )
        given = {key.strip(): value.strip() for key, value in pairs}
        found.append(
            entry_at({**given, "name": match[1]}, part_of(cell.span, cell.value, *match.span(1)))
        )
        position = match.end()
    return found
