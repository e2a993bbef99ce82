"""Prefetching for sequential rules, whose random order would otherwise miss the cache at each turn.

Three stages, each reading what the one before has fetched: the entity's own columns, the squares
and cells round it, and then the members of those squares.
"""

from dataclasses import replace

from rulesim.compiler.frame import Frame, Value
from rulesim.compiler.loops import Items
from rulesim.language.model import Rule

# Fewer entities than this stay in the cache anyway.
_LEAST_ENTITIES = 40_000
_TURNS_A_STAGE = 6


def foreseeing(frame: Frame, rule: Rule, turn: str, items: Items) -> Items:
    layout = frame.layout
    tables = layout.tables_of(rule.subject)
    if len(tables) != 1 or rule.behavior or frame.unit.options.trace:
        return items
    (table,) = tables
    used = {name for kernel in layout.library.reached([turn]) for name in kernel.names}
    groups: dict[str, list[str]] = {}
    for array in layout.library.arrays.values():
        if array.name in used:
            groups.setdefault(array.group, []).append(array.name)

    def slot(at: str, stage: int) -> str:
        return frame.let(items.item(f"{at} + {stage * _TURNS_A_STAGE * items.step}").code)

    def place(at: str, stage: int) -> str:
        ahead = slot(at, stage)
        return ", ".join(column.at(ahead) for column in table.fields["pos"])

    def foresee(at: str) -> None:
        own = groups.get(table.alive, [table.alive])
        own += [
            name
            for index in table.indexes
            for name in (f"{index}square_of", f"{index}seat")
            if name in used
        ]
        ahead = slot(at, 3)
        frame.emit(*(f"prefetch({array}, {ahead})" for array in own))
        if table.is_cell or not layout.is_placed(table, "pos"):
            return
        for other in layout.entity_tables:
            if other.is_cell and other.alive in groups:
                cell = frame.variable(f"cell_at({place(at, 2)})")
                rows = ("- world.columns", "+ 0", "+ world.columns")
                frame.emit(
                    *(
                        f"prefetch({array}, {cell} {row})"
                        for array in groups[other.alive]
                        for row in rows
                    )
                )
            if other.occupancy and f"{other.occupancy}first" in used:
                frame.emit(f"{other.occupancy}foresee_cells({place(at, 2)})")
            if f"{other.proximity}look" in used:
                with frame.block(f"if world.{other.proximity}fresh"):
                    frame.emit(f"{other.proximity}foresee_squares({place(at, 2)})")
                    frame.emit(f"{other.proximity}foresee_members({place(at, 1)})")

    last = f"{items.stop} - {3 * _TURNS_A_STAGE * items.step}"
    until = frame.variable(f"{last} if {table.count} > {_LEAST_ENTITIES} else 0")

    def item(at: str) -> Value:
        with frame.block(f"if {at} < {until}"):
            foresee(at)
        return items.item(at)

    return replace(items, item=item)
