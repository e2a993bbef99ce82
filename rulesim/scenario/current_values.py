"""Tells what value a setting's path has before a run, where that can be known without running.

`+=`, `-=`, `*=` and `±` start from this value. A param or a cell always has one. A field may not,
since its default can be random and the rules can change it. The functions then raise `ValueError`.
"""

from contextlib import suppress
from fractions import Fraction
from operator import attrgetter
from typing import Any

from rulesim.diagnostics import InputError
from rulesim.language.ir.const_eval import evaluate
from rulesim.language.ir.parts import zero_value
from rulesim.scenario.checkpoints.field_values import (
    MAY_HAVE_CHANGED,
    is_set_anew,
    rules_may_write,
    saved_number,
)
from rulesim.scenario.checkpoints.world_header import path_of
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.scenario.settings.paths import Scope, SettingPath, is_within
from rulesim.scenario.settings.value_parts import WHOLE


def current_value(scenario: Scenario, path: SettingPath) -> Any:
    """Return the value at the start of a run: at tick 0, or at the checkpoint that it follows."""
    match path.scope:
        case Scope.RUN:
            return _run_setting(scenario, path.base)
        case Scope.FIELD:
            return _field_value(scenario, path)
    return path.part_of(scenario.config.param_values.get(path.base, path.default))


def is_drawn(scenario: Scenario, path: SettingPath) -> bool:
    """Return whether each seed draws a path's value. `current_value` is then that of seed 1."""
    drawn = [*scenario.draws.columns, *scenario.carried_draws] if scenario.draws else ()
    return any(is_within(path.name, name) or is_within(name, path.name) for name in drawn)


def value_before_change(scenario: Scenario, path: SettingPath, at: Fraction) -> Any:
    """Return the value that a `[[change]]` at this time finds.

    `scenario.changes` must hold the changes that come before that one, and no others.
    """
    if path.entity and rules_may_write(scenario.model, path):
        raise ValueError(MAY_HAVE_CHANGED)
    tick_at = scenario.config.tick_at
    origin, origin_path = _last_known_start(scenario, path, tick_at(at))
    value, checkpoint = current_value(origin, origin_path), origin.request.past
    for change in scenario.changes:
        is_included = checkpoint and tick_at(change.at) <= checkpoint.tick
        if is_included or (change.entity, change.name) != (path.entity, path.base):
            continue
        if path.part in change.parts:
            value = change.parts[path.part]
        elif WHOLE in change.parts:
            value = path.part_of(change.parts[WHOLE])
    return value


def _last_known_start(
    scenario: Scenario, path: SettingPath, tick: int
) -> tuple[Scenario, SettingPath]:
    """Return the scenario from whose start to follow a value up to a tick, and its path there.

    That is this scenario, or one that led to its checkpoint: the tick may lie before the
    checkpoint, or the checkpoint may come from `--at`, which records no fields until it has run.
    """
    if checkpoint := scenario.request.past:
        is_unrecorded = not checkpoint.world and _is_carried_over(checkpoint, scenario, path)
        if tick <= checkpoint.tick or is_unrecorded:
            # The earlier rules need not have this path.
            with suppress(InputError):
                earlier = checkpoint.scenario
                return _last_known_start(earlier, earlier.paths.one(path.name), tick)
    return scenario, path


def _run_setting(scenario: Scenario, name: str) -> Any:
    config = scenario.config
    implied = {
        "ticks": config.last_tick,
        "duration": config.end,
        "record_every": config.record_every or config.dt,
        "warm_up": config.warm_up or 0,
        "plan_until": config.game_end,
    }
    return implied[name] if name in implied else attrgetter(name)(config)


def _is_carried_over(checkpoint: Checkpoint, scenario: Scenario, path: SettingPath) -> bool:
    """Return whether a path is a field that keeps the value that it has at the checkpoint."""
    if not (path.entity and checkpoint.is_born(path.entity)):
        return False
    saved_fields = checkpoint.types.get(path_of(scenario.spawns.named[path.entity]), {})
    return path.base in saved_fields and not is_set_anew(checkpoint, scenario, path)


def _field_value(scenario: Scenario, path: SettingPath) -> Any:
    checkpoint = scenario.request.past
    if not (checkpoint and _is_carried_over(checkpoint, scenario, path)):
        return path.part_of(_value_at_birth(scenario, path))
    if checkpoint.world:
        return saved_number(checkpoint.world, path)
    earlier = checkpoint.scenario
    if checkpoint.has_timed_change(path) or rules_may_write(earlier.model, path):
        raise ValueError(MAY_HAVE_CHANGED)
    return current_value(earlier, path)


def _value_at_birth(scenario: Scenario, path: SettingPath) -> Any:
    """Return the whole value that a named entity's spawn gives a field, or else its default."""
    rows = next(each for each in scenario.spawns if path.entity in each.names)
    given, field = rows.given(rows.names.index(path.entity)), rows.kind.fields[path.base]
    if path.base in given:
        return given[path.base]
    if not field.default:
        return zero_value(field.type)
    try:
        return evaluate(field.default, scenario.config.param_values)
    except InputError:
        raise ValueError("its value is not known before the run; set it with `=`") from None
