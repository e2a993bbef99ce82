"""The argument that every optimisation pass is called with."""

from functools import cached_property

from rulesim.compiler.analysis.code import ModelCode
from rulesim.compiler.analysis.effects import EffectAnalysis, Effects, Relation, Trait
from rulesim.compiler.options import Options
from rulesim.compiler.shortcuts import Shortcuts
from rulesim.language.ir.model import CheckedModel, Rule


class PassContext:
    """A model with its analyses, and the `shortcuts` in which a pass records its results."""

    def __init__(self, model: CheckedModel, options: Options, shortcuts: Shortcuts) -> None:
        self.model, self.options, self.shortcuts = model, options, shortcuts
        self.code = ModelCode(model)
        self.effects = EffectAnalysis(model, shortcuts)

    def can_skip_order(self, rule: Rule) -> bool:
        """Return whether skipping a rule's `sequential by` keys has no visible effect."""
        are_finite = self.shortcuts.finite.issuperset(rule.order)
        return are_finite and self.effects.of(rule.order).has_only(Trait.DRAWS)

    @cached_property
    def actor_effects(self) -> Effects:
        """The combined effects of all code but the observers': metrics, invariants and the like."""
        combined = self.effects.of(self.code.defaults)
        for routine in self.code.actors:
            combined.include(self.effects.of_routine(routine), Relation.UNKNOWN)
        return combined
