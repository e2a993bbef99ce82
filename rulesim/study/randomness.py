"""Decides whether the seed can change what a scenario does. If not, one run is enough."""

from rulesim.attached_cache import AttachedCache
from rulesim.compiler.analysis.code import ModelCode, reached_nodes
from rulesim.compiler.analysis.effects import EffectAnalysis, Trait
from rulesim.compiler.shortcuts import Shortcuts
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Test
from rulesim.language.syntax.nodes import children
from rulesim.scenario.scenario import Scenario

# These have the trait `DRAWS` only because they hand an RNG key on to other code.
_HAND_ON_A_KEY = (t.Creation, t.Raise, t.Wait, t.WaitFor, t.Using)
_ANSWERS = AttachedCache[CheckedModel, None, bool]()


def draws_nothing(scenario: Scenario) -> bool:
    """Return whether the rules are sure to do the same for every seed, whatever the params are.

    It errs towards false: a random call counts even if no run reaches it. Tests are left out.
    Digests may still differ, since the keys of the entities that rules spawn come from the seed.
    """
    model, past = scenario.model, scenario.request.past
    # A saved world is the same for every seed, whatever led to it.
    if past and not past.world and not draws_nothing(past.scenario):
        return False
    return _ANSWERS.get(model, None, lambda: not _may_draw(model))


def is_exact(scenario: Scenario) -> bool:
    """Return whether one run of a scenario gives its results exactly, with no need of seeds.

    That also takes a scenario with no `draws`, which give each seed its own params.
    """
    return not scenario.draws and draws_nothing(scenario)


def _may_draw(model: CheckedModel) -> bool:
    """Return whether the model has a player, shuffled turns, a random call or an unknown node."""
    # Even with `by`, the shuffle breaks the ties.
    if model.players or any(rule.sequential and rule.subject for rule in model.rules):
        return True
    code, effects = ModelCode(model), EffectAnalysis(model, Shortcuts())
    routines = (each for each in (*code.actors, *code.observers) if not isinstance(each, Test))
    roots = [*(root for each in routines for root in children(each)), *code.defaults]
    return any(
        effects.of_node_alone(node) & (Trait.DRAWS | Trait.UNKNOWN)
        for node in reached_nodes(roots)
        if not isinstance(node, _HAND_ON_A_KEY)
    )
