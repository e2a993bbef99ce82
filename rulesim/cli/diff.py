import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from rulesim.cli import options as o
from rulesim.cli import sides as two
from rulesim.cli.outputs import Outputs

if TYPE_CHECKING:
    from rulesim.config.scenario import Setting
    from rulesim.study.diff.comparison import Comparison, Study
    from rulesim.study.statistics import Margin


def diff(
    models: two.Models,
    change: two.Change = None,
    extra: two.With = None,
    rules: two.Rules = None,
    rev: two.Rev = None,
    metric: o.Metric = None,
    margin: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SIZE", help="A change within this (1, or 5%) is equivalent."),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME:VERDICT", help="Exit 1 on this verdict; `change` is any higher or lower."
        ),
    ] = None,
    blame: Annotated[
        bool, typer.Option("--blame", help="Share each change among the edits.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a report: .html or .md.")
    ] = None,
    plot: o.Plot = None,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    engine: o.Engine = o.EngineChoice.auto,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    json: o.Json = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write each seed's values, and both sides' manifests, here."
        ),
    ] = None,
) -> None:
    """Compare two versions: what changed, what it did, where it began and which edit did it."""
    from contextlib import ExitStack

    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.diff.markdown import markdown
    from rulesim.report.diff.page import diff_page
    from rulesim.report.diff.terminal import show_comparison
    from rulesim.report.diff.words import comparison_json
    from rulesim.report.terminal import line, notice, show, show_json
    from rulesim.storage.folder import DIFF_OUTPUTS, OutputFolder, write_comparison
    from rulesim.study.diff.comparison import DEFAULT_SEEDS, Study

    outputs = Outputs(report, plot, out, has_markdown=True)
    sides = two.name_sides(models, rules, rev, extra or [], o.assignments(change, "--change"))
    shared = o.settings(set, seed, ticks, duration)
    before, after = two.load_sides(sides, shared)
    show_diagnostics(after.notices)
    first = before.config.seed
    study = Study(
        before,
        after,
        range(first, first + (seeds or DEFAULT_SEEDS)),
        metric or (),
        _margins(margin),
    )
    gates = _gates(fail_on or [], study)

    with ExitStack() as stack:
        folder = stack.enter_context(OutputFolder(out, DIFF_OUTPUTS)) if out else None
        with o.executing(engine, jobs, cluster) as execution:
            comparison = study.run(execution, blame)
        explain = _explain_command(comparison, sides, shared)
        document = comparison_json(comparison, explain)
        if json:
            show_json(document)
        else:
            show_comparison(comparison, explain)
        if folder:
            write_comparison(folder, comparison, document)
    outputs.write(
        lambda: diff_page(comparison, explain),
        lambda: markdown(comparison, o.command_line(), explain),
    )

    tripped = [effect for effect in comparison.effects if (effect.name, effect.verdict) in gates]
    for effect in comparison.effects:
        is_gated = any(name == effect.name for name, _ in gates)
        if is_gated and effect.verdict == "unclear" and not effect.pairs and effect not in tripped:
            notice(
                f"the gate passes {effect.name} unjudged: no seed has a value on both sides; "
                "add `--fail-on unclear` to fail on that"
            )
    for effect in tripped:
        show(line(("gate failed", "bold red"), f": {effect.name} is {effect.verdict}"), stderr=True)
    raise typer.Exit(1 if tripped else 0)


def _margins(written: list[str] | None) -> "dict[str, Margin]":
    from rulesim.study.statistics import read_margin

    return {
        each.name: read_margin(each.name, each.value) for each in o.assignments(written, "--margin")
    }


def _gates(written: list[str], study: "Study") -> list[tuple[str, str]]:
    from rulesim.study.statistics import Verdict

    gates, known = [], ("change", *get_args(Verdict))
    for gate in written:
        name, _, verdict = gate.rpartition(":")
        if verdict not in known:
            raise o.misuse(
                f"cannot read `--fail-on {gate}`",
                f"write METRIC:VERDICT or a lone VERDICT, which is one of: {', '.join(known)}",
            )
        verdicts = ("higher", "lower") if verdict == "change" else (verdict,)
        gates += [
            (label, each)
            for label in (study.named(name, "--fail-on") if name else study.labels)
            for each in verdicts
        ]
    return gates


def _explain_command(
    comparison: "Comparison", sides: tuple[two.Side, two.Side], shared: "list[Setting]"
) -> str | None:
    """Looks at the side on which something was written, the second if both."""
    from rulesim.study.diff.replay import BEHAVIORS, EXISTS

    found = comparison.divergence
    if found is None or not found.field:
        return None
    is_unborn = found.field == EXISTS and found.earlier is None and found.after is False
    only_before = is_unborn or (found.earlier is not None and found.earlier == found.after)
    side, entity = (sides[0], found.entity_before) if only_before else (sides[1], found.entity)
    words = ["rulesim", "explain", side.model]
    words += ["--rules", side.rules] if side.rules else []
    words += ["--rev", side.revision] if side.revision else []
    words += [word for path in side.extra for word in ("--with", str(path))]
    for setting in (each for each in shared + side.changes if each.flag != "--seed"):
        words += (
            [setting.flag, str(setting.value)]
            if setting.is_for_the_run
            else ["--set", f"{setting.name}={setting.value}"]
        )
    words += ["--seed", str(found.seed)]
    if entity:
        words += ["--entity", entity.name or str(entity.id)]
    if found.field not in (EXISTS, BEHAVIORS):
        words += ["--field", found.field]
    if found.field != EXISTS:
        words += ["--tick", str(found.tick)]
    return shlex.join(words)
