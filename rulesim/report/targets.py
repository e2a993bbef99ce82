"""Presents targets and their verdicts, for the reports of `run`, `test`, `diff` and `tune`."""

from collections import Counter
from collections.abc import Sequence

from rulesim.report.document import Block, Column, Styled, Table, notes
from rulesim.report.formatting import could_miss_text, interval_text, rough_notes, value_text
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


def target_blocks(judged: Sequence[Judged]) -> list[Block]:
    """Return a table with a row for each target, and the notes that go under it."""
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
            each.target.name,
            value_text(each.estimate),
            interval_text(each.estimate),
            each.target.written + could_miss_text(each.could_miss),
        )
        for each in judged
    ]
    return [Table(columns, rows), *notes(target_notes(judged))]


def target_notes(judged: Sequence[Judged]) -> list[str]:
    """Return the caveats of some targets: values that are missing, and rough intervals."""
    late = [
        f"{each.target.name} cannot be met while too many runs never arrive: run for longer."
        for each in judged
        if each.verdict == "unclear" and each.estimate.is_never
    ]
    return missing_value_notes(judged) + late + rough_notes(each.estimate.rough for each in judged)


def missing_value_notes(judged: Sequence[Judged]) -> list[str]:
    """Return a sentence for each target that cannot be met because some runs have no value."""
    return [
        f"{each.target.name} has no value in {each.estimate.missing:,} of "
        f"{each.estimate.missing + each.estimate.seeds:,} runs, so it cannot be met until a target "
        f"for `share({each.target.measure.metric} == none)` allows that."
        for each in judged
        if each.lacks_values
    ]
