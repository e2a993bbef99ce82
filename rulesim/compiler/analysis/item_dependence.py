"""Works out whether an expression's value for a loop's item can be kept in an index.

It can if only these change it: a write to a field, the death of an entity, and a change of params.
"""

from dataclasses import dataclass, field

from rulesim.compiler.analysis.effects import NO_TRAITS, EffectAnalysis, Trait, records_of
from rulesim.compiler.shortcuts import FieldOf
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import TIMER, Entity, ListOf, Record
from rulesim.language.syntax.nodes import Node, children, walk

# The nodes whose value follows from their children alone.
_OPERATIONS = (
    *(t.Constant, t.Index, t.Lookup, t.Convert, t.Unary, t.Binary, t.Conditional, t.Unwrap, t.Part),
    *(t.Compose, t.BuiltinCall, t.Narrow, t.Exists, t.CellAt, t.Never, t.Loop, t.Items),
    *(t.Let, t.Assign, t.If, t.Branch, t.Jump, t.Return),
)


@dataclass
class Dependence:
    """What the values of some expressions depend on, besides the params."""

    # The fields that they read from the item itself, and those that they read from other entities.
    own_fields: set[FieldOf] = field(default_factory=set)
    other_fields: set[FieldOf] = field(default_factory=set)
    # The kinds that they read references to, which change when such an entity dies or is moved.
    referents: set[Record] = field(default_factory=set)


def dependence_of(exprs: list[t.Expr], item: t.Local, effects: EffectAnalysis) -> Dependence | None:
    """Return what these depend on, or None if that includes a var, the time or an outer local."""
    finder = _Finder(effects)
    is_kept = effects.of(exprs).has_only(Trait.FAULTS) and all(
        finder.visit(expr, {item: True}) for expr in exprs
    )
    return finder.found if is_kept else None


def mentions(expr: t.Expr, local: t.Local) -> bool:
    """Return whether an expression reads a local."""
    return any(isinstance(node, t.LocalRead) and node.local is local for node in walk(expr))


# For each local that the expression binds, and for `self` as None: whether it is the item.
_Bound = dict[t.Local | None, bool]


class _Finder:
    """A walk over expressions, and the functions that they call, that gathers their dependence."""

    def __init__(self, effects: EffectAnalysis) -> None:
        self.found, self._effects = Dependence(), effects
        self._functions: dict[tuple[t.Function, tuple[bool, ...]], bool] = {}

    def visit(self, node: Node, bound: _Bound) -> bool:
        """Add what a node reads to `found`, and return whether its value can be kept."""
        if isinstance(node, t.Expr) and TIMER in leaves(node.type):
            return False
        match node:
            case t.LocalRead():
                return node.local in bound
            case t.Self():
                return None in bound
            case t.GlobalRead(variable=t.Global(word="const", value=t.Expr() as value)):
                # A const's own kernel would report its fault, whichever item asked for it.
                return self._effects.of([value]).has_only(NO_TRAITS) and self.visit(value, {})
            case t.GlobalRead():
                self._note_referents(node)
                return node.variable.word != "var"
            case t.FieldRead():
                is_own = _is_item(node.owner, bound)
                fields = self.found.own_fields if is_own else self.found.other_fields
                fields.update((each, node.field.name) for each in records_of(node.owner.type))
                self._note_referents(node)
            case t.Call():
                if not self._visit_function(node, bound):
                    return False
            case t.Let(local=local) | t.Unwrap(local=local) | t.Branch(variable=t.Local() as local):
                bound[local] = False
            case t.Query(loop=t.Loop(source=t.Items())):
                pass
            case _ if not isinstance(node, _OPERATIONS):
                return False
        return all(self.visit(child, bound) for child in children(node))

    def _visit_function(self, call: t.Call, outer: _Bound) -> bool:
        function = call.function
        given = zip(function.parameters, call.arguments, strict=True)
        bound: _Bound = {parameter: _is_item(value, outer) for parameter, value in given}
        if call.receiver:
            bound[None] = _is_item(call.receiver, outer)
        key = function, tuple(bound.values())
        if key not in self._functions:
            for node in (node for statement in function.body for node in walk(statement)):
                if isinstance(node, t.Assign) and isinstance(node.root, t.LocalRead):
                    bound[node.root.local] = False
            self._functions[key] = all(self.visit(each, bound) for each in function.body)
        return self._functions[key]

    def _note_referents(self, read: t.Expr) -> None:
        for leaf in leaves(read.type):
            self.found.referents.update(records_of(leaf.item if isinstance(leaf, ListOf) else leaf))


def _is_item(expr: t.Expr, bound: _Bound) -> bool:
    """Return whether an expression is sure to be the item."""
    match expr:
        case t.Convert(value=t.Expr(type=Entity()) as value):
            return _is_item(value, bound)
        case t.LocalRead():
            return bound.get(expr.local, False)
    return isinstance(expr, t.Self) and bound.get(None, False)
