"""The Python API's `sweep` and `tune`, which do what those commands do."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from rulesim.api.checks import whole
from rulesim.api.model import Model, listed_settings, model_of, texts
from rulesim.files import absolute
from rulesim.language.value_readers import as_typed
from rulesim.scenario.scenario import Scenario
from rulesim.shell import command_of

Varied = Sequence[str] | Mapping[str, Any] | str


def _count(name: str, given: int | None) -> int | None:
    return None if given is None else whole(name, given, least=1)


@dataclass(frozen=True)
class Tuning:
    """The result of `tune`, whose fields are the keys of `rulesim tune --json`.

    Here `targets` is a dictionary by name, and `draws` and `model` are objects instead of names.
    """

    verdict: str
    runs: int
    params: dict[str, Any]
    intervals: dict[str, tuple[float, float]]
    targets: dict[str, dict[str, Any]]
    objective: dict[str, Any] | None
    fit: dict[str, Any] | None
    alerts: list[str]
    failures: list[dict[str, Any]] = field(repr=False)
    before: dict[str, Any] = field(repr=False)
    opposed: list[tuple[str, str]] = field(repr=False)
    at_an_end: list[str] = field(repr=False)
    first_seed: int = field(repr=False)
    seeds: int = field(repr=False)
    seeds_before: int = field(repr=False)
    failed: int = field(repr=False)
    # The command that shows what the new values do, or None if flags cannot give the model.
    diff: str | None = field(repr=False)
    # The columns of a fit's `draws.csv` and `forecast.csv`, by heading. Both may be empty.
    draws: dict[str, list[Any]] = field(repr=False)
    forecast: dict[str, list[Any]] = field(repr=False)
    # With the values that were found. With `at`, it continues from that time.
    model: Model = field(repr=False)


def _diff_command(scenario: Scenario, changes: Mapping[str, Any]) -> str | None:
    """Return the command that diffs these changes, if the model is a file with plain settings."""
    request = scenario.request
    if request.extra_rules or request.past or request.draws is not None or scenario.files.is_stored:
        return None
    words = ["diff", str(request.path)]
    given = {each.key: each.value for each in request.settings}
    for flag, values in (("--set", given), ("--change", changes)):
        if any(isinstance(each, Mapping) for each in values.values()):
            return None
        for name, value in values.items():
            words += [flag, f"{name}={as_typed(value)}"]
    return command_of(words)


def tune(
    model: Model | str | Path,
    vary: Varied = (),
    *,
    targets: Mapping[str, str] = {},
    maximize: str | None = None,
    minimize: str | None = None,
    fit: str | Path | None = None,
    noise: str | None = None,
    totals: Sequence[str] | str | None = None,
    until: str | float | None = None,
    forecast: bool = False,
    budget: int | None = None,
    seed: int | None = None,
    at: str | float | None = None,
    jobs: int | None = None,
    cluster: Any = None,
) -> Tuning:
    """Find the values that meet the targets, or fit the data. The options are the command's.

    A fit by least squares has draws and a forecast only with `forecast`, since they take more runs.
    """
    from rulesim.outputs.fit_files import forecast_columns
    from rulesim.report.tune.json_output import tune_json
    from rulesim.storage.overlays import reading_from_disk
    from rulesim.study.sweep.running import Sweep
    from rulesim.study.tune.fitting import carry_out
    from rulesim.study.tune.spec import Plan, TuneSpec, read_measures

    loaded = model_of(model)
    data = absolute(fit) if fit else None
    asked = TuneSpec(
        listed_settings(vary, "--vary"), targets, maximize, minimize, data, _count("budget", budget)
    )
    asked.noise, asked.until = noise, until
    asked.totals = None if totals is None else texts(totals) or ["none"]
    scenario = reading_from_disk(loaded._studied(seed, at), data)
    plan = Plan(scenario, asked, partial(warnings.warn, stacklevel=4))
    with loaded._execution(jobs, cluster) as execution:
        runs = Sweep(execution.setup(plan.as_run), plan.measures, execution, None, read_measures)
        tuned = carry_out(plan, runs, forecast)
    for alert in tuned.alerts:
        warnings.warn(alert, stacklevel=2)
    found = tune_json(tuned)
    found["targets"] = {each["name"]: each for each in found["targets"]}
    draws = tuned.fit.draws if tuned.fit else {}
    found["draws"] = {name: column.tolist() for name, column in draws.items()}
    found["forecast"] = forecast_columns(tuned)
    found["diff"] = _diff_command(scenario, tuned.changes or tuned.params)
    # With `at`, the values hold only from then on.
    base = loaded if at is None else Model(plan.scenario, loaded._engine)
    found["model"] = base.set(tuned.changes)
    return Tuning(**{name: found[name] for name in Tuning.__dataclass_fields__})


def sweep(
    model: Model | str | Path,
    vary: Varied = (),
    *,
    sample: int | None = None,
    sobol: int | None = None,
    goal: str | None = None,
    metrics: Sequence[str] = (),
    targets: Mapping[str, str] = {},
    seeds: int | None = None,
    seed: int | None = None,
    at: str | float | None = None,
    jobs: int | None = None,
    cluster: Any = None,
) -> dict[str, Any]:
    """Run a model over ranges of params, and return what `rulesim sweep --json` prints."""
    from rulesim.report.sweep.json_output import sweep_json
    from rulesim.study.sweep.plan import Plan
    from rulesim.study.sweep.running import Sweep
    from rulesim.study.sweep.spec import SweepSpec, read_design
    from rulesim.study.tune.goal_seeking import seek_goal

    loaded = model_of(model)
    scenario = loaded._studied(seed, at)
    asked = SweepSpec(
        listed_settings(vary, "--vary"),
        _count("sample", sample),
        None,
        goal,
        _count("seeds", seeds),
    )
    asked.metrics, asked.sobol = texts(metrics), _count("sobol", sobol)
    # As in `tune`, they may also be written as the command's flags are.
    flags = [f"{k}={v}" for k, v in targets.items()] if isinstance(targets, Mapping) else targets
    asked.targets = texts(flags)
    plan = Plan(scenario, read_design(scenario, asked), asked.vary)
    with loaded._execution(jobs, cluster) as execution:
        runs = Sweep(execution.setup(scenario), plan.measures, execution)
        swept = seek_goal(plan, runs) if plan.goal else plan.run(runs)
    found = dict(json.loads("".join(sweep_json(swept))))
    for warning in filter(None, [*swept.alerts, found["shared_noise"]]):
        warnings.warn(warning, stacklevel=2)
    return found
