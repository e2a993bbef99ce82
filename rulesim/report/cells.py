"""The cells of a report's tables that hold data beside their text."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Number:
    """A number in the unit that it is shown in, for a medium that can calculate with it."""

    value: float
    # The places after the point, or None for as many as it has.
    places: int | None = None
    # `%`, for which the value is a fraction, or a word such as `min` or `points`.
    unit: str = ""
    is_signed: bool = False


class Cell(str):
    """A table's text that also holds what it says as data, which a workbook spreads over columns.

    `data` maps those columns' headings to values. The heading "" stands for the cell's own column.
    """

    data: "Data"

    def __new__(cls, text: str, data: "Data") -> "Cell":
        cell = super().__new__(cls, text)
        cell.data = data
        return cell


Data = Mapping[str, Number | str | bool | None]
