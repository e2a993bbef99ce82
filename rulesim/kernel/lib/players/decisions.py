"""Runs a step in which players choose, and plays out the rest of the run for their decisions.

A *step* is a setup, a rule, or the delivery of events. A playout must continue from the middle of
one, and a kernel cannot be copied while it runs. So a *checkpoint* of the world is saved before the
step. A decision that needs a search *suspends* the step, by failing. Each playout then restores the
checkpoint and *replays* the step, with the same draws and the choices made so far, up to that
decision: its *root*. At last the real step is replayed too, and continues with the search's choice.

`root.py` shares the playouts among the root's options, and `tree.py` makes the later decisions.
`compiler/entrypoints/players.py` writes the kernels that are `given`.
"""

from rulesim.kernel.intrinsics import (
    SCRATCH,
    Derived,
    Scratch,
    completes,
    fail,
    given,
    hot,
    include,
    ints,
    reserve,
    shared,
)
from rulesim.kernel.lib.core.clock import FAR, LAST_TIME
from rulesim.kernel.lib.core.scheduler import begin_tick, tick_at
from rulesim.kernel.lib.core.sorting import sort_records
from rulesim.kernel.lib.core.state import stack, world
from rulesim.kernel.lib.players import root, tree
from rulesim.kernel.lib.random.rng import chain

# The steps are numbered: the setups, the rules, and last the delivery of the events that the host
# has sent.
SETUPS: int = given()
RULES_END: int = given()
# These run the steps from one number up to another; and all the rules.
run_game_steps = given()
run_game_rules = given()
# These check `stop when`; remove dead rows and unused lists; and set `world.wake`.
check_stops = given()
tidy_up = given()
find_wake = given()
save_checkpoint = given()
restore_checkpoint = given()
# This frees the unused lists, so that each playout has less to restore.
collect_lists = given()
# This evaluates a player's `wants`.
wants_of = given()

# The site at which a step fails when it is suspended.
SUSPENDED = 1
# A playout tidies up once it has done this much work since the last time.
WORK_TO_TIDY = 4000
# A step's searches cost the square of their number, so each counts as this many turns of a loop.
# However low the limit on those is, one turn of an entity may have about this many searches.
SEARCH_TURNS = 20_000
LEAST_SEARCHES = 1000


class Own:
    """The scalars of the decisions. A checkpoint leaves them alone."""

    # Whether a `choose` may be anything but its habit, and whether a step can be suspended.
    is_deciding: Scratch[bool]
    has_checkpoint: Scratch[bool]
    # Whether the world is a playout's; and whether that is past its root, but within the tree.
    is_in_playout: Derived[bool]
    is_in_tree: Scratch[bool]
    # Whether logs, metrics and traces are held back, as they are in a playout or a replay.
    is_muted: Derived[bool]
    # It is mixed into every draw, and is 0 until a playout's root.
    salt: Derived[int]
    # Whether the last decision was a playout's root or began a lesson, so that its player guesses.
    must_guess: Scratch[bool]
    # A hash of the locals of the calls that are in progress, which a player in the tree sees.
    outer_locals: Scratch[int]
    # How many choices are in `chosen_ranks`, and how many of them this replay has made.
    choices_size: Scratch[int]
    choices_made: Scratch[int]

    # Of the decision that is being searched: its player, as a tagged reference or -1; its RNG key;
    # its tick; and the site at which a playout that is too long fails.
    root_player: Scratch[int]
    root_key: Scratch[int]
    root_tick: Scratch[int]
    root_site: Scratch[int]
    # How many options and playouts it has, and the index of its habit's option.
    root_options: Scratch[int]
    root_budget: Scratch[int]
    root_habit: Scratch[int]
    # Whether the habit ranks or weighs the options, and does not just take any.
    root_is_ranked: Scratch[bool]
    # The tick and the time with which its playouts end.
    playout_last_tick: Scratch[int]
    playout_end_time: Scratch[int]
    # The option that this playout takes at the root, and its salt from there on.
    playout_option: Scratch[int]
    playout_salt: Scratch[int]


own = Own()
# The index of the option that each search in this step has chosen.
chosen_ranks = ints(SCRATCH)
include(tree, wants_of=wants_of, root_player=own.root_player)
include(root, SHRINK=tree.SHRINK, confidence=tree.confidence)


def distinct_options(start: int, end: int, width: int) -> int:
    """Sort the options on the stack, drop those that repeat, and return how many are left.

    An option is a record of `width` words, of which the first identifies it.
    """
    sort_records(start, (end - start) // width, width, 1)
    kept = start
    for at in range(start, end, width):
        if at == start or stack[at] != stack[kept - width]:
            for word in range(width):
                stack[kept + word] = stack[at + word]
            kept += width
    return (kept - start) // width


def rank_of_option(start: int, count: int, width: int, identity: int) -> int:
    """Return the index of the option that has this identity, or else -1."""
    found = -1
    for rank in range(count):
        found = rank if stack[start + rank * width] == identity else found
    return found


def suspend(
    player: int,
    options: int,
    habit: int,
    is_ranked: bool,
    playouts: int,
    horizon: int,
    rng_key: int,
    site: int,
) -> None:
    """Record the current decision for a search, and leave the step. `horizon` is a time."""
    own.root_player, own.root_key, own.root_site = player, rng_key, site
    own.root_options, own.root_habit, own.root_budget = options, habit, playouts
    own.root_is_ranked, own.root_tick = is_ranked, world.tick
    last_tick, end_time = world.game_last_tick, world.game_end_time
    if world.tick > last_tick:
        # A test has no end, and Python may step a world beyond its own.
        last_tick, end_time = LAST_TIME // world.units_a_tick, FAR
    if horizon < end_time:
        last_tick, end_time = max(tick_at(horizon), world.tick), horizon
    own.playout_last_tick = min(last_tick, LAST_TIME // world.units_a_tick)
    own.playout_end_time = end_time
    fail(SUSPENDED)


def search_turns() -> int:
    """Return how many turns of a loop a searched decision counts as."""
    return min(SEARCH_TURNS, world.max_loop_turns // LEAST_SEARCHES)


def replayed_choice() -> int:
    """Return the index of the option to take at a decision in a replay, or at a playout's root."""
    world.fuel -= search_turns()
    own.must_guess = own.choices_made == own.choices_size
    if own.must_guess:
        own.salt, own.is_in_tree = own.playout_salt, True
        return own.playout_option
    own.choices_made += 1
    own.is_muted = own.is_in_playout or own.choices_made < own.choices_size
    return chosen_ranks[own.choices_made - 1]


def choice_in_tree(player: int, view: int, has_secrets: bool, options: int) -> int:
    """Return the index of the option to take in the tree, or -1 at a new node."""
    rank = tree.descend(player, view, has_secrets, options, own.salt)
    own.must_guess = tree.has_just_become_lesson()
    if own.must_guess:
        # The next playout has the same salt, and the rival must not learn its random numbers.
        own.salt = chain(own.salt, 1) | 1
    return rank


def leave_tree(habit: int) -> None:
    """Take the habit's option at a new node. From here on, all play by habit."""
    tree.take_first_edge(habit)
    own.is_in_tree, own.is_deciding = False, False


def replay_from_checkpoint() -> None:
    """Put the world back to the start of the step."""
    restore_checkpoint()
    own.choices_made, own.salt, own.outer_locals = 0, 0, 0
    own.is_deciding, own.is_in_tree, own.is_muted = True, False, True


def skip_idle_ticks() -> bool:
    """Move the clock over the ticks in which nothing can happen, and return whether it moved."""
    find_wake()
    busy = min(tick_at(min(max(world.wake, 0), FAR)), world.last_tick)
    idle = max(busy - world.tick - 1, 0)
    world.tick += idle
    world.units += idle * world.units_a_tick
    return idle > 0


def play_ticks() -> None:
    """End a playout's first tick, and run the others."""
    ticks, busy_ticks, next_check = 0, 0, 1
    world.work_seen = world.work
    while True:
        check_stops()
        if world.stopped or world.tick >= world.last_tick:
            return
        if ticks == world.max_playout_ticks:
            fail(own.root_site, ticks)
        if world.work > world.work_seen + WORK_TO_TIDY:
            tidy_up()
        if ticks >= next_check:
            # In most games no tick is idle, so each check that finds none delays the next check.
            busy_ticks = 0 if skip_idle_ticks() else min(4 * busy_ticks + 1, 64)
            next_check = ticks + busy_ticks
        ticks += 1
        begin_tick()
        run_game_rules()


@hot
def play_out(step: int, option: int, salt: int) -> None:
    """Play the run to its end with this option at the root, and record the outcome."""
    replay_from_checkpoint()
    own.playout_option, own.playout_salt = option, salt
    world.last_tick, world.end_time = own.playout_last_tick, own.playout_end_time
    tree.begin_playout(option)
    run_game_steps(step, step + 1)
    world.forcing = False
    run_game_steps(step + 1, SETUPS if step < SETUPS else RULES_END)
    play_ticks()
    value = wants_of(own.root_player)
    weight = tree.back_up(value)
    if not tree.is_lesson():
        root.record(option, value, weight)


def best_option(step: int) -> int:
    """Run the playouts of the suspended decision, and return the index of the best option."""
    own.is_in_playout = True
    tree.clear(own.root_budget)
    root.begin(own.root_options, own.root_habit, own.root_is_ranked, own.root_budget, own.root_key)
    while not root.has_ended(own.root_budget):
        option = root.next_option()
        # Each option's nth playout has the same salt, so that options differ less by chance (common
        # random numbers).
        salt = chain(own.root_key, root.playouts[option]) | 1
        play_out(step, option, salt)
    own.is_in_playout = False
    return root.best()


@shared
def run_with_players(step: int) -> None:
    """Run a step, and search at each decision whose player has playouts."""
    was_deciding = own.is_deciding
    save_checkpoint()
    own.choices_size, own.choices_made = 0, 0
    own.is_deciding, own.has_checkpoint = True, True
    while not completes(SUSPENDED, run_game_steps, step, step + 1):
        if own.choices_size == 0:
            restore_checkpoint()
            collect_lists()
            save_checkpoint()
        choice = best_option(step)
        reserve(chosen_ranks, own.choices_size + 1)
        chosen_ranks[own.choices_size] = choice
        own.choices_size += 1
        replay_from_checkpoint()
    own.is_deciding, own.has_checkpoint = was_deciding, False


@shared
def abandon_search() -> None:
    """Put a world whose search has failed, or was interrupted, back to the start of its step."""
    replay_from_checkpoint()
    own.is_in_playout, own.is_muted = False, False
    own.is_deciding, own.has_checkpoint = False, False
