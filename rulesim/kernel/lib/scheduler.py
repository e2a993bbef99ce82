"""The phase scheduler. It knows a plan of steps to call, and nothing of what they do."""

from rulesim.kernel.intrinsics import call_step, floor, poll, shared
from rulesim.kernel.lib.rng import chain
from rulesim.kernel.lib.state import plan, world

# With this many words of notes waiting, `advance` returns so that they can be read.
OUTBOX_FULL = 65536
# Beyond any run, and small enough that two such durations still add up.
FOREVER = 2000000000000000000


def units_in(seconds: float) -> int:
    """A duration in whole units. Rounding up would make 1/7 s, seven times, a tick late."""
    if not seconds > 0.0:
        return 0
    return max(1, int(floor(min(seconds * world.units_a_second + 0.01, float(FOREVER)))))


def seconds_in(units: int) -> float:
    return float(units) / world.units_a_second


def run_steps(first: int, last: int) -> None:
    for step in range(first, last):
        world.step = step
        world.actor = -1
        world.fuel = world.max_loop_turns
        call_step(plan[step])
    world.step = -1
    world.actor = -1
    world.fuel = world.max_loop_turns


@shared
def open_tick() -> None:
    poll()
    world.tick += 1
    world.units += world.units_a_tick
    world.now = seconds_in(world.units)
    world.rng_key = chain(world.seed_key, world.tick)


@shared
def run_rules() -> None:
    run_steps(0, world.rules_end)


@shared
def close_tick() -> None:
    run_steps(world.rules_end, world.checks_end)
    due = world.units % world.record_units < world.units_a_tick
    if due or world.stopped or world.tick == world.last_tick:
        run_steps(world.checks_end, world.plan_end)


@shared
def advance() -> None:
    while world.tick < world.until and not world.stopped and world.outbox_size < OUTBOX_FULL:
        open_tick()
        run_rules()
        close_tick()


@shared
def run_ticks(count: int) -> None:
    """A test's `run`."""
    fuel = world.fuel
    for _ in range(count):
        open_tick()
        run_rules()
        close_tick()
    world.fuel = fuel


@shared
def run_one_rule(step: int) -> None:
    """A test's `run rule`."""
    fuel = world.fuel
    world.forced_runs += 1
    world.rng_key = chain(chain(world.seed_key, world.tick), -world.forced_runs)
    world.forcing = True
    run_steps(step, step + 1)
    world.forcing = False
    world.fuel = fuel
