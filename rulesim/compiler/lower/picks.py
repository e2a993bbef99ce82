"""Lowers `pick`, so that adding or removing one candidate seldom changes which other is picked.

Among a few candidates, each one's identity is hashed with the pick's RNG key, and the best hash
wins. Among many, the pick uses *rejection sampling*: it draws one candidate at a time, until one
passes `where` and the weight. If too many are rejected, it hashes all the candidates after all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rulesim.compiler.layout import count_living
from rulesim.compiler.lower.arithmetic import convert, finite_value
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.lists import position_of, size_of
from rulesim.compiler.lower.loops.items import LoopItems, burn_fuel, for_each_match, for_each_tested
from rulesim.compiler.lower.loops.nearby import evaluate_search, search_results
from rulesim.compiler.lower.loops.sources import (
    charge_fuel,
    identity_of,
    list_items,
    open_source,
    range_ends,
    range_items,
)
from rulesim.compiler.lower.loops.spatial import grid_coordinates, own_slot
from rulesim.compiler.lower.references import key_of
from rulesim.compiler.lower.values import NO_ROW, TRUE, Value, read_words, scalar, zeroed
from rulesim.language.ir import nodes as t
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.types import Entity, Enum, Record

# With more candidates than this, rejection sampling is tried first.
FEW = 64


def lower_pick(query: t.Query, builder: KernelBuilder) -> Value:
    """Emit a `pick`, and return the chosen item or `none`."""
    source = query.loop.source
    is_square = isinstance(source, t.Nearby) and source.form == "around"
    if is_square and source.item is builder.model.cell and not query.extra:
        assert isinstance(source, t.Nearby)
        return _pick_a_cell(query, source, builder)
    sampler, contest = sampler_of(builder, source), _HashContest(query, builder)
    if sampler is None:
        contest.offer_all(open_source(builder, source))
        return contest.winner
    is_undecided = builder.variable("True")
    with builder.block(f"if {sampler.is_large}"):
        with builder.using(on_input=None):
            heaviest = builder.evaluated(query.heaviest).code if query.heaviest else ""
        may_reject = query.loop.where or query.extra
        with builder.for_range("0", sampler.tries if may_reject else "1") as attempt:
            if may_reject:
                builder.emit("poll()")
                burn_fuel(builder, source.span)
            sample_key = builder.variable(f"chain({contest.rng_key}, -1 - {attempt})")
            item, identity, _ = sampler.draw(sample_key)
            builder.locals[query.loop.variable] = item
            with builder.using(rng_key=f"chain({builder.rng_key}, {identity})", on_input=None):
                if query.loop.where:
                    builder.leave_unless(builder.value(query.loop.where).code, "continue")
                if query.extra:
                    share = f"{builder.value(query.extra).code} / {heaviest}"
                    is_kept = f"{heaviest} > 0.0 and fraction(chain({sample_key}, 2)) < {share}"
                    builder.leave_unless(is_kept, "continue")
            builder.assign(contest.winner, convert(builder, item, query.type))
            builder.emit(f"{is_undecided} = False", "break")
    with builder.block(f"if {is_undecided}"):
        contest.offer_all(sampler.items())
    return contest.winner


def weight_of(builder: KernelBuilder, expr: t.Expr) -> str:
    """Lower a weight, with a check that it is finite and not negative."""
    weight = finite_value(builder, expr)
    builder.guard(
        f"{weight.code} >= 0.0",
        expr.span,
        lambda given: f"a weight cannot be negative, but this one is {given}",
        weight,
    )
    return weight.code


class Candidate(NamedTuple):
    """One item that has been drawn from a source."""

    item: Value
    # The word that is chained into the RNG key for this item's own draws.
    identity: str
    # A word that differs for every item of the source, even for repeats in a list.
    unique: str


@dataclass
class Sampler:
    """A source from which one item can be drawn without visiting the others."""

    size: str
    # Emits a uniform draw with the given RNG key.
    draw: Callable[[str], Candidate]
    # Opens the whole source, for a loop over all its items.
    items: Callable[[], LoopItems]

    @property
    def is_large(self) -> str:
        """The condition that there are enough items to make rejection sampling worthwhile."""
        return f"{self.size} > {FEW}"

    @property
    def tries(self) -> str:
        """The most samples to draw. One costs about 64 visits, so failing doubles the cost."""
        return f"8 + ({self.size} >> 6)"


def sampler_of(builder: KernelBuilder, source: t.Source) -> Sampler | None:
    """Return a sampler for a range, a list, a whole kind or a large enum, and otherwise None."""
    item = source.item

    def numbers(start: str, size: str, items: Callable[[], LoopItems]) -> Sampler:
        def draw(rng_key: str) -> Candidate:
            number = builder.variable(f"{start} + steady_below({rng_key}, {size})")
            return Candidate(scalar(item, number), number, number)

        return Sampler(size, draw, items)

    if isinstance(source, t.Range):
        start, stop = range_ends(builder, source)
        size = builder.variable(f"0 if sub_overflows({stop}, {start}) else {stop} - {start}")
        return numbers(start, size, lambda: range_items(builder, source, start, stop))
    if isinstance(source, t.Items):
        return _list_sampler(builder, source)
    if type(source) is not t.Source:
        return None
    if isinstance(item, Entity):
        return _kind_sampler(builder, source)
    if not isinstance(item, Enum) or len(item.values) <= FEW:
        return None
    size, everything = str(len(item.values)), partial(open_source, builder, source)
    if not isinstance(item, Table):
        return numbers("0", size, everything)

    def row(rng_key: str) -> Candidate:
        rank = builder.variable(f"{builder.layout.declared_tables[item].prefix}any_row({rng_key})")
        return Candidate(scalar(item, rank), identity_of(builder, scalar(item, rank)), rank)

    return Sampler(size, row, everything)


def _list_sampler(builder: KernelBuilder, source: t.Items) -> Sampler:
    """Return a sampler that draws a list's items by rank."""
    items = builder.variables(builder.value(source.owner))
    size = size_of(builder, items)

    def draw(rng_key: str) -> Candidate:
        position = position_of(builder, items, builder.variable(f"steady_below({rng_key}, {size})"))
        item = builder.pin(read_words("heap", position, source.item))
        if isinstance(source.item, Entity | Table):
            return Candidate(item, f"chain({identity_of(builder, item)}, 0)", position)
        return Candidate(item, f"({position} - list_start({items.code}))", position)

    return Sampler(
        size, draw, lambda: charge_fuel(builder, list_items(builder, source, items.code), source)
    )


def _kind_sampler(builder: KernelBuilder, source: t.Source) -> Sampler:
    """Return a sampler that chooses a table by its number of living rows, and then one of those."""
    layout = builder.layout
    tables = layout.tables_of(source.item)
    size = builder.variable(count_living(tables))

    def draw(rng_key: str) -> Candidate:
        item = builder.variables(zeroed(source.item))
        rank = builder.variable(f"below(chain({rng_key}, 0), {size})")
        for table in tables:
            with builder.when(
                f"{rank} >= 0 and {rank} < {table.living}" if len(tables) > 1 else TRUE
            ):
                slot = rank
                if not table.is_cell:
                    prefix = table.key_index or layout.key_scan(table)
                    slot = builder.variable(f"{prefix}anyone({rng_key}, {builder.top})")
                builder.assign(item, convert(builder, scalar(table.record, slot), source.item))
            if table is not tables[-1]:
                builder.emit(f"{rank} -= {table.living}")
        return Candidate(item, key_of(builder, item), item.code)

    return Sampler(size, draw, lambda: open_source(builder, source))


class _HashContest:
    """A pick in which the best hash wins, so that no candidate's score depends on the others."""

    def __init__(self, query: t.Query, builder: KernelBuilder) -> None:
        self.query, self.builder = query, builder
        self.winner = builder.variables(zeroed(query.type))
        self.rng_key = builder.variable(builder.draw(query.place))
        # The winner's hash; or with weights, its weight and its clock. Any candidate beats these.
        self._best = [*map(builder.variable, ("5e-324", "1e300") if query.extra else ("-1",))]

    def offer(self, item: Value, identity: str, passes: str = TRUE) -> None:
        """Emit code that scores one candidate, and keeps it if it `passes` and is the best."""
        builder, weighted = self.builder, self.query.extra
        hashed = builder.variable(f"chain({self.rng_key}, {identity})")
        if weighted:
            weight = builder.variable(weight_of(builder, weighted))
            builder.leave_unless(f"{weight} > 0.0", "continue")
            # A race of exponential clocks, as in Efraimidis and Spirakis (2006). Dividing one
            # weight by another keeps the race fair however large or small both are.
            to_beat = builder.variable(f"{weight} / {self._best[0]} * {self._best[1]}")
            # The clock is at least the fraction, so most candidates need no logarithm to lose.
            builder.leave_unless(f"{to_beat} * 1.000001 >= fraction({hashed})", "continue")
            clock = builder.variable(f"standard_exponential({hashed}) + 1e-30")
            score, wins = [weight, clock], builder.variable(f"{clock} < {to_beat}")
        else:
            hashed = hashed if passes is TRUE else builder.variable(f"{hashed} if {passes} else -1")
            score, wins = [hashed], builder.variable(f"{hashed} > {self._best[0]}")
        # A branch on the winner would be mispredicted, so this selects without one.
        offered = builder.pin(convert(builder, item, self.query.type))
        for best, new in zip(
            (*self._best, *self.winner.parts), (*score, *offered.parts), strict=True
        ):
            builder.emit(f"{best} = {new} if {wins} else {best}")

    def offer_all(self, items: LoopItems) -> None:
        """Emit a loop that offers every item that passes `where`."""
        loop = self.query.loop
        if self.query.extra or isinstance(loop.source.item, Record | Table):
            with for_each_match(self.builder, loop, items) as (item, identity):
                self.offer(item, identity)
        else:
            # A plain value's hash costs less than a mispredicted branch.
            with for_each_tested(self.builder, loop, items) as tested:
                self.offer(*tested)


def _pick_a_cell(query: t.Query, source: t.Nearby, builder: KernelBuilder) -> Value:
    """Emit `pick(around(Cell, reach))`.

    If the reach equals 1, however it is written, the pick is a step to a neighbour. The code then
    gathers the allowed directions as bits, and one hash ranks all eight.
    """
    search, contest = evaluate_search(builder, source), _HashContest(query, builder)
    (cells,) = builder.layout.tables_of(source.item)
    column, row = grid_coordinates(builder, search.centre, source.centre)
    is_step, allowed = builder.variable(f"takes_steps({search.reach})"), builder.variable("0")
    is_unfiltered = source in builder.shortcuts.eight_cells and not query.loop.where
    is_unfiltered &= own_slot(builder, cells) is NO_ROW
    if is_unfiltered:
        builder.emit(f"{allowed} = directions_on_grid({column}, {row})")
    if not is_unfiltered or builder.layout.wraps:
        with builder.when(f"not {is_step}" if is_unfiltered else TRUE):
            items = charge_fuel(builder, search_results(builder, source, search), source)
            with for_each_match(builder, query.loop, items) as (cell, identity):
                with builder.block(f"if {is_step}"):
                    builder.emit(f"{allowed} |= 1 << direction_to({column}, {row}, {cell.code})")
                with builder.block("else"):
                    contest.offer(cell, identity)
    to_column, to_row = builder.variable("0"), builder.variable("0")
    with builder.block(f"if {is_step} and {allowed} != 0"):
        builder.emit(
            f"{to_column}, {to_row} = random_step({column}, {row}, {allowed}, {contest.rng_key})"
        )
        builder.emit(f"{contest.winner.code} = {to_row} * world.columns + {to_column}")
    if source in builder.shortcuts.eight_cells and not builder.layout.wraps:
        builder.cell_coordinates[contest.winner.code] = to_column, to_row
    return contest.winner
