"""Reads a file of draws, and computes how its columns combine with a scenario's other settings.

A row acts as settings under `[params]`. So flags come after it: one with `=` replaces a drawn
value, and one with an operator starts from it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import MOST_SHOWN, Code, Diagnostic, InputError, Span
from rulesim.files import Files
from rulesim.kernel.lib.random.rng import ORIGIN, chain
from rulesim.language.ir.model import CheckedModel
from rulesim.scenario.draws import Draws
from rulesim.scenario.entries import Entry, entry_at
from rulesim.scenario.settings.operators import apply_operator, is_rounded_away, rounding_diagnostic
from rulesim.scenario.settings.paths import PathResolver, Scope, SettingPath, is_within, refuse
from rulesim.scenario.settings.setting import SAVED, Setting
from rulesim.tabular.cells import EMPTY
from rulesim.tabular.data_table import DataTable
from rulesim.tabular.headers import loose
from rulesim.tabular.options import Options
from rulesim.tabular.reader import open_table

DRAWS = "draws"
MOST_ROWS = 100_000
# The columns with which samplers number their rows, and Stan's own, such as `lp__`.
_NUMBERING = re.compile(r"\.?(draw|chain|iteration)|\w+__", re.IGNORECASE)
_WEIGHTS = re.compile(r"\.?(log_?)?weights?", re.IGNORECASE)
# A fit writes the dispersion of its noise in such a column, whether or not the model has the param.
_DISPERSION = "dispersion_of_"
# After a fit with `--at`, this stands between a param's name and the time from which it holds.
LATER = "@"


@dataclass(eq=False)
class DrawsFile:
    """The checked columns of a file of draws."""

    table: DataTable
    # The path of each column that is used, and its place in the table, by the path's name.
    paths: dict[str, tuple[SettingPath, int]]
    # The columns, with their rows in the order in which seeds take them.
    draws: Draws
    # For each of those rows, its place in the table.
    order: list[int]
    # Each column as some later settings leave it, since a study asks for the same many times.
    _adjusted: dict[object, list[Any]] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.table.source.name

    def among(self, settings: list[Setting], depth: int, seed: int) -> list[Setting]:
        """Return the settings of `[params]`, with those of a seed's row among them.

        A drawn value follows the last plain value that it replaces. That is one from the file that
        names the draws, at this `depth` of `extends`, or from its bases.
        """
        merged, row = list(settings), self.order[self.draws.row_of(seed)]
        for name, value in self.draws.values_of(seed).items():
            replaced = (
                at
                for at, each in enumerate(merged, 1)
                if each.flag != DRAWS
                and not each.operator
                and each.entry.depth >= depth
                and _may_overlap(each.name, name)
            )
            origin = entry_at(value, self.table.place(row, self.paths[name][1]))
            merged.insert(max(replaced, default=0), Setting(name, value, DRAWS, origin=origin))
        return merged

    def after(self, settings: Sequence[Setting], resolver: PathResolver) -> Draws:
        """Return the columns as they are after these settings, which include a row's.

        A column that a setting replaces is left out. Raise if an operator does not suit some row.
        """
        steps: dict[str, list[tuple[SettingPath, Setting]]] = {}
        for setting in settings:
            if setting.flag == DRAWS:
                steps[setting.name] = []
            elif setting.flag != SAVED or resolver.scope_of(setting.name) is not Scope.FIELD:
                for path in resolver.paths_of(setting):
                    steps = {n: own for n, own in steps.items() if not _replaces(path, setting, n)}
                    for name in filter(partial(is_within, path.name), steps):
                        steps[name].append((path, setting))
        columns = {name: self._column(name, steps[name]) for name in self.paths if name in steps}
        return replace(self.draws, columns=columns)

    def _column(self, name: str, steps: list[tuple[SettingPath, Setting]]) -> list[Any]:
        """Return a column once each of these settings has changed it, or a part of it."""
        if not steps:
            column: list[Any] = self.draws.columns[name]
            return column
        key = name, *((path.name, each.operator, repr(each.value)) for path, each in steps)
        if key not in self._adjusted:
            self._adjusted[key] = self._changed(name, self._column(name, steps[:-1]), *steps[-1])
        return self._adjusted[key]

    def _changed(self, name: str, old: list[Any], path: SettingPath, setting: Setting) -> list[Any]:
        is_part, new = path.name != name, []
        for row, value in zip(self.order, old, strict=True):
            try:
                written = setting.value
                if setting.operator:
                    start = path.part_of(value) if is_part else value
                    written = apply_operator(path, start, setting.operator, written)
                read = path.read(written)
                new.append(path.put_in(value, read) if is_part else read)
            except ValueError as error:
                cell = (
                    self.table.place(row, self.paths[name][1]),
                    "the operator was applied to this value",
                )
                message, span = f"`{path.name}`: {error}", setting.entry.span
                raise InputError(Diagnostic(Code.SETTING, message, span, related=[cell])) from None
        is_lost = new == old and setting.operator and not is_part
        if is_lost and any(is_rounded_away(v, setting.operator, setting.value, v) for v in old):
            raise InputError(replace(rounding_diagnostic(setting, [path], True), code=Code.SETTING))
        return new


def _replaces(path: SettingPath, setting: Setting, drawn: str) -> bool:
    """Return whether a setting of a path leaves nothing of a drawn value."""
    return not setting.operator and is_within(drawn, path.name)


def _may_overlap(pattern: str, name: str) -> bool:
    """Return whether a pattern may match a path, its whole, or one of its parts."""
    pairs = zip(pattern.split("."), name.split("."), strict=False)
    return all(own == "*" or loose(own) == loose(other) for own, other in pairs)


_READ = AttachedCache[DataTable, CheckedModel, DrawsFile]()


def named_file(document: Entry) -> Entry | None:
    """Return the entry with which a scenario names its draws, if it has one."""
    entry = document.get(DRAWS)
    if entry and not isinstance(entry.value, str):
        help = "a param of that name goes under `[params]`"
        raise refuse("`draws`: expected the name of one file, in quotes", entry.span, help)
    return entry if entry and entry.value else None


def read_draws(
    files: Files,
    path: Path,
    named_at: Span | None,
    model: CheckedModel,
    with_entities: Callable[[], PathResolver],
) -> DrawsFile:
    """Read a file of draws, or raise its errors.

    `with_entities` gives a resolver that knows the named entities. It is called only if needed.
    """
    table = open_table(files, path, named_at, model.params, Options(start=model.start), strict=True)
    return _READ.get(table, model, lambda: _read(table, model, with_entities))


def _read(
    table: DataTable, model: CheckedModel, with_entities: Callable[[], PathResolver]
) -> DrawsFile:
    name, count = table.source.name, len(table)
    if not count:
        raise refuse(f"`{name}` has no draws below its header", table.heading_place())
    if count > MOST_ROWS:
        message = f"`{name}` has {count:,} draws, and the limit is {MOST_ROWS:,}"
        help = "use fewer rows, such as every tenth one"
        raise InputError(Diagnostic(Code.LIMIT, message, table.place(MOST_ROWS), help=help))
    headings, resolver = list(_headings(table, model)), PathResolver(model)
    if any("." in each and resolver.scope_of(each) is Scope.FIELD for _, each in headings):
        resolver = with_entities()
    # Samplers write rows that resemble their neighbours, so seeds take them in a shuffled order.
    order = sorted(range(count), key=partial(chain, chain(ORIGIN, count)))
    paths, columns = dict[str, tuple[SettingPath, int]](), dict[str, list[Any]]()
    errors: list[Diagnostic] = []
    for index, heading in headings:
        try:
            if path := _path_of(table, index, heading, resolver, paths):
                table.use("model", [index])
                paths[path.name], values = (path, index), setting_column(table, index, path)
                columns[path.name] = [values[row] for row in order]
        except InputError as error:
            errors += error.diagnostics
    if errors:
        raise InputError(*errors[:MOST_SHOWN])
    if not columns:
        raise refuse(f"no column of `{name}` names a param", table.heading_place())
    return DrawsFile(table, paths, Draws(columns), order)


def _headings(table: DataTable, model: CheckedModel) -> Iterator[tuple[int, str]]:
    """Yield each column that may hold draws, with its heading spelled as a setting's name."""
    spellings = {loose(name): name for name in model.params}
    for index, heading in table.meaningful_columns(model.params):
        if heading in model.params:
            yield index, heading
        elif (part := re.fullmatch(r"(\w+)\[(.+)\]", heading)) and part[1] in model.params:
            yield index, f"{part[1]}.{part[2]}"
        elif "." not in heading and loose(heading) in spellings:
            yield index, spellings[loose(heading)]
        elif not _NUMBERING.fullmatch(heading):
            yield index, heading


def _path_of(
    table: DataTable,
    index: int,
    heading: str,
    resolver: PathResolver,
    earlier: dict[str, tuple[SettingPath, int]],
) -> SettingPath | None:
    """Return what a column sets, or None if it is skipped."""
    span = table.heading_place(index)
    try:
        path = resolver.one(heading, span)
    except InputError as error:
        if heading.startswith(_DISPERSION):
            return None
        if LATER in heading:
            message = f"`{heading}` was fitted with `--at`, but parameter draws apply from tick 0"
            help = "let the rules switch to a second param at that time, and fit that one"
            raise refuse(message, span, help) from None
        for each in error.diagnostics:
            each.help = each.help or "if this is not a setting of the model, remove the column"
        if _WEIGHTS.fullmatch(heading):
            help = "resample the rows by their weights, and leave this column out"
            raise refuse(
                "draws cannot have weights: every row counts equally", span, help
            ) from None
        raise
    if path.scope is Scope.RUN:
        raise refuse(f"`{path.name}` is the same for every seed, so it cannot be drawn", span)
    for name, (_, other) in earlier.items():
        if is_within(name, path.name) or is_within(path.name, name):
            message = f"there are two columns for `{max(name, path.name, key=len)}`"
            related = [(table.heading_place(other), "the first one is here")]
            raise InputError(Diagnostic(Code.TABLE, message, span, related=related))
    return path


def setting_column(table: DataTable, index: int, path: SettingPath) -> list[Any]:
    """Return a column as values of a setting, or raise for the first that does not fit it."""
    values = table.values(index, path.type).tolist()
    for row, value in enumerate(values):
        try:
            if value is EMPTY:
                raise ValueError("this row has no value for it")
            values[row] = path.read(value)
        except ValueError as error:
            raise InputError(table.error_at(row, index, str(error))) from None
    return values
