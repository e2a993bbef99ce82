"""Gathers what `run` found, for its document and its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rulesim.compiler.lower.builder import ENGINE
from rulesim.compiler.lower.tracing import timed_routines
from rulesim.language.ir.model import Hook, Rule
from rulesim.language.ir.nodes import Routine
from rulesim.report.matrices import Matrix, matrices_of
from rulesim.runtime.blocks import Floats
from rulesim.runtime.profiles import QuadraticLoop
from rulesim.runtime.views.picture import Picture
from rulesim.scenario.scenario import Scenario
from rulesim.study.execution.deadlock_counts import DeadlockCount
from rulesim.study.run_lengths import cut_off_alerts, cut_off_count
from rulesim.study.stats.curves import Timeline
from rulesim.study.stats.measures import Kept, Measure
from rulesim.study.stats.rankings import Estimated, estimate_groups, in_ranked_order
from rulesim.study.stats.records import RunRecord
from rulesim.study.stats.targets import Judged


@dataclass
class RunFindings:
    """The results of running one scenario with one seed or many."""

    scenario: Scenario
    runs: RunRecord
    # What `--metric` asked for, or else every metric; each with what is kept for it.
    measured: list[tuple[Measure, Kept]]
    is_asked: bool
    # The metrics in the record's `curves` and `extremes`.
    followed: Sequence[str]
    # The times of those curves.
    timeline: Timeline
    targets: list[Judged]
    engine: str
    # How many seconds it took to `compile`, and to `run`.
    timing: dict[str, float]
    # The first seed's world at its end, if a report is to show it.
    picture: Picture | None
    # The runs that ended in a deadlock, if any did.
    deadlocks: DeadlockCount | None

    @property
    def alerts(self) -> list[str]:
        """What must be read before any number."""
        return cut_off_alerts({"": (cut_off_count(self.scenario, self.runs.ticks), len(self.runs))})

    @cached_property
    def estimates(self) -> list[Estimated]:
        """The estimate of each measure, or of each of its groups."""
        return estimate_groups(self.measured, self.scenario.drawn_rows)

    @cached_property
    def matrices(self) -> list[Matrix]:
        return matrices_of(self.scenario, [each.measure for each in self.estimates])

    @cached_property
    def _in_matrices(self) -> set[str]:
        """The labels of the cells of the matrices that fit a screen."""
        return {label for each in self.matrices if each.fits for label in each.labels.values()}

    @cached_property
    def rankings(self) -> dict[str, list[Estimated]]:
        """The groups of each measure that has too many to list, or has pairs; the highest first."""
        families: dict[str, list[Estimated]] = {}
        for each in in_ranked_order(self.estimates):
            if each.simultaneous and each.measure.label not in self._in_matrices:
                families.setdefault(each.measure.family, []).append(each)
        return families

    @cached_property
    def listed(self) -> list[Estimated]:
        """The estimates that get a row of their own, because they are in no matrix or ranking."""
        alone = (each for each in self.estimates if not each.simultaneous)
        return [each for each in alone if each.measure.label not in self._in_matrices]

    @cached_property
    def listed_families(self) -> dict[str, list[Estimated]]:
        """The estimates that get a row, by the label that the groups of one measure share."""
        families: dict[str, list[Estimated]] = {}
        for each in self.listed:
            families.setdefault(each.measure.family, []).append(each)
        return families

    @cached_property
    def over_time(self) -> tuple[Floats, Floats]:
        """Times in seconds up to the end of the longest run, and the runs' curves at those."""
        runs, timeline = self.runs, self.timeline
        times, (curves,) = timeline.aligned([(runs.curves, runs.ticks * timeline.step)])
        return times, curves

    @property
    def coverage(self) -> list[tuple[Rule | Hook, int]]:
        """With `--coverage`, how often each rule and hook ran in all the runs."""
        routines: list[Rule | Hook] = [*self.scenario.model.rules, *self.scenario.model.hooks]
        counts = zip(*self.runs.coverage, strict=True)
        return list(zip(routines, map(sum, counts), strict=False))

    @property
    def profile(self) -> list[tuple[Routine, float]]:
        """With `--profile`, the seconds spent in each routine, the slowest first."""
        spent = map(sum, zip(*(each.seconds for each in self.runs.profiles), strict=True))
        pairs = zip([ENGINE, *timed_routines(self.scenario.model)], spent, strict=False)
        return sorted(pairs, key=lambda pair: -pair[1])

    @property
    def quadratic_loops(self) -> list[QuadraticLoop]:
        """With `--profile`, each loop whose cost is quadratic, at its worst; the worst first."""
        found = [loop for profile in self.runs.profiles for loop in profile.quadratic_loops]
        worst: dict[tuple[str, int, str], QuadraticLoop] = {}
        for loop in sorted(found, key=lambda each: -each.times * each.items):
            worst.setdefault((loop.file, loop.line, loop.source), loop)
        return list(worst.values())
