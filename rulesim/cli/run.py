"""The `run` command: runs a scenario with one seed or many, and reports its metrics."""

import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rulesim.cli import options as o
from rulesim.cli import saving
from rulesim.cli.outputs import Outputs, input_paths
from rulesim.diagnostics import misuse

if TYPE_CHECKING:
    from rulesim.language.ir.types import Record
    from rulesim.report.run.findings import RunFindings
    from rulesim.scenario.scenario import Scenario
    from rulesim.storage.manifest import Stored
    from rulesim.study.execution.batches import Setup

# A start-up that takes longer than this gets a note.
_SLOW_START_S = 3


def run(
    model: o.Model,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    extra: o.With = None,
    draws: o.Draws = None,
    metric: o.Metric = None,
    target: o.Target = None,
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=o.whole_number(1),
            help="Show the N highest and the N lowest groups of each ranking.",
        ),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every row of each ranking, and every target.")
    ] = False,
    engine: o.Engine = o.EngineChoice.auto,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    json: o.Json = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Write CSV files, and a manifest that repeats the run, to this folder.",
        ),
    ] = None,
    events: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="With --out, also write every event of this name. Repeatable."
        ),
    ] = None,
    report: o.Report = None,
    plot: o.Plot = None,
    gif: Annotated[
        Path | None,
        typer.Option(metavar="FILE.gif", help="Also write an animation of the first seed's run."),
    ] = None,
    save: saving.Save = None,
    save_every: saving.SaveEvery = None,
    coverage: Annotated[
        bool, typer.Option("--coverage", help="Count how often each rule and hook ran.")
    ] = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Show the time spent in each rule, hook and metric.")
    ] = False,
) -> None:
    """Run a model, and show its metrics.

    With several seeds, it shows each metric's mean and 95% interval, and how the targets stand.

    Examples:
        rulesim run pandemic
        rulesim run sir --seeds 100 --set vaccinated=30% --report sir.html
    """
    from rulesim.runtime.compiled import compile_scenario
    from rulesim.scenario.drawn_seeds import for_seed

    outputs = Outputs(report, plot, out, gif, save=save)
    if out and saving.is_in_place(model, save):
        message = f"`--save` would replace `{model}`, which the manifest in `--out` needs"
        raise misuse(message, "save under another name, or leave out `--out`")
    if top and everything:
        raise misuse("give `--top` or `--all`, not both")
    if events and not out:
        raise misuse("`--events` needs a folder to write to", "add `--out DIR`")
    if events and save_every:
        message = "`--events` cannot be used with `--save-every`"
        raise misuse(message, "leave one out: a resumed run would lack the earlier events")
    started = time.perf_counter()
    given = o.settings(set, seed, ticks, duration)
    resumed = saving.settings_for(model, save, given)
    scenario, stored = o.load_model(model, extra, resumed, draws=draws)
    if save:
        scenario = saving.paused(for_seed(scenario, scenario.config.seed))
    exported = _exported(scenario, events or []) if out else []
    exports = frozenset(each.name for each in exported)
    options: dict[str, Any] = {"coverage": coverage, "profile": profile, "exports": exports}
    # The rest of the program is imported while LLVM works.
    compiled = compile_scenario(scenario, engine.value, waits=False, **options)

    from rulesim.outputs.readings import picture_of, read_block
    from rulesim.report.console import notice, show_log
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.run.builder import run_document
    from rulesim.report.run.findings import RunFindings
    from rulesim.scenario.warnings import run_warnings
    from rulesim.study.execution.batches import Batch, Setup
    from rulesim.study.plain_run import RunPlan
    from rulesim.study.stats.curves import FINE_POINTS, POINTS, Timeline
    from rulesim.study.stats.records import Detail, Recorder, RecordList
    from rulesim.study.stats.targets import read_targets

    show_diagnostics(run_warnings(scenario))
    config = scenario.config
    count = seeds or _default_seed_count(Setup(scenario, compiled), stored, seed, draws)
    wanted = range(config.seed, config.seed + count)
    interval = saving.interval_of(save, save_every, scenario, count, cluster)
    # A manifest may repeat its run in its own folder, as long as no flag makes that another run.
    is_repeat = model.lower().endswith(".json") and not (given or extra or seeds or draws)
    inputs = input_paths([] if is_repeat else [model], [scenario])
    outputs.protect(inputs | {Path(model)}, saving.is_in_place(model, save))
    shows_targets = count > 1 or target
    targets = (
        read_targets(scenario, target or (), scenario.files.is_stored) if shows_targets else []
    )
    plan = RunPlan(scenario, metric or (), targets, has_curves=bool(report or plot or not json))
    timeline = Timeline(
        config.last_tick, float(config.dt), FINE_POINTS if report or plot else POINTS
    )
    keep = partial(
        read_block, Recorder(plan.recorded, Detail.SUMMARY, wanted, timeline, plan.followed)
    )

    with ExitStack() as stack:
        execution = stack.enter_context(o.executing(engine, jobs, cluster))
        setup = execution.setup(scenario, **options)
        compiled, folder, saver, sink = setup.compiled, None, None, None
        if out:
            from rulesim.outputs.exported_files import ExportedFiles
            from rulesim.outputs.run_folder import RunFolder

            folder = stack.enter_context(RunFolder(out, scenario, exported, inputs))
            sink = ExportedFiles
            if folder.news:
                notice(folder.news)
        if save:
            saver = saving.saving_run(
                save, interval, model, scenario, given, coverage, bool(events)
            )
        execution.progress.stage(scenario.name)
        ready, records, picture = time.perf_counter(), RecordList(scenario), None
        _note_slow_start(ready - started)
        batches = [
            Batch(setup, some, keep, recording=recording, sink=sink)
            for some, recording in plan.recordings(wanted, has_files=bool(out))
        ]
        if report:
            # Reading each world is slow for many short runs, so only the first is pictured.
            first, rest = batches[0], batches[0].seeds[1:]
            batches[:1] = [
                replace(first, seeds=wanted[:1], read=picture_of),
                replace(first, seeds=rest),
            ]
        on_log = partial(show_log, with_seed=count > 1)
        if saver:
            stack.enter_context(saving.stopping_gently(saver))
        readings = (
            [saver.run(batches[0], execution, on_log)]
            if saver
            else execution.results((each for each in batches if each.seeds), on_log)
        )
        for each in readings:
            records.extend([each.record])
            picture = picture or each.picture
            if folder:
                folder.add_runs(each)
        runs = records.joined()
        timing = {"compile": ready - started, "run": time.perf_counter() - ready}
        if folder:
            folder.finish_runs(runs)
    measured, judged = plan.read(runs)
    findings = RunFindings(
        scenario if count > 1 else for_seed(scenario, config.seed),
        runs,
        measured,
        bool(metric),
        plan.followed,
        timeline,
        judged,
        compiled.engine.name,
        timing,
        picture,
        next((count for _, count in execution.deadlocks), None),
    )
    try:
        _show(findings, json, top, everything)
    finally:
        outputs.write(lambda: run_document(findings, for_file=True))
    outputs.animate(scenario, compiled, int(runs.ticks[0]))


def _default_seed_count(
    setup: "Setup", stored: "Stored | None", seed: int | None, draws: Path | None
) -> int:
    """Return how many seeds to run without `--seeds`: those of a manifest, the draws, or one."""
    from rulesim.report.console import notice
    from rulesim.study.plain_run import seeds_for_draws

    if not setup.scenario.draws or (stored and not draws):
        return stored.seeds if stored else 1
    if seed is not None:
        return 1
    if (count := seeds_for_draws(setup)) < (rows := setup.scenario.drawn_rows):
        notice(f"to save time, only {count:,} of the draws are run; `--seeds {rows}` runs all")
    return count


def _note_slow_start(start_s: float) -> None:
    """Tell a user who has waited at a terminal what the wait was for."""
    from rulesim.report.console import notice

    if start_s > _SLOW_START_S and sys.stderr.isatty():
        notice(f"loading and compiling took {start_s:.0f} s; compiled rules are cached for reuse")


def _exported(scenario: "Scenario", events: list[str]) -> "list[Record]":
    """Return the kinds and the events that get a file in the folder of `--out`."""
    from rulesim.outputs.exported_files import exported_records
    from rulesim.scenario.settings.ranges import split_list

    return exported_records(scenario.model, [name for each in events for name in split_list(each)])


def _show(findings: "RunFindings", json: bool, top: int | None, everything: bool) -> None:
    """Print the report. By default, its rankings are as long as one screen allows."""
    from rulesim.report.console import notice, show_pieces
    from rulesim.report.render.terminal import show_document, show_on_one_screen
    from rulesim.report.run.builder import LEAST_TOP, MOST_TOP, run_document
    from rulesim.report.run.json_output import run_json

    if json:
        for alert in findings.alerts:
            notice(alert)
        show_pieces(run_json(findings))
    elif everything:
        show_document(run_document(findings, top=None))
    elif top or not findings.rankings:
        show_document(run_document(findings, top or LEAST_TOP))
    else:
        show_on_one_screen(partial(run_document, findings), range(MOST_TOP, LEAST_TOP - 1, -1))
