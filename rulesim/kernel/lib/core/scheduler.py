"""The scheduler, which runs a world tick by tick, and conversions for the world's clock.

It knows a *plan*, an array of steps to call, and nothing of what they do. The plan holds the rules,
then the checks (compaction, invariants and stop conditions), then the steps that record metrics. A
tick is `open_tick`, `run_rules` and `close_tick`. Times are in the units of `clock.py`.
`world.fuel` is the number of loop turns that the running code may still take.
"""

from rulesim.kernel.intrinsics import call_step, poll, shared
from rulesim.kernel.lib.core.clock import FAR, seconds_between, time_after, whole_units
from rulesim.kernel.lib.core.state import plan, world
from rulesim.kernel.lib.random.rng import chain, fraction, standard_exponential

# With this many words in the outbox, `advance` returns so that the host can read its notes.
OUTBOX_FULL = 65536


def units_in(seconds: float) -> int:
    """Convert seconds to the world's units."""
    return whole_units(seconds, world.units_a_second)


def seconds_in(units: int) -> float:
    """Convert the world's units to seconds."""
    return float(units) / world.units_a_second


def time_in(seconds: float) -> int:
    """Return the time that is `seconds` from now."""
    return time_after(world.units, seconds, world.units_a_second)


def seconds_until(time: int) -> float:
    """Return the seconds from now until a time, or 0 if it has passed."""
    return seconds_between(world.units, time, world.units_a_second)


def timer_again(timer: int, seconds: float) -> int:
    """Return a timer set for `seconds` after it ran out, if that was in this tick; else from now.

    While a waiting event is handled, the time is exact, so the timer always counts from now.
    """
    has_just_run_out = timer <= world.units and timer > world.units - world.units_a_tick
    start = timer if has_just_run_out and not world.is_exact else world.units
    return time_after(start, seconds, world.units_a_second)


def happens(rng_key: int, rate: float) -> bool:
    """Return whether a Poisson process with this rate per second fires during the current turn."""
    expected = rate * (world.elapsed if world.elapsed > 0.0 else world.dt)
    # The first test follows from the second, and mostly spares its logarithm.
    return fraction(rng_key) < expected and standard_exponential(rng_key) < expected


def run_steps(first: int, last: int) -> None:
    """Call the plan's steps from `first` up to `last`, each with full fuel."""
    for step in range(first, last):
        world.step = step
        world.actor = -1
        world.fuel = world.max_loop_turns
        call_step(plan[step])
    world.step = -1
    world.actor = -1
    world.fuel = world.max_loop_turns


def begin_tick() -> None:
    """Begin the next tick: advance the clock, and derive the tick's RNG key."""
    poll()
    world.tick += 1
    world.units += world.units_a_tick
    world.now = seconds_in(world.units)
    world.rng_key = chain(world.seed_key, world.tick)


@shared
def open_tick() -> None:
    begin_tick()


@shared
def run_rules() -> None:
    run_steps(0, world.rules_end)


@shared
def close_tick() -> None:
    """End a tick: run the checks, and record the metrics if that is due or the run is ending."""
    run_steps(world.rules_end, world.checks_end)
    is_each = world.record_units <= world.units_a_tick
    due = is_each or world.units % world.record_units < world.units_a_tick
    if due or world.stopped or world.tick == world.last_tick:
        run_steps(world.checks_end, world.plan_end)


def tick_at(units: int) -> int:
    """Return the first tick that reaches a time."""
    return (units + world.units_a_tick - 1) // world.units_a_tick


def next_busy_tick() -> int:
    """Return the first tick in which a rule may act or a waiting event is due."""
    call_step(world.wake_handle)
    return tick_at(min(max(world.wake, 0), FAR))


def next_recorded_tick() -> int:
    """Return the next tick whose metrics are recorded, or `FAR` if the plan records nothing."""
    if world.plan_end == world.checks_end:
        return FAR
    tick = tick_at((world.units // world.record_units + 1) * world.record_units)
    return min(tick, world.last_tick) if world.last_tick > world.tick else tick


@shared
def run_until(until: int, outbox_limit: int) -> None:
    """Run up to tick `until`, or until the world stops or the outbox reaches `outbox_limit` words.

    Ticks in which no rule can act are skipped, or, if they are recorded, only closed.
    """
    busy = -1
    # The world may have been changed from outside, so the checks are due in the very next tick.
    recorded = world.tick + 1
    while world.tick < until and not world.stopped and world.outbox_size < outbox_limit:
        if world.wake_handle >= 0:
            if busy <= world.tick:
                busy = next_busy_tick()
            if recorded <= world.tick:
                recorded = next_recorded_tick()
            idle = max(min(min(busy, recorded), until) - world.tick - 1, 0)
            world.tick += idle
            world.units += idle * world.units_a_tick
        begin_tick()
        if world.tick >= busy:
            run_rules()
        close_tick()


@shared
def advance() -> None:
    """Run up to tick `world.until`. This is the host's entry point, and may return early."""
    run_until(world.until, OUTBOX_FULL)


@shared
def run_ticks(count: int) -> None:
    """Run some ticks for a test's `run` statement."""
    fuel = world.fuel
    run_until(world.tick + count, FAR)
    world.fuel = fuel


@shared
def run_one_rule(step: int) -> None:
    """Run one step of the plan as if it were due, for a test's `run rule` statement."""
    fuel = world.fuel
    world.forced_runs += 1
    world.rng_key = chain(chain(world.seed_key, world.tick), -world.forced_runs)
    world.forcing = True
    run_steps(step, step + 1)
    world.forcing = False
    world.fuel = fuel
