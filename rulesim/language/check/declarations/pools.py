"""Checks a pooled metric: `metric name[indexes] in unit = value for x in source where … by keys`.

Its values fall into *groups*, one for each combination of its indexes and keys that occurs.
"""

from functools import reduce

from rulesim.diagnostics import Code
from rulesim.language.check.code.metrics import (
    check_group_count,
    check_indexes,
    check_unit,
    check_value,
)
from rulesim.language.check.code.queries import looping
from rulesim.language.check.context import Context, input_error
from rulesim.language.check.scope import Scope, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import GroupKey, Listener, Pool
from rulesim.language.ir.types import BOOL, FLOAT, INT, Entity, Enum, Event, ListOf, described
from rulesim.language.syntax import nodes as s

MAX_KEYS = 4
# The most groups that the enums among a metric's indexes and keys may allow.
MOST_POSSIBLE_GROUPS = 10_000_000


def check_pool(declaration: s.Watch, pooling: s.Pooling, context: Context) -> Pool:
    """Return a pooled metric, with the routine that gives its values."""
    name, span, source = declaration.name.text, declaration.name.span, pooling.source
    routine = t.Routine(declaration.title, span)
    if isinstance(source, s.Name) and isinstance(context.model.types.get(source.text), Event):
        event = context.named(source, Event)
        routine = Listener(declaration.title, span, _common_receiver(event), event=event)
    scope = Scope(context, routine, "a metric")
    indexes, written = check_indexes(declaration, scope), pooling.keys or []
    if isinstance(routine, Listener):
        routine.variable = scope.declare(pooling.variable, routine.event)
        loop, where = None, scope.condition(pooling.where) if pooling.where else None
        value, keys = check_value(declaration, scope), _check_keys(written, scope)
    else:
        with looping(scope, pooling.variable, source, pooling.where) as loop:
            where, value, keys = None, check_value(declaration, scope), _check_keys(written, scope)
    routine.body = [t.Contribute(pooling.span, name, indexes, loop, where, value, keys)]

    group_keys = [GroupKey(each.name, each.type, at) for at, each in enumerate(indexes)]
    own = f"{pooling.variable.text}."
    group_keys += [
        GroupKey(each.span.brief.removeprefix(own), _item_type(key), len(indexes) + keys.index(key))
        for each, key in zip(written, keys, strict=True)
    ]
    has_whole = not (indexes or any(isinstance(key.type, ListOf) for key in keys))
    unit, type = check_unit(declaration, value), types.required(value.type)
    pool = Pool(name, unit, type, group_keys, has_whole, routine)
    help = "group it by fewer keys, or by a column that the rows share"
    check_group_count(declaration, pool.possible_groups, MOST_POSSIBLE_GROUPS, help)
    return pool


def _common_receiver(event: Event) -> Entity | None:
    """Return the kind or component that every receiver of an event is, if there is one."""
    receivers: list[types.Type | None] = [*event.receivers] or [None]
    common = reduce(lambda a, b: a and b and types.common(a, b), receivers)
    return common if isinstance(common, Entity) else None


def _item_type(key: t.Expr) -> types.Type:
    """Return the type of the values that a key names its groups by."""
    return key.type.item if isinstance(key.type, ListOf) else types.required(key.type)


def _check_keys(written: list[s.Expr], scope: Scope) -> list[t.Expr]:
    """Return the keys after `by`. A list that is written again gives the same node."""
    if extra := written[MAX_KEYS:]:
        raise input_error(Code.LIMIT, "a metric can be grouped by at most four keys", extra[0].span)
    lists: dict[object, t.Expr] = {}
    keys = []
    for each in written:
        key = known(scope.check(each))
        if not (isinstance(item := _item_type(key), Enum) or item in (BOOL, INT)):
            message = f"cannot group by {described(key.type)}"
            notes = [
                "a key is an enum's value, a table's row, a bool or an int, or a list of those"
            ]
            raise input_error(
                Code.MISMATCH, message, each.span, notes=notes, help=_advice(each, item)
            )
        keys.append(lists.setdefault(s.shape(each), key) if isinstance(key.type, ListOf) else key)
    return keys


def _advice(key: s.Expr, item: types.Type) -> str:
    """Return what to write in place of a key whose items are of this type, or ""."""
    if item is FLOAT:
        return f"round it into bins, as in `floor({key.span.brief} / 10)`"
    if isinstance(item, Entity):
        return (
            "group by one of its fields; or for the entities that the scenario names, write "
            f"`metric NAME[x in {item}] = … where {key.span.brief} == x`"
        )
    return ""
