"""Lowers *exports*: a row of words for each final entity or handled event, for the host to write.

An entity's row is the seed, its id, its behaviors and its fields. An event's is the seed, the tick,
the time, the entity that handled it, and its fields. A row stays valid as the world changes: a
reference is a tagged id, a timer is its seconds left, a resource is its capacity, and a list lies
in `exported_items`. The host is called to read the rows whenever there are many.
"""

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import live_items
from rulesim.compiler.lower.loops.items import all_entities, for_each, living_behaviors
from rulesim.compiler.lower.outbox import identity_in, stable_word
from rulesim.compiler.lower.references import (
    field_in_place,
    read_stored,
)
from rulesim.compiler.lower.statements.writes import defer
from rulesim.compiler.lower.values import NO_ROW, Value, scalar
from rulesim.language.ir.types import INT, Entity, Event, ListOf

# The words before an entity's fields, and before an event's.
ENTITY_HEADER, EVENT_HEADER = 3, 4
_MOST_WAITING = 2**17


def export_entities(builder: KernelBuilder) -> None:
    """Emit code that exports every entity of each kind that is to be exported."""
    for kind, array in builder.layout.exports.items():
        if isinstance(kind, Entity):
            table = builder.layout.tables[kind]
            with for_each(builder, all_entities(builder, kind)) as (entity, _):
                stored = (field_in_place(builder, entity, each) for each in kind.fields.values())
                fields = [
                    word for each in stored for word in _words(builder, read_stored(builder, each))
                ]
                header = [identity_in(table, entity.code), _behaviors(builder, table, entity.code)]
                _add_row(builder, array, [*header, *fields])


def export_event(builder: KernelBuilder, event: Value, receiver: Value | None) -> None:
    """Emit code that exports an event that has been handled, if it is to be exported."""
    assert isinstance(event.type, Event)
    if not (array := builder.layout.exports.get(event.type)):
        return
    fields = [builder.pin(field_in_place(builder, event, f)) for f in event.type.fields.values()]

    def export(later: KernelBuilder, values: list[Value]) -> None:
        with later.unless_muted():
            words = [word for each in values for word in _words(later, each)]
            _add_row(later, array, ["world.tick", "float_bits(world.now)", *words])

    defer(builder, [receiver or scalar(INT, NO_ROW), *fields], export)


def _add_row(builder: KernelBuilder, array: str, words: list[str]) -> None:
    builder.append_words(array, ["world.seed", *words])
    with builder.block(f"if world.{array}_size + world.exported_items_size > {_MOST_WAITING}"):
        builder.emit("poll()", "call_step(world.export_handle)")


def _words(builder: KernelBuilder, value: Value) -> list[str]:
    """Return the words that stand for a value in a row."""
    words = []
    for part, leaf in value.leaves:
        if isinstance(leaf, ListOf):
            start = builder.variable("world.exported_items_size")
            with live_items(builder, builder.variables(scalar(leaf, part))) as item:
                builder.append_words("exported_items", _words(builder, item))
            words.append(_list_from(builder, start))
        else:
            words.append(stable_word(builder, scalar(leaf, part)))
    return words


def _behaviors(builder: KernelBuilder, table: RecordTable, slot: str) -> str:
    """Return the word of a list of the table numbers of an entity's behaviors."""
    if not table.behaviors:
        return "0"
    start = builder.variable("world.exported_items_size")
    for each, _ in living_behaviors(builder, table, slot, builder.layout.behavior_tables):
        builder.append_words("exported_items", [str(each.number)])
    return _list_from(builder, start)


def _list_from(builder: KernelBuilder, start: str) -> str:
    """Return the word of the list of all that has been added to `exported_items` since `start`."""
    return builder.variable(f"list_of({start}, world.exported_items_size - {start})")
