"""Compares the draws of a diff's two sides, and finds the edits that they hide.

Both sides have the same draws, or only one has any. A side's settings may still change what it
draws, as `--change 'x*=0.5'` does.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress, count
from operator import ne
from typing import Any

from rulesim.diagnostics import InputError, misuse
from rulesim.scenario.current_values import current_value
from rulesim.scenario.draws_file import DrawsFile
from rulesim.scenario.loading import with_settings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.operators import is_rounded_away


def shared_file(sides: Sequence[Scenario]) -> DrawsFile | None:
    """Return the draws that the sides take, if any does. Raise if two take different ones."""
    files = [side.draws_file for side in sides if side.draws and side.draws_file]
    for other in files[1:]:
        first, second = files[0].draws, other.draws
        common = first.columns.keys() & second.columns.keys()
        if not common or any(first.columns[name] != second.columns[name] for name in common):
            names = " and ".join(dict.fromkeys(f"`{each.name}`" for each in (files[0], other)))
            message = f"cannot compare versions that have different draws, in {names}"
            raise misuse(
                message, "give both versions the same parameter draws, with `--draws FILE`"
            )
    return max(files, key=lambda each: len(each.paths), default=None)


def _column(side: Scenario, name: str, rows: int) -> Sequence[Any]:
    """Return a setting's value in each row. It is None if a side has no such value."""
    if side.draws and name in side.draws.columns:
        column: Sequence[Any] = side.draws.columns[name]
        return column
    with suppress(InputError, ValueError):
        return [current_value(side, side.paths.one(name))] * rows
    return [None] * rows


def differing_seeds(before: Scenario, after: Scenario) -> dict[str, int]:
    """Return, for each drawn setting in which the sides differ, the first seed that shows it."""
    found = {}
    for draws in filter(None, (before.draws, after.draws)):
        for name in draws.columns:
            differs = map(ne, *(_column(side, name, draws.rows) for side in (before, after)))
            if (seed := next(compress(count(draws.first_seed), differs), None)) is not None:
                found[name] = seed
    return found


def seeds_unlike_the_first(side: Scenario) -> Iterator[int]:
    """Yield, for each column of a side's file, the first seed that draws a second value."""
    for column in side.draws_file.draws.columns.values() if side.draws_file else ():
        yield next((seed for seed, each in enumerate(column, 1) if each != column[0]), 1)


def hidden_edits(before: Scenario, after: Scenario) -> Iterator[str]:
    """Yield a sentence for each value that the sides' files differ in, and the draws replace."""
    if before.files is after.files or not (before.draws and after.draws):
        return
    olds, news = before.draws.columns, after.draws.columns
    with suppress(InputError):
        sides = [_as_in_files(side) for side in (before, after)]
        for name in (name for name in olds if olds[name] == news.get(name)):
            if ne(*(_column(side, name, 1) for side in sides)):
                yield f"the versions give `{name}` different values, but the draws replace both"


def rounded_edits(before: Scenario, after: Scenario) -> Iterator[str]:
    """Yield a sentence for each drawn int whose edit is lost to rounding in some of the rows."""
    if not (before.draws and after.draws):
        return
    olds, news = before.draws.columns, after.draws.columns
    for name, edit in {each.name: each.with_operator for each in after.request.settings}.items():
        if edit.operator and name in olds and name in news and olds[name] is not news[name]:
            pairs = zip(olds[name], news[name], strict=True)
            if lost := sum(is_rounded_away(a, edit.operator, edit.value, b) for a, b in pairs):
                yield f"rounding undoes the edit to `{name}` in {lost:,} of the draws"


def _as_in_files(side: Scenario) -> Scenario:
    request = replace(side.request, settings=(), past=None, draws=False)
    return with_settings(replace(side, request=request), [], anew=True)
