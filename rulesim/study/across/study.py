"""Carries out a diff at each of its points, or once if it has none.

Each point is a whole diff of its own. It plans its seeds from its own counted work, and its
verdicts are those of a plain diff with the point's settings under `--set`, except that `auto` goes
on for longer to learn whether a clear change is within its margin.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from rulesim.diagnostics import Diagnostic
from rulesim.scenario.settings.setting import Setting
from rulesim.scenario.warnings import run_warnings
from rulesim.study.across.agreement import Agreement, find_agreements
from rulesim.study.across.points import Point, Points, read_points
from rulesim.study.across.sides import Sides
from rulesim.study.diff.comparison import Comparison, Stopped
from rulesim.study.diff.gates import GateResult, judge_blind_spots
from rulesim.study.diff.running import naming_side
from rulesim.study.diff.spec import DiffSpec
from rulesim.study.diff.study import Study
from rulesim.study.execution.execution import Execution, Progress
from rulesim.study.stats.verdicts import PASSING, AgreementVerdict, overall_agreement

# The one point of a plain diff.
_PLAIN = Point("", ())


@dataclass
class DiffResult:
    """All that a diff found, at each of its points."""

    # The versions without any point's settings.
    sides: Sides
    asked: Points
    # For each point that was run, by name, a comparison for each version after.
    by_point: dict[str, list[Comparison]]
    # For each point, a sentence for each of its first versions that had a deadlock or a stall.
    deadlock_alerts: dict[str, list[str]]

    @property
    def is_across(self) -> bool:
        """Whether the diff was repeated. If not, its one point has no name."""
        return bool(self.asked.points)

    @property
    def first(self) -> list[Comparison]:
        """The comparisons at the first point, which for a plain diff are all."""
        return next(iter(self.by_point.values()))

    @property
    def skipped(self) -> list[str]:
        """The names of the points that were not run, since the diff was interrupted."""
        return [each.name for each in self.asked.points if each.name not in self.by_point]

    @property
    def most_seeds(self) -> int:
        """How many seeds the point with the most has run."""
        return max(len(each[0].seeds) for each in self.by_point.values())

    @property
    def stopped(self) -> Stopped | None:
        """Why the diff stopped, at the point where that is the least reassuring."""
        found = {each[0].stopped for each in self.by_point.values()}
        if self.skipped or "interrupted" in found:
            return "interrupted"
        return "limit" if "limit" in found else found.pop()

    @cached_property
    def agreements(self) -> list[Agreement]:
        """For each version after and each metric, how its verdicts compare between the points."""
        return find_agreements(self.by_point | {name: [] for name in self.skipped})

    @property
    def agreement(self) -> AgreementVerdict:
        """Whether the verdicts agree on all the metrics that were asked for."""
        return overall_agreement(each.verdict for each in self.agreements if each.is_chosen)

    @property
    def gates(self) -> list[GateResult]:
        """The result of each gate at each point. A reason says at which point and variant."""
        found = [
            GateResult(verdict, reason and _lead(point, each.name) + reason)
            for point, comparisons in self.by_point.items()
            for each in comparisons
            for verdict, reason in each.gates
        ]
        if self.first[0].question.has_gates:
            found += judge_blind_spots([f"it was interrupted before {n}" for n in self.skipped])
        return found

    @property
    def gates_failed(self) -> list[str]:
        """A sentence for each gate that failed, or could not be judged."""
        return [each.reason for each in self.gates if each.verdict not in PASSING]


def _lead(point: str, variant: str) -> str:
    return (f"at {point}, " if point else "") + (f"with {variant}, " if variant else "")


class RepeatedStudy:
    """A diff that is ready to run at each of its points. Making it raises for any error."""

    def __init__(
        self,
        sides: Sides,
        spec: DiffSpec,
        across: Sequence[Setting],
        given: Sequence[Setting],
        on_notice: Callable[[str], None],
    ) -> None:
        """`across` are the settings of `--across`, and `given` those of `--set`."""
        plain = _study_of(sides, spec)
        self._sides = sides
        self._asked = read_points(sides, across, given, plain.question.has_gates, on_notice)
        self._studies: dict[str, Study] = {}
        for point in self._asked.points or [_PLAIN]:
            with _naming(point.name):
                own = _study_of(sides.with_settings(point.settings), spec) if point.name else plain
            own.question.weakenings += self._asked.weakenings
            own.question.is_repeated = bool(point.name)
            self._studies[point.name] = own

    @property
    def warnings(self) -> list[Diagnostic]:
        """The warnings that only a point's settings bring, as a `dt` that leaves a partial tick."""
        if not self._asked.points:
            return []
        known = {each.message for each in run_warnings(self._sides.before)}
        befores = (each.before for each in self._studies.values())
        found = {each.message: each for side in befores for each in run_warnings(side)}
        return [each for message, each in found.items() if message not in known]

    def run(
        self, execution: Execution, blame: bool = False, survives_interrupt: bool = False
    ) -> DiffResult:
        """Run the points in turn. With `survives_interrupt`, Ctrl-C ends with what is known."""
        found = DiffResult(self._sides, self._asked, {}, {})
        for rank, (name, study) in enumerate(self._studies.items(), 1):
            title, earlier = f"{name} ({rank} of {len(self._studies)})", len(execution.deadlocks)
            try:
                with _naming(name), _titled(execution, title) if name else nullcontext():
                    comparisons = study.run(execution, blame, survives_interrupt)
            except KeyboardInterrupt:
                if not (survives_interrupt and found.by_point):
                    raise
                break
            for each in comparisons:
                each.blind_spots = [*each.blind_spots, *self._asked.blind_spots]
            found.by_point[name] = comparisons
            found.deadlock_alerts[name] = execution.alerts(earlier)
            if comparisons[0].stopped == "interrupted":
                break
        return found


def _study_of(sides: Sides, spec: DiffSpec) -> Study:
    return Study(sides.before, sides.afters.get("", sides.afters), spec)


def _naming(point: str) -> AbstractContextManager[None]:
    """Return a context that adds a note to any error, which says at what point it happened."""
    return naming_side(f"the comparison at `{point}`") if point else nullcontext()


@dataclass
class _TitledProgress:
    """A `Progress` that puts one title before that of each stage."""

    shown: Progress
    title: str

    def stage(self, title: str) -> None:
        self.shown.stage(f"{self.title}: {title}")

    def __call__(self, done: float, total: int) -> None:
        self.shown(done, total)


@contextmanager
def _titled(execution: Execution, title: str) -> Iterator[None]:
    """Show a title before each stage of the progress, while the block runs."""
    shown = execution.progress
    execution.progress = _TitledProgress(shown, title)
    execution.progress.stage("starting")
    try:
        yield
    finally:
        execution.progress = shown
