"""Presents targets and their verdicts, for the reports of `run`, `test`, `diff` and `tune`."""

from collections import Counter
from collections.abc import Sequence

from rulesim.report.document import Block, Column, Styled, Table, notes
from rulesim.report.formatting import (
    interval_text,
    name_list,
    rare_outcome_notes,
    rough_notes,
    value_text,
)
from rulesim.report.group_names import GroupNames
from rulesim.study.stats.estimates import FEW_SEEDS
from rulesim.study.stats.rankings import MOST_LISTED
from rulesim.study.stats.targets import Judged

VERDICTS = {
    "met": Styled("✓ met", "good"),
    "missed": Styled("✗ missed", "bad"),
    "unclear": Styled("? unclear", "caution"),
}


def verdict_counts(judged: Sequence[Judged]) -> str:
    """Return how many targets have each verdict, as in `3 met, 1 missed`."""
    counts = Counter[str](each.verdict for each in judged)
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if verdict in counts)


def met_sentence(judged: Sequence[Judged]) -> str:
    """Return how many targets are met, to stand under a table of the others."""
    met = sum(each.verdict == "met" for each in judged)
    return f"{'All' if met == len(judged) else 'The other'} {met:,} are met."


def target_blocks(judged: Sequence[Judged], names: GroupNames | None = None) -> list[Block]:
    """Return a table with a row for each target, and the notes that go under it.

    A report for a file passes `names`. Without them, many met targets are counted and not listed.
    """
    remarks = target_notes(judged)
    if not names and len(judged) > MOST_LISTED and any(e.verdict == "met" for e in judged):
        remarks = [met_sentence(judged), *remarks]
        judged = [each for each in judged if each.verdict != "met"]
    columns = [
        Column(),
        Column("target", "name"),
        Column("value", "number", "strong"),
        Column("95% interval", "number", "quiet"),
        Column("wanted"),
    ]
    rows = [
        (
            VERDICTS[each.verdict],
            names.cell(each.target.measure) if names else each.target.name,
            value_text(each.estimate),
            interval_text(each.estimate),
            each.target.written,
        )
        for each in judged
    ]
    is_long = len(rows) > MOST_LISTED and all(each.verdict == "met" for each in judged)
    return [Table(columns, rows, is_folded=is_long), *notes(remarks)]


def verdict_summary(judged: Sequence[Judged]) -> str:
    """Return the counts of the verdicts, and a few that fail: `…; missed: a, b and 7 more`."""
    for verdict in ("missed", "unclear"):
        if names := [each.target.name for each in judged if each.verdict == verdict]:
            return f"{verdict_counts(judged)}; {verdict}: {name_list(names, 40)}"
    return verdict_counts(judged)


def target_notes(judged: Sequence[Judged]) -> list[str]:
    """Return the caveats of some targets: missing values, too few seeds, and rough intervals."""
    lines, unclear = missing_value_notes(judged), [e for e in judged if e.verdict == "unclear"]
    lines += [
        f"{each.target.name} is `never` in too many runs to be met. Make the runs longer."
        for each in unclear
        if each.estimate.is_never
    ]
    if rare := [each.target.name for each in unclear if each.is_too_rare]:
        lines.append(
            f"Fewer than {FEW_SEEDS} runs have values for {name_list(rare)}, which is too few to "
            "meet a target."
        )
    chance = max((each.could_miss or 0 for each in judged), default=0)
    names = (each.target.name for each in judged if each.could_miss)
    lines += rare_outcome_notes(chance, names, any(each.is_exhausted for each in judged))
    return lines + rough_notes(each.estimate.rough for each in judged)


def missing_value_notes(judged: Sequence[Judged]) -> list[str]:
    """Return a sentence for each target that cannot be met because some runs have no value."""
    return [
        f"{each.target.name} has no value in {each.estimate.missing:,} of "
        f"{each.estimate.runs:,} runs, so its target cannot be met. "
        f"To allow such runs, add a target for `share({each.target.measure.metric} == none)`."
        for each in judged
        if each.lacks_values
    ]
