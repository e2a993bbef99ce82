"""Decides whether an expression's value for a loop's item can be kept in an index.

That is possible if the value changes only when a field is written, an entity is destroyed or a
param changes.
"""

from enum import Enum, auto

from rulesim.compiler.analysis.effects import NO_TRAITS, EffectAnalysis, Trait
from rulesim.compiler.shortcuts import Dependence
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import TIMER, Entity, ListOf, records_of, required
from rulesim.language.syntax.nodes import Node, children, walk

# The nodes whose value follows from their children alone.
_OPERATIONS = (
    *(t.Constant, t.Index, t.Lookup, t.Convert, t.Unary, t.Binary, t.Conditional, t.Unwrap, t.Part),
    *(t.Compose, t.BuiltinCall, t.Narrow, t.Exists, t.CellAt, t.Never, t.Loop, t.Items),
    *(t.Let, t.Assign, t.If, t.Branch, t.Jump, t.Return),
)


def dependence_of(exprs: list[t.Expr], item: t.Local, effects: EffectAnalysis) -> Dependence | None:
    """Return what these depend on, or None if that includes a var, the time or an outer local."""
    finder = _Finder(effects)
    is_kept = effects.of(exprs).has_only(Trait.FAULTS) and all(
        finder.visit(expr, {item: _Role.ITEM}) for expr in exprs
    )
    return finder.found if is_kept else None


def mentions(expr: t.Expr, local: t.Local) -> bool:
    """Return whether an expression reads a local."""
    return any(isinstance(node, t.LocalRead) and node.local is local for node in walk(expr))


class _Role(Enum):
    """What a reference is known to be."""

    ITEM = auto()
    # It is the value of one of the item's own fields.
    REFERRED = auto()
    OTHER = auto()


# The role of each local that the expression binds, and of `self` as None.
_Bound = dict[t.Local | None, _Role]


class _Finder:
    """A walk over expressions, and the functions that they call, that gathers their dependence."""

    def __init__(self, effects: EffectAnalysis) -> None:
        self.found, self._effects = Dependence(), effects
        self._functions: dict[tuple[t.Function, tuple[_Role, ...]], bool] = {}
        # The locals that are assigned to again, and so have no single role.
        self._reassigned: set[t.Local] = set()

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
                # A const has its own kernel, which would report a fault even while an index is
                # being built.
                return self._effects.of([value]).has_only(NO_TRAITS) and self.visit(value, {})
            case t.GlobalRead():
                self._note_references(node, bound)
                return node.variable.word != "var"
            case t.FieldRead():
                found = self.found
                fields = {_Role.ITEM: found.own_fields, _Role.REFERRED: found.referred_fields}.get(
                    self._role(node.owner, bound), found.other_fields
                )
                fields.update((each, node.field.name) for each in records_of(node.owner.type))
                self._note_references(node, bound)
            case t.Call():
                if not self._visit_function(node, bound):
                    return False
            case (
                t.Let(local=local, value=value)
                | t.Unwrap(local=local, value=value)
                | t.Branch(variable=t.Local() as local, condition=value)
            ):
                bound[local] = self._role(value, bound)
            case t.Query(loop=t.Loop(source=t.Items())):
                pass
            case _ if not isinstance(node, _OPERATIONS):
                return False
        return all(self.visit(child, bound) for child in children(node))

    def _visit_function(self, call: t.Call, outer: _Bound) -> bool:
        function = call.function
        given = zip(function.parameters, call.arguments, strict=True)
        bound: _Bound = {parameter: self._role(value, outer) for parameter, value in given}
        if call.receiver:
            bound[None] = self._role(call.receiver, outer)
        key = function, tuple(bound.values())
        if key not in self._functions:
            for node in (node for statement in function.body for node in walk(statement)):
                if isinstance(node, t.Assign) and isinstance(node.root, t.LocalRead):
                    self._reassigned.add(node.root.local)
            self._functions[key] = all(self.visit(each, bound) for each in function.body)
        return self._functions[key]

    def _note_references(self, read: t.GlobalRead | t.FieldRead, bound: _Bound) -> None:
        if isinstance(read, t.FieldRead) and self._role(read, bound) is _Role.REFERRED:
            self.found.references[read.field] = None
            return
        for leaf in leaves(read.type):
            self.found.other_kinds.update(
                records_of(leaf.item if isinstance(leaf, ListOf) else leaf)
            )

    def _role(self, expr: t.Expr, bound: _Bound) -> _Role:
        match expr:
            case t.Convert(value=inner) if isinstance(required(inner.type), Entity):
                return self._role(inner, bound)
            case t.LocalRead(local=local) if local not in self._reassigned:
                return bound.get(local, _Role.OTHER)
            case t.Self():
                return bound.get(None, _Role.OTHER)
            case t.FieldRead() if isinstance(required(expr.type), Entity):
                if self._role(expr.owner, bound) is _Role.ITEM:
                    return _Role.REFERRED
        return _Role.OTHER
