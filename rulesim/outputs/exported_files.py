"""Writes the CSV files of a run's final entities and events, from the rows that it exports."""

from collections.abc import Collection, Iterator

import numpy as np

from rulesim.compiler.lower.exports import ENTITY_HEADER, EVENT_HEADER
from rulesim.diagnostics import Code, InputError, unknown
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.parts import assemble, flattened, is_reference, leaves, shape_of
from rulesim.language.ir.types import Entity, Enum, ListOf, Record, Type
from rulesim.outputs.csv_files import CsvFile, lines_of, named_cells, number_cells, quoted
from rulesim.runtime.arrays import Array, Words
from rulesim.runtime.state import State
from rulesim.runtime.values import side_by_side
from rulesim.runtime.words import (
    as_leaf,
    dice_texts,
    from_plain_word,
    gather_packed,
    list_extent,
    slot_of,
    table_number_of,
)


def exported_records(model: CheckedModel, events: Collection[str]) -> list[Record]:
    """Return the kinds that get a file, and the events that `--events` names; or raise."""
    by_name = {each.name: each for each in model.events}
    for name in events:
        if name not in by_name:
            message = f"`--events`: there is no event named `{name}`"
            raise InputError(unknown(Code.USAGE, message, name, None, by_name, "the events are"))
    has_state = (
        k for k in model.kinds if not (k.is_cell and all(f.computed for f in k.fields.values()))
    )
    return [*has_state, *(by_name[name] for name in dict.fromkeys(events))]


def file_name(record: Record) -> str:
    return f"{'entities' if isinstance(record, Entity) else 'events'}/{record.name}.csv"


class ExportedFiles:
    """A `Sink` that makes a CSV file of each exported kind and event."""

    def __init__(self, state: State) -> None:
        self._state, self._items = state, np.zeros(0, np.int64)
        self._files: dict[Record, CsvFile] = {}

    def take(self) -> dict[str, CsvFile]:
        """Return each file's rows so far, by the file's name."""
        files = {file_name(each): self._file(each) for each in self._state.layout.exports}
        self._files = {}
        return files

    def _file(self, record: Record) -> CsvFile:
        if record not in self._files:
            if isinstance(record, Entity):
                own = ["seed", "id", "name"]
                own += ["behaviors"] if self._has_behaviors(record) else []
            else:
                own = ["seed", "tick", "time", "kind", "entity", "name"]
            fields = record.fields.items()
            titles = [
                title for name, each in fields for title, _ in flattened(name, each.type, None)
            ]
            self._files[record] = CsvFile(side_by_side(own, titles))
        return self._files[record]

    def _has_behaviors(self, kind: Entity) -> bool:
        return bool(self._state.layout.tables[kind].behaviors)

    def add(self, record: Record, words: Words, items: Words) -> None:
        field_types, self._items = [each.type for each in record.fields.values()], items
        header = ENTITY_HEADER if isinstance(record, Entity) else EVENT_HEADER
        rows = words.reshape(-1, header + sum(len(leaves(type)) for type in field_types))
        stored = iter(rows.T)
        columns = [number_cells(next(stored))]
        if isinstance(record, Entity):
            entities, behaviors = next(stored), next(stored)
            columns += [_ids(entities), self._names(entities)]
            if self._has_behaviors(record):
                names = [each.record.name for each in self._state.tables]
                columns.append(self._lists(Enum("behavior", names), behaviors))
        else:
            ticks, times, entities = next(stored), next(stored).view(np.float64), next(stored)
            kinds = [*(each.record.name for each in self._state.tables), ""]
            indexes = np.where(entities < 0, -1, table_number_of(entities))
            columns += [number_cells(ticks), number_cells(times), named_cells(kinds, indexes)]
            columns += [_ids(entities), self._names(entities)]
        columns += [column for type in field_types for column in self._columns(type, stored)]
        self._file(record).add(lines_of(columns))

    def _names(self, entities: Array) -> list[str]:
        """Return the cell of each entity's name, which is empty unless the scenario gave it one."""
        if not (names := self._state.names):
            return [""] * len(entities)
        cells = [each.number for each in self._state.tables if each.is_cell]
        ids = np.where(np.isin(table_number_of(entities), cells), -1, slot_of(entities))
        return [quoted(names[id]) if id in names else "" for id in ids.tolist()]

    def _columns(
        self, type: Type, stored: Iterator[Array], is_present: Array | None = None
    ) -> Iterator[list[str]]:
        """Take as many stored columns as a type has leaves, and yield the cells of each part."""
        if is_reference(type):
            yield _ids(next(stored))
        elif isinstance(type, types.Optional):
            flags = next(stored) != 0
            yield from self._columns(type.inner, stored, flags)
        elif types.is_packed(type):
            width = type.size * len(leaves(type.innermost))
            unpacked = iter(gather_packed(self._items, next(stored), width).T)
            for _ in range(type.size):
                yield from self._columns(type.innermost, unpacked)
        elif shape := shape_of(type):
            for member in shape.members.values():
                yield from self._columns(member, stored, is_present)
        elif isinstance(type, ListOf):
            yield self._lists(type.item, next(stored))
        elif type is types.DICE:
            texts = dice_texts(stored)
            rows = np.arange(len(texts))
            yield named_cells(
                [*texts, ""], rows if is_present is None else np.where(is_present, rows, -1)
            )
        elif isinstance(type, Enum):
            indexes = next(stored) if is_present is None else np.where(is_present, next(stored), -1)
            yield named_cells([*type.values, ""], indexes)
        else:
            leaf = types.FLOAT if type is types.TIMER else types.assigned_type(type)
            yield number_cells(as_leaf(leaf, next(stored)), is_present)

    def _lists(self, item: Type, lists: Array) -> list[str]:
        """Return the cell of each list, which has its items with spaces between."""
        cells, width = [], len(leaves(item))
        for start, size in zip(*(each.tolist() for each in list_extent(lists)), strict=True):
            words = iter(self._items[start : start + size].tolist())

            def leaf(type: Type, words: Iterator[int] = words) -> object:
                return (
                    slot_of(next(words))
                    if is_reference(type)
                    else from_plain_word(type, next(words))
                )

            cells.append(
                quoted([assemble(item, leaf) for _ in range(size // width)]) if size else ""
            )
        return cells


def _ids(references: Array) -> list[str]:
    """Return the cell of each entity's id. That of `none` is empty."""
    return number_cells(slot_of(references), references >= 0)
