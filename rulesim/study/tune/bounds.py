"""Reads what `tune` may change and how far, from `--vary` or the scenario's `[tune.vary]`.

Each varied path gets its `Bounds`. The search works on numbers alone, so `Bounds` also maps a value
to a *place*, which is the number itself or the index of a choice, and back.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, listed
from rulesim.scenario.current_values import current_value
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.set_cells import check_not_spawned_from
from rulesim.scenario.settings.domains import Domain, VariedPaths, read_domains
from rulesim.scenario.settings.paths import Scope, SettingPath, reading_value, refuse
from rulesim.scenario.settings.ranges import Range, to_decimal
from rulesim.scenario.settings.setting import Setting

_MOST_PATHS, _MOST_LEVELS = 200, 100_000
# A number with no range may become this many times larger or smaller.
_FREE_RATIO = 10


@dataclass
class Bounds:
    """The values that one path may take: a range of numbers, some `levels` in it, or `choices`."""

    # A tuning's manifest stores these fields under their names.
    name: str
    # The value that it has before tuning, or None if that is not known.
    today: Any
    low: float = 0.0
    high: float = 0.0
    # Whether it is an int.
    is_whole: bool = False
    # The only numbers that are allowed, in rising order. With none, the whole range is.
    levels: Sequence[float] = ()
    # Values that have no order, such as an enum's. With these, the fields of a range are unused.
    choices: Sequence[Any] = ()

    @property
    def ends(self) -> tuple[float, float]:
        """The first and the last place."""
        return (0, len(self.choices) - 1) if self.choices else (self.low, self.high)

    @property
    def excludes_today(self) -> bool:
        """Whether the value before tuning is known, and is not one of those that are allowed."""
        if self.today is None:
            return False
        if listed := self.choices or self.levels:
            return self.today not in listed
        return not self.low <= self.today <= self.high

    @property
    def spans_decades(self) -> bool:
        """Whether it is a range of positive numbers whose ends are at least two decades apart."""
        return self.low > 0 and self.high >= 99.999 * self.low

    @property
    def place(self) -> float:
        """The place of the value before tuning. Failing that: -1 for a choice, or the middle."""
        if self.choices:
            return self.choices.index(self.today) if self.today in self.choices else -1
        return self.low / 2 + self.high / 2 if self.today is None else float(self.today)

    def value(self, place: float) -> Any:
        """Return the value at a place."""
        if self.choices:
            return self.choices[int(place)]
        return int(place) if self.is_whole else place


@dataclass
class ListBounds(Bounds):
    """The values that each item of a list may take. The list keeps its current length."""

    @property
    def items(self) -> list[Bounds]:
        """The bounds of each item, under the list's name."""
        return [replace(Bounds(**vars(self)), today=item) for item in self.today]

    @property
    def is_a_set(self) -> bool:
        """Whether its items must all differ, as in a team. They must if the current ones do."""
        return len(set(self.today)) == len(self.today) < len(self.choices)


def read_bounds(
    scenario: Scenario, settings: Sequence[Setting], on_notice: Callable[[str], None]
) -> list[Bounds]:
    """Return the bounds of each path that the settings match, if it has room to move."""
    if not settings:
        help = "write `--vary NAME`, `--vary NAME=0..10` or `--vary 'Unit.*.cost=±40%'`"
        raise refuse("`tune` needs at least one param to vary", help=help)
    for setting in settings:
        if scenario.paths.scope_of(setting.name) is Scope.RUN:
            message = (
                f"`{setting.name}` is a setting of the run, not a param, so it cannot be tuned"
            )
            help = f"`rulesim diff --change {setting.name}=…` shows whether it matters"
            raise refuse(message, setting.entry.key_span, help)
    varied = VariedPaths(scenario, may_be_set=True)
    domains = read_domains(
        scenario, settings, varied, partial(_guessed_range, scenario), by_item=True
    )
    movable: list[Bounds] = []
    stuck: list[Domain] = []
    for domain in domains:
        bounds = _bounds_of(scenario, domain)
        if scenario.request.past:
            with reading_value(domain.path.name, domain.entry.span):
                check_not_spawned_from(scenario, domain.path.base)
        if bounds.ends[0] < bounds.ends[1]:
            movable.append(bounds)
        else:
            stuck.append(domain)
    # In `Unit.*.cost=±40%`, a row whose cost is 0 has no room, but the others can still be tuned.
    named = {setting.name for setting in settings}
    for domain in stuck:
        if domain.path.name in named or not movable:
            message = f"`{domain.path.name}` has only one possible value, so it cannot be tuned"
            raise refuse(message, domain.entry.span, "give it a range or a list of several values")
    if stuck:
        names = listed(each.path.name for each in stuck)
        on_notice(f"not tuned, because the range allows only one value: {names}")
    count = sum(len(each.today) if isinstance(each, ListBounds) else 1 for each in movable)
    if count > _MOST_PATHS:
        message = f"`tune` can vary at most {_MOST_PATHS} values, but this varies {count:,}"
        raise InputError(Diagnostic(Code.LIMIT, message))
    return movable


def _value_if_known(scenario: Scenario, path: SettingPath) -> Any:
    with suppress(ValueError):
        return current_value(scenario, path)
    return None


def _guessed_range(scenario: Scenario, path: SettingPath) -> Range | None:
    """Return the range for a bare name: a fixed ratio each way, within any declared end."""
    if not (value := _value_if_known(scenario, path)) or isinstance(value, list | tuple):
        return None
    start, end = sorted([value / _FREE_RATIO, value * _FREE_RATIO])
    low, high = path.declared_range
    start = start if low is None else max(start, low)
    end = end if high is None else min(end, high)
    if path.is_integer:
        # An int keeps its sign, so it does not round to zero.
        start, end = (round(each) or (1 if value > 0 else -1) for each in (start, end))
    return Range(to_decimal(start), to_decimal(end))


def _check_level_count(count: int, span: Span) -> None:
    if count > _MOST_LEVELS:
        raise refuse(
            f"this range has more than {_MOST_LEVELS:,} steps",
            span,
            "use a larger step, or leave it out",
        )


def _bounds_of(scenario: Scenario, domain: Domain) -> Bounds:
    if domain.list_path:
        if not (items := _value_if_known(scenario, domain.list_path)):
            raise refuse(
                f"`{domain.path.name}` is an empty list, so it has no items to vary",
                domain.entry.span,
            )
        own = _bounds_of(scenario, replace(domain, list_path=None))
        return replace(ListBounds(**vars(own)), today=list(items))
    path, current = domain.path, _value_if_known(scenario, domain.path)
    if interval := domain.interval:
        with reading_value(path.name, domain.entry.span):
            interval.check_rises()
        low, high = interval.number(interval.start), interval.number(interval.end)
        return Bounds(path.name, current, low, high, path.is_integer)
    values = domain.values(_check_level_count)
    if not path.is_number or None in values:
        return Bounds(path.name, current, choices=values)
    return Bounds(path.name, current, min(values), max(values), path.is_integer, sorted(values))
