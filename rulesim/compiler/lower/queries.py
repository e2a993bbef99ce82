"""Lowers the queries that reduce a source to one value."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rulesim.compiler.lower.arithmetic import combine, convert, finite
from rulesim.compiler.lower.builder import KernelBuilder, Value, blank, lower_expression, scalar
from rulesim.compiler.lower.loops import (
    Items,
    Pile,
    burn_fuel,
    eight_cells,
    is_eight_cells,
    looping,
    open_source,
)
from rulesim.compiler.lower.references import present, unwrapped
from rulesim.compiler.lower.spatial import asking, own_slot, route, route_ends
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.patterns import equality_counted
from rulesim.language.ir.types import BOOL, FLOAT, INT, VEC, Entity
from rulesim.language.syntax.nodes import walk


@lower_expression.register
def _query(query: t.Query, builder: KernelBuilder) -> Value:
    source = query.loop.source
    is_step = query.op == "pick" and not query.extra and is_eight_cells(builder, source)
    if builder.unit.options.plain and query.op != "quantile" and not is_step:
        return _LOWERINGS[query.op](query, builder, open_source(builder, source))
    if (
        query.op == "count"
        and type(source) is t.Source
        and isinstance(source.item, Entity)
        and not query.loop.where
    ):
        living = " + ".join(table.living for table in builder.layout.tables_of(source.item))
        return scalar(INT, builder.variable(living or "0"))
    if query.op == "quantile":
        assert query.extra
        share = builder.pinned(query.extra)
        return _quantile(query, builder, open_source(builder, source), share)
    if query.op in ("min", "lowest") and isinstance(query.value, t.Route):
        # The first pass would repeat the lines that its functions log.
        logs = any(
            isinstance(part, t.Log)
            for f in builder.model.functions.values()
            for s in f.body
            for part in walk(s)
        )
        bound = "world.columns * world.rows" if logs else _bound_on_steps(query, builder)
        return _extreme(query, builder, open_source(builder, source), bound)
    if is_step:
        return _pick_a_direction(query, builder)
    return _count_marked(query, builder) or _LOWERINGS[query.op](
        query, builder, open_source(builder, source)
    )


@contextmanager
def _values(
    builder: KernelBuilder,
    query: t.Query,
    items: Items,
    ordered: bool = False,
    most_steps: str = "",
) -> Iterator[tuple[Value, Value, str]]:
    """Each value that is not `none`, with its item and that item's identity."""
    assert query.value
    with looping(builder, query.loop, items, ordered) as (item, identity):
        if most_steps and isinstance(query.value, t.Route):
            value = builder.pin(route(query.value, builder, most_steps))
        else:
            value = builder.pinned(query.value)
        builder.leave_unless(present(value), "continue")
        yield unwrapped(value), item, identity


def _count(query: t.Query, builder: KernelBuilder, items: Items) -> Value:
    count = builder.variable("0")
    with looping(builder, query.loop, items, ordered=False):
        builder.emit(f"{count} += 1")
    return scalar(INT, count)


def _count_marked(query: t.Query, builder: KernelBuilder) -> Value | None:
    """Counts from the index's own copy of the field, if it has one."""
    source, compared = query.loop.source, equality_counted(query)
    tables = builder.layout.tables_of(source.item)
    if not (compared and len(tables) == 1 and tables[0].marked == compared[0].name):
        return None
    assert isinstance(source, t.Nearby) and source.reach
    # What the search was given is worked out once, whichever way is taken.
    held = [t.Local("", each.type, each.span) for each in (source.reach, source.centre)]
    reach, centre = (builder.pinned(each) for each in (source.reach, source.centre))
    builder.locals |= dict(zip(held, (reach, centre), strict=True))
    value = f"int({builder.value(compared[1]).code})"
    arguments = ", ".join([*centre.parts, reach.code, own_slot(builder, tables[0]), value])
    count = builder.variable(f"{asking(builder, tables[0].cell_index)}count_marked({arguments})")
    with builder.block(f"if {count} < 0"):
        again = replace(
            source,
            reach=t.LocalRead(source.span, INT, held[0]),
            centre=t.LocalRead(source.span, VEC, held[1]),
        )
        builder.emit(f"{count} = {_count(query, builder, open_source(builder, again)).code}")
    return scalar(INT, count)


def _any_or_all(query: t.Query, builder: KernelBuilder, items: Items) -> Value:
    wants_all = query.op == "all"
    loop, test = query.loop, query.value
    if wants_all and test is None:
        # In `all(x in Kind where c)`, the condition is what must hold for each.
        loop, test = t.Loop(loop.span, loop.variable, loop.source, None), loop.where
    result = builder.variable(str(wants_all))
    with looping(builder, loop, items, ordered=False):
        value = builder.pinned(test) if test else scalar(BOOL, "True")
        builder.leave_unless(present(value), "continue")
        with builder.block(f"if {'not ' if wants_all else ''}{unwrapped(value).code}"):
            builder.emit(f"{result} = {not wants_all}", "break")
    return scalar(BOOL, result)


def _sum_or_mean(query: t.Query, builder: KernelBuilder, items: Items) -> Value:
    total = builder.variables(blank(types.required(query.type)))
    count = builder.variable("0")
    with _values(builder, query, items, ordered=True) as (value, _, _):
        builder.assign(
            total, combine(builder, "+", total, convert(builder, value, total.type), query.span)
        )
        builder.emit(f"{count} += 1")
    if query.op == "sum":
        return total
    assert total.type in (FLOAT, VEC)
    return Value(
        query.type,
        (f"({count} > 0)", *(f"({part} / float(max({count}, 1)))" for part in total.parts)),
    )


def _sd(query: t.Query, builder: KernelBuilder, items: Items) -> Value:
    """Welford's method."""
    count, mean, squares = (builder.variable("0.0") for _ in range(3))
    with _values(builder, query, items, ordered=True) as (value, _, _):
        number = builder.let(convert(builder, value, FLOAT).code)
        step = builder.variable(f"{number} - {mean}")
        builder.emit(f"{count} += 1.0", f"{mean} += {step} / {count}")
        builder.emit(f"{squares} += {step} * ({number} - {mean})")
    return Value(query.type, (f"({count} > 1.0)", f"sqrt({squares} / max({count} - 1.0, 1.0))"))


def _first_or_last(query: t.Query, builder: KernelBuilder, items: Items) -> Value:
    result = builder.variables(blank(query.type))
    with looping(builder, query.loop, items, ordered=True) as (item, _):
        builder.assign(result, convert(builder, item, query.type))
        builder.emit(*["break"] * (query.op == "first"))
    return result


def _list(query: t.Query, builder: KernelBuilder, items: Items) -> Value:
    result = builder.variables(blank(query.type))
    if query.extra is None:
        with _values(builder, query, items, ordered=True) as (value, _, _):
            builder.assign(result, combine(builder, "+", result, value, query.span))
        return result
    pile = Pile(builder, items)
    with _values(builder, query, pile.items, ordered=True) as (value, _, _):
        pile.push_sortable([query.extra], value, "0")
    ranked = pile.sorted(1, value)
    with builder.counting(ranked.start, ranked.stop, ranked.step) as at:
        builder.assign(result, combine(builder, "+", result, ranked.item(at), query.span))
    return result


def _bound_on_steps(query: t.Query, builder: KernelBuilder) -> str:
    """The steps to the item that looks nearest, which few others can beat."""
    path = query.value
    assert isinstance(path, t.Route)
    index, cells = (
        asking(builder, builder.layout.routes[path.through, path.diagonal]),
        "world.columns * world.rows",
    )
    least, start, goal = builder.variable(cells), builder.variable("-1"), builder.variable("-1")
    with looping(builder, query.loop, open_source(builder, query.loop.source), ordered=False):
        ends = [builder.variable(end) for end in route_ends(path, builder)]
        guess = builder.variable(f"{index}least_steps({', '.join(ends)})")
        with builder.block(f"if {guess} < {least}"):
            builder.emit(f"{least}, {start}, {goal} = {guess}, {', '.join(ends)}")
    steps = builder.variable(f"{index}path_length({start}, {goal}, {cells})")
    return builder.variable(f"{steps} if {steps} >= 0 else {cells}")


def _extreme(query: t.Query, builder: KernelBuilder, items: Items, bound: str = "") -> Value:
    assert query.value
    wants_item = query.op in ("lowest", "highest")
    beats = "<" if query.op in ("min", "lowest") else ">"
    best = builder.variables(blank(types.required(query.value.type)))
    found, result, holder = (
        builder.variable("False"),
        builder.variables(blank(query.type)),
        builder.variable("0"),
    )
    rng_key = builder.draw(query.place)
    most_steps = ""
    if bound:
        # No path need be followed beyond the best so far.
        most_steps = f"{best.code} if {found} else {bound}"
    with _values(builder, query, items, most_steps=most_steps) as (value, item, identity):
        code = value.code
        if value.type is FLOAT:
            # NaN would make the answer depend on the order, and so would the sign of a zero.
            builder.leave_unless(f"{code} == {code}", "continue")
            code = builder.variable(f"{code} + 0.0")
        wins = f"not {found} or {code} {beats} {best.code}"
        if wants_item:
            wins += (
                f" or ({code} == {best.code} and chain({rng_key}, {identity}) < chain({rng_key}, "
                f"{holder}))"
            )
        with builder.block(f"if {wins}"):
            builder.emit(
                f"{found}, {best.code}, {holder} = True, {code}, {identity if wants_item else 0}"
            )
            builder.assign(result, convert(builder, item if wants_item else best, query.type))
    return result


def _pick(query: t.Query, builder: KernelBuilder, items: Items) -> Value:
    """The candidate with the best hash wins, so one that comes or goes changes no other's luck."""
    result, rng_key = (
        builder.variables(blank(query.type)),
        builder.variable(builder.draw(query.place)),
    )
    best = builder.variable("-1.0" if query.extra else "-1")
    with looping(builder, query.loop, items, ordered=False) as (item, identity):
        score = f"chain({rng_key}, {identity})"
        if query.extra:
            weight = finite(builder, builder.value(query.extra), query.extra.span)
            builder.guard(
                f"{weight.code} >= 0.0",
                query.extra.span,
                lambda given: f"a weight cannot be negative, and this is {given}",
                weight,
            )
            builder.leave_unless(f"{weight.code} > 0.0", "continue")
            # A race of exponential clocks, as in Efraimidis and Spirakis (2006).
            score = f"{weight.code} / (standard_exponential({score}) + 1e-30)"
        score = builder.variable(score)
        # Who wins cannot be predicted, so this selects without a branch.
        wins, winner = (
            builder.variable(f"{score} > {best}"),
            builder.pin(convert(builder, item, query.type)),
        )
        for held, new in zip((best, *result.parts), (score, *winner.parts), strict=True):
            builder.emit(f"{held} = {new} if {wins} else {held}")
    return result


def _pick_a_direction(query: t.Query, builder: KernelBuilder) -> Value:
    """A random walk's step. One hash ranks all eight cells, where `_pick` would take eight."""
    source, where = query.loop.source, query.loop.where
    assert isinstance(source, t.Nearby)
    centre = builder.pinned(source.centre)
    x, y = centre.parts
    column = builder.variable(f"grid_line({x}, world.width)")
    row = builder.variable(f"grid_line({y}, world.height)")
    allowed = builder.variable("0" if where else f"directions_on_grid({column}, {row})")
    if where:
        burn_fuel(builder, source.span)
        with looping(builder, query.loop, eight_cells(builder, source.item, centre), False) as (
            cell,
            _,
        ):
            builder.emit(f"{allowed} |= 1 << direction_to({column}, {row}, {cell.code})")
    rng_key = builder.draw(query.place)
    return scalar(
        query.type, builder.variable(f"random_step({column}, {row}, {allowed}, {rng_key})")
    )


def _quantile(query: t.Query, builder: KernelBuilder, items: Items, share: Value) -> Value:
    assert query.extra
    builder.guard(
        f"{share.code} >= 0.0 and {share.code} <= 1.0",
        query.extra.span,
        lambda given: f"a quantile is from 0 to 1, and this is {given}",
        share,
    )
    pile = Pile(builder, items)
    with _values(builder, query, pile.items) as (value, _, _):
        pile.push([f"sortable({finite(builder, convert(builder, value, FLOAT), query.span).code})"])
    found = builder.variable(f"{pile.end} > {pile.start}")
    return Value(
        query.type,
        (
            found,
            builder.variable(
                f"quantile({pile.start}, {pile.end}, {share.code}) if {found} else 0.0"
            ),
        ),
    )


_LOWERINGS = {
    "count": _count,
    "pick": _pick,
    "sd": _sd,
    "list": _list,
    **dict.fromkeys(("first", "last"), _first_or_last),
    **dict.fromkeys(("any", "all"), _any_or_all),
    **dict.fromkeys(("sum", "mean"), _sum_or_mean),
    **dict.fromkeys(("min", "max", "lowest", "highest"), _extreme),
}
