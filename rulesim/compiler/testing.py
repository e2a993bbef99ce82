"""Lowers `test` blocks."""

from rulesim.compiler.arithmetic import finite
from rulesim.compiler.events import drain
from rulesim.compiler.expressions import compare
from rulesim.compiler.frame import Frame, Unit, Value, kernel_name, lower_statement
from rulesim.compiler.kernels import Effort
from rulesim.compiler.notes import note
from rulesim.compiler.references import present, unwrapped
from rulesim.language import tree as t
from rulesim.language.model import Test
from rulesim.language.types import BOOL, VEC

RELATIVE_TOLERANCE = 1e-4
# Lets `expect x ~ 0` pass for what is zero but for rounding.
ABSOLUTE_TOLERANCE = 1e-12
MAX_TEST_TICKS = 100_000_000


def lower_test(unit: Unit, test: Test) -> str:
    frame = Frame(unit, kernel_name("test", test.name), test)
    # What a statement sends is delivered before the next, so that it can be expected.
    frame.after_statement = lambda: drain(frame)
    frame.top = frame.variable(frame.top)
    frame.run(test.body)
    return frame.finish(effort=Effort.BRIEF)


def _protect_locals(frame: Frame) -> None:
    """Tidying must not move what the test's locals point to."""
    frame.emit(*(f"{table.floor} = {table.count}" for table in frame.layout.tables.values()))
    frame.emit("world.heap_floor = world.heap_size", f"world.stack_floor = {frame.top}")


@lower_statement.register
def _run(statement: t.Run, frame: Frame) -> None:
    amount = frame.pinned(statement.amount)
    ticks = amount.code
    if not statement.in_ticks:
        ticks = frame.variable(
            f"(units_in({amount.code}) + world.units_a_tick - 1) // world.units_a_tick"
        )
    frame.guard(
        f"float({amount.code}) >= 0.0 and {ticks} <= {MAX_TEST_TICKS} - world.tick",
        statement.amount.span,
        lambda given: f"a test runs from 0 to {MAX_TEST_TICKS:,} ticks, and cannot run for {given}",
        amount,
    )
    _protect_locals(frame)
    frame.emit(f"run_ticks({ticks})")


@lower_statement.register
def _run_setup(statement: t.RunSetup, frame: Frame) -> None:
    _protect_locals(frame)
    for setup in frame.model.setups:
        frame.emit("world.fuel = world.max_loop_turns", f"{kernel_name('setup', setup.title)}()")


@lower_statement.register
def _run_rule(statement: t.RunRule, frame: Frame) -> None:
    _protect_locals(frame)
    frame.emit(f"run_one_rule({[rule.name for rule in frame.model.rules].index(statement.name)})")


@lower_statement.register
def _expect(statement: t.Expect, frame: Frame) -> None:
    span, written = statement.span, statement.value
    sides: list[Value] = []
    if statement.wanted:
        sides = [frame.pinned(written), finite(frame, frame.value(statement.wanted), span)]
        within = [frame.pinned(statement.within)] if statement.within else []
        if statement.average:
            note(frame, "sample", span, sides + within, statement)
            return
        holds = _is_close(frame, *sides, *within)
    elif isinstance(written, t.Binary) and written.type is BOOL and written.op not in ("and", "or"):
        sides = [frame.pinned(written.left), frame.pinned(written.right)]
        holds = compare(written.op, *sides).code
    else:
        holds = frame.value(written).code
    with frame.block(f"if not ({holds})"):
        note(frame, "expect", span, sides, statement)


def _is_close(frame: Frame, value: Value, wanted: Value, within: Value | None = None) -> str:
    size = "length" if wanted.type is VEC else "fabs"
    gaps = ", ".join(
        f"{a} - {b}" for a, b in zip(unwrapped(value).parts, wanted.parts, strict=True)
    )
    allowed = (
        within.code
        if within
        else f"max({RELATIVE_TOLERANCE} * {size}({', '.join(wanted.parts)}), {ABSOLUTE_TOLERANCE})"
    )
    return f"{present(value)} and {size}({gaps}) <= {allowed}"
