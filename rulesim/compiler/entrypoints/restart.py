"""Lowers the kernel that takes a world back to before tick 0.

The loop in `kernel/lib/core/seeds.py` calls it between runs, so that one world serves many seeds.
"""

from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.references import dispatch_on_tag
from rulesim.kernel.intrinsics import HOST
from rulesim.kernel.library import Effort

# How a scalar of each type is read from a 64-bit word.
_FROM_WORD = {"int": "{}", "float": "bits_float({})", "bool": "{} != 0"}


def lower_restart(unit: Unit, _: None) -> str:
    """Write the kernel that restores every scalar but the host's from `saved_words`.

    The tables' row counts are among those scalars, so this empties the tables too.
    """
    builder = KernelBuilder(unit, "restart", ENGINE)
    for scalar in unit.layout.library.scalars.values():
        if scalar.owner is not HOST:
            word = f"saved_words[{scalar.offset}]"
            builder.emit(f"world.{scalar.name} = {_FROM_WORD[scalar.sort].format(word)}")
    builder.emit(*(f"{prefix}open_run()" for prefix in unit.layout.pools.values()))
    # A scenario's entity may refer to one that is named further down. That row is left over from
    # the last run, and must not yet look alive.
    with builder.for_range("0", "world.named_count") as rank:
        tagged = builder.variable(f"saved_named[{rank}]")
        for table, slot in dispatch_on_tag(builder, tagged, unit.layout.entity_tables):
            builder.emit(f"{table.alive}[{slot}] = False")
    return builder.finish(effort=Effort.BRIEF)
