"""Checks `test` blocks, and the statements that only they may hold: set, run and expect."""

from typing import Any

from rulesim.diagnostics import Code, Span
from rulesim.language.check.code.statements import check_block, check_statement
from rulesim.language.check.context import Context, input_error
from rulesim.language.check.scope import Scope, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.const_eval import evaluate, in_range, range_text
from rulesim.language.ir.declared_tables import Cell, column_of
from rulesim.language.ir.model import Test
from rulesim.language.ir.types import BOOL, FLOAT, INT, VEC, described
from rulesim.language.syntax import nodes as s

MAX_SEEDS = 1_000_000


def check_test(declaration: s.Script, context: Context) -> None:
    """Check a test, and add it to the model. Its leading `set`s apply before the world is made."""
    test = Test(declaration.title, declaration.name.span, name=declaration.name.text)
    scope = Scope(context, test)
    context.model.tests.append(test)
    if declaration.seeds:
        test.seeds = scope.constant(declaration.seeds, INT)
        if not 1 <= test.seeds <= MAX_SEEDS:
            raise input_error(
                Code.LIMIT,
                f"a test's number of seeds must be from 1 to {MAX_SEEDS:,}",
                declaration.seeds.span,
            )
    body = list(declaration.body)
    while body and isinstance(first := body[0], s.Set):
        with context.recovering():
            name, value = _setting(first, scope)
            test.settings[name] = value
        del body[0]
    test.body = check_block(body, scope)


def _target(written: s.Expr, scope: Scope) -> tuple[t.Global, t.Expr]:
    """Return the param or table cell that a `set` names, and an expression that reads it."""
    if isinstance(written, s.Name):
        param = _param(written, scope)
        return param, t.GlobalRead(written.span, param.type, param)
    read = known(scope.check(written))
    if (column := column_of(read)) and isinstance(read, t.Index):
        return Cell(column, column.table.ranks[evaluate(read.index)]).as_param, read
    message = "`set` can only change a whole param, or a whole cell of a table"
    raise input_error(Code.READ_ONLY, message, written.span)


def _param(name: s.Name, scope: Scope) -> t.Global:
    param = scope.context.find_global(name.text)
    if param is None:
        raise scope.context.not_found("param", name, [*scope.model.params, "dt"])
    scope.context.mention(name, param.span, param.type)
    if param.word != "param":
        help = f"write `{name.text} = …`" if param.word == "var" else ""
        raise input_error(
            Code.READ_ONLY,
            f"`set` is for params, but `{name.text}` is a {param.word}",
            name.span,
            help=help,
        )
    return param


def _setting(statement: s.Set, scope: Scope) -> tuple[str, Any]:
    """Return the name and the constant value of a `set`, which must be within its range."""
    if statement.target.span.text == "dt":
        dt = scope.constant(statement.value, FLOAT)
        if not 1e-9 <= dt <= 1e12:
            raise input_error(
                Code.SETTING, "`dt` must be from 1e-9 to 1e12 seconds", statement.value.span
            )
        return "dt", dt
    param, _ = _target(statement.target, scope)
    value = scope.constant(statement.value, param.type)
    if not in_range(value, param.low, param.high):
        message = f"`{param.name}` must be in {range_text(param.low, param.high)}"
        raise input_error(
            Code.SETTING, message, statement.value.span, related=[(param.span, "declared here")]
        )
    return param.name, value


def _in_a_test(scope: Scope, word: str, span: Span, otherwise: str = "") -> Test:
    """Return the enclosing test. Outside one, raise with `otherwise` as the advice."""
    if not isinstance(scope.routine, Test):
        raise input_error(
            Code.MISPLACED, f"`{word}` can only be used inside a test", span, help=otherwise
        )
    return scope.routine


@check_statement.register
def _set(statement: s.Set, scope: Scope) -> t.Statement:
    span, name = statement.span, statement.target.span.brief
    _in_a_test(scope, "set", span, f"write `{name} = …`")
    if name == "dt" or scope.model.why_fixed(_target(statement.target, scope)[0].name):
        raise input_error(
            Code.MISPLACED,
            f"`{name}` cannot change after the world is created",
            span,
            help="set it at the top of the test",
        )
    _setting(statement, scope)
    _, target = _target(statement.target, scope)
    return t.Assign(span, target, "=", scope.expect(statement.value, target.type))


@check_statement.register
def _run(statement: s.Run, scope: Scope) -> t.Statement:
    _in_a_test(scope, "run", statement.span)
    amount = scope.check(statement.amount)
    if not statement.in_ticks and amount.type is INT:
        text = amount.span.brief
        raise input_error(
            Code.MISMATCH,
            "this needs a unit, because it could mean ticks or seconds",
            amount.span,
            help=f"write `{text} ticks`, or a duration such as `2s`",
        )
    return t.Run(
        statement.span,
        scope.convert(amount, INT if statement.in_ticks else FLOAT),
        statement.in_ticks,
    )


@check_statement.register
def _run_setup(statement: s.RunSetup, scope: Scope) -> t.Statement:
    _in_a_test(scope, "run", statement.span)
    return t.RunSetup(statement.span)


@check_statement.register
def _run_until(statement: s.RunUntil, scope: Scope) -> t.Statement:
    """Check `run until`, which becomes a `while` loop that runs one tick at a time."""
    span, condition = statement.span, statement.condition
    _in_a_test(scope, "run", span)
    waiting = t.Unary(condition.span, BOOL, "not", scope.condition(condition))
    tick = t.Run(span, t.Constant(span, INT, 1), True)
    return t.While(span, t.Branch(span, None, waiting, None, [tick]))


@check_statement.register
def _run_rule(statement: s.RunRule, scope: Scope) -> t.Statement:
    _in_a_test(scope, "run", statement.span)
    name, rules = statement.name, scope.context.declared("rule")
    found = [name.text] if name.text in rules else [r for r in rules if r.endswith(f".{name.text}")]
    if not found:
        raise scope.context.not_found("rule", name, rules, "the rules are")
    if len(found) > 1:
        raise input_error(
            Code.AMBIGUOUS,
            f"several behaviors have a rule `{name.text}`",
            name.span,
            help="say which one you mean",
            fix=found[0],
        )
    scope.context.mention_declared(name, "rule", found[0])
    return t.RunRule(statement.span, found[0])


@check_statement.register
def _expect(statement: s.Expect, scope: Scope) -> t.Statement:
    """Check `expect`: of a condition, of a value with `~`, or of an average over the seeds."""
    span = statement.span
    test = _in_a_test(scope, "expect", span, "declare an `invariant` to check every run")
    relation = ""
    match statement:
        case s.Expect(
            average=True,
            wanted=None,
            within=None,
            value=s.Binary(op="<" | "<=" | ">" | ">=") as whole,
        ):
            relation, statement = whole.op, s.Expect(span, True, whole.left, whole.right, None)
    if statement.wanted is None:
        if statement.average or statement.within:
            raise input_error(
                Code.SYNTAX,
                "this `expect` needs a value to compare with",
                span,
                help="write `expect … ~ value`",
            )
        return t.Expect(span, False, scope.condition(statement.value), None, None)
    if statement.average and test.seeds < 2:
        raise input_error(
            Code.MISPLACED,
            "an average needs several seeds",
            span,
            help='write `test "…" seeds 1000:`',
        )
    sides = (statement.value, statement.within or statement.wanted)
    for side in sides[1:] if statement.average else sides:
        if isinstance(side, s.Binary) and side.op in ("and", "or"):
            help = "write two `expect` lines, one for each condition"
            if side.op == "or":
                help = "compare the difference instead, as in `abs(x - y) < 0.001`"
            message = f"`~` must be the whole condition, and cannot be combined with `{side.op}`"
            raise input_error(Code.MISMATCH, message, side.span, help=help)
    with scope.without_effects("an expectation"):
        value = scope.check(statement.value)
        given = types.required(value.type)
        if statement.average and value.type is BOOL:
            value, given = t.Convert(value.span, INT, value), INT
        if given not in (INT, FLOAT, types.UNKNOWN) and (statement.average or given is not VEC):
            raise input_error(
                Code.MISMATCH,
                f"`~` compares numbers, but this is {described(given)}",
                value.span,
                help="write `==`",
            )
        shared = VEC if given is VEC else FLOAT
        wanted = scope.expect(statement.wanted, shared)
        within = scope.expect(statement.within, FLOAT) if statement.within else None
    return t.Expect(
        span,
        statement.average,
        scope.convert(value, types.optional(shared)),
        wanted,
        within,
        relation,
    )
