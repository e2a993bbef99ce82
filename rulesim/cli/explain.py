"""The `explain` command: replays a run to show what happened to an entity or a value."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rulesim.cli import options as o
from rulesim.cli.sides import Side, load_sides

if TYPE_CHECKING:
    from rulesim.report.document import Section
    from rulesim.study.explain.explainer import Explainer


def explain(
    model: o.Model,
    entity: Annotated[
        str | None,
        typer.Option(
            metavar="WHO", help="A name, a number, a cell as X,Y, or a kind to list some."
        ),
    ] = None,
    field: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A field, Behavior.field, or (without --entity) a var."),
    ] = None,
    tick: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="By default, the end of the run.")
    ] = None,
    writes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many of the latest writes to open.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Leave out no line that repeats.")
    ] = False,
    rules: Annotated[
        str | None, typer.Option(metavar="FILE.rules", help="In place of the scenario's rules.")
    ] = None,
    rev: Annotated[
        str | None, typer.Option(metavar="REV", help="The model as it was at a git revision.")
    ] = None,
    at: o.At = None,
    change: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Like --set, from --at or the saved tick on."),
    ] = None,
    seed: o.Seed = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    extra: o.With = None,
    draws: o.Draws = None,
    engine: o.Engine = o.EngineChoice.auto,
    json: o.Json = False,
) -> None:
    """Tell what happened to an entity, and how a number came about."""
    from rulesim.report.console import ProgressBar, notice, show_json
    from rulesim.report.formatting import JSON_FORMAT
    from rulesim.report.render.terminal import show_sections
    from rulesim.study.explain.explainer import Explainer

    shared, side = o.settings(set, seed, ticks, duration), Side(model, rules, rev, draws=draws)
    future = replace(side, extra=extra or [], changes=o.assignments(change, "--change"))
    if at is None and not model.lower().endswith(".world"):
        scenario, _ = o.load_model(model, extra, shared + future.changes, rules, rev, draws)
    else:
        _, scenario = load_sides((side, future), shared, at)
    with ProgressBar("tracing").shown():
        explainer = Explainer(scenario, engine.value)
        details, sections = _answer(explainer, entity, field, tick, writes, everything)
    if explainer.compiled.notice:
        notice(explainer.compiled.notice)
    if json:
        show_json({"format": JSON_FORMAT, "model": scenario.name, "seed": explainer.seed} | details)
    else:
        show_sections(*sections)
    if explainer.failure:
        raise explainer.failure


def _answer(
    explainer: "Explainer",
    entity: str | None,
    field: str | None,
    tick: int | None,
    writes: int | None,
    everything: bool,
) -> "tuple[dict[str, Any], list[Section]]":
    """Return the answer to what the flags ask, both as JSON and as the sections of a report."""
    from rulesim.report import explanation as report
    from rulesim.runtime.values import jsonable
    from rulesim.study.explain.lines import collapsed

    # This is one entity, a list of those of a kind or of all, or None for a var.
    found = explainer.find(entity) if entity is not None else None if field else explainer.census()
    if isinstance(found, list):
        listed = (
            report.lifetime_sections(found, everything) if entity else report.kind_sections(found)
        )
        details = {"entities": list(map(report.lifetime_json, found))}
        if decisions := [] if entity else explainer.decisions(tick):
            details["decisions"] = list(map(report.node_json, decisions))
        if steps := [] if entity else explainer.steps(tick):
            details["steps"] = list(map(report.node_json, steps))
        return details, [
            *report.decision_sections(decisions),
            *report.step_sections(steps, everything),
            *(listed if found or not (decisions or steps) else []),
        ]
    subject = jsonable(found) or {}
    if field:
        root = explainer.value(found, field, tick, writes)
        return subject | {"value": report.node_json(root)}, report.value_sections(root, found)
    assert found
    life = explainer.life(found, tick)
    shown = report.life_sections(
        found, life if everything else collapsed(life), explainer.seed, tick
    )
    return subject | {"life": list(map(report.node_json, life))}, shown
