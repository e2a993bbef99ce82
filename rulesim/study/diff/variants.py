"""Reads `diff --each`, which compares many *variants* of a scenario with one baseline.

A variant is the scenario with one change. Each `--each` is a file, which makes one variant, or a
setting with a list or a range, which makes one for each value of each path that it matches.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, misuse
from rulesim.files import absolute
from rulesim.language.dates import date_text_at
from rulesim.language.value_readers import as_typed
from rulesim.scenario.current_values import current_value, is_drawn
from rulesim.scenario.loading import find_model, load, with_settings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.domains import one_list_as_one_value, read_domain
from rulesim.scenario.settings.paths import WILDCARD, Scope, SettingPath
from rulesim.scenario.settings.setting import Setting
from rulesim.scenario.settings.varying import same_duration
from rulesim.storage.loading import branched, without_past
from rulesim.storage.overlays import with_rules
from rulesim.study.diff.running import naming_side, title_of_after

FLAG = "--each"
MOST_VARIANTS = 1000
# Loads the variant for a file: rules to add to the scenario, or a scenario of its own.
FileLoader = Callable[[Path], Scenario]


def keeping_duration(before: Scenario, after: Scenario, changes: Sequence[Setting]) -> Scenario:
    """Return `after`, made to last as long as `before` if `changes` gave it another `dt`."""
    settings = same_duration(after, before.config.dt, changes)
    return with_settings(after, settings) if settings else after


def load_file(base: Scenario, path: Path) -> Scenario:
    """Load the variant that a rules file adds to `base`, or that a scenario file describes."""
    request, checkpoint = without_past(base.request), base.request.past
    if path.suffix.lower() == ".rules":
        loaded = with_rules(replace(base, request=request), [absolute(path)])
    else:
        loaded = load(replace(request, path=find_model(path), rules=None))
    return branched(checkpoint, loaded) if checkpoint else loaded


def read_variants(
    base: Scenario,
    written: Iterable[str | Setting],
    from_file: FileLoader,
    on_notice: Callable[[str], None],
) -> dict[str, Scenario]:
    """Return the variants of `base` by name, for the texts of `--each` or settings from Python."""
    variants: dict[str, Scenario] = {}
    for each in written:
        if isinstance(each, str) and each.strip().lower().endswith((".rules", ".toml")):
            with naming_side(title_of_after(each.strip())):
                variants[each.strip()] = from_file(Path(each.strip()))
        else:
            setting = _parse(each) if isinstance(each, str) else each
            variants |= _variants_of(base, setting, MOST_VARIANTS - len(variants), on_notice)
    return variants


def _parse(text: str) -> Setting:
    """Read one `--each`. A bare name has the empty text as its value, and `NAME=` a list of it."""
    key, equals, value = text.partition("=")
    return Setting.parse(key, value.strip() or ([""] if equals else ""), FLAG)


def _variants_of(
    base: Scenario, setting: Setting, room: int, on_notice: Callable[[str], None]
) -> dict[str, Scenario]:
    """Return the variants for one setting. Raise if there would be more than `room`."""

    def check_count(count: int, span: Span | None = None) -> None:
        if count > room:
            text = setting.entry.span.source.text.removesuffix("=")
            message = f"`{text}` makes more than the limit of {MOST_VARIANTS:,} variants"
            raise InputError(
                Diagnostic(Code.LIMIT, message, help="give fewer values, or use `sweep`")
            )

    changes: list[Setting] = []
    # For each variant or path that cannot be made, the reason.
    refusals: dict[str, InputError] = {}
    for path in base.paths.paths_of(setting):
        try:
            domain = read_domain(base, path, _for_path(setting, path))
        except InputError as error:
            refusals[path.name] = error
            continue
        values = with_dates(path, setting, domain.written_values(check_count))
        if setting.value == "" and not is_drawn(base, path):
            values = _without_current(base, path, values)
        changes += [Setting(path.name, value, FLAG, setting.operator) for value in values]
        check_count(len(changes))
    variants = {}
    for change in changes:
        name = f"{change.key}={as_typed(change.value)}"
        try:
            variants[name] = keeping_duration(base, with_settings(base, [change]), [change])
        except InputError as error:
            refusals[name] = error
    # One card that has no copy to take away should not stop the ranking of the others.
    if refusals and not (WILDCARD in setting.name and variants):
        raise next(iter(refusals.values()))
    for name, refusal in refusals.items():
        on_notice(f"`{name}` is left out: {refusal.diagnostics[0].message}")
    return variants


def with_dates(path: SettingPath, setting: Setting, values: list[Any]) -> list[Any]:
    """Return a setting's values with seconds turned back into dates, if it was given dates."""
    if not (start := path.start) or setting.operator or not path.has_dates(setting.value):
        return values

    def dated(value: Any) -> Any:
        if isinstance(value, str) and re.fullmatch(r"-?[0-9]+s?", value):
            return date_text_at(start, int(value.removesuffix("s"))) or value
        return value

    return list(map(dated, values))


def _for_path(setting: Setting, path: SettingPath) -> Setting:
    """Return a setting as it is meant for one path, or raise if variants cannot differ in that."""
    if path.scope is Scope.RUN and path.base == "seed":
        raise misuse("`--each` cannot vary `seed`, because all variants run the same seeds")
    return one_list_as_one_value(setting, path)


def _without_current(base: Scenario, path: SettingPath, values: list[object]) -> list[object]:
    """Return the values of a bare name, apart from the one that the baseline has."""
    try:
        current = current_value(base, path)
    except ValueError:
        return values
    if others := [each for each in values if path.read(each) != current]:
        return others
    message = f"`{FLAG} {path.name}`: `{path.type}` has no other value"
    raise misuse(message)
