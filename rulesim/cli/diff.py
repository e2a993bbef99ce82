import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.cli import options as o

if TYPE_CHECKING:
    from rulesim.config.scenario import Scenario, Setting
    from rulesim.study.comparison import Comparison, Study
    from rulesim.study.statistics import Margin

_GATES = ("higher", "lower", "change", "unclear", "equivalent", "identical", "added", "removed")
_MARKDOWN = (".md", ".markdown")


def diff(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL [MODEL]", help="One model, or its two versions.")
    ],
    change: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Like --set, for the second side only. Repeatable."
        ),
    ] = None,
    extra: Annotated[
        list[Path] | None,
        typer.Option(
            "--with", metavar="FILE.rules", help="More rules for the second side. Repeatable."
        ),
    ] = None,
    rules: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="OLD NEW", help="Two versions of the scenario's rules."),
    ] = None,
    rev: Annotated[
        str | None,
        typer.Option(metavar="REV", help="A git revision against the working tree, or A..B."),
    ] = None,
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
        Path | None, typer.Option(metavar="FILE.md", help="Also write the result as Markdown.")
    ] = None,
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

    from rulesim.files import write_atomically
    from rulesim.report.comparison import comparison_json
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.diff_markdown import markdown
    from rulesim.report.diff_terminal import show_comparison
    from rulesim.report.folder import DIFF_OUTPUTS, OutputFolder, write_comparison, writing
    from rulesim.report.terminal import ProgressBar, line, notice, show, show_json
    from rulesim.study.comparison import DEFAULT_SEEDS, Study

    if report and report.suffix.lower() not in _MARKDOWN:
        raise o.misuse(f"cannot write a report as `{report.name}`", "give it the ending .md")
    if report and not report.parent.is_dir():
        raise o.misuse(f"there is no folder `{report.parent}` for the report")
    sides = _sides(models, rules, rev, extra or [], o.assignments(change, "--change"))
    shared = o.settings(set, seed, ticks, duration)
    before, after = _load(sides, shared)
    show_diagnostics(after.model.warnings)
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
        with ProgressBar("compiling").shown() as bar, o.connected(cluster, jobs) as runner:
            comparison = study.run(engine.value, jobs, blame, bar, bar.stage, runner)
        if comparison.notice:
            notice(comparison.notice)
        explain = _explain_command(comparison, sides, shared)
        document = comparison_json(comparison, explain)
        if json:
            show_json(document)
        else:
            show_comparison(comparison, explain)
        if folder:
            write_comparison(folder, comparison, document)
    if report:
        with writing(report):
            write_atomically(report, markdown(comparison, o.command_line(), explain).encode())
    tripped = [effect for effect in comparison.effects if (effect.name, effect.verdict) in gates]
    for effect in tripped:
        show(line(("gate failed", "bold red"), f": {effect.name} is {effect.verdict}"), stderr=True)
    raise typer.Exit(1 if tripped else 0)


@dataclass
class _Side:
    model: str
    rules: str | None = None
    revision: str | None = None
    extra: list[Path] = field(default_factory=list)
    changes: "list[Setting]" = field(default_factory=list)


def _sides(
    models: list[str],
    rules: tuple[str, str] | None,
    rev: str | None,
    extra: list[Path],
    changes: "list[Setting]",
) -> tuple[_Side, _Side]:
    if len(models) > 2:
        raise o.misuse(f"`diff` compares two versions, and {len(models)} are named")
    if any(setting.name == "seed" for setting in changes):
        raise o.misuse(
            "both sides of a diff run the same seeds", "use `--seed` to choose the first"
        )
    before, after = _Side(models[0]), _Side(models[-1], extra=extra, changes=changes)
    before.rules, after.rules = rules or (None, None)
    if rev is None and len(models) == 1 and not (rules or extra or changes):
        rev = "HEAD"
    if rev is not None:
        old, is_range, new = rev.partition("..")
        if new.startswith("."):
            raise o.misuse(
                f"`--rev {rev}` is not REV or A..B",
                "for where two branches part, use `--rev $(git merge-base A B)..B`",
            )
        before.revision, after.revision = old or "HEAD", (new or "HEAD") if is_range else None
    return before, after


def _load(sides: tuple[_Side, _Side], shared: "list[Setting]") -> "tuple[Scenario, Scenario]":
    """Reports the mistakes of both sides at once."""
    from rulesim.config.scenario import with_settings
    from rulesim.diagnostics import Diagnostic, InputError
    from rulesim.study.comparison import naming_side

    loaded: list[Scenario] = []
    failures: list[InputError] = []
    same_files = replace(sides[1], changes=[]) == sides[0]
    for side, name in zip(sides, ("before", "after"), strict=True):
        origin = side.rules or side.model
        try:
            with naming_side(
                f"the version {name} ({origin}{f' at {side.revision}' if side.revision else ''})"
            ):
                if loaded and same_files:
                    loaded.append(with_settings(loaded[0], side.changes))
                else:
                    loaded.append(
                        o.load_model(
                            side.model, side.extra, shared + side.changes, side.rules, side.revision
                        )[0]
                    )
        except InputError as error:
            failures.append(error)
    mistakes: dict[object, Diagnostic] = {}
    for each in (diagnostic for failure in failures for diagnostic in failure.diagnostics):
        first = mistakes.setdefault(
            (each.message, each.span and (each.span.source.name, each.span.start)), each
        )
        if first is not each:
            first.notes = [*first.notes[:-1], "this is in both versions"]
    if mistakes:
        raise InputError(*mistakes.values())
    return loaded[0], loaded[1]


def _margins(written: list[str] | None) -> "dict[str, Margin]":
    from rulesim.study.statistics import read_margin

    return {
        each.name: read_margin(each.name, each.value) for each in o.assignments(written, "--margin")
    }


def _gates(written: list[str], study: "Study") -> list[tuple[str, str]]:
    gates = []
    for gate in written:
        name, _, verdict = gate.rpartition(":")
        if verdict not in _GATES:
            raise o.misuse(
                f"cannot read `--fail-on {gate}`",
                f"write METRIC:VERDICT or a lone VERDICT, which is one of: {', '.join(_GATES)}",
            )
        verdicts = ("higher", "lower") if verdict == "change" else (verdict,)
        gates += [
            (label, each)
            for label in (study.named(name, "--fail-on") if name else study.labels)
            for each in verdicts
        ]
    return gates


def _explain_command(
    comparison: "Comparison", sides: tuple[_Side, _Side], shared: "list[Setting]"
) -> str | None:
    """Looks at the side on which something was written, the second if both."""
    from rulesim.study.divergence import BEHAVIORS, EXISTS

    found = comparison.divergence
    if found is None or not found.field:
        return None
    only_before = (
        found.after is False
        if found.field == EXISTS
        else found.earlier is not None and found.earlier == found.after
    )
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
