"""Checks a model's declarations, and returns a `CheckedModel` or every independent error at once.

Later passes may assume that the model is well typed, that no `raise` leads back to itself, that
every recursive call is marked `is_recursive`, and that effects occur only where allowed. `s` is the
syntax tree's nodes, and `t` is the typed tree's.
"""

import sys
from datetime import datetime

from rulesim.diagnostics import MOST_ERRORS, Code, InputError, without_echoes
from rulesim.language.check.call_graph import check_effects
from rulesim.language.check.code import calls, matches, waits  # noqa: F401  (they register checks)
from rulesim.language.check.code.metrics import check_metric, check_unit
from rulesim.language.check.code.queries import check_order
from rulesim.language.check.code.statements import always_returns, check_block
from rulesim.language.check.context import Context, OpenRows, input_error
from rulesim.language.check.declarations.globals import Globals
from rulesim.language.check.declarations.model_tests import check_test
from rulesim.language.check.declarations.players import check_player, check_players
from rulesim.language.check.declarations.pools import check_pool
from rulesim.language.check.declarations.records import Records, clauses, distinct
from rulesim.language.check.declarations.shows import check_show
from rulesim.language.check.declarations.table_columns import declare_columns, read_columns
from rulesim.language.check.draw_places import name_draw_places
from rulesim.language.check.lints.races import races
from rulesim.language.check.processes import check_processes
from rulesim.language.check.scope import Scope
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.const_eval import evaluate
from rulesim.language.ir.model import CheckedModel, Hook, Rule, Space, Watch
from rulesim.language.ir.types import BOOL, FLOAT, INT, Behavior, Entity, Event, described
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.linker import Linked

# Enough for the deepest nesting times the deepest calls that the limits allow.
_STACK_FRAMES = 50_000
# Repeats of one error take as long to find as other errors, so they have a limit too.
_MOST_WITH_ECHOES = 3 * MOST_ERRORS


def check(linked: Linked, open_rows: OpenRows, start: datetime | None) -> CheckedModel:
    """Return the frozen model, or raise `InputError`. `open_rows` reads a `table`'s file."""
    context = check_despite_errors(linked, open_rows, start)
    if context.errors:
        raise InputError(*context.errors)
    context.model.freeze()
    return context.model


def check_despite_errors(linked: Linked, open_rows: OpenRows, start: datetime | None) -> Context:
    """Check as much as possible, and return the model with its errors. Editors use this.

    Types and signatures are declared first, so that code may use them in any order.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _STACK_FRAMES))
    model = CheckedModel(linked.declarations, start)
    values = Globals()
    context: Context = Context(
        linked, model, list(linked.errors), lambda name: values.find(name, context), open_rows
    )
    declarations = list(linked.declarations.values())

    records = Records(context)
    records.declare_names()
    records.declare_fields()
    declare_columns(context)
    for declaration in declarations:
        if isinstance(declaration, s.Function):
            _declare_function(declaration, context)
        elif isinstance(declaration, s.Names) and declaration.word == "phases":
            model.phases = distinct(declaration.values, context)
    for name in context.declared("value"):
        context.find_global(name)
    read_columns(context)
    records.check_bodies()
    for declaration in declarations:
        count = len(context.errors)
        if count >= MOST_ERRORS and (
            count >= _MOST_WITH_ECHOES or len(without_echoes(context.errors)) >= MOST_ERRORS
        ):
            break
        with context.recovering():
            _check_declaration(declaration, context)
    # A param or behavior that only tests use still counts as unused.
    used = set(model.used)
    for declaration in declarations:
        if isinstance(declaration, s.Script) and declaration.word == "test":
            with context.recovering():
                check_test(declaration, context)
    model.used = used

    context.errors += check_effects(model, context.routines)
    if not context.errors:
        check_processes(context)
    if not context.errors:
        check_players(context)
    if context.errors:
        context.errors = without_echoes(context.errors)
        return context
    name_draw_places(context.routines)
    phases = {phase: rank for rank, phase in enumerate(model.phases)}
    model.rules.sort(key=lambda rule: (phases.get(rule.phase, 0), rule.priority))
    model.warnings += [
        warning for rule in model.rules if rule.is_simultaneous for warning in races(rule)
    ]
    return context


def _check_declaration(declaration: s.Declaration, context: Context) -> None:
    """Check a declaration that holds code, and add it to the model."""
    match declaration:
        case s.Space():
            _check_space(declaration, context)
        case s.Function():
            _check_function(declaration, context)
        case s.Rule():
            _check_rule(declaration, context)
        case s.Hook():
            _check_hook(declaration, context)
        case s.Script(word="setup"):
            setup = t.Routine(declaration.title, declaration.name.span)
            setup.body = check_block(declaration.body, Scope(context, setup))
            context.model.setups.append(setup)
        case s.Watch():
            _check_watch(declaration, context)
        case s.Show():
            check_show(declaration, context)
        case s.Player():
            check_player(declaration, context)


def _check_space(declaration: s.Space, context: Context) -> None:
    model = context.model
    scope = Scope(context, t.Routine("space", declaration.span), "the space")
    width, height = (scope.expect(side, FLOAT) for side in (declaration.width, declaration.height))
    model.space = Space(width, height, declaration.edges, declaration.span, bool(declaration.hex))
    if not context.errors:
        for side in (width, height):
            evaluate(side, {name: param.default for name, param in model.params.items()})


def _declare_function(declaration: s.Function, context: Context) -> None:
    """Add a function's signature to the model, so that calls can be checked before its body."""
    result = context.type(declaration.result) if declaration.result else types.NOTHING
    function = t.Function(declaration.title, declaration.name.span, result=result)
    context.model.functions[declaration.name.text] = function
    for parameter in declaration.parameters:
        assert parameter.type
        type = context.type(parameter.type)
        function.parameters.append(
            t.Local(parameter.name.text, type, parameter.name.span, not isinstance(type, Event))
        )
    with context.recovering():
        if declaration.subject:
            function.subject = context.named(declaration.subject, Entity)
        if declaration.result and isinstance(result, Event):
            raise input_error(
                Code.MISMATCH,
                "a function cannot return an event",
                declaration.result.span,
                help="return the field of the event that you need",
            )


def _check_function(declaration: s.Function, context: Context) -> None:
    """Check the defaults and the body of a function that is already declared."""
    function = context.model.functions[declaration.name.text]
    scope = Scope(context, function)
    if declaration.subject and not function.subject:
        scope.lose_subject()
    distinct([parameter.name for parameter in declaration.parameters], context)
    after_default = False
    for written, parameter in zip(declaration.parameters, function.parameters, strict=True):
        with context.recovering():
            if written.value:
                after_default = True
                scope.constant(written.value, parameter.type)
            elif after_default:
                raise input_error(
                    Code.ARGUMENTS,
                    "a parameter without a default cannot follow one that has a default",
                    written.span,
                )
    scope.blocks[0].update({parameter.name: parameter for parameter in function.parameters})
    function.body = check_block(declaration.body, scope)
    if declaration.result and not always_returns(declaration.body):
        raise input_error(
            Code.NO_RETURN,
            f"`{declaration.name.text}` can end without returning {described(function.result)}",
            declaration.name.span,
            help="end every path through it with `return …`",
        )


def _enter(routine: Rule | Hook, declaration: s.Rule | s.Hook, context: Context) -> Scope:
    """Set the kind that a rule or hook runs for, and return the scope for its code.

    One that is named `Poisoned.burn` belongs to that behavior.
    """
    scope = Scope(context, routine)
    owner, inside, _ = declaration.name.text.partition(".")
    with context.recovering():
        if inside:
            routine.behavior = context.named(s.Name(declaration.name.span, owner), Behavior)
            routine.subject, routine.priority = routine.behavior.host, routine.behavior.priority
        if declaration.subject:
            subject = context.named(declaration.subject, Entity)
            if routine.subject and not subject.is_a(routine.subject):
                message = (
                    f"`{routine.behavior}` is for `{routine.subject}`, so its rules and hooks "
                    f"cannot be for `{subject}`"
                )
                raise input_error(
                    Code.MISMATCH, message, declaration.subject.span, help="leave out this `for`"
                )
            routine.subject = subject
    if (inside or declaration.subject) and not routine.subject:
        scope.lose_subject()
    return scope


def _check_rule(declaration: s.Rule, context: Context) -> None:
    """Check a rule's clauses and body, and add it to the model."""
    rule = Rule(declaration.title, declaration.name.span, name=declaration.name.text)
    written, phase = declaration.subject, declaration.phase
    if (
        written
        and phase
        and written.text not in context.model.types
        and phase.text in context.model.types
    ):
        help = (
            f"write `for {phase.text}`; inside the rule, the entity is `self`, and its fields "
            "need no prefix"
        )
        raise input_error(
            Code.SYNTAX, "a rule's `for` takes a kind, not a variable name", written.span, help=help
        )
    scope = _enter(rule, declaration, context)
    context.model.rules.append(rule)
    with context.recovering():
        rule.phase = _phase(declaration, context)
    given = clauses(
        declaration.clauses, ("priority", "every", "sequential", "where"), "a rule", context
    )
    with context.recovering():
        if "priority" in given:
            rule.priority = scope.constant(given["priority"].values[0], INT)
    if "every" in given:
        with scope.without_effects("an interval"):
            rule.every = scope.expect(given["every"].values[0], FLOAT)
    if "sequential" in given:
        rule.sequential, rule.order = True, check_order(given["sequential"].values, scope)
    scope.has_elapsed = "every" in given
    if "where" in given:
        rule.where = scope.condition(given["where"].values[0])
    rule.body = check_block(declaration.body, scope)
    if rule.order and not declaration.subject and not rule.behavior:
        raise input_error(
            Code.MISPLACED, "a rule without `for` has no entities to sort", given["sequential"].span
        )


def _phase(declaration: s.Rule, context: Context) -> str:
    """Return the phase that a rule runs in. It may be left out if there is only one."""
    phases, written = context.model.phases, declaration.phase
    if written is None:
        if len(phases) > 1:
            notes = [f"the phases are: {', '.join(phases)}"]
            raise input_error(
                Code.SYNTAX,
                f"the rule `{declaration.name.text}` must say which phase it runs in",
                declaration.name.span,
                notes=notes,
                help=f"add `in {phases[0]}`",
            )
        return phases[0] if phases else ""
    if written.text not in phases:
        error = context.not_found("phase", written, phases, "the phases are")
        if error.diagnostics and not phases:
            help = f"declare `phases {written.text}`, or leave out `in {written.text}`"
            error.diagnostics[0].help = help
        raise error
    context.mention_listed(written, ("phases", "phases"))
    return written.text


def _check_hook(declaration: s.Hook, context: Context) -> None:
    """Check a hook's event, receiver, clauses and body, and add it to the model."""
    event = context.named(declaration.event, Event)
    owner, inside, name = declaration.name.text.rpartition(".")
    title = f"on {name} in {owner}" if inside else declaration.title
    hook = Hook(title, declaration.name.span, event=event)
    scope = _enter(hook, declaration, context)
    if not inside and not declaration.subject and event.receivers:
        if len(event.receivers) > 1:
            raise input_error(
                Code.AMBIGUOUS,
                f"`{event}` is for several kinds, so this hook must name one",
                hook.span,
                help=f"write, for example, `on {event} for {event.receivers[0]}`",
            )
        hook.subject = event.receivers[0]
    with context.recovering():
        if hook.subject and not any(map(hook.subject.overlaps, event.receivers)):
            receivers = " or ".join(f"`{receiver}`" for receiver in event.receivers) or "the world"
            raise input_error(
                Code.MISMATCH,
                f"`{event}` is for {receivers}, so `{hook.subject}` never receives it",
                hook.span,
                related=[(event.span, "declared here")],
            )
    context.model.hooks.append(hook)
    given = clauses(declaration.clauses, ("priority", "as", "where"), "a hook", context)
    with context.recovering():
        if "priority" in given:
            hook.priority = scope.constant(given["priority"].values[0], INT)
    if "as" in given:
        variable = given["as"].values[0]
        assert isinstance(variable, s.Name)
        hook.variable = scope.declare(variable, event)
    if "where" in given:
        hook.where = scope.condition(given["where"].values[0])
    hook.body = check_block(declaration.body, scope)


def _check_watch(declaration: s.Watch, context: Context) -> None:
    """Check a metric, an invariant or a `stop when`, and add it to the model."""
    model, word = context.model, declaration.word
    if declaration.pooling:
        model.pools[declaration.name.text] = check_pool(declaration, declaration.pooling, context)
        return
    watch = Watch(
        declaration.title, declaration.name.span, name=declaration.name.text, doc=declaration.doc
    )
    scope = Scope(context, watch, "a metric" if word == "metric" else "a condition")
    if word != "metric":
        watch.value = scope.expect(declaration.value, BOOL)
        (model.stops if word == "stop" else model.invariants).append(watch)
        return
    watch.indexes, watch.value = check_metric(declaration, scope)
    watch.unit = check_unit(declaration, watch.value)
    model.metrics.append(watch)
