"""Reads what a tuning is asked to do, from a scenario's `[tune]` table and the flags.

`TuneSpec` holds the request as it was written. `Plan` checks it against the scenario, and gives the
bounds of the params to vary, the targets, and the *measures*: the values to read from each run.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, listed
from rulesim.language.value_readers import read_choice
from rulesim.runtime.blocks import Block, Values
from rulesim.scenario.checkpoints.future_fields import is_rewritten
from rulesim.scenario.loading import with_settings
from rulesim.scenario.missing_units import varied_unit_warnings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import validate
from rulesim.scenario.settings.domains import vary_table
from rulesim.scenario.settings.paths import reading_value, refuse
from rulesim.scenario.settings.setting import Setting
from rulesim.storage.loading import time_of
from rulesim.study.stats.measure_parser import one_measure
from rulesim.study.stats.measures import Kept, Measure
from rulesim.study.stats.records import read_each
from rulesim.study.stats.targets import read_targets
from rulesim.study.sweep.spec import dated_names
from rulesim.study.tune.bounds import ListBounds, read_bounds
from rulesim.study.tune.fit.noise import NOISES, Noise, Normal
from rulesim.study.tune.fit.observed import Observed, read_observed
from rulesim.study.tune.fit.runs import rows_at
from rulesim.study.tune.fit.series import Observation
from rulesim.study.tune.schema import LEAST_BUDGET, NOISE_NAMES, TuneTable

# The start of the label of a measure that is compared with an observation. No metric's name can
# start so.
_OBSERVATION_PREFIX = "fit "
# The most params that are given draws.
MOST_SAMPLED = 40
_LEAST_SAMPLER_BUDGET = 1000


@dataclass
class TuneSpec:
    """The flags of `rulesim tune`, or the arguments of `rulesim.tune`, as they were written."""

    vary: Sequence[Setting] = ()
    targets: Sequence[str] | Mapping[str, str] = ()
    maximize: str | None = None
    minimize: str | None = None
    fit: Path | None = None
    budget: int | None = None
    noise: str | None = None
    totals: Sequence[str] | None = None
    until: object = None


class Plan:
    """A checked request for a tuning, in which the flags override the scenario's `[tune]` table.

    Making one raises `InputError` for any error, before anything runs.
    """

    def __init__(
        self, scenario: Scenario, spec: TuneSpec, on_notice: Callable[[str], None] = lambda _: None
    ) -> None:
        entry = scenario.document.get("tune")
        table = _table_of(scenario)
        self.scenario, self.budget = scenario, spec.budget or table.budget
        self.is_budget_given = bool(spec.budget or (entry and entry.get("budget")))
        if self.budget < LEAST_BUDGET:
            raise refuse(f"the budget must be at least {LEAST_BUDGET} runs")
        settings = spec.vary or vary_table(entry.get("vary") if entry else None)
        self.varied = read_bounds(scenario, settings, on_notice)
        # The varied params whose values were written as dates.
        self.dated = dated_names(scenario, settings)
        self.warnings = list(varied_unit_warnings(scenario, settings))
        self.targets = read_targets(scenario, spec.targets)
        fit_at = None
        if entry and not (spec.maximize or spec.minimize or spec.fit):
            named = entry.get("fit")
            spec = replace(spec, maximize=table.maximize, minimize=table.minimize)
            spec.fit, fit_at = (named.path, named.span) if named else (None, None)
        if sum(map(bool, (spec.maximize, spec.minimize, spec.fit))) > 1:
            raise refuse("give only one of `--maximize`, `--minimize` and `--fit`")
        # A measure with 1 to maximise it or -1 to minimise it, or None.
        self.objective = _objective(scenario, spec)
        self.observed: Observed | None = None
        # For a fit by likelihood: its noise, and its running totals, or None to find those.
        self.noise: type[Noise] | None = None
        self.totals: list[str] | None = None
        if spec.fit:
            self._read_fit(spec, table, spec.fit, fit_at)
        elif spec.noise or spec.totals or spec.until is not None:
            raise refuse("`--noise`, `--totals` and `--until` need `--fit FILE`")
        if not (self.targets or self.objective or self.observed):
            help = "add `--target 'won=45%..55%'`, `--maximize METRIC` or `--fit FILE.csv`"
            raise refuse("`tune` needs a target, a metric to optimize, or data to fit", help=help)
        self.measures = self._measures()

    def _read_fit(self, spec: TuneSpec, table: TuneTable, path: Path, at: Span | None) -> None:
        """Read the data, and how it is to be fitted."""
        scenario = self.scenario
        if lists := [each for each in self.varied if isinstance(each, ListBounds)]:
            message = f"a fit cannot vary `{lists[0].name}`, because it is a list"
            raise refuse(message, help="declare a separate param for each item")
        if scenario.draws and (drawn := scenario.draws.without(self.today).columns):
            message = f"cannot fit while the scenario's `draws` table sets {listed(drawn)}"
            raise refuse(message, help="`--vary` those params too, or remove `draws`")
        if spec.noise:
            with reading_value("--noise", Setting("noise", spec.noise, "--noise").entry.span):
                self.noise = NOISES[read_choice(spec.noise, NOISE_NAMES, "a noise")]
        elif table.noise:
            self.noise = NOISES[table.noise]
        until = table.until if spec.until is None else time_of(scenario, spec.until, "--until")
        last_tick = math.inf if until is None else until // scenario.config.dt
        self.observed = read_observed(scenario, path, at, self.noise or Normal, last_tick)
        self.warnings += self.observed.warnings
        totals = spec.totals or table.totals
        if not self.noise:
            if totals:
                raise refuse(
                    "`--totals` needs `--noise`",
                    help="a fit without `--noise` detects running totals by itself",
                )
            return
        if spec.targets:
            raise refuse(
                "`--target` cannot be combined with `--noise`",
                help="narrow a range in `--vary` instead",
            )
        if choices := [each.name for each in self.varied if each.choices]:
            message = f"a fit with `--noise` can vary only numbers, and `{choices[0]}` is a choice"
            help = "fit once for each value, using `--set`, and compare the log likelihoods"
            raise refuse(message, help=help)
        if len(self.varied) > MOST_SAMPLED:
            message = f"a fit with `--noise` can vary at most {MOST_SAMPLED} params"
            raise InputError(Diagnostic(Code.LIMIT, f"{message}, not {len(self.varied)}"))
        if self.is_budget_given and self.budget < _LEAST_SAMPLER_BUDGET:
            raise refuse(
                f"a fit with `--noise` needs a budget of {_LEAST_SAMPLER_BUDGET:,} runs or more"
            )
        self.targets = []
        self.totals = None if totals is None else _totals(self.observed, totals)

    def _measures(self) -> list[Measure]:
        """Return the measures of the targets, the objective and the observations, in that order.

        Each has a label of its own.
        """
        dt, measures = self.scenario.config.dt, [each.measure for each in self.targets]
        if self.objective:
            measures.append(replace(self.objective[0], label=f"best {self.objective[0].label}"))
        return measures + [
            Measure(f"{_OBSERVATION_PREFIX}{number}: {each.metric}", each.metric, at=each.tick * dt)
            for number, each in enumerate(self._points, 1)
        ]

    @property
    def _points(self) -> Sequence[Observation]:
        return self.observed.series.points if self.observed else ()

    @property
    def today(self) -> dict[str, Any]:
        """Each varied param's value before the tuning, or None if that is not known."""
        return {bounds.name: bounds.today for bounds in self.varied}

    @property
    def rewritten(self) -> list[str]:
        """The varied fields of entities that already exist at the scenario's checkpoint.

        Every setting writes them anew, so even their values at birth can change the run.
        """
        return [bounds.name for bounds in self.varied if is_rewritten(self.scenario, bounds.name)]

    @property
    def as_run(self) -> Scenario:
        """The scenario to run. For a fit with no targets, it ends at the last observation."""
        if self.targets or not self.observed:
            return self.scenario
        return with_settings(self.scenario, [Setting("ticks", self._last_fitted_tick, "--ticks")])

    @property
    def _last_fitted_tick(self) -> int:
        return max(each.tick for each in self._points)

    @property
    def description(self) -> dict[str, Any]:
        """Everything that decides which runs are made, for the manifest of `--out`."""

        def end(value: float) -> float | None:
            return value if math.isfinite(value) else None

        # A sampler's runs do not depend on its budget, so a larger one goes on from them.
        is_capped = self.is_budget_given and not self.noise
        return {
            "noise": self.noise and self.noise.name,
            "totals": self.totals,
            "until": self._last_fitted_tick if self.observed and self.observed.held_back else None,
            "ranges": [vars(bounds) for bounds in self.varied],
            "targets": [[each.name, end(each.least), end(each.most)] for each in self.targets],
            "objective": self.objective and [self.objective[0].label, self.objective[1]],
            "data": [[each.metric, each.tick, each.value] for each in self._points],
            "budget": None if self.noise else self.budget,
            "is_capped": is_capped,
        }


def read_measures(measures: list[Measure], block: Block, scenario: Scenario) -> list[Kept]:
    """Return the values of each measure in a block of runs.

    The observations of a metric are read together. A run that stopped before an observation counts
    with its last value.
    """
    observed = [each for each in measures if each.label.startswith(_OBSERVATION_PREFIX)]
    others, found = measures[: len(measures) - len(observed)], dict[str, Values]()
    for metric in {each.metric for each in observed}:
        own = [each for each in observed if each.metric == metric]
        ticks = np.array([float(each.at or 0) for each in own]) / float(scenario.config.dt)
        rows = rows_at(block, ticks.round().astype(int))
        values = block.values(metric, rows.ravel())
        parts = (each.reshape(rows.shape) for each in (values.held, values.is_present))
        found |= {m.label: Values(*row) for m, *row in zip(own, *parts, strict=True)}
    return [*read_each(others, block, scenario), *(found[each.label] for each in observed)]


def _totals(observed: Observed, names: Sequence[str]) -> list[str]:
    """Return the families that `--totals` names. The word `none` names no family."""
    families = observed.series.families
    for name in names:
        if name not in (*families, "none"):
            help = f"give `none`, or one of: {listed(families)}"
            raise refuse(f"`--totals` names `{name}`, which is not a fitted metric", help=help)
        if any(len(set(observed.series.ticks[own])) < len(own) for own in families.get(name, ())):
            raise refuse(f"`{name}` cannot be a running total: it has two values at one time")
    return [each for each in families if each in names]


def _table_of(scenario: Scenario) -> TuneTable:
    if not (entry := scenario.document.get("tune")):
        return TuneTable.model_construct()
    return validate(TuneTable, entry, _misplaced, start=scenario.config.start)


def _misplaced(key: str) -> str:
    """Return the help for an unknown key in `[tune]`."""
    if key == "targets":
        return "put targets in their own table, `[targets]`"
    return f"if it is a param to vary, put `{key}` under `[tune.vary]`"


def _objective(scenario: Scenario, spec: TuneSpec) -> tuple[Measure, int] | None:
    """Return the measure to maximise, with 1, or the one to minimise, with -1."""
    if not (written := spec.maximize or spec.minimize):
        return None
    flag = "--maximize" if spec.maximize else "--minimize"
    return one_measure(written, scenario, flag), 1 if spec.maximize else -1


def check_own_tuning(scenario: Scenario) -> None:
    """Raise for an error in the scenario's `[tune]`, which may leave some things to the flags."""
    entry, table = scenario.document.at(["tune"]), _table_of(scenario)
    if table.vary and (table.fit or table.maximize or table.minimize):
        Plan(scenario, TuneSpec())
    elif table.vary:
        read_bounds(scenario, vary_table(entry.get("vary")), lambda _: None)
