"""The `watch` command: opens the live view of a model."""

import gc
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.cli import options as o
from rulesim.cli import sides as two
from rulesim.diagnostics import misuse

if TYPE_CHECKING:
    from collections.abc import Sequence

    from rulesim.scenario.scenario import Scenario


def watch(
    models: two.Models,
    change: two.Change = None,
    extra: two.With = None,
    rules: two.Rules = None,
    rev: two.Rev = None,
    seed: o.OnlySeed = None,
    at: o.At = None,
    ticks: o.Ticks = None,
    duration: o.Duration = None,
    set: o.Set = None,
    draws: o.Draws = None,
    engine: o.Engine = o.EngineChoice.auto,
    jobs: o.Jobs = None,
    paused: Annotated[bool, typer.Option("--paused", help="Start paused.")] = False,
) -> None:
    """Watch a model run live, or two versions side by side.

    Saving one of the model's files restarts the run. Press ? to list the keys, and q to quit.

    Examples:
        rulesim watch pandemic
        rulesim watch pandemic --change p_cure=0.05
    """
    from rulesim.diagnostics import InputError
    from rulesim.files import absolute
    from rulesim.scenario.loading import find_model

    if not has_terminal():
        raise misuse(
            "`watch` needs a terminal to draw in",
            f"use `rulesim run {models[-1]}`, which can also write `--gif` or `--report`",
        )
    from rulesim.study.execution.execution import Execution
    from rulesim.tui.app import LiveView
    from rulesim.tui.session import Session

    shared = o.settings(set, seed, ticks, duration)
    changes = o.assignments(change, "--change")
    sides = two.name_sides(models, rules, rev, extra or [], changes, draws=draws)

    def load() -> "Sequence[Scenario]":
        if models[1:] or change or extra or rules or rev:
            return two.load_sides(sides, shared, at)
        return [o.load_study(models[0], None, shared, at, draws)[0]]

    paths = [*map(find_model, models), *map(absolute, [*(extra or ()), *(rules or ())])]
    try:
        load()
    except InputError as error:
        # Editing a file cannot fix an error in the command line, so do not wait for a save.
        if not any(each.span and each.span.source.path.is_file() for each in error.diagnostics):
            raise
    session = Session(load, paths, Execution(engine.value, jobs))
    session.is_paused = paused
    view = LiveView(session)
    # A rare, large collection would freeze the view for most of a second.
    gc.set_threshold(20_000)
    view.run()
    raise typer.Exit(view.return_code or 0)


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
