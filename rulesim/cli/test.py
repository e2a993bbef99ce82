from typing import Annotated

import typer

from rulesim.cli import options as o


def test(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH...", help="Rules files, scenarios or folders. By default, this folder."
        ),
    ] = None,
    only: Annotated[
        str,
        typer.Option(
            "--only", "-k", metavar="TEXT", help="Run only the tests whose name holds this."
        ),
    ] = "",
    seed: o.Seed = None,
    seeds: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=1_000_000, help="Run each test with at least this many seeds."
        ),
    ] = None,
    set: o.Set = None,
    extra: o.With = None,
    engine: o.Engine = o.EngineChoice.auto,
    jobs: o.Jobs = None,
    json: o.Json = False,
) -> None:
    """Run the `test` blocks."""
    from rulesim.report.diagnostics import diagnostic_json, show_diagnostics
    from rulesim.report.runs import show_log
    from rulesim.report.terminal import FORMAT, line, show, show_json, text
    from rulesim.study.execution import Execution
    from rulesim.study.testing import find_tests, run_tests

    first = 1 if seed is None else seed
    wanted, settings = range(first, first + (seeds or 1)), o.assignments(set, "--set")
    outcomes, file, execution = [], None, Execution(engine.value, jobs)
    for model, tests in find_tests(targets or ["."], extra or ()):
        chosen = [each for each in tests if only.lower() in each.name.lower()]
        if not chosen:
            continue
        for outcome in run_tests(model, chosen, execution, wanted, settings, show_log):
            outcomes.append(outcome)
            if not json:
                if file != (file := outcome.test.span.source.name):
                    show(text(file, "bold"))
                show(
                    line(
                        ("  FAILED  ", "bold red") if outcome.failures else ("  ok      ", "green"),
                        outcome.test.name,
                    ),
                    *(text(f"          {fact}", "dim") for fact in outcome.averages),
                )
    if not outcomes and only:
        raise o.misuse(f"no test here has `{only}` in its name")
    if not outcomes:
        raise o.misuse("there are no tests here", 'write one, as `test "what it shows":`')
    failed = [outcome for outcome in outcomes if outcome.failures]
    if json:
        results = [
            {
                "name": outcome.test.name,
                "file": outcome.test.span.source.name,
                "line": outcome.test.span.line,
                "passed": not outcome.failures,
                "failures": [diagnostic_json(failure) for failure in outcome.failures],
            }
            for outcome in outcomes
        ]
        show_json(
            {
                "format": FORMAT,
                "passed": len(outcomes) - len(failed),
                "failed": len(failed),
                "tests": results,
            }
        )
    else:
        show("")
        show_diagnostics(
            [failure for outcome in failed for failure in outcome.failures], stderr=False
        )
        show(
            text(
                f"{len(outcomes) - len(failed)} passed, {len(failed)} failed",
                "bold red" if failed else "bold green",
            )
        )
    raise typer.Exit(1 if failed else 0)
