"""The Python API's `Model`, with `load` to make one and `diff` to compare two."""

import pickle
import warnings
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from rulesim.api.checks import lookup, seed_count, whole
from rulesim.api.results import Diff, Measured, Run, Runs, Table, beside, diff_of
from rulesim.api.world import World, run_of
from rulesim.diagnostics import Diagnostic, misuse
from rulesim.files import absolute
from rulesim.fork_safety import delaying_forks
from rulesim.language.ir.types import BOOL, Enum, Type
from rulesim.report.params import fixed_values
from rulesim.runtime.blocks import Block
from rulesim.runtime.compiled import EngineName
from rulesim.runtime.pooling.groups import groups_of
from rulesim.runtime.recording import PoolNeeds, Recording
from rulesim.runtime.results import MISSING
from rulesim.runtime.values import side_by_side
from rulesim.scenario.loading import find_model, with_settings
from rulesim.scenario.scenario import Request, Scenario
from rulesim.scenario.settings.domains import vary_flags
from rulesim.scenario.settings.setting import Setting
from rulesim.scenario.warnings import all_warnings
from rulesim.storage.loading import branched, future_of, load_any, past_at, with_room
from rulesim.storage.manifest import pickled
from rulesim.storage.overlays import with_draws_file
from rulesim.study.execution.batches import Batch
from rulesim.study.execution.execution import Execution

# The `flag` of the settings of `Model.set`.
_FROM_PYTHON = "with"


def _settings(given: Mapping[str, Any]) -> list[Setting]:
    return [Setting.parse(key, _builtin(value), _FROM_PYTHON) for key, value in given.items()]


def _builtin(value: Any) -> Any:
    """Return NumPy's values as Python's, and a span of time as a text."""
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):
        # In nanoseconds, these would become bare ints.
        times = np.asarray(value)
        return _builtin(times.astype(f"{times.dtype.kind}8[us]").tolist())
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    if isinstance(value, list):
        return list(map(_builtin, value))
    return value.tolist() if hasattr(value, "tolist") else value


def listed_setting(key: str, values: Any, flag: str) -> Setting:
    """Return a setting of the values to try for a name: text, one value, or any collection."""

    def plain(value: Any) -> Any:
        value = _builtin(value)
        is_collection = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        return list(map(plain, value)) if is_collection else value

    return Setting.parse(key, plain(values), flag)


def listed_settings(given: Sequence[str] | Mapping[str, Any], flag: str) -> list[Setting]:
    """Return the settings to vary, from the texts of a flag, or from the values for each name."""
    if isinstance(given, Mapping):
        return [listed_setting(key, values, flag) for key, values in given.items()]
    return vary_flags(texts(given), flag)


def texts(given: Sequence[str | Path] | str | Path) -> list[str]:
    """Return a list of strings, for which a caller may also give just one."""
    return [str(given)] if isinstance(given, str | Path) else list(map(str, given))


def _runs_of(block: Block, scenario: Scenario) -> list[Run]:
    return [run_of(each, scenario) for each in block.results()]


def _values_of(pool: str, block: Block, scenario: Scenario) -> list[Any]:
    """Return the seed, the words of the keys, and the value, of each value of a pooled metric."""
    tallies = block.pools[pool]
    rows: Any = tallies.value_rows
    if rows is None:
        rows = np.repeat(np.arange(len(tallies.runs)), tallies.counts)
    return [tallies.runs[rows] + block.seeds.start, *tallies.keys[rows].T, tallies.values]


def _key_column(type: Type, names: Sequence[str] | None, words: Any) -> Any:
    """Return the words of a key as ints, bools or names. `none` is NaN among ints, or None."""
    is_none = words == MISSING
    if names is None:
        return np.where(is_none, np.nan, words) if is_none.any() else words
    choices = [False, True] if type is BOOL else type.values if isinstance(type, Enum) else names
    return np.array([*choices, None], object)[np.where(is_none, -1, words)]


class Model:
    """Rules with a scenario, checked and ready to run. Made by `load`."""

    def __init__(self, scenario: Scenario, engine: EngineName) -> None:
        self._scenario, self._engine = scenario, engine

    def __repr__(self) -> str:
        return f"<Model {self._scenario.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (pickled(self._scenario), self._engine)

    def __deepcopy__(self, memo: object) -> "Model":
        return Model(self._scenario, self._engine)

    @property
    def params(self) -> dict[str, Any]:
        """The value of each param. One that is drawn has None."""
        return deepcopy(fixed_values(self._scenario))

    def drawn(self, seed: int) -> dict[str, Any]:
        """Return the values that a seed takes from the draws, once the settings have applied."""
        draws = self._scenario.draws
        return deepcopy(draws.values_of(whole("seed", seed))) if draws else {}

    def with_draws(self, file: str | Path) -> "Model":
        """Return a copy in which each seed takes one row of a file, as with `--draws`."""
        return Model(with_draws_file(self._scenario, absolute(file)), self._engine)

    @property
    def tables(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The cells, by table, row and column: `tables["Card"]["Iron Wave"]["cost"]`."""
        values = self._scenario.config.param_values
        return deepcopy({each.name: each.under(values) for each in self._scenario.model.tables})

    @property
    def config(self) -> BaseModel:
        """The model's pydantic `SimConfig`."""
        return self._scenario.config

    @property
    def warnings(self) -> list[Diagnostic]:
        return all_warnings(self._scenario)

    def set(self, settings: Mapping[str, Any] = {}, /, **more: Any) -> "Model":
        """Return a copy with other settings, named as for `--set`. Nothing is compiled again."""
        return Model(with_settings(self._scenario, _settings({**settings, **more})), self._engine)

    def _execution(self, jobs: int | None = None, cluster: Any = None) -> Execution:
        jobs = None if jobs is None else whole("jobs", jobs)
        warn = partial(warnings.warn, stacklevel=4)
        return Execution(
            self._engine, jobs, cluster, on_notice=warn, on_warning=lambda each: warn(str(each))
        )

    def _studied(self, seed: int | None, at: str | float | None) -> Scenario:
        """Return the scenario for a study: from that seed, and with `at`, from a checkpoint."""
        given = [Setting("seed", whole("seed", seed), "--seed")] if seed is not None else []
        scenario = with_room(with_settings(self._scenario, given) if given else self._scenario)
        return scenario if at is None else future_of(past_at(scenario, at), scenario)

    def _seeds(self, first: int | None, count: int | None) -> range:
        """Return `count` seeds from `first`. With draws, `count` defaults to the number of rows."""
        if count is None and not (count := self._scenario.drawn_rows):
            raise misuse(
                "`seeds` is required", "it can be left out only if the model has parameter draws"
            )
        first = self._scenario.config.seed if first is None else whole("seed", first)
        return range(first, first + seed_count("seeds", count))

    def run(self, seed: int | None = None) -> Run:
        """Run one seed to its end. By default that is the scenario's own seed."""
        return self.run_many(1, seed=seed)[0]

    def run_many(
        self,
        seeds: int | None = None,
        *,
        seed: int | None = None,
        jobs: int | None = None,
        cluster: Any = None,
    ) -> Runs:
        """Run that many seeds, counting up from `seed`, on `jobs` threads or a Dask `cluster`."""
        wanted = self._seeds(seed, seeds)
        with self._execution(jobs, cluster) as execution:
            blocks = execution.results([Batch(execution.setup(self._scenario), wanted, _runs_of)])
            return Runs(run for block in blocks for run in block)

    def measure(
        self,
        metrics: Sequence[str] = (),
        *,
        seeds: int | None = None,
        seed: int | None = None,
        jobs: int | None = None,
        cluster: Any = None,
    ) -> Measured:
        """Estimate metrics, named as for `--metric`. Each gets a `value`, `low` and `high`."""
        from rulesim.study.measuring import estimate_measures
        from rulesim.study.stats.measure_parser import choose_measures

        measures = choose_measures(texts(metrics), [self._scenario])
        wanted = self._seeds(seed, seeds)
        with self._execution(jobs, cluster) as execution:
            estimates = estimate_measures(self._scenario, measures, execution, wanted)
        rows = (each.json() for each in estimates)
        return Measured((row.pop("name"), row) for row in rows)

    def values(
        self,
        metric: str,
        *,
        seeds: int = 1,
        seed: int | None = None,
        jobs: int | None = None,
        cluster: Any = None,
    ) -> Table:
        """Return every value of a pooled metric: its `seed`, a column for each key, and `value`."""
        scenario, wanted = self._scenario, self._seeds(seed, seeds)
        pool = lookup(metric, scenario.model.pools, "pooled metric")
        recording = Recording(frozenset(), {metric: PoolNeeds(keeps_values=True)})
        with self._execution(jobs, cluster) as execution:
            keep = partial(_values_of, metric)
            blocks = execution.results(
                [Batch(execution.setup(scenario), wanted, keep, recording=recording)]
            )
            numbers, *keys, values = map(np.concatenate, zip(*blocks, strict=True))
        columns: dict[str, Any] = {}
        for key, names, words in zip(
            pool.keys, groups_of(scenario, metric).labels, keys, strict=True
        ):
            title = (
                key.text.rpartition(".")[2]
                if key.text.replace(".", "").isidentifier()
                else key.text
            )
            columns[side_by_side([title], columns)[0]] = _key_column(key.type, names, words)
        own = beside(
            {"seed": numbers, "value": values.astype(bool) if pool.type is BOOL else values},
            columns,
        )
        first, last, *_ = own
        return Table({name: own[name] for name in (first, *columns, last)})

    def test_targets(
        self,
        more: Mapping[str, str] = {},
        *,
        max_seeds: int | None = None,
        seed: int | None = None,
        jobs: int | None = None,
        cluster: Any = None,
    ) -> dict[str, dict[str, Any]]:
        """Judge the scenario's targets, and `more`, with as many seeds as they need."""
        from rulesim.study.measuring import run_targets
        from rulesim.study.stats.targets import read_targets

        if not (targets := read_targets(self._scenario, more)):
            return {}
        first = self._seeds(seed, 1)[0]
        most = None if max_seeds is None else seed_count("max_seeds", max_seeds)
        with self._execution(jobs, cluster) as execution:
            judged = run_targets(self._scenario, targets, execution, first, most)
        return {each.target.name: each.json() for each in judged}

    def start(self, seed: int | None = None) -> World:
        """Return a world at tick 0, after `setup`; or a saved one, where it was saved."""
        first = self._seeds(seed, 1)[0]
        return World(self._scenario, self._execution(), lambda each: each.start(first))


def _unpickled(scenario: bytes, engine: EngineName) -> Model:
    return Model(pickle.loads(scenario), engine)


@delaying_forks()
def load(
    model: str | Path,
    *,
    extra_rules: Iterable[str | Path] = (),
    draws: str | Path | None = None,
    engine: EngineName = "auto",
) -> Model:
    """Load a scenario, rules, a manifest, a saved world, or a bundled scenario by its name.

    `draws` is a file of params, of which each seed takes one row.
    """
    if engine not in ("auto", "closures", "native"):
        raise misuse(f"the engine is auto, closures or native, not {engine!r}")
    extra = [extra_rules] if isinstance(extra_rules, str | Path) else extra_rules
    added = [absolute(path) for path in extra]
    request = Request(find_model(model), added, draws=absolute(draws) if draws else None)
    return Model(load_any(request)[0], engine)


def model_of(given: Model | str | Path) -> Model:
    return given if isinstance(given, Model) else load(given)


def diff(
    before: Model | str | Path,
    after: Model | str | Path | None = None,
    *,
    each: Sequence[str | Path] | Mapping[str, Any] = (),
    across: Sequence[str] | Mapping[str, Any] = (),
    seeds: int | Literal["auto"] | None = None,
    max_seeds: int | None = None,
    seed: int | None = None,
    metrics: Sequence[str] = (),
    margins: Mapping[str, float | str] = {},
    fail_on: Sequence[str] = (),
    targets: Mapping[str, str] = {},
    blame: bool = False,
    at: str | float | None = None,
    draws: str | Path | None = None,
    jobs: int | None = None,
    cluster: Any = None,
) -> Diff:
    """Compare two versions on the same seeds. The options are those of `rulesim diff`.

    `each` holds variants as `--each` takes them, or models by name. `across` holds settings as
    `--across` takes them, or the values of each by its name.
    """
    from rulesim.report.diff.files import file_document
    from rulesim.report.diff.json_output import diff_json
    from rulesim.report.render.markdown import markdown
    from rulesim.study.across.points import FLAG
    from rulesim.study.across.sides import Sides
    from rulesim.study.across.study import RepeatedStudy
    from rulesim.study.diff.spec import DiffSpec
    from rulesim.study.diff.variants import load_file, read_variants

    if (after is None and not each) or (each and blame):
        message = "`blame` cannot be used with `each`" if each else "pass `after` or `each`"
        raise misuse(message)

    def with_draws(model: Model) -> Model:
        return model.with_draws(draws) if draws else model

    old = with_draws(model_of(before))
    first = old._studied(None, at)

    def continuation(model: Model) -> Scenario:
        scenario, past = with_room(with_draws(model)._scenario), first.request.past
        return (
            branched(past, scenario)
            if past and (at is not None or not scenario.request.past)
            else scenario
        )

    base = first if after is None else continuation(model_of(after))
    variants: dict[str, Scenario] = {}
    written: list[str | Setting] = []
    if isinstance(each, Mapping):
        for name, given in each.items():
            if isinstance(given, Model):
                variants[str(name) or "?"] = continuation(given)
            else:
                written.append(listed_setting(name, given, "--each"))
    else:
        written += texts(each)
    warn = partial(warnings.warn, stacklevel=4)
    variants |= read_variants(base, written, partial(load_file, base), warn)
    asked = DiffSpec(
        seeds if seeds in (None, "auto") else seed_count("seeds", seeds),
        None if max_seeds is None else seed_count("max_seeds", max_seeds),
        old._seeds(seed, 1)[0],
        texts(metrics),
        margins,
        texts(fail_on),
        targets,
    )
    own = [each for each in first.request.settings if each.flag == _FROM_PYTHON]
    sides = Sides(first, variants or {"": base})
    study = RepeatedStudy(sides, asked, listed_settings(across, FLAG), own, warn)
    with old._execution(jobs, cluster) as execution:
        found = study.run(execution, blame)
    return diff_of(diff_json(found), markdown(file_document(found)))
