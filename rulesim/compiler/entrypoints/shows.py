"""Lowers a kind's `show` lines to a kernel that fills `sketch`, which `runtime/views/` draws.

Each entity gets the index of the line that draws it, or -1, then a glyph and a colour as hashes of
their text. All but cells then get the start and the end of their line, and their reach.
"""

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.entrypoints.observers import observer_builder
from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.arithmetic import checked_finite
from rulesim.compiler.lower.builder import KernelBuilder, Unit, kernel_name
from rulesim.compiler.lower.loops.items import all_entities, for_each
from rulesim.compiler.lower.references import as_tagged, field_in_place
from rulesim.compiler.lower.values import Value, words_of, zeroed
from rulesim.kernel.library import Effort
from rulesim.language.ir.model import Show
from rulesim.language.ir.nodes import Expr
from rulesim.language.ir.types import FLOAT, VEC

# The number of words in `sketch` for a cell, and for any other entity.
CELL_WORDS, ENTITY_WORDS = 3, 8


def lower_shows(unit: Unit, shows: tuple[Show, ...], table: RecordTable) -> str:
    """Write the kernel that records each entity, as drawn by the last line whose `where` holds."""
    builder = observer_builder(unit, kernel_name("show", table.record), shows[0], *shows)
    builder.emit("world.sketch_size = 0")
    with for_each(builder, all_entities(builder, table.record)) as (entity, key):
        subject = Value(entity.type, entity.parts, Relation.OWN)
        builder.emit(
            f"world.actor = {as_tagged(builder, subject)}", "world.fuel = world.max_loop_turns"
        )
        for rank, show in reversed(list(enumerate(shows))):
            with (
                builder.using(
                    routine=show, subject=subject, rng_key=f"chain(world.rng_key, {key})"
                ),
                builder.block(f"if {builder.value(show.where).code if show.where else True}"),
            ):
                color = builder.evaluated(show.color).code if show.color else "0"
                shape = [] if table.is_cell else words_of(_shape(builder, show, table, subject))
                builder.append_words(
                    "sketch", [str(rank), builder.evaluated(show.glyph).code, color, *shape]
                )
                builder.emit("continue")
        width = CELL_WORDS if table.is_cell else ENTITY_WORDS
        builder.append_words("sketch", ["-1"] + ["0"] * (width - 1))
    return builder.finish(effort=Effort.LIGHT)


def _shape(builder: KernelBuilder, show: Show, table: RecordTable, subject: Value) -> list[Value]:
    """Return an entity's start, end and reach. By default it is a point at its own position."""

    def value_or(expr: Expr | None, otherwise: Value) -> Value:
        return checked_finite(builder, builder.value(expr), expr.span) if expr else otherwise

    position = zeroed(VEC)
    if builder.layout.is_placed(table, "pos"):
        position = field_in_place(builder, subject, table.record.fields["pos"])
    start = value_or(show.start, position)
    return [start, value_or(show.end, start), value_or(show.reach, zeroed(FLOAT))]
