"""The `check` command: reports the errors in rules and scenarios without running them."""

from pathlib import Path
from typing import Annotated

import typer

from rulesim.cli import options as o
from rulesim.diagnostics import (
    Code,
    Diagnostic,
    InputError,
    Source,
    counted,
    in_reading_order,
    misuse,
)


def check(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            autocompletion=o.model_names,
            help="Rules files, scenarios, folders (with their sub-folders) or names from "
            "`rulesim list`.",
        ),
    ],
    set: o.Set = None,
    extra: o.With = None,
    draws: o.Draws = None,
    json: o.Json = False,
) -> None:
    """Find errors in rules and scenarios, without running them.

    Exits with 2 if there is an error, and with 0 if there are only warnings.

    Examples:
        rulesim check .
        rulesim check main.rules --with variant.rules
    """
    from rulesim.compiler.options import Options
    from rulesim.compiler.program import Program
    from rulesim.files import Files, is_pattern
    from rulesim.locations import RULES
    from rulesim.report.console import show, show_json, text
    from rulesim.report.diagnostics import diagnostic_json, show_diagnostics, tally
    from rulesim.report.formatting import JSON_FORMAT
    from rulesim.scenario.loading import scenarios_in
    from rulesim.scenario.projects import (
        models_under,
        scenarios_under,
        start_settings,
        whole_model,
    )
    from rulesim.scenario.warnings import all_warnings

    models: list[list[Path | str]] = []
    # The TOML files that do not look like scenarios. They come last, as a model may read them.
    unsure: list[Path] = []
    for path in paths:
        if Path(path).is_dir():
            scenarios = list(scenarios_under(Path(path), Files()))
            unsure += [each for each in scenarios_in(Path(path)) if each not in scenarios]
            models += [[each] for each in scenarios]
            models += map(list, models_under(Path(path), Files()))
        else:
            models.append(
                [*whole_model(Path(path), Files())] if path.endswith(".rules") else [path]
            )
    models += [[each] for each in unsure]
    if not models:
        raise misuse(f"there are no rules or scenarios in `{paths[0]}`")
    found: list[Diagnostic] = []
    # Warn that something is unused only if it is unused in every model that includes its file.
    used_somewhere: list[tuple[frozenset[Path], list[str]]] = []
    read: dict[Path, Source] = {}
    for model, *more in models:
        if model in unsure and model in read:
            continue
        try:
            settings = [*start_settings(model), *o.assignments(set, "--set")]
            added = [*map(Path, more), *(extra or ())]
            scenario, _ = o.load_model(str(model), added, settings, draws=draws)
            Program(scenario.model, Options())
            if scenario.document.get("sweep"):
                from rulesim.study.sweep.plan import check_own_sweep

                check_own_sweep(scenario)
            if scenario.document.get("tune"):
                from rulesim.study.tune.spec import check_own_tuning

                check_own_tuning(scenario)
            if scenario.document.get("diff") or scenario.document.get("targets"):
                from rulesim.study.across.points import check_own_across
                from rulesim.study.diff.spec import DiffSpec, Question

                Question([scenario, scenario], DiffSpec())
                check_own_across(scenario)
        except InputError as error:
            found += error.diagnostics
            continue
        warnings = all_warnings(scenario)
        found += warnings
        read |= scenario.files.sources
        used_somewhere.append((frozenset(scenario.files.sources), [str(w) for w in warnings]))
    found = [
        each
        for each in in_reading_order(found)
        if each.code is not Code.UNUSED
        or all(
            str(each) in warned
            for paths, warned in used_somewhere
            if each.span and each.span.source.path in paths
        )
    ]
    failed = any(diagnostic.is_error for diagnostic in found)
    if json:
        show_json(
            {
                "format": JSON_FORMAT,
                "ok": not failed,
                "diagnostics": [diagnostic_json(each) for each in found],
            }
        )
    else:
        show_diagnostics(found)
        own = [p for p in read if not (p.is_relative_to(RULES / "std") or is_pattern(p))]
        summary = tally(found) if found else f"No errors in {counted(len(own), 'file')}."
        show(text(summary), stderr=failed)
    raise typer.Exit(InputError.exit_code if failed else 0)
