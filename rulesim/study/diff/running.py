"""Runs the versions of a diff on the same seeds, in step, and keeps a record of each one's runs.

A version is one scenario that the diff runs: the one before the edit, one after it, or, for
`--blame`, one that has only some of the edits.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

from rulesim.diagnostics import RulesimError
from rulesim.study.execution.batches import Batch
from rulesim.study.execution.execution import Execution
from rulesim.study.stats.looks import LEAST_SEEDS, doublings
from rulesim.study.stats.records import RecordList, RunRecord


def title_of_after(variant: str) -> str:
    """Return what messages call a variant, or with no name, the version after."""
    return f"the variant `{variant}`" if variant else "the version after"


@contextmanager
def naming_side(side: str) -> Iterator[None]:
    """Add a note to any error raised inside, which says in what version it happened."""
    try:
        yield
    except RulesimError as error:
        for diagnostic in error.diagnostics:
            diagnostic.notes = [*diagnostic.notes, f"this is in {side}"]
        raise


@dataclass
class Version:
    """A scenario that the diff runs, with the records of its runs so far."""

    # What messages call it, such as "the version before".
    name: str
    # Its seeds reach as far as any diff may go.
    batch: Batch[RunRecord]

    def __post_init__(self) -> None:
        self.batch.setup.title = self.name
        self.records = RecordList(self.batch.setup.scenario)

    @property
    def done(self) -> int:
        """How many runs it has made."""
        return self.records.runs

    def first(self, count: int) -> RunRecord:
        """Return one record of its first `count` runs."""
        return self.records.joined().first(count)


def run_up_to(count: int, versions: Sequence[Version], execution: Execution) -> None:
    """Run every version until it has done `count` seeds. All must have done equally many.

    Every version reaches 32 seeds before any goes on to 64, and so on. So a diff that is
    interrupted has pairs of runs to report.
    """
    done = versions[0].done
    ends = [done, *(end for end in doublings(LEAST_SEEDS, count) if end > done)]
    work = [(each, slice(*part)) for part in pairwise(ends) for each in versions]
    batches = (replace(each.batch, seeds=each.batch.seeds[part]) for each, part in work)
    with closing(execution.results(batches)) as results:
        for version, part in work:
            with naming_side(version.name):
                while version.done < part.stop:
                    version.records.extend([next(results)])
        # Reading past the last result lets the progress bar finish.
        next(results, None)
