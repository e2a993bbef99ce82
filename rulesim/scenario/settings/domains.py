"""Reads the values to try for a setting, as `--vary`, `--each`, `--across` and their keys give.

A *domain* is one path with a list of values and ranges. `ranges.py` has the grammar. This module
fits what is written to the path: to its type, its declared range, and the value that it has now.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from rulesim.diagnostics import MOST_SHOWN, Diagnostic, InputError, Span
from rulesim.language.dates import dates_as_times
from rulesim.language.ir import types
from rulesim.language.ir.parts import members
from rulesim.language.value_readers import read_numeric, shown
from rulesim.scenario.current_values import current_value, is_drawn
from rulesim.scenario.entries import Entry
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.operators import apply_operator, check_takes_operator
from rulesim.scenario.settings.paths import (
    WILDCARD,
    Scope,
    SettingPath,
    is_within,
    part_paths,
    reading_value,
    refuse,
)
from rulesim.scenario.settings.ranges import Range, is_range, read_range, split_list, to_decimal
from rulesim.scenario.settings.setting import SAVED, Setting, table_settings

# Called with the size of a range before its values are listed. It raises if that is too many.
CountCheck = Callable[[int, Span], None]
# Gives the range of a bare name that has no declared one, or None if it has no range at all.
RangeGuess = Callable[[SettingPath], Range | None]


@dataclass
class Domain:
    """The values to try for one path."""

    path: SettingPath
    # Where they are written.
    entry: Entry
    # Each is a `Range`, or one value as it was written.
    items: list[Any]
    # With an operator, as in `cost+=1,2`, the items are operands, and apply to `old_value`.
    operator: str = ""
    old_value: Any = None
    # If the values are for each item of a list: the list's path. `path` then has the items' type.
    list_path: SettingPath | None = None

    @property
    def interval(self) -> Range | None:
        """The values as one continuous range, if they were written as one range with no step."""
        first = self.items[0]
        if not isinstance(first, Range) or first.step or self.items[1:]:
            return None
        if not self.operator:
            return first
        ends = [to_decimal(self._value_at(first, each)) for each in (first.start, first.end)]
        # `-=` reverses a range, and so does `*=` on a negative number.
        start, end = sorted(ends, reverse=first.start > first.end)
        return Range(start, end, text=first.text)

    def values(self, check_count: CountCheck) -> list[Any]:
        """Return every value, as the path's type. A range needs a step, unless it is of ints."""
        with reading_value(self.path.name, self.entry.span):
            values = list(self._each(check_count, self._read, self._value_at))
            distinct: dict[str, Any] = {}
            for value in values:
                # Different operands may rightly come to one value, as products of an int do.
                if repr(value) in distinct and not self.operator:
                    raise ValueError(f"{shown(value)} is given twice")
                distinct[repr(value)] = value
        return list(distinct.values())

    def written_values(self, check_count: CountCheck) -> list[Any]:
        """Return every value or operand, unread, as it would be written for `--set`."""
        return list(self._each(check_count, lambda written: written, _text_at))

    def check(self) -> None:
        """Raise `ValueError` if the path cannot take one of the values, or an end of a range."""
        for item in self.items:
            if not isinstance(item, Range):
                self._read(item)
            else:
                self._value_at(item, item.start)
                self._value_at(item, item.end)

    def _each(
        self,
        check_count: CountCheck,
        of_value: Callable[[Any], Any],
        of_position: Callable[[Range, Decimal], Any],
    ) -> Iterator[Any]:
        """Yield a result for each single value, and for each step of each range."""
        for item in self.items:
            if not isinstance(item, Range):
                yield of_value(item)
                continue
            if not (item.step or _counts_in_integers(self.path, self.operator)):
                tenth = f"{abs(item.end - item.start) / 10:g}{'deg' if item.in_degrees else ''}"
                step = "1d" if self.path.has_dates(self.entry.value) else tenth
                help = (
                    f"add a step such as `:{step}`, or search the range with "
                    "`sweep --sample` or `tune`"
                )
                raise refuse(f"the range of `{self.path.name}` needs a step", self.entry.span, help)
            check_count(item.step_count + 1, self.entry.span)
            yield from (of_position(item, position) for position in item.positions())

    def _read(self, written: Any) -> Any:
        if self.operator:
            written = apply_operator(self.path, self.old_value, self.operator, written)
        return self.path.read(written)

    def _value_at(self, range: Range, position: Decimal) -> Any:
        is_exact = self.path.is_integer and not range.in_degrees and position == int(position)
        return self._read(int(position) if is_exact else range.number(position))


def vary_flags(written: Iterable[str], flag: str = "--vary") -> list[Setting]:
    """Return a setting for each `NAME=VALUES`. A bare `NAME` has the empty text as its value."""
    parts = (each.rpartition("=") if "=" in each else (each, "", "") for each in written)
    return [Setting.parse(key, values, flag) for key, _, values in parts]


def vary_table(table: Entry | None) -> list[Setting]:
    """Return the settings in a scenario's `vary`, which is a table or a list of flags' texts."""
    if not table:
        return []
    if isinstance(table.value, dict):
        return table_settings(table, lambda name, keys: False)
    return [
        replace(setting, origin=Entry(setting.value, each.span, each.span))
        for each in table.value
        for setting in vary_flags([each.value])
    ]


class VariedPaths:
    """The paths that a study varies. It refuses one that cannot vary, or that another would hide.

    A part may be varied of a whole that is set, but a whole may not be varied if a part is set.
    """

    def __init__(self, scenario: Scenario, may_be_set: bool = False) -> None:
        """Start with nothing varied. With `may_be_set`, a varied path may also have a setting."""
        self._varied_names: list[str] = []
        # A setting with a wildcard also gives values to paths that are not varied, so it has a use.
        self._set_names = [
            path.name
            for each in (() if may_be_set else scenario.request.settings)
            if not (each.is_for_the_run or each.flag == SAVED)
            and not (each.is_from_wildcard or WILDCARD in each.name)
            for path in scenario.paths.paths_of(each)
        ]

    def add(self, path: SettingPath, span: Span) -> None:
        """Note that a path is varied, or raise an error at `span` if it cannot be."""
        name = path.name
        if path.scope is Scope.RUN and name != "dt":
            raise _cannot_vary(name, span)
        for other in self._varied_names:
            if is_within(name, other) or is_within(other, name):
                raise refuse(f"`{max(name, other, key=len)}` is varied twice", span)
        for other in self._set_names:
            if is_within(other, name):
                raise refuse(f"`{other}` is both set and varied", span)
        self._varied_names.append(name)


def _cannot_vary(name: str, span: Span) -> InputError:
    """Return the error for varying a run setting that all points must share."""
    if name == "seed":
        message = "`seed` cannot be varied, because every point runs the same seeds"
        return refuse(message, span, "set the number of seeds with `--seeds`")
    message = f"`{name}` cannot be varied, because every point has the same `{name}`"
    return refuse(message, span, f"compare values with `rulesim diff --each {name}=…`")


def read_domains(
    scenario: Scenario,
    settings: Sequence[Setting],
    varied: VariedPaths,
    guess_range: RangeGuess | None = None,
    by_item: bool = False,
) -> list[Domain]:
    """Return a checked domain for each path that the settings match, and add it to `varied`.

    A path that is named by itself, as `Unit.knight.cost` is, is an exception to a pattern such as
    `Unit.*.cost`, wherever it stands. With `by_item`, a list's bare name, or one range for it,
    gives the values of each of its items.
    """
    resolver, domains, errors = scenario.paths, list[Domain](), list[Diagnostic]()
    exceptions: set[str] = set()
    for setting in settings:
        with suppress(InputError):
            if WILDCARD not in setting.name:
                exceptions.update(path.name for path in resolver.paths_of(setting))
    for setting in settings:
        entry = setting.entry
        try:
            for path in resolver.paths_of(setting):
                if WILDCARD in setting.name and path.name in exceptions:
                    continue
                varied.add(path, entry.key_span)
                if setting.operator and is_drawn(scenario, path):
                    message = (
                        f"each seed draws its own `{path.name}`, so it cannot be varied "
                        "with an operator"
                    )
                    help = f"compare such changes with `rulesim diff --each '{setting.key}=…'`"
                    raise refuse(message, entry.key_span, help)
                own = _item_path(path, setting) if by_item else path
                domains.append(read_domain(scenario, own, setting, guess_range))
                domains[-1].list_path = None if own is path else path
                with reading_value(path.name, entry.span):
                    domains[-1].check()
        except InputError as error:
            errors += error.diagnostics
    if errors:
        raise InputError(*errors[:MOST_SHOWN])
    return domains


def read_domain(
    scenario: Scenario, path: SettingPath, setting: Setting, guess_range: RangeGuess | None = None
) -> Domain:
    """Return the domain that a setting gives one of its paths. Its values are not yet checked."""
    domain = Domain(path, setting.entry, [], setting.operator)
    with reading_value(path.name, domain.entry.span):
        if setting.operator:
            check_takes_operator(path, setting.operator)
            domain.old_value = current_value(scenario, path)
        if setting.value != "":
            items = _split_items(path, setting.value)
            domain.items = [_read_item(scenario, domain, each) for each in items]
        elif not setting.operator:
            domain.items = _all_values(path, guess_range)
        if not domain.items:
            raise ValueError("give it values such as `1,2,3`, or a range such as `0..10:2`")
    return domain


def one_list_as_one_value(setting: Setting, path: SettingPath) -> Setting:
    """Return a setting in which `1,2,3` is one value if the path is a list, as it is for `--set`.

    Several lists need their brackets.
    """
    value, is_list = setting.value, isinstance(types.required(path.type), types.ListOf)
    if is_list and isinstance(value, str) and value and not value.startswith(("(", "[")):
        return replace(setting, value=[value])
    return setting


def _item_path(path: SettingPath, setting: Setting) -> SettingPath:
    """Return a list's path with its items' type, if the setting is for those; or else `path`."""
    is_for_items = not setting.operator and (setting.value == "" or is_range(setting.value))
    if isinstance(path.type, types.ListOf) and not path.part and is_for_items:
        return replace(path, base_type=path.type.item, default=None)
    return path


def _counts_in_integers(path: SettingPath, operator: str) -> bool:
    """Return whether a range is of ints. The factors of `*=` need not be, even for an int."""
    return path.is_integer and operator != "*"


def _all_values(path: SettingPath, guess_range: RangeGuess | None) -> list[Any]:
    """Return the items that a bare name stands for. There are none if they cannot be known."""
    type, (low, high) = types.required(path.type), path.declared_range
    if isinstance(type, types.Enum):
        return list(type.values)
    if type is types.BOOL:
        return [False, True]
    if path.is_number and low is not None and high is not None:
        return [Range(to_decimal(low), to_decimal(high))]
    guess = guess_range(path) if guess_range and path.is_number else None
    return [guess] if guess else []


def _split_items(path: SettingPath, written: Any) -> list[Any]:
    """Return the items of a list, which is text with commas, an array, or one value alone."""
    type = types.required(path.type)
    if isinstance(type, types.Struct | types.Entity | types.PerEnum):
        # `1,2` is one vec rather than two items, and an entity's name may hold a comma.
        with suppress(ValueError):
            path.read(written)
            return [written]
    if not isinstance(written, str):
        return written if isinstance(written, list) else [written]
    items = split_list(written)
    is_array = len(items) == 1 and items[0].startswith("[") and items[0].endswith("]")
    if is_array and not isinstance(type, types.ListOf) and not _is_a_value_of(type, items[0]):
        return [each.strip("\"'") for each in split_list(items[0][1:-1]) if each]
    return items


def _is_a_value_of(type: types.Type, written: Any) -> bool:
    """Return whether some text is exactly the name of a row, which may hold any punctuation."""
    return isinstance(type, types.Enum) and written in type.ranks


def _read_item(scenario: Scenario, domain: Domain, written: Any) -> Any:
    """Return one item of a list as a `Range`, or as it is if it is a single value."""
    path = domain.path
    if not path.is_number:
        is_a_name = _is_a_value_of(types.required(path.type), written)
        if is_range(written) and not (is_a_name or written in path.named_entities):
            advice = "list its values"
            if members(path.type) and part_paths(path, "*")[0].is_number:
                setting = f"{path.name}.*{domain.operator}={written}"
                advice = f"to give each of its parts that range, write `'{setting}'`"
            raise ValueError(f"{types.described(path.type)} cannot take a range; {advice}")
        return written
    written = dates_as_times(path.type, written, path.start)
    if not (is_range(written) or (isinstance(written, str) and ":" in written)):
        return written

    def default_centre() -> float:
        if domain.operator:
            raise ValueError(f"`{domain.operator}=` needs a number before the ±")
        if is_drawn(scenario, path):
            raise ValueError(f"each seed draws its own `{path.name}`; give a number before the ±")
        if (value := current_value(scenario, path)) is None:
            raise ValueError("it has no value to start from; give it a range such as `0..10`")
        return read_numeric(value)

    found = read_range(written, default_centre)
    if found.is_open:
        raise ValueError(f"expected a range with both ends, not {shown(written)}")
    return _fitted(found, domain) if found.is_centred else found


def _fitted(range: Range, domain: Domain) -> Range:
    """Move a `±` range's ends inward: into the declared range, and to multiples of the step."""
    start, end = range.start, range.end
    low, high = (None, None) if domain.operator else domain.path.declared_range

    def position(bound: float) -> Decimal:
        return to_decimal(round(math.degrees(bound), 9) if range.in_degrees else bound)

    if low is not None:
        start = max(start, position(low))
    if high is not None:
        end = min(end, position(high))
    if start > end:
        # It lies wholly outside the declared range, which reading its centre reports.
        domain.path.read(range.number((range.start + range.end) / 2))
    if unit := range.step or (1 if _counts_in_integers(domain.path, domain.operator) else None):
        start, end = (Decimal(n) * unit for n in (math.ceil(start / unit), math.floor(end / unit)))
    if start > end:
        raise ValueError(f"no multiple of {unit} lies within {shown(range.text)}")
    return replace(range, start=start, end=end)


def _text_at(range: Range, position: Decimal) -> str:
    """Return a position in a range as it would be written for `--set`."""
    is_short_integer = position == int(position) and abs(position) < 2**63
    text = str(int(position)) if is_short_integer else repr(float(position))
    return f"{text}deg" if range.in_degrees else text
