"""Lowers the calls of a player's own functions, such as its `wants`, for whoever is choosing.

A *chooser* is a tagged reference to an entity, or -1 for the world.
"""

from collections.abc import Iterator

from rulesim.compiler.lower.arithmetic import convert
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.references import dispatch_on_tag
from rulesim.compiler.lower.values import Value, scalar
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Player


def player_cases(builder: KernelBuilder, chooser: str) -> Iterator[tuple[Player, Value | None]]:
    """Open a block for each player that a chooser may be, and yield it with its entity."""
    for player in builder.model.players:
        with builder.block(f"if {chooser} {'>=' if player.subject else '<'} 0"):
            if not player.subject:
                yield player, None
                continue
            tables = builder.layout.tables_of(player.subject)
            for table, slot in dispatch_on_tag(builder, chooser, tables):
                yield player, convert(builder, scalar(table.record, slot), player.subject)


def call_for(builder: KernelBuilder, function: t.Function, entity: Value | None) -> Value:
    """Emit a call of one of a player's functions, and return its result."""
    span, receiver = function.span, None
    if entity:
        local = t.Local("", entity.type, span)
        builder.locals[local], receiver = entity, t.LocalRead(span, entity.type, local)
    with builder.using(on_input=None):
        return builder.evaluated(
            t.Call(span, function.result, function, receiver, [], function.title)
        )
