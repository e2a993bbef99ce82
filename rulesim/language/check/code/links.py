"""Checks links: their ends, the loops that follow them, and paths over them.

A link is an entity with two *ends*, the fields `source` and `target`. When a link is followed from
an entity, that entity is its near end, and the other is its far end.
"""

from rulesim.diagnostics import Code, InputError, Span
from rulesim.language.check.code.arguments import bind
from rulesim.language.check.context import Context, input_error
from rulesim.language.check.scope import Scope, held_value, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.types import BOOL, FLOAT, INT, Entity, Field, Type, described
from rulesim.language.syntax import nodes as s


def type_ends(link: Entity, written: list[s.Name], context: Context) -> None:
    """Give a link's ends their types. A component that only one kind has stands for that kind."""
    found: list[Type] = []
    for name in written:
        found.append(types.UNKNOWN)
        with context.recovering():
            entity = context.named(name, Entity)
            if any(kind.is_link for kind in entity.kinds):
                raise input_error(Code.MISMATCH, "a link cannot end at another link", name.span)
            found[-1] = entity.kinds[0] if len(entity.kinds) == 1 else entity
    for end, type in zip(link.ends(), found * 2, strict=False):
        end.type = type


def as_end(scope: Scope, value: t.Expr, end: Type) -> t.Expr:
    """Convert a value to the type of a link's end."""
    if isinstance(value.type, Entity) and value.type is not end and value.type.kinds == [end]:
        return t.Convert(value.span, end, value)
    return scope.convert(value, end)


def _link(written: s.Expr, scope: Scope) -> Entity:
    """Return the kind of link that an argument names."""
    if not isinstance(written, s.Name):
        raise input_error(Code.MISMATCH, "expected the name of a link", written.span)
    link = scope.context.named(written, Entity)
    if not link.is_link:
        links = scope.model.links
        help = f"write `{links[0]}`" if links else f"declare one: `link Tie between {link}`"
        raise input_error(Code.MISMATCH, f"`{link}` is not a link", written.span, help=help)
    return link


def _type_of(end: Field) -> Entity:
    if not isinstance(end.type, Entity):
        raise InputError
    return end.type


def _at(scope: Scope, written: s.Expr | None, span: Span, link: Entity, end: Field) -> t.Expr:
    """Check an entity, by default `self`, as that end of a link. Another kind gives `none`."""
    if not (written or scope.routine.subject or scope.has_lost_subject):
        message = f"this needs an entity to start from, but `{scope.routine.title}` has none"
        raise input_error(Code.MISPLACED, message, span, help="add `at = …`")
    (value, entity), wanted = scope.entity(written, span), _type_of(end)
    if not entity.overlaps(wanted):
        source, target = map(_type_of, link.ends())
        ends = f"from `{source}` to `{target}`" if link.is_one_way else f"between `{source}`s"
        is_reversed = any(map(entity.overlaps, (source, target)))
        help = (
            "add `incoming = true` to follow the link backwards from its target"
            if is_reversed
            else ""
        )
        message = f"`{link}` goes {ends}, but this is {described(entity)}"
        raise input_error(Code.MISMATCH, message, value.span, help=help)
    return value if entity is wanted else t.Narrow(value.span, types.optional(wanted), value)


def _followed(call: s.Call, given: dict[str, s.Expr], scope: Scope) -> t.Linked:
    """Return the source that follows one kind of link from an entity."""
    link = _link(given["link"], scope)
    incoming = "incoming" in given and scope.constant(given["incoming"], BOOL)
    if incoming and not link.is_one_way:
        message = f"`{link}` goes both ways, so `incoming` does not apply to it"
        help = f"leave this out, or declare `link {link} from … to …`"
        raise input_error(Code.ARGUMENTS, message, given["incoming"].span, help=help)
    near, far = link.ends(incoming)
    at = _at(scope, given.get("at"), call.span, link, near)
    item = _type_of(far) if call.name.text == "linked" else link
    return t.Linked(call.span, item, link, at, t.Local("", at.type, call.span), incoming)


def check_linked(call: s.Call, scope: Scope) -> t.Source:
    """Check `links(…)`, which gives an entity's links, or `linked(…)`, their far ends."""
    scope.context.mention(call.name, None)
    return _followed(call, bind(call, ["link"], ["at", "incoming"]), scope)


def _far_end(link: t.Expr, source: t.Linked, span: Span) -> t.Expr:
    origin = t.LocalRead(span, source.origin.type, source.origin)
    return t.FarEnd(span, source.link.ends(source.incoming)[1].type, link, origin, source.incoming)


def check_other_end(call: s.Call, scope: Scope) -> t.Expr:
    """Check `other_end(link)`: the end that the loop, `at` or `self` did not come from."""
    given, span = bind(call, ["link"], ["at"]), call.span
    value = scope.definite(given["link"])
    link = value.type
    if not (isinstance(link, Entity) and link.is_link):
        help = (
            "`links(…)` returns links; `linked(…)` already returns the entities at their other ends"
        )
        message = f"expected a link, but this is {described(link)}"
        raise input_error(Code.MISMATCH, message, value.span, help=help)
    if "at" not in given and isinstance(value, t.LocalRead) and value.local in scope.followed:
        return _far_end(value, scope.followed[value.local], span)
    source, target = link.ends()
    if not _type_of(source).overlaps(_type_of(target)):
        is_source = scope.entity(given.get("at"), span)[1].overlaps(_type_of(source))
        near, far = link.ends(not is_source)
        _at(scope, given.get("at"), span, link, near)
        return t.FieldRead(span, far.type, value, far)
    shared = types.common(source.type, target.type)
    if shared is None:
        message = (
            f"`other_end` cannot be used here, because the two ends of `{link}` have no type in "
            "common"
        )
        raise input_error(Code.MISMATCH, message, span, help="read its `.source` or `.target`")
    (local, held), maybe = held_value(value), types.optional(source.type)
    at = scope.convert(_at(scope, given.get("at"), span, link, source), maybe)
    first, second = (t.FieldRead(span, end.type, held, end) for end in (source, target))
    is_first = t.Binary(span, BOOL, "==", scope.convert(first, maybe), at)
    other = t.Conditional(
        span, shared, is_first, scope.convert(second, shared), scope.convert(first, shared)
    )
    return t.Unwrap(span, shared, value, local, other, other)


def check_link_to(call: s.Call, scope: Scope) -> t.Expr:
    """Check `link_to(other, Link)`, which becomes a query for the first link that ends there."""
    given, span = bind(call, ["other", "link"], ["at", "incoming"]), call.span
    source = _followed(call, given, scope)
    link, result = source.link, types.optional(source.link)
    other = _at(scope, given["other"], span, link, link.ends(source.incoming)[1])
    (local, held), each = held_value(other), t.Local("", link, span)
    is_it = t.Binary(span, BOOL, "==", _far_end(t.LocalRead(span, link, each), source, span), held)
    found = t.Query(span, result, "first", t.Loop(span, each, source, is_it), None, None, "")
    nothing = scope.convert(t.Constant(span, types.NONE, None), result)
    return t.Unwrap(span, result, other, local, found, nothing)


def check_route_over_links(call: s.Call, scope: Scope) -> t.Expr:
    """Check `next_step` or `path_length` with `over`, and add it to the model's routes."""
    given = bind(call, ["goal", "over"], ["cost", "at"])
    link, cost = _link(given["over"], scope), None
    source, target = link.ends()
    if _type_of(source) is not _type_of(target):
        message = f"cannot find paths over `{link}`, because its two ends are of different kinds"
        raise input_error(Code.MISMATCH, message, given["over"].span)
    if written := given.get("cost"):
        if isinstance(written, s.Name):
            cost = scope.field(link, written)
            known(t.Constant(written.span, cost.type, None))
        if cost is None or cost.type not in types.NUMBERS:
            message = f"expected the name of a number field of `{link}`"
            raise input_error(Code.MISMATCH, message, written.span)
    if (link, cost) not in scope.model.link_routes:
        scope.model.link_routes.append((link, cost))
    goal = _at(scope, given["goal"], call.span, link, target)
    start = _at(scope, given.get("at"), call.span, link, source)
    result = source.type if call.name.text == "next_step" else FLOAT if cost else INT
    return t.LinkRoute(call.span, types.optional(result), start, goal, link, cost)
