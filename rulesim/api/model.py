"""Loading a model, running it, and comparing two."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rulesim.api.results import Diff, Run, Runs
from rulesim.api.world import World, run_of, whole
from rulesim.config.manifest import load_manifest
from rulesim.config.scenario import Request, Scenario, Setting, find_model, with_settings
from rulesim.config.scenario import load as load_scenario
from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.files import absolute
from rulesim.runtime.blocks import Block
from rulesim.runtime.compiled import EngineName
from rulesim.runtime.simulation import Simulation
from rulesim.study.execution import Execution
from rulesim.study.runs import Batch


def _settings(given: Mapping[str, Any]) -> list[Setting]:
    return [
        Setting(name, value.tolist() if hasattr(value, "tolist") else value, "with")
        for name, value in given.items()
    ]


def _kept(block: Block, scenario: Scenario) -> list[Run]:
    return list(map(run_of, block.results()))


class Model:
    """Rules with a scenario, checked and ready to run. Made by `load`."""

    def __init__(self, scenario: Scenario, engine: EngineName) -> None:
        self._scenario, self._engine = scenario, engine

    def __repr__(self) -> str:
        return f"<Model {self._scenario.name}>"

    @property
    def params(self) -> dict[str, Any]:
        return self._scenario.config.model_copy(deep=True).param_values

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
        return self._scenario.warnings

    def set(self, settings: Mapping[str, Any] = {}, /, **more: Any) -> "Model":
        """A copy with other settings, named as for `--set`. Nothing is compiled again."""
        return Model(with_settings(self._scenario, _settings({**settings, **more})), self._engine)

    def _execution(self, jobs: int | None = None, cluster: Any = None) -> Execution:
        jobs = None if jobs is None else whole("jobs", jobs)
        return Execution(
            self._engine, jobs, cluster, on_notice=partial(warnings.warn, stacklevel=4)
        )

    def _seeds(self, first: int | None, count: int) -> range:
        first = self._scenario.config.seed if first is None else whole("seed", first)
        return range(first, first + whole("seeds", count, least=1))

    def run(self, seed: int | None = None) -> Run:
        return self.run_many(1, seed=seed)[0]

    def run_many(
        self, seeds: int, *, seed: int | None = None, jobs: int | None = None, cluster: Any = None
    ) -> Runs:
        """That many seeds, counting up from `seed`, on `jobs` threads or a Dask `cluster`."""
        wanted = self._seeds(seed, seeds)
        with self._execution(jobs, cluster) as execution:
            blocks = execution.results([Batch(execution.setup(self._scenario), wanted, _kept)])
            return Runs(run for block in blocks for run in block)

    def start(self, seed: int | None = None) -> World:
        """A world at tick 0, after `setup`."""
        execution = self._execution()
        setup = execution.setup(self._scenario, listen=bool(self._scenario.model.events))
        simulation = Simulation(setup.scenario, setup.compiled, execution.threads)
        return World(simulation, self._seeds(seed, 1)[0])


def load(
    model: str | Path, *, extra_rules: Iterable[str | Path] = (), engine: EngineName = "auto"
) -> Model:
    """A scenario file, a rules file, a manifest, or the name of a bundled scenario."""
    if engine not in ("auto", "closures", "native"):
        raise InputError(
            Diagnostic(Code.USAGE, f"the engine is auto, closures or native, not {engine!r}")
        )
    extra = [extra_rules] if isinstance(extra_rules, str | Path) else extra_rules
    request = Request(find_model(model), [absolute(path) for path in extra])
    return Model(
        load_manifest(request)[0] if request.path.suffix == ".json" else load_scenario(request),
        engine,
    )


def diff(
    before: Model | str | Path,
    after: Model | str | Path,
    *,
    seeds: int = 64,
    seed: int | None = None,
    metrics: Sequence[str] = (),
    margins: Mapping[str, float | str] = {},
    blame: bool = False,
    jobs: int | None = None,
    cluster: Any = None,
) -> Diff:
    """Compares two versions on the same seeds. The options are those of `rulesim diff`."""
    from rulesim.report.diff.markdown import markdown
    from rulesim.report.diff.words import comparison_json
    from rulesim.study.diff.comparison import Study
    from rulesim.study.statistics import read_margin

    old, new = (side if isinstance(side, Model) else load(side) for side in (before, after))
    chosen = [metrics] if isinstance(metrics, str) else metrics
    allowed = {name: read_margin(name, size) for name, size in margins.items()}
    study = Study(old._scenario, new._scenario, old._seeds(seed, seeds), chosen, allowed)
    with old._execution(jobs, cluster) as execution:
        comparison = study.run(execution, blame)
    found = comparison_json(comparison)
    by_name = {metric["name"]: metric for metric in found["metrics"]}
    return Diff(
        seeds,
        found["identical"],
        found["edits"],
        by_name,
        found["first_divergence"],
        found["blame"],
        markdown(comparison),
    )
