"""The form in which a manifest holds a workbook's formulas, so that a stored run can follow them.

It has the formulas through which one cell that the model reads depends on another, and the saved
values that those read. For any other formula, the saved value is enough.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictStr,
    model_validator,
)

from rulesim.diagnostics import Address, column_letters
from rulesim.files.formulas.book import FormulaBook, SheetValues, Written, area_of
from rulesim.files.formulas.graph import FormulaGraph
from rulesim.files.formulas.references import UNKNOWN_CELLS
from rulesim.files.number_formats import UNITS

# A cell's name, such as `B2`.
_Cell = Annotated[str, Field(pattern=r"^[A-Z]{1,3}[1-9][0-9]{0,6}$")]
_MOST_CELLS = 5_000_000


class _Sheet(BaseModel):
    """What is stored of one sheet."""

    model_config = ConfigDict(extra="ignore", defer_build=True, allow_inf_nan=False)

    # Its numbers of rows and of columns.
    size: tuple[Annotated[int, Field(ge=0, le=2**20)], Annotated[int, Field(ge=0, le=2**14)]]
    formulas: dict[_Cell, str] = {}
    values: dict[_Cell, StrictBool | StrictFloat | StrictStr] = {}
    units: dict[_Cell, Annotated[str, Field(pattern=UNITS)]] = {}
    merged: dict[_Cell, _Cell] = {}


def _name(cell: Address) -> str:
    return f"{column_letters(cell.column)}{cell.row}"


def _place(name: str) -> tuple[int, int]:
    return area_of("", name)[1:3]


class FormulaExtract(BaseModel):
    """The formulas that are stored of one workbook, by sheet."""

    model_config = ConfigDict(extra="ignore", defer_build=True)

    sheets: dict[str, _Sheet]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(each.size[0] * each.size[1] for each in self.sheets.values()) > _MOST_CELLS:
            raise ValueError("it is larger than the limit for a workbook")
        return self

    def book(self) -> FormulaBook:
        """Return the formulas as those of a workbook that has no other cells."""

        def values(name: str) -> SheetValues:
            sheet = self.sheets.get(name) or _Sheet(size=(0, 0))
            return SheetValues(
                {_place(cell): value for cell, value in sheet.values.items()},
                {_place(cell): unit for cell, unit in sheet.units.items()},
                merged={_place(cell): _place(first) for cell, first in sheet.merged.items()},
            )

        formulas = {
            Address(name, *_place(cell)): Written(text)
            for name, sheet in self.sheets.items()
            for cell, text in sheet.formulas.items()
        }
        return FormulaBook(
            formulas, {name: each.size for name, each in self.sheets.items()}, cache(values)
        )


def formula_extract(book: FormulaBook, read: Sequence[Address]) -> FormulaExtract | None:
    """Return what is stored of a workbook whose model reads these cells, or None if nothing is.

    Raise `OSError` past a limit.
    """
    holders = list(map(book.holder, read))
    graph = FormulaGraph(book, holders)
    live = graph.dependents(holders)
    # A formula such as `OFFSET(…)` may read anything, and is no reason to store everything.
    opaque = {cell for cell in live if graph.formulas[cell].refusal == UNKNOWN_CELLS}
    if opaque:
        others = {cell: each for cell, each in book.formulas.items() if cell not in opaque}
        live = opaque | live.intersection(
            FormulaGraph(replace(book, formulas=others), holders).formulas
        )
    if not live:
        return None
    usable = [cell for cell in live if not graph.formulas[cell].refusal]
    values = graph.inputs(usable) | {cell: book.value(cell) for cell in usable}
    areas = {area.sheet for cell in live - opaque for area in graph.formulas[cell].areas}
    names = areas | {cell.sheet for cell in (*live, *read)}
    sheets = {name: _Sheet(size=size) for name, size in book.sizes.items() if name in names}
    for cell in sorted(live):
        text = "INDIRECT()" if cell in opaque else graph.formulas[cell].text
        sheets[cell.sheet].formulas[_name(cell)] = text
    for cell, value in sorted(values.items()):
        if value is not None:
            sheets[cell.sheet].values[_name(cell)] = value
    for cell, holder in zip(read, holders, strict=True):
        if unit := book.unit(holder):
            sheets[cell.sheet].units[_name(holder)] = unit
        if holder != cell:
            sheets[cell.sheet].merged[_name(cell)] = _name(holder)
    return FormulaExtract(sheets=sheets)
