"""Checks the globals: params, consts and vars.

A global's type may be inferred from a value that names others, so each is checked when it is first
named.
"""

from contextlib import suppress

from rulesim.diagnostics import Code, InputError
from rulesim.language.check.code.expressions import zero
from rulesim.language.check.context import (
    MOST_PER_ENUM_IN_A_GLOBAL,
    Context,
    check_size,
    input_error,
)
from rulesim.language.check.declarations.records import check_storable
from rulesim.language.check.scope import CLOCKS, Scope, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.const_eval import evaluate, in_range, range_text
from rulesim.language.ir.types import BOOL, FLOAT, INT, NUMBERS, UNKNOWN, Type
from rulesim.language.syntax import nodes as s

MAX_CHAIN = 40
# A const that is not a plain number is computed again wherever it is named.
MAX_CONST_PARTS, MAX_CONST_DEPTH = 10_000, 100
_PARTS_OF_A_CONST = (
    t.Constant,
    t.Convert,
    t.Unary,
    t.Binary,
    t.Conditional,
    t.Part,
    t.Index,
    t.Compose,
)


class Globals:
    """Finds globals by name. `checking` is the chain of those that are being checked."""

    def __init__(self) -> None:
        self.checking: list[str] = []

    def find(self, name: str, context: Context) -> t.Global | None:
        """Return the global with this name, checking it first if needed; or None."""
        declaration = context.linked.declarations.get(("value", name))
        if not isinstance(declaration, s.Value):
            return None
        span = declaration.name.span
        if name in self.checking:
            cycle = " → ".join([*self.checking[self.checking.index(name) :], name])
            raise input_error(Code.CYCLE, f"`{name}` is defined in terms of itself: {cycle}", span)
        if name not in context.model.globals:
            if len(self.checking) >= MAX_CHAIN:
                raise input_error(
                    Code.LIMIT,
                    f"this is part of a chain of more than {MAX_CHAIN} values that are used "
                    "before they are declared",
                    span,
                    help="declare each value after the values that it uses",
                )
            routine = t.Routine(declaration.title, span)
            variable = t.Global(declaration.word, name, UNKNOWN, span, declaration.doc, routine)
            self.checking.append(name)
            with context.recovering():
                _check(declaration, variable, Scope(context, routine, f"a {declaration.word}"))
            self.checking.pop()
            # A var is set after those that it reads, which this order ensures.
            context.model.globals[name] = variable
        return context.model.globals[name]


def _check(declaration: s.Value, variable: t.Global, scope: Scope) -> None:
    """Give a global its type and its value."""
    name, span, word = variable.name, variable.span, variable.word
    if name in (*CLOCKS, "self"):
        help = "set it in the scenario" if name == "dt" else "choose another name"
        raise input_error(Code.DUPLICATE, f"`{name}` is built in", span, help=help)
    declared = scope.context.type(declaration.type) if declaration.type else None
    if declared and declaration.type:
        check_storable(declared, declaration.type.span)
        check_size(declared, MOST_PER_ENUM_IN_A_GLOBAL, declaration.type.span)
        variable.type = declared
        if word != "var" and types.holds_resources(declared):
            help = f"make it an `int`, and use it as a capacity: `var NAME: resource = {name}`"
            raise input_error(Code.MISMATCH, f"a {word} cannot hold a resource", span, help=help)
    errors = len(scope.context.errors)
    if declaration.value:
        value = (
            scope.expect(declaration.value, types.assigned_type(declared))
            if declared
            else scope.check(declaration.value)
        )
    elif declared:
        value = zero(types.assigned_type(declared), span)
    else:
        raise input_error(
            Code.MISMATCH,
            f"`{name}` needs a type or a value",
            span,
            help=f"write, for example, `var {name}: int`",
        )
    if len(scope.context.errors) > errors or any(
        getattr(n, "type", None) is UNKNOWN for n in s.walk(value)
    ):
        raise InputError
    if types.holds_resources(value.type):
        help = f"for a separate resource, write `var {name}: resource = …` with its capacity"
        raise input_error(Code.MISMATCH, "a resource cannot be copied", value.span, help=help)
    if word != "const" or value.type is not types.TEXT:
        check_storable(value.type, value.span)
    variable.type, variable.value = declared or value.type, value
    if word == "const":
        _check_const(variable, value)
    elif word == "param":
        _check_param(declaration, variable, value, scope)


def _check_const(variable: t.Global, value: t.Expr) -> None:
    """Check that a const's value cannot change during a run, and fold it if it is a number."""
    named = [part.variable for part in s.walk(value) if isinstance(part, t.GlobalRead)]
    variable.parts = 1 + sum(each.parts for each in named)
    variable.depth = 1 + max((each.depth for each in named), default=0)
    if variable.parts > MAX_CONST_PARTS or variable.depth > MAX_CONST_DEPTH:
        variable.type = UNKNOWN
        message = f"`{variable.name}` is built from too many other consts"
        help = "make it a `var`, which is computed only once"
        raise input_error(Code.LIMIT, message, variable.span, help=help)
    for part in s.walk(value):
        match part:
            case t.GlobalRead(variable=t.Global(word="param" | "const")) | t.Clock(name="dt"):
                pass
            case t.BuiltinCall() if not part.builtin.draws:
                pass
            case _ if not isinstance(part, _PARTS_OF_A_CONST):
                help = "a const is built from numbers, consts and params; use a `var` or a function"
                raise input_error(
                    Code.NOT_CONSTANT,
                    "a const cannot use this, because it can change during the run",
                    part.span,
                    help=help,
                )
    if value.type in (*NUMBERS, BOOL):
        try:
            variable.value = t.Constant(value.span, value.type, evaluate(value))
        except InputError as error:
            if error.diagnostics[0].code is not Code.NOT_CONSTANT:
                raise


def _innermost(type: Type) -> Type:
    """Return the type of the items inside any lists, per-enum values and optional."""
    while isinstance(type, types.PerEnum | types.ListOf):
        type = type.item
    return types.required(type)


def _check_param(declaration: s.Value, param: t.Global, value: t.Expr, scope: Scope) -> None:
    """Check a param's type and range, and compute its default."""
    item = _innermost(param.type)
    if not types.is_plain(item):
        raise input_error(Code.MISMATCH, f"a param cannot hold {types.described(item)}", param.span)
    ends = [end for end in (declaration.low, declaration.high) if end]
    if ends and item not in NUMBERS and not isinstance(item, types.Struct):
        raise input_error(
            Code.MISMATCH, "only a param that holds numbers can have a range", ends[0].span
        )
    param.low, param.high = (
        scope.constant(end, FLOAT) if end else None for end in (declaration.low, declaration.high)
    )
    with suppress(InputError):
        # `param p = 1 in 0..1.5` means a float.
        if (
            param.type is INT
            and not declaration.type
            and any(known(scope.check(end)).type is FLOAT for end in ends)
        ):
            param.type, value = FLOAT, scope.convert(value, FLOAT)
    param.default = evaluate(value)
    if not in_range(param.default, param.low, param.high):
        message = (
            f"the default of `{param.name}` is outside its range, "
            f"{range_text(param.low, param.high)}"
        )
        raise input_error(Code.SETTING, message, value.span)
