"""Resolves a diff's options, from the scenarios' `[diff]` tables and the flags that override them.

A *measure* is a metric or a statistic of one, such as `p90(wait)`, and its *label* is its name in
the report. A *gate* is a verdict that fails the diff.

The options are the second version's. But an edit must not be able to loosen its own gates, so the
first version's gates hold too, with their margins, their seeds and their targets.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace

from rulesim.diagnostics import InputError, misuse
from rulesim.locations import SCENARIOS
from rulesim.runtime.results import declared_name
from rulesim.scenario.entries import Entry
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import validate
from rulesim.scenario.settings.ranges import split_list
from rulesim.study.diff.gates import OUTCOMES, SHAPES, TARGETS, Gate
from rulesim.study.diff.schema import DiffTable, Seeds
from rulesim.study.stats.margins import Margin, read_margin
from rulesim.study.stats.measure_parser import add_measures, choose_measures, matching
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.pooled_measures import PooledMeasure
from rulesim.study.stats.targets import Target, read_targets


@dataclass
class DiffSpec:
    """The options of a diff, as they were written in flags or in Python."""

    seeds: Seeds | None = None
    max_seeds: int | None = None
    first_seed: int | None = None
    metrics: Sequence[str] = ()
    margins: Mapping[str, object] = field(default_factory=dict)
    fail_on: Sequence[str] = ()
    targets: Sequence[str] | Mapping[str, str] = ()


class Question:
    """A diff's seeds, measures, margins, gates and targets. Making it raises for any error."""

    def __init__(self, sides: Sequence[Scenario], asked: DiffSpec) -> None:
        """Resolve the options. The first side is the baseline."""
        self._sides, self._is_restricted = sides, bool(asked.metrics)
        old, new = (side.document.get("diff") for side in sides[:2])
        entry = new or old
        self.measures: dict[str, Measure] = {}
        # The labels that are always shown. If none was listed, all measures must be decided.
        self.chosen: dict[str, None] = {}
        self.gates: list[Gate] = []
        self.gates_targets = False
        # Whether it is asked at one of the points of `--across`.
        self.is_repeated = False
        # How the second version's scenario would weaken the first's gates, a line for each.
        self.weakenings: list[str] = []
        # For a measure that only gives a margin or a gate to some groups: their family's label.
        self._narrowed: dict[str, str] = {}

        measures = choose_measures(asked.metrics, sides)
        self._add(measures)
        self._choose(measures if asked.metrics else [])
        table = _table_of(entry)
        self._choose([] if self._is_restricted else list(self._listed_in(entry).values()))
        self.has_list = bool(self.chosen)
        held = self._add_own_gates(old, is_new=False)
        own = self._add_own_gates(new, is_new=True)
        for gate in (each for written in asked.fail_on for each in split_list(written)):
            self._add_gate(gate, "--fail-on")
        self.margins = self._own_margins(entry)
        if old and held:
            self.weakenings += [f"drops the gate `{each}`" for each in held if each not in own]
            self._hold_margins(old)
            table = self._with_more_seeds(_table_of(old), table)
        for name, size in asked.margins.items():
            labels = self._labels_for(name, "--margin")
            # Where the groups of two margins meet, the later one holds.
            given = self._margins_for(labels, read_margin(name, size))
            self.margins = {k: each for k, each in self.margins.items() if k not in given} | given
        self._count_seeds(asked, table)
        self._read_targets(asked)

    @property
    def has_gates(self) -> bool:
        return bool(self.gates) or self.gates_targets

    def gated_outcomes(self, label: str) -> set[str]:
        """Return the verdicts and shapes of a measure that would fail a gate."""
        return set[str]().union(*(gate.outcomes for gate in self.gates if label in gate.labels))

    def must_settle(self, label: str) -> bool:
        """Return whether `--seeds auto` must go on until this measure's verdict is decided."""
        return not self.has_list or label in self.chosen or bool(self.gated_outcomes(label))

    def for_groups(self, groups: Mapping[str, Sequence[Measure]]) -> "Question":
        """Return the question with each family of a pooled metric replaced by its groups.

        `groups` has, for each label, the measures of the groups that have occurred.
        """

        def labels(families: Iterable[str]) -> list[str]:
            return [each.label for label in families for each in groups.get(label, ())]

        found = copy(self)
        found.measures = {each.label: each for measures in groups.values() for each in measures}
        found.chosen = dict.fromkeys(labels(self.chosen))
        found.gates = [replace(gate, labels=frozenset(labels(gate.labels))) for gate in self.gates]
        found.margins = {
            label: m for family, m in self.margins.items() for label in labels([family])
        }
        return found

    # Seeds and targets

    def _count_seeds(self, asked: DiffSpec, table: DiffTable) -> None:
        seeds = asked.seeds or ("auto" if asked.max_seeds else table.seeds)
        if asked.max_seeds and seeds != "auto":
            message = f"`--max-seeds` needs `--seeds auto`, but the seeds are fixed at {seeds:,}"
            raise misuse(message)
        self.first_seed = (
            self._sides[0].config.seed if asked.first_seed is None else asked.first_seed
        )
        # The count of seeds if it is fixed; and otherwise the user's limit, if there is one.
        self.fixed_seeds = None if seeds == "auto" else seeds
        self.max_seeds = asked.max_seeds or table.max_seeds

    def _with_more_seeds(self, old: DiffTable, new: DiffTable) -> DiffTable:
        """Return the table that allows more seeds."""

        def effort(table: DiffTable) -> tuple[bool, float]:
            if table.seeds == "auto":
                return True, table.max_seeds or math.inf
            return False, table.seeds

        if effort(new) >= effort(old):
            return new
        self.weakenings.append("allows fewer seeds")
        return old

    def _read_targets(self, asked: DiffSpec) -> None:
        """Read the second version's targets, and if they are gated, the first's too."""
        is_only_shown = self._sides[1].files.is_stored and not self.gates_targets
        self.targets = read_targets(self._sides[1], asked.targets, is_only_shown)
        if not self.gates_targets:
            return
        replaced = {each.name for each in self.targets if each.is_from_flag}
        olds = [t for t in read_targets(self._sides[0], is_lenient=True) if t.name not in replaced]
        dropped = [old for old in olds if not _still_holds(old, olds, self.targets)]
        self.weakenings += [f"drops the target `{t.name}` in {t.written}" for t in dropped[::-1]]
        # A family that is held keeps its exceptions.
        held = [old for old in olds if any(each.measure.includes(old.measure) for each in dropped)]
        self.targets[:0] = [replace(each, is_held=True) for each in held]
        if not self.targets:
            help = "add `[targets]` to the scenario, or give `--target 'won=45%..55%'`"
            raise misuse("there are no targets for the gate `targets` to check", help)

    # Measures

    def _add(self, measures: list[Measure]) -> list[Measure]:
        """Add measures to those that are compared. Return them, with those that go with them."""
        added = [each for measure in measures for each in (measure, *measure.companions)]
        add_measures(self.measures, added)
        return added

    def _choose(self, measures: list[Measure]) -> list[str]:
        """Add measures to those that are compared and always shown, and return their labels."""
        self.chosen |= dict.fromkeys(each.label for each in self._add(measures))
        return [each.label for each in measures]

    def _listed_in(self, entry: Entry | None) -> dict[str, Measure]:
        """Return the measures under a `[diff]` table's `metrics`, by label."""
        listed: dict[str, Measure] = {}
        for each in entry.items("metrics") if entry else ():
            with _located_at(each, is_excused=self._is_restricted):
                listed |= {
                    m.label: m for m in choose_measures([each.value], self._sides, "metrics")
                }
        return listed

    def _resolve(self, name: str, flag: str) -> tuple[list[str], list[Measure]]:
        """Return the compared labels that a name means, and the measures that it would add.

        A metric's name also means the statistics that are taken of it in its own unit, so not a
        share such as `share(leaks > 3)`.
        """
        if name in self.measures:
            return [name], []
        try:
            meant = choose_measures([name], self._sides, flag)
        except InputError:
            if any(mark in name for mark in "(@"):
                raise
            return matching(name, list(self.measures), flag), []
        if isinstance(pooled := meant[0], PooledMeasure):
            return self._meeting(pooled), meant
        if same := [each.label for each in meant if each.label in self.measures]:
            return same, meant
        plain = {each.metric for each in meant if each.label == each.metric}
        own = (each for each in self.measures.values() if not each.comparison)
        return [each.label for each in own if each.metric in plain], meant

    def _meeting(self, meant: PooledMeasure) -> list[str]:
        """Return the labels of what is compared of the groups that a pooled measure stands for.

        Where that is a part of a family, the part gets a measure of its own.
        """
        compared = [each for each in self.measures.values() if isinstance(each, PooledMeasure)]
        found = [each for each in compared if meant.includes(each) or each.includes(meant)]
        if not found and meant.label == meant.metric:
            own = (each for each in compared if not each.comparison and each.reduction != "count")
            found = [each for each in own if meant.covers(each) or each.covers(meant)]
        labels = []
        for each in found:
            part = each if meant.covers(each) else each.narrowed(meant.index or "")
            if part.label not in self.measures:
                self.measures[part.label], self._narrowed[part.label] = part, each.label
            labels.append(part.label)
        return labels

    def _labels_for(self, name: str, flag: str) -> list[str]:
        """Return the labels that a flag's name means, adding its measure if that is allowed."""
        labels, meant = self._resolve(name, flag)
        if not labels and self._is_restricted:
            message = f"`{flag}`: `{name}` is not among the metrics that are compared"
            metrics = {each.metric for each in meant}
            shares = [each.label for each in self.measures.values() if each.metric in metrics]
            other = f"; or, if you meant the share, write `{shares[0]}`" if shares else ""
            raise misuse(message, f"add `--metric '{name}'`{other}")
        return labels or self._choose(meant)

    # Margins

    def _margins_for(self, labels: list[str], margin: Margin) -> dict[str, Margin]:
        """Return a margin by the label of each measure that it is for, or raise if it cannot be."""
        measures = [self.measures[label] for label in labels]
        measures += [each for m in measures for each in m.companions if not each.comparison]
        for each in measures:
            if each.unit == "%" or any(each.is_share(side) for side in self._sides):
                margin.check_fits_a_share(each.label)
            elif each.lacks_unit(margin.written, margin.size):
                raise misuse("cannot read a margin", each.unit_advice(margin.written))
        return {each.label: margin for each in measures}

    def _own_margins(self, entry: Entry | None, is_excused: bool = False) -> dict[str, Margin]:
        """Return the margins of a `[diff]` table, by label. Excused errors are left out."""
        margins: dict[str, Margin] = {}
        table = entry and entry.get("margins")
        for name, each in table.value.items() if table else ():
            margin, labels = read_margin(name, each.plain, each.span), list[str]()
            with _located_at(each, is_excused or self._is_restricted, is_key=True):
                labels = self._resolve(name, "margins")[0]
            with _located_at(each, is_excused):
                margins |= self._margins_for(labels, margin)
        return margins

    def _hold_margins(self, old: Entry) -> None:
        """Give the first version's gates its own margins, unless the second's are narrower."""
        held = self._own_margins(old, is_excused=True)
        gated = dict.fromkeys(label for g in self.gates if not g.is_new for label in g.labels)
        gated |= {part: None for part, family in self._narrowed.items() if family in gated}
        for label in gated:
            was = held.get(label) or held.get(self._narrowed.get(label, ""))
            now = self.margins.get(label)
            if now and not (was and now.is_within(was)):
                self.weakenings.append(f"widens the margin of `{label}`")
                del self.margins[label]
            if was:
                self.margins.setdefault(label, was)

    # Gates

    def _add_own_gates(self, entry: Entry | None, is_new: bool) -> list[str]:
        """Add the gates of a `[diff]` table, and return their texts."""
        if not (entry and entry.get("fail_on") and _table_of(entry).fail_on):
            return []
        listed, texts = self._listed_in(entry), []
        for each in entry.items("fail_on"):
            with _located_at(each):
                for gate in split_list(each.value):
                    self._add_gate(gate, "fail_on", listed, is_new)
                    texts.append(gate)
        return texts

    def _add_gate(
        self, written: str, flag: str, listed: Mapping[str, Measure] = {}, is_new: bool = False
    ) -> None:
        """Add the gate for `METRIC:VERDICT`, or for a lone verdict, which is for every measure."""
        name, _, outcome = (part.strip() for part in written.rpartition(":"))
        if outcome == TARGETS and not name:
            self.gates_targets = True
            return
        if outcome not in OUTCOMES:
            help = f"write `{TARGETS}`, METRIC:VERDICT, or just VERDICT. The verdicts are: "
            raise misuse(f"cannot read `{flag} {written}`", help + ", ".join(OUTCOMES))
        if not name:
            labels = list(self.measures)
        elif flag.startswith("-"):
            labels = self._labels_for(name, flag)
        else:
            # The scenario's own gates hold whatever `--metric` says.
            named = [m for label, m in listed.items() if name in (label, declared_name(label))]
            labels = self._choose(named or choose_measures([name], self._sides, flag))
        if outcome in SHAPES and name:
            self._check_has_spread(labels, written, flag)
        self.chosen |= dict.fromkeys(labels if name else ())
        self.gates.append(Gate(written, frozenset(labels), outcome, bool(name), is_new))

    def _check_has_spread(self, labels: list[str], written: str, flag: str) -> None:
        """Raise for a gate on the spread of a measure whose spread a diff does not compare."""
        for each in map(self.measures.__getitem__, labels):
            if each.has_many_values or each.unit == "%":
                message = f"`{flag} {written}`: the spread of `{each.label}` is not compared"
                raise misuse(message, f"use the gate 'spread({each.metric}):higher' instead")


def _still_holds(old: Target, olds: Sequence[Target], news: Sequence[Target]) -> bool:
    """Return whether the new targets imply an old one, with no new exception for a group."""
    exceptions = (new for new in news if old.measure.includes(new.measure) and new not in olds)
    is_excepted = any(new.least < old.least or new.most > old.most for new in exceptions)
    return any(new.implies(old) for new in news) and not is_excepted


def _table_of(entry: Entry | None) -> DiffTable:
    return validate(DiffTable, entry) if entry else DiffTable.model_construct()


@contextmanager
def _located_at(entry: Entry, is_excused: bool = False, is_key: bool = False) -> Iterator[None]:
    """Give the block's errors the place of a scenario's entry. With `is_excused`, drop them."""
    try:
        yield
    except InputError as error:
        # A bundled scenario may be extended with other rules, which lack its metrics.
        if is_excused or entry.span.source.path.parent == SCENARIOS:
            return
        for each in error.diagnostics:
            each.span = entry.key_span if is_key else entry.span
        raise
