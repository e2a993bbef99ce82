"""Checks rules together with the sheets of their tables.

A scenario's `[tables]` can swap a table's sheet by name. `--with FILE.csv` names no table, so the
file replaces the sheet that it most resembles.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span, listed, unknown
from rulesim.files import TABLE_SUFFIXES, Files, absolute, format_of
from rulesim.language.check.checker import check, check_despite_errors
from rulesim.language.check.context import Context
from rulesim.language.ir.declared_tables import Rows
from rulesim.language.ir.model import CheckedModel
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.linker import Linked, link
from rulesim.scenario.entries import Entry
from rulesim.tabular.data_files import read_data
from rulesim.tabular.declared_options import ValuesOf, declared_options
from rulesim.tabular.options import checked_text
from rulesim.tabular.table_rows import SheetRows

Paths = Iterable[tuple[Path, Span | None]]
# Where rules are only checked, and not run, their tables' dates may count from any day.
_ANY_START = datetime(2000, 1, 1)


def is_sheet(path: Path) -> bool:
    return format_of(path) in TABLE_SUFFIXES


def check_files(
    paths: Paths, files: Files, tables: Entry | None = None, start: datetime | None = None
) -> CheckedModel:
    """Return the checked model. `paths` has the rules, and any sheets to swap in.

    `tables` is a scenario's `[tables]`, and `start` the date from which it counts.
    """
    paths = list(paths)
    linked = link([each for each in paths if not is_sheet(each[0])], files)
    if not linked.errors:
        if tables:
            _swap_named(linked, tables)
        for path in (path for path, _ in paths if is_sheet(path)):
            _swap_fitting(linked, path, files)
    return check(linked, partial(_open, files, start), start)


def check_files_despite_errors(paths: Iterable[Path], files: Files) -> Context:
    """Return all that the checker can find out about some rules, with their errors."""
    linked = link([(path, None) for path in paths], files)
    return check_despite_errors(linked, partial(_open, files, _ANY_START), _ANY_START)


def _open(files: Files, start: datetime | None, declaration: s.Table, values_of: ValuesOf) -> Rows:
    rows = SheetRows(files, declaration, declared_options(declaration, values_of, start))
    rows.use()
    return rows


def _tables(linked: Linked) -> dict[str, s.Table]:
    declared = linked.declarations.values()
    return {each.name.text: each for each in declared if isinstance(each, s.Table)}


def _swap_named(linked: Linked, tables: Entry) -> None:
    """Replace the sheets that a scenario's `[tables]` names."""
    declared = _tables(linked)
    if not isinstance(tables.value, dict):
        message = '`tables`: expected a table, as in `[tables]` and then `Card = "other.csv"`'
        raise InputError(Diagnostic(Code.SETTING, message, tables.span))
    for name, entry in tables.value.items():
        if name not in declared:
            message = f"there is no table named `{name}`"
            among = "the tables are"
            raise InputError(unknown(Code.SETTING, message, name, entry.key_span, declared, among))
        given = entry.value if isinstance(entry.value, dict) else {"file": entry}
        if not given or any(
            key not in ("file", "sheet", "encoding") or not isinstance(each.value, str)
            for key, each in given.items()
        ):
            message = f'`{name}`: expected a file in quotes, or `{{ file = "…", sheet = "…" }}`'
            raise InputError(Diagnostic(Code.SETTING, message, entry.span))
        names = {key: s.Name(each.span, each.value) for key, each in given.items()}
        old = declared[name]
        linked.declarations["type", name] = replace(
            old,
            path=names.get("file", old.path),
            sheet=names.get("sheet", old.sheet),
            encoding=names.get("encoding", old.encoding),
        )


def _swap_fitting(linked: Linked, path: Path, files: Files) -> None:
    """Put the file in place of the tables that it fits."""
    declared = _tables(linked)
    # The file is taken to be in the code page of those that it may replace.
    named = [each.encoding for each in declared.values() if each.encoding]
    code_page = checked_text("encoding", named[0].text, named[0].span) if named else ""
    source, data = read_data(files, path, None, code_page)
    swapped = {
        name: replace(old, path=s.Name(old.path.span, absolute(path).as_posix()))
        for name, old in declared.items()
    }
    # A manifest has the choice already, and lacks the replaced sheets that it was made from.
    known = [name for name in data.replaces if name in declared]
    data.replaces = known or _fitting_tables(source, declared, swapped, files)
    linked.declarations |= {("type", name): swapped[name] for name in data.replaces}


def _fitting_tables(
    source: Source, declared: dict[str, s.Table], swapped: dict[str, s.Table], files: Files
) -> list[str]:
    """Return the tables whose sheets a file replaces, or raise if that is not clear.

    A workbook replaces each table that it has a sheet for. Any other file replaces one.
    """
    is_partial = any(_lacks_columns(old, files) for old in declared.values())
    fits = {name: _fit(declared[name], new, files, is_partial) for name, new in swapped.items()}
    best = [name for name, fit in fits.items() if fit and fit == max(fits.values())]
    if source.sheet_lines:
        best = [name for name, fit in fits.items() if fit and declared[name].sheet] or best
    # If only one table is a candidate, reading the file as that table gives the best errors.
    namesakes = [name for name, old in declared.items() if old.file.name == source.path.name]
    if len(namesakes) == 1 and not fits[namesakes[0]]:
        best = namesakes
    elif not best and len(declared) == 1:
        best = list(declared)
    if not best or (best[1:] and not all(declared[n].sheet and source.sheet_lines for n in best)):
        message = f"`{source.name}` fits {'several tables' if best else 'no table'} of this model"
        notes = [f"{'they' if best else 'its tables'} are: {listed(best or declared)}"]
        help = "name the table that it replaces under `[tables]` in a scenario" if declared else ""
        raise InputError(
            Diagnostic(Code.TABLE, message, notes=notes if declared else [], help=help)
        )
    return best


def _lacks_columns(table: s.Table, files: Files) -> bool:
    """Return whether a table's file is a manifest's extract, of which columns were left out."""
    with suppress(InputError):
        stored = (
            read_data(files, table.file, table.path.span)[1].stored if files.is_stored else None
        )
        return bool(stored and any(each.left_out == "columns" for each in stored.extract.tables))
    return False


def _fit(old: s.Table, new: s.Table, files: Files, is_partial: bool) -> float:
    """Add up the shares of headings and of rows' names that two sheets have in common.

    With `is_partial`, the old one may have had any of the new one's other headings, so those do not
    count against it.
    """
    with suppress(InputError):
        olds, news = (_rows_to_compare(each, files) for each in (old, new))
        known, headings = _words(olds.headings), _words(news.headings)
        shared = _overlap(known, headings & known if is_partial else headings)
        return shared + _overlap(_words(olds.names), _words(news.names))
    return 0


def _rows_to_compare(table: s.Table, files: Files) -> SheetRows:
    """Return a table's rows; or all of its file's, if its `where` does not suit that file."""
    options = declared_options(table, None, _ANY_START)
    try:
        return SheetRows(files, table, options)
    except InputError:
        return SheetRows(files, table, replace(options, where=()))


def _words(texts: list[str]) -> set[str]:
    return {text.casefold() for text in texts} - {"", "name"}


def _overlap(ours: set[str], theirs: set[str]) -> float:
    return len(ours & theirs) / max(len(ours | theirs), 1)
