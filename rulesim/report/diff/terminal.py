"""A diff on the terminal: four questions, each with its answer."""

from rich.padding import Padding

from rulesim.diagnostics import counted
from rulesim.report.diff import words
from rulesim.report.terminal import (
    line,
    number,
    room_beside,
    seconds,
    show,
    sparkline,
    table,
    text,
)
from rulesim.study.diff.comparison import Comparison

_STYLES = {"higher": "bold magenta", "lower": "bold cyan", "equivalent": "green"}


def _heading(question: str, answer: str) -> None:
    show(line((f"{question:<34}", "bold"), (answer, "dim")))


def _paragraph(content: str, style: str = "") -> None:
    show(Padding(text(content, style), (0, 0, 0, 2), expand=False))


def show_comparison(comparison: Comparison, explain: str | None) -> None:
    _heading("What changed", counted(len(comparison.edits), "edit"))
    edits = table("", "", "", "", right=(0,), header=False)
    for edit in comparison.edits:
        for rank, summary in enumerate(edit.summary):
            lead = (
                [str(edit.id), edit.title, edit.span.place if edit.span else ""]
                if not rank
                else [""] * 3
            )
            edits.add_row(
                text(lead[0], "dim"), text(lead[1], "bold"), text(lead[2], "dim"), text(summary)
            )
    show(edits if comparison.edits else text("  nothing, but for layout and comments", "dim"), "")

    _heading("What it did", f"{counted(len(comparison.seeds), 'seed')}, paired")
    _show_effects(comparison)
    for remark in words.remarks(comparison):
        _paragraph(remark, "dim")
    show("")

    if found := comparison.divergence:
        _heading(
            "Where it began", f"seed {found.seed}, tick {found.tick:,} ({seconds(found.time)})"
        )
        _paragraph(words.parting(found))
        if explain:
            show(line(("  look closer: ", "dim"), explain))
    else:
        _heading("Where it began", "identical" if comparison.identical else "")
        _paragraph(words.no_parting(comparison))

    if comparison.blame:
        show("")
        _heading("Which edit did it", "shares of each change, with 95% intervals")
        headings, rows = words.blame_rows(comparison.blame)
        shares = table("metric", *headings, right=range(1, len(headings) + 1))
        for metric, row in rows.items():
            styles = [
                "bold" if (share.low or 0) * (share.high or 0) > 0 else "dim" for share in row
            ]
            shares.add_row(text(metric), *map(text, map(words.share_text, row), styles))
        show(shares)
    elif comparison.blame is None and len(comparison.edits) > 1 and not comparison.identical:
        show("")
        _heading("Which edit did it", "add --blame to find out")


def _show_effects(comparison: Comparison) -> None:
    effects = words.changed(comparison)
    if not effects:
        return
    cells = [
        [
            text(effect.name),
            text(number(effect.before)),
            text(number(effect.after)),
            text(number(effect.change, signed=True), "bold"),
            text(words.interval(effect)),
            text(
                words.VERDICTS.get(effect.verdict, effect.verdict),
                _STYLES.get(effect.verdict, "dim"),
            ),
            text(words.saving(effect), "dim"),
        ]
        for effect in effects
    ]
    headings = ["metric", "before", "after", "change", "95% interval", "verdict", "pairing"]
    # In a narrow window the sparkline gives way first, then the saving.
    room = min(room_beside(headings, cells), 16)
    kept = len(headings) - (room < -2)
    rows = table(
        *headings[:kept], *["over time" if room > 8 else ""] * (room > 3), right=(1, 2, 3, 4, 6)
    )
    for effect, row in zip(effects, cells, strict=True):
        gaps = comparison.gaps.get(effect.name)
        rows.add_row(
            *row[:kept],
            *[text(sparkline(gaps, room) if gaps is not None else "", "cyan")] if room > 3 else [],
        )
    show(rows)
