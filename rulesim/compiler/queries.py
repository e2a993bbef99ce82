"""Lowers the queries that reduce a source to one value."""

from collections.abc import Iterator
from contextlib import contextmanager

from rulesim.compiler.arithmetic import combine, convert, finite
from rulesim.compiler.frame import Frame, Value, blank, lower_expression, scalar
from rulesim.compiler.loops import Items, Pile, looping, open_source
from rulesim.compiler.references import present, unwrapped
from rulesim.compiler.spatial import asking, own_slot, route
from rulesim.language import tree as t
from rulesim.language import types
from rulesim.language.types import BOOL, FLOAT, INT, VEC, Entity


@lower_expression.register
def _query(query: t.Query, frame: Frame) -> Value:
    source = query.loop.source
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
    if _can_count_in_place(query, frame):
        return _count_in_place(query, frame)
    return _LOWERINGS[query.op](query, frame, open_source(frame, source))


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


def _is_harmless(expr: t.Expr) -> bool:
    """Whether it is cheap and cannot fail, so that it may be worked out for nothing."""
    match expr:
        case t.Binary():
            return expr.type is BOOL and _is_harmless(expr.left) and _is_harmless(expr.right)
        case t.Unary(op="not"):
            return _is_harmless(expr.operand)
        case t.FieldRead() | t.Part():
            return _is_harmless(expr.owner)
        case t.Convert():
            return _is_harmless(expr.value)
        case t.GlobalRead():
            return expr.variable.word != "const"
    return isinstance(expr, t.Constant | t.LocalRead | t.Self | t.Clock)


def _can_count_in_place(query: t.Query, frame: Frame) -> bool:
    source, where = query.loop.source, query.loop.where
    if not (query.op == "count" and isinstance(source, t.Nearby) and source.form == "around"):
        return False
    tables = frame.layout.tables_of(source.item)
    parts = [source.centre, *filter(None, [source.reach, where])]
    return len(tables) == 1 and not tables[0].is_cell and all(map(_is_harmless, parts))


def _count_in_place(query: t.Query, frame: Frame) -> Value:
    """Where no two share a cell, tests every cell of the square, with no branch and no gathering."""
    source, where = query.loop.source, query.loop.where
    assert isinstance(source, t.Nearby) and source.reach
    (table,) = frame.layout.tables_of(source.item)
    index, skip, count = (
        asking(frame, table.occupancy),
        frame.let(own_slot(frame, table)),
        frame.variable("0"),
    )
    square = [*frame.pinned(source.centre).parts, frame.pinned(source.reach).code]
    first, width, height = (frame.fresh() for _ in range(3))
    frame.emit(f"{first}, {width}, {height} = {index}simple_square({', '.join(square)})")
    with frame.block(f"if {first} >= 0"), frame.counting("0", height):
        with frame.counting(first, f"{first} + {width}") as cell:
            slot = frame.variable(f"{index}first[{cell}]")
            frame.locals[query.loop.variable] = frame.pin(scalar(source.item, f"max({slot}, 0)"))
            with frame.using(on_input=None):
                passes = frame.value(where).code if where else "True"
            frame.emit(f"{count} += int(({slot} >= 0) & ({slot} != {skip}) & {passes})")
        frame.emit(f"{first} += world.columns")
    with frame.block("else"):
        frame.emit(f"{count} = {_count(query, frame, open_source(frame, source)).code}")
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


def _extreme(query: t.Query, frame: Frame, items: Items) -> Value:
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
    # In a search for the nearest by path, no path need be followed beyond the best so far.
    most_steps = f"{best.code} if {found} else world.columns * world.rows" if beats == "<" else ""
    with _values(frame, query, items, most_steps=most_steps) as (value, item, identity):
        code = value.code
        if value.type is FLOAT:
            # NaN would make the answer depend on the order, and so would the sign of a zero.
            frame.leave_unless(f"{code} == {code}", "continue")
            code = frame.variable(f"{code} + 0.0")
        wins = f"not {found} or {code} {beats} {best.code}"
        if wants_item:
            wins += f" or ({code} == {best.code} and chain({luck}, {identity}) < chain({luck}, {holder}))"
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
    **dict.fromkeys(("any", "all"), _any_or_all),
    **dict.fromkeys(("sum", "mean"), _sum_or_mean),
    **dict.fromkeys(("min", "max", "lowest", "highest"), _extreme),
}
