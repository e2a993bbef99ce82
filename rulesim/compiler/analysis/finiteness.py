"""Which floats are sure to be finite, or at least sure to be numbers."""

from enum import IntEnum

from rulesim.compiler.analysis.code import Code
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import FLOAT, Entity, ListOf


class Floats(IntEnum):
    ANY = 0
    NEVER_NAN = 1
    FINITE = 2


def is_position(expr: t.Expr) -> bool:
    """Whether it is an entity's `pos`, which the edges of the space have had their way with."""
    match expr:
        case t.FieldRead(owner=t.Expr(type=Entity(has_position=True)), field=field):
            return field.name == "pos"
    return False


class Finiteness:
    """All that a world keeps is finite, and one operation on finite floats cannot give NaN."""

    def __init__(self, code: Code, constants: dict[t.Expr, t.Constant]) -> None:
        self._wraps = bool(code.model.space and code.model.space.edges == "wrap")
        self._known: dict[t.Expr, Floats] = dict.fromkeys(constants, Floats.FINITE)
        self._bound: dict[t.Local, t.Expr] = {}
        self._items = {loop.variable for loop in code.all(t.Loop)}
        for node in code.nodes:
            if isinstance(node, t.Let | t.Unwrap):
                self._bound[node.local] = node.value
            elif isinstance(node, t.Branch) and node.variable:
                self._bound[node.variable] = node.condition
            elif isinstance(node, t.Assign) and isinstance(root := node.root, t.LocalRead):
                self._bound.pop(root.local, None)

    def of(self, expr: t.Expr) -> Floats:
        if expr not in self._known:
            has_floats = FLOAT in leaves(expr.type)
            self._known[expr] = self._work_out(expr) if has_floats else Floats.FINITE
        return self._known[expr]

    def is_a_position(self, expr: t.Expr) -> bool:
        """Whether it is some `pos`, or `none`, whichever way it is reached."""
        match expr:
            case t.LocalRead(local=local) if local in self._bound:
                return self.is_a_position(self._bound[local])
            case t.Conditional() | t.Unwrap():
                return self.is_a_position(expr.then) and self.is_a_position(expr.otherwise)
            case t.Convert():
                return self.is_a_position(expr.value)
            case t.Constant():
                return expr.value is None
        return is_position(expr)

    def _least(self, *parts: t.Expr) -> Floats:
        return min(map(self.of, parts), default=Floats.FINITE)

    def _work_out(self, expr: t.Expr) -> Floats:
        match expr:
            case t.GlobalRead(variable=t.Global(word="const", value=t.Expr() as value)):
                return self.of(value)
            case t.Constant() | t.GlobalRead() | t.FieldRead() | t.Clock():
                return Floats.FINITE
            case t.Index(owner=t.Expr(type=ListOf())) | t.Query(op="min" | "max"):
                return Floats.FINITE
            case t.Pop():
                return Floats.FINITE
            case t.LocalRead(local=local) if local in self._items:
                return Floats.FINITE
            case t.LocalRead(local=local) if local in self._bound:
                return self.of(self._bound[local])
            case t.Part(owner=inner) | t.Index(owner=inner) | t.Convert(value=inner):
                return self.of(inner)
            case t.Keyed():
                return self.of(expr.draw)
            case t.Unary():
                return self.of(expr.operand)
            case t.Conditional() | t.Unwrap():
                return self._least(expr.then, expr.otherwise)
            case t.Compose():
                return self._least(*expr.items)
            case t.Binary(op="+" | "-" | "*" | "/"):
                is_safe = self._least(expr.left, expr.right) is Floats.FINITE
                return Floats.NEVER_NAN if is_safe else Floats.ANY
            case t.BuiltinCall():
                return self._result_of(expr)
        return Floats.ANY

    def _result_of(self, call: t.BuiltinCall) -> Floats:
        builtin = call.builtin
        if builtin.always_finite or builtin.partial:
            return Floats.FINITE
        if builtin.name in ("abs", "float"):
            return self._least(*call.arguments)
        if builtin.name == "length":
            return min(self._least(*call.arguments), Floats.NEVER_NAN)
        if builtin.name in ("offset", "distance"):
            # The way round a torus is NaN between places so far out that their gap overflows.
            are_inside = all(map(is_position, call.arguments))
            return Floats.NEVER_NAN if are_inside or not self._wraps else Floats.ANY
        return Floats.ANY
