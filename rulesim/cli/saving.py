"""Handles the flags `--save` and `--save-every` of the `run` command."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.cli import options as o
from rulesim.diagnostics import RunError, misuse
from rulesim.shell import command_of

if TYPE_CHECKING:
    from rulesim.scenario.scenario import Scenario
    from rulesim.scenario.settings.setting import Setting
    from rulesim.study.saving_run import SavingRun

Save = Annotated[
    Path | None,
    typer.Option(metavar="FILE.world", help="Save the world at the end of the run, or at Ctrl-C."),
]
SaveEvery = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="With --save, also save at this interval of simulated time: 10d. Run the same "
        "command again to resume.",
    ),
]


def is_in_place(model: str, path: Path | None) -> bool:
    """Return whether a run continues from the world that it saves over."""
    from rulesim.files.writing import is_same_file
    from rulesim.storage.loading import WORLD

    is_a_world = Path(model).suffix.lower() == WORLD
    return path is not None and is_a_world and is_same_file(Path(model), path)


def settings_for(model: str, path: Path | None, given: "Sequence[Setting]") -> "Sequence[Setting]":
    """Return those of the command's settings that its model does not hold already."""
    if path is None or not is_in_place(model, path):
        return given
    from rulesim.outputs.save_target import settings_to_apply

    return settings_to_apply(path, given)


def paused(scenario: "Scenario") -> "Scenario":
    """Return the scenario of a run that is saved, and say if its players plan beyond its end."""
    from rulesim.report.console import notice
    from rulesim.storage.loading import as_paused

    found = as_paused(scenario)
    if found is not scenario:
        tick = found.config.tick_at(found.config.game_end)
        notice(f"this run is only paused, so its players plan for the end at tick {tick:,}")
    return found


def interval_of(
    path: Path | None, every: str | None, scenario: "Scenario", seeds: int, cluster: str | None
) -> int | None:
    """Check the flags, and return the number of ticks between saves."""
    if path is None:
        if every is not None:
            raise misuse("`--save-every` needs a file", "add `--save FILE.world`")
        return None
    from rulesim.storage.loading import time_of

    if seeds > 1 or cluster:
        help = "to continue many seeds from one time, use `--at` in `diff`, `sweep` or `tune`"
        raise misuse("`--save` needs a single seed, and cannot be used with `--cluster`", help)
    if every is None:
        return None
    ticks = scenario.config.tick_at(time_of(scenario, every, "--save-every"))
    if ticks == 0:
        raise misuse("`--save-every` needs a time above zero")
    return ticks


def saving_run(
    path: Path,
    interval: int | None,
    model: str,
    scenario: "Scenario",
    given: "Sequence[Setting]",
    coverage: bool,
    writes_events: bool,
) -> "SavingRun":
    """Return a run that saves to `path`, and resumes from there if that holds its checkpoint."""
    from rulesim.files.archives import document_text
    from rulesim.files.writing import writing
    from rulesim.outputs.save_target import Start, find_start, record_of
    from rulesim.report.console import notice
    from rulesim.storage.manifest import manifest_of_files
    from rulesim.study.saving_run import SavingRun

    # A model that is too large to save is refused before it runs.
    with writing(path):
        document_text("manifest", manifest_of_files(scenario))
    in_place = is_in_place(model, path)
    record, reuses_finished = record_of(scenario, given, in_place), interval is not None
    start = Start() if in_place else find_start(path, scenario, record, reuses_finished, coverage)
    if start.checkpoint and writes_events:
        message = f"this would resume from `{path}`, so `--events` would lack the earlier events"
        raise misuse(message, "delete that world to start again, or leave out `--events`")
    if start.news:
        notice(start.news)
    return SavingRun(path, interval, record, start.checkpoint)


@contextmanager
def stopping_gently(run: "SavingRun") -> Iterator[None]:
    """Handle Ctrl-C during a run that saves, and at the end say how to continue it.

    The first Ctrl-C lets the tick end and saves it. A second does not wait.
    """
    from rulesim.report.console import notice

    def stop(*_: object) -> None:
        if run.should_stop:
            raise KeyboardInterrupt
        run.should_stop = True
        notice("saving when this tick ends; press Ctrl-C again to stop without saving")

    handlers = {each: signal.signal(each, stop) for each in (signal.SIGINT, signal.SIGTERM)}
    advice = o.HOW_TO_RESUME
    try:
        yield
        if not run.should_stop:
            command = command_of(["run", str(run.path), "--duration", "TIME"])
            advice = f"`{command}` continues from there"
    except RunError:
        command = command_of(["run", str(run.path), "--with", "FIXED.rules"])
        advice = (
            f"after you fix the rules, `{command}` continues from there; "
            "to start again, delete the saved world"
        )
        raise
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
        if run.saved_at is not None:
            notice(f"saved tick {run.saved_at:,}; {advice}")
