"""Writes the kernels through which `kernel/lib/players/decisions.py` runs a model's steps.

A *step* is a setup, a rule, or the delivery of events. The scheduler calls one that may reach a
`choose` through `with_players`. A playout calls the steps themselves.
"""

from collections.abc import Sequence

from rulesim.compiler.entrypoints.checkpoints import lower_checkpoints
from rulesim.compiler.entrypoints.compaction import collect_garbage
from rulesim.compiler.entrypoints.observers import check_stop, observer_builder
from rulesim.compiler.lower.arithmetic import checked_finite
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.delivery import drain_queue
from rulesim.compiler.lower.players.calls import call_for, player_cases
from rulesim.compiler.lower.values import scalar
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import FLOAT, INT
from rulesim.language.syntax.nodes import walk

_RESET = ("world.actor = -1", "world.fuel = world.max_loop_turns")


def with_players(unit: Unit, kernel: str, number: int, routine: t.Routine | None) -> str:
    """Return the kernel to call for a step: its own, or one that lets its players look ahead.

    `routine` is the step's rule or setup, or None if it only delivers events.
    """
    if not unit.effects.may_choose(routine):
        return kernel
    builder = KernelBuilder(unit, f"deciding_{kernel}", ENGINE)
    if builder.name not in unit.layout.library.kernels:
        if routine in unit.shortcuts.spares_checkpoint:
            with builder.block(f"if not {_has_playouts(builder)}"):
                builder.emit(f"{kernel}()", "return")
        builder.emit(f"run_with_players({number})")
        builder.finish(effort=Effort.LIGHT)
    return builder.name


def _has_playouts(builder: KernelBuilder) -> str:
    """Return a variable that holds whether any player has playouts, even a destroyed one."""
    found = builder.variable("False")
    for player in builder.model.players:
        playouts = player.playouts_value
        if not any(isinstance(node, t.Self) for node in walk(playouts)):
            builder.emit(f"{found} = {found} or {builder.value(playouts).code} != 0")
            continue
        for table in builder.layout.tables_of(player.subject):
            with (
                builder.for_range("0", table.count) as slot,
                builder.using(subject=scalar(table.record, slot)),
            ):
                builder.emit(f"{found} = {found} or {builder.value(playouts).code} != 0")
    return found


def deliver_host_events(builder: KernelBuilder) -> None:
    """Emit code that delivers the events which Python or a test has queued, as a step."""
    if not builder.unit.effects.may_choose(None):
        drain_queue(builder)
        return
    with builder.block("if world.queue_size > 0"):
        builder.emit(f"{with_players(builder.unit, 'hear_sent', builder.layout.steps, None)}()")


def lower_playouts(
    unit: Unit, setups: Sequence[str], rules: Sequence[str], wake: str | None
) -> None:
    """Write the kernels that the players' search calls, given those of the setups and rules.

    `wake` is the kernel that finds the next busy tick, if there is one.
    """

    def call_step(builder: KernelBuilder, kernel: str) -> None:
        in_plan = rules.index(kernel) if kernel in rules else -1
        builder.emit(f"world.step = {in_plan}", *_RESET, f"{kernel}()")

    builder = KernelBuilder(unit, "hear_sent", ENGINE)
    drain_queue(builder)
    builder.finish(effort=Effort.LIGHT)

    builder = KernelBuilder(unit, "run_game_steps", ENGINE)
    first, stop = (builder.parameter(INT).code for _ in range(2))
    for number, kernel in enumerate([*setups, *rules, "hear_sent"]):
        with builder.block(f"if {first} <= {number} and {number} < {stop}"):
            call_step(builder, kernel)
    builder.finish(effort=Effort.LIGHT)

    builder = KernelBuilder(unit, "run_game_rules", ENGINE)
    for kernel in rules:
        call_step(builder, kernel)
    builder.finish()

    builder = observer_builder(unit, "check_stops", ENGINE, *unit.model.stops)
    builder.emit("world.step = -1")
    for each in unit.model.stops:
        builder.emit(*_RESET)
        with builder.using(routine=each):
            check_stop(builder, each)
    builder.finish()

    builder = KernelBuilder(unit, "find_wake", ENGINE)
    builder.emit(f"{wake}()" if wake else "world.wake = 0")
    builder.finish()

    tidying, collecting = (KernelBuilder(unit, n, ENGINE) for n in ("tidy_up", "collect_lists"))
    if unit.shortcuts.compacts:
        tidying.emit("compact()")
        collect_garbage(collecting)
    tidying.finish()
    collecting.finish(effort=Effort.LIGHT)
    _lower_wants(unit)
    lower_checkpoints(unit)


def _lower_wants(unit: Unit) -> None:
    """Write the kernel that evaluates the `wants` of the player that is choosing."""
    builder = observer_builder(unit, "wants_of", ENGINE, *(p.wants for p in unit.model.players))
    chooser = builder.parameter(INT).code
    builder.emit(f"world.actor = {chooser}", "world.fuel = world.max_loop_turns")
    for player, entity in player_cases(builder, chooser):
        with builder.using(routine=player.wants):
            value = checked_finite(
                builder, call_for(builder, player.wants, entity), player.wants.span
            )
        builder.count_work(unit.work.of(player.wants.body))
        builder.emit(f"return {value.code}")
    builder.emit("return 0.0")
    builder.finish(FLOAT, Effort.FULL)
