"""Lowers a player's *view*: a hash of all that it knows at a decision, which names a tree's node.

A player knows the locals of the running code, and all the state that its `guess` does not assign.
Views are only compared with each other, within one search. So they take the quickest hash, and name
an entity by its id, which is the same in each playout that spawns it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rulesim.compiler.layout import RecordTable
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder
from rulesim.compiler.lower.entities.waiting_events import waiting_field, will_be_delivered
from rulesim.compiler.lower.hashing import Hasher, add_unordered
from rulesim.compiler.lower.loops.items import all_entities, for_each, living_behaviors
from rulesim.compiler.lower.outbox import identify, identity_in
from rulesim.compiler.lower.process_hashing import hash_frames, hash_wait, waiting_rows
from rulesim.compiler.lower.references import (
    field_in_place,
    is_present,
    key_in,
    select_by_table,
    stored_field,
    stored_global,
    tag,
    unwrapped,
)
from rulesim.compiler.lower.values import TRUE, Value
from rulesim.kernel.lib.random.rng import STRIDE
from rulesim.kernel.library import Effort, stable_hash
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Fact, Player
from rulesim.language.ir.types import INT, TIMER, Entity, ListOf, event_of


def identity(builder: KernelBuilder, ref: Value) -> str:
    """Return the word that names an entity or a behavior throughout a search."""

    def of_row(table: RecordTable, slot: str) -> str:
        return (identity_in if isinstance(table.record, Entity) else key_in)(table, slot)

    return select_by_table(builder, ref, of_row, "0")


class ViewHasher(Hasher):
    """A hash of values that takes one multiplication for each word."""

    def add(self, word: str) -> None:
        word, state = self.builder.let(word), self.state
        # The product has 63 bits, so the word's sign is folded into the others.
        self.builder.emit(f"{state} = wrapping_mul_add({state}, {STRIDE}, {word} ^ {word} >> 32)")

    def identity(self, ref: Value) -> str:
        return identity(self.builder, ref)

    def absorb(self, value: Value) -> None:
        if isinstance(value.type, ListOf):
            self.builder.count_work(f"list_size({value.code})")
        super().absorb(value)

    def finished(self, state: str) -> str:
        return f"chain({state}, 1)"

    def absorb_leaf(self, value: Value) -> None:
        if value.type is TIMER:
            self.add(f"max({value.code}, world.units)")
        else:
            self.add(self.plain_word(value))


def hash_locals(builder: KernelBuilder, expr: t.Choose | t.Call | t.Raise) -> ViewHasher:
    """Emit code that hashes an expression's place, its `self`, and the locals in scope there."""
    hasher = ViewHasher(builder, builder.variable("world.outer_locals"))
    hasher.add(str(stable_hash((expr.query if isinstance(expr, t.Choose) else expr).place)))
    seen = (builder.locals[each] for each in builder.unit.locals_in_scope[expr])
    for value in filter(None, [builder.subject, *seen]):
        if event := event_of(value.type):
            with builder.when(is_present(value)):
                for field in event.fields.values():
                    hasher.absorb(field_in_place(builder, unwrapped(value), field))
        else:
            hasher.absorb(value)
    return hasher


@contextmanager
def showing_locals(builder: KernelBuilder, expr: t.Call | t.Raise) -> Iterator[None]:
    """Add the caller's locals to the views of any decisions that are made within the block."""
    if expr not in builder.unit.locals_in_scope:
        yield
        return
    outer = builder.variable("world.outer_locals")
    with builder.block("if world.is_in_tree"):
        builder.emit(f"world.outer_locals = {hash_locals(builder, expr).state}")
    yield
    builder.emit(f"world.outer_locals = {outer}")


def view_kernel(builder: KernelBuilder, player: Player) -> str:
    """Return the name of the kernel that adds what a player sees of the state to a hash.

    It takes the hash and the chooser.
    """

    def write(inner: KernelBuilder) -> None:
        hasher, chooser = ViewHasher(inner, inner.parameter(INT).code), inner.parameter(INT).code
        for word in ("world.units", "world.step", identify(inner, chooser)):
            hasher.add(word)
        for name, variable in inner.model.vars.items():
            if Fact(None, name) not in player.guessed:
                hasher.absorb(stored_global(inner, variable))
        for table in inner.layout.entity_tables:
            if table.fields or table.behaviors or not table.is_cell:
                _hash_entities(hasher, player, table, chooser)
        for event, waiting in inner.layout.waiting.items():
            if Fact(event, "") not in player.guessed:
                with inner.for_range("0", waiting.count) as slot:
                    inner.leave_unless(will_be_delivered(inner, waiting, slot), "continue")
                    hasher.add(f"{waiting.due}[{slot}]")
                    hasher.add(identify(inner, f"{waiting.target}[{slot}]"))
                    for name in waiting.fields:
                        hasher.absorb(waiting_field(waiting, slot, name))
                hasher.add("-2")
        known = [
            each for each in inner.model.processes.values() if Fact.of(each) not in player.guessed
        ]
        for process, row in waiting_rows(inner, known):
            own = ViewHasher(inner, inner.variable("0"))
            hash_wait(own, process, row)
            hash_frames(own, process, row)
            add_unordered(inner, hasher.state, own.finished(own.state))
            inner.count_work(len(process.points))
        inner.count_work(len(inner.lines) // 2)
        inner.emit(f"return {hasher.state}")
        inner.finish(INT, Effort.FULL)

    return builder.helper("view", [player.title], ENGINE, write, general=True)


def _hash_entities(hasher: ViewHasher, player: Player, table: RecordTable, chooser: str) -> None:
    """Emit code that hashes what a player sees of one kind's entities, and of their behaviors."""
    builder = hasher.builder
    known = [b for b in builder.layout.behavior_tables if Fact(b.record, "") not in player.guessed]
    with for_each(builder, all_entities(builder, table.record)) as (entity, _):
        slot, is_self = entity.code, f"{tag(table, entity.code)} == {chooser}"
        if Fact(table.record, "") in player.guessed:
            builder.leave_unless(is_self, "continue")
        builder.count_work(1 + len(table.fields))
        hasher.add(identity_in(table, slot))
        _hash_fields(hasher, player, table, slot, is_self)
        for behavior, row in living_behaviors(builder, table, slot, known):
            hasher.add(str(behavior.number))
            _hash_fields(hasher, player, behavior, row, is_self)


def _hash_fields(
    hasher: ViewHasher, player: Player, table: RecordTable, slot: str, is_self: str
) -> None:
    """Emit code that hashes the fields of one row that a player sees."""
    for name in table.fields:
        fact = Fact(table.record, name)
        if fact not in player.guessed:
            is_seen: str = TRUE
        elif fact in player.seen_on_self | player.seen_on_others:
            is_seen = is_self if fact in player.seen_on_self else f"not {is_self}"
        else:
            continue
        with hasher.builder.when(is_seen):
            hasher.absorb(stored_field(table, slot, name))
