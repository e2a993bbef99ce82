"""The `test` command: runs the `test` blocks of rules, and judges the targets of scenarios."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.cli import options as o
from rulesim.diagnostics import counted, misuse

if TYPE_CHECKING:
    from rulesim.scenario.scenario import Scenario
    from rulesim.scenario.settings.setting import Setting
    from rulesim.study.stats.targets import Judged, Target


def test(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH...]",
            autocompletion=o.model_names,
            help="Rules files, scenarios, folders (with their sub-folders) or names from "
            "`rulesim list`. Default: the current folder.",
        ),
    ] = None,
    only: Annotated[
        str,
        typer.Option(
            "--only",
            "-k",
            metavar="TEXT",
            help="Run only the tests and targets whose names contain this text.",
        ),
    ] = "",
    seed: o.Seed = None,
    seeds: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=o.seed_count(1_000_000),
            help="Run each test and target with at least this many seeds.",
        ),
    ] = None,
    max_seeds: o.MaxSeeds = None,
    target: o.Target = None,
    set: o.Set = None,
    extra: o.With = None,
    draws: o.Draws = None,
    engine: o.Engine = o.EngineChoice.auto,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    json: o.Json = False,
) -> None:
    """Run the `test` blocks, and check the scenarios' targets.

    Seeds are added until each target is decided. Exits with 1 if a test fails or a target is not
    met.

    Examples:
        rulesim test
        rulesim test deck --target 'won=45%..65%'
    """
    from rulesim.report.console import show, show_json, show_log, text
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.report.render.terminal import show_sections
    from rulesim.report.testing import outcome_section, results_json, targets_section
    from rulesim.study.execution.execution import Execution
    from rulesim.study.measuring import run_targets
    from rulesim.study.stats.verdicts import PASSING, exit_code
    from rulesim.study.testing import find_tests, run_tests

    first = 1 if seed is None else seed
    wanted, settings = range(first, first + (seeds or 1)), o.assignments(set, "--set")
    suites = find_tests(paths or ["."], extra or ())
    scenarios = _with_targets(paths or ["."], extra, settings, target or (), only, draws)
    if draws and not scenarios:
        message = "`--draws` applies only to targets, and there are none here"
        raise misuse(message, "add one with `--target`; a `test` block sets its own params")
    outcomes, file, execution = [], None, Execution(engine.value, jobs)
    for model, tests in suites:
        chosen = [each for each in tests if only.lower() in each.name.lower()]
        if not chosen:
            continue
        for outcome in run_tests(model, chosen, execution, wanted, settings, show_log):
            outcomes.append(outcome)
            if not json:
                is_new_file = file != (file := outcome.test.span.source.name)
                show_sections(outcome_section(outcome, is_new_file))
    judged: list[tuple[str, Judged]] = []
    for scenario, targets in scenarios:
        start = scenario.config.seed if seed is None else seed
        with o.executing(engine, jobs, cluster) as execution:
            found = run_targets(scenario, targets, execution, start, max_seeds, seeds or 0)
        name = scenario.document.span.source.name
        judged += [(name, each) for each in found]
        if not json:
            show_sections(targets_section(name, found))
    if not (outcomes or judged) and only:
        raise misuse(f"no test here has `{only}` in its name")
    if not (outcomes or judged):
        raise misuse("there are no tests here", 'write one, as `test "what it shows":`')
    failures = [failure for outcome in outcomes for failure in outcome.failures]
    verdicts = [each.verdict for each in outcomes] + [each.verdict for _, each in judged]
    passed = sum(each in PASSING for each in verdicts)
    failed = len(verdicts) - passed
    if json:
        show_json(results_json(outcomes, judged, passed, failed))
    else:
        show("")
        show_diagnostics(failures, stderr=False)
        total = f"{passed} passed, {failed} failed"
        if unclear := verdicts.count("unclear"):
            total += f" (counting {counted(unclear, 'unclear target')} as failed)"
        show(text(total, "bold red" if failed else "bold green"))
    raise typer.Exit(exit_code(verdicts))


def _with_targets(
    paths: Sequence[str],
    extra: list[Path] | None,
    settings: "list[Setting]",
    written: Sequence[str],
    only: str,
    draws: Path | None,
) -> "list[tuple[Scenario, list[Target]]]":
    """Return the scenarios under the paths that have targets to judge, each with those targets."""
    from rulesim.diagnostics import InputError
    from rulesim.storage.loading import with_room
    from rulesim.study.stats.targets import read_targets
    from rulesim.study.testing import models_with_targets

    found = []
    for path in models_with_targets(paths, bool(written)):
        scenario, _ = o.load_model(str(path), extra, settings, draws=draws)
        # A world that was saved at its scenario's own end is judged as it is.
        with suppress(InputError):
            scenario = with_room(scenario)
        targets = [t for t in read_targets(scenario, written) if only.lower() in t.name.lower()]
        found += [(scenario, targets)] if targets else []
    return found
