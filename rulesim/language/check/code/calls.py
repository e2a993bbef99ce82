"""Checks calls: of the model's functions, of built-ins, and of the functions on the grid."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.language.check.code.arguments import bind
from rulesim.language.check.code.cell_routes import check_route_over_cells
from rulesim.language.check.code.expressions import list_index
from rulesim.language.check.code.keyed_draws import check_keyed
from rulesim.language.check.code.links import check_link_to, check_other_end, check_route_over_links
from rulesim.language.check.code.queries import (
    QUERIES,
    SOURCES,
    attached,
    check_choice,
    check_query,
    is_query,
    placed_kind,
)
from rulesim.language.check.code.statements import check_writable
from rulesim.language.check.context import input_error
from rulesim.language.check.scope import Scope, check_expression, held_value, known
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.builtins import BUILTINS
from rulesim.language.ir.types import BOOL, INT, POSITION, Entity, Type, described
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.linker import is_in_library

# Functions of other languages, with their names here.
_FOREIGN_FUNCTIONS = {
    "len": "count",
    "print": "log",
    "rand": "random",
    "randint": "random_int",
    "normalize": "unit",
    "norm": "length",
    "avg": "mean",
    "average": "mean",
    "dist": "distance",
    "choice": "pick",
    "one_of": "pick",
    "n_of": "sample",
    "shuffle": "shuffled",
    "ln": "log",
    **dict.fromkeys(("stdev", "stddev", "std"), "sd"),
    "vec": "",
}
# Functions that people expect, which are a short expression here.
_RECIPES = {
    "percentile": "quantile(…, 90%)",
    "variance": "pow(sd(…) else 0, 2)",
    "log2": "log(x) / log(2)",
    "cbrt": "pow(x, 1 / 3)",
    "hypot": "length((x, y))",
    "argmin": "lowest(value for x in …)",
    "argmax": "highest(value for x in …)",
    "nearest": "lowest(distance(x) for x in …)",
}
_FOREIGN_METHODS = {
    **dict.fromkeys(("append", "add", "push"), "write `{0} += item`"),
    "remove": "write `{0} -= item`",
    **dict.fromkeys(("shift", "popleft"), "write `pop({0}, 0)`"),
    **dict.fromkeys(("destroy", "die", "kill"), "write `destroy {0}`"),
}


@check_expression.register
def _call(call: s.Call, scope: Scope, hint: Type | None) -> t.Expr:
    """Check a call. A function of the model's own comes before a built-in of the same name."""
    name = call.name.text
    if function := scope.context.function(call.name):
        return _call_function(call, function, scope)
    if call.receiver and (name in BUILTINS or name in QUERIES or name in _SPECIAL_FORMS):
        is_module = call.receiver.span.text.lower() in ("math", "random", "np", "numpy", "mathf")
        parts = [*call.arguments] if is_module else [call.receiver, *call.arguments]
        inside = ", ".join(part.span.brief for part in parts)
        raise input_error(
            Code.ARGUMENTS,
            f"`{name}` is built in, so it needs no prefix"
            if is_module
            else f"`{name}` is not a method, so all its arguments go inside the brackets",
            call.span,
            help="write it like this",
            fix=f"{name}({inside})",
        )
    if keyed := check_keyed(call, scope):
        return keyed
    if is_query(call):
        return check_query(call, scope)
    if name in _SPECIAL_FORMS:
        return _SPECIAL_FORMS[name](call, scope)
    if name in BUILTINS:
        return _call_builtin(call, scope)
    kind = scope.model.types.get(name)
    if isinstance(kind, Entity) and len(call.arguments) == 1 and not call.arguments[0].name:
        return _narrow(call, kind, scope)
    raise _unknown_function(call, scope)


def _narrow(call: s.Call, kind: Entity, scope: Scope) -> t.Expr:
    """Check `Wolf(e)`, which is `e` if that is a wolf, and otherwise `none`."""
    value, given = scope.entity(call.arguments[0].value, call.span)
    scope.context.named(call.name, Entity)
    if not given.overlaps(kind):
        raise input_error(
            Code.MISMATCH, f"{described(given)} is never {described(kind)}", call.span
        )
    return t.Narrow(call.span, types.optional(kind), value)


def _unknown_function(call: s.Call, scope: Scope) -> InputError:
    """Return the error for a call of an unknown function, with the likeliest fix."""
    name, span = call.name.text, call.name.span
    if name in SOURCES:
        help = f"use it in a query or a loop, as in `count(x in {call.span.brief})`"
        return input_error(
            Code.MISPLACED,
            f"`{name}` produces many items, so it cannot be used as one value",
            call.span,
            help=help,
        )
    if name in scope.model.types:
        verbs: dict[type, str] = {Entity: "spawn", types.Behavior: "attach", types.Event: "send"}
        verb = verbs.get(type(scope.model.types[name]))
        return input_error(
            Code.MISPLACED,
            f"`{name}` is not a function",
            span,
            help=f"write `{verb} {name}(…)`" if verb else "",
        )
    error = scope.context.not_found(
        "function",
        call.name,
        [*scope.model.functions, *BUILTINS, *QUERIES, *_SPECIAL_FORMS, *SOURCES],
    )
    for diagnostic in error.diagnostics:
        if name in _RECIPES:
            diagnostic.label, diagnostic.fix = "", None
            diagnostic.help = f"write `{_RECIPES[name]}`"
        elif name in _FOREIGN_FUNCTIONS:
            diagnostic.label, diagnostic.fix = "", _FOREIGN_FUNCTIONS[name]
            diagnostic.help = f"write `{_FOREIGN_FUNCTIONS[name] or '(x, y)'}`"
        elif name in ("sort", "sorted"):
            diagnostic.label, diagnostic.fix = "", None
            diagnostic.help = "write `[x for x in SOURCE by key]`, or `for x in SOURCE by key:`"
        elif _means_something_else(name, diagnostic.fix) and not call.receiver:
            diagnostic.label, diagnostic.fix = "", None
            diagnostic.help = f"it is not built in: declare it, as in `fn {name}(…) -> float:`"
        elif name.lower() == "if":
            diagnostic.help = "write `a if condition else b`"
        elif call.receiver and diagnostic.fix not in scope.model.functions:
            diagnostic.label, diagnostic.fix = "", None
            diagnostic.help = _FOREIGN_METHODS.get(name, "").format(call.receiver.span.brief) or (
                "to read a field, leave out the brackets, as in "
                f"`{call.receiver.span.brief}.{name}`"
            )
    return error


def _means_something_else(name: str, nearest: str | None) -> bool:
    """Return whether a name is a real function elsewhere, as `sinh` is, and not a misspelling."""
    if nearest is None or not any(
        nearest in ours for ours in (BUILTINS, QUERIES, _SPECIAL_FORMS, SOURCES)
    ):
        return False
    import math
    import random
    import statistics

    import numpy.random
    from rapidfuzz.distance import OSA

    name = name.lower()
    libraries = (math, random, statistics, numpy, numpy.random.Generator)
    if name != nearest and any(hasattr(library, name) for library in libraries):
        return True
    is_variant = name.replace("_", "") == nearest.replace("_", "") or name == f"{nearest}s"
    is_doubled = name in (nearest[0] + nearest, nearest + nearest[-1])
    if is_variant or is_doubled:
        return False
    # A word with something before or after it is another word: `argmax`, `slerp`, `log2`.
    is_extended = name.startswith(nearest) or name.endswith(nearest)
    return is_extended or OSA.distance(name, nearest) > (1 if len(name) < 8 else 2)


def _call_function(call: s.Call, function: t.Function, scope: Scope) -> t.Expr:
    """Check a call of a declared function, and add it to the call graph."""
    declaration = scope.context.linked.declarations["fn", call.name.text]
    assert isinstance(declaration, s.Function)
    defaults = {p.name.text: p.value for p in declaration.parameters if p.value}
    names = [parameter.name for parameter in function.parameters]
    given = bind(call, [n for n in names if n not in defaults], list(defaults))
    # A default is checked again at each call, so one that led back to this call would never end.
    for part in (part for name in defaults if name not in given for part in s.walk(defaults[name])):
        if isinstance(part, s.Call) and scope.context.function(part.name):
            message, help = (
                "this value must be known before the run starts",
                "build it from numbers and consts",
            )
            raise input_error(Code.NOT_CONSTANT, message, part.span, help=help)
    arguments = [
        scope.expect(given[p.name], p.type)
        if p.name in given
        else Scope(scope.context, t.Routine(function.title, function.span), "a default").expect(
            defaults[p.name], p.type
        )
        for p in function.parameters
    ]
    receiver = None
    if function.subject:
        receiver = scope.definite(call.receiver) if call.receiver else scope.self(call.span)
        if not types.converts(receiver.type, function.subject):
            message = (
                f"`{call.name.text}` is declared for `{function.subject}`, but this is "
                f"{described(receiver.type)}"
            )
            raise input_error(
                Code.MISMATCH, message, receiver.span, related=[(function.span, "declared here")]
            )
    elif call.receiver and not declaration.subject:
        message = (
            f"`{call.name.text}` is not declared `for` a kind, so it cannot be called with `.`"
        )
        raise input_error(Code.ARGUMENTS, message, call.span, help="pass the entity as an argument")
    scope.routine.calls.append((function, call.span))
    if scope.pure:
        scope.routine.pure_calls.append((function, call.span, scope.pure))
    return t.Call(
        call.span, function.result, function, receiver, arguments, scope.place(call.name.text)
    )


def _call_builtin(call: s.Call, scope: Scope) -> t.Expr:
    """Check the arguments of a built-in from `ir/builtins/`, and return its call."""
    overloads = BUILTINS[call.name.text]
    names = list(overloads[0].parameters)
    # The standard library also serves models with no space, for which it works on an open plane.
    if overloads[0].uses_space and not is_in_library(call.span):
        scope.context.need_space(call.name.span)
    if call.name.text in ("min", "max") and len(call.arguments) > 2:
        values = [scope.check(argument.value) for argument in call.arguments]
        return reduce(lambda a, b: _apply(call.span, overloads, [a, b], scope), values)
    # `distance(x)` measures from this entity.
    from_self = len(call.arguments) == 1 and names[:2] == ["start", "end"]
    defaults = {name: s.Literal(call.span, each) for name, each in overloads[0].defaults.items()}
    needed = [name for name in names[from_self:] if name not in defaults]
    given = defaults | bind(call, needed, list(defaults))
    values = [scope.check(given[name]) for name in names[from_self:]]
    if from_self:
        values.insert(0, scope.self(call.span))
    return _apply(call.span, overloads, values, scope)


def _apply(span: Span, overloads: list[t.Builtin], values: list[t.Expr], scope: Scope) -> t.Expr:
    """Return the call of the first overload that fits the values, or else of the last."""

    def fits(builtin: t.Builtin) -> bool:
        pairs = zip(values, builtin.parameters.values(), strict=True)
        return all(types.converts(types.required(value.type), wanted) for value, wanted in pairs)

    values = [known(value) for value in values]
    if overloads[0].name == "int" and isinstance(values[0].type, types.Enum):
        return t.Convert(span, INT, values[0])
    builtin = next(filter(fits, overloads), overloads[-1])
    arguments = [
        scope.position(value) if wanted is POSITION else scope.convert(value, wanted)
        for value, wanted in zip(values, builtin.parameters.values(), strict=True)
    ]
    if (
        builtin.name == "chance"
        and isinstance(odds := arguments[0], t.Constant)
        and (odds.value or 0) > 1
    ):
        help = f"a probability is between 0 and 1; for a percentage, write `{odds.value:g}%`"
        scope.model.warnings.append(
            Diagnostic(
                Code.CERTAIN,
                "this always happens, because the probability is above 1",
                span,
                help=help,
            )
        )
    if builtin.code_for_stored and any(map(_may_be_stored, arguments)):
        builtin = replace(builtin, code=builtin.code_for_stored)
    # They share a place, so that changing `chance(rate * dt)` to `happens(rate)` keeps its draws.
    call = "chance" if builtin.name == "happens" else builtin.name
    place = scope.place(call) if builtin.draws else ""
    return t.BuiltinCall(span, builtin.result, builtin, list(map(known, arguments)), place)


def _may_be_stored(value: t.Expr) -> bool:
    """Return whether a value may come from a field, perhaps through a local, var or function."""
    return any(
        isinstance(node, t.FieldRead | t.LocalRead | t.Call)
        or (isinstance(node, t.GlobalRead) and node.variable.word == "var")
        for node in s.walk(value)
    )


def _exists(call: s.Call, scope: Scope) -> t.Expr:
    value = known(scope.check(bind(call, ["entity"])["entity"]))
    if not isinstance(value.type, types.Optional | Entity | types.Behavior):
        raise input_error(
            Code.MISMATCH,
            "`exists` takes an entity, a behavior or an optional, but this is "
            f"{described(value.type)}, which always exists",
            value.span,
        )
    return t.Exists(call.span, BOOL, value)


def _has(call: s.Call, scope: Scope) -> t.Expr:
    source = attached(call, scope)
    loop = t.Loop(call.span, t.Local("", source.item, call.span), source, None)
    return t.Query(call.span, BOOL, "any", loop, None, None, "")


def _cell_at(call: s.Call, scope: Scope) -> t.Expr:
    cell = scope.context.cell(call.name.span)
    place, result = known(scope.check(bind(call, ["position"])["position"])), types.optional(cell)
    if not isinstance(place.type, types.Optional):
        return t.CellAt(call.span, result, scope.position(place))
    # The result is optional anyway, so the position may be optional too.
    local, held = held_value(place)
    nothing = scope.convert(t.Constant(call.span, types.NONE, None), result)
    return t.Unwrap(
        call.span, result, place, local, t.CellAt(call.span, result, scope.position(held)), nothing
    )


def _vacant(call: s.Call, scope: Scope) -> t.Expr:
    cell = scope.context.cell(call.name.span)
    kind = placed_kind(scope, bind(call, ["kind"])["kind"])
    if cell in kind.kinds:
        raise input_error(
            Code.MISMATCH,
            "`vacant` needs a kind that stands on cells, not `Cell` itself",
            call.span,
        )
    return t.Vacant(call.span, types.optional(cell), kind, scope.place("vacant"))


def _route(call: s.Call, scope: Scope) -> t.Expr:
    if any(each.name and each.name.text == "over" for each in call.arguments):
        return check_route_over_links(call, scope)
    return check_route_over_cells(call, scope)


def _pop(call: s.Call, scope: Scope) -> t.Expr:
    """Check `pop`, which takes an item out of a list that must be writable."""
    given = bind(call, ["list"], ["index"])
    items = scope.definite(given["list"])
    if not isinstance(items.type, types.ListOf):
        message = f"`pop` needs a list, but this is {described(items.type)}"
        raise input_error(Code.MISMATCH, message, items.span)
    if scope.pure:
        help = "call it in a statement of its own, such as `let x = …`"
        message = f"{scope.pure} cannot call `pop`, which changes its list"
        raise input_error(Code.EFFECT, message, call.span, help=help)
    check_writable(items, scope, call.span)
    help = f"to remove the last item, write `pop({items.span.brief})`"
    index = list_index(given["index"], scope, help) if "index" in given else None
    return t.Pop(call.span, types.optional(items.type.item), items, index)


def _again(call: s.Call, scope: Scope) -> t.Expr:
    message = "`again` sets a timer, and does not return a value"
    raise input_error(Code.MISPLACED, message, call.span, help="write it as a statement of its own")


# The built-ins whose arguments or results do not fit a plain signature.
_SPECIAL_FORMS: dict[str, Callable[[s.Call, Scope], t.Expr]] = {
    "again": _again,
    "choose": check_choice,
    "link_to": check_link_to,
    "other_end": check_other_end,
    "exists": _exists,
    "has": _has,
    "pop": _pop,
    "cell_at": _cell_at,
    "vacant": _vacant,
    "next_step": _route,
    "path_length": _route,
}
