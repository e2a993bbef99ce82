"""Makes the cells that a model reads from a workbook follow the cells that settings change.

`files/formulas/` recalculates the formulas. This module turns a setting's value into what its cell
would hold, and the results into texts, which are then read as any others are.
"""

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from rulesim.attached_cache import AttachedCache
from rulesim.diagnostics import Address, Code, Diagnostic, InputError, Source, Span
from rulesim.files import number_formats
from rulesim.files.formulas.book import FormulaBook
from rulesim.files.formulas.graph import FormulaGraph
from rulesim.files.formulas.references import UNKNOWN_CELLS
from rulesim.files.number_formats import Raw, cell_text
from rulesim.files.workbook_format import WorkbookSource, tabs_of
from rulesim.language.value_readers import as_typed, exact, read_numeric
from rulesim.tabular.data_files import data_of
from rulesim.tabular.numerals import is_missing, numeral
from rulesim.tabular.sheets import places_in_tab

if TYPE_CHECKING:
    from rulesim.files.formulas.calculation import Recalculation

# The engine is kept ready for this many different sets of changed cells.
_MOST_KEPT = 8
_BOOLS: dict[str, Raw] = {"TRUE": True, "FALSE": False}


@dataclass
class CellEdit:
    """A new value for one cell of a workbook."""

    # The setting's name, for messages.
    name: str
    value: Any
    # Reads a text as the cell's column does, and the texts that the column has.
    parse: Callable[[str], Any]
    texts: Collection[str]
    start: datetime | None
    # The table through which it is made.
    table: object


# The edits of each workbook.
Edits = Mapping[Source, Mapping[Address, CellEdit]]


def has_formulas(source: Source) -> bool:
    if (data := data_of(source)) and data.stored:
        return data.stored.extract.formulas is not None
    return isinstance(source, WorkbookSource) and source.formulas is not None


_BOOKS = AttachedCache[Source, None, FormulaBook]()


def formulas_of(source: Source) -> FormulaBook:
    """Return the formulas of a workbook that has some."""
    if (data := data_of(source)) and data.stored and data.stored.extract.formulas:
        return _BOOKS.get(source, None, data.stored.extract.formulas.book)
    assert isinstance(source, WorkbookSource) and source.formulas
    with explaining(source):
        return source.formulas()


@contextmanager
def explaining(source: Source) -> Iterator[None]:
    """Turn a failure to read or follow a workbook's formulas into an `InputError`."""
    try:
        yield
    except OSError as error:
        message = f"cannot recalculate `{source.name}`: {error}"
        raise InputError(Diagnostic(Code.LIMIT, message, source.named_at)) from None


class LiveCells:
    """The cells of one sheet that a table or a map reads, and the formulas behind them."""

    def __init__(self, source: Source, sheet: str, is_read: Callable[[int, int], bool]) -> None:
        """`is_read` tells whether a cell, given its row and column from 1, is one of them."""
        self.source, self._sheet, self._is_read = source, sheet, is_read
        self.book = book = formulas_of(source)
        # For each merged cell, those of these cells that it covers.
        self._covered: dict[Address, list[Address]] = {}
        for cell, first in book.sheet(sheet).merged.items() if sheet in book.sizes else ():
            if is_read(*cell):
                self._covered.setdefault(Address(sheet, *first), []).append(Address(sheet, *cell))
        # Those of these cells that have formulas.
        self.formula_cells = {
            cell for cell in book.formulas if cell.sheet == sheet and is_read(*cell[1:])
        }
        with explaining(source):
            self.graph = FormulaGraph(book, [*self.formula_cells, *self._covered])
        self._shown_in = cache(self._find_shown_in)
        self._ready: OrderedDict[frozenset[Address], Recalculation | None] = OrderedDict()

    def _find_shown_in(self, cell: Address) -> list[tuple[Address, str]]:
        """Return those of these cells that show a formula's result, each with its unit."""
        own = [cell] if cell in self.formula_cells else []
        return [(each, self.book.unit(cell)) for each in [*own, *self._covered.get(cell, ())]]

    def saved_text(self, cell: Address) -> str:
        holder = self.book.holder(cell)
        return cell_text(self.book.value(holder), self.book.unit(holder)).strip()

    def reached_by(self, cells: Iterable[Address]) -> set[Address]:
        """Return those of these cells that depend on any of the given ones."""
        with explaining(self.source):
            reached = self.graph.dependents(map(self.book.holder, cells))
        return {each for cell in reached for each, _ in self._shown_in(cell)}

    def texts_after(
        self, edits: Mapping[Address, CellEdit], reader: object = None
    ) -> dict[Address, str]:
        """Return the new text of each of these cells that depends on an edited one.

        `reader` is the table that needs them. Raise `InputError` if a formula on the way cannot be
        trusted.
        """
        book = self.book
        held = {book.holder(cell): edit for cell, edit in edits.items()}
        with explaining(self.source):
            if not (ready := self._recalculation(held)):
                return {}
            values = {cell: self._raw(cell, edit, ready.texts) for cell, edit in held.items()}
            results = ready.results(values) | {
                cell: values[cell] for cell in held.keys() & self._covered
            }
        texts = {
            each: cell_text(value, unit).strip()
            for cell, value in results.items()
            for each, unit in self._shown_in(cell)
            if each not in edits
        }
        # A table that sees the effects of another table's edit must see the edited cell too.
        for cell, edit in edits.items():
            if edit.table is not reader and self.reads(cell) and self.graph.dependents([cell]):
                texts[cell] = cell_text(values[book.holder(cell)], book.unit(cell)).strip()
        return texts

    def reads(self, cell: Address) -> bool:
        return cell.sheet == self._sheet and self._is_read(cell.row, cell.column)

    def _recalculation(self, edits: Mapping[Address, CellEdit]) -> "Recalculation | None":
        """Return the engine for edits of these cells, or None if no formula depends on them."""
        changed = frozenset(edits)
        with suppress(KeyError):
            return self._ready[changed]
        reached = self.graph.dependents(changed) - changed
        ready = self._ready[changed] = self._prepared(edits, reached) if reached else None
        if len(self._ready) > _MOST_KEPT:
            self._ready.popitem(last=False)
        return ready

    def _prepared(
        self, edits: Mapping[Address, CellEdit], reached: set[Address]
    ) -> "Recalculation":
        from rulesim.files.formulas.calculation import Recalculation, Untrusted

        try:
            return Recalculation(self.graph, edits, reached)
        except Untrusted as error:
            raise self.refusal(
                edits, error.cell, f"cannot be recalculated: {error.cause}"
            ) from None

    def refusal(self, edits: Mapping[Address, CellEdit], cell: Address, cause: str) -> InputError:
        """Return the error for edits that reach a formula. `cause` ends the sentence."""
        holder = self.book.holder(cell)
        reaching = (
            each
            for at, each in edits.items()
            if holder in self.graph.dependents([self.book.holder(at)])
        )
        name = next(reaching, next(iter(edits.values()))).name
        formula = self.graph.formulas.get(holder)
        verb = "may depend" if formula and formula.refusal == UNKNOWN_CELLS else "depends"
        message = (
            f"`{name}` cannot be changed, since the formula in {cell} {verb} on it and {cause}"
        )
        text = formula.text.replace(f"'{cell.sheet}'!", "") if formula else ""
        notes = [f"the formula is ={text[:300]}"] if text and "INDIRECT()" not in text else []
        help = "change the cell in a spreadsheet and save it, or compute the value in the rules"
        return InputError(
            Diagnostic(Code.SETTING, message, self._place(cell), notes=notes, help=help)
        )

    def _place(self, cell: Address) -> Span | None:
        for tab in tabs_of(self.source):
            if tab.name == cell.sheet and cell.row <= tab.rows:
                return next(
                    iter(places_in_tab(self.source, tab, cell.row)[cell.column - 1 :]), None
                )
        return None

    def _raw(self, cell: Address, edit: CellEdit, others: Iterable[str]) -> Raw:
        """Return what a cell would hold if its new value were typed into it."""
        value, old, unit = edit.value, self.book.value(cell), self.book.unit(cell)
        if type(value) in (int, float):
            if isinstance(old, str) and not (is_missing(old) or _is_plain_number(old)):
                self._refuse_if_read(cell, edit, f"reads it as the text {old}")
            if unit == number_formats.DATE and edit.start:
                return number_formats.days_of(edit.start + timedelta(seconds=value))
            if unit in number_formats.CLOCKS:
                return float(value / 86400)
            size = exact(float(read_numeric(numeral(f"1 {unit}", tuple)))) if unit else 1
            return float(value if size == 1 else exact(float(value)) / size)
        if isinstance(value, bool) and isinstance(old, bool | float):
            return type(old)(value)
        # A formula compares the cell with a text as the sheet spells it: `Very Rare`, or `x`.
        own = [text for text in edit.texts if text]
        for text in [*others, *own, ""] if isinstance(value, str) else [*own, *others, ""]:
            with suppress(ValueError):
                if edit.parse(text) == value:
                    is_number = _is_plain_number(text) and not (isinstance(old, str) and old)
                    return float(text) if is_number else _BOOLS.get(text, text or None)
        if isinstance(value, list | tuple | dict):
            self._refuse_if_read(cell, edit, "reads it as text, whose format rulesim cannot tell")
        return value if value is None or isinstance(value, bool) else as_typed(value)

    def _refuse_if_read(self, cell: Address, edit: CellEdit, cause: str) -> None:
        if readers := self.graph.dependents([cell]):
            raise self.refusal({cell: edit}, min(readers), cause)


def _is_plain_number(text: str) -> bool:
    with suppress(ValueError):
        return float(text) == float(text)
    return False
