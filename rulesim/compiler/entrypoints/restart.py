"""Lowers the kernel that takes a world back to before tick 0.

The loop in `kernel/lib/core/seeds.py` calls it between runs, so that one world serves many seeds.
"""

from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.references import dispatch_on_tag
from rulesim.compiler.lower.values import FROM_WORD
from rulesim.kernel.intrinsics import HOST
from rulesim.kernel.lib.core.seeds import RUN_WIDTH
from rulesim.kernel.library import Effort, stable_hash

# Where a word of the seed's parameter draws goes: an array and an index in it, or a scalar and
# None.
Place = tuple[str, int | None]


def lower_restart(unit: Unit, drawn: tuple[Place, ...]) -> str:
    """Write the kernel that restores every scalar but the host's from `saved_words`.

    The tables' row counts are among those scalars, so this empties the tables too. It then writes
    the seed's row of `drawn_words` to the `drawn` places.
    """
    suffix = f"_{stable_hash(repr(drawn))}" if drawn else ""
    builder = KernelBuilder(unit, f"restart{suffix}", ENGINE)
    for scalar in unit.layout.library.scalars.values():
        if scalar.owner is not HOST:
            word = f"saved_words[{scalar.offset}]"
            builder.emit(f"world.{scalar.name} = {FROM_WORD[scalar.sort].format(word)}")
    for column, (name, index) in enumerate(drawn):
        word = f"drawn_words[world.finished_size // {RUN_WIDTH} * {len(drawn)} + {column}]"
        if index is None:
            sort = unit.layout.library.scalars[name.removeprefix("world.")].sort
            builder.emit(f"{name} = {FROM_WORD[sort].format(word)}")
        else:
            builder.emit(f"{name}[{index}] = {word}")
    if drawn:
        # This tells the host to write the cells again before a run of its own.
        builder.emit("world.param_changes += 1")
    builder.emit(*(f"{prefix}open_run()" for prefix in unit.layout.pools.values()))
    # A scenario's entity may refer to one that is named further down. That row is left over from
    # the last run, and must not yet look alive.
    with builder.for_range("0", "world.named_count") as rank:
        tagged = builder.variable(f"saved_named[{rank}]")
        for table, slot in dispatch_on_tag(builder, tagged, unit.layout.entity_tables):
            builder.emit(f"{table.alive}[{slot}] = False")
    return builder.finish(effort=Effort.BRIEF)
