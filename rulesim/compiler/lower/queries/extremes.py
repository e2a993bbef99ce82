"""Lowers the queries that find the best item or value.

Those are `min`, `max`, `lowest`, `highest`, and `first` and `last` with `by`. Each is a scan,
unless an ordered index has the answer: see `ordered.py`.

A tie in `lowest` or `highest` goes to the item with the least hash, so that one more candidate
seldom changes the winner. An index cannot hash many items, so in a large kind or list, a tie
between many goes to the item with a random rank among them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from rulesim.compiler.analysis.code import is_whole_kind
from rulesim.compiler.layout import TAG_MASK, count_living, count_rows
from rulesim.compiler.lower import picks
from rulesim.compiler.lower.arithmetic import checked_finite, convert, sort_key
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import size_of
from rulesim.compiler.lower.loops.items import LoopItems, burn_fuel, for_each_match, for_each_value
from rulesim.compiler.lower.loops.sorting import SortBuffer
from rulesim.compiler.lower.loops.sources import (
    charge_fuel,
    list_items,
    open_source,
    uncharged_source,
)
from rulesim.compiler.lower.queries.ordered import look_up, tie_identity, usable_plan
from rulesim.compiler.lower.queries.paths import route, route_ends
from rulesim.compiler.lower.references import is_present
from rulesim.compiler.lower.values import Value, zeroed
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.types import FLOAT


@dataclass
class _Collection:
    """A whole kind or a list, whose size is known before any item is looked at."""

    # Where it starts and ends, as heap places or as a number of rows. That includes destroyed
    # entities.
    start: str
    end: str
    # Emits code that counts its items.
    size: Callable[[], str]
    # Opens it for a loop, without charging fuel.
    items: Callable[[], LoopItems]


def lower_extreme(query: t.Query, builder: KernelBuilder) -> Value:
    """Emit a query for the best item or value, and return its answer."""
    source, result = query.loop.source, builder.variables(zeroed(query.type))
    bound = _bound_on_steps(query, builder) if query in builder.shortcuts.bounded_paths else ""
    whole, plan = _collection(builder, source), usable_plan(builder, query)
    scan = partial(_scan, query, builder, whole=whole, bound=bound, result=result)
    if not (whole and plan):
        scan(charge_fuel(builder, whole.items(), source) if whole else open_source(builder, source))
        return result
    # Whether the index can answer depends on earlier queries, so the fuel must not depend on that.
    burn_fuel(builder, source.span)
    must_scan = builder.variable("True")
    is_long = f"{whole.end} - {whole.start} > {picks.FEW}"
    with builder.block(f"if {is_long}"):
        is_undecided, is_tied = look_up(builder, query, plan, (whole.start, whole.end), result)
        builder.emit(f"{must_scan} = {is_undecided}")
        if query.draws:
            # The index breaks ties as a large source does, but this one may be small once its
            # destroyed entities are left out.
            with builder.block(f"if {is_tied}"):
                builder.emit(f"{must_scan} = {whole.size()} <= {picks.FEW}")
    with builder.block(f"if {must_scan}"):
        scan(charge_fuel(builder, whole.items(), source, is_paid=True, may_grow=is_long))
    if plan.residue:
        is_found = f"{result.code} > 0.0" if plan.index.has_weights else is_present(result)
        with builder.block(f"if not ({is_found})"):
            burn_fuel(builder, source.span, f"{whole.size()} >> 6")
    return result


def _collection(builder: KernelBuilder, source: t.Source) -> _Collection | None:
    """Evaluate a source that is a list or a whole kind. For any other, return None."""
    if isinstance(source, t.Items):
        items = builder.variables(builder.value(source.owner))
        return _Collection(
            f"list_start({items.code})",
            f"list_end({items.code})",
            partial(size_of, builder, items),
            partial(list_items, builder, source, items.code),
        )
    if not is_whole_kind(source):
        return None
    tables = builder.layout.tables_of(source.item)
    rows, living = count_rows(tables), count_living(tables)
    return _Collection(
        "0", f"({rows})", lambda: f"({living})", partial(uncharged_source, builder, source)
    )


def _scan(
    query: t.Query,
    builder: KernelBuilder,
    items: LoopItems,
    whole: _Collection | None,
    bound: str,
    result: Value,
) -> None:
    """Emit a loop that sets `result`. `bound` is an upper bound on a least path length, or ""."""
    if query.op == "heaviest":
        _scan_weights(query, builder, items, result)
    elif query.order:
        _scan_by_keys(query, builder, items, result)
    elif query.draws and whole:
        _scan_and_gather_ties(query, builder, items, whole, bound, result)
    else:
        _scan_by_value(query, builder, items, bound, result)


def _scan_weights(query: t.Query, builder: KernelBuilder, items: LoopItems, result: Value) -> None:
    """Emit a loop that finds the greatest weight, which rejection sampling scales by."""
    assert query.value
    with for_each_match(builder, query.loop, items):
        builder.emit(f"{result.code} = max({result.code}, {picks.weight_of(builder, query.value)})")


def _scan_by_keys(query: t.Query, builder: KernelBuilder, items: LoopItems, result: Value) -> None:
    """Emit `first` or `last` with `by`: the item at that end of a stable sort by the keys."""
    found, best = builder.variable("False"), [builder.variable("0") for _ in query.order]
    with for_each_match(builder, query.loop, items) as (item, _):
        keys = [
            builder.variable(sort_key(builder, builder.value(key), key.span)) for key in query.order
        ]
        is_less = builder.variable("False")
        for key, least in reversed(list(zip(keys, best, strict=True))):
            builder.emit(f"{is_less} = ({key} < {least}) | (({key} == {least}) & {is_less})")
        with builder.block(f"if not {found} or {'not ' if query.op == 'last' else ''}{is_less}"):
            builder.emit(f"{', '.join([found, *best])} = {', '.join(['True', *keys])}")
            builder.assign(result, convert(builder, item, query.type))


class _Contest:
    """The best value of a scan so far, in the variable `best`, once `found` is true."""

    def __init__(self, query: t.Query, builder: KernelBuilder, bound: str) -> None:
        assert query.value
        self._query, self._builder, self._value, self._bound = query, builder, query.value, bound
        self.best = builder.variables(zeroed(types.required(query.value.type)))
        self.found = builder.variable("False")
        self.beats = "<" if query.op in ("min", "lowest") else ">"

    @contextmanager
    def values(self, items: LoopItems) -> Iterator[tuple[str, Value, str]]:
        """Open the loop, and yield a value that is not `none`, its item and that one's identity."""
        builder, expr = self._builder, self._value
        evaluate = partial(builder.evaluated, expr)
        if self._bound and isinstance(expr, t.Route):
            # No path need be followed beyond the best so far.
            most_steps = f"{self.best.code} if {self.found} else {self._bound}"
            evaluate = partial(route, expr, builder, most_steps)
        with for_each_value(builder, self._query.loop, items, evaluate) as (value, item, identity):
            code = value.code
            if value.type is FLOAT:
                if expr not in builder.shortcuts.finite:
                    checked_finite(builder, value, expr.span)
                # The sign of a zero would make the answer depend on the order.
                code = builder.variable(f"{code} + 0.0")
            yield code, item, identity


def _scan_by_value(
    query: t.Query, builder: KernelBuilder, items: LoopItems, bound: str, result: Value
) -> None:
    """Emit `min` or `max`; or `lowest` or `highest` whose ties all go to the least hash."""
    contest, best_identity = _Contest(query, builder, bound), builder.variable("0")
    best, found, rng_key = contest.best.code, contest.found, builder.draw(query.place)
    with contest.values(items) as (code, item, identity):
        wins = f"not {found} or {code} {contest.beats} {best}"
        if query.draws:
            hashes = f"chain({rng_key}, {identity}) < chain({rng_key}, {best_identity})"
            wins += f" or ({code} == {best} and {hashes})"
        with builder.block(f"if {wins}"):
            winner = identity if query.draws else 0
            builder.emit(f"{found}, {best}, {best_identity} = True, {code}, {winner}")
            answer = item if query.draws else contest.best
            builder.assign(result, convert(builder, answer, query.type))


def _scan_and_gather_ties(
    query: t.Query,
    builder: KernelBuilder,
    items: LoopItems,
    whole: _Collection,
    bound: str,
    result: Value,
) -> None:
    """Emit `lowest` or `highest` of a kind or a list, which pushes the positions of its ties."""
    contest, ties = _Contest(query, builder, bound), SortBuffer(builder, items)
    best, found = contest.best.code, contest.found
    builder.emit(f"reserve(stack, {ties.start} + {items.stop} - {items.start} + 1)")
    with contest.values(ties.items) as (code, _, _):
        # In a short list a new best is too common to predict, so this has no branch.
        beats = builder.variable(f"(not {found}) | ({code} {contest.beats} {best})")
        for variable, new in ((ties.end, ties.start), (best, builder.let(code))):
            builder.emit(f"{variable} = {new} if {beats} else {variable}")
        builder.emit(f"stack[{ties.end}] = {ties.items.position}", f"{found} = True")
        builder.emit(f"{ties.end} += int({code} == {best})")
    with builder.block(f"if {found}"):
        winner = builder.variable(f"stack[{ties.start}]")
        with builder.block(f"if {ties.end} > {ties.start} + 1"):
            builder.emit(f"{winner} = {_break_tie(query, builder, ties, whole)}")
            if tied := builder.tie_flags.get(query):
                builder.emit(f"{tied} = True")
        builder.assign(result, convert(builder, items.item(winner), query.type))


def _break_tie(query: t.Query, builder: KernelBuilder, ties: SortBuffer, whole: _Collection) -> str:
    """Emit the records of the tied items, and return the call that finds the winner's position."""
    records = SortBuffer(builder, ties.items)
    with builder.for_range(ties.start, ties.end) as at:
        position = builder.variable(f"stack[{at}]")
        item, order = builder.pin(ties.items.item(position)), position
        if type(query.loop.source) is t.Source and builder.layout.is_tagged(item.type):
            # Ties are ranked in the order of an ordered index, which is kind by kind.
            order = f"({item.code} & {TAG_MASK}) << 48 | {item.code}"
        records.push([order, tie_identity(builder, item), position])
    is_large = f"{whole.size()} > {picks.FEW}"
    return f"break_tie({records.start}, {records.end}, {builder.draw(query.place)}, {is_large})"


def _bound_on_steps(query: t.Query, builder: KernelBuilder) -> str:
    """Emit a first pass that bounds the least path length, and return that bound.

    It is the length of the path to the item that looks nearest, which few others can beat.
    """
    path = query.value
    assert isinstance(path, t.Route)
    index, cells = builder.layout.routes[path.terrain], "world.columns * world.rows"
    least, start, goal = builder.variable(cells), builder.variable("-1"), builder.variable("-1")
    with for_each_match(builder, query.loop, open_source(builder, query.loop.source)):
        ends = [builder.variable(end) for end in route_ends(path, builder)]
        guess = builder.variable(f"{index}least_steps({', '.join(ends)})")
        with builder.block(f"if {guess} < {least}"):
            builder.emit(f"{least}, {start}, {goal} = {guess}, {', '.join(ends)}")
    steps = builder.variable(f"{index}path_length({start}, {goal}, {cells})")
    return builder.variable(f"{steps} if {steps} >= 0 else {cells}")
