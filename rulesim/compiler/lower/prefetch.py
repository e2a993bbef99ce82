"""Adds prefetching to the loop of a large rule, whose turns would otherwise each wait for memory.

Before each turn, the loop asks the CPU to fetch what later turns will need. It works in five
*stages*, each a fixed number of turns ahead, and each reads what the one before has fetched:

- Stage 5 fetches the columns that the rule's `where` tests.
- Stage 4 fetches the entity's other columns.
- Stage 3 fetches its lists and links, and the cells and the index's squares around it.
- Stage 2 fetches the members of those squares.
- Stage 1 fetches the columns of the entities that are near.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.loops.items import LoopItems
from rulesim.compiler.lower.values import TRUE, Value
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.syntax.nodes import walk

# About how many entities outgrow a core's own caches, if visited in shuffled order or in order.
_MANY_SHUFFLED, _MANY_IN_ORDER = 16_000, 40_000
# About how many outgrow the shared cache too. Only then are the neighbours' columns fetched.
_BEYOND_EVERY_CACHE = 300_000
_TURNS_A_STAGE = 8
_STAGES = 5


def prefetching(builder: KernelBuilder, rule: Rule, items: LoopItems) -> LoopItems:
    """Return the same items, but with prefetches emitted wherever an item is looked up."""
    if rule not in builder.shortcuts.prefetched:
        return items
    tables = builder.layout.tables_of(rule.subject)
    prefetcher = _Prefetcher(builder, rule, tables[0], items)
    last = f"{items.stop} - {_STAGES * _TURNS_A_STAGE * items.step}"
    count = tables[0].count
    least = _MANY_SHUFFLED if rule.sequential else _MANY_IN_ORDER
    until = builder.variable(f"{last} if {count} > {least} else 0")

    def item(at: str) -> Value:
        with builder.block(f"if {at} < {until}"):
            if rule.sequential:
                prefetcher.own_columns(at)
            prefetcher.lists_and_links(at)
            if builder.layout.is_placed(tables[0], "pos"):
                with builder.block(f"if {count} > {_MANY_IN_ORDER}"):
                    prefetcher.surroundings(at)
                    prefetcher.neighbours(at)
        return items.item(at)

    return replace(items, item=item)


class _Prefetcher:
    """The emitter of one rule's prefetches. In each method, `at` is the loop's current position."""

    def __init__(
        self, builder: KernelBuilder, rule: Rule, table: RecordTable, items: LoopItems
    ) -> None:
        self.builder, self.rule, self.table, self.items = builder, rule, table, items
        self.plan = plan = builder.shortcuts.prefetched[rule]
        self.where, tables = plan.condition, builder.layout.entity_tables
        self.by_distance = [
            each for each in tables if each.radius_index and each.record in plan.by_distance
        ]
        self.by_cell = [each for each in tables if each.cell_index and each.record in plan.by_cell]

    def _columns_used(self, table: RecordTable) -> list[str]:
        used = (name for name in table.fields if (table.record, name) in self.plan.fields)
        return [column.name for name in used for column in table.fields[name]]

    def _slot(self, at: str, stage: int) -> str:
        """Return the slot of the entity whose turn is that many stages ahead."""
        turns = stage * _TURNS_A_STAGE * self.items.step
        return self.builder.let(self.items.item(f"{at} + {turns}").code)

    def _turn_of(self, slot: str) -> AbstractContextManager[None]:
        return self.builder.using(subject=Value(self.table.record, (slot,), Relation.OWN))

    @contextmanager
    def _if_likely_to_act(self, at: str, stage: int) -> Iterator[str]:
        """Open a block that runs if the entity at that stage passes `where`. Yield its slot."""
        builder, slot = self.builder, self._slot(at, stage)
        with self._turn_of(slot):
            acts = builder.value(self.where).code if self.where else TRUE
        with builder.when(acts):
            yield slot

    def own_columns(self, at: str) -> None:
        """Emit stages 5 and 4. Only a shuffled order needs them."""
        table, emit = self.table, self.builder.emit
        parts = walk(self.where) if self.where else ()
        reads = [p for p in parts if isinstance(p, t.FieldRead) and isinstance(p.owner, t.Self)]
        tested = [column.name for read in reads for column in table.fields[read.field.name]]
        slot = self._slot(at, 5)
        with self.builder.block(f"if not {table.all_alive}"):
            emit(f"prefetch({table.alive}, {slot})")
        emit(*(f"prefetch({array}, {slot})" for array in tested))
        others = [column for column in self._columns_used(table) if column not in tested]
        if self.plan.draws:
            others.append(table.key)
        others += [column.name for column in table.clocks.get(self.rule, ())]
        if self.plan.moves and table.radius_index in table.indexes:
            others += [f"{table.radius_index}square_of", f"{table.radius_index}member_index"]
        if self.plan.moves and table.cell_index in table.indexes:
            others.append(f"{table.cell_index}cell_of")
        if table.marked:
            others.append(f"{table.cell_index}spot_of")
        with self._if_likely_to_act(at, 4) as slot:
            emit(*(f"prefetch({array}, {slot})" for array in others))

    def lists_and_links(self, at: str) -> None:
        """Emit prefetches of both ends of each list, and each run of links, that the turn reads."""
        builder = self.builder
        for source, conditions in self.plan.followed:
            with self._if_likely_to_act(at, 3) as slot, self._turn_of(slot):
                # A branch here would be mispredicted as often as the turn's own. So a condition
                # that fails turns the position into 0.
                wanted = "".join(f" * int({builder.value(each).code})" for each in conditions)
                if isinstance(source, t.Linked):
                    index = builder.layout.adjacencies[source.link, source.incoming]
                    array, start, stop = f"{index}others", builder.fresh(), builder.fresh()
                    node = builder.value(source.at).code
                    builder.emit(f"{start}, {stop} = {index}stretch({node})")
                else:
                    assert isinstance(source.owner, t.FieldRead)
                    items = self.table.fields[source.owner.field.name][0].at(slot)
                    array, start, stop = "heap", f"list_start({items})", f"list_end({items})"
                builder.emit(f"prefetch({array}, {start}{wanted})")
                builder.emit(f"prefetch({array}, ({stop} - 1){wanted})")

    def surroundings(self, at: str) -> None:
        """Emit stages 3 and 2 for the cells and the spatial indexes."""
        builder, tables = self.builder, self.builder.layout.entity_tables
        cells = [array for table in tables if table.is_cell for array in self._columns_used(table)]
        cell_indexes = [each.cell_index for each in self.by_cell]
        radius_indexes = [each.radius_index for each in self.by_distance]
        if not (cells or cell_indexes or radius_indexes):
            return
        for stage in (3, 2) if radius_indexes else (3,):
            with self._if_likely_to_act(at, stage) as slot:
                position = ", ".join(column.at(slot) for column in self.table.fields["pos"])
                for index in radius_indexes:
                    with builder.block(f"if {index}can_prefetch()"):
                        builder.emit(
                            f"{index}prefetch_{'squares' if stage == 3 else 'members'}({position})"
                        )
                if stage == 3:
                    builder.emit(*(f"{index}prefetch_cells({position})" for index in cell_indexes))
                    cell = builder.variable(f"cell_at({position})") if cells else ""
                    rows = ("- world.columns", "+ 0", "+ world.columns")
                    builder.emit(
                        *(f"prefetch({array}, {cell} {row})" for array in cells for row in rows)
                    )

    def neighbours(self, at: str) -> None:
        """Emit stage 1."""
        builder, top = self.builder, self.items.top
        for searched in self.by_distance:
            index, read = searched.radius_index, self._columns_used(searched)
            with (
                builder.block(
                    f"if {index}can_prefetch() and {searched.count} > {_BEYOND_EVERY_CACHE}"
                ),
                self._if_likely_to_act(at, 1) as slot,
            ):
                position = ", ".join(column.at(slot) for column in self.table.fields["pos"])
                end = builder.variable(f"{index}prefetch_neighbours({position}, {top})")
                with builder.for_range(top, end) as found:
                    builder.emit(*(f"prefetch({array}, stack[{found}])" for array in read))
