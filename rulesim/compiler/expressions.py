"""Lowers expressions. Operands are worked out from left to right."""

from types import SimpleNamespace

from rulesim.compiler import tracing
from rulesim.compiler.arithmetic import LARGEST_FLOAT, combine, convert, equal, finite, time_left
from rulesim.compiler.frame import (
    Frame,
    Value,
    blank,
    lower_expression,
    read_words,
    scalar,
    words_of,
)
from rulesim.compiler.kernels import stable_hash
from rulesim.compiler.layout import leaves
from rulesim.compiler.references import (
    alive,
    cases,
    field_in_place,
    present,
    reference,
    select,
    stored_global,
    unwrapped,
    without_the_gone,
)
from rulesim.diagnostics import Span
from rulesim.language import tree as t
from rulesim.language import types
from rulesim.language.types import BOOL, FLOAT, INT, VEC, Entity, Event, ListOf, PerEnum, Record


@lower_expression.register
def _constant(expr: t.Constant, frame: Frame) -> Value:
    if expr.type is types.NONE:
        return blank(expr.type)
    if expr.type is types.TEXT:
        frame.unit.texts[stable_hash(expr.value)] = expr.value
        return scalar(expr.type, str(stable_hash(expr.value)))
    code = repr(expr.value)
    return scalar(expr.type, f"({code})" if code.startswith("-") else code)


@lower_expression.register
def _local(expr: t.LocalRead, frame: Frame) -> Value:
    return frame.locals[expr.local]


@lower_expression.register
def _self(expr: t.Self, frame: Frame) -> Value:
    if isinstance(expr.type, Entity):
        return convert(frame, reference(frame, expr), expr.type)
    assert isinstance(expr.type, Record)
    return frame.own[expr.type]


@lower_expression.register
def _clock(expr: t.Clock, frame: Frame) -> Value:
    code = frame.elapsed if expr.name == "elapsed" else f"world.{expr.name}"
    return frame.pin(scalar(expr.type, code))


def _in_place(expr: t.Expr, frame: Frame) -> tuple[Value, bool]:
    """The parts of a value without reading them yet, and whether they are kept in the world."""
    match expr:
        case t.FieldRead():
            owner = reference(frame, expr.owner)
            return field_in_place(frame, owner, expr.field), not isinstance(owner.type, Event)
        case t.GlobalRead(variable=t.Global(word="const", value=t.Expr() as value) as const):
            return _const(frame, const, value), False
        case t.GlobalRead():
            return stored_global(frame, expr.variable), True
        case t.Index(owner=t.Expr(type=PerEnum())):
            whole, kept = _in_place(expr.owner, frame)
            return item_of(whole, frame.pinned(expr.index).code), kept
        case t.Part(name="x" | "y"):
            return scalar(
                FLOAT, _in_place(expr.owner, frame)[0].parts["xy".index(expr.name)]
            ), False
        case t.Part():
            timer = frame.value(expr.owner)
            return scalar(
                expr.type,
                f"{timer.code} <= world.units" if expr.name == "done" else time_left(timer),
            ), False
        case t.Index():
            items = frame.pinned(expr.owner)
            at = list_position(frame, items, frame.pinned(expr.index), expr.span)
            return read_words("heap", at, expr.type), False
    return frame.value(expr), False


@lower_expression.register(t.FieldRead)
@lower_expression.register(t.GlobalRead)
@lower_expression.register(t.Index)
@lower_expression.register(t.Part)
def _read(expr: t.Expr, frame: Frame) -> Value:
    value, kept = _in_place(expr, frame)
    return without_the_gone(frame, value) if kept else frame.pin(value)


def _const(frame: Frame, const: t.Global, value: t.Expr) -> Value:
    def write(inner: Frame) -> None:
        inner.emit(f"return {', '.join(inner.value(value).parts)}")
        inner.finish(const.type)

    return frame.results(
        const.type, f"{frame.helper('const', [const.name], const.routine, write, general=True)}()"
    )


def item_of(whole: Value, rank: str) -> Value:
    assert isinstance(whole.type, PerEnum)
    width = len(leaves(whole.type.item))
    if rank.isdigit():
        return Value(whole.type.item, whole.parts[int(rank) * width :][:width])
    options = (list(enumerate(whole.parts[part::width])) for part in range(width))
    return Value(whole.type.item, tuple(select(rank, each) for each in options))


def list_position(frame: Frame, items: Value, index: Value, span: Span) -> str:
    """Where in the heap a list's item is. Entities that are gone do not count."""
    assert isinstance(items.type, ListOf)
    item = items.type.item
    width = len(leaves(item))
    if isinstance(item, Entity):
        count, found = frame.variable("0"), frame.variable("0")
        with frame.counting(f"list_start({items.code})", f"list_end({items.code})") as at:
            frame.leave_unless(alive(frame, frame.pin(read_words("heap", at, item))), "continue")
            frame.emit(f"{found} = {at}", f"{count} += 1")
            frame.leave_unless(f"{count} - 1 != {index.code}", "break")
    else:
        count, found = frame.variable(f"list_size({items.code}) // {width}"), ""
    frame.guard(
        f"{index.code} >= 0 and {index.code} < {count}",
        span,
        lambda rank, length: f"there is no item {rank} in a list of {length}",
        index,
        scalar(INT, count),
        help="items count from 0",
    )
    return found or frame.variable(f"list_start({items.code}) + {index.code} * {width}")


@lower_expression.register
def _convert(expr: t.Convert, frame: Frame) -> Value:
    return convert(frame, frame.value(expr.value), expr.type)


@lower_expression.register
def _unary(expr: t.Unary, frame: Frame) -> Value:
    operand = frame.value(expr.operand)
    if expr.type is INT:
        return combine(frame, "-", scalar(INT, "0"), operand, expr.span)
    return Value(expr.type, tuple(f"({expr.op} {part})" for part in operand.parts))


@lower_expression.register
def _binary(expr: t.Binary, frame: Frame) -> Value:
    left = frame.value(expr.left)
    if expr.op in ("and", "or"):
        result = frame.variable(left.code)
        with frame.block(f"if {'not ' if expr.op == 'or' else ''}{result}"):
            frame.emit(f"{result} = {frame.value(expr.right).code}")
        return scalar(BOOL, result)
    right = frame.value(expr.right)
    return (
        compare(expr.op, left, right)
        if expr.type is BOOL
        else combine(frame, expr.op, left, right, expr.span)
    )


def compare(op: str, left: Value, right: Value) -> Value:
    if isinstance(left.type, ListOf):
        same = f"lists_equal({left.code}, {right.code}, {FLOAT in leaves(left.type.item)})"
        return scalar(BOOL, same if op == "==" else f"(not {same})")
    if op in ("==", "!="):
        return scalar(BOOL, equal(left, right) if op == "==" else f"(not {equal(left, right)})")
    return scalar(BOOL, f"({left.code} {op} {right.code})")


def _either(frame: Frame, condition: str, then: t.Expr, otherwise: t.Expr) -> Value:
    result = Value(then.type, tuple(frame.fresh() for _ in leaves(then.type)))
    for header, expr in ((f"if {condition}", then), ("else", otherwise)):
        with frame.block(header):
            frame.assign(result, frame.value(expr))
    return result


@lower_expression.register
def _conditional(expr: t.Conditional, frame: Frame) -> Value:
    return _either(frame, frame.value(expr.condition).code, expr.then, expr.otherwise)


@lower_expression.register
def _unwrap(expr: t.Unwrap, frame: Frame) -> Value:
    value = frame.pinned(expr.value)
    frame.locals[expr.local] = unwrapped(value)
    return _either(frame, present(value), expr.then, expr.otherwise)


@lower_expression.register
def _compose(expr: t.Compose, frame: Frame) -> Value:
    items = [frame.value(item) for item in expr.items]
    if not isinstance(expr.type, ListOf):
        return Value(expr.type, tuple(part for item in items for part in item.parts))
    words = words_of([finite(frame, item, expr.span) for item in items])
    if not words:
        return blank(expr.type)
    made = frame.variable(f"list_copy(0, {len(words)}, {len(words)})")
    frame.write_words("heap", frame.variable(f"list_start({made})"), words)
    return scalar(expr.type, made)


@lower_expression.register
def _builtin(expr: t.BuiltinCall, frame: Frame) -> Value:
    builtin = expr.builtin
    values = [frame.pinned(argument) for argument in expr.arguments]
    names: dict[str, object] = {
        name: SimpleNamespace(x=value.parts[0], y=value.parts[1])
        if value.type is VEC
        else value.code
        for name, value in zip(builtin.parameters, values, strict=True)
    }
    if builtin.needs:
        condition, wanted = builtin.needs
        frame.guard(
            condition.format(**names),
            expr.span,
            lambda *given: f"`{builtin.name}({', '.join(given)})` needs {wanted}",
            *values,
        )
    if builtin.draws:
        names["luck"] = frame.variable(frame.draw(expr.place))
    result = frame.results(expr.type, builtin.code.format(**names))
    if builtin.partial:
        frame.guard(
            f"fabs({result.code}) <= {LARGEST_FLOAT}",
            expr.span,
            lambda *given: (
                f"`{builtin.name}({', '.join(given)})` has no answer that a float can hold"
            ),
            *values,
        )
    return result


@lower_expression.register
def _call(expr: t.Call, frame: Frame) -> Value:
    function = expr.function
    receiver = reference(frame, expr.receiver) if expr.receiver else None
    arguments = []
    for parameter, argument in zip(function.parameters, expr.arguments, strict=True):
        with tracing.inputs(frame, argument.span):
            arguments.append(frame.pinned(argument))
        tracing.statement(frame, "let", argument.span, arguments[-1:], parameter)

    def write(inner: Frame) -> None:
        inner.subject = receiver and inner.parameter(receiver.type, receiver.whose)
        inner.locals = {
            parameter: inner.parameter(parameter.type) for parameter in function.parameters
        }
        inner.take_luck_and_top()
        inner.run(function.body)
        inner.finish(function.result)

    name = frame.helper(
        "fn", [function.title, receiver and (str(receiver.type), receiver.whose)], function, write
    )
    draws = "chain" in frame.layout.library.kernels[name].names
    parts = [part for value in [*filter(None, [receiver]), *arguments] for part in value.parts]
    luck = frame.draw(expr.place) if draws else "0"
    return frame.results(expr.type, f"{name}({', '.join([*parts, luck, frame.top])})")


@lower_expression.register
def _narrow(expr: t.Narrow, frame: Frame) -> Value:
    given, result = reference(frame, expr.value), frame.variables(blank(expr.type))
    with frame.when(present(given)):
        for table, slot in cases(frame, unwrapped(given)):
            if table in frame.layout.tables_of(expr.type):
                frame.assign(result, convert(frame, scalar(table.record, slot), expr.type))
    return result


@lower_expression.register
def _exists(expr: t.Exists, frame: Frame) -> Value:
    value = frame.pinned(expr.value)
    is_reference = isinstance(types.required(value.type), Record)
    return frame.pin(scalar(BOOL, alive(frame, value) if is_reference else present(value)))
