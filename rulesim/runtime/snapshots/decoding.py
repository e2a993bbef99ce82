"""Reads a snapshot's arrays, and converts them to the words of the world that is being restored.

`taking.py` describes the arrays. Native code trusts every index that it is given, and a file may
hold anything, so each array's type, length and range are checked. A failed check raises `Damaged`.
The rules may have been edited since, so tables and enum values are matched by name.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rulesim.compiler.layout import RecordTable
from rulesim.diagnostics import CannotGoOn, Code, Diagnostic
from rulesim.files.archives import Damaged
from rulesim.kernel.lib.core.clock import FAR
from rulesim.language.ir import types
from rulesim.language.ir.parts import is_reference, leaves
from rulesim.language.ir.types import Enum, ListOf, Type
from rulesim.runtime.arrays import Array
from rulesim.runtime.clock import LATEST_FAR_TIME, convert_times
from rulesim.runtime.snapshots.catalogue import leaf_names
from rulesim.runtime.state import State
from rulesim.runtime.words import as_words, list_word, tag
from rulesim.scenario.checkpoints.world_header import Header, path_of

MIN_INT, MAX_INT = -(2**63), 2**63 - 1


class Decoder:
    """Checked access to the arrays of one snapshot, which `fetch` gives by name.

    In each method, `count` is the length that the array must have, or None for any length. The
    world's tables must have their numbers of rows before a reference is read.
    """

    def __init__(self, header: Header, fetch: Callable[[str], Array], state: State) -> None:
        self._header, self._fetch, self._state = header, fetch, state
        # The path and the number of rows of each saved table.
        self._paths = list(header.tables)
        self._row_counts = [table.rows for table in header.tables.values()]
        # The time of the snapshot, in its own units.
        self.saved_time = header.tick * header.units_a_tick

    def array(self, name: str, dtype_kind: str, count: int | None) -> Array:
        """Return a flat array whose NumPy `dtype.kind` is the one given."""
        found = self._fetch(name)
        if found.dtype.kind != dtype_kind or found.ndim != 1 or count not in (None, len(found)):
            raise Damaged(f"`{name}` has the wrong type or length")
        return found

    def ints(
        self, name: str, count: int | None, least: int = MIN_INT, most: int = MAX_INT
    ) -> Array:
        """Return an array of ints from `least` to `most`."""
        found = self.array(name, "i", count)
        is_too_low = len(found) and least > MIN_INT and found.min().item() < least
        is_too_high = len(found) and most < MAX_INT and found.max().item() > most
        if is_too_low or is_too_high:
            raise Damaged(f"`{name}` holds a value that is out of range")
        return found

    def increasing(self, name: str, count: int, most: int) -> Array:
        """Return an array of ints from 0 to `most`, each greater than the one before."""
        found = self.ints(name, count, 0, most)
        if (found[1:] <= found[:-1]).any():
            raise Damaged(f"`{name}` is out of order")
        return found

    def bools(self, name: str, count: int | None) -> Array:
        """Return an array of bools whose bytes are all 0 or 1."""
        found = self.array(name, "b", count)
        if found.view(np.uint8).max(initial=0) > 1:
            raise Damaged(f"`{name}` holds a value that is neither true nor false")
        return found

    def times(self, name: str, count: int, least: int, most: int | None = None) -> Array:
        """Return an array of times in the world's units. The bounds are in the snapshot's."""
        has_far_times = self._header.format > 1
        if most is None:
            most = LATEST_FAR_TIME if has_far_times else MAX_INT - 1
        found = self.ints(name, count, least, most).astype(np.int64, copy=False)
        old, new = self._header.units_a_tick, self._state.world.units_a_tick
        return convert_times(found, old, new, has_far_times)

    def column(self, name: str, leaf: Type, count: int | None, single: bool = False) -> Array:
        """Return a column of the scalar type `leaf`. With `single`, floats must fit in 32 bits.

        The items of lists are put on the world's heap. An enum value that has been removed is -1.
        """
        if isinstance(leaf, ListOf):
            assert count is not None
            return self._lists(name, leaf.item, count)
        if is_reference(leaf):
            layout = self._state.layout
            return self.references(name, layout.tables_of(leaf), count, layout.is_tagged(leaf))
        if isinstance(leaf, Enum):
            return self._enum_indexes(name, leaf, count)
        if leaf is types.TIMER:
            assert count is not None
            return self.times(name, count, -FAR)
        if leaf is types.RESOURCE:
            return self.ints(name, count, 0, self._header.resources - 1)
        if leaf is types.FLOAT:
            found = self.array(name, "f", count)
            most = np.finfo(np.float32 if single else np.float64).max
            if not -most <= found.min(initial=0) <= found.max(initial=0) <= most:
                raise Damaged(f"`{name}` holds a number that is not finite")
            return found
        return self.bools(name, count) if leaf is types.BOOL else self.ints(name, count)

    def whole_column(
        self, name: str, leaf: Type, count: int, is_in_use: Array | bool, single: bool = False
    ) -> Array:
        """Return a column in which a removed enum value is an error, unless it is not in use."""
        values = self.column(name, leaf, count, single)
        if not isinstance(leaf, Enum) or not (is_removed := (values < 0)).any():
            return values
        is_removed &= is_in_use
        if name.endswith(".held"):
            is_removed &= self.bools(f"{name.removesuffix('.held')}.present", count)
        if is_removed.any():
            raise self.removed_value_error(name, leaf, int(is_removed.argmax()))
        return np.asarray(np.maximum(values, 0))

    def references(
        self, name: str, tables: Sequence[RecordTable], count: int | None, is_tagged: bool = True
    ) -> Array:
        """Return references into these tables. One that points elsewhere becomes `none`."""
        rows = self.ints(name, count, -1).astype(np.int64, copy=False)
        # The index of the saved table that they point into: one for all, or one for each.
        saved_tables: Any = self._header.refers_to.get(name)
        if saved_tables is None:
            saved_tables = self.ints(f"{name}/sheaf", len(rows), 0, len(self._paths) - 1)
        elif saved_tables >= len(self._paths):
            raise Damaged(f"`{name}` refers to a kind that does not exist")
        if (rows >= np.array(self._row_counts)[saved_tables]).any():
            raise Damaged(f"`{name}` refers to a row that does not exist")
        memory = self._state.memory
        by_path = {path_of(each.record): each.number for each in tables if memory.get(each.count)}
        numbers = np.array([by_path.get(path, -1) for path in self._paths])[saved_tables]
        if not is_tagged:
            return rows if (numbers >= 0).all() else np.where(numbers < 0, -1, rows)
        tagged = tag(rows, numbers)
        tagged[(rows < 0) | (numbers < 0)] = -1
        return np.asarray(tagged)

    def _enum_indexes(self, name: str, enum: Enum, count: int | None) -> Array:
        saved_values = self._header.enums.get(enum.name, [])
        indexes = self.ints(name, count, 0, len(saved_values) - 1)
        if saved_values == enum.values:
            return indexes
        # A removed value is no error yet, since the caller may find that its row is dead.
        new_indexes = [*(enum.ranks.get(value, -1) for value in saved_values), -1]
        return np.array(new_indexes, np.int32)[indexes]

    def removed_value_error(self, name: str, enum: Enum, row: int) -> CannotGoOn:
        """Return the error for a row of a column that holds a value which the enum has lost."""
        value = self._header.enums[enum.name][self.ints(name, None)[row]]
        message = (
            f"`{value}` has been removed from `{enum}`, but the saved world still uses "
            f"it in `{name}`"
        )
        return CannotGoOn(
            Diagnostic(
                Code.MISMATCH, message, help="keep the value in the enum, even if no rule uses it"
            )
        )

    def _lists(self, name: str, item: Type, count: int) -> Array:
        """Put a column's lists on the heap, without references to `none`. Return their words."""
        names, item_leaves = leaf_names(f"{name}/items", item), leaves(item)
        first = self.column(names[0], item_leaves[0], None)
        others = zip(names[1:], item_leaves[1:], strict=True)
        columns = [first, *(self.column(each, leaf, len(first)) for each, leaf in others)]
        if isinstance(item, Enum) and (first < 0).any():
            raise self.removed_value_error(names[0], item, int(first.argmin()))
        words = [as_words(leaf, each) for leaf, each in zip(item_leaves, columns, strict=True)]
        return self.put_lists(name, count, words, first >= 0 if is_reference(item) else None)[0]

    def put_lists(
        self, name: str, count: int, item_columns: list[Array], keep: Array | None
    ) -> tuple[Array, Array, Array]:
        """Put the items of the column of lists `name` on the heap, or only those in a mask.

        `item_columns` has an array of words for each leaf of the items. Returns each list's word,
        and where it starts and ends among the items that were kept.
        """
        memory, scalars = self._state.memory, self._state.world
        item_width, item_count = len(item_columns), len(item_columns[0])
        starts = self.ints(f"{name}/start", count, 0, item_count).astype(np.int64)
        ends = starts + self.ints(f"{name}/size", count, 0, item_count).astype(np.int64)
        if (ends > item_count).any():
            raise Damaged(f"a list in `{name}` extends past the end of its items")
        items = np.stack(item_columns, axis=1)
        if keep is not None and not keep.all():
            kept_before = np.concatenate([[0], np.cumsum(keep)])
            items, starts, ends = items[keep], kept_before[starts], kept_before[ends]
        base = scalars.heap_size
        memory.reserve("heap", base + items.size + 1)
        scalars.heap_size = scalars.heap_kept = memory.put("heap", items, base)
        memory.arrays["usage"][base : scalars.heap_size + 1] = 0
        sizes = (ends - starts) * item_width
        scalars.longest_list = max(scalars.longest_list, int(sizes.max(initial=0)))
        return list_word(base + starts * item_width, sizes), starts, ends
