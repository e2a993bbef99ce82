"""The report of `diff`."""

from collections.abc import Sequence

from rulesim.diagnostics import counted
from rulesim.report.diff import words
from rulesim.report.pages.figures import (
    Figure,
    Interval,
    Intervals,
    Lines,
    Page,
    Section,
    Sheet,
    band_words,
    over_runs,
    time_axis,
)
from rulesim.report.terminal import number, seconds
from rulesim.study.diff.comparison import Comparison
from rulesim.study.statistics import Effect


def diff_page(comparison: Comparison, explain: str | None) -> Page:
    edits, effects = comparison.edits, words.changed(comparison)
    seeds = f"{counted(len(comparison.seeds), 'seed')}, paired"
    edit_rows = [
        [str(e.id), e.title, e.span.place if e.span else "", "\n".join(e.summary)] for e in edits
    ]
    effect_rows = [
        [
            e.name,
            number(e.before),
            number(e.after),
            number(e.change, signed=True),
            words.interval(e),
            words.VERDICTS.get(e.verdict, e.verdict),
        ]
        for e in effects
    ]
    headings = ["metric", "before", "after", "change", "95% interval", "verdict"]
    over_time = _over_time(comparison, effects)
    drawn = max((len(old) for old, _ in comparison.curves.values()), default=0)
    sections = [
        Section(
            "What changed",
            counted(len(edits), "edit"),
            [] if edits else ["Nothing, but for layout and comments."],
            sheet=Sheet(["", "edit", "where", "change"], edit_rows, (0,), (3,)) if edits else None,
        ),
        Section(
            "What it did",
            seeds,
            figures=_effects_figure(effects),
            sheet=Sheet(headings, effect_rows, range(1, 5)) if effects else None,
            notes=words.remarks(comparison),
        ),
        Section(
            "Over time",
            figures=over_time,
            notes=[band_words(drawn, len(comparison.seeds))] * bool(over_time),
        ),
        _parting(comparison, explain),
        _blame(comparison),
    ]
    return Page(
        f"{comparison.after.name}: before and after",
        f"{counted(len(edits), 'edit')}, {seeds}",
        _findings(comparison),
        sections,
    )


def _findings(comparison: Comparison) -> list[tuple[str, str]]:
    found = []
    for effect in comparison.effects:
        if effect.verdict in ("higher", "lower") and effect.change is not None:
            verb = "▲ {} up" if effect.verdict == "higher" else "▼ {} down"
            share = f" ({effect.change / abs(effect.before):+.0%})" if effect.before else ""
            low, high = sorted(abs(end or 0) for end in (effect.low, effect.high))
            span = number(low) if low == high else f"{number(low)} to {number(high)}"
            ends = f"from {number(effect.before)} to {number(effect.after)}"
            rest = f"{ends}{share}. The change is likely {span}."
            found.append((verb.format(effect.name), rest))
    leads = {
        "equivalent": "Within the margin:",
        "unclear": "These seeds cannot tell for",
        "added": "Measured only after:",
        "removed": "Measured only before:",
        "identical": "The same in every run:",
    }
    for verdict, lead in leads.items():
        if names := [effect.name for effect in comparison.effects if effect.verdict == verdict]:
            found.append((lead, f"{', '.join(names)}."))
    return found


def _effects_figure(effects: Sequence[Effect]) -> list[Figure]:
    rows = []
    for e in effects:
        if e.change is not None and (size := max(abs(e.before or 0), abs(e.after or 0)) / 100):
            low, high = (e.change if end is None else end for end in (e.low, e.high))
            note = f"{number(e.change, signed=True)}  {words.VERDICTS.get(e.verdict, e.verdict)}"
            is_clear = e.verdict in ("higher", "lower")
            rows.append(Interval(e.name, e.change / size, low / size, high / size, note, is_clear))
    title = "Changes, with 95% intervals"
    return [Intervals(title, "as a share of the larger mean", rows)] if rows else []


def _over_time(comparison: Comparison, effects: Sequence[Effect]) -> list[Figure]:
    """The metrics whose ends differ come first. Others may still differ on the way."""
    x, unit = time_axis(comparison.times)
    ranks = {effect.name: rank for rank, effect in enumerate(effects)}
    return [
        Lines(name, unit, [over_runs("before", x, old, 1), over_runs("after", x, new, 0)])
        for name, (old, new) in sorted(
            comparison.curves.items(), key=lambda each: ranks.get(each[0], len(ranks))
        )
        if old.tobytes() != new.tobytes()
    ]


def _parting(comparison: Comparison, explain: str | None) -> Section:
    if not (found := comparison.divergence):
        return Section(
            "Where it began", sentences=[f"{words.no_parting(comparison).capitalize()}."]
        )
    when = f"seed {found.seed}, tick {found.tick:,} ({seconds(found.time)})"
    notes = ["To look closer:"] if explain else []
    return Section(
        "Where it began", when, [f"In {words.parting(found)}."], notes=notes, command=explain
    )


def _blame(comparison: Comparison) -> Section:
    title = "Which edit did it"
    if comparison.blame:
        headings, shares = words.blame_rows(comparison.blame)
        rows = [[metric, *map(words.share_text, row)] for metric, row in shares.items()]
        sheet = Sheet(["metric", *headings], rows, range(1, len(headings) + 1))
        return Section(title, "shares of each change, with 95% intervals", sheet=sheet)
    if comparison.identical or not comparison.edits:
        return Section(title)
    answer = "Add `--blame` to find out." if comparison.edits[1:] else "There is only one."
    return Section(title, sentences=[answer])
