"""Builds the part of the report of `diff --across` that says how the targets fare at each point."""

from collections import Counter
from typing import NamedTuple

from rulesim.report.diff import across_words, words
from rulesim.report.document import Block, Column, Phrase, Section, Styled, Table, notes
from rulesim.study.across.study import DiffResult
from rulesim.study.diff.target_changes import TargetChange

# The most targets that get rows on a screen.
_MOST_ON_SCREEN = 6


class _Followed(NamedTuple):
    """One target of one version after, with what the edit did to it at each point."""

    variant: str
    name: str
    wanted: str
    by_point: dict[str, TargetChange]

    @property
    def verdicts(self) -> set[str]:
        """All its verdicts, before and after. It is "" where a version lacks its metric."""
        sides = (side for each in self.by_point.values() for side in (each.before, each.after))
        return {side.verdict if side else "" for side in sides}

    @property
    def outcomes(self) -> set[str]:
        """Whether the edit `made` or `broke` it anywhere."""
        return {each.outcome for each in self.by_point.values() if each.outcome}


def targets_section(found: DiffResult, is_short: bool) -> Section:
    """Return a row for each target at each point, or if `is_short`, what changed and where."""
    grouped: dict[tuple[str, str, str], dict[str, TargetChange]] = {}
    for point, comparisons in found.by_point.items():
        for comparison in comparisons:
            for each in comparison.targets:
                key = comparison.name, each.target.name, each.target.written
                grouped.setdefault(key, {})[point] = each
    targets = [_Followed(*key, own) for key, own in grouped.items()]
    blocks = _in_short(targets, len(found.asked.points)) if is_short else [_every_row(targets)]
    return Section("Targets", blocks)


def _every_row(targets: list[_Followed]) -> Table:
    rows: list[list[Phrase]] = []
    for target in targets:
        for point, each in target.by_point.items():
            name, before, after, wanted, verdict = words.target_cells(each)
            cells: list[Phrase] = [name, point, before, after, wanted, verdict]
            rows.append([target.variant, *cells] if target.variant else cells)
    keys = ["variant", "target", "at"] if targets and targets[0].variant else ["target", "at"]
    columns = [*(Column(each, "name") for each in keys), *words.SIDE_COLUMNS]
    return Table([*columns, Column("wanted", style="quiet"), Column("verdict")], rows)


def _in_short(targets: list[_Followed], points: int) -> list[Block]:
    """Return rows for the targets whose verdicts vary, and a count of the others."""
    if targets and targets[0].variant:
        return list(notes(_outcomes_of_variants(targets, points)))
    mixed = [each for each in targets if len(each.verdicts) > 1]
    mixed.sort(key=lambda each: ("broke" not in each.outcomes, not each.outcomes))
    rows: list[list[Phrase]] = []
    for target in mixed[:_MOST_ON_SCREEN]:
        places: dict[Styled, list[str]] = {}
        for point, each in target.by_point.items():
            places.setdefault(words.target_cells(each)[-1], []).append(point)
        title = f"target {target.name}, wanted {target.wanted}"
        for verdict, some in places.items():
            rows.append([title, [f"{across_words.at(some, points)}: ", verdict]])
            title = ""
    lines = _more(len(mixed))
    same = Counter(each.verdicts.pop() for each in targets if len(each.verdicts) == 1)
    if counts := ", ".join(f"{count:,} {verdict}" for verdict, count in same.items()):
        subject = "Other targets" if rows else "Targets"
        lines.append(f"{subject} keep their verdicts at every value: {counts}.")
    return [Table([Column("target"), Column("verdict")], rows, needs_headings=False), *notes(lines)]


def _outcomes_of_variants(targets: list[_Followed], points: int) -> list[str]:
    """Return a sentence for each of the first targets that a variant broke or made."""
    lines = []
    for outcome, verb in words.TARGET_VERBS.items():
        for target in (each for each in targets if outcome in each.outcomes):
            some = [point for point, each in target.by_point.items() if each.outcome == outcome]
            where = across_words.at(some, points)
            lines.append(f"{target.variant} {verb} the target {target.name} {where}.")
    return lines[:_MOST_ON_SCREEN] + _more(len(lines))


def _more(count: int) -> list[str]:
    more = count - _MOST_ON_SCREEN
    return [f"`--all` lists {more:,} more for the targets."] if more > 0 else []
