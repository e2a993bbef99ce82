"""Opens the table of a `[[spawn]]`, and decides which column fills which field of its kind.

The `columns` key of the `[[spawn]]` maps fields to headings or positions. All other columns are
matched by heading, in `tabular/fields.py`. Without `columns`, one that matches nothing is a
error. `spawn_rows.py` then reads the cells.
"""

from collections.abc import Iterator

from rulesim.diagnostics import Code, Diagnostic, InputError, unknown
from rulesim.files import Files
from rulesim.language.ir.types import Entity
from rulesim.language.value_readers import shown
from rulesim.scenario.entries import Entry
from rulesim.tabular.cells import is_multivalued
from rulesim.tabular.data_table import DataTable
from rulesim.tabular.fields import WHOLE, FieldNames, FieldPart
from rulesim.tabular.headers import without_unit
from rulesim.tabular.options import Key, Options
from rulesim.tabular.reader import open_table

# These columns mean what the same keys of a `[[spawn]]` do, unless the kind has such a field.
_SPAWN_KEYS = ("name", "at", "count", "behaviors")


def open_columns(
    spawn: Entry, kind: Entity, files: Files, options: Options, errors: list[Diagnostic]
) -> tuple[DataTable, dict[FieldPart, int]]:
    """Return a `[[spawn]]`'s table, and the column for each field that it has, from left to right.

    Errors in headings are added to `errors`, since the other columns can still be read.
    """
    names, mapping = _field_names(kind), spawn.get("columns")
    mapped = dict(_read_mapping(mapping, kind, names)) if mapping else {}

    def is_mapped(field: FieldPart) -> bool:
        return any(map(field.overlaps, mapped))

    expected: dict[Key, FieldPart] = {
        heading: field for heading, field in names.usual.items() if not is_mapped(field)
    }
    expected |= {entry.value: field for field, entry in mapped.items()}
    file, sheet = spawn.at(["csv"]), spawn.get("sheet")
    table = open_table(
        files,
        file.path,
        file.span,
        expected,
        options,
        sheet_at=sheet.span if sheet else None,
        lists=[key for key, field in expected.items() if _has_several_values(kind, field)],
        strict=not mapping,
    )

    columns: dict[FieldPart, int] = {}
    for field, entry in mapped.items():
        if (column := table.find(entry.value, entry.span)) is None:
            raise InputError(table.missing(entry.value, entry.span))
        columns[field] = column
    mapped_columns, meaningful = set(columns.values()), dict(table.meaningful_columns(()))
    for column, heading in enumerate(table.headings):
        match = names.field_of(heading)
        if column in mapped_columns or (match and is_mapped(match)):
            continue
        if match and any(map(match.overlaps, columns)):
            message = f"there are two columns for `{match.name}`"
            errors.append(Diagnostic(Code.TABLE, message, table.heading_place(column)))
        elif match:
            columns[match] = column
        elif column in meaningful and not mapping and column not in table.tested_columns:
            errors.append(_unknown_heading(table, column, kind))

    given = spawn.at(["fields"]).value if spawn.get("fields") else {}
    for column, heading in enumerate(table.headings if mapping else ()):
        near = None if column in columns.values() else names.field_of(without_unit(heading))
        if near and near.name not in given and not any(map(near.overlaps, columns)):
            message = (
                f"`{heading}` is not read, so every `{kind}` has the default for `{near.name}`"
            )
            help = (
                f"add `{near.name} = {shown(heading)}` to `columns`, or give it a value in `fields`"
            )
            table.doubt(Diagnostic(Code.TABLE, message, table.heading_place(column), help=help))

    # A field with no column keeps its default, which is wrong if a stored copy just left it out.
    for key, field in expected.items():
        is_computed = field.name in kind.fields and kind.fields[field.name].computed
        if not is_computed and not any(map(field.overlaps, columns)):
            table.confirm_absent(str(key), file.span)
    table.use("model", columns.values())
    if mapping and not columns:
        message = f"no column of `{table.source.name}` matches a field of `{kind}`"
        help = 'map fields to headings, as in `columns = { hp = "Health" }`'
        raise InputError(Diagnostic(Code.TABLE, message, table.heading_place(), help=help))
    return table, dict(sorted(columns.items(), key=lambda pair: pair[1]))


def _field_names(kind: Entity) -> FieldNames:
    """Return the headings that a table of this kind may have."""
    aliases = {axis: FieldPart("pos", axis) for axis in "xy"} if kind.has_position else {}
    aliases |= {key: FieldPart(key) for key in _SPAWN_KEYS}
    return FieldNames({name: field.type for name, field in kind.fields.items()}, aliases)


def _has_several_values(kind: Entity, field: FieldPart) -> bool:
    """Return whether each cell for this field holds a whole list or vec."""
    is_whole_field = field.part == WHOLE and field.name in kind.fields
    return is_whole_field and is_multivalued(kind.fields[field.name].type)


def _read_mapping(
    mapping: Entry, kind: Entity, names: FieldNames
) -> Iterator[tuple[FieldPart, Entry]]:
    """Yield each field that `columns` maps, with the entry that gives its heading or position."""
    for name, entry in _dotted_items(mapping):
        if not (field := names.field_of(name)):
            message, known = f"`{kind}` has no field named `{name}`", [*kind.fields, "name"]
            diagnostic = unknown(
                Code.SETTING, message, name, entry.key_span, known, "the keys can be"
            )
            if names.field_of(str(entry.value)):
                diagnostic.help = f"the field comes first: `{entry.value} = {shown(name)}`"
                diagnostic.fix = None
            raise InputError(diagnostic)
        if isinstance(entry.value, bool) or not isinstance(entry.value, str | int):
            message = f"`{name}`: expected a heading in quotes, or a column's position from 1"
            raise InputError(Diagnostic(Code.SETTING, message, entry.span))
        yield field, entry


def _dotted_items(mapping: Entry) -> Iterator[tuple[str, Entry]]:
    """Yield the keys as they were written, since TOML reads `pos.x = "East"` as a nested table."""
    for name, entry in mapping.value.items():
        if isinstance(entry.value, dict):
            yield from ((f"{name}.{part}", each) for part, each in entry.value.items())
        else:
            yield name, entry


def _unknown_heading(table: DataTable, column: int, kind: Entity) -> Diagnostic:
    """Return the error for a heading that matches no field."""
    heading, span = table.headings[column], table.heading_place(column)
    message = f"`{kind}` has no field named `{heading}`, the heading in row {span.row}"
    known = [*kind.fields, "name"]
    diagnostic = unknown(Code.TABLE, message, heading, span, known, "the columns can be")
    field = "name" if heading.lower() in ("id", "key", "label", "node") else "FIELD"
    diagnostic.help = diagnostic.help or (
        f"map it with `columns = {{ {field} = {shown(heading)} }}`, or ignore all such "
        "columns with `columns = {}`"
    )
    return diagnostic
