"""Lowers loops over a source. Entities always come oldest first, where their order could show."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rulesim.compiler.analysis.effects import Whose
from rulesim.compiler.layout import TAG_BITS, TAG_MASK, RecordTable
from rulesim.compiler.lower.arithmetic import comparable_value, finite_value, sort_key
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.references import alive, by_table, key, present, reference, tag
from rulesim.compiler.lower.spatial import (
    Search,
    grid_place,
    own_slot,
    search,
    search_near_in_place,
)
from rulesim.compiler.lower.values import (
    NOBODY,
    TRUE,
    ZERO,
    Value,
    read_words,
    scalar,
    words_of,
)
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import INT, Behavior, Enum, Record, Type

# Against the limit on loop turns, 64 items of a source count as one.
_ITEMS_A_TURN_BITS = 6


@dataclass
class Items:
    """A source that is ready to loop over: a range of positions, and the item at each."""

    start: str
    stop: str
    item: Callable[[str], Value]
    # The top of the stack, above whatever was gathered.
    top: str
    step: int = 1
    # Some of its entities may already be gone.
    holds_the_gone: bool = False
    # What makes an item's luck its own, given its position. By default, an entity's key.
    identity: Callable[[str], str] | None = None
    # For a `range`, which may be as good as endless.
    costs_fuel: Span | None = None


def burn_fuel(builder: KernelBuilder, span: Span, turns: str = "1") -> None:
    builder.emit(f"world.fuel -= {turns}")
    builder.guard(
        "world.fuel >= 0",
        span,
        lambda most: f"this loop does not end: one turn of one entity may loop {int(most):,} times",
        scalar(INT, "world.max_loop_turns"),
        help="make sure that it ends; if it does, raise `loop_turns` under `[limits]` in the "
        "scenario",
        what="limit",
    )


def open_source(builder: KernelBuilder, source: t.Source) -> Items:
    return paid_for(builder, _open(builder, source), source.span)


def paid_for(builder: KernelBuilder, items: Items, span: Span) -> Items:
    if not items.costs_fuel:
        # Such a loop ends, but a few inside each other could take for ever.
        burn_fuel(builder, span, f"1 + (({items.stop} - {items.start}) >> {_ITEMS_A_TURN_BITS})")
    return items


def _open(builder: KernelBuilder, source: t.Source) -> Items:
    item, top = source.item, builder.top
    if isinstance(source, t.Nearby):
        return _nearby(builder, source)
    if isinstance(source, t.Attached):
        assert isinstance(item, Behavior)
        return attached(builder, reference(builder, source.owner), item)
    if isinstance(source, t.Range):
        start, stop = (
            builder.variable(builder.value(end).code) for end in (source.start, source.stop)
        )
        builder.emit("poll()")
        return Items(
            start, stop, lambda at: scalar(item, at), top, identity=str, costs_fuel=source.span
        )
    if isinstance(source, t.Items):
        return _listed(builder, source)
    if isinstance(item, Enum):
        return Items("0", str(len(item.values)), lambda at: scalar(item, at), top, identity=str)
    builder.emit("poll()")
    return everyone(builder, item)


def _listed(builder: KernelBuilder, source: t.Items) -> Items:
    item, held = source.item, builder.variable(builder.value(source.owner).code)
    start = builder.variable(f"list_start({held})")
    builder.emit("poll()")
    items = Items(
        start,
        f"list_end({held})",
        lambda at: read_words("heap", at, item),
        builder.top,
        len(leaves(item)),
    )
    if not isinstance(item, Record):
        return replace(items, identity=lambda at: f"({at} - {start})")
    items.holds_the_gone = True
    if source in builder.shortcuts.keyless:
        return items
    # An entity may be in a list twice, and each time has its own luck.
    repeats = builder.variable(builder.top)
    items.top = builder.variable(f"count_repeats({held}, {repeats})")
    items.identity = lambda at: (
        f"chain({key(builder, items.item(at))}, repeats_before({held}, {at}, {repeats}))"
    )
    return items


def everyone(builder: KernelBuilder, entity: Type) -> Items:
    tables = builder.layout.tables_of(entity)
    if len(tables) == 1:
        return Items(
            "0",
            builder.variable(tables[0].count),
            lambda at: scalar(entity, at),
            builder.top,
            holds_the_gone=True,
        )

    def gather(table: RecordTable, top: str) -> str:
        end = builder.variable(top)
        builder.emit(f"reserve(stack, {end} + {table.count} + 1)")
        with builder.counting("0", table.count) as slot:
            builder.emit(
                f"stack[{end}] = {slot}",
                f"{end} += {'1' if table.is_cell else f'int({table.alive}[{slot}])'}",
            )
        return end

    return _merged(builder, entity, gather, Whose.UNKNOWN, True)


def _merged(
    builder: KernelBuilder,
    entity: Type,
    gather: Callable[[RecordTable, str], str],
    whose: Whose,
    ordered: bool,
) -> Items:
    """Gathers from several tables, as pairs of an age and a tagged reference."""
    start = end = builder.variable(builder.top)
    for table in builder.layout.tables_of(entity):
        count = builder.variable(f"{gather(table, end)} - {end}")
        builder.emit(f"reserve(stack, {end} + 2 * {count})")
        with builder.counting("0", count) as back:
            rank = builder.variable(f"{count} - 1 - {back}")
            slot = builder.variable(f"stack[{end} + {rank}]")
            age = f"{slot} - {table.count}" if table.is_cell else f"{table.id}[{slot}]"
            builder.write_words("stack", f"{end} + 2 * {rank}", [age, tag(table, slot)])
        end = builder.variable(f"{end} + 2 * {count}")
    if ordered:
        builder.emit(f"sort_records({start}, ({end} - {start}) >> 1, 2, 1)")
    return Items(start, end, lambda at: Value(entity, (f"stack[{at} + 1]",), whose), end, step=2)


def search_of(builder: KernelBuilder, source: t.Nearby) -> Search:
    reach = builder.let(comparable_value(builder, source.reach).code) if source.reach else ZERO
    return Search(source.form, finite_value(builder, source.centre), reach)


def _nearby(builder: KernelBuilder, source: t.Nearby) -> Items:
    return finds(builder, source, search_of(builder, source))


def finds(builder: KernelBuilder, source: t.Source, asked: Search) -> Items:
    shortcuts, tables = builder.shortcuts, builder.layout.tables_of(source.item)
    is_own = builder.subject and builder.subject.whose is Whose.OWN
    whose, ordered = Whose.OTHER if is_own else Whose.UNKNOWN, source not in shortcuts.unsorted

    def found(slot: str) -> Value:
        return Value(source.item, (slot,), whose)

    if len(tables) != 1:
        return _merged(
            builder,
            source.item,
            lambda table, top: search(builder, table, asked, False, top),
            whose,
            ordered,
        )
    # On a torus they do not come in order, and two of them may be one.
    if source in shortcuts.eight_cells and not builder.layout.wraps:
        return _eight_cells(builder, tables[0], asked.centre, found)
    start = builder.variable(builder.top)
    if source in shortcuts.read_in_place and (
        count := search_near_in_place(builder, tables[0], asked, ordered, start)
    ):
        return Items("0", count, lambda at: found(f"{tables[0].radius_index}found[{at}]"), start)
    end = search(builder, tables[0], asked, ordered, start)
    return Items(start, end, lambda at: found(f"stack[{at}]"), end)


def _eight_cells(
    builder: KernelBuilder, cells: RecordTable, centre: Value, found: Callable[[str], Value]
) -> Items:
    """As a loop of known length, it unrolls into arithmetic."""
    column, row = grid_place(builder, centre)
    middle = builder.variable(f"{row} * world.columns + {column}")

    def item(at: str) -> Value:
        place = builder.variable(f"{at} + ({at} >> 2)")
        across, down = builder.variable(f"{place} % 3 - 1"), builder.variable(f"{place} // 3 - 1")
        builder.leave_unless(f"is_on_grid({column} + {across}, {row} + {down})", "continue")
        cell = builder.variable(f"{middle} + {down} * world.columns + {across}")
        if (skip := own_slot(builder, cells)) is not NOBODY:
            builder.leave_unless(f"{cell} != {skip}", "continue")
        return found(cell)

    return Items("0", "8", item, builder.top)


def behaviors_of(builder: KernelBuilder, owner: Value) -> str:
    """The list of all that an entity carries, in the order attached. Detached ones may linger."""
    held = by_table(
        builder,
        owner,
        lambda table, slot: f"{table.behaviors}[{slot}]" if table.behaviors else "0",
        "0",
    )
    return builder.variable(
        held if present(owner) is TRUE else f"{held} if {present(owner)} else 0"
    )


def attached(builder: KernelBuilder, owner: Value, behavior: Behavior) -> Items:
    held, table = behaviors_of(builder, owner), builder.layout.tables[behavior]
    whose = owner.whose if owner.whose in (Whose.OWN, Whose.NEWBORN) else Whose.UNKNOWN

    def item(at: str) -> Value:
        builder.leave_unless(f"heap[{at}] & {TAG_MASK} == {table.number}", "continue")
        return Value(behavior, (f"heap[{at}] >> {TAG_BITS}",), whose)

    return Items(f"list_start({held})", f"list_end({held})", item, builder.top, holds_the_gone=True)


@contextmanager
def each(
    builder: KernelBuilder, items: Items, changing: bool = False
) -> Iterator[tuple[Value, str]]:
    """Each item with its identity.

    If the body is `changing` the world, it may destroy later ones.
    """
    with builder.counting(items.start, items.stop, items.step) as at:
        if items.costs_fuel:
            burn_fuel(builder, items.costs_fuel)
        item = builder.pin(items.item(at))
        if isinstance(item.type, Record) and items.holds_the_gone:
            builder.leave_unless(alive(builder, item), "continue")
        elif isinstance(item.type, Record) and changing and not builder.plain:
            # In a large world, each look at a random row waits on memory.
            tables = builder.layout.tables_of(item.type)
            all_alive = " and ".join(table.all_alive for table in tables) or "True"
            is_alive = alive(builder, item)
            trusted = f"{all_alive} or {is_alive}" if builder.shortcuts.trusts_counts else is_alive
            builder.leave_unless(trusted, "continue")
        yield item, items.identity(at) if items.identity else key(builder, item)


@contextmanager
def looping(
    builder: KernelBuilder, loop: t.Loop, items: Items, changing: bool = False
) -> Iterator[tuple[Value, str]]:
    """The body runs for each item that passes `where`, with the item and its luck in scope."""
    with each(builder, items, changing) as (item, identity):
        builder.locals[loop.variable] = item
        with builder.using(
            rng_key=f"chain({builder.rng_key}, {identity})", top=items.top, on_input=None
        ):
            if loop.where:
                builder.leave_unless(builder.value(loop.where).code, "continue")
            yield item, identity


class Pile:
    """Records pushed while a loop runs, above what the loop gathered."""

    def __init__(self, builder: KernelBuilder, items: Items) -> None:
        self.builder = builder
        self.start, self.end = builder.variable(items.top), builder.variable(items.top)
        self.items = replace(items, top=self.end)
        self.width = 1

    def push(self, words: list[str]) -> None:
        self.width = len(words)
        self.builder.emit(f"reserve(stack, {self.end} + {self.width})")
        self.builder.write_words("stack", self.end, words)
        self.builder.emit(f"{self.end} += {self.width}")

    def push_sortable(self, order: list[t.Expr], item: Value, identity: str) -> None:
        keys = [sort_key(self.builder, self.builder.value(expr), expr.span) for expr in order]
        self.push([*keys, identity, *words_of([item])])

    def sorted(self, keys: int, like: Value) -> Items:
        """The items that `push_sortable` pushed, lowest first; ties stay as they came."""
        self.builder.emit(
            f"sort_records({self.start}, ({self.end} - {self.start}) // {self.width}, "
            f"{self.width}, {keys})"
        )
        return Items(
            self.start,
            self.end,
            lambda at: replace(read_words("stack", at, like.type, keys + 1), whose=like.whose),
            self.end,
            self.width,
            identity=lambda at: self.builder.variable(f"stack[{at} + {keys}]"),
        )
