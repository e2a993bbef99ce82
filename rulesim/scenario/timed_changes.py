"""A change that a scenario makes during a run. `change_tables.py` reads these from the file."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from rulesim.diagnostics import Diagnostic, Span


@dataclass
class TimedChange:
    """A new value for a param, a table's cell or a named entity's field, from some time on."""

    # In seconds.
    at: Fraction
    # The param, the cell, or the field of `entity`.
    name: str
    # The new values, as `parts_of` splits them. A part that is left out keeps its value.
    parts: dict[str, Any]
    span: Span | None = field(default=None, compare=False)
    entity: str | None = None
    # The warning that rounding has undone its operator.
    rounded_away: Diagnostic | None = field(default=None, compare=False)
    # Whether it only follows another change, by a workbook's formula.
    follows: bool = False

    @property
    def label(self) -> str:
        """What it changes, named as for `--set`."""
        return f"{self.entity}.{self.name}" if self.entity else self.name
