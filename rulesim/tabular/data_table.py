"""`DataTable`: a table whose headings and rows are known, and whose cells can be parsed.

`reader.py` makes one from a user's sheet, `documents/` from JSON, YAML or TOML, and
`stored/tables.py` from the extract in a manifest. An extract holds only what was read, so a table
notes which columns were used and what each lookup gave. Headings are compared in the form that
`headers.loose` returns.
"""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Literal, NamedTuple

from rulesim.diagnostics import (
    MOST_SHOWN,
    Code,
    Diagnostic,
    InputError,
    Source,
    Span,
    listed,
    unknown,
)
from rulesim.language.ir import types
from rulesim.language.ir.types import Type
from rulesim.tabular.categorical import Categorical
from rulesim.tabular.cells import EMPTY, Cells
from rulesim.tabular.conditions import meets
from rulesim.tabular.dated_cells import date_as_number
from rulesim.tabular.headers import loose, names_in
from rulesim.tabular.numerals import shown_marks
from rulesim.tabular.options import Condition, Key, Options, name_pattern
from rulesim.tabular.sheets import Sheet

NOTE_HEADINGS = ("note", "notes", "comment", "comments", "remarks", "description")
# The headings that pandas, R and people give a column of row numbers.
ROW_NUMBERS = re.compile(r"#?|Unnamed: 0(\.[0-9])?|\.\.\.1")

# Which columns a stored table lacks: none, only notes and row numbers, or others too.
LeftOut = Literal["nothing", "notes", "columns"]
# What reads a table: the model, or only a study of it, as with `--fit` and `--points`.
Reader = Literal["model", "study"]


@dataclass(frozen=True)
class TableRequest:
    """What a caller asks of a file. The search for the sheet, header and rows depends on it."""

    # The columns that are expected. It is not an error if the file lacks some.
    keys: tuple[Key, ...]
    # The keys whose cells hold several values. Commas there are no evidence of a decimal mark.
    lists: tuple[Key, ...]
    # Whether every column is read, so that one without a heading is an error.
    strict: bool
    options: Options

    @cached_property
    def headings(self) -> set[str]:
        """The keys that are headings and not positions, in normalized form."""
        return {loose(key) for key in self.keys if isinstance(key, str)}


class ParsedColumn(NamedTuple):
    """A column's cells as values."""

    # `EMPTY` stands where a cell gives no value, or cannot be parsed.
    values: Categorical[Any]
    # For the first rows whose cell cannot be parsed, the cause in words for the user.
    failures: dict[int, str]


def is_annotation(heading: str) -> bool:
    """Tell whether a heading is that of notes or of row numbers, which are not data."""
    return loose(heading) in NOTE_HEADINGS or bool(ROW_NUMBERS.fullmatch(heading))


def fingerprint(name: str) -> str:
    """Return 20 bits of a name's hash: enough to rule most names out, too few to tell the name."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:5]


def _parse_each(
    parse: Callable[[str], Any], texts: Iterable[str]
) -> tuple[list[Any], dict[str, str]]:
    """Return the value of each text, or `EMPTY`, and the cause for each that `parse` refuses."""
    values, causes = [], {}
    for text in texts:
        try:
            values.append(parse(text))
        except ValueError as error:
            values.append(EMPTY)
            causes[text] = str(error)
    return values, causes


def _about_condition(
    condition: Condition, texts: Categorical[str], code: Code, words: str
) -> Diagnostic:
    """Return a message about a condition of `where`, which lists the texts of its column."""
    notes = [f"its column has: {listed(set(filter(None, texts.values)))}"]
    return Diagnostic(code, f"{words} this condition", condition.span, notes=notes)


class DataTable(ABC):
    """A header, and the rows of data below it.

    Rows and columns count from 0, and row 0 is the first row of data. Without a header, every
    heading is empty.
    """

    # The rows of data, without the header, remarks and totals.
    body: Sheet
    headings: list[str]
    has_header: bool
    # The number that the user knows the header's row by.
    header_row: int
    # The columns that the request covers. Their numbers show best how the table writes decimals.
    _requested_columns: list[int]
    # The table as its file has it, if this is a copy with other texts.
    original: "DataTable | None" = None

    def __init__(
        self,
        source: Source,
        request: TableRequest,
        sheet_name: str,
        separator: str,
        is_document: bool = False,
    ) -> None:
        """Start a table. One in a workbook has a `sheet_name`, and any other a `separator`."""
        self.source, self.request = source, request
        self.sheet_name, self.separator, self.is_document = sheet_name, separator, is_document
        # For a heading that is not there and is no valid path, what is wrong with it.
        self.causes_of_absence: dict[Key, str] = {}
        self.warnings: list[Diagnostic] = []
        self._cells: dict[int, Cells] = {}
        # Who reads the table. While this is None, none of the table is stored.
        self.reader: Reader | None = None
        self.used_columns: set[int] = set()
        # The column of each condition of `where`. Its cells are stored only if it is also used.
        self.tested_columns: list[int] = []
        # The answers that were given about columns, so that a stored copy can give the same.
        self.lookups: dict[Key, int | None] = {}
        self.decimal_marks: dict[int, set[str]] = {}
        self.naming_column: int | None = None

    def __len__(self) -> int:
        return len(self.body)

    @property
    def columns(self) -> Sequence[Categorical[str]]:
        """The text of the rows of data, by column."""
        return self.body.columns

    def use(self, reader: Reader, columns: Iterable[int] = ()) -> None:
        """Note that `reader` reads the table: these columns, and any that `find` returns."""
        self.reader = "model" if self.reader == "model" else reader
        self.used_columns.update(columns)

    def _unused_headings(self) -> list[str]:
        return [each for index, each in enumerate(self.headings) if index not in self.used_columns]

    def left_out(self) -> LeftOut:
        """Return which columns a stored copy would lack."""
        if not (unused := self._unused_headings()):
            return "nothing"
        return "notes" if self.has_header and all(map(is_annotation, unused)) else "columns"

    def unused_fingerprints(self) -> set[str]:
        """Return the fingerprints of the names under which an unused column could be asked for."""
        unused = filter(None, self._unused_headings())
        return {fingerprint(name) for heading in unused for name in names_in(heading)}

    def twinned_columns(self) -> set[int]:
        """Return the used columns whose heading is like an unused one's, as `hp` is like `HP`."""
        unused = {loose(each) for each in self._unused_headings() if each}
        return {index for index in self.used_columns if loose(self.headings[index]) in unused}

    def place(self, row: int, column: int = 0) -> Span:
        """Return where a cell is in its file."""
        return self.body.place(row, column)

    def value_place(self, row: int, column: int, part: Callable[[str], bool] | None) -> Span | None:
        """Return the text to replace to give a cell a new value, or None if there is no such text.

        `part` tells the key of one item inside the cell, if only that is to change.
        """
        return None if part else self.place(row, column)

    def cell_name(self, row: int, column: int, name: str = "") -> str:
        """Return what a message calls a cell. Its column goes by `name`, or by its heading."""
        name = name or self.headings[column]
        subject = f"`{name}`" if name else f"column {column + 1}"
        return f"{subject} in row {self.place(row, column).row}"

    def with_texts(self, texts: Mapping[tuple[int, int], str]) -> "DataTable":
        """Return a copy in which some cells, given by row and column, have other texts."""
        changed: dict[int, dict[int, str]] = {}
        for (row, column), text in texts.items():
            changed.setdefault(column, {})[row] = text
        columns = [each.changed(changed.get(at, {})) for at, each in enumerate(self.columns)]
        table = copy(self)
        table.body, table._cells = replace(self.body, columns=columns), {}
        table.original = self if self.original is None else self.original
        return table

    def doubt(self, diagnostic: Diagnostic) -> None:
        """Raise an error for something ambiguous. In a stored run, add it as a warning instead."""
        if not self.request.options.is_stored:
            raise InputError(diagnostic)
        if (warning := replace(diagnostic, code=Code.ODD_ROW)) not in self.warnings:
            self.warnings.append(warning)

    def rows_not_chosen(self) -> set[int]:
        """Return the rows that fail a condition of `where`. Raise `InputError` if all do."""
        left_out: set[int] = set()
        for condition in self.request.options.where:
            if (column := self._search(condition.key, condition.span)) is None:
                raise InputError(self.missing(condition.key, condition.span))
            self.tested_columns.append(column)
            test, texts = meets(condition, self.cells(column)), self.columns[column]
            met, causes = _parse_each(test, texts.values)
            for row in texts.rows_where(causes.__contains__) if causes else ():
                if row not in left_out:
                    raise InputError(self.error_at(row, column, causes[texts[row]]))
            failing = Categorical(met, texts.codes).rows_where(lambda each: each is not True)
            left_out.update(failing)
            if len(self) and len(left_out) == len(self):
                raise InputError(
                    _about_condition(condition, texts, Code.TABLE, "no rows are left after")
                )
            if condition.op == "not" and not failing:
                self.warnings.append(
                    _about_condition(condition, texts, Code.ODD_ROW, "no rows are excluded by")
                )
        return left_out

    def rows_named(self, option: str, names: tuple[str, ...], usual: Iterable[int]) -> set[int]:
        """Return the rows that an option such as `skip` names, and warn of a name that has none.

        A name may be in the columns of `by`, or in one of the `usual` ones.
        """
        given = (self._search(key, None) for key in self.request.options.named_by)
        columns = [self.columns[at] for at in {*usual, *given} if at is not None] if names else []
        found: set[int] = set()
        for name in names:
            # A footnote's own `*` is no wildcard.
            is_exact = any(name in column.values for column in columns)
            is_named = name.__eq__ if is_exact else name_pattern(name).fullmatch
            rows = {row for column in columns for row in column.rows_where(is_named)}
            found |= rows
            if not rows:
                line = self.request.options.line(option, name)
                message = f"{line} matches no row of `{self.source.name}`"
                known = {text for column in columns for text in column.values[:MOST_SHOWN] if text}
                notes = [f"its rows include: {listed(known)}"]
                self.warnings.append(
                    Diagnostic(Code.ODD_ROW, message, self.source.named_at, notes=notes)
                )
        return found

    def rows_past_end(self, usual: Iterable[int]) -> range:
        """Return the rows from the one that `until` names on. `usual` is as for `rows_named`."""
        until = self.request.options.until
        ends = self.rows_named("until", (until,), usual) if until else ()
        return range(min(ends, default=len(self)), len(self))

    @abstractmethod
    def heading_place(self, column: int = 0) -> Span:
        """Return where a column's heading is in its file."""

    def find(self, key: Key, requested_at: Span | None = None) -> int | None:
        """Return the column at a position, or with a heading, or None. Note it as used.

        An exact match is preferred to one that is the same when normalized. If two columns fit
        equally well, `InputError` is raised.
        """
        column = self.lookups[key] = self._search(key, requested_at)
        if column is not None:
            self.used_columns.add(column)
        return column

    def confirm_absent(self, heading: str, requested_at: Span | None) -> None:
        """Raise `InputError` if a heading is missing only because a stored copy left it out.

        The answer is noted, so that a stored copy of this table can give it too.
        """
        if loose(heading) not in map(loose, self.headings):
            self.find(heading, requested_at)

    @cached_property
    def _by_heading(self) -> dict[Callable[[str], str], dict[str, list[int]]]:
        """For each way to normalize a heading, the strictest first: the columns that have each."""
        found: dict[Callable[[str], str], dict[str, list[int]]] = {}
        for normalize in (lambda text: " ".join(text.split()), loose):
            columns = found[normalize] = {}
            for index, each in enumerate(self.headings):
                columns.setdefault(normalize(each), []).append(index)
        return found

    def _search(self, key: Key, requested_at: Span | None) -> int | None:
        """Return the column for `find`, without noting it."""
        if isinstance(key, int):
            return key - 1 if 0 < key <= len(self.headings) else None
        for normalize, columns in self._by_heading.items():
            found = columns.get(normalize(key), [])
            if len(found) > 1:
                related = [(self.heading_place(found[0]), "the first")]
                message, place = f"there are two columns for `{key}`", self.heading_place(found[1])
                help = f"name one by its position, which is {found[0] + 1} or {found[1] + 1}"
                raise InputError(Diagnostic(Code.TABLE, message, place, related=related, help=help))
            if found:
                return found[0]
        return None

    def find_names(self, requested_at: Span | None) -> int:
        """Return the column that names the rows when there is no `by`, and note it as used."""
        self.naming_column = self._search_names(requested_at)
        self.used_columns.add(self.naming_column)
        return self.naming_column

    def _search_names(self, requested_at: Span | None) -> int:
        """Return the column headed `name`, or else the first that does not just number the rows."""
        if (named := self.find("name", requested_at)) is not None:
            return named
        filled = [index for index, column in enumerate(self.columns) if any(column.values)]
        # Some studios mark the rows of the header with `##`, in a column of its own.
        filled = [index for index in filled if not self.headings[index].startswith("##")] or filled
        # The corner of a matrix has no heading either, but it is above words.
        is_numbering = is_annotation(self.headings[filled[0]]) and all(
            text.isdigit() for text in self.columns[filled[0]].tolist()
        )
        return filled[1] if is_numbering and len(filled) > 1 else filled[0]

    def missing(self, key: Key, requested_at: Span | None) -> Diagnostic:
        """Return the error for a key that `find` did not find. It lists the table's columns."""
        if isinstance(key, int):
            message = f"`{self.source.name}` has no column {key}: it has {len(self.headings)}"
            return Diagnostic(Code.TABLE, message, requested_at)
        message = f"`{self.source.name}` has no column `{key}`"
        known = list(filter(None, self.headings))
        found = unknown(Code.TABLE, message, key, requested_at, known, "its columns are")
        if self.has_header and not self.is_document:
            found.related = [(self.heading_place(), "the header")]
        if key in self.causes_of_absence:
            found.notes = [self.causes_of_absence[key], *found.notes]
        # A heading need not be a name that the rules could write.
        found.help, found.fix = "", None
        return found

    @property
    def _has_points(self) -> bool:
        """Whether the file tells numbers from texts, and so writes every number with a point."""
        return self.is_document or not self.separator

    def cells(self, column: int) -> Cells:
        """Return the parser for a column's cells."""
        if column not in self._cells:
            texts = self.columns[column].values
            marks = partial(self._noted_marks, column)
            self._cells[column] = Cells(texts, marks, self._has_points, self.request.options)
        return self._cells[column]

    def values(self, column: int, type: Type) -> Categorical[Any]:
        """Return a column's values, with `EMPTY` where a cell gives none, or raise `InputError`."""
        values, failures = self.parse(column, type)
        if failures:
            raise InputError(
                *(self.error_at(row, column, cause) for row, cause in failures.items())
            )
        return values

    def parse(self, column: int, type: Type) -> ParsedColumn:
        """Parse a column's cells as values of a type, and continue past those that are wrong."""
        texts = self.columns[column]
        is_time = self.request.options.start and types.required(type) is types.FLOAT
        if is_time and (number := date_as_number(self.headings[column], texts.values)):
            cause = f"{number} would be read as seconds; write it as a date, such as 2026-01-31"
            failures = dict.fromkeys(texts.rows_where(number.__eq__)[:1], cause)
            return ParsedColumn(texts.map(lambda _: EMPTY), failures)
        if plain := self.cells(column).parse_in_bulk(type, texts.values):
            return ParsedColumn(Categorical(plain, texts.codes), {})
        return self.parse_with(lambda cells, text: cells.value(type, text), column)

    def parse_with(self, parser: Callable[[Cells, str], Any], column: int) -> ParsedColumn:
        """Parse each distinct text of a column once. `parser` raises `ValueError` if it cannot."""
        texts, cells = self.columns[column], self.cells(column)
        values, causes = _parse_each(partial(parser, cells), texts.values)
        rows = texts.rows_where(causes.__contains__)[:MOST_SHOWN] if causes else []
        failures = {row: causes[texts[row]] for row in rows}
        return ParsedColumn(Categorical(values, texts.codes), failures)

    def error_at(self, row: int, column: int, cause: str, name: str = "") -> Diagnostic:
        """Return the error for a cell. It calls the column `name`, or else by its heading."""
        message = f"{self.cell_name(row, column, name)}: {cause}"
        return Diagnostic(Code.TABLE, message, self.place(row, column))

    def misspelt_keys(self, column: int) -> list[Diagnostic]:
        """Return a warning for each key that some rows seem to have in place of a column's own."""
        return []

    def meaningful_columns(self, known: Collection[str]) -> Iterator[tuple[int, str]]:
        """Yield each column with its heading, except notes and row numbers not in `known`."""
        for index, heading in enumerate(self.headings):
            if heading in known or not is_annotation(heading):
                yield index, heading

    def _noted_marks(self, column: int) -> set[str]:
        """Return a column's decimal marks, and note them for its extract."""
        self.decimal_marks[column] = self._decimal_marks(column)
        return self.decimal_marks[column]

    def _decimal_marks(self, column: int) -> set[str]:
        """Return the marks, of `.` and `,`, that are seen to be decimal ones for a column.

        The evidence is numbers that can be read in only one way: those in this column, or else in
        the columns that are read, or else in any column.
        """
        if self.request.options.decimal:
            return {self.request.options.decimal}
        wanted = {loose(key) if isinstance(key, str) else key - 1 for key in self.request.lists}
        lists = {
            index
            for index, heading in enumerate(self.headings)
            if index in wanted or loose(heading) in wanted
        }

        def shown_in(indexes: Iterable[int]) -> set[str]:
            columns = (self.columns[index].values for index in indexes if index not in lists)
            return shown_marks(chain.from_iterable(columns))

        own = shown_in([column])
        # A workbook's numbers have points whatever its locale, so they say nothing of its text.
        if self._has_points:
            return own - {"."}
        marks = own or shown_in(self._requested_columns)
        return marks or ({"."} if self.separator == "," else shown_in(range(len(self.columns))))
