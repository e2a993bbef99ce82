import time
from contextlib import ExitStack
from typing import Annotated

import typer

from rulesim.cli import options as o


def run(
    model: o.Model,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    extra: o.With = None,
    engine: o.Engine = o.EngineChoice.auto,
    jobs: o.Jobs = None,
    json: o.Json = False,
    out: o.Out = None,
    coverage: Annotated[
        bool, typer.Option("--coverage", help="Count how often each rule and hook ran.")
    ] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Show where the time goes.")] = False,
) -> None:
    """Run a model, and show its metrics."""
    from rulesim.config.manifest import manifest_of
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.folder import RUN_OUTPUTS, OutputFolder, Sheet, sheets_of
    from rulesim.report.runs import run_json, show_log, show_runs
    from rulesim.report.terminal import ProgressBar, notice, show_json
    from rulesim.runtime.results import RunResult
    from rulesim.runtime.simulation import Simulation, compile_scenario
    from rulesim.study.runs import Setup, run_seeds
    from rulesim.study.summary import RunSummary, summarise

    started = time.perf_counter()
    scenario, stored_seeds = o.load_model(model, extra, o.settings(set, seed, ticks, duration))
    show_diagnostics(scenario.model.warnings)
    config, count = scenario.config, seeds or stored_seeds

    def keep(simulation: Simulation, result: RunResult) -> tuple[RunSummary, dict[str, Sheet]]:
        summary = summarise(result, config.last_tick if count > 1 else None)
        return summary, sheets_of(simulation.state, result) if out else {}

    with ExitStack() as stack:
        folder = stack.enter_context(OutputFolder(out, RUN_OUTPUTS)) if out else None
        bar = stack.enter_context(ProgressBar("compiling").shown())
        compiled = compile_scenario(scenario, engine.value, coverage=coverage, profile=profile)
        if compiled.notice:
            notice(compiled.notice)
        bar.stage(scenario.name)
        ready, runs = time.perf_counter(), []
        wanted = range(config.seed, config.seed + count)
        for summary, sheets in run_seeds(
            [Setup(scenario, compiled)],
            wanted,
            keep,
            jobs,
            bar,
            lambda seed, note: show_log(seed, note, count > 1),
        ):
            runs.append(summary)
            if folder:
                folder.add(sheets)
        timing = {"compile": ready - started, "run": time.perf_counter() - ready}
        if folder:
            folder.finish(
                manifest_of(scenario, count) | {"digests": [each.digest for each in runs]}
            )
    if json:
        show_json(run_json(scenario, compiled.engine.name, timing, runs))
    else:
        show_runs(scenario, compiled.engine.name, timing, runs)
