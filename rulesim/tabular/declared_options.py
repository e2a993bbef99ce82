"""Reads what a `table` declaration says after its file's name, as the reader's `Options`."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.language.dates import is_date, read_date
from rulesim.language.syntax import nodes as s
from rulesim.tabular.options import CHOICES, Condition, Key, Options, checked_header, checked_text

# Returns the values of the enum, or the rows of the table, that has this name.
ValuesOf = Callable[[s.Name], list[str]]


def key_of(heading: s.Literal | None, name: str) -> Key:
    """Return the heading or position that a declaration writes, or `name` if it writes none."""
    match heading:
        case None | s.Literal(value=None):
            return name
        case s.Literal(value=str() as text):
            return text
        case s.Literal(value=int() as position) if position > 0:
            return position
    message = "expected a heading in quotes, or a column's number, which counts from 1"
    raise InputError(Diagnostic(Code.MISMATCH, message, heading.span))


def declared_options(table: s.Table, values_of: ValuesOf | None, start: datetime | None) -> Options:
    """Return a table's options. Without `values_of`, conditions that name an enum are left out."""
    written = {option: getattr(table, option) for option in ("encoding", *CHOICES)}
    texts: dict[str, Any] = {
        option: checked_text(option, each.text, each.span)
        for option, each in written.items()
        if each
    }
    header = table.header
    conditions = (_condition(each, values_of) for each in table.where)
    return Options(
        sheet=table.sheet.text if table.sheet else None,
        header=checked_header(header[0].value, header[-1].value, header[0].span)
        if header
        else None,
        where=tuple(filter(None, conditions)),
        keep=tuple(each.text for each in table.keep),
        skip=tuple(each.text for each in table.skip),
        until=table.until.text if table.until else "",
        named_by=_naming_keys(table),
        start=start,
        syntax="rules",
        **texts,
    )


def _naming_keys(table: s.Table) -> tuple[Key, ...]:
    """Return the columns that `by` names."""
    keys = {each.text for each in table.key_columns}
    columns = (each for each in table.columns if each.name.text in keys)
    own = [key_of(table.key, "")] if table.key else []
    return (*own, *(key_of(each.heading, each.name.text) for each in columns))


def _condition(written: s.RowFilter, values_of: ValuesOf | None) -> Condition | None:
    key, op, value = key_of(written.heading, ""), written.op, written.value
    if op in ("==", "!="):
        return Condition(key, "in" if op == "==" else "not", (_value(value),), span=written.span)
    if op not in ("in", "not"):
        bound = _value(value)
        if type(bound) not in (int, float) and not (isinstance(bound, str) and is_date(bound)):
            message = (
                f'`{op}` compares with a number, or with a date in quotes such as "2026-01-31"'
            )
            raise InputError(Diagnostic(Code.MISMATCH, message, value.span))
        return Condition(key, op, (bound,), span=written.span)
    if isinstance(value, s.Name):
        return values_of and Condition(key, op, tuple(sorted(values_of(value))), True, written.span)
    if not isinstance(value, s.Collection):
        message = 'expected the name of an enum or a table, or a list such as `["a", "b"]`'
        raise InputError(Diagnostic(Code.MISMATCH, message, value.span))
    return Condition(key, op, tuple(_value(each.value) for each in value.items), span=written.span)


def _value(written: s.Expr) -> Any:
    """Return what a cell is compared with, which must be written out."""
    match written:
        case s.Literal(value=str() as text) if is_date(text):
            try:
                read_date(text)
            except ValueError as error:
                raise InputError(Diagnostic(Code.MISMATCH, str(error), written.span)) from None
            return text
        case s.Literal():
            return written.value
        case s.Unary(op="-", operand=s.Literal(value=int() | float() as number)):
            return -number
    message = "expected a text or a date in quotes, a number, `true`, `false` or `none`"
    fix = f'"{written.span.brief}"'
    raise InputError(Diagnostic(Code.MISMATCH, message, written.span, help="write", fix=fix))
