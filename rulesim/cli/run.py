"""The `run` command: runs a scenario with one seed or many, and reports its metrics."""

import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rulesim.cli import options as o
from rulesim.cli import saving
from rulesim.cli.outputs import Outputs, input_paths
from rulesim.diagnostics import misuse


def run(
    model: o.Model,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    extra: o.With = None,
    metric: o.Metric = None,
    target: o.Target = None,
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
    save: saving.Save = None,
    save_every: saving.SaveEvery = None,
    coverage: Annotated[
        bool, typer.Option("--coverage", help="Count how often each rule and hook ran.")
    ] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Show where the time goes.")] = False,
) -> None:
    """Run a model, and show its metrics."""
    from rulesim.runtime.compiled import compile_scenario

    outputs = Outputs(report, plot, out, gif, save=save)
    if out and saving.is_in_place(model, save):
        message = f"`--save` would replace `{model}`, which the manifest in `--out` needs"
        raise misuse(message, "save under another name, or leave out `--out`")
    started = time.perf_counter()
    given = o.settings(set, seed, ticks, duration)
    scenario, stored = o.load_model(model, extra, saving.settings_for(model, save, given))
    # The rest of the program is imported while LLVM works.
    compile_scenario(scenario, engine.value, waits=False, coverage=coverage, profile=profile)

    from rulesim.outputs.readings import keep_with_readings, read_world
    from rulesim.report.console import notice, show_log, show_pieces
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.render.terminal import show_document
    from rulesim.report.run.builder import run_document
    from rulesim.report.run.findings import RunFindings
    from rulesim.report.run.json_output import run_json
    from rulesim.runtime.blocks import digests_of
    from rulesim.scenario.warnings import run_warnings
    from rulesim.storage.manifest import manifest_of
    from rulesim.study.execution.batches import Batch
    from rulesim.study.stats.measures import choose_measures
    from rulesim.study.stats.records import Detail, Recorder, RunRecord
    from rulesim.study.stats.summary import FINE_POINTS, POINTS
    from rulesim.study.stats.targets import read_targets

    show_diagnostics(run_warnings(scenario))
    config, count = scenario.config, seeds or (stored.seeds if stored else 1)
    wanted = range(config.seed, config.seed + count)
    interval = saving.interval_of(save, save_every, scenario, count, cluster)
    # A manifest may repeat its run in its own folder, as long as no flag makes that another run.
    is_repeat = model.lower().endswith(".json") and not (given or extra or seeds)
    inputs = input_paths([] if is_repeat else [model], [scenario])
    outputs.protect(inputs | {Path(model)}, saving.is_in_place(model, save))
    measures = choose_measures(metric, [scenario]) if metric else []
    shows_targets = count > 1 or target
    targets = (
        read_targets(scenario, target or (), scenario.files.is_stored) if shows_targets else []
    )
    recorded = [*measures, *(each.measure for each in targets)]
    recorder = Recorder(recorded, Detail.SUMMARY, wanted, FINE_POINTS if report or plot else POINTS)
    keep = partial(keep_with_readings, recorder)

    with ExitStack() as stack:
        execution = stack.enter_context(o.executing(engine, jobs, cluster))
        setup = execution.setup(scenario, coverage=coverage, profile=profile)
        compiled, folder, saver = setup.compiled, None, None
        if out:
            from rulesim.outputs.csv_files import entity_files
            from rulesim.outputs.folder import RUN_OUTPUTS, OutputFolder

            names = [*RUN_OUTPUTS, *entity_files(compiled.program.layout)]
            folder = stack.enter_context(OutputFolder(out, names, inputs))
            if folder.news:
                notice(folder.news)
        if save:
            saver = saving.saving_run(save, interval, model, scenario, given, coverage)
        execution.progress.stage(scenario.name)
        ready, parts, picture = time.perf_counter(), [], None
        pictured = wanted[0] if report else None
        read = partial(read_world, bool(folder), pictured)
        # Reading each world is slow for many short runs, so only the first is read for its picture.
        batches = [
            Batch(setup, seeds, keep, read=read if folder or seeds[0] == pictured else None)
            for seeds in ([wanted[:1], wanted[1:]] if report and count > 1 else [wanted])
        ]
        on_log = partial(show_log, with_seed=count > 1)
        if saver:
            stack.enter_context(saving.stopping_gently(saver))
        kept = (
            [saver.run(batches[0], execution, on_log)]
            if saver
            else execution.results(batches, on_log)
        )
        for part, readings in kept:
            parts.append(part)
            for each in readings:
                picture = picture or each.picture
                if folder:
                    folder.add(each.files)
        runs = RunRecord.joined(parts)
        timing = {"compile": ready - started, "run": time.perf_counter() - ready}
        if folder:
            folder.finish(manifest_of(scenario, count) | {"digests": digests_of(runs.hashes)})
    samples = runs.values
    judged = [each.judge(v) for each, v in zip(targets, samples[len(measures) :], strict=True)]
    asked = list(zip(measures, samples, strict=False))
    findings = RunFindings(scenario, runs, asked, judged, compiled.engine.name, timing, picture)
    try:
        show_pieces(run_json(findings)) if json else show_document(run_document(findings))
    finally:
        outputs.write(lambda: run_document(findings, for_file=True))
    outputs.animate(scenario, compiled, int(runs.ticks[0]))
