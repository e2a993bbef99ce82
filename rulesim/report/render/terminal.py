"""Lays out a `Document` for the terminal, within the window's width, and prints it."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from rulesim.report.console import console, line, show, text
from rulesim.report.document import (
    Block,
    ChartColumn,
    Command,
    Document,
    Figures,
    Findings,
    Line,
    Paragraph,
    Phrase,
    Section,
    Style,
    Table,
    pieces,
)

_STYLES: dict[Style, str] = {
    "plain": "",
    "strong": "bold",
    "quiet": "dim",
    "accent": "cyan",
    "good": "green",
    "bad": "bold red",
    "caution": "yellow",
    "alarm": "bold yellow",
    "higher": "bold magenta",
    "lower": "bold cyan",
}
SCREEN_LINES = 24
# In a compact document: the most width, where the subtitle ends, and where a title's aside starts.
_COMPACT_WIDTH, _SUBTITLE_END, _ASIDE_START = 100, 88, 20
# The spaces before each column, and so also the indent of a table.
_GAP = 2
# A table's last column wraps if it has this much room. With less, the table is split.
_LEAST_WRAPPED_WIDTH = 20


def show_document(document: Document) -> None:
    """Print a document."""
    show(*_layout(document), width=_width(document))


def show_sections(*sections: Section) -> None:
    """Print sections that have no title above them."""
    show_document(Document("", sections))


def show_on_one_screen(build: Callable[[int], Document], row_counts: Sequence[int]) -> None:
    """Print the first document that fits one screen, or else the last.

    `build` makes a document from one of `row_counts`, which must fall, since they are bisected.
    """
    document = cache(build)
    first = bisect_left(row_counts[:-1], True, key=lambda rows: _fits_a_screen(document(rows)))
    show_document(document(row_counts[first]))


def _fits_a_screen(document: Document) -> bool:
    output, parts = console(), _layout(document)
    # Counting rows is far quicker than drawing them, and rules out most documents.
    if sum(getattr(part, "row_count", 1) for part in parts) > SCREEN_LINES:
        return False
    options = output.options.update(width=_width(document))
    return sum(len(output.render_lines(part or " ", options)) for part in parts) <= SCREEN_LINES


def _width(document: Document) -> int:
    return min(console().width, _COMPACT_WIDTH) if document.is_compact else console().width


def _layout(document: Document) -> list[RenderableType]:
    """Return all that is to be printed, in which "" is an empty line."""
    width = _width(document)
    parts: list[RenderableType] = [line(("! ", "bold red"), (a, "bold")) for a in document.alerts]
    if document.headline:
        room = min(width, _SUBTITLE_END) - len(document.headline) - len(document.subtitle)
        gap = " " * max(room if document.is_compact else 0, 3)
        parts.append(line((document.headline, "bold"), gap, (document.subtitle, "dim")))
    elif document.title:
        parts.append(line((document.title, "bold"), f"  {document.subtitle}".rstrip()))
    follows_title = False
    for section in document.sections:
        if shown := _section(section, width, document.is_compact):
            is_packed = document.is_compact and follows_title and section.needs_title
            parts += shown if is_packed or not parts else ["", *shown]
            follows_title = section.needs_title
    return parts


def _section(section: Section, width: int, is_compact: bool) -> list[RenderableType]:
    parts = [part for block in section.blocks for part in _block(block, width)]
    if not section.needs_title:
        # Figures begin with an empty line, and so does a section.
        return parts[1:] if parts and not parts[0] else parts
    title = section.title
    if section.aside:
        title = f"{title}  ".ljust(_ASIDE_START if is_compact else 0)
    return [line((title, "bold"), (section.aside, "dim")), *parts]


def _block(block: Block, width: int) -> Sequence[RenderableType]:
    """Return what to print for one block, which is nothing if it is empty."""
    match block:
        case Paragraph():
            return [Padding(_phrase(block.text), (0, 0, 0, _GAP), expand=False)]
        case Line():
            return [_phrase(block.text)]
        case Findings():
            return [
                line((lead, "bold"), " " if lead and rest else "", rest)
                for lead, rest in block.items
            ]
        case Command():
            return [line((f"  {block.purpose}: " if block.purpose else "", "dim"), block.text)]
        case Table():
            return _table(block, width) if block.rows else []
        case Figures():
            from rulesim.report.render.terminal_figures import draw_figures

            figures, caption = block.drawn()
            lines = draw_figures(figures, width)
            return [*lines, text(f"  {caption}", "dim")] if lines and caption else lines


def _phrase(phrase: Phrase, default: Style = "plain") -> Text:
    return line(*((piece.text, _STYLES[piece.style]) for piece in pieces(phrase, default)))


@dataclass(eq=False)
class _Column:
    """A column that is ready to print. A chart's cells are drawn once its width is known."""

    heading: str
    cells: list[Text]
    # With the gap before it. For a chart, this is the least.
    width: int
    is_number: bool = False
    chart: ChartColumn | None = None


def _table(table: Table, width: int) -> Sequence[RenderableType]:
    """Return a table as one or more of rich's, with an empty line between them."""
    columns = []
    for index, column in enumerate(table.columns):
        cells = [_phrase(row[index], column.style) for row in table.rows]
        full_width = _width_of(column.heading, cells, table)
        columns.append(_Column(column.heading, cells, full_width, column.kind == "number"))
    for chart in table.charts:
        least = max(chart.narrowest, len(chart.heading) if table.needs_headings else 0)
        columns.append(_Column(chart.heading, [], _GAP + least, chart=chart))

    for heading in table.droppable or [chart.heading for chart in reversed(table.charts)]:
        if _total_width(columns) > width:
            # A chart may share its heading, often "", with a column before it.
            named = [column for column in columns if column.heading == heading]
            columns = [column for column in columns if column not in named[-1:]]
    for each in columns:
        if each.chart:
            room = each.width - _GAP + max(width - _total_width(columns), 0)
            drawn = each.chart.draw(min(room, each.chart.widest))
            each.cells = [_phrase(cell, "accent") for cell in drawn]
            each.width = _width_of(each.heading, each.cells, table)

    last = columns[-1]
    can_wrap = not (table.key_columns or last.is_number or last.chart)
    if can_wrap and _total_width(columns[:-1]) + _LEAST_WRAPPED_WIDTH <= width:
        return [_rich_table(columns, table.needs_headings, wraps=True)]
    parts = _split(columns, max(table.key_columns, 1), width)
    return [item for part in parts for item in ("", _rich_table(part, table.needs_headings))][1:]


def _width_of(heading: str, cells: list[Text], table: Table) -> int:
    """Return the width that a column needs, with the gap before it."""
    shown = [text(heading), *cells] if table.needs_headings else cells
    return _GAP + max(cell.cell_len for cell in shown)


def _total_width(columns: Iterable[_Column]) -> int:
    return sum(column.width for column in columns)


def _split(columns: list[_Column], key_count: int, width: int) -> list[list[_Column]]:
    """Return groups of columns that fit the width. Each has the keys, and at least one other.

    If the keys leave no room for another column, they are split too, and the rows are numbered.
    """
    keys, others = columns[:key_count], columns[key_count:]
    widest = max((column.width for column in others), default=0)
    if key_count > 1 and _total_width(keys) + widest > width:
        numbers = [text(str(row + 1), "dim") for row in range(len(columns[0].cells))]
        keys, others = [_Column("#", numbers, _GAP + len(numbers[-1]), is_number=True)], columns
    groups = [keys]
    for column in others:
        if len(groups[-1]) > len(keys) and _total_width([*groups[-1], column]) > width:
            groups.append(keys)
        groups[-1] = [*groups[-1], column]
    return groups


def _rich_table(columns: list[_Column], has_headings: bool, wraps: bool = False) -> RichTable:
    """Return a table without borders. With `wraps`, its last column wraps within the window.

    Otherwise it keeps its full width, even beyond the window's, since rich would cut cells short.
    """
    made = RichTable(
        box=None,
        show_header=has_headings,
        header_style="dim",
        padding=(0, 0, 0, _GAP),
        width=None if wraps else _total_width(columns),
    )
    for column in columns:
        made.add_column(
            text(column.heading),
            justify="right" if column.is_number else "left",
            no_wrap=not (wraps and column is columns[-1]),
            overflow="fold",
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        made.add_row(*row)
    return made
