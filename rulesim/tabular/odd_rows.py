"""Finds the rows that a sheet has for its human readers: totals, sections' labels and footnotes.

A summary row, such as `Total` or `Average`, is left out with a warning if its figures are those of
the rows above. Any other row that may not be data is a `Doubt`, which only the user can decide. A
label column is one in which a row would say what it is, such as the first or the one headed `name`.
"""

import math
import re
import statistics
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate
from operator import not_
from typing import NamedTuple

from rulesim.diagnostics import MOST_SHOWN, Code, Diagnostic
from rulesim.tabular.header_rows import figure_columns, is_figure, is_word
from rulesim.tabular.numerals import is_missing, is_numeral
from rulesim.tabular.sheets import Sheet

_STATISTICS: dict[Callable[[list[float]], float], str] = {
    math.fsum: "total totals sum subtotal sub-total summe gesamt somme totale итого 合計 合计",
    statistics.fmean: "average averages avg mean mittelwert durchschnitt moyenne promedio 平均",
    statistics.median: "median",
    min: "min minimum",
    max: "max maximum",
    len: "count",
    statistics.stdev: "stdev sd std",
}
_STATISTIC_OF_WORD = {
    word: function for function, words in _STATISTICS.items() for word in words.split()
}
_LABEL = re.compile(rf"(?i)(?<![\w-])({'|'.join(_STATISTIC_OF_WORD)})(?![\w-])")
# Each check of a labelled row reads all those above it, so a long table has only some checked.
_MOST_CELLS_CHECKED = 10_000_000

# A function that returns a cell's number as the rules write it, from its column and its text.
Numeral = Callable[[int, str], str]


def _statistic(label: str) -> Callable[[list[float]], float] | None:
    """Return the function that a word in a label names, as `Caves total` names the sum."""
    match = _LABEL.search(label)
    return _STATISTIC_OF_WORD.get(match[1].lower()) if match else None


def _is_only_a_label(label: str) -> bool:
    """Tell whether a label is just such a word: `Total:` is, and `Mean Rat` is not."""
    return label.lower().strip(":.*= ").removeprefix("grand ") in _STATISTIC_OF_WORD


class Doubt(NamedTuple):
    """A row that may be data, and may not."""

    row: int
    # The column to point at, and the cause in words for the user.
    column: int
    message: str
    # Whether it counts as data in a stored run, where the user cannot add `keep` or `skip`.
    is_kept: bool = True


class SummaryRows:
    """Finds summary rows. Clear ones go in `left_out` and `warnings`, unclear ones in `doubts`.

    A monster may be called Max, so a label is not enough. The row's figures must also agree with
    the rows above it.
    """

    def __init__(
        self,
        body: Sheet,
        labels: list[int],
        requested: list[int],
        numeral: Numeral,
        decided: Collection[int],
        remarks: Collection[int],
    ) -> None:
        """Search `body`, except the `decided` rows. `requested` are the columns that are read.

        The rows in `remarks` may be data, and count towards no summary.
        """
        self._body, self._labels, self._requested, self._numeral = body, labels, requested, numeral
        self._numbers: dict[int, list[Decimal | None]] = {}
        self.left_out: set[int] = set()
        self.warnings: list[Diagnostic] = []
        self.doubts: list[Doubt] = []
        self._remarks = remarks
        labelled = {
            row: column
            for column in reversed(labels)
            if _LABEL.search("\n".join(body.columns[column].values))
            for row in body.columns[column].rows_where(_LABEL.search)
        }
        # The footer is the run of labelled rows at the end.
        self._footer_start = len(body)
        while self._footer_start - 1 in labelled and self._footer_start > 1:
            self._footer_start -= 1
        self._checks_left = max(_MOST_CELLS_CHECKED // max(len(body), 1), 10)
        for row in sorted(labelled):
            if row and row not in decided and row not in remarks and len(self.doubts) < MOST_SHOWN:
                self._judge(row, labelled[row])
        # A last row with no label may be totals too.
        last = len(body) - 1
        is_unnamed = last > 2 and not any(body.columns[column][last] for column in labels)
        is_unnamed = is_unnamed and all(
            len(body.columns[at].rows_where(not_)) == 1 for at in labels
        )
        if is_unnamed and last not in decided and self._agrees(last, math.fsum):
            self._leave_out(last, labels[0], "this row of totals")

    def _judge(self, row: int, column: int) -> None:
        """Decide on a row whose label, in that column, has a word such as `total`."""
        label = self._body.columns[column][row]
        if not (statistic := _statistic(label)):
            return
        is_in_footer, is_only_a_label = row >= self._footer_start, _is_only_a_label(label)
        is_total = statistic is math.fsum
        is_usual = is_total or statistic in (statistics.fmean, statistics.median)
        follows_a_summary = is_in_footer and row - 1 in self.left_out
        is_likely = is_only_a_label and (
            is_total or follows_a_summary or (is_in_footer and is_usual)
        )
        is_possible = is_total or (is_in_footer and row > 1 and (is_only_a_label or is_usual))
        has_formula = is_likely and any(cell.startswith("=") for cell in self._body.row(row))
        if has_formula or ((is_likely or is_possible) and self._agrees(row, statistic)):
            self._leave_out(row, column, f"the row `{label}`")
        elif is_likely:
            message = f"`{label}` looks like a summary, but its numbers do not match the rows above"
            is_kept = not is_in_footer or not (
                is_total or follows_a_summary or self._agrees(row, statistic, any)
            )
            self.doubts.append(Doubt(row, column, message, is_kept))

    def _leave_out(self, row: int, column: int, subject: str) -> None:
        self.left_out.add(row)
        if len(self.warnings) < MOST_SHOWN:
            message = f"{subject} is left out, because it summarizes the rows above it"
            help = (
                "to silence this warning, name the row after `skip`, or start it with `# `; "
                "to read it as data, name it after `keep`"
            )
            place = self._body.place(row, column)
            self.warnings.append(Diagnostic(Code.ODD_ROW, message, place, help=help))

    def _number(self, column: int, text: str) -> Decimal | None:
        """Return a cell's number without its unit, or None if it has none."""
        with suppress(ValueError, ArithmeticError):
            if is_numeral(text):
                number = Decimal(self._numeral(column, text).rstrip("%smindh"))
                return number if abs(number) < 10**100 else None
        return None

    def _figures(self, row: int) -> dict[int, Decimal]:
        """Return the numbers in a row, by column."""
        columns = (column for column in self._requested if column not in self._labels)
        cells = {
            column: self._number(column, self._body.columns[column][row]) for column in columns
        }
        return {column: number for column, number in cells.items() if number is not None}

    def _agrees(
        self,
        row: int,
        statistic: Callable[[list[float]], float],
        of_columns: Callable[[Iterator[bool]], bool] = all,
    ) -> bool:
        """Tell whether a row's figures are that statistic of the rows above, within rounding.

        `of_columns` is `all` or `any`: how many of the row's figures must agree.
        """

        uncounted = self.left_out.union(self._remarks)

        def agrees(column: int, figure: Decimal) -> bool:
            if column not in self._numbers:
                texts = self._body.columns[column]
                self._numbers[column] = texts.map(lambda text: self._number(column, text)).tolist()
            cells = enumerate(self._numbers[column][:row])
            above = [float(n) for at, n in cells if n is not None and at not in uncounted]
            if len(above) < (2 if statistic is statistics.stdev else 1):
                return False
            # A subtotal is of the rows just above it.
            found = accumulate(reversed(above)) if statistic is math.fsum else [statistic(above)]
            rounding = 0.5 * 10.0 ** min(int(figure.as_tuple().exponent), 0)
            return any(math.isclose(each, figure, abs_tol=rounding) for each in found)

        figures, self._checks_left = self._figures(row), self._checks_left - 1
        is_checked = bool(figures) and self._checks_left >= 0
        return is_checked and of_columns(agrees(*each) for each in figures.items())


def bare_rows(body: Sheet, labels: Sequence[int]) -> list[Doubt]:
    """Return the rows that hold one text and nothing else, as a section's label or a footnote does.

    If most rows are like that, the table is just sparse, and none are returned.
    """
    everything = range(len(body.columns))
    found = {
        row: column
        for column in labels
        for row in body.blank_rows(each for each in everything if each != column)
        if not is_figure(body.columns[column][row])
    }
    if len(found) == len(body) or len(found) > max(len(body) // 2, 3):
        return []
    return [
        Doubt(row, column, f"the row `{body.columns[column][row]}` has a name but no values")
        for row, column in found.items()
    ]


def next_table(body: Sheet, requested: Collection[int], decided: Collection[int]) -> int | None:
    """Return the row at which a second table starts, with any title; or None.

    That is a header after a gap: a row with words, and no figure, in columns that hold figures.
    """
    numeric = figure_columns(body, 0) & set(requested)
    lines = body.lines
    if not numeric or lines[-1] - lines[0] < len(lines):
        return None
    for row in (at for at in range(1, len(lines)) if lines[at] > lines[at - 1] + 1):
        header = row + (row + 1 < len(lines) and len(set(filter(None, body.row(row)))) == 1)
        cells = body.row(header)
        words = {cells[at] for at in numeric if is_word(cells[at])}
        is_header = len(words) >= min(len(numeric), 2) and not any(map(is_figure, cells))
        below = body.row(header + 1) if header + 1 < len(lines) else []
        if is_header and header not in decided and any(map(is_figure, below)):
            return row
    return None


def marked_rows(
    body: Sheet, rows: Sequence[int], first: int, requested: Sequence[int]
) -> list[Doubt]:
    """Return the remarks that may really be data with a name that starts with `#`: `#Blessed`.

    `first` is the column in which a remark starts. One with a space after the `#` is never data.
    """
    named = [row for row in rows if re.match(r"#[^\s#]", body.columns[first][row])]
    numeric = figure_columns(body, 0) if named else set()
    doubts = []
    for row in named:
        cells = {
            at: text
            for at in requested
            if at != first and not is_missing(text := body.columns[at][row])
        }
        if cells and all(is_figure(text) for at, text in cells.items() if at in numeric):
            name = body.columns[first][row]
            message = f"the row `{name}` starts with `#` like a comment, but has values"
            doubts.append(Doubt(row, first, message, is_kept=False))
    return doubts
