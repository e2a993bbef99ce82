"""Refuses a scenario that cannot continue from its checkpoint.

Such a scenario is a *future* of the checkpoint. It may have other rules and params, but the saved
state must still fit it. `future_warnings.py` covers the edits that are allowed but have no effect.
"""

import math
from contextlib import suppress
from typing import Any

from rulesim.diagnostics import MOST_SHOWN, Code, Diagnostic, InputError
from rulesim.language.dates import date_text
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.types import Record
from rulesim.scenario.checkpoints.field_values import rules_may_write, saved_number
from rulesim.scenario.checkpoints.future_spawns import spawn_edits
from rulesim.scenario.checkpoints.world_header import VARS, WorldFile, path_of
from rulesim.scenario.current_values import current_value
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.scenario.settings.paths import SettingPath
from rulesim.scenario.space import space_size


def check_future(checkpoint: Checkpoint, future: Scenario) -> None:
    """Raise if a future changes what must stay the same, ends too soon, or moves a spawn."""
    _check_types(checkpoint.types, future.model)
    tick, old, new = checkpoint.tick, checkpoint.scenario.config, future.config
    for what, was, now in (
        ("`dt`", f"{float(old.dt):.12g}s", f"{float(new.dt):.12g}s"),
        ("`start`", *(date_text(each.start) if each.start else "not given" for each in (old, new))),
        ("`precision`", old.precision, new.precision),
        ("the size of the space", _size_text(checkpoint.scenario), _size_text(future)),
    ):
        if was != now:
            message = (
                f"{what} was {was} up to tick {tick:,}, and cannot be changed to {now} "
                "during the run"
            )
            raise InputError(Diagnostic(Code.SETTING, message))
    if new.last_tick < tick:
        message = (
            f"the run would end at tick {new.last_tick:,}, but it continues from tick {tick:,}"
        )
        help = "`--ticks` and `--duration` count from tick 0"
        raise InputError(Diagnostic(Code.SETTING, message, help=help))
    if refusals := spawn_edits(checkpoint, future).refusals:
        raise InputError(*refusals[:MOST_SHOWN])
    _check_drawn_fields(checkpoint, future)


def _check_drawn_fields(checkpoint: Checkpoint, future: Scenario) -> None:
    """Raise if the draws would overwrite a field that has changed in a saved world.

    A drawn field is the value that an entity is spawned with. What the saved run did to it cannot
    be repeated from another starting value.
    """
    world, file, saved = checkpoint.world, future.draws_file, checkpoint.scenario
    if not (world and file and future.draws):
        return
    for name in future.draws.columns:
        path = saved.field_path(name)
        is_born = path and path.entity and checkpoint.is_born(path.entity)
        if path and is_born and _may_have_changed(checkpoint, world, path):
            message = (
                f"`{name}` cannot be drawn, because that would discard the changes that the saved "
                "run has made to it"
            )
            help = "remove this column, or run the scenario with these draws from tick 0"
            span = file.table.heading_place(file.paths[name][1])
            raise InputError(Diagnostic(Code.SETTING, message, span, help=help))


def _may_have_changed(checkpoint: Checkpoint, world: WorldFile, path: SettingPath) -> bool:
    """Return whether a saved field may differ from the value that its entity was spawned with."""
    saved = checkpoint.scenario
    if path.is_number and not types.is_packed(path.base_type):
        with suppress(ValueError):
            now, at_birth = saved_number(world, path), current_value(saved, path)
            # A field in single precision is rounded when it is stored.
            tolerance = 1e-7 if saved.config.precision == "single" else 0
            return not math.isclose(now, at_birth, rel_tol=tolerance)
    return checkpoint.has_timed_change(path) or rules_may_write(saved.model, path)


def _size_text(scenario: Scenario) -> str:
    width, height = space_size(scenario.model, scenario.config.param_values)
    return f"{width:g} by {height:g}"


def _check_types(saved: dict[str, dict[str, str]], model: CheckedModel) -> None:
    """Raise for each field or var whose type is not the one that it was saved with."""
    records: list[Record] = [*model.kinds, *model.behaviors, *model.events]
    declared: dict[str, dict[str, Any]] = {path_of(each): each.fields for each in records}
    errors = [
        Diagnostic(
            Code.MISMATCH,
            f"`{name}` is {types.described(each.type)} now, but the saved world has it as `{was}`",
            each.span,
            help="rename it, so that it starts from its default",
        )
        for path, fields in (declared | {VARS: model.vars}).items()
        for name, each in fields.items()
        if (was := saved.get(path, {}).get(name, str(each.type))) != str(each.type)
    ]
    if errors:
        raise InputError(*errors)
