"""Writes a `Document` as Markdown that fits a comment on a pull request.

It has no figures. Names and code go in code spans, where neither Markdown nor HTML means anything,
and all other text is escaped. A report that is too long shows fewer rows, and says so.
"""

import re
from typing import NamedTuple

from rulesim.diagnostics import counted
from rulesim.report.document import (
    Block,
    Column,
    Command,
    Document,
    Figures,
    Findings,
    Line,
    Paragraph,
    Phrase,
    Section,
    Table,
    pieces,
    plain_text,
)
from rulesim.report.formatting import on_one_line

# What a comment on a pull request may hold.
MOST_BYTES = 65_536
_LONGEST_TEXT, _LONGEST_COMMAND, _CHART_WIDTH = 400, 4000, 16
_BOLD = ("strong", "bad", "alarm", "higher", "lower")


class _Limits(NamedTuple):
    """How much to show of a table, and of any other list: sections, blocks or findings."""

    rows: int
    columns: int
    items: int


# These are tried in turn, until the text is short enough. Rows are cut first.
_LIMITS = [_Limits(rows, max(rows, 12), 4 * rows) for rows in (256, 128, 64, 32, 16, 8, 4)]
_LIMITS += [_Limits(2, 4, 8), _Limits(1, 2, 2)]


def markdown(document: Document, command: str = "") -> str:
    """Return a document as Markdown, which ends with the command that repeats it."""
    for limits in _LIMITS:
        blocks = _document(document, limits)
        blocks += ["To repeat this:", _code_block(command)] if command else []
        if len((whole := "\n\n".join(blocks) + "\n").encode(errors="replace")) <= MOST_BYTES:
            break
    return whole


def _document(document: Document, limits: _Limits) -> list[str]:
    """Return the blocks of Markdown, between which go empty lines."""
    blocks = [f"## {_prose(document.title)}"]
    blocks += [f"> **{_prose(alert)}**" for alert in document.alerts]
    headline = f"**{_prose(document.headline)}** " if document.headline else ""
    blocks.append(headline + (f"{_prose(document.subtitle)}." if document.subtitle else ""))
    for section in document.sections[: limits.items]:
        blocks += _section(section, limits)
    blocks += _left_out(len(document.sections) - limits.items, "section")
    return [block for block in blocks if block]


def _section(section: Section, limits: _Limits) -> list[str]:
    blocks = [each for block in section.blocks[: limits.items] for each in _block(block, limits)]
    blocks += _left_out(len(section.blocks) - limits.items, "note")
    if not section.title or not (blocks or section.needs_title):
        return blocks
    aside = f": {_prose(section.aside)}" if section.aside else ""
    return [f"### {_prose(section.title)}{aside}", *blocks]


def _left_out(count: int, noun: str) -> list[str]:
    more = f"Not shown: {counted(count, f'more {noun}')}. See an HTML report, or `--json`."
    return [more] if count > 0 else []


def _block(block: Block, limits: _Limits) -> list[str]:
    match block:
        case Paragraph() | Line():
            return [_phrase(block.text)]
        case Findings():
            items = [
                f"- **{_prose(lead)}** {_prose(rest)}".rstrip() if lead else f"- {_prose(rest)}"
                for lead, rest in block.items[: limits.items]
            ]
            more = _left_out(len(block.items) - len(items), "finding")
            return ["\n".join(items), *more] if items else []
        case Command():
            purpose = [f"{_prose(block.purpose.capitalize())}:"] if block.purpose else []
            return [*purpose, _code_block(block.text)]
        case Table():
            return _table(block, limits) if block.rows else []
        case Figures():
            return []


def _table(table: Table, limits: _Limits) -> list[str]:
    """Return a table within the limits, followed by notes of what it leaves out."""
    columns = list(table.columns[: limits.columns])
    rows = [
        [_cell(cell, column) for cell, column in zip(row, columns, strict=False)]
        for row in table.rows[: limits.rows]
    ]
    more = _left_out(len(table.rows) - len(rows), "row")
    more += _left_out(len(table.columns) - len(columns), "column")
    for chart in table.charts:
        columns.append(Column(chart.heading))
        for row, cell in zip(rows, chart.draw(min(chart.widest, _CHART_WIDTH)), strict=False):
            row.append(_code(plain_text(cell), keeps_spaces=True))
    headings = [_cell(column.heading, Column()) for column in columns]
    rule = ["---:" if column.kind == "number" else "---" for column in columns]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))
    if not table.is_folded:
        return [grid, *more]
    summary = f"<details><summary>{counted(len(table.rows), 'row')}</summary>"
    return [summary, grid, *more, "</details>"]


def _cell(cell: Phrase, column: Column) -> str:
    written = _code(plain_text(cell)) if column.kind in ("name", "code") else _phrase(cell)
    # A table is split at its bars before anything else is read, even within a code span.
    return written.replace("|", "\\|")


def _phrase(phrase: Phrase) -> str:
    words = [
        f"**{written}**" if piece.style in _BOLD else written
        for piece in pieces(phrase)
        if (written := _prose(piece.text))
    ]
    return " ".join(words)


def _shortened(content: str) -> str:
    flat = on_one_line(content)
    return flat if len(flat) <= _LONGEST_TEXT else f"{flat[: _LONGEST_TEXT - 1]}…"


def _prose(content: str) -> str:
    """Return a sentence with its `code` in code spans, and all else escaped."""
    parts = re.split("`([^`]+)`(?!`)", _shortened(" ".join(content.split())))
    parts[::2] = map(_escaped, parts[::2])
    parts[1::2] = map(_code, parts[1::2])
    # At the start of a line, these would begin a list.
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", "".join(parts))


def _escaped(content: str) -> str:
    """Escape Markdown, HTML, and what GitHub would make a link, a mention or a formula."""
    escaped = re.sub(r"[\\*_\[\]<>#&~!$@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", content)
    # Even an escaped backtick could end a code span.
    return escaped.replace("`", "&#96;")


def _fence(content: str, least: int) -> str:
    """Return a run of backticks that is longer than any in the content."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])


def _code(content: str, keeps_spaces: bool = False) -> str:
    flat = _shortened(content if keeps_spaces else " ".join(content.split()))
    fence, padding = _fence(flat, 1), " " if "`" in flat else ""
    return f"{fence}{padding}{flat}{padding}{fence}" if flat.strip() else ""


def _code_block(command: str) -> str:
    if len(command) > _LONGEST_COMMAND:
        return "(The command is too long to show.)"
    return f"{_fence(command, 3)}sh\n{on_one_line(command)}\n{_fence(command, 3)}"
