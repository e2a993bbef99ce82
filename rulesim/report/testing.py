"""Presents the results of `rulesim test`. Each is a section, to be shown as soon as it is known."""

from collections.abc import Sequence
from typing import Any

from rulesim.report.diagnostics import diagnostic_json
from rulesim.report.document import Line, Section, Styled, notes, quiet
from rulesim.report.formatting import JSON_FORMAT
from rulesim.report.targets import target_blocks
from rulesim.study.stats.targets import Judged
from rulesim.study.testing import Outcome


def outcome_section(outcome: Outcome, is_first_of_its_file: bool) -> Section:
    """Return whether one `test` block passed, and the averages that it checked."""
    mark = Styled("  FAILED  ", "bad") if outcome.failures else Styled("  ok      ", "good")
    lines = [Line([mark, outcome.test.name])]
    lines += [Line(quiet(f"          {fact}")) for fact in outcome.averages]
    return Section(outcome.test.span.source.name, lines, needs_title=is_first_of_its_file)


def targets_section(file: str, judged: Sequence[Judged]) -> Section:
    """Return the verdicts on one scenario's targets."""
    blocks = target_blocks(judged)
    unclear = [each for each in judged if each.verdict == "unclear"]
    if unclear and all(each.lacks_draws for each in unclear):
        blocks += notes(
            ["To decide an unclear target, use more parameter draws or widen its range."]
        )
    elif not all(each.is_settled for each in unclear):
        blocks += notes(["To decide an unclear target, raise `--max-seeds` or widen its range."])
    seeds = max(each.estimate.runs for each in judged)
    return Section(file, blocks, f"up to {seeds:,} seeds", needs_title=True)


def results_json(
    outcomes: Sequence[Outcome], judged: Sequence[tuple[str, Judged]], passed: int, failed: int
) -> dict[str, Any]:
    """Return what `test --json` prints. Each target comes with its scenario's file."""
    tests = [
        {
            "name": outcome.test.name,
            "file": outcome.test.span.source.name,
            "line": outcome.test.span.line,
            "passed": not outcome.failures,
            "failures": [diagnostic_json(failure) for failure in outcome.failures],
        }
        for outcome in outcomes
    ]
    targets = [each.json() | {"file": file} for file, each in judged]
    counts = {"format": JSON_FORMAT, "passed": passed, "failed": failed}
    return counts | {"tests": tests, "targets": targets}
