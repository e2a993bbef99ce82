"""Gathers the entities that a scenario spawns, from its `[[spawn]]` entries and its `[map]`.

The scenario's loader adds the map, then each `[[spawn]]`, then any settings for named entities, and
calls `finish`. Values are read only then, since a field may name an entity that comes later.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from itertools import groupby
from typing import Any

from rulesim.diagnostics import MOST_SHOWN, Address, Code, Diagnostic, InputError, Source
from rulesim.files import Files
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.types import Entity, Record
from rulesim.language.value_readers import shown
from rulesim.scenario.entries import Entry, entry_at
from rulesim.scenario.population.drafts import Birth, Draft, DraftReader
from rulesim.scenario.population.keys import TABLE_KEYS, SpawnTable
from rulesim.scenario.population.link_ends import missing_ends
from rulesim.scenario.population.maps import (
    Map,
    MapRow,
    grid_legend,
    live_map,
    place_in,
    rows_after,
)
from rulesim.scenario.population.spawn_columns import open_columns
from rulesim.scenario.population.spawn_options import spawn_options
from rulesim.scenario.population.spawn_rows import SpawnRows
from rulesim.scenario.population.spawning import Spawn, Spawning, Spawns, by_column
from rulesim.scenario.schema import SimConfig, validate
from rulesim.scenario.set_cells import feeds_a_table
from rulesim.tabular.fields import WHOLE
from rulesim.tabular.live_formulas import CellEdit, Edits, LiveCells
from rulesim.tabular.live_tables import live_cells, live_table


class Population(DraftReader):
    """A scenario's spawns and map while they are being gathered. `finish` raises their errors."""

    def __init__(self, model: CheckedModel, config: SimConfig, files: Files, edits: Edits) -> None:
        """`edits` are what settings do to workbooks, whose formulas then follow."""
        super().__init__(model, config)
        self._edits = edits
        # What settings of fields do to the workbooks with formulas that the entities are from.
        self.field_edits: dict[Source, dict[Address, CellEdit]] = {}
        self._live_cells: list[Callable[[], LiveCells]] = []
        self.config, self.files = config, files
        # The spawns in order: a draft for a plain one, and the rows for one with a table.
        self._sources: list[Draft | SpawnRows] = []
        # A drawn map's legend is read at the end. That of a grid of values is read at once.
        self._legend: dict[str, dict[str, Entry]] = {}
        self._map_rows: list[Sequence[str]] = []
        self._grid_legend: dict[str, dict[str, Any]] = {}
        self._warnings: list[Diagnostic] = []

    def add_spawn(self, entry: Entry, pos: Entry | None = None) -> None:
        """Add one `[[spawn]]`. `pos` is the position, for one that a map's legend gives."""
        if self._amends(entry):
            return
        with self.recovering(entry):
            keys = validate(
                SpawnTable,
                entry,
                lambda key: self._misplaced_field(entry, key),
                start=self.model.start,
            )
            kind = self.record(entry.at(["kind"]), Entity, "kind")
            spawn = Spawn(kind, entry.at(["name"]).span, keys.name, keys.count, keys.at)
            fields = dict(given.value) if (given := entry.get("fields")) else {}
            draft = Draft(spawn, fields | ({"pos": pos} if pos else {}), entry.items("behaviors"))
            if entry.get("csv"):
                options = spawn_options(entry, keys, self.model.start)
                table, columns = open_columns(entry, kind, self.files, options, self.errors)
                if feeds_a_table(self.model, table.source):
                    self._live_cells.append(partial(live_cells, table))
                if table.source in self._edits:
                    table = table.with_texts(live_table(table).texts_after(self._edits))
                self._warnings += table.warnings
                self._add_rows(SpawnRows(draft, table, columns, self))
            elif stray := next(filter(None, map(entry.get, TABLE_KEYS)), None):
                message = "this key says how to read a table, but this `[[spawn]]` has no table"
                help = 'add `csv = "…"`, which may also name a workbook or JSON'
                raise InputError(Diagnostic(Code.SETTING, message, stray.key_span, help=help))
            else:
                self._check(spawn, spawn.name in self.named)
                if spawn.name:
                    self.named[spawn.name] = Birth(kind, spawn.at)
                self._sources.append(draft)

    def _amends(self, entry: Entry) -> bool:
        """Apply a `[[spawn]]` that only changes an earlier entity, and return whether this is one.

        It has only a `name` and `fields`. The entity of that name may be a row of a table.
        """
        name, fields = entry.get("name"), entry.get("fields")
        is_bare = name and fields and isinstance(fields.value, dict) and len(entry.value) == 2
        if not (name and fields and is_bare and str(name.value) in self.named):
            return False
        for field, value in fields.value.items():
            self.set_field(str(name.value), [field], value)
        return True

    def _misplaced_field(self, entry: Entry, key: str) -> str:
        """Return advice for an unknown key of a `[[spawn]]`, if it is a field of the kind."""
        kind = self.model.types.get(str(entry.at(["kind"]).value))
        return (
            f"write `fields = {{ {key} = … }}`"
            if isinstance(kind, Record) and key in kind.fields
            else ""
        )

    def _check(self, spawn: Spawn, is_taken: bool) -> None:
        """Raise `InputError` if a spawn's count is too large, or its name is not for it alone."""
        if spawn.count > self.config.limits.entities:
            message = f"this is more than the limit of {self.config.limits.entities:,} entities"
            help = "raise `entities` under `[limits]`"
            raise InputError(Diagnostic(Code.LIMIT, message, spawn.span, help=help))
        if spawn.name and spawn.count != 1:
            message = f"a name can be given to only one entity, but `count` is {spawn.count}"
            raise InputError(Diagnostic(Code.SETTING, message, spawn.span))
        if spawn.name and is_taken:
            message = f"two entities are named `{spawn.name}`"
            source, row = self._source_of(spawn.name)
            first = source.place(row) if isinstance(source, SpawnRows) else source.spawn.span
            related = [(first, "first given here")]
            raise InputError(Diagnostic(Code.DUPLICATE, message, spawn.span, related=related))

    def _add_rows(self, rows: SpawnRows) -> None:
        """Add the rows of a `[[spawn]]`'s table, check their counts, and note their names."""
        if not rows.names:
            return
        self._sources.append(rows)
        limit = self.config.limits.entities
        refused = set(rows.counts.rows_where(lambda count: count > limit))
        refused |= {row for row in rows.counts.rows_where(lambda n: n != 1) if rows.names[row]}
        births, named = rows.at.map(lambda at: Birth(rows.kind, at)).tolist(), self.named
        for row, name in enumerate(rows.names) if any(rows.names) else ():
            if name in named:
                refused.add(row)
            elif name and row not in refused:
                named[name] = births[row]
        for row in sorted(refused)[:MOST_SHOWN]:
            spawn = rows.spawn_in(row)
            with self.recovering(entry_at("", spawn.span)):
                self._check(spawn, is_taken=True)

    def _source_of(self, name: str) -> tuple[Draft | SpawnRows, int]:
        """Return the draft or the table that spawns a named entity, and its row in a table."""
        for source in self._sources:
            if isinstance(source, SpawnRows) and name in source.names:
                return source, source.names.index(name)
            if isinstance(source, Draft) and source.spawn.name == name:
                return source, 0
        raise KeyError(name)

    def add_map(self, entry: Entry, rows: list[MapRow]) -> None:
        """Add a `[map]` with these rows, and the entities that its legend spawns."""
        source = rows[0].span.source
        if feeds_a_table(self.model, source):
            self._live_cells.append(partial(live_map, source))
        if source in self._edits:
            with self.recovering(entry):
                rows = rows_after(rows, self._edits)
        self._map_rows = [cells for cells, _ in rows]
        if self.model.cell and (field := entry.get("field")):
            with self.recovering(field):
                self._grid_legend = grid_legend(field, self.model.cell, rows)
            return
        spawns: dict[str, list[Entry]] = {}
        for symbol, meaning in entry.at(["legend"]).value.items():
            if len(symbol) != 1 and isinstance(self._map_rows[0], str):
                self.errors.append(
                    Diagnostic(
                        Code.SETTING,
                        "a symbol in the legend must be one character",
                        meaning.key_span,
                    )
                )
            self._legend[symbol] = {
                key: value for key, value in meaning.value.items() if key != "spawn"
            }
            spawns[symbol] = [
                entry_at({"kind": each.value}, each.span) if isinstance(each.value, str) else each
                for each in meaning.items("spawn")
            ]
        for y, row in enumerate(rows):
            for x, symbol in enumerate(row.cells):
                if symbol not in spawns:
                    message = (
                        f"the legend has no {shown(symbol)}, which the map has at row {y + 1}, "
                        f"column {x + 1}"
                    )
                    notes = [f"the legend has: {' '.join(map(shown, self._legend))}"]
                    self.errors.append(
                        Diagnostic(Code.SETTING, message, place_in(row, x), notes=notes)
                    )
                for each in spawns.setdefault(symbol, []):
                    # On a grid of hexes, odd rows lie half a cell to the right of even ones.
                    x_offset = 0.25 + y % 2 / 2 if self.model.is_hex else 0.5
                    self.add_spawn(each, entry_at([x + x_offset, y + 0.5], each.span))

    def set_field(self, name: str, path: list[str], value: Entry) -> None:
        """Replace a field of a named entity, as `--set north.reach=12` does.

        `path` is the field's name, and then the part's if only one part is set.
        """
        source, row = self._source_of(name)
        field, part = path[0], path[1] if len(path) > 1 else WHOLE
        if isinstance(source, SpawnRows):
            source.set_field(row, field, part, value)
        else:
            declared, given = source.spawn.kind.fields.get(field), source.fields.get(field)
            source.fields[field] = self.with_setting(declared, given, part, value)

    def finish(self) -> tuple[Spawns, Map | None]:
        """Read all the values, and return the spawns and any map, or raise all the errors."""
        spawnings: list[Spawning] = []
        for _, group in groupby(self._sources, type):
            sources = list(group)
            spawnings += (
                each.finish(self.field_edits) for each in sources if isinstance(each, SpawnRows)
            )
            spawnings += by_column(self.spawn(each) for each in sources if isinstance(each, Draft))
        cell = self.model.cell
        # The map is applied before any entity is spawned, so its cells can name none: time -1.
        legend = {
            symbol: self.fields(cell, given, Fraction(-1))
            for symbol, given in self._legend.items()
            if cell
        }
        if errors := self.errors or list(missing_ends(spawnings)):
            raise InputError(*errors)
        finished_map = Map(self._map_rows, legend | self._grid_legend) if self._map_rows else None
        spawns = Spawns(spawnings, self.follows_params, self._warnings, self._live_cells)
        return spawns, finished_map
