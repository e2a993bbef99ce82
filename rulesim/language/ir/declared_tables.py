"""The types for a `table` declaration, and the lookup of its cells by name.

`table Card from "cards.csv"` declares an enum whose values are the rows of a spreadsheet. Each
declared column gives every row a value, and each such cell is a param that can be set by a name
such as `Card.iron_wave.cost`. Nothing here reads a file: the data comes through `Rows`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.language.ir.nodes import Expr, Global, GlobalRead, Index
from rulesim.language.ir.parts import members
from rulesim.language.ir.types import Enum, Named, PerEnum, Type
from rulesim.language.syntax import nodes as s
from rulesim.language.syntax.nodes import node

if TYPE_CHECKING:
    from rulesim.language.ir.key_index import KeyIndex

# The limits on a table that is looked up by keys: its rows, and the characters of a key's cell.
MOST_KEYED_ROWS, LONGEST_KEY = 4_000_000, 200


class Rows(Protocol):
    """The data of one table. The checker's caller supplies it, so the checker reads no files."""

    # What messages call its file, or its pattern of files.
    file_name: str
    # The name of each row, as the sheet has it.
    names: list[str]
    warnings: list[Diagnostic]

    def read(self, column: Column) -> list[Any]:
        """Return a column's value in each row. Raise `InputError` for the cells that are wrong."""

    def place(self, row: int, column: Column | None = None, part: str = "") -> Span:
        """Return where a cell is in the file, or where the row's name is if it has no such cell."""


def name_in_rules(shown: str) -> str:
    """Return the identifier by which rules name a row: `Iron Wave` gives `iron_wave`."""
    if shown.isascii():
        return "_".join(re.findall("[a-z0-9]+", shown.lower().replace("'", "")))
    letters = (c if f"a{c}".isidentifier() else " " for c in shown.lower() if c not in "'’")
    return "_".join("".join(letters).replace("_", " ").split())


def _loose_name(text: str) -> str:
    """Return a name without its case, spaces or punctuation, for a forgiving match."""
    return name_in_rules(text).replace("_", "")


def _unique_ranks(names: Iterable[str]) -> dict[str, int]:
    """Return the index of each name that is not empty and occurs only once."""
    ranked = list(enumerate(names))
    counts = Counter(name for _, name in ranked)
    return {name: rank for rank, name in ranked if name and counts[name] == 1}


@node
class Table(Enum):
    """An enum whose `values` are the names of a sheet's rows, spelt as the sheet has them."""

    rows: Rows
    # Whether its rows are looked up by the values of some columns, which are then its `keys`.
    is_keyed: bool = False
    columns: dict[str, Column] = field(default_factory=dict)
    keys: list[Column] = field(default_factory=list)

    @cached_property
    def in_rules(self) -> dict[str, int]:
        """The index of each row by its identifier. Rows that would share one are left out."""
        return {} if self.is_keyed else _unique_ranks(map(name_in_rules, self.values))

    @cached_property
    def names(self) -> list[str]:
        """Each row's identifier, or its name in the sheet if it has no identifier of its own."""
        if self.is_keyed:
            return self.values
        names = list(self.values)
        for name, rank in self.in_rules.items():
            names[rank] = name
        return names

    @cached_property
    def ranks_by_name(self) -> dict[str, int]:
        """The index of each row by what `names` calls it."""
        return self.ranks if self.is_keyed else {name: rank for rank, name in enumerate(self.names)}

    @cached_property
    def index(self) -> KeyIndex:
        """The rows in the order of their keys. Raises `InputError` if two have the same."""
        return self._indexed([column.cells for column in self.keys], "have")

    def index_under(self, params: Mapping[str, Any]) -> KeyIndex:
        """Return `index`, with the overrides in `params` applied."""
        keys = [column.under(params) for column in self.keys]
        is_same = all(own is column.cells for own, column in zip(keys, self.keys, strict=True))
        return self.index if is_same else self._indexed(keys, "would have")

    def _indexed(self, keys: list[list[Any]], verb: str) -> KeyIndex:
        from rulesim.language.ir.key_index import key_index

        index = key_index([(column.item, own) for column, own in zip(self.keys, keys, strict=True)])
        if repeat := index.first_repeat():
            first, second = (self.rows.place(row, self.keys[-1]) for row in repeat)
            titles = " and ".join(f"`{column.title}`" for column in self.keys)
            message = f"two rows of `{self}` {verb} the same {titles}"
            help = "add the column that tells them apart to `by`, or choose rows with `where`"
            related = [(first, "the first of them is here")]
            help = help if verb == "have" else ""
            raise InputError(Diagnostic(Code.TABLE, message, second, related=related, help=help))
        return index

    @cached_property
    def _loose_ranks(self) -> dict[str, int]:
        return _unique_ranks(map(_loose_name, self.values))

    def find(self, text: str) -> str | None:
        """Return the row that a text names, exactly or else loosely, or None."""
        if text in self.ranks:
            return text
        # `1.5` and `-15` are not the row `15`.
        if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
            return None
        rank = self.in_rules.get(name_in_rules(text), self._loose_ranks.get(_loose_name(text)))
        return None if rank is None else self.values[rank]

    def under(self, params: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Return every cell's value by row and column, with the overrides in `params` applied."""
        columns = {title: column.under(params) for title, column in self.columns.items()}
        return {
            name: {title: cells[row] for title, cells in columns.items()}
            for row, name in enumerate(self.values)
        }

    def sharing(self, name: str) -> list[str]:
        """Return the rows whose names all give this identifier."""
        rows = () if self.is_keyed else self.values
        return [value for value in rows if name_in_rules(value) == name]


@dataclass(frozen=True)
class ByRow(Type):
    """The type of a whole column. Rules can only read one row's item of it."""

    item: Type


@node
class Column(Global):
    """A declared column: a param named like `Card.cost`, with an item for each row.

    `default` is the value for an empty cell.
    """

    table: Table = field(kw_only=True)
    # Its declaration.
    written: s.Column = field(kw_only=True)
    # The type of one cell.
    item: Type = field(kw_only=True)
    # The value in each row, as read from the sheet.
    cells: list[Any] = field(default_factory=list)

    @property
    def title(self) -> str:
        """Its name without the table's, such as `cost`."""
        return self.written.name.text

    def cell_name(self, row: int) -> str:
        """Return the name of its cell in a row, as a param: `Card.iron_wave.cost`."""
        return f"{self.table.name}.{self.table.names[row]}.{self.written.name.text}"

    def under(self, params: Mapping[str, Any]) -> list[Any]:
        """Return its value in each row, with the overrides in `params` applied."""
        start, end, cells = f"{self.table}.", f".{self.title}", self.cells
        for name, value in params.items():
            if name.endswith(end) and name.startswith(start):
                row = self.table.ranks_by_name.get(name[len(start) : -len(end)])
                if row is not None:
                    cells = list(cells) if cells is self.cells else cells
                    cells[row] = value
        return cells


def column_of(expr: Expr) -> Column | None:
    """Return the column if `expr` reads a whole cell, or None. The row is then `expr.index`."""
    match expr:
        case Index(owner=GlobalRead(variable=Column() as column)):
            return column
    return None


def column_read_by(expr: Expr) -> Column | None:
    """Return the column if `expr` reads a cell or one item of it (`a.against[b]`), or None."""
    if isinstance(expr, Index) and isinstance(expr.owner.type, PerEnum):
        return column_of(expr.owner)
    return column_of(expr)


class Cell(NamedTuple):
    """One cell of a table. `row` is the index of its row."""

    column: Column
    row: int

    @property
    def name(self) -> str:
        """Its name as a param: `Card.iron_wave.cost`."""
        return self.column.cell_name(self.row)

    def place(self, part: str = "") -> Span:
        """Return where it is in the file. `part` names a member that has a column of its own."""
        return self.column.table.rows.place(self.row, self.column, part)

    def under(self, params: Mapping[str, Any]) -> Any:
        """Return its value in `params` if it is set there, and otherwise the sheet's."""
        return params.get(self.name, self.column.cells[self.row])

    @property
    def as_param(self) -> Global:
        """The cell as a param of its own, whose default is the sheet's value."""
        column = self.column
        value = column.cells[self.row]
        return Global(
            "param", self.name, column.item, column.span, column.doc, column.routine, default=value
        )


def split_cell_name(types: Mapping[str, Named], name: str) -> tuple[Table, str] | None:
    """Split a name such as `Card.bash.cost` into its table and the rest, or return None.

    A row in brackets or quotes is first written plainly: `["Mr. Mime"]` becomes `.Mr. Mime`.
    """
    if "." not in name and "[" not in name:
        return None
    plain = re.sub(r"""\.?\[(["']?)(.*?)\1\](?=\.|$)""", r".\2", name)
    first, _, rest = re.sub(r'\."([^"]*)"(?=\.|$)', r".\1", plain).partition(".")
    table = types.get(first)
    return (table, rest) if isinstance(table, Table) and rest else None


def readings(table: Table, rest: str) -> Iterator[tuple[str, Column, str]]:
    """Yield each way to read `rest` as `row.column` or `row.column.part`, as those three.

    There may be several, since a row's name may hold dots. The row and part are not checked.
    """
    words = rest.split(".")
    for at in range(len(words) - 1, 0, -1):
        if column := table.columns.get(words[at]):
            yield ".".join(words[:at]), column, ".".join(words[at + 1 :])


def part_named(type: Type, text: str) -> str | None:
    """Return the member of a type that a text names, such as `x` or `fire`, or None."""
    enum = getattr(type, "enum", None)
    if isinstance(enum, Enum):
        return enum.find(text)
    return text if text in members(type) else None


def find_cell(types: Mapping[str, Named], name: str) -> tuple[Cell, str] | None:
    """Return the cell that a setting names, and the member of it or "" for all; or else None."""
    table_and_rest = split_cell_name(types, name)
    if table_and_rest is None:
        return None
    for row, column, written in readings(*table_and_rest):
        found = column.table.find(row)
        part = part_named(column.item, written) if written else ""
        if found is not None and part is not None:
            return Cell(column, column.table.ranks[found]), part
    return None
