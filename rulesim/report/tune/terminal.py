"""A tuning on the terminal."""

from rich.console import RenderableType

from rulesim.report.pages.figures import Sheet
from rulesim.report.targets import STYLES
from rulesim.report.terminal import line, paragraph, show, table, text
from rulesim.report.tune import words
from rulesim.study.tune.tuning import Tuned


def show_tuned(tuned: Tuned, command: str) -> None:
    parts: list[RenderableType] = [
        line((words.headline(tuned), "bold"), (f"   {words.effort(tuned)}", "dim")),
        "",
    ]
    params = words.params_sheet(tuned)
    parts += [_table(params, [["", "", "bold", "dim", ""]] * len(params.rows)), ""]
    if figures := words.figures_sheet(tuned):
        marks = [*(STYLES[each.verdict] for each in tuned.after.targets), ""]
        parts += [_table(figures, [[mark, "", "", "bold", "dim", ""] for mark in marks]), ""]
    notes = words.findings(tuned)
    show(*parts, *map(paragraph, notes), *[""] * bool(notes), text(command))


def _table(sheet: Sheet, styles: list[list[str]]) -> RenderableType:
    rows = table(*sheet.headings, right=sheet.numbers)
    for row, own in zip(sheet.rows, styles, strict=False):
        rows.add_row(*map(text, row, own))
    return rows
