"""A sheet: columns of text, and a place for each cell. Nothing here knows what they mean."""

import csv
import io
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise, zip_longest
from operator import not_

from rulesim.config.coded import Coded, numbering, packed
from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span

# Rows are turned into columns this many at a time, so that they never all exist at once.
_ROWS_AT_ONCE = 512


@dataclass(eq=False)
class Sheet:
    """Cells are stripped, and one that a short row lacks is empty."""

    columns: list[Coded[str]]
    # For each row, the number that the user knows it by.
    lines: Sequence[int]
    # The places of the cells that the row with this number has. Worked out only for a message.
    places_in: Callable[[int], list[Span]]

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, row: int) -> list[str]:
        return [column[row] for column in self.columns]

    def place(self, row: int, column: int = 0) -> Span:
        """That of the row's last cell, if it ends before this column."""
        places = self.places_in(self.lines[row])
        return places[min(column, len(places) - 1)]

    def only(self, row: int) -> "Sheet":
        columns = [Coded.repeating(text, 1) for text in self.row(row)]
        return Sheet(columns, [self.lines[row]], self.places_in)

    def blank_rows(self) -> list[int]:
        rows = self.columns[0].rows_where(not_) if self.columns else list(range(len(self)))
        for column in self.columns[1:]:
            rows = [row for row in rows if not column[row]]
        return rows

    def without(self, rows: Collection[int]) -> "Sheet":
        edges = list(pairwise([-1, *sorted(rows), len(self)]))

        def kept(numbers: Sequence[int]) -> Sequence[int]:
            whole = packed([])
            for before, after in edges:
                whole.extend(numbers[before + 1 : after])
            return whole

        columns = [Coded(list(column.values), kept(column.codes)) for column in self.columns]
        for old, new in zip(self.columns, columns, strict=True):
            # A text that only those rows had is blanked, which spares numbering the rest again.
            for code in {old.codes[row] for row in rows}.difference(new.codes):
                new.values[code] = ""
        return Sheet(columns, kept(self.lines), self.places_in)


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def read_csv(source: Source, separator: str) -> Sheet:
    reader = _reader(io.StringIO(f"{source.text}\n", newline="\n"), separator)
    texts: list[dict[str, int]] = []
    codes: list[array[int]] = []
    lines = packed([1])
    while True:
        records: list[list[str]] = []
        try:
            records.extend(islice(reader, _ROWS_AT_ONCE))
        except csv.Error as error:
            cause = (
                "a quote is never closed"
                if "end of data" in str(error)
                else "a quote or a long cell breaks this row"
            )
            line = lines[-1] + sum(map(_height, records))
            raise InputError(Diagnostic(Code.TABLE, cause, source.line_span(line))) from None
        if not records:
            break
        columns = list(zip_longest(*records, fillvalue=""))
        while len(texts) < len(columns):
            texts.append(numbering())
            codes.append(packed([texts[-1][""]]) * (len(lines) - 1))
        columns += [("",) * len(records)] * (len(texts) - len(columns))
        for known, held, cells in zip(texts, codes, columns, strict=True):
            held.fromlist(list(map(known.__getitem__, map(str.strip, cells))))
        if reader.line_num + 1 - lines[-1] == len(records):  # type: ignore[attr-defined]
            lines.fromlist(list(range(lines[-1] + 1, lines[-1] + 1 + len(records))))
        else:
            for record in records:
                lines.append(lines[-1] + _height(record))
    return Sheet(
        [Coded(list(t), c) for t, c in zip(texts, codes, strict=True)],
        lines[:-1],
        partial(_places, source, separator),
    )


def _height(record: list[str]) -> int:
    """In lines, since a quoted cell may hold line breaks."""
    return 1 + "".join(record).count("\n")


def _places(source: Source, separator: str, first_line: int) -> list[Span]:
    ahead = (f"{source.lines[at]}\n" for at in range(first_line - 1, len(source.lines)))
    line = source.line_span(first_line)
    position, places = line.start, []
    for cell in map(str.strip, next(_reader(ahead, separator))):
        start = max(source.text.find(cell, position, line.end), position)
        places.append(Span(source, start, min(start + len(cell), line.end)))
        after = source.text.find(separator, places[-1].end, line.end)
        position = after + 1 if after >= 0 else line.end
    return places
