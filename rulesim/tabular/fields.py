"""Matches a table's headings to fields, for a `table` in the rules and for a `[[spawn]]`.

A field here is anything with a name and a type that a column can fill. A field whose type has
parts, such as a `vec` or a `float[Element]`, is either in one column or in a column for each part.

A `table` declares its fields, so `find_field` goes from a field to its columns. A `[[spawn]]` must
account for every column, so `FieldNames` goes from a heading to its field. Both accept the same
spellings, and ignore letter case and punctuation as `headers.loose` does.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from rulesim.diagnostics import Span
from rulesim.language.ir.parts import members
from rulesim.language.ir.types import PerEnum, Type
from rulesim.tabular.data_table import DataTable
from rulesim.tabular.headers import loose
from rulesim.tabular.options import Key

# The part that stands for all of a field.
WHOLE = ""
# How the column of a part may be headed, in order of preference. Since punctuation is ignored, the
# first form also covers `pos.x` and `pos_x`.
_PART_HEADINGS = ("{field} {part}", "{field}[{part}]", "{part} {field}")


class FieldPart(NamedTuple):
    """A field, or one part of it, such as `pos.x` or `resistance.fire`."""

    name: str
    part: str = WHOLE

    def overlaps(self, other: "FieldPart") -> bool:
        """Tell whether columns for both would give some value twice."""
        return self.name == other.name and (
            self.part == other.part or WHOLE in (self.part, other.part)
        )


def find_field(
    table: DataTable, key: Key, type: Type, name_column: int | None, requested_at: Span
) -> dict[str, int]:
    """Return the column for each part of a field that the table has, or the one for its `WHOLE`.

    `key` is the field's heading, or the position of its first column. `name_column` names the rows,
    so it is never taken for a part.
    """
    parts = list(members(type))
    if isinstance(key, int) and parts:
        found = {part: table.find(key + offset, requested_at) for offset, part in enumerate(parts)}
        return {part: column for part, column in found.items() if column is not None}
    whole = table.find(key, requested_at)
    # In a matrix, the headings are just an enum's values. Its corner, above the rows' names, may
    # well hold the name of the whole field.
    may_be_matrix = isinstance(type, PerEnum)
    if whole is not None and not (may_be_matrix and whole == name_column):
        return {WHOLE: whole}
    for form in (*_PART_HEADINGS, "{part}") if may_be_matrix else _PART_HEADINGS:
        columns = {}
        for part in parts:
            column = table.find(form.format(field=key, part=part), requested_at)
            if column is not None and column != name_column:
                columns[part] = column
        if columns:
            return columns
    return {}


class FieldNames:
    """The headings that stand for some fields and their parts.

    `aliases` are further headings, such as `x` for `pos.x`. A field's own name wins over an alias,
    and an alias over the heading of a part.
    """

    def __init__(self, fields: Mapping[str, Type], aliases: Mapping[str, FieldPart]) -> None:
        self._fields = fields
        parts = [FieldPart(name, part) for name, type in fields.items() for part in members(type)]
        first_form, *other_forms = _PART_HEADINGS

        def spelt(form: str) -> dict[str, FieldPart]:
            return {loose(form.format(field=each.name, part=each.part)): each for each in parts}

        # The usual heading of each field and part, in normalized form. The header is the row that
        # has the most of these.
        self.usual = spelt(first_form) | dict(aliases)
        self.usual |= {loose(name): FieldPart(name) for name in fields}
        self._all: dict[str, FieldPart] = {}
        for headings in [*map(spelt, other_forms), self.usual]:
            self._all |= headings

    def field_of(self, heading: str) -> FieldPart | None:
        """Return the field or part that a heading stands for, if any.

        In `pos.z` or `pos[z]`, the part is returned as written, so that it is reported as an error
        and the column is not ignored.
        """
        # Two fields may differ only in their underscores or their case, so exact names go first.
        for name in (heading, "_".join(re.split(r"[\s-]+", heading.lower()))):
            if name in self._fields:
                return FieldPart(name)
        name, _, part = re.sub(r"\[(.*)\]$", r".\1", heading).partition(".")
        whole = self.usual.get(loose(name))
        if part and whole and whole.part == WHOLE and whole.name in self._fields:
            parts = {loose(each): each for each in members(self._fields[whole.name])}
            if parts:
                return FieldPart(whole.name, parts.get(loose(part), part))
        return self._all.get(loose(heading))
