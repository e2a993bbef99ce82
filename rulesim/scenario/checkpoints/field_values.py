"""Tells what is known, without running, of a named entity's field at a checkpoint.

A checkpoint is a saved world, or a scenario's run up to the time of `--at`. A saved world has the
value in its arrays. With `--at`, the value is known only if nothing can have changed it.
"""

from typing import Any

from rulesim.diagnostics import InputError
from rulesim.files.archives import Damaged
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel
from rulesim.language.syntax.nodes import children, walk
from rulesim.scenario.checkpoints.future_fields import edited_fields, set_fields
from rulesim.scenario.checkpoints.future_spawns import spawn_edits
from rulesim.scenario.checkpoints.world_header import WorldFile, part_name, path_of
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.scenario.settings.paths import SettingPath
from rulesim.scenario.settings.value_parts import WHOLE

MAY_HAVE_CHANGED = "the run may have changed it by then, so its value is not known; set it with `=`"


def is_set_anew(checkpoint: Checkpoint, future: Scenario, path: SettingPath) -> bool:
    """Return whether the scenario that follows a checkpoint itself gives this field a value."""
    assert path.entity
    set_parts = {
        each.part
        for each in set_fields(checkpoint, future)
        if (each.entity, each.base) == (path.entity, path.base)
    }
    if set_parts:
        return path.part in set_parts or WHOLE in set_parts
    rows = spawn_edits(checkpoint, future).amended.get(path.entity)
    return bool(rows and edited_fields(*rows, future).get(path.base))


def rules_may_write(model: CheckedModel, path: SettingPath) -> bool:
    """Return whether a run could change a field: it is a timer, or code assigns to its name."""
    if types.required(path.type) is types.TIMER:
        return True
    routines = [*model.rules, *model.hooks, *model.setups, *model.functions.values()]
    nodes = (node for each in routines for root in children(each) for node in walk(root))
    targets = (t.root_of(node.target) for node in nodes if isinstance(node, t.Assign | t.Pop))
    return any(isinstance(each, t.FieldRead) and each.field.name == path.base for each in targets)


def saved_number(world: WorldFile, path: SettingPath) -> Any:
    """Return the int or float that a saved entity's field holds, or else raise `ValueError`."""
    assert path.entity
    header, table = world.header, path_of(path.named_entities[path.entity])
    saved_type = header.tables[table].fields.get(path.base, "") if table in header.tables else ""
    holds_numbers = saved_type.partition("[")[0] in ("int", "float", "vec")
    if not holds_numbers or path.entity not in header.names:
        raise ValueError(MAY_HAVE_CHANGED)
    column = part_name(path.base, path.part) if path.part else path.base
    try:
        with world.archive.arrays(2**62) as fetch:
            ids, is_alive = fetch(f"{table}/id"), fetch(f"{table}/alive")
            is_entity = is_alive & (ids == header.names[path.entity])
            if not is_entity.any():
                raise ValueError(f"`{path.entity}` has been destroyed by then")
            return fetch(f"{table}/fields/{column}")[is_entity][0].item()
    except Damaged as error:
        raise InputError(world.damaged(error)) from None
