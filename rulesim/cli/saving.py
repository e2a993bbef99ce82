"""`run --save` and `--save-every`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.cli import options as o

if TYPE_CHECKING:
    from rulesim.config.scenario import Scenario
    from rulesim.study.saving_run import SavingRun

Save = Annotated[
    Path | None, typer.Option(metavar="FILE.world", help="Save the world at the end, or at Ctrl-C.")
]
SaveEvery = Annotated[str | None, typer.Option(metavar="D", help="Also save this often: 10d.")]


def saving_run(
    path: Path | None, every: str | None, scenario: "Scenario", seeds: int, cluster: str | None
) -> "SavingRun | None":
    if path is None:
        if every is not None:
            raise o.misuse("`--save-every` needs a file", "add `--save FILE.world`")
        return None
    from rulesim.config.loading import WORLD, tick_of
    from rulesim.study.saving_run import SavingRun

    if path.suffix.lower() != WORLD:
        raise o.misuse(f"`--save` cannot write `{path.name}`", f"end it in {WORLD}")
    if not path.parent.is_dir():
        raise o.misuse(f"there is no folder `{path.parent}` for `--save`")
    if seeds > 1 or cluster:
        help = "for many seeds that share a past, use `--at` in `diff`, `sweep` or `tune`"
        raise o.misuse("`--save` keeps one seed's world, on this machine", help)
    ticks = None if every is None else tick_of(scenario, every, "--save-every")
    if ticks == 0:
        raise o.misuse("`--save-every` needs a time above zero")
    return SavingRun(path, ticks)


@contextmanager
def stopping_gently(run: "SavingRun") -> Iterator[None]:
    """The first Ctrl-C lets the tick end and saves it. A second does not wait."""
    from rulesim.report.terminal import notice

    def stop(*_: object) -> None:
        if run.should_stop:
            raise KeyboardInterrupt
        run.should_stop = True

    handlers = {each: signal.signal(each, stop) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
        if run.saved_at is not None:
            longer = [] if run.should_stop else ["--duration", "D"]
            command = o.command_of(["run", str(run.path), *longer])
            notice(f"saved tick {run.saved_at:,}; `{command}` goes on from there")
