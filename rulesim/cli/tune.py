"""The `tune` command: searches for the params that meet targets or fit data."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.cli import options as o
from rulesim.cli.outputs import Outputs, input_paths
from rulesim.diagnostics import RunError, counted
from rulesim.shell import command_of

if TYPE_CHECKING:
    from rulesim.outputs.answer_files import AnswerFiles
    from rulesim.outputs.sweep_store import SweepFolder
    from rulesim.scenario.settings.setting import Setting
    from rulesim.study.execution.batches import Setup
    from rulesim.study.execution.execution import Execution
    from rulesim.study.tune.fit.runs import Journal
    from rulesim.study.tune.spec import Plan
    from rulesim.study.tune.tuning import Tuned


def tune(
    model: o.Model,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES",
            help="A param that may change, with an optional range and step: crit, "
            "'cost=50..400:5', 'Unit.*.cost=±40%'. Repeatable.",
        ),
    ] = None,
    target: o.Target = None,
    maximize: Annotated[
        str | None, typer.Option(metavar="METRIC", help="Make this metric as large as possible.")
    ] = None,
    minimize: Annotated[
        str | None, typer.Option(metavar="METRIC", help="Make this metric as small as possible.")
    ] = None,
    fit: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Fit the model's metrics to this table of observations over time."
        ),
    ] = None,
    noise: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Fit by likelihood, with this distribution of noise in the data: poisson, "
            "negative_binomial, normal or lognormal.",
        ),
    ] = None,
    totals: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC",
            help="Treat this metric's data as a running total, or say `none`. Default: detected "
            "from the data. Repeatable.",
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Fit only the data up to this time, and test the forecast on the rest.",
        ),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=o.whole_number(1, 10**8),
            help="The maximum number of runs. Default: 20,000, or more if the runs are fast or "
            "the fit uses --noise.",
        ),
    ] = None,
    seed: o.Seed = None,
    at: o.At = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    extra: o.With = None,
    engine: o.Engine = o.EngineChoice.auto,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    json: o.Json = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Write tuned.toml, and a fit's parameter draws, to this folder. Run the same "
            "command again to resume.",
        ),
    ] = None,
    report: o.Report = None,
    plot: o.Plot = None,
) -> None:
    """Find values of params that meet targets, or that fit data.

    It starts from the scenario's targets and its [tune] table, and never edits your files. Exits
    with 1 if the targets are not met.

    Examples:
        rulesim tune deck --vary foe_hp=100..200 --target 'won=45%..55%'
        rulesim tune flu.toml --vary contacts --fit cases.csv --noise poisson
    """
    from rulesim.files import absolute
    from rulesim.outputs.fit_files import write_fit
    from rulesim.outputs.fit_journal import FitJournal
    from rulesim.outputs.sweep_store import SweepFolder
    from rulesim.outputs.tuned_files import write_tuned_manifest
    from rulesim.report.console import notice, show_json
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.render.terminal import show_document
    from rulesim.report.tune.builder import tune_document
    from rulesim.report.tune.json_output import tune_json
    from rulesim.scenario.settings.domains import vary_flags
    from rulesim.scenario.warnings import run_warnings
    from rulesim.storage.overlays import reading_from_disk
    from rulesim.study.stats.verdicts import exit_code
    from rulesim.study.tune.space import Space
    from rulesim.study.tune.spec import Plan, TuneSpec

    outputs = Outputs(report, plot, out)
    given = o.settings(set, seed, ticks, duration)
    scenario, stored = o.load_study(model, extra, given, at)
    data = absolute(fit) if fit else None
    scenario = reading_from_disk(scenario, data)
    wanted = target or (), maximize, minimize, data
    spec = TuneSpec(vary_flags(vary or ()), *wanted, budget, noise, totals, until)
    plan = Plan(scenario, spec, notice)
    inputs = input_paths([model], [scenario])
    outputs.protect(inputs)
    show_diagnostics([*run_warnings(scenario), *plan.warnings])
    with ExitStack() as stack:
        execution = stack.enter_context(o.executing(engine, jobs, cluster))
        setup, folder, journal = execution.setup(plan.as_run), None, None
        if out:
            space = Space(plan.varied)
            values = {name: [value] for name, value in space.point(space.low).items()}
            study = {"tune": plan.description}
            folder = SweepFolder(out, setup.scenario, study, values, plan.measures, False, "csv")
            if news := stack.enter_context(folder).news:
                notice(news)
            journal = stack.enter_context(closing(FitJournal(out)))
            if journal.path.exists():
                notice(f"{out} already holds runs of the sampler, which are reused")
        try:
            tuned = _run(plan, setup, execution, folder, journal, bool(out or report or plot))
        except (KeyboardInterrupt, RunError):
            if folder:
                runs = "its runs" if plan.noise else counted(folder.runs, "run")
                notice(f"{out} keeps {runs}; {o.HOW_TO_RESUME}")
            raise
        words, draws, written = _as_flags(tuned, model, extra, given, at), None, []
        if out and folder:
            folder.finish([])
            with folder.answering(inputs) as files:
                if stored:
                    write_tuned_manifest(files, scenario, tuned.changes)
                else:
                    words = _write_scenario(tuned, model, out, files)
                if draws := write_fit(files, tuned):
                    draws = out / draws.name
            written = _written_sentences(out, files)
    command, forecast = command_of([*words, "--at", at] if at else words), ""
    if draws and not at:
        words = ["run", model, *o.flags_for(given), "--draws", os.fspath(draws)]
        forecast = command_of(words + o.repeated("--with", extra or ()))
    try:
        if json:
            for alert in tuned.alerts:
                notice(alert)
            show_json(tune_json(tuned) | {"diff": command, "draws": draws and os.fspath(draws)})
        else:
            show_document(tune_document(tuned, command, forecast))
    finally:
        for sentence in written:
            notice(sentence)
        outputs.write(lambda: tune_document(tuned, command, forecast, for_file=True))
    raise typer.Exit(exit_code([tuned.verdict]))


def _run(
    plan: "Plan",
    setup: "Setup",
    execution: "Execution",
    folder: "SweepFolder | None",
    journal: "Journal | None",
    wants_draws: bool,
) -> "Tuned":
    """Carry out the tuning. It starts again if the folder holds another release's search."""
    from rulesim.outputs.sweep_store import StartedAgain
    from rulesim.report.console import notice
    from rulesim.study.sweep.running import Sweep
    from rulesim.study.tune.fitting import carry_out
    from rulesim.study.tune.spec import read_measures

    sweep = Sweep(setup, plan.measures, execution, folder, read_measures)
    try:
        return carry_out(plan, sweep, wants_draws, journal)
    except StartedAgain:
        assert folder
        notice(folder.news)
        return _run(plan, setup, execution, folder, journal, wants_draws)


def _written_sentences(out: Path, files: "AnswerFiles") -> list[str]:
    """Return which files hold the answer, and why any of them lacks its usual name."""
    lines = [f"wrote {', '.join(os.fspath(out / name) for name in files.names)}"]
    for name, wanted in files.names.items():
        if name != wanted and wanted not in files.names:
            lines.append(
                f"{out / wanted} was kept, because it was edited or there is no record that "
                f"rulesim wrote it; the new one is {out / name}"
            )
    return lines


def _write_scenario(tuned: "Tuned", model: str, out: Path, files: "AnswerFiles") -> list[str]:
    """Write the tuned scenario into `out`, and return the words of the diff that shows it."""
    from rulesim.outputs.tuned_files import write_tuned
    from rulesim.study.stats.targets import read_targets

    scenario = tuned.plan.scenario
    # The targets of `--target` go into the file too, so that `rulesim test` checks them.
    own = read_targets(scenario)
    targets = {each.name: each.written for each in tuned.plan.targets if each not in own}
    before, after = write_tuned(files, scenario, tuned.changes, targets)
    return ["diff", os.fspath(out / before.name) if before else model, os.fspath(out / after.name)]


def _as_flags(
    tuned: "Tuned", model: str, extra: list[Path] | None, given: "list[Setting]", at: str | None
) -> list[str]:
    """Return the words of a command that shows what the new values do, except for its `--at`.

    A diff's `--with` is for one side only, so with that the command is a `run`. That has no `--at`,
    so with both it is a sweep of one point.
    """
    from rulesim.language.value_readers import as_typed

    if not extra:
        flag, words = "--change", ["diff", model]
    elif at:
        flag, words = "--vary", ["sweep", model]
    else:
        flag, words = "--set", ["run", model]
    words += o.repeated("--with", extra or ()) + o.flags_for(given)
    for name, value in (tuned.changes or tuned.params).items():
        words += [flag, f"{name}={as_typed(value)}"]
    return words
