import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rulesim.cli import options as o
from rulesim.cli.outputs import Outputs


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
    cluster: o.Cluster = None,
    json: o.Json = False,
    out: o.Out = None,
    report: o.Report = None,
    plot: o.Plot = None,
    gif: Annotated[
        Path | None, typer.Option(metavar="FILE.gif", help="Also animate the first seed's world.")
    ] = None,
    coverage: Annotated[
        bool, typer.Option("--coverage", help="Count how often each rule and hook ran.")
    ] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Show where the time goes.")] = False,
) -> None:
    """Run a model, and show its metrics."""
    from rulesim.config.manifest import manifest_of
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.run_page import run_page
    from rulesim.report.runs import run_json, show_log, show_runs
    from rulesim.report.terminal import show_json
    from rulesim.storage.folder import RUN_OUTPUTS, OutputFolder, keep_run
    from rulesim.study.runs import Batch
    from rulesim.study.summary import FINE_POINTS, POINTS

    outputs = Outputs(report, plot, out, gif)
    started = time.perf_counter()
    scenario, stored = o.load_model(model, extra, o.settings(set, seed, ticks, duration))
    show_diagnostics(scenario.model.warnings)
    config, count = scenario.config, seeds or (stored.seeds if stored else 1)
    points = FINE_POINTS if (report or plot) and count <= 1000 else POINTS
    keep = partial(keep_run, config.last_tick if count > 1 else None, points, bool(out))

    with ExitStack() as stack:
        folder = stack.enter_context(OutputFolder(out, RUN_OUTPUTS)) if out else None
        execution = stack.enter_context(o.executing(engine, jobs, cluster))
        setup = execution.setup(scenario, coverage=coverage, profile=profile)
        compiled = setup.compiled
        execution.progress.stage(scenario.name)
        ready, runs = time.perf_counter(), []
        batch = Batch(setup, range(config.seed, config.seed + count), keep)
        for summary, files in execution.results([batch], partial(show_log, with_seed=count > 1)):
            runs.append(summary)
            if folder:
                folder.add(files)
        timing = {"compile": ready - started, "run": time.perf_counter() - ready}
        if folder:
            folder.finish(
                manifest_of(scenario, count) | {"digests": [each.digest for each in runs]}
            )
    if json:
        show_json(run_json(scenario, compiled.engine.name, timing, runs))
    else:
        show_runs(scenario, compiled.engine.name, timing, runs)
    outputs.write(lambda: run_page(scenario, runs))
    outputs.animate(scenario, compiled, runs[0].ticks)
