"""Checks `match`, which becomes a chain of `if`s over a value that is computed once."""

from functools import reduce

from rulesim.diagnostics import Code, InputError, Span, listed
from rulesim.language.check.code.statements import check_block, check_statement
from rulesim.language.check.context import input_error
from rulesim.language.check.scope import Scope, held_value, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir.const_eval import evaluate
from rulesim.language.ir.types import BOOL, INT, UNKNOWN, Enum, described
from rulesim.language.syntax import nodes as s

_CATCH_ALLS = ("_", "default", "otherwise")


@check_statement.register
def _match(statement: s.Match, scope: Scope) -> t.Statement:
    """Check a `match`. It becomes an `if let` that holds the subject, around the chain."""
    span, errors = statement.span, len(scope.context.errors)
    subject: t.Expr = t.Constant(span, UNKNOWN, None)
    with scope.context.recovering():
        subject = _subject(statement.subject, scope)
    local, held = held_value(subject)
    seen: dict[object, Span] = {}
    branches = []
    for arm in statement.arms:
        tests: list[t.Expr] = []
        for written in arm.values:
            with scope.context.recovering():
                value = _value(written, subject, seen, scope)
                tests.append(t.Binary(written.span, BOOL, "==", held, value))
        body = check_block(arm.body, scope)
        if tests:
            branches.append(t.Branch(arm.span, None, _any_of(tests), None, body))
    otherwise = check_block(statement.otherwise or [], scope)
    if len(scope.context.errors) > errors or not branches:
        raise InputError
    if statement.otherwise is None:
        _check_coverage(subject, seen)
    chain = t.If(span, branches, otherwise)
    return t.If(span, [t.Branch(span, local, subject, None, [chain])], [])


def _any_of(tests: list[t.Expr]) -> t.Expr:
    """Join conditions with `or` as a balanced tree, so that many do not nest deeply."""
    if len(tests) <= 2:
        return reduce(lambda a, b: t.Binary(a.span, BOOL, "or", a, b), tests)
    return _any_of([_any_of(tests[: len(tests) // 2]), _any_of(tests[len(tests) // 2 :])])


def _subject(written: s.Expr, scope: Scope) -> t.Expr:
    subject = scope.definite(written)
    if subject.type is not INT and not isinstance(subject.type, Enum):
        message = (
            f"`match` takes an enum, a table's row or an int, but this is {described(subject.type)}"
        )
        raise input_error(Code.MISMATCH, message, subject.span, help="write `if` and `elif`")
    return subject


def _value(written: s.Expr, subject: t.Expr, seen: dict[object, Span], scope: Scope) -> t.Expr:
    """Check one value of an arm, and add it to those `seen`."""
    enum = known(subject).type
    # Only a constant can stand here, so a field or a local of the same name is not meant.
    if isinstance(enum, Enum) and isinstance(written, s.Name) and written.text in enum.in_rules:
        value: t.Expr = t.Constant(written.span, enum, enum.in_rules[written.text])
        scope.mention(written, value)
    elif isinstance(written, s.Name) and written.text in _CATCH_ALLS and not scope.lookup(written):
        message = f"there is no `{written.text}` in a `match`"
        raise input_error(Code.SYNTAX, message, written.span, help="write `else`", fix="else")
    else:
        value = known(scope.expect(written, subject.type))
    if (first := seen.setdefault(evaluate(value), written.span)) is not written.span:
        message = f"`{written.span.brief}` is matched twice"
        raise input_error(
            Code.DUPLICATE, message, written.span, related=[(first, "first matched here")]
        )
    return value


def _check_coverage(subject: t.Expr, seen: dict[object, Span]) -> None:
    """Raise if a `match` without `else` leaves out a value."""
    enum = subject.type
    if not isinstance(enum, Enum):
        message = "a `match` on an int needs an `else`, because it cannot list every int"
        raise input_error(Code.MISMATCH, message, subject.span, help="end it with `else:`")
    if left := [
        name for name, value in zip(enum.names, enum.values, strict=True) if value not in seen
    ]:
        raise input_error(
            Code.MISMATCH,
            f"this `match` has no case for {listed(f'`{name}`' for name in left)}",
            subject.span,
            help=f"add {'it' if len(left) == 1 else 'them'}, or end with `else:`",
        )
