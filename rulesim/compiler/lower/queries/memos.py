"""Lowers a query whose answers are cached in a *memo*: a small hash table, keyed by its inputs.

`passes/memos.py` chooses the queries, and the *scope* (a rule or a loop) through which each cache
is valid. A memo is a region of the `memos` array that starts with a stamp. Raising the stamp
empties it. An entry is the stamp that it was written under, the fuel (loop turns) that the answer
cost, the inputs, and the answer.
"""

from collections.abc import Callable

from rulesim.compiler.analysis.effects import Relation
from rulesim.compiler.lower.arithmetic import convert
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import mark_shared
from rulesim.compiler.lower.references import dispatch_on_tag
from rulesim.compiler.lower.values import FALSE, TRUE, Value, read_words, to_word, words_of, zeroed
from rulesim.compiler.shortcuts import Memo, Shortcuts
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import holds_lists, leaves

# The size of a memo's hash table, and the most entries that a lookup tries.
_ENTRIES, _PROBES = 256, 8


def _width(query: t.Query, memo: Memo) -> int:
    """Return the number of words in one entry."""
    return 2 + sum(len(leaves(each.type)) for each in (*memo.inputs, query))


def regions_of(shortcuts: Shortcuts) -> dict[Memo, tuple[int, int]]:
    """Return where each memo starts and ends in the `memos` array."""
    regions, end = {}, 0
    for (_, query), memo in shortcuts.memos.items():
        entries = _ENTRIES + _PROBES if memo.inputs else 1
        start, end = end, end + 1 + entries * _width(query, memo)
        regions[memo] = start, end
    return regions


def reset_memos(builder: KernelBuilder, scope: object) -> None:
    """Emit code that empties the memos of this rule or loop, which is about to start."""
    for memo, (start, end) in builder.unit.regions.items():
        if memo.scope is scope:
            builder.emit(f"clear_memos({start}, {end})")


def memoized(builder: KernelBuilder, query: t.Query, evaluate: Callable[[], Value]) -> Value:
    """Emit a lookup of the query's answer that falls back on the code from `evaluate`.

    A query with no memo gets only that code. In a simultaneous rule, an entity that has changed
    itself cannot use the cached answer, unless that is a count and can be corrected.
    """
    memos, rule = (
        builder.shortcuts.memos,
        builder.simultaneous.rule if builder.simultaneous else None,
    )
    memo = memos.get((rule, query)) or memos.get((None, query))
    if memo is None:
        return evaluate()
    start = builder.unit.regions[memo][0]
    inputs = [builder.variable(word) for word in words_of(map(builder.value, memo.inputs))]
    entry, is_known = _look_up(builder, start, _width(query, memo), inputs)
    differs = _has_changed_itself(builder, memo)
    is_own = not builder.subject or builder.subject.relation is Relation.OWN
    corrects = memo.is_correctable and bool(memo.own_fields) and is_own
    is_usable = TRUE if corrects or not memo.own_fields else f"not {differs}"
    # Which turn of a simultaneous rule fills the cache depends on the threads, so each pays the
    # fuel.
    cost = (
        f"memos[{entry} + 1]"
        if isinstance(memo.scope, Rule) and memo.scope.is_simultaneous
        else "0"
    )
    answer = builder.variables(zeroed(query.type))
    with builder.block(f"if {is_usable} and {is_known} and {cost} <= world.fuel"):
        builder.assign(answer, read_words("memos", entry, query.type, 2 + len(inputs)))
        builder.emit(f"world.fuel -= {cost}")
    with builder.block("else"):
        fuel, tied = builder.variable("world.fuel"), builder.variable("False")
        if query.op in ("lowest", "highest"):
            builder.tie_flags[query] = tied
        turn_entity = builder.variable("world.turn_entity")
        if corrects:
            # With no entity's own changes in view, it counts all as they were when the rule began.
            builder.emit("world.turn_entity = -1")
        builder.assign(answer, mark_shared(builder, evaluate()))
        if corrects:
            builder.emit(f"world.turn_entity = {turn_entity}")
        # A cached list cannot be freed, so it takes only an empty entry, which bounds their number.
        has_room = f" and memos[{entry}] != memos[{start}]" if holds_lists(query.type) else ""
        with builder.block(f"if {is_usable} and not {tied}{has_room}"):
            header = [f"memos[{start}]", f"{fuel} - world.fuel"]
            builder.write_words("memos", entry, [*header, *inputs, *words_of([answer])])
            if holds_lists(query.type):
                builder.emit("pin_lists()")
    if corrects:
        with builder.block(f"if {differs}"):
            _correct_count(builder, query, answer.code)
    return answer


def _look_up(builder: KernelBuilder, start: int, width: int, inputs: list[str]) -> tuple[str, str]:
    """Emit a linear probe, and return the entry to use and whether it holds the answer."""
    entry, hashed = builder.variable(str(start + 1)), "1"
    is_current = f"memos[{entry}] == memos[{start}]"
    if not inputs:
        return entry, is_current
    for word in inputs:
        hashed = f"chain({hashed}, {word})"
    is_same = " and ".join(f"memos[{entry} + {2 + i}] == {word}" for i, word in enumerate(inputs))
    builder.emit(f"{entry} += {width} * below({hashed}, {_ENTRIES})")
    with builder.for_range("0", str(_PROBES - 1)):
        builder.leave_unless(f"{is_current} and not ({is_same})", "break")
        builder.emit(f"{entry} += {width}")
    return entry, builder.variable(f"{is_current} and {is_same}")


def _has_changed_itself(builder: KernelBuilder, memo: Memo) -> str:
    """Emit a test of whether the entity whose turn it is has changed what the query reads."""
    if not memo.own_fields:
        return FALSE
    differs, owners = builder.variable("False"), {record for record, _ in memo.own_fields}
    tables = [table for table in builder.layout.entity_tables if table.record in owners]
    for table, slot in dispatch_on_tag(builder, "world.turn_entity", tables):
        for name in (name for name in table.fields if (table.record, name) in memo.own_fields):
            for column in table.fields[name]:
                now, before = column.at(slot), f"{column.name}_before[{slot}]"
                unlike = f"{to_word(now, column.leaf)} != {to_word(before, column.leaf)}"
                builder.emit(f"{differs} = {differs} or {unlike}")
    return differs


def _correct_count(builder: KernelBuilder, query: t.Query, count: str) -> None:
    """Emit code that corrects a count: it takes out the entity as it was, and adds it as it is."""
    loop = query.loop
    assert loop.where
    for table, slot in dispatch_on_tag(
        builder, "world.turn_entity", builder.layout.tables_of(loop.source.item)
    ):
        for sign, relation in (("-", Relation.OTHER), ("+", Relation.OWN)):
            itself = convert(builder, Value(table.record, (slot,), relation), loop.variable.type)
            builder.locals[loop.variable] = builder.pin(itself)
            builder.emit(f"{count} {sign}= int({builder.value(loop.where).code})")
