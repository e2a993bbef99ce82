"""Checks blocks, assignments and control flow.

Each function that is registered on `check_statement` takes one kind of syntax node (`s`), and
returns a typed node (`t`).
"""

from functools import singledispatch

from rulesim.diagnostics import Code, InputError, Span
from rulesim.language.check.code.arguments import bind
from rulesim.language.check.code.operators import arithmetic
from rulesim.language.check.code.queries import check_order, looping
from rulesim.language.check.context import input_error
from rulesim.language.check.scope import Scope, check_expression, known, mismatch
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import Column
from rulesim.language.ir.model import Test
from rulesim.language.ir.types import FLOAT, TIMER, Event, described
from rulesim.language.syntax import nodes as s


@singledispatch
def check_statement(statement: s.Statement, scope: Scope) -> t.Statement:
    """Return the typed form of a statement, or raise `InputError`."""
    raise AssertionError(statement)


def check_block(statements: list[s.Statement], scope: Scope) -> list[t.Statement]:
    """Check statements in a new block. One with an error is reported and left out."""
    checked = []
    with scope.block():
        for statement in statements:
            with scope.context.recovering():
                checked.append(check_statement(statement, scope))
    return checked


def always_returns(body: list[s.Statement]) -> bool:
    """Return whether no path through these statements reaches their end."""
    for statement in body:
        match statement:
            case s.Return():
                return True
            case s.If(otherwise=list() as otherwise):
                if all(map(always_returns, [otherwise, *(b.body for b in statement.branches)])):
                    return True
            case s.Using(body=inside, within=within, otherwise=otherwise):
                if always_returns(inside) and (not within or always_returns(otherwise or [])):
                    return True
            case s.Match(arms=arms, otherwise=otherwise):
                bodies = [*(arm.body for arm in arms), *filter(None, [otherwise])]
                if all(map(always_returns, bodies)):
                    return True
            case s.While(branch=s.Branch(bindings=[], condition=s.Literal(value=True))):
                if not any(isinstance(n, s.Jump) and n.word == "break" for n in s.walk(statement)):
                    return True
    return False


@check_statement.register
def _let(statement: s.Let, scope: Scope) -> t.Statement:
    declared = scope.context.type(statement.type) if statement.type else None
    value = scope.expect(statement.value, declared) if declared else scope.check(statement.value)
    type = declared or value.type
    # An event lasts as long as the block that raised it, so its local cannot be reassigned.
    local = scope.declare(statement.name, type, mutable=not types.event_of(type))
    local.newborn = isinstance(value, t.Spawn)
    if not declared:
        scope.let_values[local] = statement.value.span
    if type is types.NONE:
        local.type = types.UNKNOWN
        help = f"write `let {local.name}: float? = none`, with the type that you mean"
        raise input_error(
            Code.MISMATCH,
            f"`{local.name}` needs a type, because `none` does not show what else it can hold",
            statement.span,
            help=help,
        )
    return t.Let(statement.span, local, value)


@check_statement.register
def _assign(statement: s.Assign, scope: Scope) -> t.Statement:
    """Check `=`, `+=` and the like. An update must leave its target of the same type."""
    span, op = statement.span, statement.op[0]
    errors = len(scope.context.errors)
    target = scope.check(statement.target)
    if target.type is types.UNKNOWN:
        for diagnostic in scope.context.errors[errors:]:
            if isinstance(statement.target, s.Name) and op == "=" and not diagnostic.help:
                diagnostic.help, diagnostic.fix = (
                    "declare a new local with `let`",
                    f"let {statement.target.text}",
                )
        scope.check(statement.value, types.UNKNOWN)
        if isinstance(statement.target, s.Name) and op == "=":
            scope.blocks[-1].setdefault(statement.target.text, t.Local("", types.UNKNOWN, span))
        raise InputError
    check_writable(target, scope, span)
    if op == "=" or (target.type is types.RESOURCE and op in "+-"):
        value = scope.expect(statement.value, types.assigned_type(target.type))
        return t.Assign(span, target, op, value)
    if target.type is TIMER and op in "+-":
        return t.Assign(span, target, op, scope.expect(statement.value, FLOAT))
    combined = arithmetic(scope, span, op, target, statement.value)
    if combined.type != target.type:
        diagnostic = mismatch(combined, target.type, scope)
        diagnostic.message = (
            f"`{target.span.brief}` is {described(target.type)}, but this makes it "
            f"{described(combined.type)}"
        )
        if op == "/":
            diagnostic.help = f"write `{target.span.brief} = {target.span.brief} div …`"
        raise InputError(diagnostic)
    return t.Assign(span, target, op, combined.right)


def check_writable(target: t.Expr, scope: Scope, statement: Span) -> None:
    """Raise if the target cannot be assigned to. Note an effect if it is not a local."""

    def refuse(why: str, help: str = "") -> InputError:
        return input_error(
            Code.READ_ONLY, f"cannot assign to `{target.span.brief}`: {why}", target.span, help=help
        )

    match target:
        case t.Part(name="done" | "left"):
            raise refuse("it is computed from the timer", "set the timer itself to a duration")
        case t.Usage():
            raise refuse(
                "it is computed from the resource",
                f"to set its capacity, write `{target.resource.span.brief} = …`",
            )
        case t.Part() | t.Index():
            check_writable(target.owner, scope, statement)
        case t.LocalRead():
            if types.holds_resources(target.type):
                raise refuse(
                    "it only refers to a resource",
                    "assign to the var or the field that holds the resource",
                )
            if types.event_of(target.type):
                raise refuse(
                    "a local that holds an event cannot change",
                    "use a new `let` for the other event",
                )
            if not target.local.mutable:
                raise refuse("it is not declared with `let`", "copy it into a new local")
        case t.GlobalRead(variable=Column(table=table)):
            message = f"cannot assign to a cell of `{table}`: tables are read-only in rules"
            help = f"store a value that changes in a field, or in a var such as `int[{table}]`"
            help = "write `set` before it" if isinstance(scope.routine, Test) else help
            raise input_error(Code.READ_ONLY, message, statement, help=help)
        case t.GlobalRead(variable=t.Global(word="param")):
            raise refuse(
                "it is a param", "use a `var` for a value that changes; in a test, write `set`"
            )
        case t.FieldRead(field=field) if field.computed:
            raise refuse("a cell cannot move")
        case t.FieldRead(field=field) if field.is_end:
            raise refuse(
                "the ends of a link cannot change", "`destroy` the link, and `spawn` another"
            )
        case t.FieldRead(field=field) if field.fold:
            raise refuse("it has a `fold`", f"write `give … to {target.span.brief}`")
        case t.FieldRead() | t.GlobalRead(variable=t.Global(word="var")):
            scope.effect(statement)
        case _:
            raise refuse("only a field, a `var` or a local can change")


@check_statement.register
def _evaluate(statement: s.Evaluate, scope: Scope) -> t.Statement:
    """Check an expression that stands as a statement. It must be a call, `spawn` or `raise`."""
    written = statement.value
    if isinstance(written, s.Name) and written.text in ("end", "die"):
        help = (
            "write `destroy self`"
            if written.text == "die"
            else "a block ends where its indentation ends"
        )
        raise input_error(
            Code.SYNTAX, f"there is no `{written.text}` statement", written.span, help=help
        )
    match written:
        case s.Call(name=s.Name(text="again"), receiver=None):
            if not scope.context.function(written.name):
                return _again(written, scope)
        case s.Call(name=s.Name(text="wait"), receiver=None, arguments=[s.Argument(name=None)]):
            if not scope.context.function(written.name):
                return check_statement(s.Wait(written.span, written.arguments[0].value), scope)
    value = known(check_expression(written, scope, None))
    scope.mention(written, value)
    if not isinstance(written, s.Call | s.Spawn | s.Raise | s.WaitFor):
        compares = isinstance(written, s.Binary) and written.op == "=="
        help = "write `=` to assign" if compares else "assign it to something, or remove it"
        raise input_error(
            Code.MISPLACED, "this value is computed but never used", statement.span, help=help
        )
    return t.Evaluate(statement.span, value)


def _again(call: s.Call, scope: Scope) -> t.Statement:
    """Check `again(timer, duration)`, which becomes an assignment to the timer."""
    given = bind(call, ["timer", "duration"])
    timer = known(scope.check(given["timer"]))
    if timer.type is not TIMER:
        message = f"`again` needs a timer, but this is {described(timer.type)}"
        raise input_error(Code.MISMATCH, message, timer.span)
    check_writable(timer, scope, call.span)
    scope.context.mention(call.name, None)
    return t.Assign(call.span, timer, "again", scope.expect(given["duration"], FLOAT))


def _condition(written: s.Expr, scope: Scope) -> t.Expr:
    """Check a branch's condition. It may have effects only if it is `f(…)` or `not f(…)`."""
    whole = written.operand if isinstance(written, s.Unary) else written
    if isinstance(whole, s.Call):
        return scope.expect(written, types.BOOL)
    return scope.condition(written, allows_choice=True)


def _branch(branch: s.Branch, scope: Scope) -> t.Branch:
    """Check one branch of `if` or `while`: its `let` bindings, its condition and its body."""
    bound = []
    with scope.block():
        for binding in branch.bindings:
            value = scope.check(binding.value)
            if value.type is types.NONE:
                raise input_error(Code.MISMATCH, "this is always `none`", value.span)
            local = scope.declare(binding.name, types.required(value.type))
            bound.append(t.Branch(binding.span, local, value, None, []))
        condition = _condition(branch.condition, scope) if branch.condition else None
        body = check_block(branch.body, scope)
    if not bound:
        assert condition
        return t.Branch(branch.span, None, condition, None, body)
    *earlier, last = bound
    return t.Branch(branch.span, last.variable, last.condition, condition, body, earlier=earlier)


@check_statement.register
def _if(statement: s.If, scope: Scope) -> t.Statement:
    branches = [_branch(branch, scope) for branch in statement.branches]
    return t.If(statement.span, branches, check_block(statement.otherwise or [], scope))


@check_statement.register
def _while(statement: s.While, scope: Scope) -> t.Statement:
    scope.loops += 1
    branch = _branch(statement.branch, scope)
    scope.loops -= 1
    return t.While(statement.span, branch)


@check_statement.register
def _for(statement: s.For, scope: Scope) -> t.Statement:
    with looping(scope, statement.variable, statement.source, statement.where) as loop:
        order = check_order(statement.order or [], scope)
        scope.loops += 1
        body = check_block(statement.body, scope)
        scope.loops -= 1
    return t.For(statement.span, loop, order, body)


@check_statement.register
def _jump(statement: s.Jump, scope: Scope) -> t.Statement:
    if statement.word != "pass" and not scope.loops:
        raise input_error(
            Code.MISPLACED,
            f"`{statement.word}` can only be used inside a loop",
            statement.span,
            help="to end this entity's turn, write `return`",
        )
    return t.Jump(statement.span, statement.word)


@check_statement.register
def _return(statement: s.Return, scope: Scope) -> t.Statement:
    routine = scope.routine
    result = routine.result if isinstance(routine, t.Function) else types.NOTHING
    if statement.value is None:
        if result not in (types.NOTHING, types.UNKNOWN):
            raise input_error(
                Code.MISMATCH, f"`{routine.title}` must return {described(result)}", statement.span
            )
        return t.Return(statement.span, None)
    if result is types.NOTHING:
        help = (
            "declare its return type, as in `-> float`"
            if isinstance(routine, t.Function)
            else "write `return` with no value"
        )
        raise input_error(
            Code.MISMATCH,
            f"`{routine.title}` does not return a value",
            statement.value.span,
            help=help,
        )
    return t.Return(statement.span, scope.expect(statement.value, result))


@check_statement.register
def _log(statement: s.Log, scope: Scope) -> t.Statement:
    values = [scope.check(value) for value in statement.values]
    for value in values:
        is_record = isinstance(types.required(value.type), Event | types.Behavior)
        if is_record or types.holds_resources(value.type):
            raise input_error(
                Code.MISMATCH,
                f"cannot log {described(value.type)} directly",
                value.span,
                help="log its fields",
            )
    return t.Log(statement.span, values)
