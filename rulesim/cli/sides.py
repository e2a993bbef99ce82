"""Turns the flags of `diff` and `watch` into the two versions of a model that they compare.

Each version is a *side*: the first is "before" and the second is "after". `name_sides` reads from
the flags where each comes from, and `load_sides` loads them. With `--at`, both continue from a
*checkpoint*, which is the state of the first side's run at that time.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulesim.cli import options as o
from rulesim.diagnostics import Diagnostic, InputError, misuse

if TYPE_CHECKING:
    from rulesim.scenario.scenario import Scenario
    from rulesim.scenario.settings.setting import Setting
    from rulesim.storage.manifest import Stored

Models = Annotated[
    list[str],
    typer.Argument(
        metavar="MODEL [MODEL]",
        autocompletion=o.model_names,
        help=f"One model, or its two versions. {o.MODEL_HELP}",
    ),
]
Change = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE", help="Like --set, but for the second version only. Repeatable."
    ),
]
With = Annotated[
    list[Path] | None,
    typer.Option(
        "--with",
        metavar="FILE",
        help="For the second version only: load a rules file after the model's own, or use a "
        "sheet in place of one of its tables. Repeatable.",
    ),
]
Rules = Annotated[
    tuple[str, str] | None,
    typer.Option(
        metavar="OLD NEW", help="Compare two rules files, each in place of the scenario's rules."
    ),
]
Rev = Annotated[
    str | None,
    typer.Option(
        "--rev",
        metavar="REV",
        help="Compare a git revision with the files on disk, or two revisions as A..B.",
    ),
]


@dataclass
class Side:
    """Where one version comes from, and what is changed in it."""

    model: str
    # A rules file to use in place of the scenario's own.
    rules: str | None = None
    # A git revision, or None for the working tree.
    revision: str | None = None
    # The files of `--with`, and the settings of `--change`.
    extra: list[Path] = field(default_factory=list)
    changes: "list[Setting]" = field(default_factory=list)
    # The file of `--draws`, which both sides have.
    draws: Path | None = None
    # Whether it must run the same seeds as the first side.
    is_paired: bool = field(default=False, compare=False)


def name_sides(
    models: list[str],
    rules: tuple[str, str] | None,
    rev: str | None,
    extra: list[Path],
    changes: "list[Setting]",
    has_variants: bool = False,
    draws: Path | None = None,
) -> tuple[Side, Side]:
    """Return the two sides that the flags describe, without loading them.

    If nothing tells them apart, the first is the model at git's HEAD. `has_variants` says that
    `--each` was given, which does tell them apart.
    """
    if len(models) > 2:
        raise misuse(
            f"only two versions can be compared, but {len(models)} are named",
            "to compare many variants with one baseline, use `rulesim diff MODEL --each FILE`",
        )
    o.warn_of_repeats(changes, "to compare several values, write `--each` for each of them")
    before, after = Side(models[0]), Side(models[-1], extra=extra, changes=changes, is_paired=True)
    before.draws = after.draws = draws
    before.rules, after.rules = rules or (None, None)
    if rev is None and len(models) == 1 and not (rules or extra or changes or has_variants):
        rev = "HEAD"
    if rev is not None:
        old, is_range, new = rev.partition("..")
        if new.startswith("."):
            raise misuse(
                f"`--rev {rev}` is not REV or A..B",
                "to compare B with where it left A, use `--rev $(git merge-base A B)..B`",
            )
        before.revision, after.revision = old or "HEAD", (new or "HEAD") if is_range else None
    return before, after


def load_sides(
    sides: tuple[Side, Side], shared: "list[Setting]", at: str | None = None
) -> "tuple[Scenario, Scenario]":
    """Load both sides with the `shared` settings, and raise the errors of both at once."""
    from rulesim.scenario.loading import with_settings
    from rulesim.storage.loading import future_of, past_at, with_room
    from rulesim.study.diff.running import naming_side
    from rulesim.study.diff.variants import keeping_duration

    loaded: list[Scenario] = []
    failures: list[InputError] = []
    same_files = replace(sides[1], changes=[]) == sides[0]
    for side, name in zip(sides, ("before", "after"), strict=True):
        origin = side.rules or side.model
        if side.revision:
            origin += f" at {side.revision}"
        try:
            with naming_side(f"the version {name} ({origin})"):
                if loaded and same_files:
                    loaded.append(with_settings(loaded[0], side.changes))
                elif loaded:
                    loaded.append(load_after(loaded[0], side, shared, at))
                else:
                    whole = with_room(_load(side, shared)[0])
                    loaded.append(whole if at is None else future_of(past_at(whole, at), whole))
        except InputError as error:
            failures.append(error)
    if failures:
        raise _merged(failures)
    before, after = loaded
    if sides[1].is_paired:
        _refuse_seed_change(after, sides[1].changes)
    return before, keeping_duration(before, after, sides[1].changes)


def _merged(failures: list[InputError]) -> InputError:
    """Return one error for both sides, in which an error that they share appears once."""
    errors: dict[object, Diagnostic] = {}
    for each in (diagnostic for failure in failures for diagnostic in failure.diagnostics):
        first = errors.setdefault(
            (each.message, each.span and (each.span.source.name, each.span.start)), each
        )
        if first is not each:
            # Its last note said which version it is in.
            first.notes = [*first.notes[:-1], "this is in both versions"]
    return InputError(*errors.values())


def _refuse_seed_change(scenario: "Scenario", changes: "list[Setting]") -> None:
    """Raise if a change sets the run's seed. A param that is called `seed` may be changed."""
    from rulesim.scenario.settings.paths import Scope

    if any(
        each.name == "seed" and scenario.paths.scope_of(each.name) is Scope.RUN for each in changes
    ):
        raise misuse(
            "`--change` cannot set the seed, because both versions run the same seeds",
            "use `--seed N` to choose the first seed",
        )


def _load(side: Side, settings: "list[Setting]") -> "tuple[Scenario, Stored | None]":
    return o.load_model(side.model, side.extra, settings, side.rules, side.revision, side.draws)


def load_after(
    before: "Scenario", side: Side, shared: "list[Setting]", at: str | None
) -> "Scenario":
    """Load a second side, or a variant of it.

    If `before` continues from a checkpoint, so does this side, unless it has a checkpoint of its
    own and there is no `--at`.
    """
    from rulesim.scenario.loading import with_settings
    from rulesim.storage.loading import future_of, own_settings, with_room

    if not (checkpoint := before.request.past):
        return _load(side, shared + side.changes)[0]
    # With `--at`, the shared settings hold from the start. With a saved world, they hold after it.
    later = [each for each in shared if at is None and not each.is_for_the_run]
    loaded, stored = _load(side, [each for each in shared if each not in later])
    loaded = with_room(loaded)
    if loaded.request.past and at is None:
        return with_settings(loaded, later + side.changes)
    if stored:
        # The settings that were stored with it, and that the checkpoint lacks, are edits too.
        edits = own_settings(checkpoint, replace(loaded, request=stored.request))
        later = [each for each in edits if not each.is_for_the_run] + later
    return future_of(checkpoint, loaded, later + side.changes)


def load_variants(
    side: Side, base: "Scenario", shared: "list[Setting]", written: list[str], at: str | None
) -> "dict[str, Scenario]":
    """Load the variants of `--each`, by name. Each is the second side with one more change."""
    from rulesim.report.console import notice
    from rulesim.study.diff.variants import read_variants

    def from_file(path: Path) -> "Scenario":
        is_rules = path.suffix.lower() == ".rules"
        model, extra = (side.model, [*side.extra, path]) if is_rules else (str(path), side.extra)
        return load_after(base, replace(side, model=model, extra=extra), shared, at)

    return read_variants(base, written, from_file, notice)
