"""What a pass is given."""

from rulesim.compiler.analysis.code import Code
from rulesim.compiler.analysis.effects import EffectAnalysis
from rulesim.compiler.options import Options
from rulesim.compiler.shortcuts import Shortcuts
from rulesim.language.ir.model import CheckedModel


class PassContext:
    def __init__(self, model: CheckedModel, options: Options, shortcuts: Shortcuts) -> None:
        self.model, self.options, self.shortcuts = model, options, shortcuts
        self.code = Code(model)
        self.effects = EffectAnalysis(model, shortcuts)
