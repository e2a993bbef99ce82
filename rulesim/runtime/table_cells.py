"""Puts the cells of a model's `table` declarations into a world's memory.

Each column is an array of words. A run starts from the cells as they are in the sheet, except for
those that its settings give other values.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from rulesim.attached_cache import AttachedCache
from rulesim.kernel.lib.random.rng import ORIGIN, bucket_bits, chain
from rulesim.kernel.library import stable_hash
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import Column, Table
from rulesim.language.ir.key_index import column_words
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.parts import dismantle, holds_lists
from rulesim.runtime.arrays import Words
from rulesim.runtime.state import State
from rulesim.runtime.words import list_word, offset_lists, plain_word, plain_words

_NAMES_AT_ONCE = 16_384
# Every world of a model starts from the same arrays.
_ROW_ARRAYS = AttachedCache[CheckedModel, Table, dict[str, Words]]()
_PACKED_COLUMNS = AttachedCache[CheckedModel, Column, tuple[Words, Words]]()


def _hashes_in_bulk(names: list[str]) -> Words:
    """Return a 63-bit hash of each name, fast enough for a million.

    It is a random weighted sum of the name's characters, put through SplitMix64's finalizer.
    """
    sums = []
    for start in range(0, len(names), _NAMES_AT_ONCE):
        texts = np.array(names[start : start + _NAMES_AT_ONCE], str)
        characters = texts.view(np.uint32).reshape(len(texts), -1)
        weights = [2 * stable_hash("character", at) + 1 for at in range(characters.shape[1])]
        sums.append(characters @ np.array(weights, np.uint64))
    mixed: Any = np.concatenate(sums)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(mixed >> np.uint64(1), np.int64)


def _row_arrays(table: Table) -> dict[str, Words]:
    """Return the arrays with which `kernel/lib/random/rows.py` draws a random row."""
    if table.is_keyed:
        keys = _hashes_in_bulk(table.values)
    else:
        keys = np.array([chain(ORIGIN, stable_hash(name)) for name in table.values], np.int64)
    rows_by_hash, bits = np.argsort(keys), bucket_bits(len(keys))
    bucket_starts = np.searchsorted(keys[rows_by_hash] >> 63 - bits, np.arange(2**bits + 1))
    return {"keys": keys, "rows_by_hash": rows_by_hash, "bucket_starts": bucket_starts}


def _packed(column: Column) -> tuple[Words, Words]:
    """Return the words of a column's cells, and of its lists as if these began the heap."""
    type, heap = column.item, list[int]()

    def word(leaf: types.Type, part: Any) -> int:
        if not isinstance(leaf, types.ListOf):
            return plain_word(leaf, part)
        start = len(heap)
        heap.extend(plain_words(leaf.item, part))
        return list_word(start, len(heap) - start)

    if type in (*types.NUMBERS, types.BOOL) or isinstance(type, types.Enum):
        words = column_words(type, column.cells)
    else:
        words = np.array([word(*part) for each in column.cells for part in dismantle(type, each)])
    return words.view(np.int64), np.array(heap, np.int64)


class TableCells:
    """The cells of one world. Their lists lie at the bottom of the heap, and never move."""

    def __init__(self, state: State) -> None:
        self._state, memory, world = state, state.memory, state.world
        self._sheet: dict[str, Words] = {}
        # The arrays that a run starts from.
        self._starting: dict[str, Words] = {}
        model = state.program.model
        for table, arrays in state.layout.declared_tables.items():
            for name, words in _ROW_ARRAYS.get(model, table, partial(_row_arrays, table)).items():
                memory.put(arrays.prefix + name, words)
            for name, column in table.columns.items():
                words, lists = _PACKED_COLUMNS.get(model, column, partial(_packed, column))
                if holds_lists(column.item):
                    words = offset_lists(words, world.heap_size)
                    world.heap_size = memory.put("heap", [*lists, 0], world.heap_size)
                self._sheet[arrays.cells[name]] = words
        self._sheet_end = world.heap_size
        # The array, first index and type of each cell that has been set.
        self._places: dict[str, tuple[str, int, types.Type]] = {}

    def _find(self, name: str) -> tuple[str, int, types.Type]:
        cell = self._state.program.model.cell_named(name)
        assert cell
        self._places[name] = (*self._state.cell_address(cell), cell.column.item)
        return self._places[name]

    def set(self, params: Mapping[str, Any]) -> None:
        """Use the sheets' values for the runs to come, except for the cells among `params`."""
        state, model = self._state, self._state.program.model
        state.world.heap_size, self._starting = self._sheet_end, dict(self._sheet)
        for name in sorted(params.keys() - model.globals.keys()):
            array, at, type = self._places.get(name) or self._find(name)
            if self._starting[array] is self._sheet[array]:
                self._starting[array] = self._sheet[array].copy()
            if type in types.NUMBERS:
                self._starting[array][at] = plain_word(type, params[name])
            else:
                words = state.words(type, params[name])
                self._starting[array][at : at + len(words)] = words
        for table, arrays in state.layout.declared_tables.items():
            if table.keys:
                index = table.index_under(params)
                self._starting[f"{arrays.prefix}rows_by_key"] = index.rows
                self._starting[f"{arrays.prefix}sorted_keys"] = index.keys
        # The word after the last list is kept too, so that the list never grows into it.
        state.world.heap_size += state.world.heap_size > self._sheet_end
        state.world.heap_floor = state.world.heap_size
        # Kernels also mark the word at the heap's end.
        state.memory.reserve("heap", state.world.heap_size + 1)
        self.restore()

    def restore(self) -> None:
        """Write all the cells again, to undo what a run has changed."""
        for array, words in self._starting.items():
            self._state.memory.put(array, words)
