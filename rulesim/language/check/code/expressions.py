"""Checks the expressions that name or build values: literals, names, fields, indexes and lists.

Each function that is registered on `check_expression` takes one kind of syntax node (`s`), and
returns a typed node (`t`). `hint` is the type that is expected, if any.
"""

import re

from rulesim.diagnostics import Code, InputError, Span, counted, listed, unknown
from rulesim.language.check.code.lookups import check_row
from rulesim.language.check.code.metrics import may_read_metrics, read_metric
from rulesim.language.check.code.queries import check_listing
from rulesim.language.check.context import input_error, list_of, per_enum
from rulesim.language.check.scope import (
    Scope,
    check_expression,
    first_optional,
    held_value,
    known,
    may_be_none,
)
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.builtins.dice import DICE_MEMBERS
from rulesim.language.ir.declared_tables import Table
from rulesim.language.ir.dice import standard_dice
from rulesim.language.ir.model import Rule
from rulesim.language.ir.parts import members
from rulesim.language.ir.types import (
    BOOL,
    DICE,
    FLOAT,
    INT,
    RESOURCE,
    TIMER,
    VEC,
    Enum,
    ListOf,
    PerEnum,
    Record,
    Type,
    described,
)
from rulesim.language.syntax import nodes as s

_LITERALS = {bool: BOOL, int: INT, float: FLOAT, str: types.TEXT, type(None): types.NONE}
_TIMER_MEMBERS: dict[str, Type] = {"done": BOOL, "left": FLOAT}
_RESOURCE_MEMBERS: dict[str, Type] = dict.fromkeys(("capacity", "busy", "waiting"), INT) | {
    "utilisation": FLOAT
}
# Names from other languages, with what to write here.
_FOREIGN_NAMES = {
    **dict.fromkeys(("True", "TRUE"), "true"),
    **dict.fromkeys(("False", "FALSE"), "false"),
    **dict.fromkeys(("None", "null", "nil", "NULL", "nobody"), "none"),
    **dict.fromkeys(("this", "myself"), "self"),
    "ticks": "tick",
    "time": "now",
    **{f"{axis}cor": f"pos.{axis}" for axis in "xy"},
}


@check_expression.register
def _literal(expr: s.Literal, scope: Scope, hint: Type | None) -> t.Expr:
    return t.Constant(expr.span, _LITERALS[type(expr.value)], expr.value)


@check_expression.register
def _dice(expr: s.Dice, scope: Scope, hint: Type | None) -> t.Expr:
    try:
        return t.Constant(expr.span, DICE, standard_dice(expr.text))
    except ValueError as error:
        raise input_error(Code.LIMIT, str(error), expr.span) from None


def _wanted_enum(hint: Type | None) -> Enum | None:
    """Return the enum whose value would suit the expected type, if any."""
    while isinstance(hint, types.Optional | PerEnum):
        hint = hint.inner if isinstance(hint, types.Optional) else hint.item
    return hint if isinstance(hint, Enum) else None


@check_expression.register
def _name(name: s.Name, scope: Scope, hint: Type | None) -> t.Expr:
    """Resolve a bare name: to a value of the expected enum, or else to whatever is in scope."""
    span, text = name.span, name.text
    found = scope.lookup(name)
    wanted = _wanted_enum(hint)
    if wanted and text in wanted.in_rules:
        if found and types.required(found.type) is wanted:
            message = (
                f"`{text}` is ambiguous: it names both a value of `{wanted}` and a variable or "
                "field"
            )
            raise input_error(
                Code.AMBIGUOUS,
                message,
                span,
                help=f"rename one of them, or write `{wanted}.{text}`",
            )
        return t.Constant(span, wanted, wanted.in_rules[text])
    if found:
        return found
    enums = scope.context.enum_values.get(text, [])
    # A metric comes before a table's row, so that a new row in a sheet cannot hide it.
    are_rows = all(isinstance(enum, Table) for enum in enums)
    if are_rows and (metric := read_metric(name, [], span, scope)):
        return metric
    if len(enums) == 1:
        return t.Constant(span, enums[0], enums[0].in_rules[text])
    if text == "never" and not enums and may_read_metrics(scope):
        return t.Never(span, FLOAT)
    if not enums and re.fullmatch("d[0-9]+", text):
        return _dice(s.Dice(span, text), scope, hint)
    if isinstance(wanted, Table) and wanted.sharing(text):
        _index_of(wanted, name)
    if hint is types.UNKNOWN or scope.has_lost_subject:
        raise InputError
    if enums:
        message = f"`{text}` is a value of {' and of '.join(f'`{enum}`' for enum in enums)}"
        raise input_error(
            Code.AMBIGUOUS, message, span, help="say which one you mean", fix=f"{enums[0]}.{text}"
        )
    raise _unknown_name(name, scope, wanted)


def _unknown_name(name: s.Name, scope: Scope, wanted: Enum | None) -> InputError:
    """Return the error for a name that means nothing here, with the likeliest fix."""
    span, text = name.span, name.text
    if scope.is_unset(text):
        return input_error(
            Code.UNKNOWN_NAME,
            f"a default can only use the fields declared above it, and `{text}` is not one of them",
            span,
            help=f"move `{text}` above this field",
        )
    if text == "elapsed":
        return input_error(
            Code.MISPLACED,
            "`elapsed` can only be used in a rule with `every`",
            span,
            help="use `dt`, or pass `elapsed` as an argument from such a rule",
        )
    if text == "wait" and not scope.pure:
        help = "write `wait 5min` or `wait for Event`, as a statement of its own"
        return input_error(Code.UNKNOWN_NAME, "there is nothing named `wait` here", span, help=help)
    if text == "never":
        help = "use an optional value here, and write `metric NAME = VALUE else never`"
        return input_error(Code.MISPLACED, "`never` can only be used in a metric", span, help=help)
    if text in scope.model.types:
        return input_error(
            Code.MISMATCH,
            f"`{text}` is a type, not a value",
            span,
            help=f"use it in a query, as in `count(x in {text})`; to test the kind of an entity "
            f"`e`, write `exists({text}(e))`",
        )
    if text in scope.model.functions:
        return input_error(
            Code.MISMATCH, f"`{text}` is a function", span, help="call it", fix=f"{text}()"
        )
    if meant := _FOREIGN_NAMES.get(text):
        return input_error(
            Code.UNKNOWN_NAME,
            f"there is nothing named `{text}`",
            span,
            help=f"write `{meant}`",
            fix=meant,
        )
    error = scope.context.not_found("value", name, scope.visible_names())
    for diagnostic in error.diagnostics:
        diagnostic.message = f"there is nothing named `{text}` here"
        diagnostic.cause = scope.routine.span, diagnostic.message
        owners = [kind for kind in scope.model.kinds if text in kind.fields]
        if diagnostic.fix and (own := scope.own_field(diagnostic.fix)):
            diagnostic.related = [(own[1].span, "a similar field is declared here")]
        if earlier := scope.ended.get(text):
            diagnostic.related = [(earlier.span, "this local exists only inside its own block")]
            diagnostic.help, diagnostic.fix = "declare it with `let` before that block", None
        elif wanted:
            diagnostic.candidates = [*wanted.in_rules, *diagnostic.candidates]
            diagnostic.notes = [f"`{wanted}` has these {_noun(wanted)}s: {listed(wanted.in_rules)}"]
        elif scope.colors:
            diagnostic.notes = [f"the colours are: {listed(scope.colors)}"]
        elif owners:
            locals = (local for block in reversed(scope.blocks) for local in block.values())
            whose = next((n.name for n in locals if text in getattr(n.type, "fields", ())), None)
            diagnostic.notes = [f"`{text}` is a field of `{owners[0]}`"]
            diagnostic.help = f"say which entity's field you mean, as in `{whose or 'x'}.{text}`"
            diagnostic.fix = whose and f"{whose}.{text}"
            if isinstance(scope.routine, Rule) and not (whose or scope.routine.subject):
                diagnostic.help += f"; or declare `{scope.routine.title}` with `for {owners[0]}`"
        elif text in scope.context.declared("metric"):
            diagnostic.label, diagnostic.fix = "", None
            diagnostic.notes = [f"`{text}` is a metric, which only metrics and tests can read"]
            diagnostic.help = (
                "move its formula into a function, and call that from the metric and from here"
            )
        elif (subject := scope.routine.subject) and subject.fields:
            diagnostic.notes = [f"`{subject}` has these fields: {listed(subject.fields)}"]
    return error


@check_expression.register
def _attribute(expr: s.Attribute, scope: Scope, hint: Type | None) -> t.Expr:
    """Check `Enum.value`, `owner.field` or `owner?.field`."""
    name = expr.name
    enum = scope.model.types.get(expr.owner.text) if isinstance(expr.owner, s.Name) else None
    if isinstance(enum, Enum):
        assert isinstance(expr.owner, s.Name)
        scope.context.mention_declared(expr.owner, "type")
        return t.Constant(expr.span, enum, _index_of(enum, name))
    if not expr.optional:
        return _member(scope, expr.span, scope.definite(expr.owner), name)
    owner = known(scope.check(expr.owner))
    local, held = held_value(owner)
    member = known(_member(scope, expr.span, held, name))
    if isinstance(member.type, ListOf | PerEnum) or member.type in (TIMER, RESOURCE):
        raise input_error(
            Code.OPTIONAL,
            f"`?.` cannot read {described(member.type)}, because that type cannot be optional",
            expr.span,
            help="unwrap the value before the `?.` with `if let`",
        )
    result = types.optional(member.type)
    nothing = scope.convert(t.Constant(expr.span, types.NONE, None), result)
    return t.Unwrap(expr.span, result, owner, local, scope.convert(member, result), nothing)


def _noun(enum: Enum) -> str:
    return "row" if isinstance(enum, Table) else "value"


def _index_of(enum: Enum, name: s.Name) -> int:
    """Return the position of a named value in an enum, or of a row in a table."""
    text = name.text
    if text in enum.in_rules:
        return enum.in_rules[text]
    if isinstance(enum, Table) and (rows := enum.sharing(text)):
        raise input_error(
            Code.AMBIGUOUS,
            f"`{text}` could be {counted(len(rows), 'row')} of `{enum}`: {listed(rows)}",
            name.span,
            help=f'say which, as in `{enum}["{rows[0]}"]`',
        )
    message = f"`{enum}` has no {_noun(enum)} named `{text}`"
    among = f"`{enum}` has these {_noun(enum)}s"
    diagnostic = unknown(Code.UNKNOWN_FIELD, message, text, name.span, enum.in_rules, among)
    if isinstance(enum, Table) and text in enum.columns:
        diagnostic.help = (
            f"`{text}` is a column, so name a row first, as in `{enum}.{enum.names[0]}.{text}`"
        )
    raise InputError(diagnostic)


def _cell(span: Span, row: t.Expr, table: Table, name: s.Name) -> t.Expr:
    """Return the read of one column in a table's row."""
    if not (column := table.columns.get(name.text)):
        message, among = (
            f"`{table}` has no column named `{name.text}`",
            f"`{table}` has these columns",
        )
        diagnostic = unknown(
            Code.UNKNOWN_FIELD, message, name.text, name.span, table.columns, among
        )
        if not diagnostic.fix:
            diagnostic.help = f"only the columns that are declared under `table {table}` are read"
        raise InputError(diagnostic)
    return t.Index(span, column.item, t.GlobalRead(name.span, column.type, column), row)


def _member(scope: Scope, span: Span, owner: t.Expr, name: s.Name) -> t.Expr:
    """Return the read of a record's field, a row's column, or a member of a built-in type."""
    if isinstance(owner.type, Record):
        field = scope.field(owner.type, name)
        return t.FieldRead(span, field.type, owner, field)
    if isinstance(owner.type, Table):
        return _cell(span, owner, owner.type, name)
    if owner.type is DICE and (builtin := DICE_MEMBERS.get(name.text)):
        return t.BuiltinCall(span, builtin.result, builtin, [owner], "")
    if owner.type is RESOURCE and name.text in _RESOURCE_MEMBERS:
        return t.Usage(span, _RESOURCE_MEMBERS[name.text], owner, name.text)
    parts = (
        _TIMER_MEMBERS
        if owner.type is TIMER
        else _RESOURCE_MEMBERS
        if owner.type is RESOURCE
        else {}
    )
    if isinstance(owner.type, types.Struct):
        parts = owner.type.members
    if name.text in parts:
        return t.Part(span, parts[name.text], owner, name.text)
    message = f"{described(owner.type)} has no field named `{name.text}`"
    names = DICE_MEMBERS if owner.type is DICE else parts
    diagnostic = unknown(Code.UNKNOWN_FIELD, message, name.text, name.span, names, "its fields are")
    if name.text in ("length", "size", "count", "len") and owner.type is not RESOURCE:
        diagnostic.help = (
            f"write `{'length' if owner.type is VEC else 'count'}({owner.span.brief})`"
        )
    raise InputError(diagnostic)


@check_expression.register
def _index(expr: s.Index, scope: Scope, hint: Type | None) -> t.Expr:
    """Check `owner[index]`: of a list, a per-enum value, a metric or a table."""
    match expr.owner:
        case s.Name() as name if not scope.lookup(name):
            if metric := read_metric(name, expr.indexes, expr.span, scope):
                return metric
            if isinstance(table := scope.model.types.get(name.text), Table):
                scope.context.mention_declared(name, "type")
                return check_row(table, expr, scope)
    owner, (index, *others) = scope.definite(expr.owner), expr.indexes
    if others:
        fix = expr.owner.span.text + "".join(f"[{each.span.text}]" for each in expr.indexes)
        message = "only a metric or a table takes several indexes at once"
        raise input_error(Code.ARGUMENTS, message, expr.span, help="write it like this", fix=fix)
    if isinstance(owner.type, PerEnum):
        return t.Index(expr.span, owner.type.item, owner, scope.expect(index, owner.type.enum))
    if isinstance(owner.type, ListOf):
        last = (
            f"for the last item, write `last({owner.span.brief})`, which is `none` if the list is "
            "empty"
        )
        return t.Index(expr.span, owner.type.item, owner, list_index(index, scope, last))
    help = "write `.x` or `.y`" if owner.type is VEC else ""
    raise input_error(
        Code.MISMATCH,
        f"{described(owner.type)} cannot be indexed with `[…]`",
        expr.owner.span,
        help=help,
    )


def list_index(written: s.Expr, scope: Scope, from_the_end: str) -> t.Expr:
    """Check an index into a list. `from_the_end` is the help for a negative constant."""
    index = scope.expect(written, INT)
    if isinstance(index, t.Constant) and (index.value or 0) < 0:
        raise input_error(
            Code.MISMATCH,
            "an index cannot be negative: items are counted from 0",
            index.span,
            help=from_the_end,
        )
    return index


@check_expression.register
def _slice(expr: s.Slice, scope: Scope, hint: Type | None) -> t.Expr:
    items = scope.definite(expr.owner, hint)
    if not isinstance(items.type, ListOf):
        message = f"only a list can be sliced, but this is {described(items.type)}"
        raise input_error(Code.MISMATCH, message, items.span)
    help = f"count back from the end, as in `count({items.span.brief}) - 2`"
    start, stop = (list_index(end, scope, help) if end else None for end in (expr.start, expr.stop))
    return t.Slice(expr.span, items.type, items, start, stop)


@check_expression.register
def _tuple(expr: s.Tuple, scope: Scope, hint: Type | None) -> t.Expr:
    if len(expr.items) != 2:
        raise input_error(
            Code.MISMATCH,
            "a vec has exactly two parts, `(x, y)`",
            expr.span,
            help="a list is written `[a, b, c]`",
        )
    return t.Compose(expr.span, VEC, [scope.expect(item, FLOAT) for item in expr.items])


def check_same_type(
    scope: Scope, items: list[s.Expr], hint: Type | None, span: Span
) -> tuple[list[t.Expr], Type]:
    """Check expressions that must share a type. Return them converted to it, and that type.

    A bare enum value takes its type from the other expressions.
    """
    checked: dict[s.Expr, t.Expr] = {}
    for item in sorted(items, key=lambda item: needs_a_hint(item, scope)):
        checked[item] = scope.check(item, hint)
        if hint is None and checked[item].type is not types.NONE:
            hint = checked[item].type
    # A field may have the name of an enum value. Beside a value of that enum, the value is meant.
    enums = [enum for value in checked.values() if (enum := _wanted_enum(value.type))]
    for item, value in checked.items():
        if (
            enums
            and isinstance(item, s.Name)
            and item.text in enums[0].in_rules
            and not _wanted_enum(value.type)
        ):
            checked[item] = scope.check(item, enums[0])
    values = [known(checked[item]) for item in items]
    shared = values[0].type
    for value in values[1:]:
        joined = types.common(shared, value.type)
        if joined is None and hint and all(types.converts(v.type, hint) for v in values):
            joined = hint
        if joined is None:
            message = (
                f"these values must have the same type, but one is {described(shared)} and "
                f"another is {described(value.type)}"
            )
            help = (
                "write an enum value without quotes" if types.TEXT in (shared, value.type) else ""
            )
            raise input_error(Code.MISMATCH, message, span, help=help)
        shared = joined
    inner = types.required(shared)
    is_event = isinstance(inner, types.Event) and all(each.type != shared for each in values)
    if inner is not shared and (
        is_event or isinstance(inner, ListOf | PerEnum) or inner is RESOURCE
    ):
        raise input_error(Code.MISMATCH, f"{described(inner)} cannot be `none`", span)
    return [scope.convert(value, shared) for value in values], shared


def needs_a_hint(expr: s.Expr, scope: Scope) -> bool:
    """Return whether an expression's type may depend on the type that is expected of it."""
    if isinstance(expr, s.Name):
        return expr.text in scope.context.enum_values and not scope.own_field(expr.text)
    return isinstance(expr, s.Collection)


@check_expression.register
def _collection(expr: s.Collection, scope: Scope, hint: Type | None) -> t.Expr:
    """Check what stands in square brackets: a list, a query, or a value for each of an enum."""
    values = [item.value for item in expr.items]
    names = [item.name for item in expr.items if item.name]
    match values:
        case [s.Comprehension() as query] if not names:
            return check_listing(query, expr.span, scope, hint)
    if names:
        if len(names) < len(values):
            raise input_error(
                Code.ARGUMENTS,
                "either all of these items must have names, or none of them",
                expr.span,
            )
        return _per_enum(expr.span, names, values, scope, hint)
    if isinstance(hint, ListOf):
        return t.Compose(expr.span, hint, [scope.expect(value, hint.item) for value in values])
    if not values:
        if hint is types.UNKNOWN:
            raise InputError
        raise input_error(
            Code.MISMATCH,
            "the type of this empty list is not known",
            expr.span,
            help="give it a type, as in `let xs: list[float] = []`",
        )
    items, shared = check_same_type(scope, values, None, expr.span)
    if optional := first_optional(items):
        raise InputError(may_be_none(optional, scope))
    return t.Compose(expr.span, list_of(shared, expr.span), items)


def _per_enum(
    span: Span, names: list[s.Name], values: list[s.Expr], scope: Scope, hint: Type | None
) -> t.Expr:
    """Check `[fire = 2, ice = 1]`. The values that it leaves out are zero."""
    if isinstance(hint, PerEnum):
        whole, items = hint, [scope.expect(value, hint.item) for value in values]
    else:
        enums = scope.context.enum_values.get(names[0].text)
        if not enums:
            raise scope.context.not_found("enum value", names[0], scope.context.enum_values)
        fitting = [enum for enum in enums if all(name.text in enum.in_rules for name in names)]
        if len(fitting) > 1:
            raise input_error(
                Code.AMBIGUOUS,
                "these names are values of more than one enum",
                span,
                help=f"declare the type, as in `float[{fitting[0]}]`",
            )
        items, shared = check_same_type(scope, values, None, span)
        whole = per_enum(shared, (fitting or enums)[0], span)
    given: dict[int, t.Expr] = {}
    for name, item in zip(names, items, strict=True):
        if given.setdefault(_index_of(whole.enum, name), item) is not item:
            raise input_error(Code.DUPLICATE, f"`{name.text}` is given twice", name.span)
    ranks = range(len(whole.enum.values))
    return t.Compose(span, whole, [given.get(rank) or _left_out(whole, span) for rank in ranks])


def _left_out(whole: PerEnum, span: Span) -> t.Expr:
    """Return the zero for an item that `[fire = 2]` leaves out, in few nodes however large."""
    if types.is_packed(whole) and isinstance(whole.item, PerEnum):
        return t.Convert(span, whole.item, zero(whole.innermost, span))
    return zero(whole.item, span)


def zero(type: Type, span: Span) -> t.Expr:
    """Return the value that a field of this type starts with if it has no default."""
    if type is RESOURCE:
        raise input_error(
            Code.ARGUMENTS,
            "a resource has no default, so every value of the enum needs one here",
            span,
        )
    if type in (TIMER, DICE):
        return t.Convert(span, type, zero(FLOAT if type is TIMER else INT, span))
    if isinstance(type, types.Optional):
        return t.Convert(span, type, t.Constant(span, types.NONE, None))
    if types.is_packed(type):
        return t.Convert(span, type, zero(type.innermost, span))
    if inner := members(type):
        return t.Compose(span, type, [zero(member, span) for member in inner.values()])
    if isinstance(type, ListOf):
        return t.Compose(span, type, [])
    if isinstance(type, Record):
        raise input_error(
            Code.ARGUMENTS, f"{described(type)} has no default, so it must be given here", span
        )
    return t.Constant(span, type, 0.0 if type is FLOAT else False if type is BOOL else 0)


@check_expression.register
def _stray_query(expr: s.Comprehension, scope: Scope, hint: Type | None) -> t.Expr:
    help = (
        "put it in a query such as `count(…)` or `sum(…)`, or alone in square brackets to make a "
        "list"
    )
    raise input_error(
        Code.MISPLACED,
        "`for`, `where`, `weight` and `by` can only be used in a query",
        expr.span,
        help=help,
    )
