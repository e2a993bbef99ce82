"""A diff: what changed, what it did, where it began, and which edit did it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rulesim.compiler.entrypoints.state_hash import Shared
from rulesim.config.scenario import Scenario
from rulesim.diagnostics import Code, Diagnostic, InputError, RulesimError
from rulesim.runtime.blocks import Block, Floats, Ints, Values
from rulesim.runtime.results import metric_columns
from rulesim.study.diff.blame import (
    Group,
    Share,
    Versions,
    needed_versions,
    share_out,
    version_having,
)
from rulesim.study.diff.divergence import Divergence, find_divergence, shared_state
from rulesim.study.diff.edits import Edit, find_edits
from rulesim.study.execution import Execution
from rulesim.study.measures import TICKS, Measure, choose_measures, matching
from rulesim.study.runs import Batch
from rulesim.study.statistics import Effect, Margin, judge, paired
from rulesim.study.summary import POINTS, joined_curves, mean_ignoring_gaps, thinned

DEFAULT_SEEDS = 64
_FIRST_BLOCK = 32
# Those of SplitMix64.
_MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_RANKS = {
    "higher": 0,
    "lower": 0,
    "unclear": 1,
    "equivalent": 2,
    "added": 3,
    "removed": 3,
    "identical": 4,
}


@dataclass
class Comparison:
    before: Scenario
    after: Scenario
    seeds: range
    edits: list[Edit]
    # Even times through a run, in seconds.
    times: Floats
    # The largest first.
    effects: list[Effect] = field(default_factory=list)
    # For each metric and side, its value in each seed.
    samples: dict[str, list[Values | None]] = field(default_factory=dict)
    # For each metric, the mean of after minus before, at even times.
    gaps: dict[str, Floats] = field(default_factory=dict)
    # For each metric that the rules declare: a row for each of the first seeds, on each side.
    curves: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    identical: bool = False
    divergence: Divergence | None = None
    blame: list[Share] | None = None


@dataclass
class _Kept:
    """Of some runs. Each array has an item, or a row, for each."""

    values: list[Values]
    ticks: Ints
    # Hashes of the state and the series that both sides have.
    signatures: Ints
    curves: Floats

    @staticmethod
    def joined(parts: list["_Kept"]) -> "_Kept":
        return _Kept(
            list(map(Values.joined, zip(*(part.values for part in parts), strict=True))),
            np.concatenate([part.ticks for part in parts]),
            np.concatenate([part.signatures for part in parts]),
            joined_curves([part.curves for part in parts]),
        )


@dataclass
class _Keep:
    measures: list[Measure]
    seeds: range
    times: Floats
    # None for a version between the two sides, of which only the values matter.
    common: list[str] | None

    def __call__(self, block: Block, scenario: Scenario) -> _Kept:
        values = [measure.of(block, scenario) for measure in self.measures]
        if self.common is None:
            return _Kept(values, block.ticks, block.hashes[:0], self.times[:0])
        ranks = [block.ranks[name] for name in self.common]
        signatures = np.stack([block.hashes, _series_hashes(block, ranks)], axis=1)
        curves = thinned(block, self.times, self.seeds)[:, ranks]
        return _Kept(values, block.ticks, signatures, curves)


def _series_hashes(block: Block, ranks: list[int]) -> Ints:
    """A row's hash holds its tick, so the rows' hashes can be added up."""
    words = block.words.view(np.uint64)
    hashes = np.zeros(len(words), np.uint64)
    for column in (0, *(1 + rank for rank in ranks)):
        hashes ^= words[:, column]
        for factor in _MIXERS:
            hashes ^= hashes >> np.uint64(31)
            hashes *= np.uint64(factor)
    hashes ^= hashes >> np.uint64(31)
    return np.add.reduceat(hashes, block.starts).view(np.int64)


@contextmanager
def naming_side(side: str) -> Iterator[None]:
    try:
        yield
    except RulesimError as error:
        for diagnostic in error.diagnostics:
            diagnostic.notes = [*diagnostic.notes, f"this is in {side}"]
        raise


def _blocks(seeds: range) -> list[range]:
    """Every version runs one block before any runs the next. Each doubles the seeds so far."""
    blocks, start = [], 0
    while start < len(seeds):
        blocks.append(seeds[start : (start := max(2 * start, _FIRST_BLOCK))])
    return blocks


class Study:
    """Mistakes in what is asked for are raised when it is made, before anything runs."""

    def __init__(
        self,
        before: Scenario,
        after: Scenario,
        seeds: range,
        metrics: Sequence[str] = (),
        margins: Mapping[str, Margin] = {},
    ) -> None:
        self.sides, self.seeds, self.is_chosen = [before, after], seeds, bool(metrics)
        self.measures: list[Measure] = choose_measures(metrics, self.sides)
        self.labels = [measure.label for measure in self.measures]
        self.margins = {
            label: margin
            for name, margin in margins.items()
            for label in self.named(name, "--margin")
        }
        self.shared: Shared = shared_state(before.model, after.model)
        columns = [list(metric_columns(side)) for side in self.sides]
        self.common = [name for name in columns[0] if name in columns[1]]
        longest = max(float(side.config.last_tick * side.config.dt) for side in self.sides)
        self.times = np.linspace(
            0, longest, min(POINTS, max(side.config.last_tick for side in self.sides) + 1)
        )

    def named(self, name: str, flag: str) -> list[str]:
        """The compared values that go by this name, or failing that, that are taken from it."""
        if name in self.labels:
            return [name]
        if taken := [
            m.label for m in self.measures if name in (m.metric, m.metric.partition("[")[0])
        ]:
            return taken
        if any(name in metric_columns(side) for side in self.sides):
            message = f"`{flag}`: `{name}` is not among the metrics that are compared"
            raise InputError(Diagnostic(Code.USAGE, message, help=f"add `--metric {name}`"))
        return matching(name, self.labels, flag)

    def run(self, execution: Execution, blame: bool = False) -> Comparison:
        before, after = self.sides
        comparison = Comparison(before, after, self.seeds, find_edits(before, after), self.times)
        versions = Versions(before, after, comparison.edits)
        groups = versions.groups() if blame else []
        keep = _Keep(self.measures, self.seeds, self.times, self.common)
        batches: dict[str, Batch[_Kept]] = {}
        for name, side in zip(("the version before", "the version after"), self.sides, strict=True):
            with naming_side(name):
                setup = execution.setup(side)
                setup.compiled.engine.prepare([setup.compiled.program.state_hash(self.shared)])
            batches[name] = Batch(setup, self.seeds, keep, hashed=self.shared)
        setups = [batch.setup for batch in batches.values()]
        for ids in needed_versions(groups):
            version, edits = versions.having(ids), " and ".join(map(str, sorted(ids)))
            assert version
            name = f"the version with only edit {edits}, which `--blame` runs"
            with naming_side(name):
                setup = execution.setup(version, partial(version_having, before, after, ids))
            batches[name] = Batch(setup, self.seeds, replace(keep, common=None))

        execution.progress.stage("running")
        blocks = _blocks(self.seeds)
        results = execution.results(
            replace(batch, seeds=block) for block in blocks for batch in batches.values()
        )
        parts: list[list[_Kept]] = [[] for _ in batches]
        for block in blocks:
            for name, kept in zip(batches, parts, strict=True):
                left = len(block)
                with naming_side(name):
                    while left:
                        kept.append(next(results))
                        left -= len(kept[-1].ticks)
        next(results, None)
        runs = list(map(_Kept.joined, parts))
        self._judge(comparison, runs[0], runs[1])

        execution.progress.stage("finding where it began")
        differs = (runs[0].signatures != runs[1].signatures).any(axis=1)
        seed = self.seeds[int(differs.argmax())] if differs.any() else None
        comparison.divergence = None if seed is None else find_divergence(setups, seed, self.shared)
        unchanged = all(
            effect.verdict in ("identical", "added", "removed") for effect in comparison.effects
        )
        comparison.identical = unchanged and comparison.divergence is None
        if blame:
            comparison.blame = self._blame(comparison, groups, runs)
        return comparison

    def _judge(self, comparison: Comparison, olds: _Kept, news: _Kept) -> None:
        lengths_vary = np.ptp([olds.ticks, news.ticks]) > 0
        for rank, measure in enumerate(self.measures):
            if (
                measure.metric == TICKS
                and TICKS not in self.common
                and not (lengths_vary or self.is_chosen)
            ):
                continue
            sides = zip(self.sides, (olds, news), strict=True)
            before, after = comparison.samples[measure.label] = [
                runs.values[rank] if measure.applies_to(side) else None for side, runs in sides
            ]
            comparison.effects.append(
                paired(measure.label, before, after, self.margins.get(measure.label))
            )
        judge(comparison.effects, len(self.seeds))
        comparison.effects.sort(
            key=lambda effect: (_RANKS[effect.verdict], -effect.relative_change)
        )
        old, new = (runs.curves.transpose(1, 0, 2) for runs in (olds, news))
        for measure in self.measures:
            if measure.metric in self.common:
                rank = self.common.index(measure.metric)
                comparison.curves[measure.metric] = old[rank], new[rank]
                comparison.gaps[measure.label] = mean_ignoring_gaps(new[rank] - old[rank])

    def _blame(self, comparison: Comparison, groups: list[Group], runs: list[_Kept]) -> list[Share]:
        versions = [frozenset[int](), frozenset[int]().union(*groups), *needed_versions(groups)]
        shares: list[Share] = []
        for effect in comparison.effects:
            if groups and effect.verdict not in ("identical", "added", "removed"):
                rank = self.labels.index(effect.name)
                values = {ids: each.values[rank] for ids, each in zip(versions, runs, strict=True)}
                shares += share_out(effect.name, groups, values)
        return shares
