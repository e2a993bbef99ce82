"""Prefetching for large rules, whose turns would otherwise each wait on the cache.

Each stage reads what the one before has fetched: the columns that `where` tests, the entity's other
columns, the squares and cells round it, the members of those squares, and the columns of
those that are near.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import KernelBuilder, Value, Whose
from rulesim.compiler.lower.loops import Items
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.ir.patterns import is_harmless
from rulesim.language.syntax.nodes import walk

# About how many entities outgrow the two fastest caches of a core.
_BEYOND_FIRST_CACHE, _BEYOND_SECOND_CACHE = 3000, 40_000
_BEYOND_EVERY_CACHE = 300_000
_TURNS_A_STAGE = 8
_STAGES = 5


def prefetching(builder: KernelBuilder, rule: Rule, turn: str, items: Items) -> Items:
    tables = builder.layout.tables_of(rule.subject)
    if len(tables) != 1 or tables[0].is_cell or rule.behavior or builder.unit.options.trace:
        return items
    prefetcher = _Prefetcher(builder, rule, tables[0], items, turn)
    last = f"{items.stop} - {_STAGES * _TURNS_A_STAGE * items.step}"
    count = tables[0].count
    least = _BEYOND_FIRST_CACHE if rule.sequential else _BEYOND_SECOND_CACHE
    until = builder.variable(f"{last} if {count} > {least} else 0")

    def item(at: str) -> Value:
        with builder.block(f"if {at} < {until}"):
            if rule.sequential:
                prefetcher.own_columns(at)
            if builder.layout.is_placed(tables[0], "pos"):
                with builder.block(f"if {count} > {_BEYOND_SECOND_CACHE}"):
                    prefetcher.surroundings(at)
                    prefetcher.neighbours(at)
        return items.item(at)

    return replace(items, item=item)


class _Prefetcher:
    def __init__(
        self, builder: KernelBuilder, rule: Rule, table: RecordTable, items: Items, turn: str
    ) -> None:
        self.builder, self.table, self.items = builder, table, items
        self.where = rule.where if rule.where and is_harmless(rule.where) else None
        self.library = builder.layout.library
        self.used = {name for kernel in self.library.reached([turn]) for name in kernel.names}

    def _used_in(self, group: str) -> list[str]:
        arrays = self.library.arrays.values()
        return [array.name for array in arrays if array.group == group and array.name in self.used]

    def _slot(self, at: str, stage: int) -> str:
        turns = stage * _TURNS_A_STAGE * self.items.step
        return self.builder.let(self.items.item(f"{at} + {turns}").code)

    @contextmanager
    def _if_likely_to_act(self, at: str, stage: int) -> Iterator[str]:
        builder, slot = self.builder, self._slot(at, stage)
        with builder.using(subject=Value(self.table.record, (slot,), Whose.OWN)):
            acts = builder.value(self.where).code if self.where else "True"
        with builder.when(acts):
            yield slot

    def own_columns(self, at: str) -> None:
        table, emit = self.table, self.builder.emit
        reads = (
            [part for part in walk(self.where) if isinstance(part, t.FieldRead)]
            if self.where
            else []
        )
        tested = [column.name for read in reads for column in table.fields[read.field.name]]
        slot = self._slot(at, 5)
        with self.builder.block(f"if not {table.all_alive}"):
            emit(f"prefetch({table.alive}, {slot})")
        emit(*(f"prefetch({array}, {slot})" for array in tested))
        indexed = [
            f"{index}{name}" for index in table.indexes for name in ("square_of", "seat", "cell_of")
        ]
        others = [
            a
            for a in (*self._used_in(table.alive), *indexed)
            if a in self.used and a not in (*tested, table.alive)
        ]
        with self._if_likely_to_act(at, 4) as slot:
            emit(*(f"prefetch({array}, {slot})" for array in others))

    def surroundings(self, at: str) -> None:
        builder, tables = self.builder, self.builder.layout.entity_tables
        cells = [array for table in tables if table.is_cell for array in self._used_in(table.alive)]
        grids = [
            each.cell_index
            for each in tables
            if each.cell_index and f"{each.cell_index}prepare" in self.used
        ]
        nears = [
            each.radius_index
            for each in tables
            if each.radius_index and f"{each.radius_index}look" in self.used
        ]
        for stage in [3] * bool(cells or grids or nears) + [2] * bool(nears):
            with self._if_likely_to_act(at, stage) as slot:
                place = ", ".join(column.at(slot) for column in self.table.fields["pos"])
                for index in nears:
                    with builder.block(f"if world.{index}fresh"):
                        builder.emit(
                            f"{index}foresee_{'squares' if stage == 3 else 'members'}({place})"
                        )
                if stage == 3:
                    builder.emit(*(f"{index}foresee_cells({place})" for index in grids))
                    cell = builder.variable(f"cell_at({place})") if cells else ""
                    rows = ("- world.columns", "+ 0", "+ world.columns")
                    builder.emit(
                        *(f"prefetch({array}, {cell} {row})" for array in cells for row in rows)
                    )

    def neighbours(self, at: str) -> None:
        builder, top = self.builder, self.items.top
        for sought in builder.layout.entity_tables:
            index = sought.radius_index
            if not index or f"{index}look" not in self.used:
                continue
            read = [
                c.name for parts in sought.fields.values() for c in parts if c.name in self.used
            ]
            with (
                builder.block(f"if world.{index}fresh and {sought.count} > {_BEYOND_EVERY_CACHE}"),
                self._if_likely_to_act(at, 1) as slot,
            ):
                place = ", ".join(column.at(slot) for column in self.table.fields["pos"])
                end = builder.variable(f"{index}foresee_neighbours({place}, {top})")
                with builder.counting(top, end) as found:
                    builder.emit(*(f"prefetch({array}, stack[{found}])" for array in read))
