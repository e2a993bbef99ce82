"""Turns the rows of a `[[spawn]]`'s table into a `Spawning`: the entities to make, by column.

The table's reader turns cells into values. This module adds what a cell alone cannot give: the
values that the `[[spawn]]` gives to every row, the parts of a field that have no column, the check
that a name refers to an entity, and settings such as `--set north.reach=12`.

A table may have a million rows, so that work is done once for each distinct value of a column. A
single row is visited only to apply a setting, or to give an error its place.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

from rulesim.diagnostics import MOST_SHOWN, Address, Source, Span
from rulesim.language.dates import is_date
from rulesim.language.ir import types
from rulesim.language.ir.parts import holds_references, is_reference, member_of, members, shape_of
from rulesim.language.value_readers import read_duration, shown
from rulesim.scenario.entries import Entry, entry_at
from rulesim.scenario.population.drafts import Draft, DraftReader, with_part
from rulesim.scenario.population.spawning import ABSENT, Behaviors, Spawn, Spawning
from rulesim.tabular.categorical import Categorical, zip_columns
from rulesim.tabular.cells import EMPTY, Cells
from rulesim.tabular.data_table import DataTable, ParsedColumn
from rulesim.tabular.fields import WHOLE, FieldPart
from rulesim.tabular.heading_units import check_units
from rulesim.tabular.live_formulas import CellEdit, has_formulas
from rulesim.tabular.live_tables import address_of
from rulesim.tabular.numerals import is_missing

T = TypeVar("T")
_BEHAVIOR = re.compile(r"[\s,;+]*(\w+)\s*(?:\(([^)]*)\))?[\s,;+]*")


class _Parts(dict[str, Any]):
    """The values of a row's cells for one field, by part, where they are not yet a whole value."""


class SpawnRows:
    """The rows of one `[[spawn]]`'s table.

    Names, times and counts are read at once. Fields and behaviors wait for `finish`, since they may
    refer to entities that a later `[[spawn]]` names. Errors are added to `reader.errors`.
    """

    def __init__(
        self, shared: Draft, table: DataTable, columns: dict[FieldPart, int], reader: DraftReader
    ) -> None:
        """`shared` is what the `[[spawn]]` itself gives, for every row."""
        self._shared, self._table, self._columns, self._reader = shared, table, columns, reader
        self.kind = shared.spawn.kind
        # For each field and row, the parts that settings replace, in order.
        self._settings: dict[str, dict[int, list[tuple[str, Entry]]]] = defaultdict(dict)
        spawn = shared.spawn
        names = self._key_values("name", spawn.name, lambda column: table.parse(column, types.TEXT))
        self.names: list[str | None] = names.tolist()
        self.counts = self._key_values("count", spawn.count, partial(table.parse_with, _count))
        times = self._key_values("at", spawn.at, partial(table.parse_with, _time))
        if (at := self._key_column("at")) is not None:
            check_units(table, at, types.FLOAT)
        # `take` drops any time that no row has.
        self.at = times.take(range(len(table)))
        # This must not hold on to the reader, which knows every name.
        self.place = partial(_place_of_row, table, self._key_column("name") or 0)

    def spawn_in(self, row: int) -> Spawn:
        """Return a row's place, name and count, for a message about them."""
        name, count = self.names[row], self.counts[row]
        return replace(self._shared.spawn, span=self.place(row), name=name, count=count)

    def set_field(self, row: int, name: str, part: str, value: Entry) -> None:
        """Replace a field of one row, or a part of it."""
        self._settings[name].setdefault(row, []).append((part, value))

    def finish(self, edits: dict[Source, dict[Address, CellEdit]]) -> Spawning:
        """Read the fields and the behaviors. All the entities must have their names by now.

        If the table is in a workbook with formulas, what settings do to that is added to `edits`.
        """
        in_columns = (each.name for each in self._columns if each.name in self.kind.fields)
        names = dict.fromkeys([*self._shared.fields, *in_columns, *self._settings])
        fields = {name: self._field_values(name) for name in names}
        behaviors = self._behaviors()
        if has_formulas(self._table.source) and (own := dict(self._cell_edits(fields))):
            edits.setdefault(self._table.source, {}).update(own)
        return Spawning(self.kind, self.place, self.names, self.counts, self.at, fields, behaviors)

    def _cell_edits(
        self, fields: dict[str, Categorical[Any]]
    ) -> Iterator[tuple[Address, CellEdit]]:
        """Yield the edit that each setting of a field makes to the cell which that is read from."""
        table = self._table
        for (name, part), column in self._columns.items():
            for row, settings in self._settings.get(name, {}).items():
                value = fields[name][row]
                if value is not ABSENT and (
                    not part or any(each in (part, WHOLE) for each, _ in settings)
                ):
                    value = member_of(self.kind.fields[name].type, value, part)
                    parse = partial(table.cells(column).value, self._part_type(name, part))
                    texts, start = table.columns[column].values, table.request.options.start
                    yield (
                        address_of(table, row, column),
                        CellEdit(f"{self.names[row]}.{name}", value, parse, texts, start, table),
                    )

    # Cells

    def _key_column(self, key: str) -> int | None:
        """Return the column for a key of the `[[spawn]]`, such as `count`, if there is one."""
        return None if key in self.kind.fields else self._columns.get(FieldPart(key))

    def _key_values(
        self, key: str, default: T, parse: Callable[[int], ParsedColumn]
    ) -> Categorical[T]:
        """Return each row's value for a key of the `[[spawn]]`: its cell's, or else `default`."""
        if (column := self._key_column(key)) is None:
            return Categorical.repeating(default, len(self._table))
        cells = self._reported(key, column, parse(column)).values
        return Categorical([default if v is EMPTY else v for v in cells.values], cells.codes)

    def _reported(self, name: str, column: int, parsed: ParsedColumn) -> ParsedColumn:
        """Report the cells of a column that could not be parsed, and return the column."""
        for row, cause in parsed.failures.items():
            self._reader.errors.append(self._table.error_at(row, column, cause, name))
        return parsed

    def _part_type(self, name: str, part: str) -> types.Type:
        """Return a part's type. An unknown part is text, so that reading the field reports it."""
        type = self.kind.fields[name].type
        return type if part == WHOLE else members(type).get(part, types.TEXT)

    # Fields

    def _field_values(self, name: str) -> Categorical[Any]:
        """Return each row's value for a field, or `ABSENT` where the field keeps its default."""
        field, cells, unparsed_rows = self.kind.fields.get(name), {}, set[int]()
        for (owner, part), column in self._columns.items():
            if field and owner == name:
                parsed = self._table.parse(column, type := self._part_type(name, part))
                check_units(self._table, column, type)
                cells[part] = self._reported(name, column, parsed).values
                unparsed_rows.update(parsed.failures)
        given = self._joined(field, cells) if field and cells else self._repeating(EMPTY)
        if field and not field.computed:
            values, faulty_rows = self._completed(field, given, is_by_part=list(cells) != [WHOLE])
        else:
            # The field cannot be set, so every value for it is an error.
            values = self._repeating(ABSENT)
            faulty_rows = given.rows_where(lambda v: v is not EMPTY or name in self._shared.fields)
        # A part that could not be parsed has been reported, so do not also report it as missing.
        rows = {*faulty_rows[:MOST_SHOWN], *self._settings.get(name, ())} - unparsed_rows
        return values.changed({row: self._value_in(row, name, cells) for row in sorted(rows)})

    def _repeating(self, value: T) -> Categorical[T]:
        return Categorical.repeating(value, len(self._table))

    def _joined(self, field: types.Field, cells: dict[str, Categorical[Any]]) -> Categorical[Any]:
        """Join a field's columns into one, of whole values, `EMPTY` or `_Parts`."""
        if list(cells) == [WHOLE]:
            return cells[WHOLE]
        shape = shape_of(types.required(field.type))
        assert shape
        has_all_parts = cells.keys() == shape.members.keys()
        parts = list(shape.members if has_all_parts else cells)

        def join(values: tuple[Any, ...]) -> Any:
            if has_all_parts and EMPTY not in values:
                return shape.join(list(values))
            if all(each is EMPTY for each in values):
                return EMPTY
            return _Parts(zip(parts, values, strict=True))

        return zip_columns([cells[part] for part in parts]).map(join)

    def _completed(
        self, field: types.Field, given: Categorical[Any], is_by_part: bool
    ) -> tuple[Categorical[Any], list[int]]:
        """Complete and check each distinct value. Return the column, and the rows that failed."""
        reader, nowhere = self._reader, self._shared.spawn.span
        earliest = min(self.at.values)
        times = [earliest] * len(given.values)
        if holds_references(field.type) and len(self.at.values) > 1:
            # Whether a name may be used depends on when the row is spawned.
            timed = zip_columns([given, self.at])
            given, times = timed.map(lambda pair: pair[0]), [at for _, at in timed.values]
        values, is_faulty = list(given.values), [False] * len(given.values)
        for code in self._unfinished(field.type, values, earliest):
            value, values[code] = values[code], ABSENT
            parts = value if is_by_part and value is not EMPTY else {WHOLE: value}
            if entry := self._entry(field.name, parts, lambda _: nowhere):
                try:
                    entities = reader.entities(times[code], suggests=False)
                    values[code] = reader.value(field, entry.plain, entities)
                except ValueError:
                    is_faulty[code] = True
        faulty_rows = Categorical(is_faulty, given.codes).rows_where(bool) if any(is_faulty) else []
        return Categorical(values, given.codes), faulty_rows

    def _unfinished(self, type: types.Type, values: list[Any], earliest: Fraction) -> Iterable[int]:
        """Return the indexes of the values that lack something, or hold a name still to check."""
        if is_reference(type):
            # An entity of the right kind that is there before any of these rows needs no more.
            named, wanted = self._reader.named, types.required(type)
            assert isinstance(wanted, types.Entity)
            valid = {b for b in set(named.values()) if b.kind.is_a(wanted) and b.at <= earliest}
            return [code for code, name in enumerate(values) if named.get(name) not in valid]
        if holds_references(type):
            return range(len(values))
        if isinstance(type, types.PerEnum):
            # A cell such as `3 ore` leaves the other items out.
            count = len(type.enum.values)
            return [
                code
                for code, v in enumerate(values)
                if v is EMPTY or isinstance(v, _Parts) or len(v) < count
            ]
        return [code for code, v in enumerate(values) if v is EMPTY or isinstance(v, _Parts)]

    def _entry(
        self, name: str, parts: dict[str, Any], place: Callable[[str], Span]
    ) -> Entry | None:
        """Lay a row's values over what the `[[spawn]]` gives a field. `place` locates a part."""
        entry = self._shared.fields.get(name)
        for part, value in parts.items():
            if value is not EMPTY and not self._is_missing_reference(name, part, value):
                cell = entry_at(value, place(part))
                entry = cell if part == WHOLE else with_part(entry, part, cell)
        return entry

    def _is_missing_reference(self, name: str, part: str, value: Any) -> bool:
        """Return whether a reference is a mark for no value, such as `NA`, and no entity's name."""
        is_mark = isinstance(value, str) and is_missing(value) and value not in self._reader.named
        return is_mark and is_reference(self._part_type(name, part))

    def _value_in(self, row: int, name: str, cells: dict[str, Categorical[Any]]) -> Any:
        """Return one row's value for a field, with its settings, and report any error in it."""

        def place(part: str) -> Span:
            return self._table.place(row, self._columns[FieldPart(name, part)])

        entry = self._entry(name, {part: column[row] for part, column in cells.items()}, place)
        for part, value in self._settings.get(name, {}).get(row, ()):
            entry = self._reader.with_setting(self.kind.fields.get(name), entry, part, value)
        given = {name: entry} if entry else {}
        return self._reader.fields(self.kind, given, self.at[row]).get(name, ABSENT)

    # Behaviors

    def _behaviors(self) -> Categorical[Behaviors]:
        """Return each row's behaviors: those of the `[[spawn]]`, and then those in its cell."""
        column, errors = self._key_column("behaviors"), self._reader.errors
        texts = self._repeating("") if column is None else self._table.columns[column]
        distinct, nowhere = zip_columns([texts, self.at]), self._shared.spawn.span
        values, is_faulty, known_errors = [], [], len(errors)
        for text, at in distinct.values:
            values.append(self._read_behaviors(entry_at(text, nowhere), at, suggests=False))
            is_faulty.append(len(errors) > known_errors)
            # These errors have no row, so they are found again below.
            del errors[known_errors:]
        for row in Categorical(is_faulty, distinct.codes).rows_where(bool)[:MOST_SHOWN]:
            cell = entry_at(texts[row], self._table.place(row, column or 0))
            self._read_behaviors(cell, self.at[row], suggests=True)
        return Categorical(values, distinct.codes)

    def _read_behaviors(self, cell: Entry, at: Fraction, suggests: bool) -> Behaviors:
        entries = list(self._shared.behaviors)
        with self._reader.recovering(cell, "behaviors"):
            entries += _behaviors_in_cell(cell)
        return self._reader.behaviors(entries, self.kind, at, suggests)


def _time(cells: Cells, text: str) -> Any:
    """Parse a cell of the `at` column as an exact number of seconds, or `EMPTY`."""
    if is_date(text):
        if (seconds := cells.value(types.FLOAT, text)) < 0:
            raise ValueError(f"{text} is before the scenario's `start`")
        return read_duration(seconds)
    return EMPTY if is_missing(text) else read_duration(cells.number(text))


def _count(cells: Cells, text: str) -> Any:
    """Parse a cell of the `count` column as a whole number from 0, or `EMPTY`."""
    if is_missing(text):
        return EMPTY
    count = cells.value(types.INT, text)
    if count is EMPTY or count < 0:
        raise ValueError(f"expected at least 0, not {text}")
    return count


def _place_of_row(table: DataTable, name_column: int, row: int) -> Span:
    """Return the place of a row's name, or of its first cell if it has none."""
    return table.place(row, name_column if table.columns[name_column][row] else 0)


def _behaviors_in_cell(cell: Entry) -> list[Entry]:
    """Parse a cell such as `Pierce Impact(tier = 2)` into entries, as a `[[spawn]]` has them."""
    text, position, entries = cell.value, 0, []
    while position < len(text) and not is_missing(text):
        match = _BEHAVIOR.match(text, position)
        arguments = re.split("[,;]", match[2]) if match and match[2] else []
        pairs = [each.split("=") for each in arguments if each.strip()]
        if not match or any(len(pair) != 2 for pair in pairs):
            raise ValueError(f"expected names such as `First Second(level = 2)`, not {shown(text)}")
        fields = {key.strip(): value.strip() for key, value in pairs}
        entries.append(entry_at({**fields, "name": match[1]}, _span_within(cell, *match.span(1))))
        position = match.end()
    return entries


def _span_within(cell: Entry, start: int, end: int) -> Span:
    """Return the place of some of a cell's text, or of all of it if the file escapes that text."""
    span = cell.span
    if span.text != cell.value:
        return span
    return Span(span.source, span.start + start, span.start + end)
