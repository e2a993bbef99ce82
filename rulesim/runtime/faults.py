"""Turns a kernel's failure into a diagnostic with the rule, line, entity, tick and seed."""

from rulesim.compiler.entrypoints.due_events import DUE_EVENTS
from rulesim.compiler.lower import event_queue
from rulesim.compiler.lower.builder import ENGINE
from rulesim.diagnostics import Code, Diagnostic, InvariantError, RunError
from rulesim.kernel.intrinsics import Fault
from rulesim.language.ir.nodes import Routine
from rulesim.language.ir.parts import assemble
from rulesim.runtime.state import State, reported_value
from rulesim.runtime.values import text_of

_CODES = {
    "fault": Code.FAULT,
    "invariant": Code.INVARIANT,
    "limit": Code.LIMIT,
    "chain": Code.LIMIT,
}
_LINKS_SHOWN = 6


def _circumstances(state: State, routine: Routine, step: Routine, seed: int) -> str:
    """Return where and when a failure happened: `in fn hit, during rule fire, for Tower 3, …`."""
    parts = [f"in {routine.title}"] if routine is not ENGINE else []
    if step not in (routine, ENGINE, DUE_EVENTS):
        parts.append(f"during {step.title}")
    if actor := state.row_at(state.world.actor):
        parts.append(f"for {state.entity(actor)}")
    return ", ".join([*parts, f"at tick {state.world.tick}", f"seed {seed}"])


def _in_a_playout(state: State) -> list[str]:
    """Return a note that names the decision, if the failure happened in a playout."""
    world = state.world
    if not (state.program.model.players and world.is_in_playout):
        return []
    player, place = state.row_at(world.root_player), state.program.sites[world.root_site].span.place
    who = state.entity(player) if player else "the player"
    return [
        f"this happened in a playout, while {who} was looking ahead from {place} at tick "
        f"{world.root_tick}"
    ]


def explain_fault(fault: Fault, state: State, step: Routine, seed: int) -> RunError:
    """Return the error for a kernel's failed check. `step` is the rule that was running.

    The fault's arguments are the number of the check's site, and then the words of the values to
    show.
    """
    site, words = state.program.sites[fault.args[0]], iter(fault.args[1:])
    values = [
        assemble(type, lambda leaf: reported_value(site, leaf, next(words))) for type in site.types
    ]
    message = site.detail(*map(text_of, values)) if callable(site.detail) else site.detail
    notes = [_circumstances(state, site.routine, step, seed), *_in_a_playout(state)]
    if site.what == "chain":
        notes += _chain(state)
    diagnostic = Diagnostic(_CODES[site.what], message, site.span, notes=notes, help=site.help)
    return (InvariantError if site.what == "invariant" else RunError)(diagnostic)


def explain_shortage(state: State, step: Routine, seed: int) -> RunError:
    """Return the error for a run that has reached its memory limit."""
    return RunError(
        Diagnostic(
            Code.LIMIT,
            f"this run needs more memory than its limit of {state.memory.most_bytes >> 20:,} MB",
            step.span if step not in (ENGINE, DUE_EVENTS) else None,
            notes=[_circumstances(state, step, step, seed), *_in_a_playout(state)],
            help="make fewer entities or shorter lists, record less often, or raise `memory_mb` "
            "under `[limits]`",
        )
    )


def _chain(state: State) -> list[str]:
    """Return a line for the first and last events of the chain that led to the current one."""
    queue, at, links = state.arrays["queue"], state.world.cause, []
    while at >= 0:
        links += [at] if queue[at + event_queue.NUMBER] != event_queue.GRANT else []
        at = int(queue[at + event_queue.CAUSE])
    links.reverse()

    def line(rank: int) -> str:
        site = state.program.sites[int(queue[links[rank] + event_queue.SITE])]
        target = state.row_at(int(queue[links[rank] + event_queue.TARGET]))
        receiver = state.entity(target) if target else "the world"
        return (
            f"{rank + 1:,}. {site.routine.title} sent {site.detail} to {receiver} "
            f"({site.span.place})"
        )

    if len(links) <= _LINKS_SHOWN:
        return [line(rank) for rank in range(len(links))]
    return [*map(line, range(_LINKS_SHOWN - 2)), "…", line(len(links) - 2), line(len(links) - 1)]
