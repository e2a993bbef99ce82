"""The keys that a scenario's `[[spawn]]` and `[map]` may have, as pydantic models.

They check the TOML, and give editors its JSON schema. `docs/scenarios.md` explains each key.
"""

from fractions import Fraction
from typing import Any

from pydantic import Field

from rulesim.scenario.schema import Duration, Section, Texts, Whole
from rulesim.tabular.options import CHOICES

# The keys of a `[[spawn]]` that say how to read its table.
TABLE_KEYS = ("sheet", "columns", "where", "header", "keep", "skip", "until", "encoding", *CHOICES)


class SpawnTable(Section):
    """The keys of one `[[spawn]]`."""

    kind: str
    name: str | None = Field(default=None, min_length=1)
    count: Whole = Field(default=1, ge=0)
    at: Duration = Fraction(0)
    csv: str | None = Field(
        default=None, description="A table in any supported format, with a row for each entity."
    )
    sheet: str | None = Field(
        default=None,
        description="The sheet of a workbook, or the path to the rows in a JSON, YAML "
        "or TOML file.",
    )
    where: dict[str, Any] = Field(
        default={}, description="Read only the rows that have these values under these headings."
    )
    header: Whole | str | None = Field(
        default=None, description='The row of the header, or a range such as "1..2".'
    )
    keep: Texts = Field(
        default=[], description="Rows to read even if they look like totals or labels."
    )
    skip: Texts = Field(default=[], description="Rows to leave out.")
    until: str = Field(default="", description="The first row that is below the table.")
    encoding: str = Field(default="", description="The code page of text that is not Unicode.")
    decimal: str = Field(default="", description='The decimal mark: "." or ",".')
    dates: str = Field(default="", description='The order of dates: "d/m/y" or "m/d/y".')
    times: str = Field(default="", description='What 1:30 is: "h:m" or "m:s".')
    columns: dict[str, Any] | None = Field(
        default=None, description="The heading or position of the column for each field."
    )
    fields: dict[str, Any] = Field(default={})
    behaviors: list[Any] = Field(default=[])


class MapTable(Section):
    """The keys of `[map]`: its `rows` or a `file`, and a `legend` or a `field`."""

    rows: list[str] | None = None
    file: str | None = None
    sheet: str | None = Field(
        default=None, description="The sheet of the workbook that holds the map."
    )
    encoding: str = Field(default="", description="The code page of text that is not Unicode.")
    legend: dict[str, dict[str, Any]] | None = None
    field: str | None = Field(default=None, description="The field that a grid of numbers sets.")
