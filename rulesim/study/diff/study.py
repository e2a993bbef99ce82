"""Carries out a diff: runs the versions on the same seeds, and gathers what the edits did.

A scenario before and one after go in, or several variants in place of the one after. Out comes a
`Comparison` for each: the edits, their effect on each metric and target, the first place where the
runs diverged, and with `--blame`, each edit's share of the effects. A *look* is an interim check
of the seeds so far. With `--seeds auto` there are several, until every verdict is decided.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from rulesim.runtime.blocks import Floats, Values
from rulesim.runtime.results import declared_name, metric_columns
from rulesim.runtime.simulation import Simulation
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.seed_limit import MOST_SEEDS_ASKED
from rulesim.scenario.warnings import rounding_warnings
from rulesim.study.diff.blame import Share, share_out
from rulesim.study.diff.comparison import Comparison
from rulesim.study.diff.divergence import find_divergence, shared_state
from rulesim.study.diff.drawn_sides import hidden_edits, rounded_edits, shared_file
from rulesim.study.diff.edits import Edit, find_edits
from rulesim.study.diff.effect_reader import EffectReader, add_ranges
from rulesim.study.diff.running import Version, naming_side, run_up_to, title_of_after
from rulesim.study.diff.spec import DiffSpec, Question
from rulesim.study.diff.swallowed_waits import sample_waits, swallowed_waits
from rulesim.study.diff.versions import Versions, needed_versions, version_having
from rulesim.study.execution.batches import Batch, Setup
from rulesim.study.execution.counted_work import cost_of_a_run
from rulesim.study.execution.execution import Execution, stage_title
from rulesim.study.randomness import draws_nothing
from rulesim.study.stats.curves import POINTS, Timeline, mean_ignoring_gaps
from rulesim.study.stats.effects import judge
from rulesim.study.stats.estimates import MEAN
from rulesim.study.stats.looks import LEAST_SEEDS, Looks, plan_looks
from rulesim.study.stats.measures import Measure, Sample
from rulesim.study.stats.pooled_changes import pseudo_values
from rulesim.study.stats.pooled_values import GroupedValues, PooledValues
from rulesim.study.stats.records import Detail, Recorder, RunRecord

# The order in which effects are listed, by verdict. Added and removed metrics come at 3.
_VERDICT_ORDER = {"higher": 0, "lower": 0, "unclear": 1, "equivalent": 2, "identical": 4}
# The most seeds in which waits are sampled.
_MOST_SAMPLED = 32
# The most groups of a metric that is followed over time.
_MOST_FOLLOWED = 100


class Study:
    """A diff that is ready to run. Making it raises for any error in the spec."""

    def __init__(
        self, before: Scenario, after: Scenario | Mapping[str, Scenario], spec: DiffSpec
    ) -> None:
        """`after` is one version, or variants by name."""
        self.before, self.is_pair = before, isinstance(after, Scenario)
        self.afters = {"": after} if isinstance(after, Scenario) else after
        sides = [before, *self.afters.values()]
        self.draws = shared_file(sides)
        self.question = question = Question(sides, spec)
        self.seeds = range(question.first_seed, question.first_seed + MOST_SEEDS_ASKED)
        self.reader = EffectReader(sides, question)
        # The state and the metrics that the versions have in common, which alone can be compared.
        self.shared = shared_state(before, sides[1])
        columns = [metric_columns(side) for side in sides]
        common = [name for name in columns[0] if all(name in each for each in columns)]
        # A metric with many groups has no curves, and is computed only at the end.
        sizes = Counter(map(declared_name, common))
        self.followed = [name for name in common if sizes[declared_name(name)] <= _MOST_FOLLOWED]
        self.timeline = _timeline(sides)
        self.recorder = Recorder(self.reader.measures, Detail.TICKS, self.seeds, self.timeline)

    def run(
        self, execution: Execution, blame: bool = False, survives_interrupt: bool = False
    ) -> list[Comparison]:
        """Run the diff, and return a comparison for each version after.

        With `survives_interrupt`, Ctrl-C ends it with the seeds that every version has finished.
        """
        before = self.before
        comparisons = [self._comparison(name, after) for name, after in self.afters.items()]
        afters = {title_of_after(name): side for name, side in self.afters.items()}
        sides = {"the version before": before} | afters
        versions = [self._version(name, side, execution) for name, side in sides.items()]
        rows = self.draws.draws.rows if self.draws else 0
        has_noise = bool(rows) and not all(map(draws_nothing, sides.values()))
        self.looks = self._plan_looks(versions).over_draws(rows, has_noise)
        for each in comparisons:
            each.looks = self.looks
        self._find_swallowed_waits(comparisons, execution)
        runs: list[RunRecord] = []
        try:
            runs = self._run_until_settled(comparisons, versions, execution)
            if self.is_pair:
                self._add_curves(comparisons[0], *runs)
                execution.progress.stage("finding where it began")
                self._find_divergence(comparisons[0], [each.batch.setup for each in versions], runs)
            if self.is_pair and blame:
                comparisons[0].blame = self._blame(comparisons[0], runs, execution)
        except KeyboardInterrupt:
            done = min(version.done for version in versions)
            if not (survives_interrupt and done):
                raise
            runs = self._look(comparisons, versions, done)
            if self.is_pair:
                self._add_curves(comparisons[0], *runs)
            for each in comparisons:
                each.stopped = "interrupted"
        for each in comparisons:
            add_ranges(each, has_noise)
        return comparisons

    def _comparison(self, name: str, after: Scenario) -> Comparison:
        """Return a comparison that has its edits, and what is known beforehand to be hidden."""
        before, edits = self.before, find_edits(self.before, after)
        if weakenings := self.question.weakenings:
            summary = [f"{each}, which takes effect from the next diff on" for each in weakenings]
            span = after.document.at(["diff"]).span
            edits.append(Edit("gates", "gates", summary, span, [], len(edits) + 1))
        comparison = Comparison(before, after, self.question, edits, name)
        shared = {each.message for each in rounding_warnings(before)}
        warnings = [*before.files.warnings, *after.files.warnings]
        warnings += [each for each in rounding_warnings(after) if each.message not in shared]
        comparison.blind_spots = list(dict.fromkeys(each.message for each in warnings))
        comparison.blind_spots += [*hidden_edits(before, after), *rounded_edits(before, after)]
        comparison.draws = self.draws
        return comparison

    def _plan_looks(self, versions: list[Version]) -> Looks:
        """Return when to look: after the user's count of seeds, or as the counted work allows."""
        question, first = self.question, self.seeds.start
        if question.fixed_seeds:
            return Looks([question.fixed_seeds])
        measures, followed = self.recorder.measures, self.followed if self.is_pair else ()
        costs = [
            cost_of_a_run(each.batch.setup, first, measures, {}, followed, each is versions[0])
            for each in versions
        ]
        work, values = sum(each.work for each in costs), sum(each.values for each in costs)
        return plan_looks(work, values, question.max_seeds)

    def _find_swallowed_waits(self, comparisons: list[Comparison], execution: Execution) -> None:
        """Add to each comparison the waits whose edit is too small to show at this `dt`."""
        if not (edited := [each for each in comparisons if each.edits and not each.has_other_dt]):
            return
        seeds = self.seeds[: min(max(self.looks.counts[0] // LEAST_SEEDS, 2), _MOST_SAMPLED)]
        if not (olds := sample_waits(self.before, execution, seeds)):
            return
        for each in edited:
            news = sample_waits(each.after, execution, seeds)
            found = swallowed_waits(olds, news, each.after.config)
            each.blind_spots, each.has_swallowed_wait = each.blind_spots + found, bool(found)

    def _version(self, name: str, side: Scenario, execution: Execution) -> Version:
        """Compile one side. Only a diff of two versions records hashes and curves."""
        with naming_side(name):
            setup = execution.setup(side)
            if not self.is_pair:
                return Version(name, self._batch(setup, self.recorder))
            setup.compiled.engine.prepare([setup.compiled.program.state_hash(self.shared)])
        details = Detail.TICKS | Detail.HASHES | Detail.SERIES_HASHES | Detail.CURVES
        recorder = replace(self.recorder, details=details, followed=self.followed)
        return Version(name, replace(self._batch(setup, recorder), hashed=self.shared))

    def _batch(self, setup: Setup, recorder: Recorder) -> Batch[RunRecord]:
        return Batch(setup, self.seeds, recorder, recording=recorder.recording)

    def _run_until_settled(
        self, comparisons: list[Comparison], versions: list[Version], execution: Execution
    ) -> list[RunRecord]:
        """Add seeds until every verdict is decided, or up to the limit. Return the records."""
        is_auto, unsettled = not self.looks.is_fixed, list[str]()
        for count in self.looks.counts:
            execution.progress.stage(stage_title(count, unsettled) if is_auto else "running")
            run_up_to(count, versions, execution)
            runs = self._look(comparisons, versions, count)
            unsettled = (
                comparisons[0].open if self.is_pair else [c.name for c in comparisons if c.open]
            )
            if not unsettled:
                break
        for each in comparisons if is_auto else ():
            each.stopped = "limit" if unsettled else "settled"
        return runs

    def _look(
        self, comparisons: list[Comparison], versions: list[Version], count: int
    ) -> list[RunRecord]:
        """Judge the comparisons on the first `count` seeds, and return each version's record."""
        runs = [version.first(count) for version in versions]
        for comparison, news in zip(comparisons, runs[1:], strict=True):
            comparison.seeds = self.seeds[:count]
            self.reader.fill_in(comparison, runs[0], news)
        judge([e for each in comparisons for e in each.effects], count, self.looks)
        for each in comparisons:
            each.effects.sort(key=lambda e: (_VERDICT_ORDER.get(e.verdict, 3), -e.relative_change))
            each.identical = not self.is_pair and all(
                e.verdict == "identical" for e in each.effects
            )
        return runs

    def _aligned(
        self, comparison: Comparison, olds: RunRecord, news: RunRecord
    ) -> tuple[Floats, list[Floats]]:
        """Return times that end with the longest run of either side, and both sides' curves."""
        sides = (olds, comparison.before), (news, comparison.after)
        return self.timeline.aligned(
            [(runs.curves, runs.ticks * float(side.config.dt)) for runs, side in sides]
        )

    def _add_curves(self, comparison: Comparison, olds: RunRecord, news: RunRecord) -> None:
        """Fill in a comparison's `times`, `curves` and `gaps`."""
        comparison.times, curves = self._aligned(comparison, olds, news)
        old, new = (each.transpose(1, 0, 2) for each in curves)
        ranks = {name: rank for rank, name in enumerate(self.followed)}
        for label, measure in self.question.measures.items():
            if (rank := ranks.get(measure.metric)) is not None:
                comparison.curves[measure.metric] = old[rank], new[rank]
                if measure.statistic == MEAN and not measure.comparison:
                    comparison.gaps[label] = mean_ignoring_gaps(new[rank] - old[rank])

    def _find_divergence(
        self, comparison: Comparison, setups: list[Setup], runs: list[RunRecord]
    ) -> None:
        """Fill in a comparison's `divergence`, and decide whether the versions are identical."""
        olds, news = runs
        differs = (olds.hashes != news.hashes) | (olds.series_hashes != news.series_hashes)
        if not differs.any():
            # Pooled values may be all that is left of a difference, after its entities die.
            differs = _differing_runs(olds, news)
        seed = self.seeds[int(differs.argmax())] if differs.any() else None
        is_alike = all(e.verdict in ("identical", "added", "removed") for e in comparison.effects)
        if seed is not None and comparison.has_other_dt:
            # Past tick 0 the worlds take other steps, so only what they show can be compared.
            _, (old, new) = self._aligned(comparison, olds, news)
            is_alike &= np.array_equal(old, new, equal_nan=True)
            seed = seed if self._differ_at_start(setups, seed) else None
        comparison.divergence = None if seed is None else find_divergence(setups, seed, self.shared)
        comparison.identical = is_alike and comparison.divergence is None

    def _differ_at_start(self, setups: list[Setup], seed: int) -> bool:
        """Return whether the two worlds differ already at tick 0, for this seed."""
        hashes = set()
        for setup in setups:
            simulation = Simulation(setup.scenario, setup.compiled)
            simulation.start(seed)
            hashes.add(simulation.state_hash(self.shared))
        return len(hashes) > 1

    def _blame(
        self, comparison: Comparison, runs: list[RunRecord], execution: Execution
    ) -> list[Share]:
        """Return each edit's share of each effect, by running versions that have only some edits.

        Those versions run only the seeds that the verdicts took.
        """
        before, after, count = comparison.before, comparison.after, len(comparison.seeds)
        effects = [e for e in comparison.effects if e.differing and e.change is not None]
        runnable = [each for each in comparison.edits if each.parts]
        if not (effects and runnable):
            return []
        execution.progress.stage("finding which edit did it")
        maker = Versions(before, after, runnable)
        groups, between = maker.groups(), {}
        for ids in needed_versions(groups):
            scenario, edits = maker.having(ids), " and ".join(map(str, sorted(ids)))
            assert scenario
            name = f"the version with only edit {edits}, which `--blame` runs"
            with naming_side(name):
                setup = execution.setup(scenario, partial(version_having, before, after, ids))
            between[ids] = Version(name, self._batch(setup, self.recorder))
        if between:
            run_up_to(count, list(between.values()), execution)
        records = {frozenset[int](): (before, runs[0]), maker.all: (after, runs[1])}
        records |= {
            ids: (each.batch.setup.scenario, each.first(count)) for ids, each in between.items()
        }
        shares, wanted = list[Share](), {effect.name for effect in effects}
        for family in self.question.measures.values():
            kept = [self.reader.values(family, *each) for each in records.values()]
            # The version after comes last, since its names for the groups are the ones shown.
            kept.append(kept[1])
            for measure, samples in family.split_alike(kept):
                if measure.label in wanted:
                    wanted.remove(measure.label)
                    values = dict(zip(records, _for_blame(measure, samples, count), strict=False))
                    is_plain = isinstance(samples[0], Values)
                    statistic = measure.statistic if is_plain else MEAN
                    shares += share_out(measure.label, groups, values, statistic, self.looks.rows)
        order = {effect.name: rank for rank, effect in enumerate(effects)}
        return sorted(shares, key=lambda share: order[share.metric])


def _differing_runs(olds: RunRecord, news: RunRecord) -> np.typing.NDArray[np.bool_]:
    """Return whether each run gave other pooled values after the edit than before."""
    differs = np.zeros(len(olds), bool)
    for old, new in zip(olds.values, news.values, strict=True):
        if isinstance(old, GroupedValues) and isinstance(new, GroupedValues):
            differs |= old.fingerprints() != new.fingerprints()
    return differs


def _for_blame(measure: Measure, samples: list[Sample | None], seeds: int) -> Iterator[Values]:
    """Yield each version's value in each run. A pooled statistic is the mean of these."""
    for each in samples:
        if isinstance(each, PooledValues):
            yield pseudo_values(measure.statistic, each)
        else:
            yield each or Values.of([None] * seeds)


def _timeline(sides: list[Scenario]) -> Timeline:
    """Return the times of the curves, through the longest of the sides' planned runs.

    Where the ticks differ in length, they are times on which every side has a tick, if any exist.
    """
    configs = [side.config for side in sides]
    longest, dts = max(c.last_tick * c.dt for c in configs), {c.dt for c in configs}
    denominator = math.lcm(*(dt.denominator for dt in dts))
    common = math.lcm(*(int(dt * denominator) for dt in dts))
    if steps := int(longest * denominator // common):
        return Timeline(steps, common / denominator, POINTS)
    return Timeline(int(longest // min(dts)), float(min(dts)), POINTS)
