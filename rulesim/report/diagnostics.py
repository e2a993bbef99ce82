"""Formats errors and warnings, for the terminal or as JSON.

In the terminal, a `Diagnostic` shows its message, the source with the place underlined, any related
places such as a definition, and the fix. It reads as well without colour.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from rulesim.diagnostics import MOST_ERRORS, MOST_SHOWN, Code, Diagnostic, Span, counted
from rulesim.report.console import line, show

_MOST_ALIKE = 3
_WIDEST_LINE = 160


def _excerpt(span: Span, replacement: str | None = None) -> tuple[str, int, int]:
    """Return the span's first line, and the column and width of the span in it on the screen.

    A long line is shortened. If `replacement` is given, it takes the place of the span's text.
    """
    row = span.source.lines[span.line - 1]
    start = span.column - 1
    before, inside, after = (
        row[:start],
        row[start:][: span.end - span.start],
        row[start + span.end - span.start :],
    )
    if span.address:
        # The line is a row of a workbook, with a tab before each cell.
        before, inside, after = (
            part.replace("\t", " │ ") for part in (before.removeprefix("\t"), inside, after)
        )
    if len(before + inside + after) > _WIDEST_LINE:
        before, inside, after = (
            ("…" if len(before) > 60 else "") + before[-60:],
            inside[:60],
            after[:40] + ("…" if len(after) > 40 else ""),
        )
    before, inside, after = (
        part.replace("\t", "    ")
        for part in (before, inside if replacement is None else replacement, after)
    )
    return before + inside + after, cell_len(before), max(cell_len(inside), 1)


def render(diagnostic: Diagnostic) -> list[Text]:
    """Return the lines that show one diagnostic: heading, excerpts, notes, help and fix."""
    word, colour = ("error", "bold red") if diagnostic.is_error else ("warning", "bold yellow")
    lines = [line((f"{word}[{diagnostic.code}]", colour), (f": {diagnostic.message}", "bold"))]
    main = diagnostic.span if diagnostic.span and diagnostic.span.source.name else None
    # Each place to underline: its span, its label, the underline's character and its style.
    labels = [(span, label, "-", "cyan") for span, label in diagnostic.related]
    labels += [(main, diagnostic.label, "^", colour)] if main else []
    width = max([2, *(len(str(span.line)) for span, *_ in labels)])

    def margin(mark: str, number: int | str = "") -> tuple[str, str]:
        return f"{number:>{width}} {mark}", "blue"

    # One excerpt for each file, with the main span's file first.
    for name in dict.fromkeys(span.source.name for span, *_ in reversed(labels)):
        here = sorted(
            (each for each in labels if each[0].source.name == name), key=lambda each: each[0].start
        )
        head = main if main and main.source.name == name else here[0][0]
        place = name if name == "command line" else f"{name}:{head.line}:{head.column}"
        if head.address:
            place = f"{name}:{head.address}"
        lines += [line(margin("┌─"), f" {place}"), line(margin("│"))]
        previous = None
        for span, label, mark, style in here:
            row, column, length = _excerpt(span)
            if previous is not None and span.line > previous + 1:
                lines.append(line(margin("·")))
            if span.line != previous:
                lines.append(
                    line(
                        margin("│", "" if name == "command line" else span.row), f" {row}".rstrip()
                    )
                )
            lines.append(
                line(margin("│"), " " * (column + 1), (f"{mark * length} {label}".rstrip(), style))
            )
            previous = span.line
    notes = list(diagnostic.notes)
    if diagnostic.label and not main:
        notes.insert(0, diagnostic.label)
    if notes and labels:
        lines.append(line(margin("│")))
    lines += [line(margin("="), f" {note}") for note in notes]
    if diagnostic.help:
        lines.append(line(("help", "bold green"), f": {diagnostic.help}"))
        if (
            main
            and diagnostic.fix is not None
            and "\n" not in main.text
            and main.source.name != "command line"
        ):
            row, column, length = _excerpt(main, diagnostic.fix)
            lines += [line(margin("│")), line(margin("│", main.row), f" {row}")]
            lines.append(line(margin("│"), " " * (column + 1), ("~" * length, "green")))
    return lines


def show_diagnostics(diagnostics: Sequence[Diagnostic], stderr: bool = True) -> None:
    """Print the diagnostics, up to a limit and only a few of those alike, and count the rest."""
    seen = Counter[object]()
    chosen: list[Diagnostic] = []
    for diagnostic in diagnostics:
        seen[likeness := _likeness(diagnostic)] += 1
        if seen[likeness] <= _MOST_ALIKE and len(chosen) < MOST_SHOWN:
            chosen.append(diagnostic)
    for diagnostic in chosen:
        show(*render(diagnostic), "", stderr=stderr)
    if left := len(diagnostics) - len(chosen):
        alike = " like these" if len(chosen) < MOST_SHOWN else ""
        show(line(f"… and {left:,} more{alike}"), "", stderr=stderr)


def _likeness(diagnostic: Diagnostic) -> object:
    """Return a key that is equal for diagnostics that are alike.

    Only a table's errors can be alike, since an error in a column repeats in each of its rows.
    """
    if diagnostic.code is not Code.TABLE or not diagnostic.span:
        return id(diagnostic)
    return diagnostic.span.source.name, re.sub(r'row \d+|".*', "", diagnostic.message)


def tally(diagnostics: Sequence[Diagnostic]) -> str:
    """Return a sentence that counts the diagnostics, such as `Found 1 error in pasture.rules.`"""
    errors = sum(diagnostic.is_error for diagnostic in diagnostics)
    counts = [
        counted(n, noun)
        for n, noun in ((errors, "error"), (len(diagnostics) - errors, "warning"))
        if n
    ]
    files = list(dict.fromkeys(d.span.source.name for d in diagnostics if d.span))
    if len(files) > 1:
        where = f" in {len(files)} files"
    elif files == ["command line"]:
        where = " on the command line"
    else:
        where = f" in {files[0]}" if files else ""
    at_least = "at least " if errors >= MOST_ERRORS else ""
    return f"Found {at_least}{' and '.join(counts)}{where}."


def diagnostic_json(diagnostic: Diagnostic) -> dict[str, Any]:
    """Return a diagnostic as the object that `--json` prints."""
    span = diagnostic.span
    address = span.address if span else None
    return {
        "severity": "error" if diagnostic.is_error else "warning",
        "code": diagnostic.code.value,
        "message": diagnostic.message,
        "file": span and span.source.name,
        "line": span and span.row,
        "column": address.column if address else span and span.column,
        **({"sheet": address.sheet} if address else {}),
        "notes": [*filter(None, [diagnostic.label, *diagnostic.notes])],
        "help": diagnostic.help or None,
    }
