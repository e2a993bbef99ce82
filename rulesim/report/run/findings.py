"""Gathers what `run` found, for its document and its JSON."""

from dataclasses import dataclass
from functools import cached_property

from rulesim.compiler.lower.builder import ENGINE
from rulesim.compiler.lower.tracing import timed_routines
from rulesim.language.ir.model import Hook, Rule
from rulesim.language.ir.nodes import Routine
from rulesim.report.matrices import Matrix, matrices_of
from rulesim.runtime.blocks import Values
from rulesim.runtime.profiles import QuadraticLoop
from rulesim.runtime.results import may_be_never
from rulesim.runtime.views.picture import Picture
from rulesim.scenario.scenario import Scenario
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.records import RunRecord
from rulesim.study.stats.targets import Judged

# A measure, and its value in each run.
Measured = tuple[Measure, Values]


@dataclass
class RunFindings:
    """The results of running one scenario with one seed or many."""

    scenario: Scenario
    runs: RunRecord
    # What `--metric` asked for.
    asked: list[Measured]
    targets: list[Judged]
    engine: str
    # How many seconds it took to `compile`, and to `run`.
    timing: dict[str, float]
    # The first seed's world at its end, if a report is to show it.
    picture: Picture | None

    @cached_property
    def measured(self) -> list[Measured]:
        """The measures that were asked for, or else every metric's final value."""
        return self.asked or [
            (Measure(name, name, may_be_never=may_be_never(self.scenario, name)), values)
            for name, values in self.runs.finals.items()
        ]

    @cached_property
    def matrices(self) -> list[Matrix]:
        return matrices_of(self.scenario, [measure for measure, _ in self.measured])

    @cached_property
    def listed(self) -> list[Measured]:
        """The measures that get a row of their own, because they are in no matrix."""
        in_matrices = {label for each in self.matrices for label in each.labels.values()}
        return [each for each in self.measured if each[0].label not in in_matrices]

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
