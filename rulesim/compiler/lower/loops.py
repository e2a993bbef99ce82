"""Lowers loops over a source. Entities always come oldest first, where their order could show."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rulesim.compiler.layout import TAG_BITS, TAG_MASK, RecordTable, leaves
from rulesim.compiler.lower.arithmetic import sort_key
from rulesim.compiler.lower.builder import KernelBuilder, Value, Whose, read_words, scalar, words_of
from rulesim.compiler.lower.references import alive, by_table, key, present, reference, tag
from rulesim.compiler.lower.spatial import search, search_near
from rulesim.diagnostics import Span
from rulesim.language.ir import nodes as t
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
    # The line that says whether a search must sort what it finds.
    ordering_line: int | None = None
    # A flag's line, and what in the loop's body calls for it to be true.
    switch: tuple[int, Callable[[str], bool]] | None = None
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
    items = _open(builder, source)
    if not items.costs_fuel:
        # Such a loop ends, but a few inside each other could take for ever.
        turns = f"1 + (({items.stop} - {items.start}) >> {_ITEMS_A_TURN_BITS})"
        burn_fuel(builder, source.span, turns)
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
    # An entity may be in a list twice, and each time has its own luck.
    line, wanted, repeats = (
        len(builder.lines),
        builder.variable("False"),
        builder.variable(builder.top),
    )
    items.top = builder.variable(f"count_repeats({held}, {repeats}) if {wanted} else {repeats}")
    return replace(
        items,
        holds_the_gone=True,
        identity=lambda at: (
            f"chain({key(builder, items.item(at))}, stack[{repeats} + {at} - {start}])"
        ),
        switch=(line, lambda body: f"stack[{repeats} + " in body),
    )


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

    return _merged(builder, entity, gather, Whose.UNKNOWN, "True")


def _merged(
    builder: KernelBuilder,
    entity: Type,
    gather: Callable[[RecordTable, str], str],
    whose: Whose,
    ordered: str,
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
    with builder.when(ordered):
        builder.emit(f"sort_records({start}, ({end} - {start}) >> 1, 2, 1)")
    return Items(start, end, lambda at: Value(entity, (f"stack[{at} + 1]",), whose), end, step=2)


def _nearby(builder: KernelBuilder, source: t.Nearby) -> Items:
    reach = builder.pinned(source.reach) if source.reach else None
    centre = builder.pinned(source.centre)
    tables = builder.layout.tables_of(source.item)
    # A search leaves out `self`, though one for cells may leave out another cell in its place.
    excludes_actor = (
        builder.subject
        and builder.subject.whose is Whose.OWN
        and not any(table.is_cell for table in tables)
    )
    whose = Whose.OTHER if excludes_actor and not builder.unit.options.plain else Whose.UNKNOWN
    is_plain = builder.unit.options.plain
    if is_eight_cells(builder, source) and not is_plain:
        return eight_cells(builder, source.item, centre)
    line, ordered = len(builder.lines), builder.variable(str(is_plain))
    if (
        len(tables) == 1
        and not is_plain
        and source.form == "near"
        and reach
        and not tables[0].is_cell
    ):
        items = _near(
            builder,
            tables[0],
            centre,
            reach,
            ordered,
            lambda slot: Value(source.item, (slot,), whose),
        )
    elif len(tables) == 1:
        start = builder.variable(builder.top)
        end = search(builder, tables[0], source.form, centre, reach, ordered, start)
        items = Items(start, end, lambda at: Value(source.item, (f"stack[{at}]",), whose), end)
    else:
        items = _merged(
            builder,
            source.item,
            lambda table, top: search(builder, table, source.form, centre, reach, "False", top),
            whose,
            ordered,
        )
    items.ordering_line = line
    return items


def is_eight_cells(builder: KernelBuilder, source: t.Source) -> bool:
    """`around(Cell, 1)`, in a space where no two of those can be one cell."""
    match source:
        case t.Nearby(form="around", reach=t.Constant(value=1)) if builder.model.space:
            return source.item is builder.model.cell and builder.model.space.edges != "wrap"
    return False


def eight_cells(builder: KernelBuilder, cell: Type, centre: Value) -> Items:
    """The commonest search on a grid. As a loop of known length it unrolls into arithmetic."""
    x, y = centre.parts
    column = builder.variable(f"grid_line({x}, world.width)")
    row = builder.variable(f"grid_line({y}, world.height)")
    middle = builder.variable(f"{row} * world.columns + {column}")

    def item(at: str) -> Value:
        place = builder.variable(f"{at} + ({at} >> 2)")
        across, down = builder.variable(f"{place} % 3 - 1"), builder.variable(f"{place} // 3 - 1")
        builder.leave_unless(f"is_on_grid({column} + {across}, {row} + {down})", "continue")
        return scalar(cell, f"{middle} + {down} * world.columns + {across}")

    return Items("0", "8", item, builder.top)


def _near(
    builder: KernelBuilder,
    table: RecordTable,
    centre: Value,
    radius: Value,
    ordered: str,
    item: Callable[[str], Value],
) -> Items:
    """Reads what is found where it lies, unless the loop's body may search the same index."""
    index, start = table.radius_index, builder.variable(builder.top)
    found = search_near(builder, table, centre, radius.code, ordered, start)
    line, moved = len(builder.lines), builder.variable("False")
    top = builder.variable(f"{index}pushed({found}, {start}) if {moved} else {start}")
    items = Items(
        "0",
        found,
        lambda at: item(f"stack[{start} + {at}] if {moved} else {index}found[{at}]"),
        top,
    )
    return replace(items, switch=(line, lambda body: builder.reaches(body, f"{index}look")))


def behaviors_of(builder: KernelBuilder, owner: Value) -> str:
    """The list of all that an entity carries, in the order attached. Detached ones may linger."""
    held = by_table(
        builder,
        owner,
        lambda table, slot: f"{table.behaviors}[{slot}]" if table.behaviors else "0",
        "0",
    )
    return builder.variable(
        held if present(owner) == "True" else f"{held} if {present(owner)} else 0"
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
            builder.leave_unless(f"{all_alive} or {alive(builder, item)}", "continue")
        yield item, items.identity(at) if items.identity else key(builder, item)


@contextmanager
def looping(
    builder: KernelBuilder, loop: t.Loop, items: Items, ordered: bool, changing: bool = False
) -> Iterator[tuple[Value, str]]:
    """The body runs for each item that passes `where`, with the item and its luck in scope."""
    observable, first_line = builder.observable, len(builder.lines)
    with each(builder, items, changing) as (item, identity):
        builder.locals[loop.variable] = item
        with builder.using(
            rng_key=f"chain({builder.rng_key}, {identity})", top=items.top, on_input=None
        ):
            if loop.where:
                builder.leave_unless(builder.value(loop.where).code, "continue")
            yield item, identity
    if items.ordering_line is not None and (ordered or builder.observable > observable):
        builder.switch_on(items.ordering_line)
    if items.switch and items.switch[1]("\n".join(builder.lines[first_line:])):
        builder.switch_on(items.switch[0])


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
