"""Resolves the name of a setting to what it refers to. Every flag, key and API call comes here.

| name | refers to |
| --- | --- |
| `speed` | a param |
| `Card.bash.cost` | a cell of a table, by its row and column |
| `hero.hp` | a field of an entity that the scenario has named |
| `dt`, `limits.cells` | a setting of the run itself |
| `hero.pos.x`, `weights.rare` | one *part* of a vec, or of a value such as a `float[Rarity]` |

A `*` stands for every row, named entity, limit or part: `Card.*.cost`, `*.reach`, `limits.*`,
`weights.*`. A name that may hold one is a *pattern*. `PathResolver` turns a pattern into a
`SettingPath` for each match, which knows its type and so can read a value.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, unknown
from rulesim.language.dates import date_text, dates_as_times, read_date
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import (
    Cell,
    Table,
    find_cell,
    part_named,
    readings,
    split_cell_name,
)
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.nodes import Global
from rulesim.language.ir.parts import member_of, members, with_member
from rulesim.language.ir.types import Entity, PerEnum, Type
from rulesim.language.value_readers import EntityReader, as_typed, read_choice, read_value
from rulesim.scenario.entries import Entry
from rulesim.scenario.schema import PRECISIONS, Limits, in_param_range
from rulesim.scenario.settings.setting import Setting, table_settings
from rulesim.scenario.settings.value_parts import WHOLE

WILDCARD = "*"
# The keys at the top of a scenario file that can be set. Durations are in seconds.
RUN_SETTINGS: dict[str, Type] = {
    "seed": types.INT,
    "start": types.TEXT,
    "dt": types.FLOAT,
    "ticks": types.INT,
    "duration": types.FLOAT,
    "record_every": types.FLOAT,
    "warm_up": types.FLOAT,
    "plan_until": types.FLOAT,
    "precision": types.Enum("precision", PRECISIONS),
}


class Scope(Enum):
    """The sort of thing that a setting refers to."""

    PARAM = auto()
    CELL = auto()
    FIELD = auto()
    RUN = auto()


@dataclass(frozen=True)
class SettingPath:
    """One thing that can be set: a whole param, cell, field or run setting, or one part of it."""

    scope: Scope
    # The whole that it is or belongs to: `weights`, `Card.bash.cost`, `dt`, or the field `pos`.
    base: str
    base_type: Type
    # A key of `members(base_type)`, or `WHOLE`.
    part: str = WHOLE
    # The named entity whose field `base` is.
    entity: str | None = None
    # The declaration of a param, which may give it a range.
    param: Global | None = None
    # The whole value of a param or a cell, when nothing sets it.
    default: Any = None
    # The kind of each named entity. A value that refers to an entity must name one of these.
    named_entities: Mapping[str, Entity] = field(default_factory=dict, repr=False, compare=False)
    # The scenario's `start`, from which a date counts.
    start: datetime | None = field(default=None, repr=False, compare=False)

    @property
    def name(self) -> str:
        """Its one standard spelling, by which reports and stored files know it."""
        is_part_of_cell = self.part and self.scope is Scope.CELL
        part = _spellings(self.base_type)[self.part] if is_part_of_cell else self.part
        return ".".join(filter(None, (self.entity, self.base, part)))

    @property
    def whole(self) -> "SettingPath":
        """The path of the whole value that this is a part of. A whole path gives itself."""
        return replace(self, part=WHOLE)

    @property
    def type(self) -> Type:
        """The type of the values that it takes."""
        return members(self.base_type)[self.part] if self.part else self.base_type

    @property
    def is_number(self) -> bool:
        """Whether its values are numbers, so that it takes ranges and `+=`."""
        return types.required(self.type) in (*types.WHOLES, types.FLOAT, types.TIMER)

    @property
    def is_integer(self) -> bool:
        return types.required(self.type) in types.WHOLES

    @property
    def declared_range(self) -> tuple[float | None, float | None]:
        """The least and greatest values that the rules allow. An open end is None."""
        return (self.param.low, self.param.high) if self.param else (None, None)

    def read(self, written: Any, entity: EntityReader | None = None) -> Any:
        """Return a written value as this path's type. Raise `ValueError` if it does not fit.

        `entity` reads a reference to an entity. By default it takes any fitting named entity.
        """
        base = None if self.part else self.default
        if self.type is types.TEXT:
            return date_text(read_date(written))
        undated = dates_as_times(self.type, written, self.start)
        value = read_value(self.type, undated, entity or self.read_entity, base)
        return in_param_range(self.param, value, written) if self.param else value

    def has_dates(self, written: Any) -> bool:
        """Return whether a valid written value, or a range of them, gives any time as a date."""
        if not self.start:
            return False
        return as_typed(dates_as_times(self.type, written, self.start)) != as_typed(written)

    def read_entity(self, wanted: Entity, written: Any) -> str:
        """Return the name of a named entity of the wanted kind, or raise `ValueError`."""
        fitting = [name for name, kind in self.named_entities.items() if kind.is_a(wanted)]
        return read_choice(written, fitting, f"the name of {types.described(wanted)}")

    def part_of(self, whole: Any) -> Any:
        """Return what this path refers to within a whole value. Any part of `none` is None."""
        return member_of(self.base_type, whole, self.part)

    def put_in(self, whole: Any, value: Any) -> Any:
        """Return a whole value in which what this path refers to is replaced by `value`."""
        if not self.part:
            return value
        if whole is None:
            raise ValueError("its value is `none`, so one part cannot be set; set the whole value")
        return with_member(self.base_type, whole, self.part, value)


class PathResolver:
    """Finds what patterns refer to, in one model and among the entities that a scenario names."""

    def __init__(self, model: CheckedModel, named_entities: Mapping[str, Entity] = {}) -> None:
        self._model, self._params, self._entities = model, model.params, named_entities

    def scope_of(self, pattern: str) -> Scope:
        """Return the sort of thing that a pattern refers to.

        What cannot be a param, a cell or a run setting counts as a field. So the answer does not
        depend on the entities, which are read last, and an entity may share a param's name.
        """
        scope, rest = self._scope_of_first_word(pattern), pattern.partition(".")[2]
        match scope:
            case Scope.PARAM if rest not in ("", WILDCARD):
                fits = _part_meant(self._params[pattern.partition(".")[0]].type, rest) is not None
            case Scope.CELL if found := split_cell_name(self._model.types, pattern):
                fits = any(readings(*found))
            case Scope.RUN if rest not in ("", WILDCARD):
                fits = rest in Limits.model_fields
            case _:
                fits = True
        return scope if fits else Scope.FIELD

    def _scope_of_first_word(self, pattern: str) -> Scope:
        first, _, rest = pattern.partition(".")
        if first in self._params:
            return Scope.PARAM
        if isinstance(self._model.types.get(first.partition("[")[0]), Table):
            return Scope.CELL
        if pattern in RUN_SETTINGS or (first == "limits" and rest):
            return Scope.RUN
        return Scope.FIELD

    def resolve(self, pattern: str, span: Span | None = None) -> list[SettingPath]:
        """Return the paths that a pattern matches. Raise an error at `span` if there are none."""
        paths, start = self._paths(pattern, span), self._model.start
        return [replace(each, start=start) for each in paths] if start else paths

    def _paths(self, pattern: str, span: Span | None) -> list[SettingPath]:
        scope = self.scope_of(pattern)
        if scope is Scope.FIELD and not self._split_entity(pattern):
            # It is an error, which is best explained by what its first word is.
            scope = self._scope_of_first_word(pattern)
        match scope:
            case Scope.PARAM:
                name, _, part = pattern.partition(".")
                param = self._params[name]
                path = SettingPath(
                    Scope.PARAM, name, param.type, param=param, default=param.default
                )
                return part_paths(path, part, span)
            case Scope.CELL:
                return self._cells(pattern, span)
            case Scope.RUN:
                return _run_settings(pattern, span)
            case Scope.FIELD:
                return self._fields(pattern, span)

    def paths_of(self, setting: Setting) -> list[SettingPath]:
        """Return the paths that a setting gives its value to."""
        if setting.is_for_the_run:
            return _run_settings(setting.name, None)
        return self.resolve(setting.name, setting.entry.key_span)

    def one(self, name: str, span: Span | None = None) -> SettingPath:
        """Return the path of a name, where a pattern that matches several would make no sense."""
        first, *others = self.resolve(name, span)
        if others:
            raise refuse(
                f"`{name}` matches {1 + len(others):,} settings, but only one is allowed here", span
            )
        return first

    def settings_in(self, table: Entry) -> list[Setting]:
        """Return the settings in a TOML table of them: `[params]`, or the `params` of a change."""
        return table_settings(table, self._takes_table, in_written_order=True)

    def _takes_table(self, name: str, keys: Collection[str]) -> bool:
        """Return whether a TOML table with these keys is a name's value, not more of a name."""
        match self.scope_of(name):
            case Scope.CELL:
                table, rest = split_cell_name(self._model.types, name) or (None, "")
                is_complete = table is not None and any(readings(table, rest))
            case Scope.FIELD:
                is_complete = self._split_entity(name) is not None or not keys
            case Scope.PARAM if name in self._params:
                # TOML cannot tell `odds = { rare = 5 }` from `odds.rare = 5`, which sets one part.
                # It is taken whole if it may be `none`, or a part's name is like `A+`.
                is_optional = isinstance(self._params[name].type, types.Optional)
                has_sign = any(Setting.parse(key, None).operator for key in keys)
                is_complete = not keys or is_optional or has_sign
            case _:
                is_complete = True
        return is_complete and not any(self._ends_with_operator(f"{name}.{key}") for key in keys)

    def _ends_with_operator(self, key: str) -> bool:
        """Return whether a key is like `odds.rare+`, not the name of a part such as `A+`."""
        if not Setting.parse(key, None).operator:
            return False
        try:
            return not self.resolve(key)
        except InputError:
            return True

    def _cells(self, pattern: str, span: Span | None) -> list[SettingPath]:
        if found := find_cell(self._model.types, pattern):
            return [replace(_cell_path(found[0]), part=found[1])]
        table = self._model.types[pattern.partition(".")[0].partition("[")[0]]
        assert isinstance(table, Table)
        _, rest = split_cell_name(self._model.types, pattern) or (table, "")
        if not (reading := next(readings(table, rest), None)):
            raise _not_a_cell(pattern, table, rest, span)
        row, column, part = reading
        if (row_name := table.find(row)) is not None:
            rows = [table.ranks[row_name]]
        elif row == WILDCARD:
            rows = list(range(len(table.values)))
        else:
            message = f"`{table}` has no row named `{row}`"
            raise InputError(unknown(Code.SETTING, message, row, span, table.names, "its rows are"))
        return [
            path for each in rows for path in part_paths(_cell_path(Cell(column, each)), part, span)
        ]

    def _split_entity(self, pattern: str) -> tuple[str, str] | None:
        """Split `north.pos.x` into `north` and `pos.x`. An entity's own name may hold dots."""
        words = pattern.split(".")
        for length in range(len(words) - 1, 0, -1):
            if (entity := ".".join(words[:length])) in self._entities:
                return entity, ".".join(words[length:])
        return (WILDCARD, ".".join(words[1:])) if words[0] == WILDCARD and words[1:] else None

    def _fields(self, pattern: str, span: Span | None) -> list[SettingPath]:
        if not (found := self._split_entity(pattern)):
            raise self._unknown_name(pattern, span)
        owner, rest = found
        written, _, part = rest.partition(".")
        is_one = owner in self._entities
        entities = {owner: self._entities[owner]} if is_one else self._entities
        paths, known = list[SettingPath](), dict[str, None]()
        for entity, kind in entities.items():
            fields = {name: each for name, each in kind.fields.items() if not each.computed}
            known |= dict.fromkeys(fields)
            if name := _matching_name(written, fields):
                path = SettingPath(
                    Scope.FIELD,
                    name,
                    fields[name].type,
                    entity=entity,
                    named_entities=self._entities,
                )
                paths += part_paths(path, part, span)
        if paths:
            return paths
        if is_one:
            message = f"`{entities[owner]}` has no field named `{written}`"
        else:
            message = f"none of the scenario's named entities has a field `{written}`"
        names = [f"{owner}.{name}" for name in known]
        diagnostic = unknown(
            Code.SETTING, message, f"{owner}.{written}", span, names, "the fields are"
        )
        raise InputError(diagnostic)

    def _unknown_name(self, pattern: str, span: Span | None) -> InputError:
        """Return the error for a pattern whose first word means nothing that can be set."""
        first, _, rest = pattern.partition(".")
        message, known = f"there is no param named `{first}`", list(self._params)
        if rest:
            message += ", and no entity or table with that name"
            known += [*self._entities, *(table.name for table in self._model.tables)]
        diagnostic = unknown(Code.SETTING, message, first, span, known, "the choices are")
        if other := self._model.globals.get(first):
            diagnostic.help = f"`{first}` is a {other.word}; only a `param` can be set"
        elif first in self._entities:
            diagnostic.help = f"`{first}` is an entity; name one of its fields"
        elif first in ("rules", "extends"):
            diagnostic.help = f"put `{first}` at the top of the scenario, above the first `[table]`"
        elif tables := [each for each in self._model.tables if first in each.columns]:
            diagnostic.label, diagnostic.fix = "", None
            diagnostic.help = "; ".join(_about_column(each, pattern) for each in tables)
        return InputError(diagnostic)


def is_within(name: str, whole: str) -> bool:
    """Return whether one path's name is that of another, or of a part of it."""
    return f"{name}.".startswith(f"{whole}.")


def refuse(message: str, span: Span | None = None, help: str = "") -> InputError:
    """Return the error for an error in a setting."""
    return InputError(Diagnostic(Code.SETTING, message, span, help=help))


@contextmanager
def reading_value(name: str, span: Span) -> Iterator[None]:
    """Turn a `ValueError` about the value of a setting into an error with its name and place."""
    try:
        yield
    except ValueError as error:
        raise refuse(f"`{name}`: {error}", span) from None


def _cell_path(cell: Cell) -> SettingPath:
    return SettingPath(Scope.CELL, cell.name, cell.column.item, default=cell.under({}))


def _about_column(table: Table, pattern: str) -> str:
    """Return advice on naming the cells of a column, for a pattern that has no table or row."""
    column, row = pattern.partition(".")[0], table.names[0]
    cell = f"{table}.{row}" if row.isidentifier() or row.isdigit() else f'{table}["{row}"]'
    advice = f"`{column}` is a column of `{table}`, so write `{cell}.{pattern}`"
    if len(table.names) > 1:
        advice += f" for one row, or `{table}.*.{pattern}` for all"
    return advice


def _not_a_cell(pattern: str, table: Table, rest: str, span: Span | None) -> InputError:
    """Return the error for a pattern that names a table, and then `rest`, but no column."""
    last = rest.rpartition(".")[2]
    message = f"`{table}` has no column named `{last}`"
    diagnostic = unknown(Code.SETTING, message, last, span, table.columns, "its columns are")
    if "." not in rest:
        example = f"{table}.{table.names[0]}.{next(iter(table.columns), 'cost')}"
        diagnostic.message, diagnostic.label = f"`{pattern}` is not a cell", ""
        diagnostic.help = f"name a row and a column, as in `{example}`"
    return InputError(diagnostic)


def _run_settings(pattern: str, span: Span | None) -> list[SettingPath]:
    if pattern in RUN_SETTINGS:
        return [SettingPath(Scope.RUN, pattern, RUN_SETTINGS[pattern])]
    written, limits = pattern.removeprefix("limits."), list(Limits.model_fields)
    if written != WILDCARD and written not in limits:
        message = f"there is no limit named `{written}`"
        raise InputError(unknown(Code.SETTING, message, written, span, limits, "the limits are"))
    names = limits if written == WILDCARD else [written]
    return [SettingPath(Scope.RUN, f"limits.{name}", types.INT) for name in names]


def part_paths(whole: SettingPath, written: str, span: Span | None = None) -> list[SettingPath]:
    """Return the paths for what follows the name of a whole value: nothing, a part, or `*`."""
    if not written:
        return [whole]
    parts = members(whole.base_type)
    if not parts:
        raise refuse(f"`{whole.name}` has no parts, so it can only be set as a whole", span)
    if written == WILDCARD:
        return [replace(whole, part=part) for part in parts]
    base_type = types.required(whole.base_type)
    if part := _part_meant(whole.base_type, written):
        return [replace(whole, part=part)]
    message, known = f"`{whole.name}` has no part named `{written}`", _spellings(base_type).values()
    raise InputError(unknown(Code.SETTING, message, written, span, known, "its parts are"))


def _part_meant(type: Type, written: str) -> str | None:
    """Return the part of a type that a text names, or None."""
    if not (parts := members(type)):
        return None
    return part_named(types.required(type), written) or _matching_name(written, parts)


def _spellings(type: Type) -> dict[str, str]:
    """Return how rules spell each part of a type: `iron_wave` for the row `Iron Wave`."""
    parts = list(members(type))
    return dict(zip(parts, type.enum.names if isinstance(type, PerEnum) else parts, strict=True))


def _matching_name(written: str, names: Collection[str]) -> str | None:
    """Return the name that was meant. Letter case is ignored where that leaves only one."""
    if written in names:
        return written
    fitting = [name for name in names if name.lower() == written.lower()]
    return fitting[0] if len(fitting) == 1 else None
