"""Lowers `choose`, which is its habit's query unless a player is looking ahead.

For one that is, the code lists the options on the stack, and `kernel/lib/players/decisions.py`
returns the index of the one to take. An option is a word that identifies it, and then its item.
With `optional`, `none` has the index after the last.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rulesim.compiler.lower import tracing
from rulesim.compiler.lower.arithmetic import checked_finite, convert
from rulesim.compiler.lower.builder import KernelBuilder, limit_help, lower_expression
from rulesim.compiler.lower.loops.items import all_entities, for_each, for_each_tested
from rulesim.compiler.lower.loops.sorting import SortBuffer
from rulesim.compiler.lower.loops.sources import open_source
from rulesim.compiler.lower.picks import weight_of
from rulesim.compiler.lower.players.calls import call_for, player_cases
from rulesim.compiler.lower.players.views import ViewHasher, hash_locals, identity, view_kernel
from rulesim.compiler.lower.queries.memos import reset_memos
from rulesim.compiler.lower.references import (
    as_tagged,
    dispatch_on_tag,
    is_present,
    table_cases,
    unwrapped,
)
from rulesim.compiler.lower.values import Value, read_words, scalar, words_of, zeroed
from rulesim.kernel.lib.core.clock import FAR
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import FLOAT, INT, Record

MOST_PLAYOUTS = 10_000_000


@dataclass
class _Decision:
    """The variables that describe one evaluation of a `choose`."""

    expr: t.Choose
    chooser: str
    playouts: str
    # Where the options' records start on the stack, and the top above them.
    start: str
    top: str
    # How many records there are, and how many options with `none`. Both are 0 if none are listed.
    listed: str
    count: str

    @property
    def width(self) -> int:
        return 1 + len(leaves(self.expr.query.loop.source.item))


@lower_expression.register
def _choose(expr: t.Choose, builder: KernelBuilder) -> Value:
    """Emit a choice. A playout computes the habit only where it needs it."""
    subject, top = builder.subject, builder.top
    chooser = as_tagged(builder, subject) if subject else "world.actor"
    decision = _Decision(expr, *map(builder.variable, (chooser, "-1", top, top, "0", "0")))
    rank, chosen = builder.variable("-1"), builder.variables(zeroed(expr.type))
    is_open = f"{decision.count} > 1"
    with builder.using(on_input=None, top=decision.top):
        if builder.model.players:
            with builder.block("if world.is_deciding"):
                _open_decision(builder, decision, rank)
        with builder.block(f"if {rank} < 0"):
            builder.assign(chosen, convert(builder, builder.value(expr.habit), expr.type))
        if builder.model.players:
            with builder.block(f"if {is_open}"):
                _close_decision(builder, decision, rank, chosen)
    _trace(builder, "choose", decision, [chosen])
    return chosen


def _open_decision(builder: KernelBuilder, decision: _Decision, rank: str) -> None:
    """Emit code that lists a player's options, and sets `rank` if a playout knows its choice."""
    playouts, chooser = decision.playouts, decision.chooser
    with _unreported(builder):
        _count_playouts(builder, decision)
        with builder.block(f"if {playouts} > 0 or ({playouts} == 0 and world.is_in_tree)"):
            _list_options(builder, decision)
    with builder.block(f"if {decision.count} > 1 and world.is_in_playout"):
        with builder.block("if world.is_in_tree"):
            hasher = hash_locals(builder, decision.expr)
            with builder.for_range("0", decision.listed) as each:
                hasher.add(f"stack[{decision.start} + {decision.width} * {each}]")
            for player, _ in player_cases(builder, chooser):
                view = f"{view_kernel(builder, player)}({hasher.state}, {chooser})"
                known = f"{view}, {bool(player.guessed)}, {decision.count}"
                builder.emit(f"{rank} = choice_in_tree({chooser}, {known})")
        with builder.block("else"):
            builder.emit(f"{rank} = replayed_choice()")


def _close_decision(builder: KernelBuilder, decision: _Decision, rank: str, chosen: Value) -> None:
    """Emit code that sets `chosen`, which holds the habit's option unless `rank` is known."""
    with builder.block(f"if {rank} < 0"):
        with builder.when(is_present(chosen)):
            listed = f"{decision.start}, {decision.listed}, {decision.width}"
            sought = _identity_of(builder, unwrapped(chosen))
            builder.emit(f"{rank} = rank_of_option({listed}, {sought})")
        builder.emit(f"{rank} = max({rank}, 0)")
        with builder.block("if world.is_in_playout"):
            builder.emit(f"leave_tree({rank})")
        with builder.block("else"):
            with builder.block("if world.choices_made == world.choices_size"):
                _suspend(builder, decision, rank)
            builder.emit(f"{rank} = replayed_choice()")
    builder.assign(chosen, _option(builder, decision, rank))
    with builder.block("if world.is_in_playout"):
        _keep_row(builder, decision.chooser)
        with builder.block("if world.must_guess"):
            _guess(builder, decision.chooser)
    if builder.unit.options.trace:
        with builder.block("if not world.is_muted"), builder.for_range("0", decision.count) as at:
            tried = scalar(INT, f"root_playouts[{at}]"), scalar(FLOAT, f"root_value_of({at})")
            _trace(builder, "option", decision, [_option(builder, decision, at), *tried])


@contextmanager
def _unreported(builder: KernelBuilder) -> Iterator[None]:
    """Keep the code in the block out of logs and traces, since it is not part of the rules."""
    names = ["world.is_muted", *(tracing.TRACE_POSITION if builder.unit.options.trace else ())]
    before = [builder.variable(name) for name in names]
    builder.emit("world.is_muted = True")
    yield
    builder.emit(f"{', '.join(names)} = {', '.join(before)}")


def _count_playouts(builder: KernelBuilder, decision: _Decision) -> None:
    """Emit code that sets the decision's playouts. They stay -1 if the chooser is no player."""
    for player, entity in player_cases(builder, decision.chooser):
        given = call_for(builder, player.playouts, entity)
        builder.guard(
            f"{given.code} >= 0 and {given.code} <= {MOST_PLAYOUTS}",
            player.playouts_value.span,
            lambda n: f"`playouts` must be from 0 to {MOST_PLAYOUTS:,}, but it is {int(n):,}",
            given,
            what="limit",
        )
        builder.emit(f"{decision.playouts} = {given.code}")


def _identity_of(builder: KernelBuilder, item: Value) -> str:
    """Return a word that is the same for equal items."""
    if isinstance(item.type, Record):
        return identity(builder, item)
    if len(item.parts) == 1:
        return ViewHasher.plain_word(item)
    words = (
        ViewHasher.plain_word(scalar(*pair))
        for pair in zip(leaves(item.type), item.parts, strict=True)
    )
    state = builder.variable("0")
    for word in map(builder.variable, words):
        builder.emit(f"{state} = chain(chain({state}, {word}), int({word} < 0))")
    return state


def _list_options(builder: KernelBuilder, decision: _Decision) -> None:
    """Emit code that lists the distinct items which the habit's query could give."""
    expr, query, source = decision.expr, decision.expr.query, decision.expr.query.loop.source
    reset_memos(builder, query)
    buffer = SortBuffer(builder, open_source(builder, source))
    with for_each_tested(builder, query.loop, buffer.items) as (item, _, passes):
        if query.extra:
            builder.leave_unless(passes, "continue")
            passes = f"{weight_of(builder, query.extra)} > 0.0"
        elif query.value and isinstance(query.value.type, types.Optional):
            builder.leave_unless(passes, "continue")
            passes = is_present(builder.evaluated(query.value))
        buffer.push([_identity_of(builder, item), *words_of([item])], passes)
    is_in_order = isinstance(source, t.Range) or (
        type(source) is t.Source and len(builder.layout.tables_of(source.item)) <= 1
    )
    distinct = f"distinct_options({buffer.start}, {buffer.end}, {buffer.width})"
    builder.emit(f"{decision.listed} = {buffer.count if is_in_order else distinct}")
    builder.emit(f"{decision.start}, {decision.top} = {buffer.start}, {buffer.end}")
    may_decline = builder.value(expr.may_decline).code if expr.may_decline else "False"
    builder.emit(f"{decision.count} = {decision.listed} + int({may_decline})")


def _option(builder: KernelBuilder, decision: _Decision, rank: str) -> Value:
    """Emit code that reads the option at this index into new variables."""
    expr, at = decision.expr, f"{decision.start} + {decision.width} * {rank}"
    option = builder.variables(zeroed(expr.type))
    with builder.block(f"if {rank} < {decision.listed}"):
        item = builder.pin(read_words("stack", at, expr.query.loop.source.item, 1))
        builder.assign(option, convert(builder, item, expr.type))
    return option


def _suspend(builder: KernelBuilder, decision: _Decision, habit: str) -> None:
    """Emit code that leaves the step, so that this decision can be searched."""
    expr, chooser = decision.expr, decision.chooser
    builder.guard(
        "world.has_checkpoint",
        expr.span,
        "a player cannot look ahead from a `choose` that a test evaluates directly, because there "
        "is no run for its playouts to continue",
        help="reach this `choose` through `run`, `run rule` or `send`, or set `playouts` to 0",
    )
    builder.guard_limit(
        "world.fuel >= 2 * search_turns()",
        expr.span,
        "this player made so many choices in one turn that it exceeded the limit on loops",
        limit="loop_turns",
        advice="check whether it can repeat some moves forever; if not, spread its choices over "
        "more ticks",
    )
    horizon = builder.variable(str(FAR))
    for player, entity in player_cases(builder, chooser):
        if player.horizon:
            with _unreported(builder):
                seconds = checked_finite(
                    builder, call_for(builder, player.horizon, entity), player.horizon.span
                )
            builder.emit(f"{horizon} = time_in({seconds.code})")
    site = builder.site(
        "limit",
        expr.span,
        [scalar(INT, "0")],
        lambda most: f"a playout of this choice has not ended after {int(most):,} ticks",
        limit_help(
            "playout_ticks",
            "make sure that the players' habits lead the run to its `stop when`, give this player "
            "a `horizon`",
        ),
    )
    rng_key = builder.draw(f"{expr.query.place}/playouts")
    is_ranked = bool(expr.query.value or expr.query.extra)
    arguments = chooser, decision.count, habit, is_ranked, decision.playouts, horizon, rng_key, site
    builder.emit(f"suspend({', '.join(map(str, arguments))})")


def _keep_row(builder: KernelBuilder, chooser: str) -> None:
    """Emit code that keeps compaction from moving a player, whose `wants` is needed later."""
    for _, entity in player_cases(builder, chooser):
        for table, slot in table_cases(builder, entity) if entity else ():
            builder.emit(f"{table.floor} = max({table.floor}, {slot} + 1)")


def _guess(builder: KernelBuilder, chooser: str) -> None:
    """Emit the call of the chooser's `guess`, and of its `guess_for_others` for each rival."""
    for player, entity in player_cases(builder, chooser):
        if player.guess:
            call_for(builder, player.guess, entity)
        if player.guess_for_others and entity:
            others = all_entities(builder, entity.type)
            with for_each(builder, others, changing=True) as (other, key):
                builder.leave_unless(f"{as_tagged(builder, other)} != {chooser}", "continue")
                with builder.using(rng_key=f"chain({builder.rng_key}, {key})", top=others.top):
                    call_for(builder, player.guess_for_others, other)


def _trace(builder: KernelBuilder, what: str, decision: _Decision, values: list[Value]) -> None:
    """Emit a note in the history of the chooser, if the run is traced."""
    expr, chooser = decision.expr, decision.chooser
    if builder.unit.options.trace:
        with builder.block(f"if {chooser} < 0"):
            tracing.note_history(builder, what, expr.span, None, values)
        for table, slot in dispatch_on_tag(builder, chooser, builder.layout.entity_tables):
            tracing.note_history(builder, what, expr.span, scalar(table.record, slot), values)
