"""Reads the values at which a diff is repeated: from `--across`, a manifest, or `[diff]`.

An *axis* is one setting with its values. A *point* has one value of each axis.

A value must never hide an edit. Where it would, the flag is refused. A scenario's own `across` must
work for any edit and any flags, so it gives way to `--set` and `--change`, and gains a point at
which each version keeps its own value if their files differ in that.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.language.value_readers import as_typed
from rulesim.locations import SCENARIOS
from rulesim.scenario.current_values import current_value
from rulesim.scenario.loading import with_settings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import validate
from rulesim.scenario.settings.domains import one_list_as_one_value, read_domain, vary_table
from rulesim.scenario.settings.paths import WILDCARD, Scope, SettingPath, reading_value, refuse
from rulesim.scenario.settings.setting import SAVED, Setting
from rulesim.storage.manifest import StoredFiles
from rulesim.study.across.sides import Sides, changes_in, is_length, overlap, replaces
from rulesim.study.diff.schema import DiffTable
from rulesim.study.diff.variants import with_dates

FLAG = "--across"
MOST_POINTS = 64
# In a point's name, the value of an axis at which each version keeps what its files say.
OWN = "(own)"


@dataclass(frozen=True)
class Point:
    """The settings with which a diff is repeated, and their name, such as `skill=32`."""

    name: str
    settings: Sequence[Setting]
    # Each axis's key and value, as they stand in the name.
    parts: Sequence[tuple[str, str]] = ()


@dataclass
class Axis:
    """One setting, and the values that it takes in turn."""

    # As it was written, with its list or range.
    setting: Setting
    # A setting for each value. None leaves each version its own.
    values: list[Setting | None]

    def text_of(self, value: Setting | None) -> tuple[str, str]:
        """Return what stands before the `=` in the name of a value, and what after it."""
        return (value.key, as_typed(value.value)) if value else (self.setting.name, OWN)


@dataclass
class Points:
    """Where a diff is repeated. With no points, it is a plain diff."""

    points: list[Point] = field(default_factory=list)
    # The names of the settings that are varied.
    names: list[str] = field(default_factory=list)
    # The axes that no scenario file holds, each with the list of its values, for a manifest.
    to_store: list[Setting] = field(default_factory=list)
    # How the second version's scenario would weaken the first's gates, a line for each.
    weakenings: list[str] = field(default_factory=list)
    # A sentence for each value that the first version asks for, and that cannot be compared.
    blind_spots: list[str] = field(default_factory=list)


def read_points(
    sides: Sides,
    flags: Sequence[Setting],
    given: Sequence[Setting],
    has_gates: bool,
    on_notice: Callable[[str], None],
) -> Points:
    """Return the points that the `flags` ask for, or else a manifest, or else the scenarios.

    `given` are the settings of `--set`. If the diff `has_gates`, the first version's points hold
    even where the second has dropped them, so that an edit cannot loosen its own gates.
    """
    if flags:
        return _from_flags(sides, flags, given)
    reader = _InheritedAxes(sides, on_notice)
    for side in (sides.after, sides.before):
        if isinstance(side.files, StoredFiles) and side.files.across:
            axes = reader.fitted(_axes(side, side.files.across), given, is_held=True)
            return replace(_points_of(axes), to_store=_listed(axes), blind_spots=reader.blind_spots)
    return reader.from_tables(has_gates)


def check_own_across(scenario: Scenario) -> None:
    """Raise for any error in the `across` of a scenario's `[diff]`."""
    _points_of(_own_axes(scenario))


def _from_flags(sides: Sides, flags: Sequence[Setting], given: Sequence[Setting]) -> Points:
    """Return the points of `--across`, or raise if a version lacks an axis or differs in it."""
    for setting in flags:
        _check_all_have(sides, setting)
    axes = _axes(sides.before, flags)
    for setting in (each.setting for each in axes):
        name, span = setting.name, setting.entry.key_span
        if other := _set_by(sides.before, setting, given):
            raise refuse(f"`{other.name}` is both set and varied", span, "leave out one of the two")
        if other := _changed_by(sides, setting):
            help = "vary another setting; or make the change relative, with `+=` or `*=`"
            message = f"`{other.name}` is changed, so `{FLAG}` cannot also set it in both versions"
            raise refuse(message, span, help)
        if _hides_an_edit(sides, setting):
            help = f"vary another setting; or start from each version's own value: `{name}*=1,2`"
            raise refuse(
                f"the versions differ in `{name}`, and `{FLAG}` would hide that edit", span, help
            )
    return replace(_points_of(axes), to_store=_listed(axes))


def _check_all_have(sides: Sides, setting: Setting) -> None:
    """Raise if some versions have a setting and others lack it."""
    lacking = [title for title, side in sides.by_title.items() if not _has(side, setting)]
    if 0 < len(lacking) < len(sides.by_title):
        message = f"{lacking[0]} has no `{setting.name}`"
        raise refuse(message, setting.entry.key_span, f"`{FLAG}` gives each value to both versions")


def _has(side: Scenario, setting: Setting) -> bool:
    with suppress(InputError):
        return bool(side.paths.paths_of(setting))
    return False


def _takes(side: Scenario, value: Setting) -> bool:
    """Return whether a version has a setting, and that can have this value."""
    with suppress(InputError, ValueError):
        for path in side.paths.paths_of(value):
            read_domain(side, path, replace(value, value=[value.value])).check()
        return True
    return False


# Reading axes


def _axes(side: Scenario, settings: Sequence[Setting]) -> list[Axis]:
    """Return a checked axis for each setting. Raise if two vary the same thing."""
    axes = [_axis(side, each) for each in settings]
    for first, second in combinations(settings, 2):
        if overlap(side, first, second):
            help = "list all its values in one place"
            raise refuse(f"`{second.name}` is varied twice", second.entry.key_span, help)
    return axes


def _axis(side: Scenario, setting: Setting) -> Axis:
    """Return one axis. With a `*` in its name, each value goes to all the matches at once."""
    paths = side.paths.paths_of(setting)
    first, *others = (_values_for(side, path, setting) for path in paths)
    if any(each != first for each in others):
        message = f"the settings that `{setting.name}` stands for would get different values"
        raise refuse(message, setting.entry.span, "list the values, or use `+=` or `*=`")
    name = setting.name if WILDCARD in setting.name else paths[0].name
    values: list[Setting | None] = [Setting(name, each, FLAG, setting.operator) for each in first]
    return Axis(setting, values)


def _values_for(side: Scenario, path: SettingPath, setting: Setting) -> list[Any]:
    """Return the values for one path, as they would be written for `--set`."""
    if path.scope is Scope.RUN and path.base == "seed":
        help = "use `--seeds` to choose how many seeds to run"
        raise refuse(
            "cannot vary `seed`, because every value runs the same seeds",
            setting.entry.key_span,
            help,
        )
    domain = read_domain(side, path, one_list_as_one_value(setting, path))
    with reading_value(path.name, domain.entry.span):
        domain.check()
    domain.values(_check_count)
    return with_dates(path, setting, domain.written_values(_check_count))


def _check_count(count: int, span: Span) -> None:
    if count > MOST_POINTS:
        message = f"this repeats the diff {count:,} times, and the limit is {MOST_POINTS}"
        raise InputError(
            Diagnostic(Code.LIMIT, message, span, help="give fewer values, or use `sweep`")
        )


def _own_axes(side: Scenario) -> list[Axis]:
    """Return the axes under a scenario's `[diff]`."""
    table = side.document.get("diff")
    if not (table and (entry := table.get("across"))):
        return []
    validate(DiffTable, table)
    settings = vary_table(replace(entry, value=[entry]) if isinstance(entry.value, str) else entry)
    # A bundled scenario may be extended with other rules, which lack its params.
    is_bundled = [each.entry.span.source.path.parent == SCENARIOS for each in settings]
    wanted = zip(settings, is_bundled, strict=True)
    return _axes(side, [each for each, is_excused in wanted if not is_excused or _has(side, each)])


def _points_of(axes: Sequence[Axis]) -> Points:
    """Return every combination of the axes' values. The first axis changes the slowest."""
    if not axes:
        return Points()
    _check_count(math.prod(len(each.values) for each in axes), axes[-1].setting.entry.span)
    points = {}
    for values in product(*(each.values for each in axes)):
        parts = list(map(Axis.text_of, axes, values))
        name = ", ".join(map("=".join, parts))
        points[name] = Point(name, [each for each in values if each], parts)
    return Points(list(points.values()), [each.setting.name for each in axes])


def _listed(axes: Sequence[Axis]) -> list[Setting]:
    """Return each axis as one setting whose value is a list, so that no range is read again."""
    values = ([each for each in axis.values if each] for axis in axes)
    return [replace(own[0], value=[each.value for each in own]) for own in values]


# What an axis would clash with


def _set_by(side: Scenario, axis: Setting, given: Sequence[Setting]) -> Setting | None:
    """Return a setting that the axis would replace altogether, if there is one."""
    paths = () if axis.operator else side.paths.paths_of(axis)
    for each in given:
        if each.flag == SAVED or each.is_from_wildcard or WILDCARD in each.name:
            continue
        if any(replaces(path, other) for other in side.paths.paths_of(each) for path in paths):
            return each
    return None


def _changes_to(sides: Sides, axis: Setting) -> Iterator[tuple[Scenario, list[Setting]]]:
    """Yield each version after, with its changes to what the axis varies."""
    for side in sides.afters.values():
        yield side, [each for each in changes_in(side, sides.before) if overlap(side, each, axis)]


def _changed_by(sides: Sides, axis: Setting) -> Setting | None:
    """Return a change that would replace the axis's value on one side, if there is one."""
    changes = (each for _, some in _changes_to(sides, axis) for each in some)
    return next((each for each in changes if not (each.written or each).operator), None)


def _hides_an_edit(sides: Sides, axis: Setting) -> bool:
    """Return whether the versions' files give different values to what the axis would set."""
    if axis.operator:
        return False
    olds = _current_values(sides.before, axis)
    for side, changes in _changes_to(sides, axis):
        if changes:
            others = [each for each in side.request.settings if each not in changes]
            unchanged = replace(side, request=replace(side.request, settings=others))
            side = with_settings(unchanged, [], anew=True)
        news = _current_values(side, axis)
        if any(news.get(name, old) != old for name, old in olds.items()):
            return True
    return False


def _current_values(side: Scenario, axis: Setting) -> dict[str, Any]:
    """Return the value of each path of an axis, or `...` if that is not known before the run."""
    values: dict[str, Any] = {}
    for path in side.paths.paths_of(axis):
        values[path.name] = ...
        with suppress(ValueError):
            values[path.name] = side.config.end if is_length(path) else current_value(side, path)
    return values


class _InheritedAxes:
    """Fits the axes of a scenario or a manifest to versions and flags that they did not foresee."""

    def __init__(self, sides: Sides, on_notice: Callable[[str], None]) -> None:
        self._sides, self._on_notice, self._notices = sides, on_notice, set[str]()
        self.blind_spots: list[str] = []

    def from_tables(self, has_gates: bool) -> Points:
        """Return the points of the second version's `[diff]`, and with gates, the first's too."""
        before, after = self._sides.before, self._sides.after
        given, has_table = before.request.settings, bool(after.document.get("diff"))
        is_held = has_gates or not has_table
        olds = self.fitted(_own_axes(before), given, is_held=True) if is_held else []
        news = self.fitted(_own_axes(after), given, is_held=False) if has_table else olds
        if not is_held:
            return _points_of(news)
        # A version with no axes asks for one comparison, at its own values.
        held = _points_of(olds or [Axis(each.setting, [None]) for each in news])
        found = _points_of(news or [Axis(each.setting, [None]) for each in olds])
        kept = {frozenset(each.parts) for each in found.points}
        if dropped := [each for each in held.points if frozenset(each.parts) not in kept]:
            found.points += dropped
            found.names = list(dict.fromkeys([*found.names, *held.names]))
            found.weakenings = [f"drops the comparison at `{each.name}`" for each in dropped]
        return replace(found, blind_spots=self.blind_spots)

    def fitted(self, axes: list[Axis], given: Sequence[Setting], is_held: bool) -> list[Axis]:
        """Return the axes that can be varied, each with the values that every version takes.

        If they are `is_held`, a gate cannot pass without a value that is left out.
        """
        sides, found = self._sides, []
        for axis in axes:
            setting, name = axis.setting, axis.setting.name
            if all(_has(side, setting) for side in sides.by_title.values()):
                is_set = _set_by(sides.before, setting, given)
                if is_set or _changed_by(sides, setting):
                    how = "set" if is_set else "changed"
                    self._notice(f"`{name}` is {how}, so the diff is not repeated across it")
                    continue
            if values := [each for each in axis.values if each and self._fits(axis, each, is_held)]:
                own = [None] if _hides_an_edit(sides, setting) else []
                found.append(Axis(setting, [*values, *own]))
        return found

    def _fits(self, axis: Axis, value: Setting, is_held: bool) -> bool:
        """Return whether every version takes a value, and note it if one does not."""
        versions = self._sides.by_title.items()
        if not (title := next((name for name, side in versions if not _takes(side, value)), "")):
            return True
        reason = f"{title} cannot have `{'='.join(axis.text_of(value))}`"
        if is_held:
            self.blind_spots.append(f"{reason}, which `across` asks for")
        elif not any(each.startswith(reason) for each in self.blind_spots):
            self._notice(f"{reason}, so that is left out of `across`")
        return False

    def _notice(self, message: str) -> None:
        if message not in self._notices:
            self._notices.add(message)
            self._on_notice(message)
