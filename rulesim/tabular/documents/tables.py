"""Makes a table of a document: a file of JSON, YAML or TOML, or a pattern for several.

Each object is a row, and its keys are the headings. A value becomes the text that a CSV file would
have, and a list or an object becomes JSON, so that `cells.py` reads them all in the one way.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, time
from functools import cache
from itertools import chain, islice
from typing import Any, overload

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span, counted
from rulesim.files.documents.parsing import is_yaml, parse_document, place_in_document
from rulesim.files.documents.values import Location, Quoted
from rulesim.files.workbook_format import marked_texts
from rulesim.language.ir import types
from rulesim.tabular.categorical import Categorical
from rulesim.tabular.cells import EMPTY, is_multivalued, wrong_shape
from rulesim.tabular.data_table import DataTable, ParsedColumn, TableRequest
from rulesim.tabular.documents.paths import DocumentPath, is_path, path_text
from rulesim.tabular.documents.rows import WHOLE_FILE, DocumentRow, items_of, rows_in
from rulesim.tabular.headers import loose
from rulesim.tabular.sheets import Sheet

# The number that a stored copy, which is laid out as CSV, gives the first row.
_FIRST_LINE = 2
# How many parts of a list or an object are tried, to advise a path to one of them.
_PARTS_TRIED = 100


def _scalar_text(value: Any) -> str:
    """Return a value as a cell's text."""
    if isinstance(value, str):
        text = value.strip()
        return (
            text
            if text.isascii()
            else unicodedata.normalize("NFC", text.encode(errors="replace").decode())
        )
    if isinstance(value, bool) or value is None:
        return "" if value is None else str(value).lower()
    return value.isoformat() if isinstance(value, date | time) else repr(value)


def _column_of(values: list[Any], text_type: type[str]) -> Categorical[str]:
    """Return a column of texts. `text_type` is that of the values that were written in quotes."""
    sorts = set(map(type, values))
    # `True` equals 1, and a list cannot be hashed.
    if not sorts.isdisjoint((bool, dict, list)):
        values = [
            json.dumps(each, ensure_ascii=False, default=str)
            if isinstance(each, bool | dict | list)
            else each
            for each in values
        ]
    if text_type in sorts and (marked := marked_texts({e for e in values if type(e) is text_type})):
        values = [marked.get(each, each) if type(each) is text_type else each for each in values]
    column = Categorical.of(values)
    if sorts <= {str, Quoted} and "".join(column.values).isascii():
        return column.map(str.strip)
    return column.map(repr if sorts <= {int, float} else _scalar_text)


def _parts(value: Any, location: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Yield all that is inside a value, with its location. Only a list's first item counts."""
    if isinstance(value, dict | list):
        for key, each in items_of(value if isinstance(value, dict) else value[:1]):
            yield (*location, key), each
            yield from _parts(each, (*location, key))


def _is_misspelling(key: str, wanted: str) -> bool:
    """Tell whether two normalized keys are one typing error apart, and not just numbered."""
    from rapidfuzz.distance import OSA

    if max(len(key), len(wanted)) < 4 or OSA.distance(key, wanted, score_cutoff=1) != 1:
        return False
    return re.sub("[0-9]", "", key) != re.sub("[0-9]", "", wanted)


class _LazyColumns(Sequence[Categorical[str]]):
    """Columns that are made when first used, since most keys of a document are never read."""

    def __init__(self, count: int, make: Callable[[int], Categorical[str]]) -> None:
        self._count, self._make = count, cache(make)

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Categorical[str]: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Categorical[str]]: ...
    def __getitem__(self, index: int | slice) -> Any:
        found = range(self._count)[index]
        return self._make(found) if isinstance(found, int) else list(map(self._make, found))


class DocumentTable(DataTable):
    """A table whose rows are objects. A column is a key, or a path into each object."""

    def __init__(
        self, source: Source, files: Sequence[Source], request: TableRequest, at: Span | None
    ) -> None:
        """`files` are those that the source stands for if it is a pattern, and else are empty."""
        super().__init__(source, request, "", ",", is_document=True)
        rows = [
            row for each in files or [source] for row in rows_in(each, request, at, bool(files))
        ]
        self._rows, self._is_yaml = rows, is_yaml(source)
        self.has_header, self.header_row = True, _FIRST_LINE - 1
        # For each column: the spellings of its key, a path, or None for the keys of the rows.
        self._readers: list[list[str] | DocumentPath | None] = [*self._spellings()]
        self.headings = [each[0] for each in self._readers if isinstance(each, list)]
        # The column of the keys that name the rows, if they have any.
        self._key_column: int | None = None
        known = set(map(loose, self.headings))
        if any(row.key for row in rows):
            names = [name for name in ("key", "name") if name not in known]
            wants_key = "key" in request.headings and "key" in names
            self._add("key" if wants_key else [*reversed(names), "_key"][0], None)
            # A file's own `name` says more than its stem.
            if not ((files or rows[0].is_whole_file) and "name" in known):
                self._key_column = len(self.headings) - 1
        if not self.headings:
            raise InputError(
                Diagnostic(Code.TABLE, f"the rows of `{source.name}` are all empty", at)
            )
        for key in dict.fromkeys(request.keys):
            if isinstance(key, str) and is_path(key) and key not in self.headings:
                self._add_path(key)
        if not files and request.options.syntax:
            self._note_keys_at_top()
        # For each location within the rows, the keys that the objects there have.
        self._keys_at: dict[Location, Collection[str]] = {(): self.headings}
        self._take(range(len(rows)))
        self._requested_columns = [
            index for index, each in enumerate(self.headings) if loose(each) in request.headings
        ]
        left_out = self._rows_left_out(at, is_pattern=bool(files))
        if left_out:
            self._take([row for row in range(len(rows)) if row not in left_out])
            self._cells = {}

    def _spellings(self) -> Collection[list[str]]:
        """Return the keys of the rows, with those together that are only spelt differently."""
        groups: dict[str, list[str]] = {}
        for key in dict.fromkeys(chain.from_iterable(row.values for row in self._rows)):
            groups.setdefault(loose(key), []).append(key)
        found = []
        for keys in groups.values():
            together = (
                {frozenset(row.values.keys() & keys) for row in self._rows} if keys[1:] else ()
            )
            # Keys that one row has side by side are distinct. Other spellings stand for each.
            distinct = {key for each in together if len(each) > 1 for key in each}
            others = [key for key in keys if key not in distinct]
            found += [[key, *others] for key in keys if key in distinct] or [keys]
        return found

    def _rows_left_out(self, at: Span | None, is_pattern: bool) -> set[int]:
        """Return the rows that the options leave out."""
        options, left_out, kept = self.request.options, self.rows_not_chosen(), set[int]()
        if options.skip or options.keep or options.until:
            of_keys = (index for index, reader in enumerate(self._readers) if reader is None)
            labels = [self._search_names(at), *of_keys]
            left_out.update(
                self.rows_named("skip", options.skip, labels), self.rows_past_end(labels)
            )
            kept = self.rows_named("keep", options.keep, labels)
        if is_pattern and options.syntax:
            self._check_files(left_out | kept)
        return left_out

    def _check_files(self, decided: set[int]) -> None:
        """Stop at a file that has none of the wanted keys, while others have some."""
        wanted = [at for at in self._requested_columns if self._readers[at] is not None]
        empty = self.body.blank_rows(wanted)
        for row in empty if len(empty) < len(self) else ():
            if row not in decided and (stem := self._rows[row].key):
                message = "this file has none of the keys that the table reads"
                help = self.request.options.keep_or_skip(stem)
                self.doubt(Diagnostic(Code.TABLE, message, self.place(row), help=help))

    def _note_keys_at_top(self) -> None:
        """Explain the absence of each wanted key that the document has outside the rows."""
        document, options = parse_document(self.source), self.request.options
        keys = set(map(loose, document)) if isinstance(document, dict) else set()
        for key in self.request.keys if options.sheet is None else ():
            if loose(str(key).partition(".")[0]) in keys and not self._rows[0].is_whole_file:
                self.causes_of_absence.setdefault(
                    key,
                    "that key is outside the rows; to read the whole file as one row, "
                    + options.advice_to_add(options.line("sheet", WHOLE_FILE)),
                )

    def _add(self, heading: str, reader: DocumentPath | None) -> None:
        self.headings.append(heading)
        self._readers.append(reader)

    def _add_path(self, text: str) -> None:
        """Add a column for a path, unless no row has a value there."""
        try:
            path = DocumentPath(text)
            if any(path.search(row.values, self._is_yaml) is not None for row in self._rows):
                self._add(text, path)
        except ValueError as error:
            self.causes_of_absence[text] = str(error)

    def _take(self, indexes: Sequence[int]) -> None:
        """Make the rows with these indexes the table's."""
        rows, text_type = [self._rows[index] for index in indexes], Quoted if self._is_yaml else str
        objects = [row.values for row in rows]

        def column(index: int) -> Categorical[str]:
            reader = self._readers[index]
            if reader is None:
                return Categorical.of(row.key for row in rows).map(_scalar_text)
            if isinstance(reader, DocumentPath):
                return _column_of(reader.search_all(objects, self._is_yaml), text_type)
            values = [each.get(reader[-1]) for each in objects]
            for key in reversed(reader[:-1]):
                values = [each.get(key, old) for each, old in zip(objects, values, strict=True)]
            return _column_of(values, text_type)

        lines = [index + _FIRST_LINE for index in indexes]
        self.body = Sheet(_LazyColumns(len(self.headings), column), lines, lambda line: [])

    def _row(self, row: int) -> DocumentRow:
        return self._rows[self.body.lines[row] - _FIRST_LINE]

    def parse(self, column: int, type: types.Type) -> ParsedColumn:
        """Parse a column. Of the rows whose values have the wrong shape, report only the first."""
        values, failures = super().parse(column, type)
        type, texts = types.required(type), self.columns[column]
        if not failures or isinstance(type, types.PerEnum):
            return ParsedColumn(values, failures)
        # A list or a vec may be written as a list, but not with objects in it.
        shape = re.compile(r"\[?\{" if is_multivalued(type) else r"[\[{]")
        found = {row: self._value(row, column) for row in failures if shape.match(texts[row])}
        nested = {row: each for row, each in found.items() if isinstance(each, dict | list)}
        advice = self._path_to_part(column, type, nested.values())
        if nested and (advice or not is_multivalued(type)):
            failures = {row: cause for row, cause in failures.items() if row not in nested}
            first = min(nested)
            failures[first] = wrong_shape(type, nested[first]) + advice
            if more := sum(values[row] is EMPTY for row in texts.rows_where(shape.match)) - 1:
                failures[first] += f"; the same problem occurs in {counted(more, 'more row')}"
        return ParsedColumn(values, failures)

    def _value(self, row: int, column: int) -> Any:
        """Return a cell's value as the document has it."""
        found, reader = self._row(row).values, self._readers[column]
        if isinstance(reader, DocumentPath):
            return reader.search(found, self._is_yaml)
        return next((found[key] for key in reader or () if key in found), None)

    def _path_to_part(self, column: int, type: types.Type, values: Iterable[Any]) -> str:
        """Return the end of a message that offers a path to a part with the right type, if any."""
        reader, heading = self._readers[column], self.headings[column]
        for location, part in islice(chain.from_iterable(map(_parts, values)), _PARTS_TRIED):
            with suppress(ValueError):
                if self.cells(column).value(type, _column_of([part], str)[0]) is EMPTY:
                    continue
                step = path_text(location)
                if isinstance(type, types.ListOf):
                    step = step.replace("[0]", "[]", 1)
                if isinstance(reader, DocumentPath) and reader.steps is None:
                    # After a filter, a further step would apply to each item, and not to the list.
                    step = f" | {step}"
                elif isinstance(location[0], str):
                    step = f".{step}"
                start = heading if isinstance(reader, DocumentPath) else path_text((heading,))
                return (
                    f"; to read a part of it, add a step such as `{step.strip()}` to its path, "
                    f"as in `{json.dumps(start + step, ensure_ascii=False)}`"
                )
        return ""

    def misspelt_keys(self, column: int) -> list[Diagnostic]:
        reader, found = self._readers[column], list[Diagnostic]()
        steps = reader.steps if isinstance(reader, DocumentPath) else tuple((reader or ())[:1])
        names = [*map(str, self.request.keys), *(self.headings[at] for at in self.used_columns)]
        read = {loose(word) for name in names for word in (name, *re.split(r"[^\w -]", name))}
        for depth, wanted in enumerate(steps or ()):
            if not (steps and isinstance(wanted, str)):
                continue
            if (parent := steps[:depth]) not in self._keys_at:
                self._keys_at[parent] = set(chain.from_iterable(self._objects(parent).values()))
            for key in sorted(self._keys_at[parent]):
                if loose(key) not in read and _is_misspelling(loose(key), loose(wanted)):
                    found += self._misspelt_key(parent, key, wanted)
        return found

    def _objects(self, location: Location) -> dict[int, dict[str, Any]]:
        """Return the object at a location in each row that has one there."""
        values = [self._rows[line - _FIRST_LINE].values for line in self.body.lines]
        if location:
            values = DocumentPath(path_text(location)).search_all(values, self._is_yaml)
        return {row: each for row, each in enumerate(values) if type(each) is dict}

    def _misspelt_key(self, parent: Location, key: str, wanted: str) -> Iterator[Diagnostic]:
        """Yield a warning about the rows that have `key`, unless one shows it to be another key."""
        having = {row: each for row, each in self._objects(parent).items() if key in each}
        if not having or any(loose(wanted) in map(loose, each) for each in having.values()):
            return
        row = self._row(min(having))
        steps = parent and DocumentPath(path_text(parent)).locate(row.values, self._is_yaml)
        is_placed = row.location is not None and steps is not None
        location = (*(row.location or ()), *(steps or ()), key) if is_placed else ()
        message = f"this row has `{key}` but no `{wanted}`, so it gets the column's default"
        more = len(having) - 1
        yield Diagnostic(
            Code.ODD_ROW,
            message,
            place_in_document(row.source, location),
            notes=[f"the same problem occurs in {counted(more, 'more row')}"] if more else [],
            help=f"correct the spelling; if `{key}` is another key, give this row `{wanted}` too",
        )

    def _location(self, row: int, column: int) -> tuple[DocumentRow, Location]:
        """Return a row, and the steps from its object to a cell's value, if it has one."""
        found, reader = self._row(row), self._readers[column]
        if isinstance(reader, DocumentPath):
            return found, reader.locate(found.values, self._is_yaml) or ()
        return found, tuple(key for key in reader or () if key in found.values)[:1]

    def place(self, row: int, column: int = 0) -> Span:
        found, steps = self._location(row, column)
        location = () if found.location is None else (*found.location, *steps)
        span = place_in_document(found.source, location)
        return Span(span.source, span.start, min(span.end, span.source.line_span(span.line).end))

    def value_place(self, row: int, column: int, part: Callable[[str], bool] | None) -> Span | None:
        found, steps = self._location(row, column)
        value: Any = found.values
        for step in steps:
            value = value[step]
        if part:
            keys = [key for key in value if part(key)] if steps and isinstance(value, dict) else []
            steps = (*steps, keys[0]) if keys else ()
        if not steps or found.location is None:
            return None
        return place_in_document(found.source, (*found.location, *steps))

    def cell_name(self, row: int, column: int, name: str = "") -> str:
        found, steps = self._location(row, column)
        own = path_text(steps) or self.headings[column]
        return f"`{'.'.join(filter(None, [path_text(found.location or ()), own]))}`"

    def heading_place(self, column: int = 0) -> Span:
        rows = (row for row in range(len(self)) if self._location(row, column)[1])
        return self.place(next(rows, 0), column) if len(self) else self.source.line_span(1)

    def _search_names(self, requested_at: Span | None) -> int:
        if self._key_column is not None:
            return self._key_column
        found = (self._search(key, requested_at) for key in ("name", "id"))
        return next((each for each in found if each is not None), 0)
