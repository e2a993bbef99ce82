"""The `params` command: shows what can be set in a model."""

from typing import Annotated

import typer

from rulesim.cli import options as o


def params(
    model: o.Model,
    set: o.Set = None,
    extra: o.With = None,
    draws: o.Draws = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every row of each table.")
    ] = False,
    json: o.Json = False,
) -> None:
    """Show a model's params and tables.

    Each param is shown with its type, value, range and meaning. Other commands can change any of
    them with --set.

    Examples:
        rulesim params pandemic
        rulesim params deck --all
    """
    from rulesim.report.console import show_json
    from rulesim.report.params import params_json, params_sections
    from rulesim.report.render.terminal import show_sections

    scenario, _ = o.load_model(model, extra, o.assignments(set, "--set"), draws=draws)
    if json:
        show_json(params_json(scenario))
    else:
        show_sections(*params_sections(scenario, everything))
