"""The flags that commands share, and the functions that turn them into a loaded scenario.

Each capitalised alias, such as `Seed`, is a flag: a command takes it by annotating a parameter with
the alias. Imports are inside functions, so that `--help` and small commands start quickly.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.diagnostics import Code, Diagnostic, misuse
from rulesim.locations import bundled_scenarios
from rulesim.scenario.seed_limit import MOST_SEEDS_ASKED
from rulesim.shell import command_of
from rulesim.version import __version__

if TYPE_CHECKING:
    from rulesim.scenario.scenario import Scenario
    from rulesim.scenario.settings.setting import Setting
    from rulesim.storage.manifest import Stored
    from rulesim.study.execution.execution import Execution

# The exit code after Ctrl-C, as shells give it.
INTERRUPTED = 130
HOW_TO_RESUME = "run the same command again to resume"
# The arguments of the command being run, for reports that say how to repeat it.
arguments: list[str] = []


class EngineChoice(StrEnum):
    """The values of `--engine`."""

    auto = "auto"
    closures = "closures"
    native = "native"


def model_names(incomplete: str) -> list[str]:
    """Return the bundled scenarios that start with a half-typed word, for shell completion.

    If the list is empty, the shell offers files.
    """
    return [name for name in bundled_scenarios() if incomplete and name.startswith(incomplete)]


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    """Return a parser for a flag whose value is a whole number in this range."""

    def parse(written: str) -> int:
        with suppress(ValueError):
            if (number := int(written)) >= least and (most is None or number <= most):
                return number
        bounds = f"of {least} or more" if most is None else f"from {least} to {most:,}"
        raise typer.BadParameter(f"expected a whole number {bounds}, not `{written}`")

    return parse


def seed_count(most: int = MOST_SEEDS_ASKED) -> Callable[[str], int]:
    """Return a parser for the `--seeds` of a command that does not accept `auto`."""

    def parse(written: str) -> int:
        if written.strip().lower() == "auto":
            raise misuse(
                "only `rulesim diff` accepts `--seeds auto`",
                "give a number, such as `--seeds 200`; `rulesim test` needs no flag to add seeds "
                "until each target is decided",
            )
        return whole_number(1, most)(written)

    return parse


MODEL_HELP = (
    "A scenario (.toml), a rules file, a project's folder, a manifest (.json), a saved world "
    "(.world), or a name from `rulesim list`."
)
Model = Annotated[str, typer.Argument(metavar="MODEL", autocompletion=model_names, help=MODEL_HELP)]
_seed = whole_number(0, 2**62)
Seed = Annotated[
    int | None,
    typer.Option(metavar="N", parser=_seed, help="The first seed. Default: the scenario's, or 1."),
]
OnlySeed = Annotated[
    int | None,
    typer.Option(metavar="N", parser=_seed, help="The seed to run. Default: the scenario's, or 1."),
]
Seeds = Annotated[
    int | None,
    typer.Option(
        metavar="N", parser=seed_count(), help="How many seeds to run, counting up from --seed."
    ),
]
MaxSeeds = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        parser=whole_number(1, MOST_SEEDS_ASKED),
        help="Stop adding seeds at this many, even if a verdict is still unclear. Default: about "
        "two minutes of work.",
    ),
]
Ticks = Annotated[
    int | None, typer.Option(metavar="N", parser=whole_number(0), help="How many ticks to run.")
]
Duration = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="How much simulated time to run, such as 30s or 2min."),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Set a param (crit=5%), a table's cell (Card.bash.cost=1) or a named entity's field "
        "(north.reach=12). +=, -= and *= also work. Repeatable.",
    ),
]
With = Annotated[
    list[Path] | None,
    typer.Option(
        "--with",
        metavar="FILE",
        help="Load a rules file after the model's own, or use a sheet in place of one of its "
        "tables. Repeatable.",
    ),
]
Draws = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A table of parameter draws, with a column for each param. Each seed uses one row.",
    ),
]
Engine = Annotated[
    EngineChoice,
    typer.Option(
        metavar="NAME",
        help="native (machine code), closures (Python, slower) or auto (the default: native if it "
        "is available). The results are the same.",
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        parser=whole_number(1, 1024),
        help="How many threads to use. Default: one for each core.",
    ),
]
Cluster = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Run on the Dask cluster at this address. `local` starts one on this machine.",
    ),
]
Metric = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Measure only this metric, or a statistic of it: deaths, 'leaks@60s', "
        "'peak=max(enemies)', 'p90(pulls)', 'share(leaks > 3)'. Repeatable.",
    ),
]
Target = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=RANGE",
        help="Add a target, which is the range that a metric should be in: 'won=45%..55%'. "
        "Repeatable.",
    ),
]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write a report: .html, .md or .xlsx.")
]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also draw the charts: .png, .svg or .pdf.")
]
At = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="Run the unchanged model up to this time, and apply the changes only from then on: "
        "30d, '500 ticks'.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def assignments(written: Sequence[str] | None, flag: str) -> "list[Setting]":
    """Return a setting for each `NAME=VALUE` that was given with a flag, such as `--set`."""
    from rulesim.scenario.settings.setting import Setting

    found = []
    for each in written or ():
        if not (setting := Setting.from_text(each, flag)):
            name = "name" if "=" in each else each.strip() or "name"
            raise misuse(
                f"`{flag} {each}` is not NAME=VALUE", f"write `{flag} {name}=…`, with no spaces"
            )
        found.append(setting)
    return found


def warn_of_repeats(given: "Sequence[Setting]", help: str) -> None:
    """Print a warning for each setting that a later one replaces with another value."""
    from rulesim.report.diagnostics import show_diagnostics

    last = {each.name: each for each in given if not each.operator}
    for each in given:
        if (winner := last.get(each.key, each)).value != each.value:
            message = f"`{each.flag} {winner.name}={winner.value}` replaces this value"
            show_diagnostics([Diagnostic(Code.UNUSED, message, each.entry.span, help=help)])


def settings(
    written: Sequence[str] | None, seed: int | None, ticks: int | None, duration: str | None
) -> "list[Setting]":
    """Return the settings of `--set`, followed by those of `--seed`, `--ticks` and `--duration`."""
    from rulesim.scenario.settings.setting import Setting

    if ticks is not None and duration is not None:
        raise misuse("give `--ticks` or `--duration`, not both")
    flags = {"seed": seed, "ticks": ticks, "duration": duration}
    return assignments(written, "--set") + [
        Setting(n, v, f"--{n}") for n, v in flags.items() if v is not None
    ]


def flags_for(given: "Iterable[Setting]") -> list[str]:
    """Return the command-line words that would give these settings."""
    words = []
    for each in given:
        if each.is_for_the_run:
            words += [each.flag, str(each.value)]
        else:
            words += ["--set", f"{each.key}={each.value}"]
    return words


def repeated(flag: str, values: Iterable[object]) -> list[str]:
    """Return the command-line words that give a flag once for each value."""
    return [word for value in values for word in (flag, str(value))]


def command_line() -> str:
    """Return the command being run, quoted for the shell."""
    return command_of(arguments)


def load_model(
    model: str,
    extra: Sequence[Path] | None = None,
    given: "Sequence[Setting]" = (),
    rules: str | None = None,
    revision: str | None = None,
    draws: Path | None = None,
) -> "tuple[Scenario, Stored | None]":
    """Load the scenario that a MODEL argument names, with the rules of `--with` and the settings.

    `rules` replaces the scenario's rules, and `revision` reads the files from git. If the model is
    a manifest or a saved world, the rest of what is stored there is returned too.
    """
    from rulesim.files import absolute
    from rulesim.scenario.loading import find_model, load
    from rulesim.scenario.scenario import Request
    from rulesim.storage.loading import is_stored, load_any

    added = [absolute(path) for path in extra or ()]
    request = Request(find_model(model), added, absolute(rules) if rules else None, given)
    request = replace(request, draws=draws and absolute(draws))
    if is_stored(request.path) and (rules or revision):
        raise misuse(
            f"`{request.path.name}` holds its own rules, so `--rules` and `--rev` do not apply",
            "use `--with FILE` to override its rules",
        )
    if revision is None:
        scenario, stored = load_any(request)
        _note_version(stored)
        return scenario, stored
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.study.diff.revisions import RevisionFiles

    from_disk = [*added, request.draws] if request.draws else added
    files = RevisionFiles(request.rules or request.path, revision, from_disk)
    scenario = load(request, files)
    show_diagnostics(files.warnings)
    return scenario, None


def load_study(
    model: str,
    extra: Sequence[Path] | None,
    given: "Sequence[Setting]",
    at: str | None,
    draws: Path | None = None,
) -> "tuple[Scenario, Stored | None]":
    """Load a scenario as `load_model` does, for a command that goes on to vary its settings.

    With `at`, the scenario continues from a checkpoint at that time, so that later settings take
    effect only from then on.
    """
    from rulesim.storage.loading import future_of, past_at, with_room

    scenario, stored = load_model(model, extra, given, draws=draws)
    scenario = with_room(scenario)
    return scenario if at is None else future_of(past_at(scenario, at), scenario), stored


def _note_version(stored: "Stored | None") -> None:
    """Print a note if another version of rulesim wrote the manifest or the saved world."""
    if stored and stored.version != __version__:
        from rulesim.report.console import notice

        notice(
            f"rulesim {stored.version} wrote this file, so the results may differ: a seed gives "
            "the same results only within one version of rulesim"
        )


@contextmanager
def executing(engine: EngineChoice, jobs: int | None, cluster: str | None) -> "Iterator[Execution]":
    """Yield an `Execution` for the flags, and show its progress bar, from compiling onward."""
    from rulesim.report.console import ProgressBar, notice
    from rulesim.report.diagnostics import show_diagnostics
    from rulesim.study.execution.execution import Execution

    warnings: list[Diagnostic] = []
    if cluster is not None:
        # Dask logs a traceback for each thing that goes wrong. Those that matter get diagnostics.
        logging.disable(logging.CRITICAL)
    with (
        ProgressBar("compiling").shown() as bar,
        Execution(engine.value, jobs, cluster, bar, notice, warnings.append) as execution,
    ):
        yield execution
    show_diagnostics(warnings)
