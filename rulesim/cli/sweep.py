"""The `sweep` command: runs a model at many settings of its params."""

from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.cli import options as o
from rulesim.cli.outputs import Outputs, input_paths
from rulesim.diagnostics import Code, Diagnostic, RunError, counted, misuse

if TYPE_CHECKING:
    from rulesim.scenario.scenario import Scenario
    from rulesim.storage.manifest import Stored
    from rulesim.study.sweep.plan import Swept
    from rulesim.study.sweep.spec import Design, SweepSpec

_FAILURES_LISTED = 10


class TableFormat(StrEnum):
    csv = "csv"
    parquet = "parquet"


def sweep(
    model: o.Model,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES",
            help="A param and the values to try: a list (doctors=5,10,20) or a range with a step "
            "(p=0..1:0.1). Repeat the flag to run every combination.",
        ),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=o.whole_number(1),
            help="Run N random points from the ranges, and rank the params by their influence.",
        ),
    ] = None,
    sobol: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=o.whole_number(1),
            help="Compute Sobol sensitivity indices, from about N points for each param.",
        ),
    ] = None,
    points: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="In place of --vary, a table with a column for each param and a row for each "
            "point.",
        ),
    ] = None,
    goal: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC=N",
            help="Search the range of the one varied param for the value at which the metric is N.",
        ),
    ] = None,
    metric: o.Metric = None,
    target: o.Target = None,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    at: o.At = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    extra: o.With = None,
    draws: o.Draws = None,
    engine: o.Engine = o.EngineChoice.auto,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    json: o.Json = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Write every run to this folder. Run the same command again to resume.",
        ),
    ] = None,
    format: Annotated[
        TableFormat,
        typer.Option(
            metavar="NAME", help="The format of the tables in --out: csv (the default) or parquet."
        ),
    ] = TableFormat.csv,
    report: o.Report = None,
    plot: o.Plot = None,
    series: Annotated[
        bool,
        typer.Option(
            help="Whether --out holds every recorded tick (the default), or only the final values."
        ),
    ] = True,
) -> None:
    """Run a model with many values of its params.

    Each combination of values is a point, and every point runs on the same seeds. Without --vary
    or --points, it uses the scenario's [sweep] table.

    Examples:
        rulesim sweep sir --vary vaccinated=0..60%:20% --metric cases
        rulesim sweep sir --vary vaccinated --goal cases=50
    """
    from rulesim.extras import need
    from rulesim.files import absolute
    from rulesim.outputs.sweep_identity import as_it_was_swept, holds_inexact_sweep
    from rulesim.outputs.sweep_store import SweepFolder
    from rulesim.report.console import notice, show_pieces
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.render.terminal import show_document
    from rulesim.report.sweep.builder import sweep_document
    from rulesim.report.sweep.json_output import sweep_json
    from rulesim.report.sweep.words import shared_noise_text
    from rulesim.scenario.settings.domains import vary_flags
    from rulesim.scenario.warnings import run_warnings
    from rulesim.storage.overlays import reading_from_disk
    from rulesim.study.stats.verdicts import exit_code
    from rulesim.study.sweep.plan import Plan
    from rulesim.study.sweep.running import Sweep
    from rulesim.study.sweep.spec import SweepSpec
    from rulesim.study.tune.goal_seeking import seek_goal

    outputs = Outputs(report, plot, out)
    if format is TableFormat.parquet:
        if not out:
            raise misuse("`--format` is for the tables that `--out` writes", "add `--out DIR`")
        need("pyarrow", "parquet", "`--format parquet`")
    given = o.settings(set, seed, ticks, duration)
    scenario, stored = o.load_study(model, extra, given, at, draws)
    scenario = as_it_was_swept(out, scenario) if out else scenario
    scenario = reading_from_disk(scenario, points and absolute(points))
    show_diagnostics(run_warnings(scenario))
    _warn_of_replaced_goals(goal or [])
    asked = SweepSpec(
        vary_flags(vary or ()),
        sample,
        points,
        goal[-1] if goal else None,
        seeds,
        metric or (),
        sobol,
        may_be_exact=not (out and holds_inexact_sweep(out)),
        targets=target or (),
    )
    plan = Plan(scenario, _design(scenario, stored, asked), asked.vary)
    outputs.protect(input_paths([model], [scenario]))
    with ExitStack() as stack:
        execution = stack.enter_context(o.executing(engine, jobs, cluster))
        setup, folder = execution.setup(scenario), None
        if out:
            study = {"seeds": plan.design.seeds, "sweep": vars(plan.design)}
            folder = SweepFolder(
                out, scenario, study, plan.design.values, plan.measures, series, format.value
            )
            if news := stack.enter_context(folder).news:
                notice(news)
            # A stored search is read back by making the same requests.
            plan.design.adds_seeds &= folder.adds_seeds
        execution.progress.stage("searching" if plan.goal else scenario.name)
        try:
            runs = Sweep(setup, plan.measures, execution, folder)
            swept = seek_goal(plan, runs) if plan.goal else plan.run(runs)
        except (KeyboardInterrupt, RunError):
            if folder:
                notice(f"{out} keeps {counted(folder.runs, 'run')}; {o.HOW_TO_RESUME}")
            raise
        if folder:
            folder.finish(swept.asked)
    try:
        show_pieces(sweep_json(swept)) if json else show_document(sweep_document(swept))
        for alert in swept.alerts if json else ():
            notice(alert)
        if json and swept.shares_noise:
            notice(shared_noise_text(swept))
        _show_failures(swept)
    finally:
        outputs.write(lambda: sweep_document(swept, for_file=True))
    verdicts = [swept.goal_result.verdict] if swept.goal_result else []
    raise typer.Exit(RunError.exit_code if swept.failed else exit_code(verdicts))


def _warn_of_replaced_goals(goals: list[str]) -> None:
    """Print a warning for each `--goal` that the last one replaces."""
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.scenario.settings.setting import Setting

    for each in goals:
        if each != goals[-1]:
            name, _, value = each.rpartition("=")
            span = Setting(name, value, "--goal").entry.span
            message = f"`--goal {goals[-1]}` replaces this goal"
            help = "`rulesim tune` meets several targets at once"
            show_diagnostics([Diagnostic(Code.UNUSED, message, span, help=help)])


def _design(scenario: "Scenario", stored: "Stored | None", asked: "SweepSpec") -> "Design":
    """Return the points to run: those of the flags or the scenario, or those of a manifest."""
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.study.sweep.spec import read_design, stored_design

    if not (stored and stored.sweep) or asked.vary or asked.points:
        return read_design(scenario, asked, show_diagnostics)
    if asked.sample or asked.sobol or asked.goal:
        raise misuse(
            "`--sample`, `--sobol` and `--goal` cannot use the points stored in a manifest",
            "give new ranges with `--vary`",
        )
    given = {"metrics": asked.metrics, "targets": asked.targets}
    changes = {key: list(each) for key, each in given.items() if each}
    return stored_design(scenario, stored.sweep | changes, asked.seeds)


def _show_failures(swept: "Swept") -> None:
    """Print the first run that failed in full, and the next few in a line each."""
    from rulesim.report.console import show, text
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.sweep.words import point_text

    if not swept.failures:
        return
    first = swept.failures[0]
    where = f"this happened at {point_text(first.point)}"
    found = first.diagnostics or [Diagnostic(Code.FAULT, first.error)]
    show("", stderr=True)
    show_diagnostics([replace(each, notes=[*each.notes, where]) for each in found])
    lines = [
        f"  {point_text(each.point)}, seed {each.seed}: {each.error.partition('; ')[0]}"
        for each in swept.failures[:_FAILURES_LISTED]
    ]
    if swept.failed > _FAILURES_LISTED:
        lines.append(f"  … and {swept.failed - _FAILURES_LISTED:,} more; `--out` records all")
    heading = text(f"{counted(swept.failed, 'run')} failed:", "bold red")
    show(heading, *map(text, lines), stderr=True)
