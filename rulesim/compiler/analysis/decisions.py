"""Finds the locals that a player sees at a decision: those in scope there, and in its callers."""

from rulesim.compiler.analysis.effects import EffectAnalysis, Trait
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel
from rulesim.language.syntax.nodes import Node, children


def locals_in_scope(model: CheckedModel, effects: EffectAnalysis) -> dict[t.Expr, list[t.Local]]:
    """Return the locals in scope at each `choose`, and each call or `raise` that may reach one."""
    found: dict[t.Expr, list[t.Local]] = {}

    def visit_block(body: list[t.Statement], scope: list[t.Local]) -> None:
        for statement in body:
            visit(statement, scope)
            scope = [*scope, statement.local] if isinstance(statement, t.Let) else scope

    def visit(node: Node, scope: list[t.Local]) -> None:
        match node:
            case t.For():
                visit(node.loop.source, scope)
                visit_block(node.body, [*scope, node.loop.variable])
            case t.If():
                for branch in node.branches:
                    visit(branch, scope)
                visit_block(node.otherwise, scope)
            case t.Using():
                for value in filter(None, [node.resource, *node.order, node.within]):
                    visit(value, scope)
                visit_block(node.body, scope)
                visit_block(node.otherwise, scope)
            case t.Branch():
                for each in (*node.earlier, node):
                    visit(each.condition, scope)
                    scope = [*scope, each.variable] if each.variable else scope
                if node.where:
                    visit(node.where, scope)
                visit_block(node.body, scope)
            case _:
                is_entry = isinstance(node, t.Choose | t.Call | t.Raise)
                if is_entry and Trait.CHOOSES in effects.of([node]).traits:
                    assert isinstance(node, t.Expr)
                    found[node] = scope
                for child in children(node):
                    visit(child, scope)

    if model.players:
        for routine in (*model.rules, *model.setups, *model.tests):
            visit_block(routine.body, [])
        for hook in model.hooks:
            visit_block(hook.body, [hook.variable] if hook.variable else [])
        for function in model.functions.values():
            visit_block(function.body, function.parameters)
    return found
