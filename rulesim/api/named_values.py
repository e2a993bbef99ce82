"""Reads and writes the values of a running world by name, for `world[name]`.

A name is that of a var, or any that `--set` takes (see `scenario/settings/paths.py`): a param, a
table's cell, a field of an entity that the scenario names, or a part of one of those. A `*` within
a name is a wildcard, as in `Card.*.cost`. For writing, a name may also end with an operator: `+`,
`-` or `*`, as in `world["gold*"] = 2`.

Each name resolves to `SettingPath`s. A path may be for one part, such as `pos.x`, of a *whole*
value, such as `pos`. Only whole values are read from the world, or written to it.
"""

import re
from typing import Any

from rulesim.api.checks import lookup
from rulesim.api.driver import Driver
from rulesim.diagnostics import misuse
from rulesim.language.ir.nodes import Global
from rulesim.runtime.state import Row
from rulesim.runtime.values import EntityId
from rulesim.scenario.settings.operators import apply_operator, check_takes_operator
from rulesim.scenario.settings.paths import WILDCARD, Scope, SettingPath
from rulesim.scenario.settings.setting import Setting

# Where a whole value is stored: its entity's row and its field, or else None and its own name.
_Place = tuple[Row | None, str]


def read_named(driver: Driver, name: str) -> Any:
    """Return the value with this name. A name with a `*` gives a dict of all that it matches."""
    if name in driver.variables:
        return driver.state.variable(name)
    values = {
        path.name: path.part_of(_read_whole(driver, place))
        for path, place in _resolve(driver, name)
    }
    has_wildcard = WILDCARD in re.split(r"[.\[\]]", name)
    return values if has_wildcard else values.popitem()[1]


def write_named(driver: Driver, key: str, value: Any) -> None:
    """Give a value to all that a key names. If any of that is refused, nothing is written."""
    setting = Setting.parse(key, value) if isinstance(key, str) else Setting(key, value)
    wholes: dict[_Place, Any] = {}
    for path, place in _resolve(driver, setting.name):
        if not path.entity and (cause := driver.model.why_fixed(path.base)):
            raise misuse(f"`{path.base}` {cause}, so it cannot change during a run")
        old = wholes[place] if place in wholes else _read_whole(driver, place)
        wholes[place] = _changed(path, old, setting)
    # One name matches either only fields, or none. The driver checks the types and ranges.
    if fields := [(row, name, new) for (row, name), new in wholes.items() if row]:
        driver.set_fields(fields)
    else:
        driver.set_variables({_variable(driver, name): new for (_, name), new in wholes.items()})


def _changed(path: SettingPath, whole: Any, setting: Setting) -> Any:
    """Return a whole value once a setting is applied to one path within it."""
    try:
        new = setting.value
        if setting.operator:
            check_takes_operator(path, setting.operator)
            new = apply_operator(path, path.part_of(whole), setting.operator, new)
        return path.put_in(whole, new)
    except ValueError as error:
        raise misuse(f"`{path.name}`: {error}") from None


def _resolve(driver: Driver, name: str) -> list[tuple[SettingPath, _Place]]:
    """Return the paths that a name matches, each with its place. Raise `InputError` if none."""
    resolver = driver.simulation.scenario.paths
    if variable := driver.variables.get(name):
        # No setting can name a var, but its path works as a param's does.
        return [(SettingPath(Scope.PARAM, name, variable.type), (None, name))]
    scope = resolver.scope_of(str(name))
    if scope is Scope.RUN:
        raise misuse(f"`{name}` is fixed for the whole run; use the model's `config` or `set`")
    if scope is not Scope.FIELD:
        return [(path, (None, path.base)) for path in resolver.resolve(name)]
    if "." not in str(name):
        # This raises an error whose suggestions include the vars, which the resolver's do not.
        lookup(name, driver.variables, "var or param")
    return _of_living_entities(driver, name, resolver.resolve(str(name)))


def _of_living_entities(
    driver: Driver, name: str, paths: list[SettingPath]
) -> list[tuple[SettingPath, _Place]]:
    """Return those paths of fields whose entities exist now, each with its place."""
    ids = {entity: id for id, entity in driver.state.names.items()}
    found: list[tuple[SettingPath, _Place]] = []
    for path in paths:
        if path.entity and path.entity in ids:
            kind = path.named_entities[path.entity]
            if row := driver.state.find(EntityId(kind.name, ids[path.entity])):
                found.append((path, (row, path.base)))
    if not found and not name.startswith(f"{WILDCARD}."):
        raise misuse(f"the entity {paths[0].entity} does not exist at this time")
    return found


def _read_whole(driver: Driver, place: _Place) -> Any:
    row, name = place
    return driver.state.field(row, name) if row else driver.state.variable(name)


def _variable(driver: Driver, name: str) -> Global:
    """Return the declaration of a var, a param or a table's cell."""
    return driver.model.param(name) or driver.variables[name]
