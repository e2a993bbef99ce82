"""The `diff` command: compares two versions of a model, or many variants, on the same seeds."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.cli import options as o
from rulesim.cli import sides as two
from rulesim.cli.outputs import Outputs, input_paths
from rulesim.diagnostics import misuse
from rulesim.shell import command_of

if TYPE_CHECKING:
    from rulesim.outputs.folder import OutputFolder
    from rulesim.scenario.settings.setting import Setting
    from rulesim.study.across.study import DiffResult
    from rulesim.study.diff.comparison import Comparison
    from rulesim.study.diff.schema import Seeds

# For each point of `--across`, or for "" in a plain diff, the `explain` command to suggest.
Explains = dict[str, str | None]


def diff(
    models: two.Models,
    change: two.Change = None,
    extra: two.With = None,
    rules: two.Rules = None,
    rev: two.Rev = None,
    each: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VARIANT",
            help="Compare many variants with one baseline, and rank them. A variant is a setting "
            "('crit+=5%', 'Card.*.copies+=1'), the name of an enum param, or a file. Repeatable.",
        ),
    ] = None,
    across: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES",
            help="Repeat the diff at each of these values, set in both versions: 'skill=0,32,256'. "
            "Repeat the flag to run every combination.",
        ),
    ] = None,
    metric: o.Metric = None,
    margin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=SIZE",
            help="Count a change in this metric as equivalent if it is within SIZE: leaks=1, "
            "leaks=5%. Repeatable.",
        ),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME:VERDICT",
            help="Exit with 1 unless this verdict is ruled out: leaks:higher. leaks:change covers "
            "higher, lower, wider and narrower. `--fail-on targets` fails if the change breaks a "
            "target. Repeatable.",
        ),
    ] = None,
    target: o.Target = None,
    blame: Annotated[
        bool, typer.Option("--blame", help="Show how much each edit contributed to each change.")
    ] = False,
    everything: Annotated[
        bool,
        typer.Option(
            "--all", help="Show every row: all metrics and edits, and how many seeds pairing saved."
        ),
    ] = False,
    report: o.Report = None,
    plot: o.Plot = None,
    seed: o.Seed = None,
    seeds: Annotated[
        str | None,
        typer.Option(
            metavar="N|auto",
            help="How many seeds to run, counting up from --seed. Default: auto, which adds "
            "seeds until every verdict is decided.",
        ),
    ] = None,
    max_seeds: o.MaxSeeds = None,
    at: o.At = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    draws: o.Draws = None,
    engine: o.Engine = o.EngineChoice.auto,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    json: o.Json = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Write each seed's values and both versions' manifests to this folder.",
        ),
    ] = None,
) -> None:
    """Compare two versions of a model, and show what a change does.

    Both versions run on the same seeds. The report shows which metrics moved, by how much, and
    where the runs first differed. --set applies to both versions. With one MODEL and no change,
    it compares the last git commit with the files on disk.

    Examples:
        rulesim diff tower-defense --change poison_dps=8
        rulesim diff deck --each 'Card.*.copies+=1' --metric won
    """
    from contextlib import ExitStack

    from rulesim.outputs.folder import DIFF_OUTPUTS, OutputFolder
    from rulesim.report.console import notice
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.scenario.missing_units import varied_unit_warnings
    from rulesim.scenario.settings.domains import vary_flags
    from rulesim.scenario.warnings import run_warnings
    from rulesim.study.across.points import FLAG
    from rulesim.study.across.sides import Sides
    from rulesim.study.across.study import RepeatedStudy
    from rulesim.study.diff.spec import DiffSpec

    if each and blame:
        raise misuse(
            "`--blame` cannot be used with `--each`",
            "leave out `--blame`: `--each` already shows the effect of each variant separately",
        )
    outputs = Outputs(report, plot, out)
    changes, shared = o.assignments(change, "--change"), o.settings(set, seed, ticks, duration)
    margins = {given.name: given.value for given in o.assignments(margin, "--margin")}
    asked = DiffSpec(
        _seeds(seeds), max_seeds, None, metric or (), margins, fail_on or (), target or ()
    )
    sides = two.name_sides(models, rules, rev, extra or [], changes, bool(each), draws)
    before, after = two.load_sides(sides, shared, at)
    show_diagnostics(run_warnings(after))
    variants = two.load_variants(sides[1], after, shared, each, at) if each else {}
    show_diagnostics(list(varied_unit_warnings(after, vary_flags(each or (), "--each"))))
    versions = Sides(before, variants if each else {"": after})
    study = RepeatedStudy(versions, asked, vary_flags(across or (), FLAG), shared, notice)
    show_diagnostics(study.warnings)
    inputs = input_paths([*models, *(each or ())], [before, after, *variants.values()])
    outputs.protect(inputs)

    with ExitStack() as stack:
        folder = stack.enter_context(OutputFolder(out, DIFF_OUTPUTS, inputs)) if out else None
        if folder and folder.news:
            notice(folder.news)
        with o.executing(engine, jobs, cluster) as execution:
            found = study.run(execution, blame, survives_interrupt=True)
        explains = _explain_commands(found, sides, shared, at)
        # The files are written even if printing fails, since the study may have taken long.
        try:
            _show(found, explains, json, everything)
        finally:
            _write(found, explains, everything, folder, outputs)
    raise typer.Exit(_exit_code(found))


def _seeds(written: str | None) -> "Seeds | None":
    from rulesim.study.diff.schema import read_seeds

    try:
        return None if written is None else read_seeds(written)
    except ValueError as error:
        raise misuse(f"`--seeds`: {error}") from None


def _show(found: "DiffResult", explains: Explains, json: bool, everything: bool) -> None:
    """Print the report. Only the comparisons of variants have names."""
    from rulesim.report.console import notice, show_json
    from rulesim.report.diff.across import MOST_TABLES, across_document
    from rulesim.report.diff.builder import LEAST_ROWS, diff_document
    from rulesim.report.diff.json_output import diff_json
    from rulesim.report.diff.rankings import variants_document
    from rulesim.report.render.terminal import SCREEN_LINES, show_document, show_on_one_screen

    first, explain = found.first[0], explains.get("")
    if json:
        for alert in (document := diff_json(found, explains))["alerts"]:
            notice(alert)
        show_json(document)
    elif found.is_across and everything:
        show_document(across_document(found, explains))
    elif found.is_across:
        show_on_one_screen(partial(across_document, found, explains), range(MOST_TABLES, -1, -1))
    elif first.name:
        show_document(variants_document(found.first, everything))
    elif everything:
        show_document(diff_document(first, explain))
    else:
        most = min(max(len(first.effects), LEAST_ROWS), SCREEN_LINES)
        show_on_one_screen(partial(diff_document, first, explain), range(most, LEAST_ROWS - 1, -1))


def _write(
    found: "DiffResult",
    explains: Explains,
    everything: bool,
    folder: "OutputFolder | None",
    outputs: Outputs,
) -> None:
    """Write the files of `--out`, `--report` and `--plot`."""
    from rulesim.outputs.diff_files import write_diff
    from rulesim.report.diff.files import file_document
    from rulesim.report.diff.json_output import diff_json

    if folder:
        write_diff(folder, found, diff_json(found, explains))
    outputs.write(lambda: file_document(found, explains, everything))


def _exit_code(found: "DiffResult") -> int:
    """Print the gates that failed or could not be judged, and return the command's exit code."""
    from rulesim.report.console import line, notice, show
    from rulesim.study.stats.verdicts import PASSING, exit_code

    if found.stopped == "interrupted":
        return o.INTERRUPTED
    for verdict, reason in found.gates:
        if verdict not in PASSING:
            show(line(("gate failed", "bold red"), f": {reason}"), stderr=True)
        elif reason:
            notice(reason)
    return exit_code(gate.verdict for gate in found.gates)


def _explain_commands(
    found: "DiffResult", sides: tuple[two.Side, two.Side], shared: "list[Setting]", at: str | None
) -> Explains:
    """Return the `explain` command for each point that has one."""
    from rulesim.scenario.settings.varying import same_duration
    from rulesim.study.across.sides import changes_in

    if not found.is_across:
        return {"": _explain_command(found.first[0], sides, shared, at)}
    before, after = found.sides.before, found.sides.after
    past, changes = before.request.past, changes_in(after, before) if after.files.is_stored else []
    if (past and not past.world and at is None) or any(each.written for each in changes):
        # The point was set before the manifest's history and changes, but `--set` applies after.
        return {}
    settings = {
        each.name: [*shared, *each.settings, *same_duration(after, after.config.dt, each.settings)]
        for each in found.asked.points
    }
    return {
        point: _explain_command(comparisons[0], sides, settings[point], at)
        for point, comparisons in found.by_point.items()
    }


def _explain_command(
    comparison: "Comparison",
    sides: tuple[two.Side, two.Side],
    shared: "list[Setting]",
    at: str | None,
) -> str | None:
    """Return the `explain` command that shows the first divergence, or None if none can.

    It looks at the side on which something was written, or at the second if both wrote.
    """
    from rulesim.study.diff.replay import BEHAVIORS, EXISTS

    found = comparison.divergence
    if found is None or not found.field:
        return None
    is_unborn = found.field == EXISTS and found.earlier is None and found.after is False
    only_before = is_unborn or (found.earlier is not None and found.earlier == found.after)
    side, entity = (sides[0], found.entity_before) if only_before else (sides[1], found.entity)
    words = ["explain", side.model]
    words += ["--rules", side.rules] if side.rules else []
    words += ["--rev", side.revision] if side.revision else []
    words += o.repeated("--with", side.extra)
    words += ["--draws", str(side.draws)] if side.draws else []
    given = [each for each in shared if each.flag != "--seed"]
    if not comparison.before.request.past:
        words += o.flags_for(given + side.changes)
    elif replace(side, extra=[], changes=[]) != sides[0]:
        # `explain` cannot run one model up to `--at` and continue with another.
        return None
    else:
        words += o.flags_for(given) + (["--at", at] if at else [])
        words += o.repeated("--change", (f"{each.key}={each.value}" for each in side.changes))
    words += ["--seed", str(found.seed)]
    if entity:
        words += ["--entity", entity.name or str(entity.id)]
    if found.field not in (EXISTS, BEHAVIORS):
        words += ["--field", found.field]
    if found.field != EXISTS:
        words += ["--tick", str(found.tick)]
    return command_of(words)
