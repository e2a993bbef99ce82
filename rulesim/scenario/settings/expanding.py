"""Expands a setting with an operator or a wildcard into *plain* settings, which have neither."""

from dataclasses import replace

from rulesim.diagnostics import InputError
from rulesim.scenario.current_values import current_value
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.operators import (
    apply_operator,
    check_takes_operator,
    is_rounded_away,
    rounding_diagnostic,
)
from rulesim.scenario.settings.paths import SettingPath, reading_value
from rulesim.scenario.settings.setting import Setting


def plain_settings(setting: Setting, so_far: Scenario) -> list[Setting]:
    """Return a plain setting for each path that a setting matches.

    An operator starts from the value in `so_far`. Raise if rounding undoes a flag's whole effect.
    """
    paths = so_far.paths.paths_of(setting)
    plain = [_plain(setting, path, so_far) for path in paths]
    # Rounding may undo it in some rows of the draws. `DrawsFile` tells if it does in all.
    drawn = so_far.draws_file.paths if so_far.draws_file else {}
    lost = [
        path
        for path, each in zip(paths, plain if setting.operator else (), strict=False)
        if path.name not in drawn
        and is_rounded_away(
            current_value(so_far, path), setting.operator, setting.value, each.value
        )
    ]
    if lost:
        diagnostic = rounding_diagnostic(setting, lost, is_whole=len(lost) == len(paths))
        if diagnostic.is_error:
            raise InputError(diagnostic)
        plain[0] = replace(plain[0], rounded_away=diagnostic)
    return plain


def _plain(setting: Setting, path: SettingPath, so_far: Scenario) -> Setting:
    """Return what a setting does to one of its paths, as a setting with a plain `=`."""
    value, entry = setting.value, setting.entry
    if setting.operator:
        with reading_value(path.name, entry.span):
            check_takes_operator(path, setting.operator)
            value = apply_operator(path, current_value(so_far, path), setting.operator, value)
    origin = replace(entry, value=value) if setting.operator else entry
    return Setting(
        path.name,
        value,
        setting.flag,
        origin=origin if setting.origin else None,
        is_from_wildcard=not setting.operator,
        written=setting,
    )
