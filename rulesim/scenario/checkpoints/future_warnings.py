"""Warns of a future's edits that cannot take effect, and says why."""

from collections.abc import Iterator
from typing import Any

from rulesim.diagnostics import MOST_SHOWN, Code, Diagnostic
from rulesim.language.ir.nodes import GlobalRead
from rulesim.language.ir.types import holds_resources
from rulesim.language.syntax.nodes import Watch, shape, walk
from rulesim.scenario.checkpoints.future_fields import edited_fields, field_settings
from rulesim.scenario.checkpoints.future_params import (
    FileValues,
    can_undo,
    file_edits,
    is_newly_overridden,
    set_by_flags,
)
from rulesim.scenario.checkpoints.future_spawns import EARLIER_START, spawn_edits
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.scenario.settings.value_parts import parts_of
from rulesim.scenario.timed_changes import TimedChange


def ineffective_edits(past: Checkpoint, future: Scenario) -> list[Diagnostic]:
    return [
        *_hidden_defaults(past, future),
        *_hidden_by_flags(past, future),
        *_finished_changes(past, future),
        *_replaced_in_the_tick(past, future),
        *spawn_edits(past, future).warnings,
        *_unwritten_fields(past, future),
        *_edited_pools(past, future),
        *_edited_capacities(past, future),
        *_shorter_plans(past, future),
    ][:MOST_SHOWN]


def _edited_capacities(past: Checkpoint, future: Scenario) -> Iterator[Diagnostic]:
    """Yield a warning for each var whose first capacity is edited, in the rules or by a param."""
    old, edited = past.scenario.model, past.edited_in(future)
    for name, variable in future.model.vars.items():
        if holds_resources(variable.type) and name in old.vars and variable.value:
            read = {
                each.variable.name for each in walk(variable.value) if isinstance(each, GlobalRead)
            }
            before, after = (model.declarations["value", name] for model in (old, future.model))
            if read & edited.keys() or shape(before) != shape(after):
                message = (
                    f"`{name}` keeps its capacity, because this value is computed only at tick 0"
                )
                help = f"assign it in a rule, as in `{name} = {variable.value.span.brief}`"
                yield Diagnostic(Code.UNUSED, message, variable.value.span, help=help)


def _shorter_plans(past: Checkpoint, future: Scenario) -> Iterator[Diagnostic]:
    """Yield a warning if the past's players planned for an earlier end than the future has."""
    old, players = past.scenario.config, past.scenario.model.players
    if players and past.tick and future.config.game_end > old.game_end:
        message = (
            f"up to {past.description}, any player with playouts planned for an end at tick "
            f"{old.tick_at(old.game_end):,}, so an uninterrupted run may give a different result"
        )
        help = "start again, with `--set plan_until=…` for the end that you want"
        yield Diagnostic(Code.UNUSED, message, players[0].span, help=help)


def _edited_pools(past: Checkpoint, future: Scenario) -> Iterator[Diagnostic]:
    """Yield a warning for each pooled metric that did not see the past's events as it now would."""

    def definition(side: Scenario, name: str) -> object:
        declared = side.model.declarations.get(("metric", name))
        parts = isinstance(declared, Watch) and [declared.indexes, declared.value, declared.pooling]
        return shape(parts)

    if (future.config.warm_up or 0) > past.tick * future.config.dt:
        return
    for name, pool in future.model.pools.items():
        if pool.event and definition(past.scenario, name) != definition(future, name):
            message = (
                f"`{name}` is new or edited, so its new definition counts only the events after "
                f"{past.description}"
            )
            yield Diagnostic(Code.UNUSED, message, pool.routine.span, help=EARLIER_START)


def _hidden_defaults(past: Checkpoint, future: Scenario) -> Iterator[Diagnostic]:
    old, stated = past.scenario, FileValues(future).stated
    for name, param in future.model.params.items():
        if name not in stated or name not in old.model.params:
            continue
        if param.default != old.model.params[name].default or is_newly_overridden(
            old, future, name
        ):
            message = (
                f"the new default of `{name}` has no effect, because the scenario's `[params]` "
                "gives it a value"
            )
            help = f"edit it there, or use `--change {name}=…`"
            yield Diagnostic(Code.UNUSED, message, param.span, help=help)


def _hidden_by_flags(past: Checkpoint, future: Scenario) -> Iterator[Diagnostic]:
    flagged = set_by_flags(past, future)
    for name, edited in file_edits(past, future).items():
        if name in flagged and (param := future.model.param(name)):
            own = parts_of(param.type, future.value_of(name))
            if any(own[part] != value for part, value in edited.items()):
                message = f"the edit to `{name}` has no effect, because a flag gives it a value"
                yield Diagnostic(Code.UNUSED, message, param.span)


def _finished_changes(past: Checkpoint, future: Scenario) -> Iterator[Diagnostic]:
    """Yield a warning for each edit to a timed change that comes before the checkpoint."""

    def by_part(side: Scenario) -> dict[tuple[int, str, str], tuple[Any, TimedChange]]:
        return {
            (tick, each.label, part): (value, each)
            for each in side.changes
            if past.has_finished(tick := side.config.tick_at(each.at)) and not each.follows
            for part, value in each.parts.items()
        }

    olds, news, late = by_part(past.scenario), by_part(future), {}
    for key in olds | news:
        (tick, label, _), (_, change) = key, news.get(key) or olds[key]
        if key in olds and key in news and olds[key][0] == news[key][0]:
            continue
        is_undone = not change.entity and can_undo(past, change.name)
        if tick < past.tick or not (key in news or is_undone):
            late[tick, label] = change.span
    for (tick, label), span in late.items():
        message = (
            f"the edit to the change of `{label}` at tick {tick:,} has no effect, because the run "
            f"continues from {past.description}"
        )
        yield Diagnostic(Code.UNUSED, message, span, help=EARLIER_START)


def _replaced_in_the_tick(past: Checkpoint, future: Scenario) -> Iterator[Diagnostic]:
    if not (later := past.changes_after_edits(future)):
        return
    edited = {*past.edited_in(future), *(each.name for each in field_settings(past, future))}
    earlier = past.changes_after_edits(past.scenario)
    for change in later:
        if change.label in edited and change in earlier:
            message = f"this change replaces the edit to `{change.label}` within the same tick"
            help = "give `--at` the time of this change, or a later one"
            yield Diagnostic(Code.UNUSED, message, change.span, help=help)


def _unwritten_fields(past: Checkpoint, future: Scenario) -> Iterator[Diagnostic]:
    for owner, (old, new) in spawn_edits(past, future).amended.items():
        for name, parts in edited_fields(old, new, future).items():
            if not parts:
                is_end = new.spawning.kind.fields[name].is_end
                cause = (
                    "a link's ends cannot change" if is_end else "defaults apply only at spawning"
                )
                message = (
                    f"the edit to `{owner}.{name}` has no effect, because `{owner}` has already "
                    f"been spawned, and {cause}"
                )
                yield Diagnostic(Code.UNUSED, message, new.span, help=EARLIER_START)
