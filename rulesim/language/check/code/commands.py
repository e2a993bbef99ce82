"""Checks the statements that create and remove things: entities, behaviors and events.

These are `spawn`, `destroy`, `attach`, `detach`, `raise`, `send`, `cancel` and `give`. Each is an
effect.
"""

from rulesim.diagnostics import Code, InputError, Span
from rulesim.language.check.code.links import as_end
from rulesim.language.check.code.statements import check_statement
from rulesim.language.check.context import input_error
from rulesim.language.check.scope import Scope, check_expression, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import Hook, Rule
from rulesim.language.ir.types import Behavior, Entity, Event, PerEnum, Record, Type, described
from rulesim.language.syntax import nodes as s


def check_creation(written: s.Creation, record: Record, scope: Scope) -> t.Creation:
    """Check the fields that are given to a new entity, behavior or event: `Wolf(hp = 3)`."""
    creation = t.Creation(written.span, record, [], [], scope.place(f"new {record}"))
    errors = len(scope.context.errors)
    for argument in written.arguments or []:
        with scope.context.recovering():
            if argument.name is None:
                example = next(iter(record.fields), "field")
                raise input_error(
                    Code.ARGUMENTS,
                    "this value needs the name of its field",
                    argument.span,
                    help=f"write `{record}({example} = …)`",
                )
            field = scope.field(record, argument.name)
            if field.name in creation.names:
                raise input_error(
                    Code.ARGUMENTS, f"`{field.name}` is given twice", argument.name.span
                )
            creation.names.append(field.name)
            wanted = types.assigned_type(field.type)
            value = scope.check(argument.value, wanted)
            convert = as_end if field.is_end else Scope.convert
            creation.values.append(convert(scope, value, wanted))
    for field in record.fields.values():
        needed = field.default is None and field.name not in creation.names
        if needed and len(scope.context.errors) == errors and types.needs_a_value(field.type):
            raise input_error(
                Code.ARGUMENTS,
                f"`{record}` needs a value for `{field.name}`",
                written.span,
                help=f"write `{record}({field.name} = …)`",
            )
    scope.model.used.add(record)
    return creation


def check_attachment(written: s.Creation, entity: Entity, scope: Scope) -> t.Creation:
    """Check a new behavior for an entity of this kind, which it must suit."""
    behavior = scope.context.named(written.name, Behavior)
    if (
        behavior.host
        and not behavior.fits(entity)
        and not (entity.kinds and all(map(behavior.fits, entity.kinds)))
    ):
        raise input_error(
            Code.MISMATCH,
            f"`{behavior}` is for `{behavior.host}`, not for `{entity}`",
            written.name.span,
            help=f"to let `{entity}` carry it for other entities to inherit, declare `kind "
            f"{entity} carries "
            f"{behavior.host}`",
        )
    return check_creation(written, behavior, scope)


def _not_a_cell(entity: Entity, verb: str, span: Span) -> None:
    if any(kind.is_cell for kind in entity.kinds):
        raise input_error(
            Code.MISMATCH,
            f"cannot {verb} a cell, because the space always has exactly one in each square",
            span,
        )


@check_expression.register
def _spawn(expr: s.Spawn, scope: Scope, hint: Type | None) -> t.Expr:
    scope.effect(expr.span)
    name = expr.creation.name
    kind = scope.context.named(name, Entity)
    _not_a_cell(kind, "spawn", name.span)
    if not kind.is_kind:
        raise input_error(
            Code.MISMATCH,
            f"cannot spawn `{kind}`, because it is a component",
            name.span,
            help="spawn a kind that has it",
        )
    if expr.excepted and not expr.inherit:
        raise input_error(
            Code.SYNTAX, "`except` can only be used after `inherit`", expr.excepted[0].span
        )
    return t.Spawn(
        expr.span,
        kind,
        check_creation(expr.creation, kind, scope),
        scope.entity(expr.inherit, expr.span)[0] if expr.inherit else None,
        [scope.context.named(name, Behavior) for name in expr.excepted or []],
        [check_attachment(behavior, kind, scope) for behavior in expr.behaviors or []],
    )


def check_receiver(event: Event, entity: Entity | None, span: Span, word: str) -> None:
    """Raise unless the event is for this kind, or for the world if there is none.

    `word` is the keyword with which the statement names its receiver.
    """
    names = " or ".join(f"`{receiver}`" for receiver in event.receivers)
    if entity is None and event.receivers:
        raise input_error(
            Code.MISMATCH,
            f"`{event}` is for {names}, but no entity is named here",
            span,
            help=f"name the entity with `{word} …`",
        )
    if (
        entity
        and not event.reaches(entity)
        and not (entity.kinds and all(map(event.reaches, entity.kinds)))
    ):
        raise input_error(
            Code.MISMATCH,
            f"`{event}` is for {names or 'the world'}, not for `{entity}`",
            span,
            related=[(event.span, "declared here")],
        )


@check_expression.register
def _raise(expr: s.Raise, scope: Scope, hint: Type | None) -> t.Expr:
    """Check `raise`, of a new event or of one that a local holds. Its hooks count as calls."""
    scope.effect(expr.span)
    written = expr.creation
    passed = scope.lookup(written.name) if written.arguments is None else None
    raised: t.Creation | t.Expr
    if passed and isinstance(known(passed).type, Event):
        raised, event = passed, passed.type
        assert isinstance(event, Event)
    else:
        event = scope.context.named(written.name, Event)
        raised = check_creation(written, event, scope)
    target, entity = None, None
    if expr.target or (event.receivers and scope.routine.subject):
        target, entity = scope.entity(expr.target, expr.span)
    check_receiver(event, entity, expr.span, "on")
    if not isinstance(target, t.Self):
        scope.routine.raises_on_another = scope.routine.raises_on_another or expr.span
    scope.routine.raises.append((event, entity, expr.span))
    return t.Raise(expr.span, event, raised, target, scope.place(f"raise {event}"))


@check_statement.register
def _send(statement: s.Send, scope: Scope) -> t.Statement:
    scope.effect(statement.span)
    event = scope.context.named(statement.creation.name, Event)
    creation = check_creation(statement.creation, event, scope)
    if isinstance(statement.target, s.Literal) and statement.target.value is None:
        return t.Jump(statement.span, "pass")
    target, entity = (
        scope.entity(statement.target, statement.span) if statement.target else (None, None)
    )
    check_receiver(event, entity, statement.span, "to")
    delay = scope.expect(statement.delay, types.FLOAT) if statement.delay else None
    event.waits |= bool(delay)
    return t.Send(statement.span, creation, target, delay)


@check_statement.register
def _cancel(statement: s.Cancel, scope: Scope) -> t.Statement:
    scope.effect(statement.span)
    event = scope.context.named(statement.event, Event)
    target, entity = None, None
    if statement.target or (event.receivers and scope.routine.subject):
        target, entity = scope.entity(statement.target, statement.span)
    check_receiver(event, entity, statement.span, "from")
    event.cancelled = event.cancelled or statement.span
    return t.Cancel(statement.span, event, target)


@check_statement.register
def _destroy(statement: s.Destroy, scope: Scope) -> t.Statement:
    scope.effect(statement.span)
    target, entity = scope.entity(statement.target, statement.span)
    _not_a_cell(entity, "destroy", target.span)
    return t.Destroy(statement.span, target)


@check_statement.register
def _attach(statement: s.Attach, scope: Scope) -> t.Statement:
    scope.effect(statement.span)
    target, entity = scope.entity(statement.target, statement.span)
    return t.Attach(statement.span, check_attachment(statement.creation, entity, scope), target)


@check_statement.register
def _detach(statement: s.Detach, scope: Scope) -> t.Statement:
    """Check `detach`: of the running behavior, of all of one kind, or of one instance."""
    span, written = statement.span, statement.behavior
    scope.effect(span)
    if written is None:
        behavior = scope.routine.behavior
        if behavior is None or not isinstance(scope.routine, Rule | Hook):
            raise input_error(
                Code.MISPLACED,
                "`detach` on its own can only be used in a behavior's rules and hooks",
                span,
                help="write `detach Behavior from e`",
            )
        return t.Detach(span, t.Self(span, behavior), None)
    if isinstance(written, s.Name) and (statement.target or written.text in scope.model.types):
        every = scope.context.named(written, Behavior)
        return t.Detach(span, scope.entity(statement.target, span)[0], every)
    instance = known(scope.check(written))
    if statement.target or not isinstance(types.required(instance.type), Behavior):
        raise input_error(
            Code.MISMATCH,
            f"expected a behavior, but this is {described(instance.type)}",
            written.span,
        )
    return t.Detach(span, instance, None)


@check_statement.register
def _give(statement: s.Give, scope: Scope) -> t.Statement:
    """Check `give value to event.field`, which combines values by the field's `fold`."""
    scope.effect(statement.span)
    target, index = scope.check(statement.target), None
    if target.type is types.UNKNOWN:
        scope.check(statement.value, types.UNKNOWN)
        raise InputError
    if isinstance(target, t.Index):
        index, target = target.index, target.owner
    if not isinstance(target, t.FieldRead) or target.field.fold is None:
        message = "`give` can only change an event's field that has a `fold`"
        raise input_error(
            Code.MISMATCH, message, target.span, help="write `=` or `+=` for anything else"
        )
    if index and not isinstance(target.type, PerEnum):
        raise input_error(
            Code.MISMATCH, "`give` takes the whole list, not one item of it", statement.target.span
        )
    value = scope.expect(statement.value, target.field.fold.new.type)
    return t.Give(statement.span, target, index, value, scope.place(f"give {target.field.name}"))
