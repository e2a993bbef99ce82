"""Reads the data of a `table` that the rules declare: its rows' names and its columns' values.

The checker is given a `SheetRows` for each `table`, and asks it for one declared `Column` at a
time. This module applies what the declaration says (`from`, `by` and defaults) to the `DataTable`
that `reader.py` opens.
"""

from collections.abc import Callable, Iterator
from itertools import compress, count, repeat
from operator import add, is_
from typing import Any

from rulesim.diagnostics import MOST_SHOWN, Code, Diagnostic, InputError, Span, closest, listed
from rulesim.files import TABLE_SUFFIXES, Files, format_of, is_pattern
from rulesim.files.workbook_format import TEXT_MARK
from rulesim.language.ir import types
from rulesim.language.ir.declared_tables import LONGEST_KEY, Column, name_in_rules
from rulesim.language.ir.parts import member_of, members, shape_of, zero_value
from rulesim.language.syntax import nodes as s
from rulesim.tabular.categorical import Categorical
from rulesim.tabular.cells import EMPTY, check_for_error
from rulesim.tabular.data_table import DataTable, is_annotation
from rulesim.tabular.declared_options import key_of
from rulesim.tabular.fields import WHOLE, find_field
from rulesim.tabular.headers import last_word, loose, without_unit, words_of
from rulesim.tabular.heading_units import check_units, heading_unit
from rulesim.tabular.numerals import is_numeral
from rulesim.tabular.options import Options
from rulesim.tabular.reader import open_table

# A column of numbers is taken for measurements, unless its heading ends in one of these words. The
# first kind can name a row alone, and the second only together with a name.
_ID_WORDS = ("", "id", "no", "nr", "number", "code", "key", "index")
_ORDER_WORDS = (
    *("step", "stage", "sequence", "seq", "op", "operation", "level", "tier", "rank", "round"),
    *("wave", "turn", "date", "year", "month", "week", "day"),
)


def _has_no_column(column: s.Column) -> bool:
    """Tell whether a column is declared `from none`, so that every row has its default."""
    return column.heading is not None and column.heading.value is None


def open_sheet(files: Files, declaration: s.Table, options: Options) -> DataTable:
    """Open the file that a `table` declaration names."""
    path, sheet = declaration.file, declaration.sheet
    if format_of(path) not in TABLE_SUFFIXES:
        message = f"`{path.name}` is not a table file"
        notes = [f"a table file's name ends in {', '.join(TABLE_SUFFIXES)}; .gz may follow"]
        raise InputError(Diagnostic(Code.FILE, message, declaration.path.span, notes=notes))
    if "*" in path.name and not is_pattern(path):
        message = "a pattern with `*` can only match JSON, YAML or TOML files"
        raise InputError(Diagnostic(Code.FILE, message, declaration.path.span))
    columns = (each for each in declaration.columns if not _has_no_column(each))
    keys = {each: key_of(each.heading, each.name.text) for each in columns}
    return open_table(
        files,
        path,
        declaration.path.span,
        [key_of(declaration.key, "name"), *keys.values()],
        options,
        sheet_at=sheet.span if sheet else None,
        lists=[key for each, key in keys.items() if _is_multivalued(each.type)],
    )


def _is_multivalued(written: s.Node | None) -> bool:
    """Tell whether a type, as it is written, has a list or a vec in it."""
    words = (each.text for each in s.walk(written) if isinstance(each, s.Name)) if written else ()
    return not {"list", "vec"}.isdisjoint(words)


def row_name(text: str) -> str:
    """Return a cell's text as the name of its row."""
    return " ".join((text[1:] if text[:1] == TEXT_MARK and is_numeral(text) else text).split())


class SheetRows:
    """The rows of one declared `table`. It implements `language.ir.declared_tables.Rows`.

    Making one reads and checks the rows' `names`. Errors are raised as `InputError`.
    """

    def __init__(self, files: Files, declaration: s.Table, options: Options) -> None:
        self._declaration = declaration
        self.table = table = open_sheet(files, declaration, options)
        self.file_name = table.source.name
        self.headings, self.warnings = table.headings, table.warnings
        # For each declared column, the file's column for each of its parts, or for its `WHOLE`.
        self.columns_of: dict[str, dict[str, int]] = {}
        if not len(table):
            message = f"`{table.source.name}` has no rows under its header"
            raise InputError(Diagnostic(Code.TABLE, message, declaration.path.span))
        # The column that names the rows, unless they are just numbered or are named by their keys.
        self.name_column = None if declaration.key_columns else self._naming_column()
        if declaration.key_columns:
            self.names = self._names_of_keys()
        elif self.name_column is None:
            self.names = [str(number) for number in range(1, len(table) + 1)]
        else:
            self.names = table.columns[self.name_column].map(row_name).tolist()
            self._check_names(self.name_column)

    def use(self) -> None:
        """Note that the model reads these rows, so that its stored files hold them."""
        self.table.use("model")

    def place(self, row: int, column: Column | None = None, part: str = WHOLE) -> Span:
        """Return the place of a cell, or of the row's name if the file has no such column."""
        found = self.columns_of.get(column.title, {}) if column else {}
        index = found.get(part, next(iter(found.values()), self.name_column or 0))
        return self.table.place(row, index)

    def value_place(self, row: int, column: Column, part: str) -> Span | None:
        """Return the text to replace to give a cell, or a part of it, a new value; or else None."""
        found = self.columns_of[column.title]
        if part in found:
            return self.table.value_place(row, found[part], None)
        if WHOLE not in found:
            return None
        return self.table.value_place(row, found[WHOLE], lambda key: loose(key) == loose(part))

    # The names of the rows

    def _naming_column(self) -> int | None:
        """Return the column that names the rows, or None if they are just numbered."""
        table, written = self.table, self._declaration.key
        if not written:
            return table.find_names(self._declaration.path.span) if table.has_header else None
        if (found := table.find(key := key_of(written, ""), written.span)) is None:
            raise InputError(table.missing(key, written.span))
        return found

    def _names_of_keys(self) -> list[str]:
        """Return the name of each row of a table that is looked up by keys: their texts."""
        declared = {each.name.text: each for each in self._declaration.columns}
        names: list[str] = []
        for name in self._declaration.key_columns:
            if not (column := declared.get(name.text)):
                message = f"`{self._declaration.name.text}` declares no column named `{name.text}`"
                help = f'declare it; or, to name the rows by that heading, write `by "{name.text}"`'
                raise InputError(Diagnostic(Code.UNKNOWN_FIELD, message, name.span, help=help))
            key = key_of(column.heading, name.text)
            if (index := self.table.find(key, column.span)) is None:
                raise InputError(self.table.missing(key, column.name.span))
            cells = self.table.columns[index]
            if max(map(len, cells.values)) > LONGEST_KEY:
                row = cells.rows_where(lambda text: len(text) > LONGEST_KEY)[0]
                cause = f"a key can have at most {LONGEST_KEY} characters"
                raise InputError(self.table.error_at(row, index, cause))
            names = (
                list(map(add, names, cells.map(" ".__add__).tolist())) if names else cells.tolist()
            )
        return names

    def _check_names(self, name_column: int) -> None:
        """Raise `InputError` for names that are empty, repeated or a spreadsheet's error."""
        table, first_rows, errors = self.table, dict[str, int](), list[Diagnostic]()
        for row, name in enumerate(self.names):
            if len(errors) == MOST_SHOWN:
                break
            try:
                check_for_error(name)
            except ValueError as error:
                errors.append(table.error_at(row, name_column, str(error)))
                continue
            if not name:
                errors.append(table.error_at(row, name_column, "this row has no name"))
                condition = f'`where "{table.headings[name_column]}" != none`'
                otherwise = (
                    self._other_names(id_words=()) or f", or leave such rows out with {condition}"
                )
                errors[-1].help = f"name it{otherwise}"
            elif (first := first_rows.setdefault(name, row)) != row:
                # One repeat is enough to report, since the remedy is usually another column.
                message = f"two rows of `{self._declaration.name.text}` are named `{name}`"
                related = [(table.place(first, name_column), "the first")]
                help = f"rename one of them{self._other_names() or self._other_keys(name_column)}"
                place = table.place(row, name_column)
                raise InputError(Diagnostic(Code.TABLE, message, place, related=related, help=help))
        if errors:
            raise InputError(*errors)

    def _labels(self, words: tuple[str, ...]) -> Iterator[tuple[int, list[str]]]:
        """Yield the index and texts of each column that has no gaps, and could label the rows.

        A column of numbers counts only if its heading ends in one of `words`.
        """
        for index, heading in enumerate(self.headings[:MOST_SHOWN]):
            texts = self.table.columns[index].tolist()
            if any(map(is_numeral, texts[:MOST_SHOWN])):
                is_label = last_word(heading) in words and without_unit(heading) == heading
            else:
                is_label = not is_annotation(heading)
            if heading and is_label and all(texts):
                yield index, texts

    def _other_names(self, id_words: tuple[str, ...] = _ID_WORDS) -> str:
        """Return the end of a message that offers a column with no gaps or repeats, if any."""
        for index, texts in self._labels(id_words):
            if len(set(texts)) == len(texts):
                return f', or name the rows by another column: add `by "{self.headings[index]}"`'
        return ""

    def _other_keys(self, name_column: int) -> str:
        """Return the end of a message that offers to look the rows up by two columns."""
        declared = {
            self.table.find(key_of(each.heading, each.name.text)): each.name.text
            for each in self._declaration.columns
            if not _has_no_column(each)
        }
        keys = "COLUMN, COLUMN"
        for index, texts in self._labels((*_ID_WORDS, *_ORDER_WORDS)):
            if len(set(zip(self.names, texts, strict=True))) == len(texts):
                keys = ", ".join(
                    declared.get(at) or name_in_rules(self.headings[at])
                    for at in (name_column, index)
                )
                break
        return f", or look the rows up by several declared columns: add `by {keys}`"

    # The values of the columns

    def read(self, column: Column) -> list[Any]:
        """Return a declared column's value for each row, or its default where there is none."""
        found = self.columns_of[column.title] = self._find(column.written, column.item)
        has_default = column.written.value is not None
        if not found:
            if not has_default:
                raise InputError(self._missing(column))
            if doubt := self._doubt_about_absence(column):
                self.table.doubt(doubt)
            return [column.default] * len(self.names)
        if WHOLE in found:
            return self._cells(column, WHOLE)
        parts, shape = members(column.item), shape_of(types.required(column.item))
        assert shape
        if missing_parts := [part for part in parts if part not in found and not has_default]:
            message = f"`{self.table.source.name}` has no column for {listed(missing_parts)}"
            help = f"add it, or give `{column.title}` a default"
            raise InputError(Diagnostic(Code.TABLE, message, column.span, help=help))
        pieces = [
            self._cells(column, part)
            if part in found
            else [_default(column, part)] * len(self.names)
            for part in parts
        ]
        if any(piece[0] is EMPTY for piece in pieces):
            raise InputError(self._missing(column))
        return [shape.join(list(each)) for each in zip(*pieces, strict=True)]

    def _find(self, written: s.Column, type: types.Type) -> dict[str, int]:
        if _has_no_column(written):
            return {}
        key = key_of(written.heading, written.name.text)
        return find_field(self.table, key, type, self.name_column, written.name.span)

    def _cells(self, column: Column, part: str) -> list[Any]:
        """Return the values in the file's column for a part, or for the `WHOLE`."""
        index = self.columns_of[column.title][part]
        type = members(column.item)[part] if part else column.item
        cells = self.table.values(index, type)
        check_units(self.table, index, type)
        if isinstance(column.item, types.PerEnum) or _has_empty(cells):
            default = _default(column, part)
            cells = cells.map(lambda value: _completed(column, part, value, default))
            if rows := cells.rows_where(lambda value: value is EMPTY)[:MOST_SHOWN]:
                raise InputError(*(self._empty(column, row, index) for row in rows))
            self.warnings += [w for w in self.table.misspelt_keys(index) if w not in self.warnings]
        return cells.tolist()

    def parser(self, column: Column, part: str) -> Callable[[str], Any]:
        """Return a function from a cell's new text to its value, which may raise `ValueError`."""
        cells = self.table.cells(self.columns_of[column.title][part])
        type = members(column.item)[part] if part else column.item

        def parse(text: str) -> Any:
            value = cells.value(type, text)
            if value is EMPTY or isinstance(value, dict):
                value = _completed(column, part, value, _default(column, part))
            if value is EMPTY:
                raise ValueError("it has no value, and no default")
            return value

        return parse

    def _empty(self, column: Column, row: int, index: int) -> Diagnostic:
        """Return the error for an empty cell that has no default."""
        diagnostic = self.table.error_at(row, index, f"`{self.names[row]}` has no value here")
        diagnostic.related = [(column.span, "this has no default")]
        diagnostic.help = f"fill it in, give `{column.title}` a default, or make it optional"
        if isinstance(column.item, types.PerEnum):
            diagnostic.help = f"fill it in, or give `{column.title}` a default, such as `= 0`"
        return diagnostic

    # Columns that are not there

    def _missing(self, column: Column) -> Diagnostic:
        """Return the error for a declared column that is not in the file."""
        heading = column.written.heading
        key, span = key_of(heading, column.title), heading.span if heading else column.span
        if _has_no_column(column.written):
            return Diagnostic(Code.TABLE, "a column `from none` needs a default", span)
        diagnostic = self.table.missing(key, span)
        if isinstance(column.item, types.PerEnum):
            diagnostic.message += f", nor one for each `{column.item.enum}`"
        if similar := self._similar_heading(str(key)):
            diagnostic.help = f'to read the column `{similar}`, write `from "{similar}"`'
            if unit := heading_unit(self.table, self.headings.index(similar)):
                meaning = {"%": "percentages", "deg": "angles"}.get(unit, "durations")
                diagnostic.help += (
                    "; its numbers are then read as written, without the heading's unit, so if "
                    f"they are {meaning}, multiply them by `1{unit}` in the rules, or write the "
                    f"unit in each cell, as in `8{unit}`"
                )
        elif not heading and column.written.value is None:
            diagnostic.help = 'name its heading with `from "…"`, or give it a default with `= …`'
        return diagnostic

    def _doubt_about_absence(self, column: Column) -> Diagnostic | None:
        """Return the error for a column that is not there, if its default may be hiding a typo."""
        written = column.written
        if _has_no_column(written):
            return None
        if not (written.heading or self._similar_heading(column.title) or not self._taken(column)):
            return None
        diagnostic = self._missing(column)
        remedy = "to give every row the default, write `from none`"
        diagnostic.help = "; ".join(filter(None, [diagnostic.help, remedy]))
        return diagnostic

    def _taken(self, column: Column) -> set[int]:
        """Return the file's columns that the declared ones of a column's table read."""
        others = column.table.columns.values()
        return {at for each in others for at in self._find(each.written, each.item).values()}

    def _similar_heading(self, wanted: str) -> str | None:
        """Return an unread heading that is the wanted one with a unit, more words or a typo."""
        table = self.table
        keys = (key_of(each.heading, each.name.text) for each in self._declaration.columns)
        taken = {self.name_column, *table.used_columns, *map(table.find, keys)}
        others = [
            h
            for at, h in enumerate(table.headings)
            if h and at not in taken and not is_annotation(h)
        ]
        close = (each for each in others if loose(without_unit(each)) == loose(wanted))
        longer = (each for each in others if f" {words_of(wanted)} " in f" {words_of(each)} ")
        by_spelling = {loose(each): each for each in others}
        return (
            next(close, None)
            or by_spelling.get(closest(loose(wanted), by_spelling) or "")
            or next(longer, None)
        )


def _has_empty(cells: Categorical[Any]) -> bool:
    """Tell whether any row's cell gives no value."""
    codes = set(compress(count(), map(is_, cells.values, repeat(EMPTY))))
    return cells.unused(codes) != codes


def _default(column: Column, part: str) -> Any:
    """Return the value for an empty cell of a column or of one of its parts, or else `EMPTY`."""
    type = members(column.item)[part] if part else column.item
    if part and column.default is not None:
        return member_of(column.item, column.default, part)
    if column.written.value is not None and not part:
        return column.default
    if isinstance(type, types.ListOf):
        return []
    return None if isinstance(type, types.Optional) else EMPTY


def _completed(column: Column, part: str, value: Any, default: Any) -> Any:
    """Return a cell's value with the default for all that it leaves out.

    Without a default, the items that a cell such as `3 ore` does not name are zero.
    """
    if isinstance(value, dict) and not part:
        return (zero_value(column.item) if default is EMPTY else default) | value
    return default if value is EMPTY else value
