"""Lowers the basic expressions: constants, reads, operators, conditionals and calls.

Each lowering emits the lines that its node needs, and returns a `Value` that holds a kernel
expression for each scalar of the result. Operands are evaluated from left to right. Queries are in
`queries/`, and `spawn` in `entities/`.
"""

from types import SimpleNamespace

from rulesim.compiler.lower import recursion, tracing
from rulesim.compiler.lower.arithmetic import (
    LARGEST_FLOAT,
    combine,
    comparable_value,
    convert,
    dice_constant,
    finite_value,
    time_left,
)
from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.lists import checked_position, mark_shared, sliced
from rulesim.compiler.lower.packed import composed, for_each_offset, locate, read_item
from rulesim.compiler.lower.players.views import showing_locals
from rulesim.compiler.lower.references import (
    field_in_place,
    is_alive,
    is_present,
    read_stored,
    reference,
    select,
    stored_global,
    table_cases,
    unwrapped,
)
from rulesim.compiler.lower.table_cells import read_cell
from rulesim.compiler.lower.values import (
    ZERO,
    Literal,
    Value,
    equal,
    literal,
    read_words,
    scalar,
    words_of,
    zeroed,
)
from rulesim.kernel.library import stable_hash
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import column_read_by
from rulesim.language.ir.dice import dice_words
from rulesim.language.ir.parts import holds_lists, leaves, stored_shape
from rulesim.language.ir.types import (
    BOOL,
    FLOAT,
    INT,
    Entity,
    Event,
    ListOf,
    PerEnum,
    Record,
    is_packed,
)

_INFINITY_BITS = 0x7FF << 52


@lower_expression.register
def _constant(expr: t.Constant, builder: KernelBuilder) -> Value:
    """Return a literal. A text is represented by its hash."""
    if expr.type is types.NONE:
        return zeroed(expr.type)
    if expr.type is types.TEXT:
        builder.unit.texts[stable_hash(expr.value)] = expr.value
        return scalar(expr.type, literal(stable_hash(expr.value)))
    if expr.type is types.DICE:
        return Value(expr.type, tuple(map(literal, dice_words(expr.value))))
    return scalar(expr.type, literal(expr.value))


@lower_expression.register
def _never(expr: t.Never, builder: KernelBuilder) -> Value:
    return scalar(expr.type, f"bits_float({_INFINITY_BITS})")


@lower_expression.register
def _local(expr: t.LocalRead, builder: KernelBuilder) -> Value:
    return _shared_unless_borrowed(builder, expr, builder.locals[expr.local])


def _shared_unless_borrowed(builder: KernelBuilder, read: t.Expr, value: Value) -> Value:
    """Return a value that has been read, with its lists marked as shared unless it is borrowed."""
    gains_holder = holds_lists(value.type) and read not in builder.shortcuts.borrowed
    return mark_shared(builder, value) if gains_holder else value


@lower_expression.register
def _self(expr: t.Self, builder: KernelBuilder) -> Value:
    if isinstance(expr.type, Entity):
        return convert(builder, reference(builder, expr), expr.type)
    assert isinstance(expr.type, Record)
    return builder.own[expr.type]


@lower_expression.register
def _clock(expr: t.Clock, builder: KernelBuilder) -> Value:
    code = builder.elapsed if expr.name == "elapsed" else f"world.{expr.name}"
    return builder.pin(scalar(expr.type, code))


def _in_place(expr: t.Expr, builder: KernelBuilder) -> tuple[Value, bool]:
    """Return a value's parts without reading them yet, and whether they are a field or a global.

    Indexing such a value then reads only the item that is needed.
    """
    match expr:
        case t.FieldRead():
            owner = reference(builder, expr.owner)
            return field_in_place(builder, owner, expr.field), not isinstance(owner.type, Event)
        case t.GlobalRead(variable=t.Global(word="const", value=t.Expr() as value) as const):
            return _const(builder, const, value), False
        case t.GlobalRead():
            return stored_global(builder, expr.variable), True
        case t.Index(owner=t.Expr(type=PerEnum())) if is_packed(_indexed(expr)[0].type):
            return _packed_item(expr, builder), False
        case t.Index() if column := column_read_by(expr):
            return read_cell(builder, expr, column), False
        case t.Index(owner=t.Expr(type=PerEnum())):
            whole, is_stored = _in_place(expr.owner, builder)
            return item_of(whole, builder.evaluated(expr.index).code), is_stored
        case t.Part(owner=t.Expr(type=types.Struct() as struct)):
            rank = list(struct.members).index(expr.name)
            return _in_place(expr.owner, builder)[0].members[rank], False
        case t.Part():
            timer = builder.value(expr.owner)
            return scalar(
                expr.type,
                f"{timer.code} <= world.units" if expr.name == "done" else time_left(timer),
            ), False
        case t.Index():
            items = builder.evaluated(expr.owner)
            at = checked_position(builder, items, builder.evaluated(expr.index), expr.span)
            return read_words("heap", at, expr.type), False
        case t.LocalRead() if not builder.on_input:
            return builder.locals[expr.local], False
    return builder.value(expr), False


def _indexed(expr: t.Expr) -> tuple[t.Expr, list[t.Expr]]:
    """Split `m[a][b]` into `m` and its indexes, where each is a value of an enum."""
    indexes: list[t.Expr] = []
    while isinstance(expr, t.Index) and isinstance(expr.owner.type, PerEnum):
        indexes.insert(0, expr.index)
        expr = expr.owner
    return expr, indexes


def _packed_item(expr: t.Index, builder: KernelBuilder) -> Value:
    """Return an item of a packed value, found by all its indexes at once."""
    root, indexes = _indexed(expr)
    with builder.using(on_input=None):
        whole = builder.pin(_in_place(root, builder)[0])
    path = [builder.evaluated(index) for index in indexes]
    if root in builder.cells_read:
        builder.cells_read[expr] = [*builder.cells_read[root], *path]
    type, offset, _ = locate(root.type, path)
    return read_item(builder, whole, type, offset)


@lower_expression.register(t.FieldRead)
@lower_expression.register(t.GlobalRead)
@lower_expression.register(t.Index)
@lower_expression.register(t.Part)
def _read(expr: t.Expr, builder: KernelBuilder) -> Value:
    """Emit the read of a field, a global, an item or a member."""
    value, is_stored = _in_place(expr, builder)
    return _shared_unless_borrowed(
        builder, expr, read_stored(builder, value) if is_stored else builder.pin(value)
    )


@lower_expression.register
def _slice(expr: t.Slice, builder: KernelBuilder) -> Value:
    whole = builder.value(expr.owner)
    is_borrowed = expr.owner in builder.shortcuts.borrowed
    items = builder.variables(whole if is_borrowed else mark_shared(builder, whole))
    start, stop = (
        builder.variables(builder.value(end)) if end else None for end in (expr.start, expr.stop)
    )
    return sliced(builder, items, start, stop, expr.span)


def _const(builder: KernelBuilder, const: t.Global, value: t.Expr) -> Value:
    """Emit a call of the kernel that evaluates a const.

    A cached list is built again after a param has changed, or the heap has been collected.
    """

    def write(inner: KernelBuilder) -> None:
        if const not in inner.layout.cached_consts:
            inner.emit(f"return {', '.join(inner.value(value).parts)}")
        else:
            cached, built_at = inner.layout.cached_consts[const]
            version = "1 + world.param_changes + world.collections"
            with inner.block(f"if {built_at} != {version}"):
                built = f"list_shared({inner.value(value).code})"
                inner.emit(f"{cached}, {built_at} = {built}, {version}", "pin_lists()")
            inner.emit(f"return {cached}")
        inner.finish(const.type)

    return builder.results(
        const.type, f"{builder.helper('const', [const.name], const.routine, write, general=True)}()"
    )


def item_of(whole: Value, rank: str) -> Value:
    """Return the item for one enum value, from a value that has an item for each."""
    assert isinstance(whole.type, PerEnum)
    width = len(leaves(whole.type.item))
    if isinstance(rank, Literal):
        return whole.members[int(rank.value)]
    options = (list(enumerate(whole.parts[part::width])) for part in range(width))
    return Value(whole.type.item, tuple(select(rank, each) for each in options))


@lower_expression.register
def _convert(expr: t.Convert, builder: KernelBuilder) -> Value:
    if types.makes_dice(expr.value.type, expr.type):
        return convert(builder, dice_constant(builder, expr.value), expr.type)
    if types.TIMER in leaves(expr.type) or is_packed(expr.type):
        return convert(builder, finite_value(builder, expr.value), expr.type)
    return convert(builder, builder.value(expr.value), expr.type)


@lower_expression.register
def _unary(expr: t.Unary, builder: KernelBuilder) -> Value:
    operand = builder.value(expr.operand)
    if expr.type is INT:
        return combine(builder, "-", scalar(INT, ZERO), operand, expr.span)
    return Value(expr.type, tuple(f"({expr.op} {part})" for part in operand.parts))


@lower_expression.register
def _binary(expr: t.Binary, builder: KernelBuilder) -> Value:
    """Emit an operator. `and` and `or` evaluate their right side only if they must."""
    if expr.op in ("and", "or"):
        result = builder.variable(builder.value(expr.left).code)
        with builder.block(f"if {'not ' if expr.op == 'or' else ''}{result}"):
            builder.emit(f"{result} = {builder.value(expr.right).code}")
        return scalar(BOOL, result)
    if square := builder.shortcuts.squares.get(expr):
        # The bound is fixed, so its square is computed once, at the top of the kernel.
        with builder.using(lines=builder.opening, indent=1):
            bound = builder.value(expr.right).code
            bound = f"next_above({bound})" if expr.op in ("<=", ">") else bound
            least = scalar(FLOAT, builder.variable(f"least_square({bound})"))
        return compare("<" if "<" in expr.op else ">=", builder.value(square), least)
    sides = expr.left, expr.right
    if is_packed(whole := expr.left.type):
        left, right, same = (
            builder.evaluated(expr.left),
            builder.evaluated(expr.right),
            builder.variable("True"),
        )
        with for_each_offset(builder, whole) as offset:
            items = (read_item(builder, side, whole.innermost, offset) for side in (left, right))
            builder.emit(f"{same} = {same} and {equal(*items)}")
        return scalar(BOOL, same if expr.op == "==" else f"(not {same})")
    if expr.type is BOOL:
        return compare(expr.op, *(comparable_value(builder, side) for side in sides))
    left, right = map(builder.value, sides)
    return combine(builder, expr.op, left, right, expr.span)


def compare(op: str, left: Value, right: Value) -> Value:
    """Return the result of comparing two values. Lists are compared item by item."""
    if isinstance(left.type, ListOf):
        same = f"lists_equal({left.code}, {right.code}, {FLOAT in leaves(left.type.item)})"
        return scalar(BOOL, same if op == "==" else f"(not {same})")
    if op in ("==", "!="):
        return scalar(BOOL, equal(left, right) if op == "==" else f"(not {equal(left, right)})")
    return scalar(BOOL, f"({left.code} {op} {right.code})")


def _if_else(builder: KernelBuilder, condition: str, then: t.Expr, otherwise: t.Expr) -> Value:
    """Emit an `if` and an `else` that each evaluate one expression into the same variables."""
    result = Value(then.type, tuple(builder.fresh() for _ in leaves(then.type)))
    for header, expr in ((f"if {condition}", then), ("else", otherwise)):
        with builder.block(header):
            builder.assign(result, builder.value(expr))
    return result


@lower_expression.register
def _conditional(expr: t.Conditional, builder: KernelBuilder) -> Value:
    return _if_else(builder, builder.value(expr.condition).code, expr.then, expr.otherwise)


@lower_expression.register
def _unwrap(expr: t.Unwrap, builder: KernelBuilder) -> Value:
    value = builder.evaluated(expr.value)
    builder.locals[expr.local] = unwrapped(value)
    return _if_else(builder, is_present(value), expr.then, expr.otherwise)


@lower_expression.register
def _compose(expr: t.Compose, builder: KernelBuilder) -> Value:
    """Build a vec, a value indexed by an enum, or a new list on the heap, from its items."""
    if is_packed(expr.type):
        return composed(
            builder, expr.type, [builder.pin(finite_value(builder, e)) for e in expr.items]
        )
    if not isinstance(expr.type, ListOf):
        items = [builder.value(item) for item in expr.items]
        return Value(expr.type, tuple(part for item in items for part in item.parts))
    words = words_of([finite_value(builder, item) for item in expr.items])
    if not words:
        return zeroed(expr.type)
    new_list = builder.variable(f"list_copy(0, {len(words)}, {len(words)})")
    builder.write_words("heap", builder.variable(f"list_start({new_list})"), words)
    return scalar(expr.type, new_list)


@lower_expression.register
def _builtin(expr: t.BuiltinCall, builder: KernelBuilder) -> Value:
    """Emit a built-in's code template, with the checks on its arguments and its result."""
    builtin = expr.builtin
    values = [builder.evaluated(argument) for argument in expr.arguments]
    names: dict[str, object] = {
        name: SimpleNamespace(**dict(zip(shape.members, value.parts, strict=True)))
        if (shape := stored_shape(value.type))
        else value.code
        for name, value in zip(builtin.parameters, values, strict=True)
    }
    finite_checks = [
        f"fabs({part}) <= {LARGEST_FLOAT}"
        for argument, value in zip(expr.arguments, values, strict=True)
        if not builtin.takes_any_float and argument not in builder.shortcuts.finite
        for part, leaf in value.leaves
        if leaf is FLOAT
    ]
    if finite_checks:
        builder.guard(
            " and ".join(finite_checks),
            expr.span,
            lambda *given: builtin.unmet(given, "finite numbers"),
            *values,
        )
    if builtin.needs:
        condition, wanted = builtin.needs
        # A fault has no room for the words of dice, so those are quoted as they are written.
        written = [each.span.brief for each in expr.arguments if each.type is types.DICE]
        builder.guard(
            condition.format(**names),
            expr.span,
            lambda *given: builtin.unmet([*written, *given], wanted),
            *values[len(written) :],
        )
    if builtin.draws:
        names["rng_key"] = builder.variable(builder.draw(expr.place))
    result = builder.results(expr.type, builtin.code.format(**names))
    if builtin.partial:
        builder.guard(
            f"fabs({result.code}) <= {LARGEST_FLOAT}",
            expr.span,
            lambda *given: builtin.unanswered(given),
            *values,
        )
    return result


def evaluate_arguments(builder: KernelBuilder, call: t.Call) -> tuple[Value | None, list[Value]]:
    """Evaluate a call's receiver, if it has one, and its arguments."""
    receiver = reference(builder, call.receiver) if call.receiver else None
    arguments = []
    for parameter, argument in zip(call.function.parameters, call.arguments, strict=True):
        with tracing.inputs(builder, argument.span):
            arguments.append(builder.evaluated(argument))
        # The parameters of a recursive function keep their values until all arguments are known.
        holder = argument if call.function.cycle else parameter
        tracing.statement(builder, "let", argument.span, arguments[-1:], holder)
    return receiver, arguments


@lower_expression.register
def _wait_for(expr: t.WaitFor, builder: KernelBuilder) -> Value:
    return builder.resolved[expr]


@lower_expression.register
def _call(expr: t.Call, builder: KernelBuilder) -> Value:
    """Emit a call of a function's kernel, which also takes an RNG key and the top of the stack.

    A recursive function's kernel takes its depth before those.
    """
    function = expr.function
    if function.reached_wait:
        return builder.resolved[expr]
    receiver, arguments = evaluate_arguments(builder, expr)

    def write(inner: KernelBuilder) -> None:
        inner.subject = receiver and inner.parameter(receiver.type, receiver.relation)
        inner.locals = {
            parameter: inner.parameter(parameter.type) for parameter in function.parameters
        }
        inner.parameters += ["depth: int"] if function.cycle else []
        inner.take_key_and_top()
        inner.run(function.body)
        inner.finish_routine(function.result)

    identity = [function.title, receiver and (str(receiver.type), receiver.relation)]
    parts = [part for value in [*filter(None, [receiver]), *arguments] for part in value.parts]
    if function.cycle:
        name = recursion.kernel_in_cycle(builder, expr, identity, write)
        parts.append(recursion.depth_argument(builder, expr))
    else:
        name = builder.helper("fn", identity, function, write)
    rng_key = "0" if expr in builder.shortcuts.keyless else builder.draw(expr.place)
    with showing_locals(builder, expr), tracing.own_locals(builder, expr):
        results = builder.results(expr.type, f"{name}({', '.join([*parts, rng_key, builder.top])})")
    if builder.bailout:
        builder.leave_unless("not world.bailout", builder.bailout[-1])
    return results


@lower_expression.register
def _narrow(expr: t.Narrow, builder: KernelBuilder) -> Value:
    """Return the entity as the narrower type if it is of that type, and otherwise `none`."""
    given, result = reference(builder, expr.value), builder.variables(zeroed(expr.type))
    with builder.when(is_present(given)):
        for table, slot in table_cases(builder, unwrapped(given)):
            if table in builder.layout.tables_of(expr.type):
                builder.assign(result, convert(builder, scalar(table.record, slot), expr.type))
    return result


@lower_expression.register
def _exists(expr: t.Exists, builder: KernelBuilder) -> Value:
    value = builder.evaluated(expr.value)
    is_reference = isinstance(types.required(value.type), Entity | types.Behavior)
    return builder.pin(
        scalar(BOOL, is_alive(builder, value) if is_reference else is_present(value))
    )
