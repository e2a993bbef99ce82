"""Finds which floats are sure to be finite, or at least not NaN, so that checks can go."""

from enum import IntEnum

from rulesim.compiler.analysis.code import ModelCode
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import FLOAT, Entity, ListOf


class Floats(IntEnum):
    """What is guaranteed of all the floats in a value, from the weakest to the strongest."""

    ANY = 0
    NEVER_NAN = 1
    FINITE = 2


def is_position(expr: t.Expr) -> bool:
    """Return whether this reads an entity's `pos`, which is already wrapped or clamped."""
    match expr:
        case t.FieldRead(owner=t.Expr(type=Entity(has_position=True)), field=field):
            return field.name == "pos"
    return False


class Finiteness:
    """The analysis of one model's expressions.

    It rests on two facts: every float that a world stores is finite, and one arithmetic operation
    on finite floats cannot give NaN.
    """

    def __init__(self, code: ModelCode, constants: dict[t.Expr, t.Constant]) -> None:
        self._wraps = bool(code.model.space and code.model.space.edges == "wrap")
        self._is_enclosed = bool(code.model.space and code.model.space.edges != "open")
        self._cache: dict[t.Expr, Floats] = dict.fromkeys(constants, Floats.FINITE)
        # The value of each local that is never assigned to again.
        self._definitions: dict[t.Local, t.Expr] = {}
        # The loop variables, whose values come from stored data.
        self._loop_variables = {loop.variable for loop in code.all(t.Loop)}
        for node in code.nodes:
            if isinstance(node, t.Let | t.Unwrap):
                self._definitions[node.local] = node.value
            elif isinstance(node, t.Branch) and node.variable:
                self._definitions[node.variable] = node.condition
            elif isinstance(node, t.Assign) and isinstance(root := node.root, t.LocalRead):
                self._definitions.pop(root.local, None)

    def of(self, expr: t.Expr) -> Floats:
        """Return what is guaranteed of the floats in this expression."""
        if expr not in self._cache:
            has_floats = FLOAT in leaves(expr.type)
            self._cache[expr] = self._infer(expr) if has_floats else Floats.FINITE
        return self._cache[expr]

    def comes_from_position(self, expr: t.Expr) -> bool:
        """Return whether the value is some entity's `pos`, or `none`, on every path to it."""
        match expr:
            case t.LocalRead(local=local) if local in self._definitions:
                return self.comes_from_position(self._definitions[local])
            case t.Conditional() | t.Unwrap():
                return self.comes_from_position(expr.then) and self.comes_from_position(
                    expr.otherwise
                )
            case t.Convert():
                return self.comes_from_position(expr.value)
            case t.Constant():
                return expr.value is None
        return is_position(expr)

    def _weakest(self, *parts: t.Expr) -> Floats:
        return min(map(self.of, parts), default=Floats.FINITE)

    def _infer(self, expr: t.Expr) -> Floats:
        match expr:
            case t.GlobalRead(variable=t.Global(word="const", value=t.Expr() as value)):
                return self.of(value)
            case t.Constant() | t.GlobalRead() | t.FieldRead() | t.Clock():
                return Floats.FINITE
            case t.Index(owner=t.Expr(type=ListOf())) | t.Query(op="min" | "max"):
                return Floats.FINITE
            case t.Pop():
                return Floats.FINITE
            case t.LocalRead(local=local) if local in self._loop_variables:
                return Floats.FINITE
            case t.LocalRead(local=local) if local in self._definitions:
                return self.of(self._definitions[local])
            case t.Part(owner=inner) | t.Index(owner=inner) | t.Convert(value=inner):
                return self.of(inner)
            case t.Keyed():
                return self.of(expr.draw)
            case t.Unary():
                return self.of(expr.operand)
            case t.Conditional() | t.Unwrap():
                return self._weakest(expr.then, expr.otherwise)
            case t.Compose():
                return self._weakest(*expr.items)
            case t.Binary(op="+" | "-" | "*" | "/"):
                is_safe = self._weakest(expr.left, expr.right) is Floats.FINITE
                return Floats.NEVER_NAN if is_safe else Floats.ANY
            case t.BuiltinCall():
                return self._result_of(expr)
        return Floats.ANY

    def _result_of(self, call: t.BuiltinCall) -> Floats:
        builtin = call.builtin
        if builtin.always_finite or builtin.partial:
            return Floats.FINITE
        if builtin.name in ("abs", "float"):
            return self._weakest(*call.arguments)
        if builtin.name == "length":
            return min(self._weakest(*call.arguments), Floats.NEVER_NAN)
        if builtin.name in ("offset", "distance"):
            # On a torus, the offset is NaN between points so far out that their gap overflows.
            are_inside = all(map(is_position, call.arguments))
            if are_inside and self._is_enclosed and builtin.name == "offset":
                return Floats.FINITE
            return Floats.NEVER_NAN if are_inside or not self._wraps else Floats.ANY
        return Floats.ANY
