"""A diff as Markdown, to paste into a pull request."""

import re
from collections.abc import Iterable, Sequence

from rulesim.diagnostics import counted
from rulesim.report.diff import words
from rulesim.report.terminal import number, seconds, sparkline
from rulesim.study.diff.comparison import Comparison


def _code(content: str) -> str:
    """Users' text goes in a code span, where neither Markdown nor HTML means anything."""
    flat = " ".join(content.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", flat)), default=0))
    padding = " " * ("`" in flat)
    return f"{fence}{padding}{flat}{padding}{fence}" if flat else ""


def _prose(content: str) -> str:
    return re.sub(r"([\\`*_\[\]<>#&~!|$@:])", r"\\\1", " ".join(content.replace("`", "").split()))


def _block(command: str) -> list[str]:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", command)), default=0))
    return [f"{fence}sh", command, fence, ""]


def _table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = ()
) -> list[str]:
    rule = ["---:" if rank in right else "---" for rank in range(len(headings))]
    return [
        *(
            f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in row)} |"
            for row in (headings, rule, *rows)
        ),
        "",
    ]


def markdown(comparison: Comparison, command: str = "", explain: str | None = None) -> str:
    lines = [f"## rulesim diff: {_code(comparison.after.name)}", ""]
    lines += [f"### What changed: {counted(len(comparison.edits), 'edit')}", ""]
    edits = [
        [
            str(e.id),
            _code(e.title),
            _code(e.span.place if e.span else ""),
            "; ".join(map(_code, e.summary)),
        ]
        for e in comparison.edits
    ]
    lines += (
        _table(["", "edit", "where", "change"], edits)
        if edits
        else ["Nothing, but for layout and comments.", ""]
    )

    lines += [f"### What it did: {counted(len(comparison.seeds), 'seed')}, paired", ""]
    effects = [
        [
            _code(effect.name),
            number(effect.before),
            number(effect.after),
            number(effect.change, signed=True),
            _prose(words.interval(effect)),
            f"**{words.VERDICTS[effect.verdict]}**"
            if effect.verdict in words.VERDICTS
            else effect.verdict,
            words.saving(effect),
            sparkline(comparison.gaps[effect.name], 16) if effect.name in comparison.gaps else "",
        ]
        for effect in words.changed(comparison)
    ]
    headings = [
        "metric",
        "before",
        "after",
        "change",
        "95% interval",
        "verdict",
        "pairing",
        "over time",
    ]
    lines += _table(headings, effects, right=(1, 2, 3, 4, 6)) if effects else []
    lines += [*(f"- {_prose(remark)}" for remark in words.remarks(comparison)), ""]

    if found := comparison.divergence:
        lines += [
            f"### Where it began: seed {found.seed}, tick {found.tick:,} ({seconds(found.time)})",
            "",
        ]
        lines += [_prose(words.parting(found)), "", *(_block(explain) if explain else [])]
    else:
        lines += ["### Where it began", "", words.no_parting(comparison).capitalize() + ".", ""]
    if comparison.blame:
        headings, rows = words.blame_rows(comparison.blame)
        shares = [[_code(metric), *map(words.share_text, row)] for metric, row in rows.items()]
        lines += [
            "### Which edit did it",
            "",
            *_table(["metric", *headings], shares, range(1, len(headings) + 1)),
        ]
    return "\n".join([*lines, "To repeat this:", "", *_block(command)] if command else lines)
