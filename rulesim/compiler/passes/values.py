"""The passes that simplify single expressions: constants, checks on floats, and square roots."""

from contextlib import suppress
from dataclasses import replace

from rulesim.compiler.analysis.finiteness import Finiteness, Floats, is_position
from rulesim.compiler.passes.context import PassContext
from rulesim.diagnostics import InputError
from rulesim.language.ir import nodes as t
from rulesim.language.ir.const_eval import evaluate, is_pure
from rulesim.language.ir.parts import holds_lists, leaves
from rulesim.language.ir.types import BOOL, NUMBERS, TIMER, Enum
from rulesim.language.syntax.nodes import Node, children, walk

_OPERATIONS = (t.Convert, t.Unary, t.Binary, t.Conditional, t.Part, t.Index, t.Compose)


def fold_constants(context: PassContext) -> None:
    """Evaluate the numbers, bools and enum values that depend on literals alone.

    An expression that would fail is left as it is, to fail when a run reaches it.
    """
    fixed: set[Node] = set()
    for node in reversed(context.code.nodes):
        if isinstance(node, t.Constant):
            fixed.add(node)
        elif _is_foldable(node) and all(child in fixed for child in children(node)):
            assert isinstance(node, t.Expr)
            with suppress(InputError):
                value = evaluate(node)
                fixed.add(node)
                if isinstance(node.type, Enum):
                    value = node.type.ranks[value]
                if node.type in (*NUMBERS, BOOL) or isinstance(node.type, Enum):
                    context.shortcuts.constants[node] = t.Constant(node.span, node.type, value)


def _is_foldable(node: Node) -> bool:
    """Return whether a node is constant whenever all its children are."""
    if isinstance(node, t.BuiltinCall):
        return is_pure(node)
    # A timer depends on when it is set.
    return (
        isinstance(node, _OPERATIONS)
        and TIMER not in leaves(node.type)
        and not holds_lists(node.type)
    )


def drop_needless_checks(context: PassContext) -> None:
    """Find the floats that are sure to be finite or not NaN, and the positions that are in range.

    The lowering then omits their checks, and does not wrap or clamp those positions again.
    """
    shortcuts = context.shortcuts
    finiteness = Finiteness(context.code, shortcuts.constants)
    for expr in context.code.all(t.Expr):
        floats = finiteness.of(expr)
        if floats >= Floats.NEVER_NAN:
            shortcuts.never_nan.add(expr)
        if floats is Floats.FINITE:
            shortcuts.finite.add(expr)
        # A cell's centre may need rounding to single precision.
        if not context.options.single and finiteness.comes_from_position(expr):
            shortcuts.placed.add(expr)
    if context.model.space and context.model.space.edges != "open":
        shortcuts.inside.update(filter(is_position, context.code.all(t.FieldRead)))


def compare_squares(context: PassContext) -> None:
    """Find comparisons such as `distance(b) < reach` in loops, with a constant or a param as bound.

    The lowering compares squares, and takes no root. It squares the bound once, at the top of the
    kernel. Tests are left alone, since only they can change a param while a kernel runs.
    """
    shortcuts = context.shortcuts
    if context.options.trace:
        return

    def is_fixed(bound: t.Expr) -> bool:
        match bound:
            case t.Convert(value=inner) if inner.type in NUMBERS:
                return is_fixed(inner)
            case t.GlobalRead(variable=t.Global(word="param")):
                return True
        return shortcuts.constant(bound) is not None

    for loop, body in context.code.loops():
        if loop in context.code.in_tests:
            continue
        for node in (each for part in body for each in walk(part)):
            match node:
                case t.Binary(op="<" | "<=" | ">" | ">=", left=t.BuiltinCall() as call) if (
                    call.builtin.name in ("distance", "length")
                    and call in shortcuts.never_nan
                    and is_fixed(node.right)
                ):
                    squaring = replace(call.builtin, code=f"squared_{call.builtin.code}")
                    shortcuts.squares[node] = replace(call, builtin=squaring)
