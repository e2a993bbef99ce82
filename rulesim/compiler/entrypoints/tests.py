"""Lowers `test` blocks, and the statements that only they may hold: `run` and `expect`.

A failed `expect` does not stop the kernel. It writes a note to the outbox, for `study/testing.py`.
"""

from rulesim.compiler.entrypoints.players import deliver_host_events, with_players
from rulesim.compiler.lower.arithmetic import checked_finite
from rulesim.compiler.lower.builder import KernelBuilder, Unit, kernel_name, lower_statement
from rulesim.compiler.lower.expressions import compare
from rulesim.compiler.lower.outbox import note
from rulesim.compiler.lower.references import is_present, unwrapped
from rulesim.compiler.lower.values import Value
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import Test
from rulesim.language.ir.types import BOOL, VEC

# How close `expect a ~ b` requires the two to be, as a share of `b`, if there is no `within`.
RELATIVE_TOLERANCE = 1e-4
# This lets `expect x ~ 0` pass for a value that is zero apart from rounding.
ABSOLUTE_TOLERANCE = 1e-12
MAX_TEST_TICKS = 100_000_000


def lower_test(unit: Unit, test: Test) -> str:
    """Write the kernel that runs a test's body, and return its name."""
    builder = KernelBuilder(unit, kernel_name("test", test.name), test)
    # What a statement sends is delivered before the next, so that it can be expected.
    builder.after_statement = lambda: _deliver_events(builder)
    if unit.model.players:
        builder.emit("world.is_deciding = True")
    builder.top = builder.variable(builder.top)
    builder.run(test.body)
    return builder.finish(effort=Effort.BRIEF)


def _deliver_events(builder: KernelBuilder) -> None:
    """Emit code that runs the hooks of what has been sent. Their players may look ahead."""
    if builder.unit.effects.may_choose(None):
        with builder.block("if world.queue_size > 0"):
            _protect_locals(builder)
    deliver_host_events(builder)


def _protect_locals(builder: KernelBuilder) -> None:
    """Emit code that raises the floors, so that compaction moves nothing that a local points to."""
    builder.emit(*(f"{table.floor} = {table.count}" for table in builder.layout.tables.values()))
    builder.emit("world.heap_floor = world.heap_size", f"world.stack_floor = {builder.top}")


@lower_statement.register
def _run(statement: t.Run, builder: KernelBuilder) -> None:
    """Emit a call of the scheduler for some ticks, or for a time rounded up to whole ticks."""
    amount = builder.evaluated(statement.amount)
    ticks = amount.code
    if not statement.in_ticks:
        ticks = builder.variable(
            f"(units_in({amount.code}) + world.units_a_tick - 1) // world.units_a_tick"
        )
    unit = "ticks" if statement.in_ticks else "seconds"
    builder.guard(
        f"float({amount.code}) >= 0.0 and {ticks} <= {MAX_TEST_TICKS} - world.tick",
        statement.amount.span,
        lambda given: f"this test cannot run for {given} {unit}",
        amount,
        help=f"a `run` cannot be negative, and a test may take {MAX_TEST_TICKS:,} ticks in total",
    )
    _protect_locals(builder)
    builder.emit(f"run_ticks({ticks})")


@lower_statement.register
def _run_setup(statement: t.RunSetup, builder: KernelBuilder) -> None:
    """Emit a call of each `setup` block's kernel."""
    _protect_locals(builder)
    for number, setup in enumerate(builder.model.setups):
        kernel = with_players(builder.unit, kernel_name("setup", setup.title), number, setup)
        builder.emit("world.fuel = world.max_loop_turns", f"{kernel}()")


@lower_statement.register
def _run_rule(statement: t.RunRule, builder: KernelBuilder) -> None:
    """Emit a call that runs one rule now, whether or not it is due."""
    _protect_locals(builder)
    rank = [rule.name for rule in builder.model.rules].index(statement.name)
    # If the model has waiting events, their delivery is the first step of the plan.
    builder.emit(f"run_one_rule({rank + builder.layout.has_exact_times})")


@lower_statement.register
def _expect(statement: t.Expect, builder: KernelBuilder) -> None:
    """Emit a check that writes a note if it fails, with the two sides of any comparison.

    An expected average is judged over many runs, so each run only notes its sample.
    """
    span, tested = statement.span, statement.value
    sides: list[Value] = []
    if statement.wanted:
        sides = [
            builder.evaluated(tested),
            checked_finite(builder, builder.value(statement.wanted), span),
        ]
        within = [builder.evaluated(statement.within)] if statement.within else []
        if statement.average:
            note(builder, "sample", span, sides + within, statement)
            return
        holds = _is_close(builder, *sides, *within)
    elif isinstance(tested, t.Binary) and tested.type is BOOL and tested.op not in ("and", "or"):
        sides = [builder.evaluated(tested.left), builder.evaluated(tested.right)]
        holds = compare(tested.op, *sides).code
    else:
        holds = builder.value(tested).code
    with builder.block(f"if not ({holds})"):
        note(builder, "expect", span, sides, statement)


def _is_close(
    builder: KernelBuilder, value: Value, wanted: Value, within: Value | None = None
) -> str:
    """Return the condition that a number or a vec is present, and within tolerance of `wanted`."""
    size = "length" if wanted.type is VEC else "fabs"
    gaps = ", ".join(
        f"{a} - {b}" for a, b in zip(unwrapped(value).parts, wanted.parts, strict=True)
    )
    allowed = (
        within.code
        if within
        else f"max({RELATIVE_TOLERANCE} * {size}({', '.join(wanted.parts)}), {ABSOLUTE_TOLERANCE})"
    )
    return f"{is_present(value)} and {size}({gaps}) <= {allowed}"
