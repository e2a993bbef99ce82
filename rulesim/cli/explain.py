from dataclasses import replace
from typing import Annotated, Any

import typer

from rulesim.cli import options as o
from rulesim.cli.sides import Side, load_sides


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
    engine: o.Engine = o.EngineChoice.auto,
    json: o.Json = False,
) -> None:
    """Tell what happened to an entity, and how a number came about."""
    from rulesim.report import explanation as report
    from rulesim.report.terminal import FORMAT, ProgressBar, notice, show_json
    from rulesim.runtime.values import jsonable
    from rulesim.study.explain.explainer import Explainer
    from rulesim.study.explain.lines import collapsed

    shared, side = o.settings(set, seed, ticks, duration), Side(model, rules, rev)
    future = replace(side, extra=extra or [], changes=o.assignments(change, "--change"))
    if at is None and not model.lower().endswith(".world"):
        scenario, _ = o.load_model(model, extra, shared + future.changes, rules, rev)
    else:
        _, scenario = load_sides((side, future), shared, at)
    with ProgressBar("tracing").shown():
        explainer = Explainer(scenario, engine.value)
        found = (
            explainer.find(entity) if entity is not None else None if field else explainer.census()
        )
        root = (
            explainer.value(found, field, tick, writes)
            if field and not isinstance(found, list)
            else None
        )
        life = (
            explainer.life(found, tick)
            if found and not root and not isinstance(found, list)
            else []
        )
    if explainer.compiled.notice:
        notice(explainer.compiled.notice)

    document: dict[str, Any] = {"format": FORMAT, "model": scenario.name, "seed": explainer.seed}
    if json and isinstance(found, list):
        show_json(document | {"entities": list(map(report.lifetime_json, found))})
    elif json:
        told = (
            {"value": report.node_json(root)}
            if root
            else {"life": list(map(report.node_json, life))}
        )
        show_json(document | (jsonable(found) or {}) | told)
    elif isinstance(found, list):
        report.show_lifetimes(found, everything) if entity else report.show_kinds(found)
    elif root:
        report.show_value(root, found)
    elif found:
        report.show_life(found, life if everything else collapsed(life), explainer.seed, tick)
    if explainer.failure:
        raise explainer.failure
