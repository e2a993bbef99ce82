"""Decides which columns a search has, and reads them from the record of some runs.

A target for a family of a pooled metric, such as `win_rate[*]`, needs a column for each group. So a
few runs of the current values, the *pilot*, first show which groups occur and how often.
"""

from collections.abc import Iterator

from rulesim.study.randomness import is_exact
from rulesim.study.stats.measures import Measure, Sample
from rulesim.study.stats.pooled_measures import PooledMeasure
from rulesim.study.stats.pooled_values import GroupedValues, PooledValues
from rulesim.study.stats.records import RunRecord
from rulesim.study.stats.targets import Target, split_targets
from rulesim.study.tune.columns import MeasureColumn, PooledColumn
from rulesim.study.tune.fit.result import weights_of
from rulesim.study.tune.problem import Objective
from rulesim.study.tune.runs import Runs
from rulesim.study.tune.spec import Plan


class Reading:
    """The columns of a search: the targets', then the objective's, then the observations'."""

    def __init__(self, plan: Plan, pilot: RunRecord | None) -> None:
        """There must be a `pilot` if any of the plan's measures is pooled."""
        self._plan, self._pilot, count = plan, pilot, len(plan.targets)
        # The plan's targets, with one for each group in place of a family.
        self.targets = plan.targets
        if pilot:
            self.targets = [each for each, _ in split_targets(plan.targets, [pilot.values[:count]])]
        # For each column: its measure, and the index of the plan's measure that holds its values.
        self._columns = [(each.measure, self._source_of(each.measure)) for each in self.targets]
        self._columns += [(m, at) for at, m in enumerate(plan.measures) if at >= count]

    def _source_of(self, measure: Measure) -> int:
        return next(at for at, each in enumerate(self._plan.measures) if each.includes(measure))

    def samples(self, record: RunRecord) -> Iterator[Sample]:
        """Yield each column's sample. That of a group which these runs lack has no values."""
        groups: dict[int, dict[str, Sample]] = {}
        for measure, source in self._columns:
            kept, family = record.values[source], self._plan.measures[source]
            if not (isinstance(family, PooledMeasure) and isinstance(kept, GroupedValues)):
                yield from (sample for _, sample in family.split(kept))
                continue
            if source not in groups:
                groups[source] = {part.metric: sample for part, sample in family.split(kept)}
            found = groups[source].get(measure.metric)
            yield family.sample_of(kept.empty_group()) if found is None else found

    def runs(self, record: RunRecord) -> Runs:
        return Runs.of(list(self.samples(record)))

    def objective(self) -> Objective:
        """Return the targets, the extremum and the data as the search's `Objective`."""
        plan, count = self._plan, len(self.targets)
        piloted = list(self.samples(self._pilot)) if self._pilot else []

        def column_of(index: int, target: Target | None = None) -> MeasureColumn:
            measure = self._columns[index][0]
            column = MeasureColumn(index, measure.statistic, measure.is_share(plan.scenario))
            if piloted and isinstance(seen := piloted[index], PooledValues):
                presence, each = (number / len(seen) for number in (len(seen.runs), seen.count))
                column = PooledColumn(**vars(column), presence=presence, values_per_run=each)
            if target:
                inner = [min(end, 1 - end) for end in (target.least, target.most) if 0 < end < 1]
                column.rarity = min(inner, default=0.5) if column.is_share else 0.5
                column.allows_missing = target.allows_missing
            return column

        targets = [(column_of(n, t), t.least, t.most) for n, t in enumerate(self.targets)]
        objective = Objective(targets, is_exact=is_exact(plan.scenario))
        if plan.objective:
            objective.extremum = column_of(count), plan.objective[1]
        if plan.observed:
            objective.observed = plan.observed.series.values
            objective.weights = weights_of(plan.observed.series)
        return objective
