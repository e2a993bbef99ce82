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
            metavar="WHO",
            help="The entity's name or number, or a cell as X,Y. The name of a kind lists its "
            "entities.",
        ),
    ] = None,
    field: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The value to trace: a field of the entity, Behavior.field, or without "
            "--entity, a var.",
        ),
    ] = None,
    tick: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=o.whole_number(0),
            help="The tick to look at. Default: the whole run, or its end for --field.",
        ),
    ] = None,
    writes: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=o.whole_number(1),
            help="With --field, how many of the latest writes to trace.",
        ),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every row, even those that repeat.")
    ] = False,
    rules: Annotated[
        str | None,
        typer.Option(metavar="FILE.rules", help="Use these rules in place of the scenario's."),
    ] = None,
    rev: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Use the model as it was at this git revision."),
    ] = None,
    at: o.At = None,
    change: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Like --set, but it applies only after --at, or after a saved world's tick. "
            "Repeatable.",
        ),
    ] = None,
    seed: o.OnlySeed = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    extra: o.With = None,
    draws: o.Draws = None,
    engine: o.Engine = o.EngineChoice.auto,
    json: o.Json = False,
) -> None:
    """Show what happened to an entity, or how a value was computed.

    With no flags, it lists the kinds of entity in the run. --entity shows one entity's history,
    and --field traces a value back to the lines of the rules that produced it.

    Examples:
        rulesim explain tower-defense --entity north
        rulesim explain tower-defense --entity 24 --field hp --tick 240
    """
    from rulesim.report.console import ProgressBar, notice, show_json
    from rulesim.report.formatting import JSON_FORMAT
    from rulesim.report.render.terminal import show_sections
    from rulesim.study.explain.explainer import Explainer

    shared, side = o.settings(set, seed, ticks, duration), Side(model, rules, rev, draws=draws)
    changed = replace(side, extra=extra or [], changes=o.assignments(change, "--change"))
    if at is None and not model.lower().endswith(".world"):
        scenario, _ = o.load_model(model, extra, shared + changed.changes, rules, rev, draws)
    else:
        _, scenario = load_sides((side, changed), shared, at)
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
