"""Gives the events of a saved world a field that has been added to the rules since."""

from rulesim.diagnostics import CannotGoOn, Code, Diagnostic, InputError
from rulesim.language.ir.const_eval import evaluate
from rulesim.language.ir.types import Field, needs_a_value
from rulesim.runtime.run_context import RunContext


def default_words(run: RunContext, field: Field) -> list[int]:
    """Return the words of a new field's default, or raise if that is not a constant."""
    try:
        if not field.default and needs_a_value(field.type):
            raise InputError
        value = field.default and evaluate(field.default, run.scenario.config.param_values)
    except InputError:
        message = (
            f"the pending events in the saved world have no value for the new field `{field.name}`"
        )
        help = "give the field a constant default, or make it optional"
        raise CannotGoOn(Diagnostic(Code.MISMATCH, message, field.span, help=help)) from None
    return run.state.words(field.type, value)
