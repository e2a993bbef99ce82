"""The pass that lets a step go without a checkpoint while no player has any playouts."""

from rulesim.compiler.analysis.effects import NO_TRAITS, Trait
from rulesim.compiler.passes.context import PassContext
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import TIMER
from rulesim.language.syntax.nodes import walk

# The nodes whose value follows from their children, a global or a field, and not from the time.
_STEADY = (
    *(t.Constant, t.GlobalRead, t.Self, t.FieldRead, t.Index),
    *(t.Convert, t.Unary, t.Binary, t.Conditional),
)


def skip_checkpoints(context: PassContext) -> None:
    """Find the steps in which no player's `playouts` can change, so it can be checked first."""
    model = context.model
    budgets = [player.playouts_value for player in model.players]
    read, nodes = context.effects.of(budgets), [node for each in budgets for node in walk(each)]
    is_steady = all(isinstance(n, _STEADY) and TIMER not in leaves(n.type) for n in nodes)
    if not (budgets and is_steady and read.has_only(NO_TRAITS)):
        return
    reads_state = any(isinstance(node, t.Self) for node in nodes)
    reads_state |= any(each.word == "var" for each in read.vars_read)
    for routine in (*model.setups, *model.rules, None):
        step = context.effects.of_step(routine)
        if not reads_state or (
            step.lacks(Trait.SPAWNS | Trait.DESTROYS)
            and step.fields_written().isdisjoint(read.fields_read())
            and step.vars_written.isdisjoint(read.vars_read)
        ):
            context.shortcuts.spares_checkpoint.add(routine)
