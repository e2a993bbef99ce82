"""Lowers the queries that reduce a source to one value."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rulesim.compiler.arithmetic import combine, convert, finite
from rulesim.compiler.frame import Frame, Value, blank, lower_expression, scalar
from rulesim.compiler.loops import (
    Items,
    Pile,
    burn_fuel,
    eight_cells,
    is_eight_cells,
    looping,
    open_source,
)
from rulesim.compiler.references import present, unwrapped
from rulesim.compiler.spatial import asking, own_slot, route, route_ends
from rulesim.language import tree as t
from rulesim.language import types
from rulesim.language.patterns import equality_counted
from rulesim.language.syntax import walk
from rulesim.language.types import BOOL, FLOAT, INT, VEC, Entity


@lower_expression.register
def _query(query: t.Query, frame: Frame) -> Value:
    source = query.loop.source
    is_step = query.op == "pick" and not query.extra and is_eight_cells(frame, source)
    if frame.unit.options.plain and query.op != "quantile" and not is_step:
        return _LOWERINGS[query.op](query, frame, open_source(frame, source))
    if (
        query.op == "count"
        and type(source) is t.Source
        and isinstance(source.item, Entity)
        and not query.loop.where
    ):
        living = " + ".join(table.living for table in frame.layout.tables_of(source.item))
        return scalar(INT, frame.variable(living or "0"))
    if query.op == "quantile":
        assert query.extra
        share = frame.pinned(query.extra)
        return _quantile(query, frame, open_source(frame, source), share)
    if query.op in ("min", "lowest") and isinstance(query.value, t.Route):
        # The first pass would repeat the lines that its functions log.
        logs = any(
            isinstance(part, t.Log)
            for f in frame.model.functions.values()
            for s in f.body
            for part in walk(s)
        )
        bound = "world.columns * world.rows" if logs else _bound_on_steps(query, frame)
        return _extreme(query, frame, open_source(frame, source), bound)
    if is_step:
        return _pick_a_direction(query, frame)
    return _count_marked(query, frame) or _LOWERINGS[query.op](
        query, frame, open_source(frame, source)
    )


@contextmanager
def _values(
    frame: Frame, query: t.Query, items: Items, ordered: bool = False, most_steps: str = ""
) -> Iterator[tuple[Value, Value, str]]:
    """Each value that is not `none`, with its item and that item's identity."""
    assert query.value
    with looping(frame, query.loop, items, ordered) as (item, identity):
        if most_steps and isinstance(query.value, t.Route):
            value = frame.pin(route(query.value, frame, most_steps))
        else:
            value = frame.pinned(query.value)
        frame.leave_unless(present(value), "continue")
        yield unwrapped(value), item, identity


def _count(query: t.Query, frame: Frame, items: Items) -> Value:
    count = frame.variable("0")
    with looping(frame, query.loop, items, ordered=False):
        frame.emit(f"{count} += 1")
    return scalar(INT, count)


def _count_marked(query: t.Query, frame: Frame) -> Value | None:
    """Counts from the index's own copy of the field, if it has one."""
    source, compared = query.loop.source, equality_counted(query)
    tables = frame.layout.tables_of(source.item)
    if not (compared and len(tables) == 1 and tables[0].marked == compared[0].name):
        return None
    assert isinstance(source, t.Nearby) and source.reach
    # What the search was given is worked out once, whichever way is taken.
    held = [t.Local("", each.type, each.span) for each in (source.reach, source.centre)]
    reach, centre = (frame.pinned(each) for each in (source.reach, source.centre))
    frame.locals |= dict(zip(held, (reach, centre), strict=True))
    value = f"int({frame.value(compared[1]).code})"
    arguments = ", ".join([*centre.parts, reach.code, own_slot(frame, tables[0]), value])
    count = frame.variable(f"{asking(frame, tables[0].occupancy)}count_marked({arguments})")
    with frame.block(f"if {count} < 0"):
        again = replace(
            source,
            reach=t.LocalRead(source.span, INT, held[0]),
            centre=t.LocalRead(source.span, VEC, held[1]),
        )
        frame.emit(f"{count} = {_count(query, frame, open_source(frame, again)).code}")
    return scalar(INT, count)


def _any_or_all(query: t.Query, frame: Frame, items: Items) -> Value:
    wants_all = query.op == "all"
    loop, test = query.loop, query.value
    if wants_all and test is None:
        # In `all(x in Kind where c)`, the condition is what must hold for each.
        loop, test = t.Loop(loop.span, loop.variable, loop.source, None), loop.where
    result = frame.variable(str(wants_all))
    with looping(frame, loop, items, ordered=False):
        value = frame.pinned(test) if test else scalar(BOOL, "True")
        frame.leave_unless(present(value), "continue")
        with frame.block(f"if {'not ' if wants_all else ''}{unwrapped(value).code}"):
            frame.emit(f"{result} = {not wants_all}", "break")
    return scalar(BOOL, result)


def _sum_or_mean(query: t.Query, frame: Frame, items: Items) -> Value:
    total = frame.variables(blank(types.required(query.type)))
    count = frame.variable("0")
    with _values(frame, query, items, ordered=True) as (value, _, _):
        frame.assign(
            total, combine(frame, "+", total, convert(frame, value, total.type), query.span)
        )
        frame.emit(f"{count} += 1")
    if query.op == "sum":
        return total
    assert total.type in (FLOAT, VEC)
    return Value(
        query.type,
        (f"({count} > 0)", *(f"({part} / float(max({count}, 1)))" for part in total.parts)),
    )


def _sd(query: t.Query, frame: Frame, items: Items) -> Value:
    """Welford's method."""
    count, mean, squares = (frame.variable("0.0") for _ in range(3))
    with _values(frame, query, items, ordered=True) as (value, _, _):
        number = frame.let(convert(frame, value, FLOAT).code)
        step = frame.variable(f"{number} - {mean}")
        frame.emit(f"{count} += 1.0", f"{mean} += {step} / {count}")
        frame.emit(f"{squares} += {step} * ({number} - {mean})")
    return Value(query.type, (f"({count} > 1.0)", f"sqrt({squares} / max({count} - 1.0, 1.0))"))


def _first_or_last(query: t.Query, frame: Frame, items: Items) -> Value:
    result = frame.variables(blank(query.type))
    with looping(frame, query.loop, items, ordered=True) as (item, _):
        frame.assign(result, convert(frame, item, query.type))
        frame.emit(*["break"] * (query.op == "first"))
    return result


def _list(query: t.Query, frame: Frame, items: Items) -> Value:
    result = frame.variables(blank(query.type))
    if query.extra is None:
        with _values(frame, query, items, ordered=True) as (value, _, _):
            frame.assign(result, combine(frame, "+", result, value, query.span))
        return result
    pile = Pile(frame, items)
    with _values(frame, query, pile.items, ordered=True) as (value, _, _):
        pile.push_sortable([query.extra], value, "0")
    ranked = pile.sorted(1, value)
    with frame.counting(ranked.start, ranked.stop, ranked.step) as at:
        frame.assign(result, combine(frame, "+", result, ranked.item(at), query.span))
    return result


def _bound_on_steps(query: t.Query, frame: Frame) -> str:
    """The steps to the item that looks nearest, which few others can beat."""
    path = query.value
    assert isinstance(path, t.Route)
    index, cells = (
        asking(frame, frame.layout.routes[path.through, path.diagonal]),
        "world.columns * world.rows",
    )
    least, start, goal = frame.variable(cells), frame.variable("-1"), frame.variable("-1")
    with looping(frame, query.loop, open_source(frame, query.loop.source), ordered=False):
        ends = [frame.variable(end) for end in route_ends(path, frame)]
        guess = frame.variable(f"{index}least_steps({', '.join(ends)})")
        with frame.block(f"if {guess} < {least}"):
            frame.emit(f"{least}, {start}, {goal} = {guess}, {', '.join(ends)}")
    steps = frame.variable(f"{index}path_length({start}, {goal}, {cells})")
    return frame.variable(f"{steps} if {steps} >= 0 else {cells}")


def _extreme(query: t.Query, frame: Frame, items: Items, bound: str = "") -> Value:
    assert query.value
    wants_item = query.op in ("lowest", "highest")
    beats = "<" if query.op in ("min", "lowest") else ">"
    best = frame.variables(blank(types.required(query.value.type)))
    found, result, holder = (
        frame.variable("False"),
        frame.variables(blank(query.type)),
        frame.variable("0"),
    )
    luck = frame.draw(query.place)
    most_steps = ""
    if bound:
        # No path need be followed beyond the best so far.
        most_steps = f"{best.code} if {found} else {bound}"
    with _values(frame, query, items, most_steps=most_steps) as (value, item, identity):
        code = value.code
        if value.type is FLOAT:
            # NaN would make the answer depend on the order, and so would the sign of a zero.
            frame.leave_unless(f"{code} == {code}", "continue")
            code = frame.variable(f"{code} + 0.0")
        wins = f"not {found} or {code} {beats} {best.code}"
        if wants_item:
            wins += (
                f" or ({code} == {best.code} and chain({luck}, {identity}) < chain({luck}, "
                f"{holder}))"
            )
        with frame.block(f"if {wins}"):
            frame.emit(
                f"{found}, {best.code}, {holder} = True, {code}, {identity if wants_item else 0}"
            )
            frame.assign(result, convert(frame, item if wants_item else best, query.type))
    return result


def _pick(query: t.Query, frame: Frame, items: Items) -> Value:
    """The candidate with the best hash wins, so one that comes or goes changes no other's luck."""
    result, luck = frame.variables(blank(query.type)), frame.variable(frame.draw(query.place))
    best = frame.variable("-1.0" if query.extra else "-1")
    with looping(frame, query.loop, items, ordered=False) as (item, identity):
        score = f"chain({luck}, {identity})"
        if query.extra:
            weight = finite(frame, frame.value(query.extra), query.extra.span)
            frame.guard(
                f"{weight.code} >= 0.0",
                query.extra.span,
                lambda given: f"a weight cannot be negative, and this is {given}",
                weight,
            )
            frame.leave_unless(f"{weight.code} > 0.0", "continue")
            # A race of exponential clocks, as in Efraimidis and Spirakis (2006).
            score = f"{weight.code} / (standard_exponential({score}) + 1e-30)"
        score = frame.variable(score)
        # Who wins cannot be predicted, so this selects without a branch.
        wins, winner = (
            frame.variable(f"{score} > {best}"),
            frame.pin(convert(frame, item, query.type)),
        )
        for held, new in zip((best, *result.parts), (score, *winner.parts), strict=True):
            frame.emit(f"{held} = {new} if {wins} else {held}")
    return result


def _pick_a_direction(query: t.Query, frame: Frame) -> Value:
    """A random walk's step. One hash ranks all eight cells, where `_pick` would take eight."""
    source, where = query.loop.source, query.loop.where
    assert isinstance(source, t.Nearby)
    centre = frame.pinned(source.centre)
    x, y = centre.parts
    column = frame.variable(f"grid_line({x}, world.width)")
    row = frame.variable(f"grid_line({y}, world.height)")
    allowed = frame.variable("0" if where else f"directions_on_grid({column}, {row})")
    if where:
        burn_fuel(frame, source.span)
        with looping(frame, query.loop, eight_cells(frame, source.item, centre), False) as (
            cell,
            _,
        ):
            frame.emit(f"{allowed} |= 1 << direction_to({column}, {row}, {cell.code})")
    luck = frame.draw(query.place)
    return scalar(query.type, frame.variable(f"random_step({column}, {row}, {allowed}, {luck})"))


def _quantile(query: t.Query, frame: Frame, items: Items, share: Value) -> Value:
    assert query.extra
    frame.guard(
        f"{share.code} >= 0.0 and {share.code} <= 1.0",
        query.extra.span,
        lambda given: f"a quantile is from 0 to 1, and this is {given}",
        share,
    )
    pile = Pile(frame, items)
    with _values(frame, query, pile.items) as (value, _, _):
        pile.push([f"sortable({finite(frame, convert(frame, value, FLOAT), query.span).code})"])
    found = frame.variable(f"{pile.end} > {pile.start}")
    return Value(
        query.type,
        (
            found,
            frame.variable(f"quantile({pile.start}, {pile.end}, {share.code}) if {found} else 0.0"),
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
