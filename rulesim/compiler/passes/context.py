"""What a pass is given."""

from functools import cached_property

from rulesim.compiler.analysis.code import Code
from rulesim.compiler.analysis.effects import EffectAnalysis, Effects, Trait, Whose
from rulesim.compiler.options import Options
from rulesim.compiler.shortcuts import Shortcuts
from rulesim.language.ir.model import CheckedModel, Rule


class PassContext:
    def __init__(self, model: CheckedModel, options: Options, shortcuts: Shortcuts) -> None:
        self.model, self.options, self.shortcuts = model, options, shortcuts
        self.code = Code(model)
        self.effects = EffectAnalysis(model, shortcuts)

    def can_skip_order(self, rule: Rule) -> bool:
        """Whether nothing shows if the keys of its `sequential by` are not worked out."""
        are_finite = self.shortcuts.finite.issuperset(rule.order)
        return are_finite and self.effects.of(rule.order).has_only(Trait.DRAWS)

    @cached_property
    def acting(self) -> Effects:
        """Of all the code that is no observer's."""
        whole = self.effects.of(self.code.defaults)
        for routine in self.code.actors:
            whole.include(self.effects.of_routine(routine), Whose.UNKNOWN)
        return whole
