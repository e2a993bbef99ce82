"""Refuses a scenario that cannot continue from its checkpoint.

Such a scenario is a *future* of the checkpoint. It may have other rules and params, but the saved
state must still fit it. `future_warnings.py` covers the edits that are allowed but have no effect.
"""

from typing import Any

from rulesim.diagnostics import MOST_SHOWN, Code, Diagnostic, InputError
from rulesim.language.dates import date_text
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.types import Record
from rulesim.scenario.checkpoints.future_spawns import spawn_edits
from rulesim.scenario.checkpoints.world_header import VARS, path_of
from rulesim.scenario.scenario import Checkpoint, Scenario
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
            message = f"{what} was {was} up to tick {tick:,}, and cannot become {now}"
            raise InputError(Diagnostic(Code.SETTING, message))
    if new.last_tick < tick:
        message = f"the run would end at tick {new.last_tick:,}, and it starts at {tick:,}"
        help = "`--ticks` and `--duration` count from tick 0"
        raise InputError(Diagnostic(Code.SETTING, message, help=help))
    if refusals := spawn_edits(checkpoint, future).refusals:
        raise InputError(*refusals[:MOST_SHOWN])


def _size_text(scenario: Scenario) -> str:
    width, height = space_size(scenario.model, scenario.config.param_values)
    return f"{width:g} by {height:g}"


def _check_types(saved: dict[str, dict[str, str]], model: CheckedModel) -> None:
    """Raise for each field or var whose type is not the one that it was saved with."""
    records: list[Record] = [*model.kinds, *model.behaviors, *model.events]
    declared: dict[str, dict[str, Any]] = {path_of(each): each.fields for each in records}
    mistakes = [
        Diagnostic(
            Code.MISMATCH,
            f"`{name}` is {types.described(each.type)} now, and the saved world has it as `{was}`",
            each.span,
            help="give it another name, so that it starts from its default",
        )
        for path, fields in (declared | {VARS: model.vars}).items()
        for name, each in fields.items()
        if (was := saved.get(path, {}).get(name, str(each.type))) != str(each.type)
    ]
    if mistakes:
        raise InputError(*mistakes)
